import numpy as np
import pytest

from assessment import Distributed
from generator import State
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Caps, Plan
from generator.loop.throttle import Throttle
from generator.store import controls
from generator.store.writer import StudyWriter
from generator.views.status import read_problems
from specs import parse_spec
from tests.support.fleets import ScriptedFleet
from tests.support.studies import bowl_spec

HOUR, DAY = 3600, 86400
GUARDED = Plan(unsent=100, auto_pause=True)


@pytest.fixture
def store():
    with StudyWriter.claim("k.db", bowl_spec(), policy="rnd") as store:
        yield store


def start(store, fleet, plan=GUARDED):
    return Loop(store.load(), fleet, plan, store)


def work(loop, fleet, ticks, bad=0, **known):
    """Each tick, `bad` of the hundred jobs fail."""
    for _ in range(ticks):
        loop.tick()
        fleet.work(State.FAILED, most=bad, **known)
        fleet.work()
    return loop.tick().submitted


def copies(count):
    return Distributed.of((job, 2.5e9 * 60, 60, 0, 0) for job in range(count))


def test_unsent_and_in_flight_jobs_are_capped():
    fleet = ScriptedFleet()
    loop = Loop(
        StudyEngine(bowl_spec()), fleet, Plan(unsent=100, caps=Caps(unsent=30, in_flight=70))
    )
    submitted, on_hosts = [], {}
    for _ in range(4):
        submitted.append(loop.tick().submitted)
        on_hosts, fleet.queue = on_hosts | fleet.queue, {}
    fleet.queue = dict(list(on_hosts.items())[:10])
    fleet.work()
    assert (submitted, loop.tick().submitted) == ([30, 30, 10, 0], 10)


def test_the_daily_cap_holds_across_restarts_and_a_clock_step(store):
    fleet, plan = ScriptedFleet(), Plan(unsent=30, caps=Caps(daily=50))

    def submitted_at(hour):
        fleet.time = 10 * DAY + hour * HOUR
        fleet.work()
        return loop.tick().submitted

    made = []
    for hour in (0, 5, 23, 24, 28, 29):
        loop = start(store, fleet, plan)
        made.append(submitted_at(hour))
    assert made == [30, 20, 0, 30, 0, 20]
    assert [submitted_at(hour) for hour in (-100, -77, -76)] == [0, 0, 30]


@pytest.mark.parametrize(
    ("known", "bad", "cause"),
    [
        ({"at_least_flops": 1e12}, 50, "stopped at their time limit"),
        ({"reasons": "exit status 9"}, 80, "failed, most often with: exit status 9"),
    ],
)
def test_a_spike_pauses_until_probes_succeed(store, known, bad, cause, caplog):
    loop = start(store, fleet := ScriptedFleet())
    assert work(loop, fleet, 10, bad=2, **known) == 100
    assert work(loop, fleet, 3, bad, **known) == 0
    assert cause in read_problems(store)[0]
    assert caplog.text.count("paused, since") == 1
    loop = start(store, fleet)
    for fixed in (False, False, True):
        assert loop.tick().submitted == 0
        fleet.time += HOUR
        assert work(loop, fleet, 1, 0 if fixed else 20, **known) == (100 if fixed else 0)
    assert read_problems(store) == []


def test_a_time_limit_in_the_spec_neither_pauses_nor_widens():
    spec = parse_spec(f"{bowl_spec().text}\n@time_limit 4")
    fleet = ScriptedFleet()
    with StudyWriter.claim("k.db", spec, policy="rnd") as store:
        for fleet.version in ("1", "2"):
            assert work(start(store, fleet), fleet, 4, bad=50, at_least_flops=1e10) == 100
            assert set(fleet.last_submitted.bound_flops) == {4 * spec.reference_speed}


def test_a_study_that_always_failed_often_is_not_paused(store):
    loop = start(store, fleet := ScriptedFleet())
    assert work(loop, fleet, 10, bad=70) == 100
    assert work(loop, fleet, 3, bad=100) == 0


def test_a_pause_withdraws_the_queue_and_resume_overrules_the_alarm(store):
    loop = start(store, fleet := ScriptedFleet())
    loop.tick()
    fleet.work(State.SET_ASIDE, most=60)
    assert (loop.tick().submitted, fleet.queue) == (0, {})
    controls.resume(store)
    assert (loop.tick().submitted, loop.guards.alarm) == (100, None)


@pytest.mark.parametrize(
    ("returned", "hours", "cause"), [(0, 6, "none has come back"), (30, 1, "the validator")]
)
def test_it_pauses_when_jobs_leave_and_nothing_comes_back(store, returned, hours, cause):
    loop = start(store, fleet := ScriptedFleet())
    loop.tick()
    fleet.time = 5 * DAY  # with no host asking, which is no fault
    fleet.traffic = {"sent": copies(50), "returned": copies(returned)}
    for wait, alarmed in ((0, False), (hours * HOUR - 1, False), (2, True)):
        fleet.time += wait
        loop.tick()
        assert bool(loop.guards.alarm) == alarmed
    assert cause in read_problems(store)[0]


def test_a_person_can_pause_and_results_are_still_learned(store):
    loop = start(store, fleet := ScriptedFleet(), Plan(unsent=10, jobs=30))
    loop.tick()
    controls.pause(store)
    fleet.work(most=4)
    tick = loop.tick()
    assert (len(tick.outcomes), tick.submitted, read_problems(store)) == (4, 0, [])
    loop = start(store, fleet, Plan(unsent=10, jobs=30))
    assert loop.tick().submitted == 0
    controls.resume(store)
    assert loop.tick().submitted == 4


def test_bounds_widen_after_a_new_version_and_narrow_again(store):
    fleet = ScriptedFleet(cpu_time=3600)
    fleet.version = "1"

    def margin():
        jobs = fleet.last_submitted
        return np.median(jobs.bound_flops / jobs.upper_flops)

    work(loop := start(store, fleet), fleet, 5)
    settled, waiting = margin(), set(fleet.queue)
    fleet.version = "2"
    loop = start(store, fleet)
    loop.tick()
    loop.tick()
    assert not waiting & fleet.queue.keys()
    assert margin() == pytest.approx(10 * settled, rel=0.01)
    work(loop, fleet, 5)
    work(loop := start(store, fleet), fleet, 1)
    assert 2 * settled < margin() < 3 * settled
    work(loop, fleet, 5)
    assert margin() < settled


@pytest.mark.parametrize("others", [0, 0.5, 0.85])
def test_the_throttle_fills_the_room_that_other_work_leaves(others):
    throttle, jobs, per_job = Throttle(), 0, 1e-5
    for tick in range(36):
        jobs += int(throttle.room(others + per_job * jobs, 0, jobs, 600 * tick))
    assert 0.9 < per_job * jobs / (1 - others) < 1
