"""`auto` on programs that give another result each time."""

from pathlib import Path

import numpy as np
import pytest

from generator import Study
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.policies.auto.noise import Noise
from generator.store.writer import StudyWriter
from specs import parse_spec
from tests.support.fleets import ScriptedFleet
from tests.support.studies import best_point, bowl, bowl_spec, cube_spec, search


def noisy(function, deviation, seed):
    rng = np.random.default_rng(seed)
    return lambda x: (
        function(x) + rng.normal(0, deviation(x) if callable(deviation) else deviation, len(x))
    )


def test_twins_measure_the_noise_where_it_is():
    noise = Noise(1, 1, lambda results: results[:, :1], varies_by_host=False)
    ids, rng = np.arange(20_000), np.random.default_rng(0)
    points = np.repeat(rng.random(10_000), 2)[:, None]
    values = np.column_stack([rng.normal(0, np.where(points < 0.5, 0.1, 2)), 0 * ids])
    for rows in np.split(rng.permutation(20_000), 20):
        noise.learn(ids[rows], points[rows], values[rows], np.full(len(rows), -1))
    assert noise.pairs == 625
    deviations = [noise.near(np.array([x]))[0][0] ** 0.5 for x in (0.1, 0.9)]
    assert deviations == pytest.approx([0.12, 2.4], rel=0.3)


def test_twins_on_two_cases_show_no_noise_once_the_cases_are_known():
    hardness, ids = np.zeros(2), np.arange(64)
    noise = Noise(
        1, 1, lambda rows: rows[:, :1] - hardness[rows[:, 1:].astype(int)], varies_by_host=False
    )
    noise.learn(ids, np.zeros((64, 1)), np.column_stack([5.0 * (ids % 2), ids % 2]), 0 * ids - 1)
    assert noise.present
    hardness[1] = 5
    noise.measure()
    assert not noise.present


def test_twins_on_one_host_do_not_hide_that_hosts_differ_in_speed():
    study = Study(parse_spec("@parameter x real [1 9]\n@goal x + exp(elapsed)"))
    slowness = np.random.default_rng(0).lognormal(0, 0.5, 1000)
    for _ in range(30):
        jobs = study.ask(200)
        hosts = jobs.ids // 7
        elapsed = 16 / jobs.params[:, 0] * slowness[hosts]
        study.tell(jobs.ids, np.empty((200, 0)), elapsed=elapsed, host=1 + hosts)
    best = study.best()
    true = best.params["x"] + 16 / best.params["x"] * slowness.mean()
    assert true == pytest.approx(8 * slowness.mean() ** 0.5, rel=0.03)
    assert best.interval[0] < true < best.interval[1]


@pytest.mark.parametrize(("deviation", "fewest", "most"), [(0, 4, 40), (1, 300, 600)])
def test_points_are_repeated_only_as_far_as_noise_calls_for(deviation, fewest, most):
    study, program = Study(cube_spec(5)), noisy(bowl, deviation, 0)
    params = np.vstack([search(study, program, 1, 200).params for _ in range(20)])
    assert fewest <= 4000 - len(np.unique(params, axis=0)) <= most


def test_the_estimate_beats_the_luckiest_result_and_its_interval_holds():
    covered, true_values, lucky_values = [], [], []
    for seed in range(40):
        study = Study(bowl_spec(), seed=seed)
        search(study, noisy(bowl, 1, seed), 15, 200)
        best = study.best()
        true_values.append(bowl(best_point(study))[0])
        lucky_values.append(bowl(np.array([[*best.observed_params.values()]]))[0])
        covered.append(best.interval[0] <= true_values[-1] <= best.interval[1])
        assert best.observed_goal < -2 < -0.5 < best.goal
        assert best.count > 30
    assert np.mean(true_values) < min(0.03, np.mean(lucky_values) / 5)
    # An interval that holds 95% of the time passes 19 times in 20, and one of 80% fails 12 in 13.
    assert sum(covered) >= 36


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_wild_region_is_not_mistaken_for_a_good_one(seed):
    def two_basins(x):
        return np.minimum((x[:, 0] + 3) ** 2, 1 + (x[:, 0] - 3) ** 2) + x[:, 1] ** 2

    study = Study(bowl_spec(), seed=seed)
    search(study, noisy(two_basins, lambda x: np.where(x[:, 0] > 0, 3, 0.1), seed), 60, 200)
    assert study.best().observed_params["x"] > 0
    assert two_basins(best_point(study)) < 0.05


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("goal", "optimum"), [("var(error)", -2), ("std(error)", -2), ("error + 4*std(error)", -0.5)]
)
def test_goals_over_a_spread(goal, optimum, seed):
    spec = parse_spec(f"@parameter x real [-5 5]\n@metric error\n@goal {goal}")
    program = noisy(lambda x: (x[:, 0] - 1) ** 2, lambda x: 0.5 + (x[:, 0] + 2) ** 2 / 4, seed)
    study = Study(spec, seed=seed)
    search(study, program, 50, 200)
    assert study.best().params["x"] == pytest.approx(optimum, abs=0.8)
    assert study.best().observed_goal is None


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_constraint_on_a_noisy_metric_holds_for_its_mean(seed):
    study, rng = (
        Study(bowl_spec("@metric size\n@constraint size <= 0"), seed=seed),
        np.random.default_rng(seed),
    )
    search(
        study, lambda x: np.column_stack([bowl(x), x[:, 0]]) + rng.normal(0, 0.3, x.shape), 40, 200
    )
    assert -0.15 < study.best().params["x"] <= 0.02
    assert study.best().goal == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_best_of_a_few_noisy_choices(seed):
    means = np.array([0.5, 2, 0.3, 1, 0, 1.5])
    study = Study(parse_spec("@parameter c choice [a b c d e f]\n@metric m\n@goal m"), seed=seed)
    search(study, noisy(lambda x: means[x[:, 0].astype(int)], 1, seed), 60, 50)
    assert study.best().params == {"c": "e"}
    assert study.best().goal == pytest.approx(0, abs=0.2)


def test_cases_levels_do_not_pass_for_good_parameters():
    Path("cases.csv").write_text("level\n" + "\n".join(str(10 * n) for n in range(7)))
    study = Study(bowl_spec("@cases cases.csv"))
    for _ in range(30):
        jobs = study.ask(100)
        study.tell(jobs.ids, bowl(jobs.params) + 10 * jobs.cases)
    assert bowl(best_point(study)) < 0.05
    assert study.best().goal == pytest.approx(30, abs=0.5)


def test_a_replay_of_the_store_still_knows_the_noise(db):
    fleet = ScriptedFleet(noisy(bowl, 1, 0))
    with StudyWriter.claim(db, bowl_spec()) as store:
        loop = Loop(store.load(), fleet, Plan(unsent=200, jobs=4000), store)
        while loop.remaining:
            loop.tick()
            fleet.work(most=200)
        replayed = store.load()
    assert bowl(best_point(replayed)) < 0.05
    assert replayed.best().goal == pytest.approx(0, abs=0.2)


def test_noise_in_a_metric_that_the_goal_ignores_is_ignored():
    study, rng = Study(bowl_spec("@metric seconds")), np.random.default_rng(0)
    search(study, lambda x: np.column_stack([bowl(x), rng.random(len(x))]), 10)
    assert study.best().interval == (study.best().observed_goal,) * 2
    assert len(np.unique(study.ask(1000).params, axis=0)) >= 995
