import numpy as np
from scipy.stats import qmc

from generator import Study
from generator.engine import StudyEngine
from specs import parse_spec
from tests.support.studies import search

SPEC = "@parameter x real [0 1]\n@parameter y real [0 1]\n@metric other\n@metric m\n@goal cover m\n"


def metrics(params):
    edge = np.tanh(30 * (np.hypot(*(params - 0.7).T) - 0.15))
    return np.column_stack([1000 * np.sin(50 * params[:, 0]), edge])


def test_the_map_is_better_than_a_sobol_samples():
    ours, even = Study(parse_spec(SPEC)), Study(parse_spec(SPEC))
    search(ours, metrics, 16, 128)
    sobol = qmc.Sobol(2, seed=1).random(2048)
    even.observe(sobol, metrics(sobol))
    tested = np.random.default_rng(0).random((5000, 2))
    errors = [np.std(s.predict(tested).mean[:, 1] - metrics(tested)[:, 1]) for s in (ours, even)]
    assert errors[0] < 0.7 * errors[1]


def test_the_first_jobs_are_evenly_spread_over_several_requests():
    study = Study(parse_spec(SPEC))
    params = np.vstack([study.ask(64).params for _ in range(4)])
    assert np.histogram2d(*params.T, bins=4, range=[[0, 1]] * 2)[0].min() >= 13


def test_constraints_hold_and_crashes_are_not_mapped_for_ever():
    study = Study(parse_spec(SPEC + "@constraint x + y <= 1.6"))
    for _ in range(15):
        jobs = study.ask(100)
        assert jobs.params.sum(axis=1).max() <= 1.6
        study.tell(jobs.ids, np.where(jobs.params[:, :1] < 0.4, np.nan, metrics(jobs.params)))
    assert np.mean(jobs.params[:, 0] < 0.4) < 0.3


def test_another_policy_maps_alike_and_so_does_a_restored_study():
    first, other = (Study(parse_spec(SPEC), policy) for policy in ("auto", "koe"))
    for study in (first, other):
        search(study, metrics, 6, 10)
    restored = StudyEngine(first.spec)
    restored.restore(first._engine.state())
    params = first.ask(10).params
    np.testing.assert_array_equal(other.ask(10).params, params)
    np.testing.assert_array_equal(restored.ask(10).params, params)
