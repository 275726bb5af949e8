"""Derived metrics, `mean()` of a formula, penalties, and inactive parameters, in a study."""

import math

import numpy as np
import pytest

from generator import NoBestError, Study
from generator.policies import POLICIES
from specs import parse_spec

X = "@parameter x real [0 1]\n@metric m\n"


def test_the_mean_of_a_formula_is_not_the_formula_of_the_mean():
    goals = []
    for goal in ("mean(log10(m))", "log10(mean(m))", "log10(exp(m))"):
        study = Study(parse_spec(f"{X}@goal {goal}"))
        study.observe([0.5] * 3, [1, 100, 10_000])
        goals.append(study.best().goal)
    assert goals == pytest.approx([2, math.log10(3367), math.log10(3367)])


def test_a_formula_of_one_result_sees_its_case_and_its_time():
    text = f"{X}@cases c.csv\n@goal mean(m/size + cpu_time)"
    study = Study(parse_spec(text, cases="name,size\na,2\nb,100\n"))
    study.observe([0.5] * 4, [6, 300, 6, 300], cases=[0, 1, 0, 1], cpu_time=10)
    assert study.best().goal == pytest.approx(13)


def test_a_derived_metric_is_computed_and_can_fail_a_job():
    study = Study(parse_spec(f"{X}@metric r = 1/m + x\n@metric s = 2*r\n@fail s < 1\n@goal s"))
    study.observe([0.5, 0.1, 0.2], [2, 0, 100])
    assert (study.best().observed_params, study.best().observed_goal) == ({"x": 0.5}, 2)


@pytest.mark.parametrize("policy", ["auto", "koe", "rnd"])
def test_a_penalty_keeps_the_best_from_a_setting_that_fails_on_hard_cases(policy):
    hard = np.array([0, 0, 0, 1, 1, 1])
    cases = "name,hard\n" + "".join(f"c{i},{h}\n" for i, h in enumerate(hard))
    text = f"{X}@cases c.csv\n@penalty m = 5000\n@goal m"
    study = Study(parse_spec(text, cases=cases), policy)
    for _ in range(30):
        jobs = study.ask(12)
        greed, is_hard = jobs.params[:, 0], hard[jobs.cases] > 0
        late = is_hard & (greed > 0.5)
        study.fail(jobs.ids[late])
        study.tell(jobs.ids[~late], (np.where(is_hard, 1000, 100) * (1 - greed / 10))[~late])
    assert study.best().params["x"] <= 0.5


def test_a_failure_counts_as_its_penalty_in_formulas_too():
    study = Study(parse_spec(f"@parameter x integer [3 3]\n@metric m\n{PENALTY}"), "rnd")
    jobs = study.ask(2)
    study.fail(jobs.ids[:1])
    with pytest.raises(NoBestError, match="every job so far has failed"):
        study.best()
    study.tell(jobs.ids[1:], [10])
    assert study.best().goal == pytest.approx(2)


@pytest.mark.parametrize(("goal", "expected"), [("m + cpu_time", (1000 + 12) / 2), ("cpu_time", 2)])
def test_a_crash_with_no_time_neither_escapes_its_penalty_nor_counts_as_fast(goal, expected):
    spec = parse_spec(f"@parameter x integer [3 3]\n@metric m\n@penalty m = 1000\n@goal {goal}")
    study = Study(spec, "rnd")
    jobs = study.ask(2)
    study.fail(jobs.ids[:1])
    study.tell(jobs.ids[1:], [10], cpu_time=2)
    assert study.best().goal == pytest.approx(expected)


PENALTY = "@penalty m = 10**x\n@goal mean(log10(m))"
BRANCHES = """
@parameter kind choice [plain deep]
@parameter depth integer [10 30] step 10 if kind == deep
@parameter wide flag --wide if depth > 10
@metric m
@goal m
"""


@pytest.mark.parametrize("policy", POLICIES)
def test_settings_that_differ_in_an_inactive_parameter_are_one_setting(policy):
    study = Study(parse_spec(BRANCHES), policy)
    jobs = study.ask(6)
    assert sorted(jobs.params.tolist()) == [
        [0, 20, 0],
        [1, 10, 0],
        [1, 20, 0],
        [1, 20, 1],
        [1, 30, 0],
        [1, 30, 1],
    ]
    for _ in range(5):
        study.tell(jobs.ids, jobs.params.sum(axis=1))
        jobs = study.ask(6)
    assert len(jobs) == 0


def test_a_perfect_result_counts_under_a_logarithm():
    study = Study(parse_spec(f"{X}@goal log(m)"))
    study.observe([0.1, 0.5, 0.9], [3, 0, 1e-9])
    assert study.best().observed_params == {"x": 0.5}


def test_a_goal_too_large_to_rank_is_refused():
    study = Study(parse_spec(f"{X}@goal m*1e200"))
    study.observe([0.1, 0.5], [3, 2])
    with pytest.raises(NoBestError, match="scale it down"):
        study.best()


def test_noise_too_small_to_square_gives_no_interval():
    study = Study(parse_spec(f"{X}@goal m"))
    study.observe([0.5] * 6, 1e-300 * np.arange(1, 7))
    assert study.best().interval is None
