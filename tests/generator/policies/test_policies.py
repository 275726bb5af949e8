"""The contract that every policy keeps."""

import io

import numpy as np
import pytest

from generator import Study
from generator.policies import POLICIES
from generator.study import engine_of
from specs import InputError, parse_spec
from tests.support.studies import best_point, bowl, bowl_spec, search

MIXED = """@parameter rate real [1e-4 1] log
@parameter steps integer [1 1000] log
@parameter method choice [a b c]
@parameter fixed real [2 2]
@metric error
@goal error
"""
GRID = "@parameter a integer [1 6]\n@parameter b choice [p q r s]\n@metric error\n@goal error\n"
every_learner = pytest.mark.parametrize("policy", sorted(POLICIES.keys() - {"rnd"}))
pytestmark = pytest.mark.parametrize("seed", [1, 2])


@pytest.fixture(params=POLICIES)
def make(request, seed):
    return lambda spec: Study(
        parse_spec(spec) if isinstance(spec, str) else spec, request.param, seed
    )


def test_jobs_are_legal_distinct_and_sized(make, request):
    study, made = make(MIXED), []
    for count in (1, 0, 7, 500, 500):
        jobs = study.ask(count)
        assert jobs.params.shape == (count, 4)
        assert study.spec.space.contains(jobs.params).all()
        assert (jobs.params[:, 1:3] % 1 == 0).all()
        assert ((jobs.expected_flops > 0) & (jobs.upper_flops >= jobs.expected_flops)).all()
        assert (jobs.bound_flops > jobs.upper_flops).all()
        study.tell(jobs.ids, jobs.params.sum(axis=1), cpu_time=jobs.params[:, 1])
        made.append(jobs)
    jobs = type(jobs).join(made)
    assert jobs.ids.tolist() == list(range(1008))
    assert len(set(jobs.seeds)) == 1008
    assert 1 <= jobs.seeds.min() <= jobs.seeds.max() < 2**31
    clips = request.node.callspec.params["make"] == "de"
    # Clipping makes copies on the bound where this optimum lies, and may do so nowhere else.
    inside = jobs.params[jobs.params[:, 0] > 1.0001e-4]
    assert len(np.unique(inside, axis=0)) > 0.95 * len(inside) > 400
    assert len(np.unique(jobs.params, axis=0)) > (800 if clips else 950)


def test_a_seed_repeats_and_reading_changes_nothing(make):
    quiet, read = make(bowl_spec()), make(bowl_spec())
    for _ in range(5):
        expected, jobs = search(quiet, bowl, 1), search(read, bowl, 1)
        read.best(), read.predict(jobs.params)
        np.testing.assert_array_equal(jobs.params, expected.params)


def test_a_restored_study_goes_on_alike(make):
    study, restored, file = make(bowl_spec()), make(bowl_spec()), io.BytesIO()
    search(study, bowl, 5)
    pending = study.ask(10)
    np.savez(file, allow_pickle=False, **engine_of(study).state())
    file.seek(0)
    engine_of(restored).restore(np.load(file, allow_pickle=False))
    for each in (study, restored):
        each.tell(pending.ids, bowl(pending.params))
    np.testing.assert_array_equal(search(study, bowl, 2).params, search(restored, bowl, 2).params)


def test_results_come_late_in_any_order_or_never(make):
    study, rng = make(bowl_spec()), np.random.default_rng(0)
    waiting = study.ask(200)
    for _ in range(30):
        back = rng.random(len(waiting)) < 0.3
        jobs = waiting[rng.permutation(np.flatnonzero(back))]
        study.abandon(jobs.ids[:3])
        study.tell(jobs.ids[3:], bowl(jobs.params[3:]))
        waiting = type(jobs).join([waiting[~back], study.ask(len(jobs))])
    assert engine_of(study).model.jobs.open == 200
    assert bowl(best_point(study)) < 0.5


def test_it_goes_on_when_everything_fails(make):
    study = make(bowl_spec())
    assert len(search(study, lambda params: np.full(len(params), np.nan), 4)) == 100


