"""The recommended setting is measured, and its interval holds."""

from itertools import product

import numpy as np
import pytest

from generator import Study
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.reader import StudyReader
from generator.store.writer import StudyWriter
from generator.study import engine_of
from specs import parse_spec
from tests.support import honest
from tests.support.crowd import Crowd, run
from tests.support.studies import bowl, bowl_spec

LINE = "@parameter x real [0 1]\n@metric m\n"


def answer(study, made, results):
    """`results` gives NaN for a job that fails."""
    values = np.reshape(results(made), (len(made), -1))
    failed = np.isnan(values).any(axis=1)
    study.tell(made.ids[~failed], values[~failed])
    study.fail(made.ids[failed])


def searched(study, results, jobs, out=10):
    for _ in range(jobs // out):
        answer(study, study.ask(out), results)
    return study


def with_cases(text, count):
    names = "\n".join(["name", *(f"case{index}" for index in range(count))])
    return parse_spec(f"@cases cases.csv\n{text}", cases=names)


def test_a_short_search_is_honest_under_each_kind_of_result():
    cells = product(honest.KINDS, ["bowl", "flat"])
    verdicts = [honest.search(kind, shape, 2, 200, 4, seed=1) for kind, shape in cells]
    holds, widths, _, breaks, repeats, confirmed = np.array(verdicts).T
    assert holds.mean() > 0.85
    assert np.nanmedian(widths) <= 2
    assert (confirmed.all(), breaks.any()) == (True, False)
    assert repeats.max() <= 30


def test_a_long_search_ends_near_the_optimum_at_a_bounded_price():
    kinds = "stray", "spike", "sized cases", "hard cases", "noisy limit"
    verdicts = [honest.search(kind, "bowl", 6, 2000, 100, seed=1) for kind in kinds]
    holds, _, regrets, breaks, repeats, confirmed = np.array(verdicts).T
    assert holds.mean() >= 0.8
    assert regrets.max() < 0.1
    assert (confirmed.all(), breaks.any()) == (True, False)
    assert repeats.max() <= 0.15 * 2000


def test_a_program_without_noise_pays_next_to_nothing():
    verdict = honest.search("none", "bowl", 6, 2000, 100, seed=1)
    assert verdict.holds
    assert verdict.repeats <= 0.02 * 2000


@pytest.mark.parametrize("policy", ["koe", "kom", "rnd", "de"])
def test_the_other_policies_send_no_repeats_and_say_that_they_are_unconfirmed(policy):
    verdict = honest.search("gaussian", "bowl", 2, 200, 4, 1, policy)
    assert (verdict.confirmed, verdict.repeats) == (False, 0)


@pytest.mark.parametrize("policy", ["koe", "de"])
def test_the_other_policies_estimates_keep_in_proportion_to_cases_of_any_size(policy):
    sizes, rng = np.geomspace(1, 1000, 12), np.random.default_rng(1)

    def results(jobs):
        slowdown = 1 + 20 * (jobs.params[:, 0] - 0.3) ** 2
        return sizes[jobs.cases] * slowdown * rng.lognormal(-0.045, 0.3, len(jobs))

    best = searched(Study(with_cases(LINE + "@goal m", 12), policy), results, 200).best()
    true = sizes.mean() * (1 + 20 * (best.params["x"] - 0.3) ** 2)
    assert best.goal == pytest.approx(true, rel=0.35)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_results_that_keep_a_limit_by_luck_do_not_unseat_the_incumbent(seed):
    *_, regret, _, _, confirmed = honest.search("noisy limit", "bowl", 6, 200, 4, seed=seed)
    assert (confirmed, regret < 0.3) == (True, True)


def test_an_exact_goal_does_not_hide_the_noise_in_a_constraint():
    text = "@parameter n real [10 2000] log\n@metric cost\n@metric err\n@goal cost\n"
    rng = np.random.default_rng(1)

    def results(jobs):
        n = jobs.params[:, 0]
        return np.column_stack([n, rng.normal(1 / np.sqrt(n), 0.01)])

    study = Study(parse_spec(text + "@constraint exp(err) <= 0.05"))
    best = searched(study, results, 1000, 50).best()
    assert 400 <= best.params["n"] <= 480
    assert (best.goal, best.interval) == (best.params["n"], (best.goal, best.goal))
    assert best.metrics["err"] == pytest.approx(best.params["n"] ** -0.5, abs=0.01)


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_run_of_wins_does_not_reach_a_goal_that_chance_rules_out(seed):
    rng = np.random.default_rng(seed)
    study = Study(parse_spec(LINE + "@goal maximize m"), seed=seed)
    for _ in range(100):
        jobs = engine_of(study).confirm(1, None, goal=0.99) or study.ask(1)
        study.tell(jobs.ids, 1.0 * (rng.random(1) < 0.6 - (jobs.params[:, 0] - 0.5) ** 2))
        assert not engine_of(study).objective.has_reached(0.99)


def test_a_noisy_goal_is_reached_once_that_is_confirmed():
    rng, study = np.random.default_rng(1), Study(bowl_spec())
    while not engine_of(study).objective.has_reached(1):
        searched(study, lambda jobs: rng.normal(bowl(jobs.params), 0.2), 10)
        assert engine_of(study).model.jobs.next_id < 1000
    assert study.best().confirmed
    assert study.best().interval[1] <= 1


@pytest.mark.parametrize(("combine", "seed"), [(np.add, 1), *product([np.multiply], range(1, 4))])
def test_the_goal_is_the_mean_over_the_cases_and_the_large_ones_decide_it(combine, seed):
    sizes, optima = np.repeat([1.0, 100.0], [9, 3]), np.repeat([0.2, 0.8], [9, 3])

    def cost(x, cases):
        return combine(sizes[cases], 1 + 4 * (x - optima[cases]) ** 2)

    study = Study(with_cases(LINE + "@goal m", 12), seed=seed)
    best = searched(study, lambda jobs: cost(jobs.params[:, 0], jobs.cases), 600).best()
    means = [cost(x, np.arange(12)).mean() for x in (best.params["x"], *np.linspace(0, 1, 101))]
    assert best.interval == pytest.approx((means[0], means[0]), rel=1e-12)
    assert means[0] < 1.02 * min(means)
    assert best.observed_goal >= 1


@pytest.mark.parametrize("combine", [np.add, np.multiply])
def test_a_small_gain_shows_through_cases_of_very_different_sizes(combine):
    sizes = np.geomspace(0.1, 1000, 12)

    def results(jobs):
        return combine(sizes[jobs.cases], 1 + 0.3 * (jobs.params[:, 0] - 0.3) ** 2)

    studies = (Study(with_cases(LINE + "@goal m", 12), seed=seed) for seed in range(1, 4))
    found = [searched(study, results, 200, 4).best().params["x"] for study in studies]
    assert np.median(np.abs(np.subtract(found, 0.3))) < 0.02


def greedy(jobs):
    """Greed helps a little, until the hard cases fail."""
    x, size = jobs.params[:, 0], np.array([1, 10, 0.5, 100])[jobs.cases]
    return np.where((size > 5) & (x > 0.5), np.nan, size * (1 - x / 10))


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_challenger_keeps_to_the_safe_side_of_an_edge_where_hard_cases_fail(seed):
    study = searched(Study(with_cases(LINE + "@goal m", 4), seed=seed), greedy, 300, 4)
    assert all(each.failure_rate == 0 for each in engine_of(study).top(10))
    assert 0.4 < study.best().params["x"] <= 0.5


def test_one_success_on_a_hard_case_draws_the_search_out_of_where_it_fails():
    study = Study(with_cases(LINE + "@goal m", 4))
    places = np.append(np.linspace(0.8, 1, 41), 0.2)[:, None]
    answer(study, engine_of(study).assign(places, np.arange(42) % 4), greedy)
    searched(study, greedy, 20, 4)
    assert np.median(engine_of(study).search(100).params) < 0.5


def test_an_interval_allows_for_the_cases_that_have_not_run():
    sizes = np.random.default_rng(1).lognormal(0, 1, 500)

    def results(jobs):
        return sizes[jobs.cases] * (1 + (jobs.params[:, 0] - 0.3) ** 2)

    best = searched(Study(with_cases(LINE + "@goal m", 500)), results, 1000).best()
    assert best.interval[0] < sizes.mean() * (1 + (best.params["x"] - 0.3) ** 2) < best.interval[1]
    assert best.params["x"] == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("penalty", ["", "@penalty m = 10\n"])
def test_failures_that_come_at_random_are_counted_and_spoil_nothing(penalty):
    rng = np.random.default_rng(1)

    def results(jobs):
        values = rng.normal(1 + 20 * (jobs.params[:, 0] - 0.3) ** 2, 0.05)
        return np.where(rng.random(len(jobs)) < 0.2, np.nan, values)

    best = searched(Study(parse_spec(LINE + penalty + "@goal m")), results, 2000, 50).best()
    true = 1 + 20 * (best.params["x"] - 0.3) ** 2
    assert best.params["x"] == pytest.approx(0.3, abs=0.12)
    assert best.interval[0] < (0.8 * true + 2 if penalty else true) < best.interval[1]
    assert 0.05 < best.failure_rate < 0.4


def test_a_replay_of_the_store_gives_the_same_confirmed_answer():
    crowd = Crowd(hosts=8, noise=lambda truth, rng: rng.normal(truth, 0.3))
    with StudyWriter.claim("k.db", bowl_spec()) as store:
        run(Loop(study := store.load(), crowd, Plan(unsent=20, jobs=400), store), crowd)
    with StudyReader.open("k.db") as stored:
        stored.reload(replayed := StudyEngine(stored.spec))
    assert study.best().confirmed
    assert replayed.top(3) == study.top(3)


def test_a_run_on_exact_cases_ends_by_confirming_what_all_of_it_found():
    study = Study(with_cases(LINE + "@parameter y real [0 1]\n@goal m", 12), seed=1)
    engine = engine_of(study)

    def results(jobs):
        luck = np.sin(1e6 * (jobs.params @ [1, 2**0.5]) * (1 + jobs.cases))
        return (1 + jobs.cases) * (2 + np.square(jobs.params - 0.3).sum(axis=1) + luck)

    for left in range(192, 0, -1):
        answer(study, last := engine.confirm(1, None, left) or engine.search(1), results)
    best = study.best()
    assert (best.confirmed, best.cases) == (True, 12)
    assert best.params == study.spec.space.describe(last.params[0])


@pytest.mark.parametrize(("on_the_last", "keeps_the_default"), [(40, True), (10, False)])
def test_the_default_gives_way_only_to_a_setting_that_measured_better(
    on_the_last, keeps_the_default
):
    study = Study(with_cases("@parameter x real [0 1] default 0.9\n@metric m\n@goal m", 12))
    engine = engine_of(study)

    def results(jobs):
        others = np.where(jobs.cases == 11, on_the_last, 9)
        return np.where(jobs.params[:, 0] == 0.9, 10, others)

    answer(study, study.ask(12), results)
    engine.objective.race.adopt(challenge := engine.assign(np.full((12, 1), 0.2), np.arange(12)))
    answer(study, challenge, results)
    assert study.best().params == {"x": 0.9 if keeps_the_default else 0.2}


@pytest.mark.parametrize(("limit", "wanted"), [("exp(crashed) <= 0.05", 0.6), ("x >= 0", 0.2)])
def test_runs_too_few_to_show_a_rare_event_do_not_keep_out_a_warier_challenger(limit, wanted):
    study = Study(parse_spec(f"{LINE}@metric crashed\n@goal m\n@constraint {limit}"))
    engine, rng = engine_of(study), np.random.default_rng(1)

    def results(jobs):
        x = jobs.params[:, 0]
        return np.column_stack([rng.normal(abs(x - 0.2), 0.001), (x < 0.1) & (jobs.ids % 2 == 0)])

    for x in 0.0, 0.2, 0.6:
        challenge = engine.assign(np.full((6, 1), x))
        if x:
            engine.objective.race.adopt(challenge)
        answer(study, challenge, results)
    assert study.best().params == {"x": wanted}


@pytest.mark.parametrize(("newcomer", "wanted"), [(0.0, 0.0), (0.198, 0.2)])
def test_an_incumbent_gives_way_to_results_that_beat_it_beyond_all_luck(newcomer, wanted):
    study = Study(parse_spec(f"{LINE}@goal m"))
    engine, rng = engine_of(study), np.random.default_rng(1)
    for x in newcomer, 0.2, 0.6:
        runs = engine.assign(np.full((6, 1), x))
        if x != newcomer:
            engine.objective.race.adopt(runs)
        answer(study, runs, lambda jobs: rng.normal(jobs.params[:, 0], 0.001))
    assert (study.best().params, study.best().confirmed) == ({"x": wanted}, wanted == 0.2)


@pytest.mark.parametrize("seed", range(1, 7))
def test_hard_cases_that_are_solved_only_far_from_the_start_are_solved(seed):
    def results(jobs):
        x, size = jobs.params[:, 0], np.array([1, 10, 0.5, 100])[jobs.cases]
        return np.where((size > 5) & (x < 0.8), np.nan, size * (1 + jobs.params.sum(axis=1)))

    spec = with_cases(LINE + "@parameter y real [0 1]\n@goal m", 4)
    assert searched(Study(spec, seed=seed), results, 120, 4).best().params["x"] >= 0.8
