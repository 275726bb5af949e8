import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from assessment.forecast import load_model, models
from assessment.forecast.energy import evaluation, regressor
from assessment.forecast.energy.identities import find_identities
from assessment.forecast.energy.model import train
from assessment.forecast.energy.runs import read_runs
from assessment.forecast.model_file import read_model_file, write_model_file
from specs import InputError
from specs.tables import parse_table
from tests.support.runs import SETTINGS, measured_runs, true_energy


def table_of(frame):
    return parse_table(frame.to_csv(index=False), "runs.csv")


def runs_of(frame, **options):
    return read_runs(table_of(frame), **{"target": "energy_j", **options})


@pytest.fixture(scope="module")
def model():
    return train(runs_of(measured_runs(), before=SETTINGS).only(SETTINGS))[0]


def test_it_follows_the_law_beyond_the_measured_sizes(model):
    jobs = [("fft", 3, 3), ("-O2", 5, 1), ("fft", 16, 2)]
    inputs = np.array([(model.levels["app"].index(app), *rest) for app, *rest in jobs], float)
    assert model.predict(inputs) == pytest.approx([true_energy(*job) for job in jobs], rel=0.1)
    assert model.card.inputs == SETTINGS
    assert model.card.units == {"energy_j": "J"}
    assert model.card.validation["r2"] > 0.98


def test_inputs_may_be_lists_and_must_be_rows(model):
    assert model.predict([[0, 3, 3]]) == model.predict(np.array([[0.0, 3, 3]]))
    with pytest.raises(InputError, match="rows of 3 inputs"):
        model.predict([0, 3, 3])


def test_a_measurement_that_after_forgets_is_pointed_out():
    frame = measured_runs()[[*SETTINGS, "time_s", "energy_j"]].assign(repetition=[1, 2] * 60)
    assert "before a run: repetition" in runs_of(frame, after=["time_s"]).warnings[0]
    assert not runs_of(frame, after=["time_s", "repetition"]).warnings


def test_any_input_gets_a_finite_value(model):
    odd = np.array([[np.nan] * 3, [7, 0, -1], [0, np.inf, 1e308], [-1, -np.inf, 1e-320]])
    predicted = model.predict(odd)
    assert (np.isfinite(predicted) & (predicted > 0)).all()


def test_a_saved_model_predicts_the_same_without_scikit_learn(model, tmp_path):
    model.save(tmp_path / "m")
    script = (
        "import sys, pathlib, numpy; sys.modules['sklearn'] = None\n"
        "from assessment.forecast import load_model\n"
        "print(load_model(pathlib.Path(sys.argv[1])).predict(numpy.ones((1, 3)))[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m"])
    assert float(printed) == pytest.approx(model.predict(np.ones((1, 3)))[0], rel=1e-12)


def test_a_file_whose_parts_do_not_fit_is_refused(model, tmp_path):
    path = tmp_path / "m"
    model.save(path)
    card, arrays = read_model_file(path)
    damaged = [(card, {**arrays, name: array[:0]}) for name, array in arrays.items()]
    damaged += [(card, {**arrays, name: array * np.nan}) for name, array in arrays.items()]
    damaged += [(replace(card, inputs=card.inputs[1:]), arrays)]
    damaged += [(replace(card, settings={**card.settings, "levels": {"app": 2}}), arrays)]
    for parts in damaged:
        write_model_file(path, *parts)
        with pytest.raises(InputError, match="damaged"):
            load_model(path)


def test_training_says_what_to_install(monkeypatch):
    monkeypatch.setattr(models, "find_spec", lambda module: None)
    with pytest.raises(InputError, match="needs scikit-learn"):
        train(runs_of(measured_runs()))


def test_a_missing_cell_can_carry_meaning_and_a_target_can_be_negative():
    frame = measured_runs()[["cores"]].astype(float)
    frame.loc[::3, "cores"] = np.nan
    frame["energy_j"] = np.where(frame["cores"].isna(), -50, 10 + frame["cores"] ** 3)
    model = train(runs_of(frame, target=None))[0]
    assert model.predict(np.array([[np.nan], [2], [4]])) == pytest.approx([-50, 18, 74])


def test_a_reading_of_zero_does_not_cost_the_trend():
    frame = measured_runs()[::3]
    frame.loc[0, "energy_j"] = 0
    model, candidates, _ = train(runs_of(frame, features=SETTINGS))
    assert list(candidates) == ["trend times forest", "forest", "extra trees"]
    assert model.card.validation["r2"] > 0.95


