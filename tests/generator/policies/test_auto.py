"""What `auto` does beyond the policies' contract, where the program has no noise."""

import numpy as np
import pytest

from generator import Study
from generator.policies.auto import allotment
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.sweep import Sweep
from generator.study import engine_of
from specs import parse_spec
from tests.support.studies import best_point, bowl, bowl_spec, cube_spec, search

pytestmark = pytest.mark.parametrize("seed", [1, 2])


def rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def test_it_follows_a_curved_valley_with_late_results(seed):
    study, rng = Study(cube_spec(4), seed=seed), np.random.default_rng(seed)
    waiting = study.ask(400)
    for _ in range(120):
        back = rng.random(len(waiting)) < 0.2
        study.tell(waiting.ids[back], rosenbrock(waiting.params[back]))
        waiting = type(waiting).join([waiting[~back], study.ask(back.sum())])
    best = study.best()
    assert best.goal == best.observed_goal == rosenbrock(best_point(study))[0] < 1e-8
    assert best.interval == (best.goal, best.goal)


def test_it_leaves_a_wide_basin_for_a_deeper_narrow_one(seed):
    def basins(x):
        return np.minimum(1 + 0.02 * ((x + 2) ** 2).sum(axis=1), 0.3 * ((x - 3) ** 2).sum(axis=1))

    study = Study(cube_spec(4), seed=seed)
    near_the_wide_one = np.random.default_rng(seed).normal(-2, 0.01, (200, 4))
    study.observe(near_the_wide_one, basins(near_the_wide_one))
    search(study, basins, 80)
    assert study.best().goal < 1e-3


@pytest.mark.parametrize("explorer", ["evolution", "hops"])
def test_a_valley_that_no_one_parameter_leads_to_is_found_by_the_other_searches(
    seed, explorer, monkeypatch
):
    def valleys(x):
        pair = x[:, :2]
        depths = np.minimum(1 + np.square(pair + 2).sum(axis=1), np.square(pair - 2).sum(axis=1))
        return depths + np.square(x[:, 2:] - 1).sum(axis=1)

    monkeypatch.setattr(
        allotment, "SHARES", dict.fromkeys(allotment.SHARES, (0, 0)) | {explorer: (0, 1)}
    )
    study = Study(cube_spec(4), seed=seed)
    in_the_worse = np.random.default_rng(seed).normal([-2, -2, 1, 1], 0.01, (200, 4))
    study.observe(in_the_worse, valleys(in_the_worse))
    search(study, valleys, 60, 400)
    if explorer == "hops":
        assert study.best().goal == pytest.approx(1)
    else:
        assert study.best().goal < 1e-6


def test_it_hops_between_the_dips_of_each_parameter(seed):
    study = Study(cube_spec(4), seed=seed)
    search(study, lambda x: ((x - 1) ** 2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1), 80, 150)
    assert study.best().goal < 1e-6


def test_a_constant_in_the_goal_changes_no_job(seed):
    # Multiples of 2**-20 survive the addition exactly.
    def coarse(params):
        return np.round(bowl(params) * 2**20) / 2**20

    plain, shifted = (Study(bowl_spec(), seed=seed) for _ in range(2))
    np.testing.assert_array_equal(
        search(plain, coarse, 12).params, search(shifted, lambda x: coarse(x) - 4096, 12).params
    )


def test_ten_thousand_jobs_at_once_are_not_copies(seed):
    study = Study(bowl_spec("@parameter steps integer [1 4]"), seed=seed)
    search(study, lambda params: params.sum(axis=1), 10)
    assert len(np.unique(study.ask(10_000).params, axis=0)) > 9800


def test_three_parameters_of_thirty_matter(seed):
    study = Study(cube_spec(30), seed=seed)
    search(study, lambda x: (x[:, 4] - 1) ** 2 + (x[:, 11] - x[:, 4]) ** 2 + abs(x[:, 27]), 30, 200)
    assert study.best().goal < 1e-3


def test_integers_logarithms_and_choices_together(seed):
    spec = parse_spec(
        "@parameter rate real [1e-6 1] log\n@parameter steps integer [1 100000] log\n"
        "@parameter method choice [a b c d e f g]\n@parameter on choice [no yes]\n"
        "@metric m\n@goal m"
    )

    def error(x):
        method = np.array([3, 1, 4, 5, 0, 9, 2])[x[:, 2].astype(int)]
        return np.log(x[:, 0] / 3e-4) ** 2 + np.log(x[:, 1] / 777) ** 2 + method + x[:, 3]

    study = Study(spec, seed=seed)
    search(study, error, 40)
    found = study.best().params
    assert found == {"rate": pytest.approx(3e-4, rel=1e-3), "steps": 777, "method": "e", "on": "no"}


