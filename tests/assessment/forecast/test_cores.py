import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from assessment.forecast import load_model
from assessment.forecast.cores import arre, ensemble, fbca
from assessment.forecast.cores.examples import Reading
from assessment.forecast.cores.law import Form, Law
from assessment.forecast.cores.members import Neighbours
from assessment.forecast.cores.preparation import Preparation
from assessment.forecast.cores.reader import read_examples
from assessment.forecast.cores.scores import score
from assessment.forecast.cores.training import TEST_SHARE, Options, compare, train
from assessment.forecast.model_file import read_model_file, write_model_file
from assessment.forecast.splits import held_out
from specs import InputError
from specs.tables import parse_table
from tests.support.scaling import labelled_jobs, scaling_runs, shrink_the_bags

BEST = Reading(target="best")


def table_of(frame):
    return parse_table(frame.to_csv(index=False), "runs.csv")


@pytest.fixture(autouse=True)
def small_bags(monkeypatch):
    shrink_the_bags(monkeypatch)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model with a member of each family."""
    weights = {"neighbours, 3": 0.25, "trees, deep": 0.5, "SVM, wide": 0.25}
    with pytest.MonkeyPatch.context() as monkeypatch:
        shrink_the_bags(monkeypatch)
        monkeypatch.setattr(arre, "select", lambda shares, labels: weights)
        examples = read_examples(table_of(labelled_jobs()[["size", "serial", "best"]]), BEST)
        trained = train(examples, Options(all_inputs=True))
    path = tmp_path_factory.mktemp("cores") / "cores.model"
    trained.save(path)
    return path, trained


def test_an_outlier_is_moved_to_the_fence_and_spoils_no_z_score():
    numbers = np.append(np.linspace(-1, 1, 99), 1e6)[:, None]
    prepared = Preparation.fit(numbers, [0]).apply(numbers)
    assert (prepared.mean(), prepared.std()) == pytest.approx((0, 1), abs=1e-6)
    assert prepared[:-1].std() > 0.8


def test_fbca_passes_over_noise_and_a_repeated_input(monkeypatch):
    monkeypatch.setattr(fbca, "_TREES", 32)
    examples = read_examples(table_of(labelled_jobs()), BEST)
    assert list(fbca.ranking(examples))[:2] == ["size", "serial"]
    assert fbca.select(examples, examples.copies, 1) == ["size", "serial"]


def test_fbca_keeps_inputs_that_matter_only_together():
    jobs = labelled_jobs()[["a", "b", "c"]]
    best = 2 + 2 * ((jobs > 1.5).sum(axis=1) % 2)
    examples = read_examples(table_of((jobs > 1.5).astype(int).assign(best=best)), BEST)
    assert sorted(fbca.select(examples, examples.copies, 1)) == ["a", "b", "c"]


def test_arre_joins_members_that_err_apart_and_drops_a_bad_one():
    labels = np.tile([2.0, 8.0], 100)
    right = np.eye(2)[np.tile([0, 1], 100)]
    errs = [np.arange(200)[:, None] // 20 == part for part in (0, 1)]
    first, second = (np.where(wrong, 0.6 - 0.2 * right, right) for wrong in errs)
    weights = arre.select({"bad": 1 - right, "first": first, "second": second}, labels)
    assert weights == {"first": 0.5, "second": 0.5}


def test_the_neighbours_are_the_mean_of_bootstrap_samples():
    random = np.random.default_rng(1)
    rows, labels = np.arange(200.0)[:, None], random.integers(3, size=200)
    nearest = np.sort(random.integers(200, size=(5000, 200)))[:, :3]
    drawn = np.bincount(labels[nearest].ravel()) / nearest.size
    member = Neighbours.fit(rows, labels, 3, 1, k=3)
    assert member.shares(np.array([[-1.0]]))[0] == pytest.approx(drawn, abs=0.02)


@pytest.mark.parametrize("counts", [1, 2, 4])
def test_every_member_learns(counts):
    jobs = labelled_jobs()[["size", "serial", "best"]]
    best = {1: 4, 2: np.where(jobs["best"] > 8, 16, 2), 4: jobs["best"]}[counts]
    examples = read_examples(table_of(jobs.assign(best=best)), BEST)
    is_test = np.arange(len(examples)) % 3 == 0
    training, test = examples.rows(~is_test), examples.rows(is_test)
    fitted = ensemble.fit(training, training.copies, 1)
    for name in ensemble.CANDIDATES:
        assert score(test, fitted.ensemble.alone(name).predict(test.inputs)).accuracy > 0.8, name


def test_scores_follow_their_definitions():
    examples = read_examples(table_of(scaling_runs()), Reading())
    # Half the best count takes a quarter longer.
    result = score(examples, examples.labels / np.tile([1, 2], len(examples) // 2))
    assert (result.accuracy, result.relative_error, result.near_best) == (0.5, 0.25, 0.5)
    assert result.time_lost == pytest.approx(0.125, abs=0.005)
    # On n cores, a run takes 1 + (n / best)² core-hours, beside its 1 + 1 / best² on one.
    spent = ((1 + (n / examples.labels) ** 2) / (1 + examples.labels**-2.0) for n in (2, 32))
    expected = np.divide(*map(np.sum, spent))
    assert score(examples, np.full(len(examples), 2)).core_hours == pytest.approx(expected, 0.01)


def amdahl_runs(serial_shares):
    runs = pd.DataFrame(
        product(enumerate(serial_shares), 2 ** np.arange(8)), columns=["app", "cores"]
    )
    numbers, serial = np.array(runs["app"].tolist()).T
    names = [chr(97 + int(number)) * 3 for number in numbers]
    return runs.assign(app=names, time_s=serial + (1 - serial) / runs["cores"])


def test_the_law_follows_its_probes_beyond_any_program_that_it_has_seen():
    examples = read_examples(table_of(amdahl_runs(np.linspace(0.001, 0.02, 12))), Reading())
    examples = examples.only(["speedup_2", "speedup_4"])
    model = train(examples, Options())
    assert model.card.method == "law"
    # With a serial share s, 5% of the core-hours' logarithm outweighs the time's at 20 (1 - s) / s.
    serial = np.array([[1 / 3], [0.72], [1.0]])
    speedups = 1 / (serial + (1 - serial) / np.array([2, 4]))
    assert model.predict(speedups).tolist() == [32, 8, 1]
    speedups[:, 0] = np.nan
    assert model.predict(speedups).tolist() == [32, 8, 1]
    assert model.predict(np.array([[np.nan, np.nan], [-1, 0]])).tolist() == [128, 128]


def test_the_second_term_foresees_that_more_cores_will_slow_a_program():
    examples = read_examples(table_of(scaling_runs()), Reading()).only(["speedup_2", "speedup_4"])
    amdahl, gunther = (Law.fit(examples, Form(1, terms, 0.0)) for terms in (1, 2))
    lost = [score(examples, law.predict(examples.inputs)).time_lost for law in (amdahl, gunther)]
    assert lost[1] < 0.06 < 0.5 < lost[0]


def test_a_law_comes_back_from_its_file_unless_that_is_damaged(tmp_path):
    examples = read_examples(table_of(scaling_runs()), Reading())
    model = train(examples, Options(method="law"))
    model.save(path := tmp_path / "law")
    inputs = examples.only(model.card.inputs).inputs
    assert load_model(path).predict(inputs).tolist() == model.predict(inputs).tolist()
    card, arrays = read_model_file(path)
    damaged = [(card, {**arrays, name: arrays[name][..., :-1]}) for name in arrays]
    form = card.settings["form"] | {"neighbours": 0}
    for parts in [*damaged, (replace(card, settings=card.settings | {"form": form}), arrays)]:
        write_model_file(path, *parts)
        with pytest.raises(InputError, match="damaged"):
            load_model(path)


def test_the_labels_of_test_rows_change_no_prediction():
    jobs = labelled_jobs()
    examples = read_examples(table_of(jobs), BEST)
    is_test = held_out(examples.copies, TEST_SHARE, 1)
    first, second = (
        compare(read_examples(table_of(frame), BEST), Options())[0][0]
        for frame in (jobs, jobs.assign(best=jobs["best"].mask(is_test, 7)))
    )
    assert first.scores["ensemble"].accuracy > 0.9
    assert set(second.actual) == {7}
    assert np.array_equal(first.predicted, second.predicted)


def test_a_saved_model_predicts_the_same_without_scikit_learn(saved):
    path, trained = saved
    inputs = np.vstack([np.random.default_rng(1).uniform(0, 3, (50, 2)), [np.nan, 1e30]])
    assert np.array_equal(load_model(path).predict(inputs), trained.predict(inputs))
    program = (
        "import sys, pathlib, numpy; from assessment.forecast import load_model;"
        f"model = load_model(pathlib.Path({str(path)!r}));"
        "print(model.predict(numpy.array([[1.9, 1.1]])), 'sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[32.] False\n"


def test_any_damaged_array_or_setting_is_refused(saved, tmp_path):
    card, arrays = read_model_file(saved[0])
    damaged = [(card, {**arrays, name: np.full((2, 3), 0.5)}) for name in arrays]
    damaged += [
        (card, {**arrays, name: arrays[name] * np.nan}) for name in arrays if name != "1.threshold"
    ]
    for name in ("levels", "members", "reading", "settings"):
        damaged.append((replace(card, settings=card.settings | {name: [7]}), arrays))
    for model in damaged:
        write_model_file(tmp_path / "damaged", *model)
        with pytest.raises(InputError, match="damaged"):
            load_model(tmp_path / "damaged")