def test_what_the_target_was_computed_from_is_left_out_unless_named():
    runs = runs_of(measured_runs())
    assert runs.left_out == {"meter": "energy_j is a fixed multiple of meter * time_s"}
    assert (runs.before, runs.after) == (SETTINGS, ["repetition", "time_s"])
    named = runs_of(measured_runs(), features=["meter"])
    assert named.names == ["meter"]
    assert "meter gives the answer away" in named.warnings[0]


@pytest.mark.parametrize(
    ("law", "formulas"),
    [
        (lambda a, b, noise: a / 3600, ["a"]),
        (lambda a, b, noise: (a + b).round(3), ["a + b"]),
        (lambda a, b, noise: b - a, ["a - b"]),
        (lambda a, b, noise: b / a, ["b / a"]),
        (lambda a, b, noise: a * b * (1 + 0.01 * noise), []),
        (lambda a, b, noise: 1e4 + noise, []),
    ],
)
def test_identities_are_told_from_close_measurements(law, formulas):
    random = np.random.default_rng(1)
    a, b = random.uniform(1, 9, (2, 50))
    columns = {"a": a, "b": b, "steady": np.ones(50), "empty": np.full(50, np.nan)}
    found = find_identities(law(a, b, random.normal(size=50)), columns)
    assert [identity.formula for identity in found] == formulas


def test_useless_columns_and_unmeasured_rows_are_reported():
    frame = measured_runs().assign(host="a", label=[f"run{n}" for n in range(120)])
    frame["threads"] = ["auto", "1", "2"] * 40
    frame.loc[5, "energy_j"] = np.nan
    runs = runs_of(frame)
    assert set(runs.left_out) == {"host", "label", "meter"}
    assert runs.levels["threads"] == ["1", "2", "auto"]
    assert (len(runs), runs.warnings) == (119, ["Rows without energy_j are passed over: 1."])


def test_words_that_look_alike_are_pointed_out():
    runs = runs_of(measured_runs().assign(video=["720p", "720P", "1080p"] * 40))
    assert runs.warnings == ["video has both '720P' and '720p', taken as two words."]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f[:9], {}, "at least 10"),
        (lambda f: f.assign(energy_j=1), {}, "never changes"),
        (lambda f: f.assign(cores=[*f["cores"][1:], "8x"]), {}, "line 121, column cores"),
        (lambda f: f.assign(time_s=f["time_s"].astype(str) + " ticks"), {}, "move its unit"),
        (lambda f: f.assign(size=np.inf), {}, "line 2, column size"),
        (lambda f: f[["meter", "energy_j"]].assign(meter=1), {}, "leaves no input"),
        (lambda f: f.assign(dram_energy=1), {"target": None}, "--target"),
        (lambda f: f, {"features": ["core"]}, "did you mean 'cores'"),
        (lambda f: f, {"features": ["energy_j"]}, "is the target"),
        (lambda f: f, {"before": ["app"], "after": ["size"]}, "not both"),
        (lambda f: f, {"features": ["app"], "after": ["app"]}, "none of the inputs"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(InputError, match=message):
        runs_of(change(measured_runs()), **options)


def test_no_test_row_reaches_a_fit_or_a_choice(monkeypatch):
    frame = measured_runs()
    frame["energy_j"] += np.arange(len(frame)) / 1e4
    fitted, seen = evaluation.fit, []

    def watched(runs, recipe, seed):
        seen.append(set(runs.energy))
        return fitted(runs, recipe._replace(tree_count=2), seed)

    monkeypatch.setattr(evaluation, "fit", watched)
    monkeypatch.setattr(regressor, "fit", watched)
    monkeypatch.setattr(regressor, "_FOLDS", 2)
    comparisons, _ = evaluation.compare(runs_of(frame, features=SETTINGS), "size", 1)
    tested, each = {}, len(seen) // len(comparisons)
    for place, comparison in enumerate(comparisons):
        assert set(comparison.actual).isdisjoint(set().union(*seen[place * each :][:each]))
        is_test = np.isclose(frame["energy_j"].to_numpy()[:, None], comparison.actual, 0, 1e-6)
        tested[comparison.split] = frame[is_test.any(axis=1)]
    assert len(tested["random"]) == 60
    assert set(tested["repeats together"].groupby(SETTINGS).size()) == {3}
    assert set(tested["unseen middle size"]["size"]) == {4}
    assert list(tested["unseen largest size"]["size"]) == [8] * 24