def test_a_needle_in_a_tiny_grid_is_the_best(seed):
    spec = parse_spec("@parameter a integer [1 5]\n@parameter b integer [1 5]\n@metric m\n@goal m")
    study = Study(spec, seed=seed)
    while len(jobs := study.ask(5)):
        study.tell(jobs.ids, np.where((jobs.params == [5, 4]).all(axis=1), 1.9, jobs.params.sum(1)))
    assert (study.best().params, study.best().goal) == ({"a": 5, "b": 4}, 1.9)


def test_an_optimum_at_the_edge_of_a_crash_is_reached(seed):
    study = Study(bowl_spec(), seed=seed)
    crashed = []

    def program(params):
        crashed.extend(params.sum(axis=1) > -1.5)
        return np.where(params.sum(axis=1) > -1.5, np.inf, bowl(params))

    search(study, program, 40)
    assert study.best().goal == pytest.approx(0.125, abs=1e-3)
    # At random, 64% would crash, and half of any cloud around this optimum does.
    assert np.mean(crashed) < 0.4


@pytest.mark.parametrize("limit", ["x + y", "size"])
def test_an_optimum_on_a_constraint_is_reached_and_keeps_it(seed, limit):
    study = Study(bowl_spec(f"@metric size\n@constraint {limit} <= -1.5"), seed=seed)
    search(study, lambda params: np.column_stack([bowl(params), params.sum(axis=1)]), 40)
    assert best_point(study).sum() <= -1.5
    assert study.best().goal == pytest.approx(0.125, abs=1e-4)


def test_a_parameter_that_only_costs_time_is_turned_down(seed):
    shares = []
    for own in range(seed, 14, 2):  # in one seed of five it falls by less, so the median is judged
        study, hours = Study(bowl_spec("@parameter effort real [0 1]"), seed=own), []
        for _ in range(12):
            jobs = study.ask(100)
            hours.append(100 ** jobs.params[:, 2])
            study.tell(jobs.ids, bowl(jobs.params), cpu_time=3600 * hours[-1])
        shares.append(np.median(hours[-4:]) / np.median(hours[0]))
        assert study.best().goal < 1e-4
    assert np.median(shares) < 1 / 3


def test_huge_and_equal_results_do_no_harm(seed):
    study = Study(bowl_spec(), seed=seed)
    search(study, lambda params: np.ones(len(params)), 10)
    search(study, lambda params: np.where(bowl(params) > 9, 1e140, bowl(params)), 40)
    assert study.best().goal < 1e-6


def test_a_resumed_study_does_not_copy_its_earlier_jobs(seed):
    jobs = Study(cube_spec(2), seed=seed).ask(14)
    resumed = Study(cube_spec(2), seed=seed)
    engine_of(resumed).objective.adopt(jobs)
    resumed.tell(jobs.ids, np.square(jobs.params).sum(axis=1))
    distances = np.abs(engine_of(resumed).search(300).params[:, None] - jobs.params).max(axis=2)
    assert distances.min() > 1e-9


def test_gains_along_each_of_many_parameters_are_joined(seed):
    # The other searches end above 5 here, since each of their jobs hops out of one dip at most.
    study, optimum = Study(cube_spec(16), seed=seed), np.linspace(-4, 4, 16)

    def dips(x):
        return ((x - optimum) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - optimum))).sum(axis=1)

    search(study, dips, 25, 400)
    assert study.best().goal < 1e-3


@pytest.mark.parametrize("adds_up", [True, False])
def test_the_sweep_gets_more_jobs_only_where_gains_add_up(seed, adds_up):
    spec, rng = cube_spec(4), np.random.default_rng(seed)
    sweep, base = Sweep(engine_of(Study(spec)).model, Discrete(spec)), np.full(4, 0.9)

    def goal(x):
        return np.square(x - 0.3).sum(axis=1) if adds_up else np.square(x.mean(axis=1) - 0.7)

    for first in range(0, 300, 60):
        points = sweep.propose(60, base, goal(base[None])[0], rng)
        sweep.learn(first + np.arange(60), points, goal(points), base)
    assert (sweep.promise(0.0) > 1) == adds_up
