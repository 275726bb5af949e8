import numpy as np
import pandas as pd
import pytest

from assessment.forecast.cores.examples import Reading
from assessment.forecast.cores.reader import read_examples
from specs import InputError
from specs.tables import parse_table
from tests.support.scaling import best_count, labelled_jobs, scaling_runs

RUNS = scaling_runs()
SETTINGS = ["app", "size", "ghz"]
BEST = [best_count(app, size) for app, size, _ in RUNS[SETTINGS].drop_duplicates().to_numpy()]


def read(frame, **reading):
    return read_examples(parse_table(frame.to_csv(index=False), "runs.csv"), Reading(**reading))


def with_speedups(runs):
    first = runs.groupby(SETTINGS)["time_s"].transform("first")
    return runs.assign(speedup=first / runs["time_s"]).drop(columns="time_s")


def one_hot(runs):
    flags = pd.get_dummies(runs["cores"], prefix="core", prefix_sep="", dtype=int)
    return runs.drop(columns="cores").join(flags).rename(columns={"time_s": "performance"})


FORMS = {
    "no flags": (RUNS, {}),
    "the count as target": (RUNS, {"target": "cores"}),
    "the time as target": (RUNS, {"target": "time_s"}),
    "speed-ups": (with_speedups(RUNS), {}),
    "the speed-up as target": (with_speedups(RUNS), {"target": "speedup"}),
    "one-hot counts": (one_hot(RUNS), {"target": "cores"}),
    "repeats": (pd.concat([RUNS.assign(rep=1), RUNS.assign(rep=2)]), {"target": "cores"}),
    "other names": (
        RUNS.rename(columns={"cores": "p", "time_s": "t"}),
        {"cores": "p", "time": "t"},
    ),
    "what follows the count": (RUNS.assign(nodes=1 + RUNS["cores"] // 32), {}),
    "a rounded measurement": (RUNS.assign(load=(RUNS["energy_j"] / 500).round()), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_configuration_gets_its_best_count(form):
    frame, reading = FORMS[form]
    examples = read(frame, **reading)
    assert examples.labels.tolist() == BEST
    assert set(examples.names) - {"time_1"} == {*SETTINGS, "speedup_2", "speedup_4"}


def test_a_wider_tolerance_takes_fewer_cores():
    # Half the best count takes a quarter longer.
    assert read(RUNS, tolerance=0.2).labels.tolist() == BEST
    assert (2 * read(RUNS, tolerance=0.3).labels).tolist() == BEST


def test_the_inputs_know_nothing_of_runs_beyond_the_probes():
    def inputs_and_labels(runs):
        speedup = runs.groupby(SETTINGS)["time_s"].transform("first") / runs["time_s"]
        top = speedup.groupby([runs[name] for name in SETTINGS]).transform("max")
        examples = read(runs.assign(parallel_frac=1 - 1 / top, gain=speedup))
        return examples.inputs, examples.labels

    slower = np.where(RUNS["cores"] > 4, np.random.default_rng(1).uniform(1, 9, len(RUNS)), 1)
    inputs, labels = inputs_and_labels(RUNS)
    changed = RUNS.assign(time_s=RUNS["time_s"] * slower, energy_j=RUNS["energy_j"] * 7)
    other_inputs, other_labels = inputs_and_labels(changed)
    assert np.array_equal(inputs, other_inputs)
    assert (labels != other_labels).any()


def test_probes_are_those_asked_for():
    assert read(RUNS, probes=[]).names == SETTINGS
    assert read(RUNS, features=["size"]).names == ["size"]
    assert read(RUNS, features=["size", "speedup_8"]).names == ["size", "speedup_8"]
    probed = read(RUNS, features=["size"], probes=[4, 2])
    assert probed.names == ["size", "time_2", "speedup_4"]
    assert probed.inputs[0] == pytest.approx([1, 100 / 1.5 * 0.625, 1.25], rel=0.01)


def test_failed_series_are_dropped_with_a_message():
    has_failed = (RUNS["app"] == "fft") & (RUNS["size"] < 4) & (RUNS["cores"] == 16)
    examples = read(RUNS.assign(time_s=RUNS["time_s"].mask(has_failed, 0.01)))
    assert examples.labels.tolist() == BEST[12:]
    assert "dropped whole: fft." in examples.warnings[0]


def test_a_slip_in_a_setting_is_pointed_out():
    lookalike, lone = read(RUNS.assign(app=RUNS["app"].mask(RUNS.index == 3, "FFT"))).warnings
    assert "both 'FFT' and 'fft'" in lookalike
    assert "runs.csv, line 5" in lone
    with pytest.raises(InputError, match="line 5, column ghz"):
        read(RUNS.assign(ghz=RUNS["ghz"].astype(str).mask(RUNS.index == 3, "about 2")))


def test_runs_of_another_sweep_do_not_join_a_curve():
    others = RUNS[RUNS["cores"] == 1].assign(sweep="sizes", cores=64, time_s=0.9)
    others = pd.concat([others.head(1), others.assign(size=others["size"] + 4)])
    assert read(pd.concat([RUNS.assign(sweep="cores"), others])).labels.tolist() == BEST


def test_duplicates_and_the_series_of_one_program_stay_together():
    fft = RUNS[RUNS["app"] == "fft"]
    again = fft.assign(app="sort_2", time_s=fft["time_s"] + 1)
    examples = read(pd.concat([RUNS, fft.assign(app="twin"), again]))
    assert examples.copies[72:84].tolist() == examples.copies[:12].tolist()
    assert examples.programs[[72, 84]].tolist() == examples.programs[[0, 12]].tolist()
    assert len(set(examples.programs)) == 6


def test_a_table_of_answers_is_not_taken_for_scaling_runs():
    jobs = labelled_jobs().rename(columns={"best": "cores", "a": "time_s"})
    examples = read(jobs, target="cores")
    assert examples.labels.tolist() == jobs["cores"].tolist()
    assert "If time_s is known only after a run" in examples.warnings[0]


MISTAKES = {
    "no count": (RUNS.drop(columns="cores"), {}, "say with --cores"),
    "no time": (RUNS.drop(columns="time_s"), {}, "say with --time or --speedup"),
    "energy as target": (RUNS, {"target": "energy_j"}, "line 2, column energy_j: .* not a core"),
    "energy as input": (RUNS, {"features": ["energy_j"]}, "not known beforehand"),
    "a misspelt input": (RUNS, {"features": ["sise"]}, "no column 'sise'"),
    "no such probe": (RUNS, {"probes": [1, 3]}, "no run on 3 cores"),
    "one count": (RUNS[RUNS["cores"] == 4], {}, "no configuration ran on two"),
    "too few": (RUNS.head(30), {}, "gives 5 different configurations"),
    "two counts at once": (one_hot(RUNS).assign(core2=1), {}, "line 2, .* exactly one of"),
    "probes of answers": (labelled_jobs(), {"target": "best", "probes": [1]}, "for scaling runs"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(mistake):
    frame, reading, message = MISTAKES[mistake]
    with pytest.raises(InputError, match=message):
        read(frame, **reading)
