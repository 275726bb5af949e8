from pathlib import Path

import numpy as np
import pytest

from generator import Study
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Plan, Stop
from generator.store.writer import StudyWriter
from generator.study import engine_of
from generator.views.status import read_status
from tests.support.fleets import ScriptedFleet
from tests.support.studies import bowl, bowl_spec

DAY = 86400


def finish(loop, fleet):
    for _ in range(2000):
        if loop.remaining == 0:
            return
        loop.tick()
        fleet.work(most=20)
    pytest.fail("the search did not end")


@pytest.mark.parametrize("policy", ["auto", "de"])
def test_a_goal_value_ends_the_search_and_clears_the_queue(db, policy):
    fleet = ScriptedFleet()
    with StudyWriter.claim(db, bowl_spec(), policy=policy) as store:
        study = store.load()
        loop = Loop(study, fleet, Plan(unsent=50, stop=Stop(goal=1e-3)), store)
        finish(loop, fleet)
        assert loop.schedule.stopped_because == "the goal has reached 0.001"
        assert study.best().observed_goal <= 1e-3
        assert study.model.evidence.count <= {"auto": 150, "de": 1500}[policy]
        assert read_status(store).abandoned == 30
        again = Loop(store.load(), fleet, Plan(unsent=50, stop=Stop(goal=1e-3)), store)
        assert (again.remaining, again.tick().submitted) == (0, 0)


def test_a_lucky_result_does_not_reach_the_goal():
    study, rng = Study(bowl_spec()), np.random.default_rng(0)
    for _ in range(20):
        jobs = study.ask(100)
        study.tell(jobs.ids, bowl(jobs.params) + rng.normal(size=100))
    assert study.best().observed_goal < -1
    assert (
        engine_of(study).objective.has_reached(-1),
        engine_of(study).objective.has_reached(0.5),
    ) == (False, True)


def test_a_cpu_budget_spans_restarts_and_is_barely_overrun(db):
    fleet = ScriptedFleet(cpu_time=1800)
    for hours in (100, 250):
        with StudyWriter.claim(db, bowl_spec()) as store:
            plan = Plan(unsent=1000, stop=Stop(cpu_hours=hours))
            finish(Loop(store.load(), fleet, plan, store), fleet)
            assert read_status(store).cpu_hours == pytest.approx(hours, abs=0.5)


def test_a_date_ends_the_search():
    fleet = ScriptedFleet()
    loop = Loop(StudyEngine(bowl_spec()), fleet, Plan(unsent=5, stop=Stop(time=fleet.now() + DAY)))
    loop.tick()
    assert loop.remaining is None
    fleet.time += DAY
    assert [loop.tick().submitted for _ in range(2)] == [0, 0]
    assert loop.remaining == 0


def test_no_progress_ends_the_search():
    fleet, study = (
        ScriptedFleet(lambda params: np.maximum(bowl(params), 0.01)),
        StudyEngine(bowl_spec()),
    )
    finish(Loop(study, fleet, Plan(unsent=20, stop=Stop(patience=300))), fleet)
    assert study.best().goal == 0.01
    assert 300 <= study.model.record.age < 340


def test_every_case_runs_after_a_stop():
    Path("cases.csv").write_text("name\na\nb\nc\n")
    fleet, study = ScriptedFleet(), StudyEngine(bowl_spec("@cases cases.csv"))
    loop = Loop(study, fleet, Plan(unsent=20, each_case=True, stop=Stop(patience=50)))
    finish(loop, fleet)
    assert study.model.evidence.count > 50
    assert len(np.unique(fleet.last_submitted.params, axis=0)) == 1
    assert sorted(fleet.last_submitted.cases) == [0, 1, 2]


@pytest.mark.parametrize(
    ("policy", "results", "replaced"), [("auto", 2, 8), ("auto", 0, 0), ("rnd", 2, 0)]
)
def test_unsent_jobs_are_replaced_after_a_day_in_which_more_was_learned(policy, results, replaced):
    fleet = ScriptedFleet()
    loop = Loop(StudyEngine(bowl_spec(), policy), fleet, Plan(unsent=10))
    loop.tick()
    fleet.time += 3600
    loop.tick()
    fleet.work(most=results)
    loop.tick()
    fleet.time += DAY
    loop.tick()
    assert loop.tick().submitted == replaced
