from pathlib import Path

import pandas as pd
import pytest

from assessment.forecast.energy import evaluation, regressor
from tests.support.command import kotree, kotree_json
from tests.support.runs import SETTINGS, measured_runs, true_energy

RUNS, MODEL, JOBS = Path("runs.csv"), Path("energy.model"), Path("jobs.csv")


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    measured_runs().to_csv(RUNS, index=False)
    monkeypatch.setattr(regressor, "_TREES_IN_TRIALS", 2)
    monkeypatch.setattr(regressor, "_FOLDS", 2)
    monkeypatch.setattr(evaluation, "PLAIN", evaluation.PLAIN._replace(tree_count=4))


def test_a_model_is_trained_and_used():
    trained = kotree("forecast", "train", "energy", RUNS, "--after=time_s,repetition")
    assert "Left out meter: energy_j is a fixed multiple of" in " ".join(trained.out.split())
    predict = ("forecast", "predict", "energy", JOBS, "--model", MODEL)

    JOBS.write_text("Cores;app;size\n4;-O2;2,5\n")
    header, row = kotree(*predict).out.splitlines()
    assert header == "app,size,cores,predicted"
    assert row.startswith("'-O2,2.5,4,")
    assert float(row.split(",")[-1]) == pytest.approx(true_energy("-O2", 2.5, 4), rel=0.1)

    JOBS.write_text("cores,app,size\n4,fff,2\n")
    assert "line 2, column app: the model has seen no 'fff'" in kotree(*predict).err
    assert "would be overwritten" in kotree(*predict, "--out", JOBS).err


def test_the_predictions_are_those_that_were_scored():
    measured_runs().query("repetition == 1").rename(columns={"size": "n"}).to_csv(RUNS, index=False)
    document = kotree_json(
        "forecast", "evaluate", "energy", RUNS, "--before=app,n", "--predictions", JOBS
    )
    rows = pd.read_csv(JOBS)
    assert list(rows) == ["actual", "predicted"]
    squares = ((rows["actual"] - rows["predicted"]) ** 2).mean()
    assert document["r2"] == pytest.approx(1 - squares / rows["actual"].var(ddof=0))
    everything, before = document["comparisons"][:2]
    assert everything["score"]["r2"] > before["score"]["r2"] == document["r2"]
    assert next(iter(before["importances"])) == "n"
    assert "--size" in document["skipped"][0]


def test_the_studies_are_shown_and_names_stay_text():
    frame = measured_runs().query("repetition == 1")[[*SETTINGS, "energy_j"]]
    frame.rename(columns={"size": "n\x1b[31m"}).to_csv(RUNS, index=False)
    printed = kotree("forecast", "evaluate", "energy", RUNS, "--studies").out
    assert "\x1b" not in printed
    assert "n\\x1b[31m" in printed
    for heading in ("Plain forest's R²", "Share of runs tested", "Variables tried at a split"):
        assert heading in printed


def test_a_saved_model_is_scored_on_other_runs():
    kotree("forecast", "train", "energy", RUNS, "--after=time_s,repetition")
    runs = measured_runs()
    runs.assign(energy_j=2 * runs["energy_j"]).to_csv(JOBS, index=False)
    evaluate = ("forecast", "evaluate", "energy", JOBS, "--model", MODEL)
    document = kotree_json(*evaluate)
    assert document["runs"] == len(runs)
    assert document["median_relative_error"] == pytest.approx(0.5, abs=0.02)
    assert "a saved model has its inputs" in kotree(*evaluate, "--studies").err