def test_constraints_hold_after_rounding(make):
    study = make(
        "@parameter a integer [0 20]\n@parameter b real [0 20]\n@let total = a + b\n"
        "@constraint total <= 10.5\n@constraint a > 2\n@metric m\n@goal maximize m"
    )
    for _ in range(10):
        jobs = search(study, lambda params: params.sum(axis=1), 1)
        assert ((jobs.params.sum(axis=1) <= 10.5) & (jobs.params[:, 0] > 2)).all()
    assert 9 < best_point(study).sum() <= 10.5


def test_a_sliver_of_legal_space_is_found(make):
    names = [f"x{i}" for i in range(10)]
    parameters = "".join(f"@parameter {name} real [0 1]\n" for name in names)
    jobs = make(f"{parameters}@constraint {'+'.join(names)} <= 1\n@goal x0").ask(50)
    assert jobs.params.sum(axis=1).max() <= 1


def test_no_legal_space_is_an_error(make):
    with pytest.raises(InputError, match="keep @constraint x \\+ y > 11"):
        make(bowl_spec("@constraint x + y > 11")).ask(1)


def test_a_finite_space_is_covered_and_then_ends(make):
    study, seen = make(GRID + "@constraint a < 6"), []
    while len(jobs := study.ask(4)):
        study.tell(jobs.ids, jobs.params.sum(axis=1))
        seen += map(tuple, jobs.params)
        assert len(seen) <= 40  # so few distinct values take 20 repeats to count as exact
    assert len(set(seen[:20])) == len(set(seen)) == 20
    assert study.best().params == {"a": 1, "b": "p"}


def test_a_noisy_finite_space_is_repeated(make):
    rng = np.random.default_rng(0)
    assert len(search(make(GRID), lambda params: rng.normal(size=len(params)), 10, 30)) == 30


def test_a_lost_point_of_a_finite_space_goes_out_again(make):
    study = make(GRID)
    jobs = study.ask(24)
    study.abandon(jobs.ids[5])
    assert study.ask(1).params.tolist() == [jobs.params[5].tolist()]


def test_max_flops_keeps_jobs_short(make):
    study = make(bowl_spec("@predict 1e9*(x + 6)"))
    search(study, bowl, 3)
    assert study.ask(200, max_flops=2e9).expected_flops.max() <= 2e9
    assert len(study.ask(20, max_flops=1.0)) == 20


@every_learner
@pytest.mark.parametrize("goal", ["error", "-1/(error + 0.01)", "maximize -error"])
def test_jobs_gather_at_the_optimum(policy, seed, goal):
    study = Study(
        parse_spec(bowl_spec().text.replace("@goal error", f"@goal {goal}")), policy, seed
    )
    # Once `auto` has the optimum to the last digit it looks elsewhere, so its early rounds count.
    medians = [np.median(bowl(search(study, bowl, 1, 500).params)) for _ in range(40)]
    assert (np.median(medians[3:12]) if policy == "auto" else medians[-1]) < 0.5
    assert bowl(best_point(study)) < 0.01


@pytest.mark.parametrize("policy", ["koe", "kom"])
def test_it_keeps_away_from_crashes(policy, seed):
    study = Study(bowl_spec(), policy, seed)
    jobs = search(study, lambda params: np.where(params[:, 0] > 0, np.nan, bowl(params)), 40)
    assert np.mean(jobs.params[:, 0] > 0) < 0.3
    assert -0.5 < study.best().params["x"] <= 0


@pytest.mark.parametrize("policy", ["koe", "kom"])
def test_a_constant_in_the_goal_does_no_harm(policy, seed):
    study = Study(
        parse_spec(bowl_spec().text.replace("@goal error", "@goal error - 1000")), policy, seed
    )
    assert np.median(bowl(search(study, bowl, 40).params)) < 0.5


@every_learner
def test_thirty_parameters_do_better_than_at_random(policy, seed):
    spec = parse_spec(
        "".join(f"@parameter x{i} real [0 1]\n" for i in range(30)) + "@metric m\n@goal m"
    )
    jobs = search(Study(spec, policy, seed), lambda params: params.sum(axis=1), 20, 200)
    assert np.median(jobs.params.sum(axis=1)) < 12.5
