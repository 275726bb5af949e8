from pathlib import Path

import numpy as np
import pytest

from generator import NoBestError, Outcomes, State, Study
from generator.study import engine_of
from specs import InputError, parse_spec
from tests.support.studies import best_point, bowl, bowl_spec, search

ORIGIN = [[0.0, 0.0]]


def failure_rate(study):
    return engine_of(study).model.evidence.failure_rate(np.array([[0.5, 0.5]]))[0]


def test_before_any_result():
    study = Study(bowl_spec())
    prediction = study.predict(ORIGIN)
    assert (prediction.count.tolist(), np.isnan(prediction.mean).all()) == ([0], True)
    with pytest.raises(NoBestError):
        study.best()


def test_a_result_told_twice_counts_once():
    study = Study(bowl_spec(), "rnd")
    study.ask(2)
    study.tell([0, 0, 1], [1.0, 50.0, 3.0])
    study.tell([1], [99.0])
    study.fail([0, 1])
    prediction = study.predict(ORIGIN)
    assert (prediction.count[0], prediction.mean[0, 0], prediction.std[0, 0]) == (2, 2, 2**0.5)
    assert failure_rate(study) == 0


def test_a_late_result_replaces_a_failure_or_a_loss():
    study = Study(bowl_spec())
    engine_of(study).assign(ORIGIN * 2)
    study.fail([0])
    study.abandon([1])
    assert failure_rate(study) == 1
    study.abandon(study.ask(500).ids)
    study.tell([0, 1], [4.0, 6.0])
    assert (study.predict(ORIGIN).mean[0, 0], failure_rate(study)) == (5, 0)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300, -999])
def test_unusable_values_are_failures(value):
    study = Study(bowl_spec("@fail error <= -999"))
    study.observe(ORIGIN * 2, [value, 3.0])
    assert (study.predict(ORIGIN).mean[0, 0], study.predict(ORIGIN).count[0]) == (3, 1)
    assert failure_rate(study) == 0.5


def test_results_outside_the_range_are_learned_but_never_sent_or_recommended():
    study = Study(bowl_spec())
    study.observe([[40.0, -30.0]] * 9, [-100.0] * 9)
    jobs = search(study, bowl, 5)
    assert study.predict([[40.0, -30.0]]).mean[0, 0] == -100
    assert np.abs(jobs.params).max() <= 5
    assert np.abs(best_point(study)).max() <= 5


def test_a_metric_constraint_binds_the_search_and_the_best():
    study = Study(bowl_spec("@metric cost\n@constraint cost <= 0"))
    jobs = search(study, lambda params: np.column_stack([bowl(params), params[:, 0]]), 30)
    assert -0.5 < study.best().params["x"] <= 0
    assert np.mean(jobs.params[:, 0] > 0.5) < 0.15  # the bowl's own floor is at 1


def test_no_best_while_constraints_are_broken():
    study = Study(bowl_spec("@constraint error < -1"))
    search(study, bowl, 2)
    with pytest.raises(NoBestError, match="constraints"):
        study.best()


def test_the_best_is_an_estimate_and_not_the_luckiest():
    rng = np.random.default_rng(0)
    study = Study(bowl_spec())
    search(study, lambda params: bowl(params) + rng.normal(size=len(params)), 60)
    best = study.best()
    assert best.observed_goal < -2.5
    assert abs(best.goal - bowl(best_point(study))[0]) < 0.7
    assert best.interval[0] < best.goal < best.interval[1]


def test_a_goal_on_the_variance():
    rng = np.random.default_rng(0)
    study = Study(parse_spec("@parameter x real [0 1]\n@metric m\n@goal var(m)"))
    search(study, lambda params: rng.normal(0, 0.01 + np.abs(params - 0.7)))
    assert study.best().params["x"] == pytest.approx(0.7, abs=0.05)
    assert study.best().observed_goal is None


def test_cpu_time_enters_the_goal_on_the_reference_core():
    study = Study(parse_spec("@parameter x real [0 1]\n@goal cpu_time"))
    jobs = study.ask(1)
    with pytest.raises(InputError, match="pass cpu_time="):
        study.tell(jobs.ids, [])
    study.tell(jobs.ids, [], cpu_time=10, host_speed=5e9)
    assert study.best().goal == 20


@pytest.mark.parametrize("count", [3, 40])
def test_cases_are_even_and_their_levels_are_taken_out(count):
    Path("cases.csv").write_text("name\n" + "".join(f"c{i}\n" for i in range(count)))
    levels = np.random.default_rng(0).normal(0, 1000, count)
    study, used = Study(bowl_spec("@cases cases.csv")), []
    for _ in range(60):
        jobs = study.ask(100)
        study.tell(jobs.ids, bowl(jobs.params) + levels[jobs.cases])
        used += jobs.cases[~jobs.urgent].tolist()
    assert np.ptp(np.bincount(used)) <= 1
    assert bowl(best_point(study)) < 0.3
    assert study.best().goal == pytest.approx(levels.mean(), abs=2)


def test_cases_that_are_each_seen_once_still_teach():
    Path("cases.csv").write_text("name\n" + "".join(f"c{i}\n" for i in range(5000)))
    study = Study(bowl_spec("@cases cases.csv"))
    search(study, bowl, 20)
    assert bowl(best_point(study)) < 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: Study(study.spec, "keo"), "unknown policy 'keo'"),
        (lambda study: Study(study.spec, sampler="tpo"), "did you mean 'top'"),
        (lambda study: study.ask(-1), "-1 jobs"),
        (lambda study: study.ask(1e3), "1000.0 jobs; give an integer"),
        (lambda study: Study(study.spec, seed=None), "the seed must be an integer"),
        (lambda study: study.tell([False], [1.0]), r"whole numbers, not \[False"),
        (lambda study: study.abandon([0.7]), r"whole numbers, not \[0.7"),
        (lambda study: study.fail([[0]]), "ids must be a list"),
        (lambda study: study.tell([7], [1.0]), "id 7"),
        (lambda study: study.tell([0], [[1.0, 2.0]]), r"shape \(1, 1\), for error"),
        (lambda study: study.tell([0], [1.0], cpu_time=[1, 2]), "cpu_time does not fit"),
        (lambda study: study.observe([[0, 0]], [1.0], cpu_time=[1, 2]), "cpu_time does not fit"),
        (lambda study: study.observe([[0, 0]], [1.0], elapsed="long"), "elapsed does not fit"),
        (lambda study: study.observe([[0, 0]], [1.0], cases=[0, 0]), "cases must be"),
        (lambda study: study.observe([[0, 0]], [1.0], cases=3), "cases must be"),
        (lambda study: Outcomes.of([0], State.FAILED, 1, host=3), "did you mean 'hosts'"),
        (lambda study: study.observe([[np.nan, 0]], [1.0]), "x must be a finite number"),
        (lambda study: study.observe([[1e30, 0]], [1.0]), "far out of its range"),
    ],
)
def test_bad_calls_are_explained_and_change_nothing(call, message):
    study = Study(bowl_spec())
    study.ask(1)
    with pytest.raises(InputError, match=message):
        call(study)
    assert (engine_of(study).model.jobs.next_id, engine_of(study).model.jobs.open) == (1, 1)
