"""`predict` and `importance`, against the formulas that made the results."""

import numpy as np
import pytest

from benchmarks.map_problems import EXAMPLES, FUNCTIONS, OTHER_KINDS
from benchmarks.maps import GOALS, score, search
from generator import Study
from generator.model.surrogate.learners import GaussianProcess
from generator.model.surrogate.reservoir import Observations, Reservoir
from specs import parse_spec
from tests.support import studies
from tests.support.reports import PLANE

PROBLEMS = FUNCTIONS | OTHER_KINDS


def observed(params, values, text=PLANE):
    study = Study(parse_spec(text))
    study.observe(params, values)
    return study


def square(count, seed=0):
    return np.random.default_rng(seed).random((count, 2))


def test_cells_of_the_benchmark():
    cells = {"borehole": "auto", "wing": "cover", "step": "cover", "noisy": "cover"}
    cells |= {"mixed": "cover", "cases-multiply": "auto"}
    scores = [
        score(PROBLEMS[name], PROBLEMS[name].total_effects(), GOALS[method], 200, seed=1)
        for name, method in cells.items()
    ]
    errors = [each.error for each in scores]
    assert max(errors) < 1.1
    assert np.exp(np.log(errors).mean()) < 0.5
    assert 0.9 <= np.mean([each.in_band for each in scores]) <= 0.98
    assert max(each.share_error for each in scores) < 0.1


def test_the_tutorials_leading_parameter_is_right():
    problem, count = EXAMPLES["tutorial"]
    each = [search(problem, "m", count, seed)[0].importance() for seed in (1, 2, 3)]
    truth = problem.total_effects(2**10)
    assert [np.argmax([*shares.values()]) for shares in each] == [truth.argmax()] * 3
    assert np.isfinite([[*shares.values()] for shares in each]).all()


def test_the_crowd_at_the_optimum_does_not_speak_for_the_rest():
    rng, study = np.random.default_rng(0), Study(studies.cube_spec(6))

    def noisy_bowl(params):
        return (params**2).sum(axis=1) / 20 + rng.normal(0, 0.1, len(params))

    studies.search(study, noisy_bowl)
    points = rng.uniform(-5, 5, (1000, 6))
    mean, std, _ = study.predict(points)
    misses = noisy_bowl(points) - mean[:, 0]
    assert np.sqrt(np.mean(misses**2)) < 0.2  # a constant misses by 0.9
    assert 0.9 <= np.mean(np.abs(misses) <= 1.96 * std[:, 0]) <= 0.98


def test_the_middle_of_a_range_is_no_boundary():
    rng = np.random.default_rng(0)
    params = np.vstack([rng.random((40, 2)), rng.uniform(0.501, 0.52, (20, 2))])
    study = observed(params, 10 * params[:, 0] ** 2 - params[:, 1])
    np.testing.assert_allclose(study.predict([[0.5, 0.5], [0.5, 0.5001]]).mean, 2, atol=0.005)


def test_a_setting_that_was_run_gives_its_own_result():
    params = square(40)
    values = np.sin(9 * params.sum(axis=1))
    prediction = observed(params, values).predict(params)
    np.testing.assert_array_equal(prediction.mean[:, 0], values)
    assert prediction.known.all()


def test_fine_detail_is_not_taken_for_noise():
    def ripples(params):
        return np.sin(40 * params[:, 0]) * np.sin(45 * params[:, 1])

    params, points = square(1500), square(500, seed=1)
    misses = observed(params, ripples(params)).predict(points).mean[:, 0] - ripples(points)
    assert misses.std() < 0.4 * ripples(points).std()


def test_it_says_what_is_not_known_yet():
    few = observed(square(3), [1, 2, 3])
    assert not few.predict([[0.5, 0.5]]).known.any()
    assert np.isnan([*few.importance().values(), *few.predict([[0.5, 0.5]]).explained]).all()
    noise = observed(square(200), np.random.default_rng(1).normal(size=200))
    assert np.isnan([*noise.importance().values()]).all()
    assert noise.predict([[0.5, 0.5]]).explained[0] < 0.05
    corner = 0.2 * square(100)
    study = observed(corner, np.sin(40 * corner[:, 0]) + np.sin(30 * corner[:, 1]))
    assert study.predict([[0.1, 0.1], [0.9, 0.9]]).known.tolist() == [[True], [False]]


def test_the_share_that_it_says_it_predicts_leaves_out_the_noise():
    params = square(400)
    values = params[:, 0] + np.random.default_rng(1).normal(0, np.sqrt(1 / 12), 400)
    assert observed(params, values).predict(params[:1]).explained[0] == pytest.approx(0.5, abs=0.1)


def test_the_chance_of_failure():
    params = square(600)
    fails = np.random.default_rng(1).random(600) < np.where(params[:, 0] > 0.5, 0.6, 0)
    study = observed(params, np.where(fails, np.nan, params[:, 1]))
    prediction = study.predict([[0.2, 0.5], [0.8, 0.5]])
    np.testing.assert_allclose(prediction.failure_rate, [0, 0.6], atol=0.15)
    np.testing.assert_allclose(prediction.mean, 0.5, atol=0.01)


def test_each_forecast_is_given():
    forecasts = {"t": lambda jobs: 2 * jobs.params[:, 0]}
    study = Study(parse_spec(PLANE + "@forecast t none"), forecasts=forecasts)
    assert study.predict([[0.25, 0], [1, 0]]).forecasts["t"].tolist() == [0.5, 2]


def test_nothing_is_fitted_until_it_is_asked_and_then_only_once(monkeypatch):
    fits, fit = [], GaussianProcess.__init__
    monkeypatch.setattr(GaussianProcess, "__init__", lambda *a, **k: fits.append(1) or fit(*a, **k))
    study = Study(studies.bowl_spec())
    studies.search(study, studies.bowl, rounds=5, batch=20)
    study.best()
    assert not fits
    study.predict([[0, 0]])
    assert (count := len(fits))
    study.predict([[1, 1]])
    assert len(fits) == count


def test_the_sample_is_bounded_keeps_lone_results_and_ignores_the_batches():
    count, rng = 200_000, np.random.default_rng(0)
    params = rng.normal(0.3, 1e-3, (count, 2))
    params[:20_000:100] = rng.random((200, 2))
    ids, losses = np.arange(count), rng.random(count)
    results = Observations(ids, params, 0 * ids, losses[:, None], losses < 0, losses)
    kept = []
    for batch in (777, 50_000):
        reservoir = Reservoir(parse_spec(PLANE).space, 1)
        for start in range(0, count, batch):
            reservoir.add(results[start : start + batch])
        kept.append(reservoir.sample().ids)
    np.testing.assert_array_equal(*kept)
    assert len(kept[0]) < 10_200
    assert np.isin([*ids[:20_000:100], losses.argmin()], kept[0]).all()
