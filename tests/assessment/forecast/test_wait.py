from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score

from assessment.forecast import load_model
from assessment.forecast.model_file import read_model_file, write_model_file
from assessment.forecast.wait import features
from assessment.forecast.wait.boosting import boost, grow_booster
from assessment.forecast.wait.calibration import calibrated, fit_calibration, recalibration
from assessment.forecast.wait.evaluation import forecasts_of_test
from assessment.forecast.wait.learning import for_training
from assessment.forecast.wait.networks import GraphNetwork
from assessment.forecast.wait.scores import Waits, class_of, score
from assessment.forecast.wait.swf import parse_swf, read_swf
from assessment.forecast.wait.training import lesson_from, split_in_time, train
from specs import InputError
from tests.support.queues import random_rows, swf, write_cluster


@pytest.fixture
def log():
    write_cluster()
    return read_swf(Path("history.swf"))


def test_the_classes_have_the_slides_edges():
    waits = np.array([0, 59, 60, 599, 600, 3599, 3600, 35999, 36000])
    assert class_of(waits).tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4]


def test_every_method_comes_back_from_its_file_and_the_default_is_the_blend(log):
    trained = train(replace(log, jobs=log.jobs[:1200]), epochs=1, test_share=0.1)
    assert [len(rows) for rows in trained.split] == [960, 120, 120]
    assert list(trained.model.shares) == ["trees", "gat", "more trees"]
    assert sum(trained.model.shares.values()) == pytest.approx(1)
    for model in trained.models.values():
        model.save(Path("w.model"))
        asked = trained.states, trained.split.test
        again = load_model(Path("w.model"))
        assert np.array_equal(again.forecast(*asked).expected, model.forecast(*asked).expected)
        assert np.array_equal(again.attention(*asked), model.attention(*asked))


def test_the_test_jobs_have_no_say_in_the_model(log):
    log = replace(log, jobs=log.jobs[:1500])
    changed = replace(log, jobs=log.jobs.copy())
    for name in ("start", "end", "cores"):
        changed.jobs[name][1350:] += 5000
    one, other = (train(x, method="ensemble", epochs=1, test_share=0.1) for x in (log, changed))
    asked = one.states, one.split.test
    assert np.array_equal(one.model.forecast(*asked)[1], other.model.forecast(*asked)[1])


def test_the_network_learns_what_only_another_job_can_tell():
    """A job waits long while its group has a job running, which no summary at the target shows."""
    rng, rows = np.random.default_rng(0), random_rows(4000, 0)
    rows[:, 1], rows[:, 3], rows[:, 11] = 1000 * np.arange(4000), 3000, np.arange(4000)
    rows[:, 12] = rng.integers(6, size=4000)
    for row, job in enumerate(rows):
        earlier = rows[max(row - 5, 0) : row]
        since = job[1] - earlier[:, 1] - earlier[:, 2]
        job[2] = 700 * ((earlier[:, 12] == job[12]) & (since > 0) & (since <= 3000)).any()
    trained = train(parse_swf(swf(rows), "log"), method="gat", epochs=10)
    assert trained.model.card.validation["balanced_accuracy"] > 0.95


def test_padding_and_order_change_nothing_and_draw_no_attention():
    torch.manual_seed(0)
    network, targets, others = GraphNetwork(3, 4).eval(), torch.randn(2, 3), torch.randn(2, 6, 4)
    others[:, :, 0] = 1
    others[0, 4:, 0] = others[1, :, 0] = 0
    with torch.no_grad():
        logits, attention = network(targets, others), network.attend(targets, others)[1]
        assert torch.allclose(logits, network(targets, others[:, :4].flip(1)), atol=1e-5)
    assert (attention > 0).tolist() == [[True] * 4 + [False] * 2, [False] * 6]


def test_the_stored_trees_are_lightgbms(log):
    lesson = lesson_from(log, split_in_time(log, 0.1), seed=1, epochs=1)
    rows, view = lesson.validation.rows, features.summaries
    theirs = grow_booster(view, lesson).predict(view(lesson.states, rows))
    assert boost(view, lesson).odds(lesson.states, rows) == pytest.approx(theirs, abs=1e-9)


