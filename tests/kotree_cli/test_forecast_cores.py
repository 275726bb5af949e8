from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

from tests.support.command import kotree, kotree_json
from tests.support.scaling import best_count, labelled_jobs, scaling_runs, shrink_the_bags

RUNS, MODEL, JOBS = Path("runs.csv"), Path("cores.model"), Path("jobs.csv")
PREDICT = ("forecast", "predict", "cores", JOBS, "--model", MODEL)


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scaling_runs().to_csv(RUNS, index=False)
    shrink_the_bags(monkeypatch)


def test_a_model_of_settings_is_trained_and_used():
    trained = kotree("forecast", "train", "cores", RUNS, "--probes=none", "--method=ensemble")
    assert "The ensemble takes 2 of 3 inputs: app, size." in trained.out
    JOBS.write_text("Size;app\n1;fft\n4;mesh\n")
    assert kotree(*PREDICT).out == "app,size,predicted\nfft,1,4\nmesh,4,32\n"
    assert "No such option" in kotree(*PREDICT, "--tolerance=1%").err
    assert "not of energy" in kotree("forecast", "predict", "energy", JOBS, "--model", MODEL).err


def test_probe_runs_give_a_count_for_a_new_program():
    runs = scaling_runs()
    runs.query("app != 'heat'").to_csv(RUNS, index=False)
    ensemble = "--features=speedup_4", "--method=ensemble"
    assert kotree("forecast", "train", "cores", RUNS, *ensemble).code == 0

    runs.query("app == 'heat' and cores <= 4").to_csv(JOBS, index=False)
    advice = pd.read_csv(StringIO(kotree(*PREDICT).out))
    assert len(advice) == 12
    assert advice["predicted"].tolist() == [best_count("heat", size) for size in advice["size"]]

    probes = runs.query("size == 1 and ghz == 2 and cores <= 4").rename(columns={"app": "job"})
    probes.to_csv(JOBS, index=False)
    document = kotree_json(*PREDICT)
    assert document["predicted"] == [best_count(job, 1) for job in document["columns"]["job"]]
    probes[:-1].to_csv(JOBS, index=False)
    assert "without the probe runs that give speedup_4: 1." in kotree(*PREDICT).err

    runs.query("app == 'heat'").to_csv(JOBS, index=False)
    document = kotree_json("forecast", "evaluate", "cores", JOBS, "--model", MODEL)
    assert (document["configurations"], document["accuracy"]) == (12, 1)
    assert document["inputs"] == ["speedup_4"]

    runs.query("cores <= 2").to_csv(JOBS, index=False)
    assert "lacks the probe runs that give speedup_4" in kotree(*PREDICT).err
    JOBS.write_text("speedup_4\n2\n")
    assert kotree_json(*PREDICT)["predicted"] == [4]
    JOBS.write_text("size\n2\n")
    assert "or the time_s of runs on 1, 4 cores" in kotree(*PREDICT).err


def test_both_splits_are_reported_and_the_predictions_are_those_scored():
    document = kotree_json("forecast", "evaluate", "cores", RUNS, "--predictions", JOBS)
    rows = pd.read_csv(JOBS)
    assert list(rows) == ["actual", "predicted"]
    assert document["accuracy"] == (rows["actual"] == rows["predicted"]).mean() > 0.9
    random, by_program = document["comparisons"]
    assert random["scores"]["constant"]["time_lost"] > random["scores"]["ensemble"]["time_lost"]
    assert random["scores"]["most cores"]["core_hours"] == 1
    assert by_program["test_configurations"] == 24
    assert "app" not in by_program["offered"]


def test_a_table_of_answers_has_no_times_to_lose():
    labelled_jobs().to_csv(RUNS, index=False)
    printed = kotree("forecast", "evaluate", "cores", RUNS, "--target=best", "--all-inputs").out
    for words in ("takes 6 of 6 inputs", "plain forest", "Relative error: the", "94%", "--program"):
        assert words in printed
    assert "Time lost" not in printed
    refused = kotree("forecast", "train", "cores", RUNS, "--target=best", "--method=law")
    assert "a law needs scaling runs" in refused.err


@pytest.mark.parametrize("flag", ["--tolerance=5", "--tolerance=nan", "--probes=few"])
def test_a_bad_flag_is_named(flag):
    finished = kotree("forecast", "evaluate", "cores", RUNS, flag)
    assert finished.code == 2
    assert f"{flag.partition('=')[0]} takes" in finished.err


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_small_table_may_have_many_different_counts():
    jobs = labelled_jobs(48)[["size", "a"]]
    jobs.assign(best=(200 * jobs["size"]).round()).to_csv(RUNS, index=False)
    document = kotree_json("forecast", "evaluate", "cores", RUNS, "--target=best")
    assert document["relative_error"] < 0.1


def test_a_target_that_has_no_part_in_scaling_runs_is_refused():
    flags = "--cores=cores", "--time=time_s", "--target=size"
    assert "--target size is neither" in kotree("forecast", "train", "cores", RUNS, *flags).err


def test_too_few_configurations_come_with_the_reason():
    scaling_runs().query("cores == 1 or (app == 'fft' and ghz == 2)").to_csv(RUNS, index=False)
    finished = kotree("forecast", "train", "cores", RUNS)
    assert (finished.code, "one core count only are passed over: 68" in finished.err) == (2, True)