def test_it_beats_the_guesses_with_probabilities_that_come_true(log):
    trained = train(log, method="trees", epochs=3, test_share=0.2)
    waits, forecasts = log.waits[trained.split.test], forecasts_of_test(trained)
    scores = {method: score(waits, made) for method, made in forecasts.items()}
    assert scores["constant"].balanced_accuracy == 0.2
    assert scores["trees"].balanced_accuracy > max(0.55, scores["last"].balanced_accuracy)
    assert scores["trees"].calibration_error < 0.03
    assert scores["trees"].rmse < 0.7 * scores["constant"].rmse
    assert forecasts["trees"].expected.mean() == pytest.approx(waits.mean(), rel=0.25)


def test_a_model_that_follows_a_queue_learns_that_its_waits_have_grown(log):
    model, later = load_model("wait.model"), replace(log, jobs=log.jobs[-1500:].copy())
    moment = later.jobs["submit"][-1] + 1
    assert model.recalibrated(later, moment) is model, "it was trained on those very jobs"
    later = replace(later, origin=(log.origin or 0) + 10**8)
    for event in ("start", "end"):
        later.jobs[event] += 600
    asked = model.states_for(later, moment, np.array([[1.0, *[np.nan] * 7]])), np.arange(1)
    before, after = (m.forecast(*asked) for m in (model, model.recalibrated(later, moment)))
    assert after.probabilities[0, :2].sum() < 0.5 < 0.99 < before.probabilities[0, :2].sum()


def test_jobs_that_are_waiting_still_keep_a_recalibration_from_favouring_short_waits():
    """Half of the jobs start at once, and the others have waited two hours so far."""
    jobs = parse_swf(swf(random_rows(1000, 0)), "log").jobs
    jobs["submit"], jobs["start"] = 0, np.tile([1, 10**6], 500)
    odds = np.full((1000, 5), 0.2)
    stated = calibrated(odds, recalibration(np.array([1.0, 0, 0, 0, 0, 0]), odds, jobs, 7200))[0]
    assert (stated[0], stated[3:].sum()) == pytest.approx((0.45, 0.45), abs=0.06)
    assert stated[3] == pytest.approx(stated[4]), "how long they will wait is not known yet"


def test_calibration_undoes_overconfidence_and_class_weights():
    rng = np.random.default_rng(0)
    logits, offsets = rng.normal(size=(20_000, 5)), np.log([0.6, 0.2, 0.1, 0.05, 0.05])
    truth = softmax(logits + offsets, axis=1)
    classes, odds = rng.multinomial(1, truth).argmax(axis=1), softmax(3 * logits, axis=1)
    mended = calibrated(odds, fit_calibration(odds, classes, np.full(5, 0.2)))
    assert np.abs(mended - truth).mean() < 0.01
    waits = np.array([0, 60, 600, 3600, 36000.0])[classes]
    before, after = (score(waits, Waits(odds.argmax(1), p, waits)) for p in (odds, mended))
    assert after.calibration_error < 0.01 < 0.1 < before.calibration_error
    assert after.balanced_accuracy == pytest.approx(
        balanced_accuracy_score(classes, odds.argmax(1))
    )


def test_classes_weigh_alike_even_when_thinned_and_a_burst_counts_less():
    jobs = parse_swf(swf(random_rows(4000, 0, gap=9000)), "log").jobs
    jobs["submit"][3000:3400], jobs["user"][3000:3400] = jobs["submit"][3000], 9
    classes = (np.arange(4000) % 10 == 0).astype(int)
    examples = for_training(jobs, np.arange(4000), classes)
    assert examples.weights[3001] / examples.weights[2999] == pytest.approx(360**-0.3, rel=0.01)
    for each in (examples, examples.thinned(1500, np.random.default_rng(0))):
        assert np.bincount(each.classes, each.weights) / len(each.rows) == pytest.approx(0.5, 0.1)


@pytest.mark.parametrize("part", ["calibration", "usual", "trees/0.left", "gat/embedding.1.weight"])
@pytest.mark.parametrize("damage", [lambda a: a[:-1], lambda a: a * np.nan], ids=["cut", "nan"])
def test_a_damaged_model_is_refused(log, part, damage):
    card, arrays = read_model_file(Path("wait.model"))
    write_model_file(Path("wait.model"), card, {**arrays, part: damage(arrays[part])})
    with pytest.raises(InputError, match="damaged"):
        load_model(Path("wait.model"))
