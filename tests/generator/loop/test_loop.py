from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from generator import FleetError, State
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Plan, Stop
from generator.store.writer import StudyWriter
from generator.views.status import read_status
from specs import parse_spec
from tests.support.fleets import ScriptedFleet
from tests.support.studies import bowl_spec, exported


def finish(loop, fleet):
    while loop.remaining:
        loop.tick()
        fleet.work(most=7)


def break_once(monkeypatch, target, method, after, skip=0):
    """Makes a call raise, before or after it has had its effect."""
    real, calls = getattr(target, method), iter(range(10**6))

    def broken(*arguments):
        due = next(calls) == skip
        result = real(*arguments) if after or not due else None
        if due:
            raise FleetError("broken")
        return result

    monkeypatch.setattr(target, method, broken)


def test_it_keeps_a_set_number_unsent():
    fleet = ScriptedFleet()
    loop = Loop(StudyEngine(bowl_spec()), fleet, Plan(unsent=10))
    assert [loop.tick().submitted for _ in range(2)] == [10, 0]
    fleet.work(most=3)
    tick = loop.tick()
    assert (len(tick.outcomes), tick.submitted, loop.remaining) == (3, 3, None)


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(
    "step", ["collect", "record_review", "acknowledge", "record_jobs", "submit", "mark_submitted"]
)
def test_a_crash_at_any_step_neither_loses_nor_repeats_a_job(db, monkeypatch, step, after):
    fleet, plan = ScriptedFleet(), Plan(unsent=10, jobs=50)
    with StudyWriter.claim(db, bowl_spec()) as store, monkeypatch.context() as patch:
        break_once(patch, fleet if hasattr(fleet, step) else store, step, after, skip=2)
        with pytest.raises(FleetError):
            finish(Loop(store.load(), fleet, plan, store), fleet)
    with StudyWriter.claim(db, bowl_spec()) as store:
        study = store.load()
        finish(Loop(study, fleet, plan, store), fleet)
        rows = exported(store)
    assert fleet.created == list(range(50))
    assert Counter(row["state"] for row in rows) == {"succeeded": 50}
    # Up to two are twins, which measure the noise.
    searched = [row for row in rows if row["purpose"] != "confirm"]
    assert len({(row["x"], row["y"]) for row in searched}) >= len(searched) - 2 >= 42
    assert all(
        row["error"] == pytest.approx((row["x"] - 1) ** 2 + (row["y"] + 2) ** 2) for row in rows
    )
    assert study.model.predict(np.array([[99.0, 99.0]])).count[0] == 50


@pytest.mark.parametrize("skip", range(1, 6))
@pytest.mark.parametrize(
    "step", ["collect", "acknowledge", "records", "submit", "now", "conditions"]
)
def test_it_ticks_on_after_a_fleet_error(monkeypatch, step, skip):
    fleet = ScriptedFleet()
    with StudyWriter.claim("k.db", bowl_spec()) as store:
        loop = Loop(store.load(), fleet, Plan(unsent=10, jobs=50), store)
        break_once(monkeypatch, fleet, step, after=False, skip=skip)
        with pytest.raises(FleetError):
            finish(loop, fleet)
        finish(loop, fleet)
        assert (read_status(store).succeeded, fleet.created) == (50, list(range(50)))


def test_a_withdrawal_that_failed_is_made_again(monkeypatch):
    fleet = ScriptedFleet()
    loop = Loop(StudyEngine(bowl_spec()), fleet, Plan(unsent=10, stop=Stop(time=100)))
    loop.tick()
    break_once(monkeypatch, fleet, "withdraw", after=False)
    fleet.time = 100
    with pytest.raises(FleetError):
        loop.tick()
    assert (len(fleet.queue), loop.tick().submitted, len(fleet.queue)) == (10, 0, 0)


def test_a_job_that_ran_and_was_purged_is_not_submitted_again(monkeypatch):
    fleet, plan = ScriptedFleet(), Plan(unsent=10, jobs=10)
    with StudyWriter.claim("k.db", bowl_spec()) as store:
        break_once(monkeypatch, fleet, "submit", after=True)
        with pytest.raises(FleetError):
            Loop(store.load(), fleet, plan, store).tick()
        fleet.work()
        fleet.created.clear()
        Loop(store.load(), fleet, plan, store).tick()
        assert (fleet.created, read_status(store).succeeded) == ([], 10)


def test_a_tick_reads_and_keeps_no_more_as_history_grows(monkeypatch):
    monkeypatch.setattr("generator.model.open_jobs._LATE_RESULTS_WITHIN", 500)
    fleet, steps = ScriptedFleet(), Counter()
    with StudyWriter.claim("k.db", bowl_spec("@height 3"), policy="rnd") as store:
        study = store.load()
        loop = Loop(study, fleet, Plan(unsent=100, confirm=True, auto_pause=True), store)
        with store.database.transaction() as connection:
            sqlite = connection.connection.driver_connection
        for tick in range(60):
            sqlite.set_progress_handler(lambda tick=tick: steps.update([tick]), 100)
            loop.tick()
            fleet.work(State.ABANDONED, most=50)
            fleet.work()
    assert 0 < steps[59] < 1.1 * steps[5]
    assert len(study.model.jobs.ids) < 1000


def test_canaries_hold_the_rest_back():
    fleet = ScriptedFleet()
    loop = Loop(StudyEngine(bowl_spec()), fleet, Plan(unsent=100, canary=3))
    assert loop.tick().submitted == 3
    fleet.work(State.SET_ASIDE, most=2)
    assert (loop.tick().submitted, loop.canaries_died) == (0, False)
    fleet.work()
    assert loop.tick().submitted == 100


def test_dead_canaries_are_noticed():
    fleet = ScriptedFleet()
    loop = Loop(StudyEngine(bowl_spec()), fleet, Plan(unsent=100, canary=3))
    loop.tick()
    fleet.work(State.FAILED)
    assert (loop.tick().submitted, loop.canaries_died) == (0, True)


def test_a_used_up_space_ends_the_plan():
    spec = parse_spec("@parameter x integer [1 3]\n@parameter y integer [1 3]\n@metric e\n@goal e")
    fleet = ScriptedFleet()
    finish(Loop(StudyEngine(spec), fleet, Plan(unsent=2, jobs=1000)), fleet)
    assert 9 < len(fleet.created) < 20


def test_each_case_runs_once_at_the_best_settings_across_losses_and_restarts():
    Path("c.csv").write_text("name\n" + "".join(f"c{i}\n" for i in range(12)))
    spec, fleet, plan = (
        bowl_spec("@cases c.csv"),
        ScriptedFleet(),
        Plan(unsent=5, jobs=40, each_case=True),
    )
    with StudyWriter.claim("k.db", spec) as store:
        study = store.load()
        loop = Loop(study, fleet, plan, store)
        while len(fleet.created) <= 40:
            fleet.work()
            loop.tick()
        best = study.best().params
        fleet.work(State.ABANDONED, most=2)
        loop.tick()
        fleet.work(State.ABANDONED, most=1)
    for _ in range(2):
        with StudyWriter.claim("k.db", spec) as store:
            finish(Loop(store.load(), fleet, plan, store), fleet)
            swept = [
                row
                for row in exported(store)
                if row["purpose"] == "each_case" and row["state"] == "succeeded"
            ]
        assert sorted(row["case"] for row in swept) == list(range(1, 13))
        assert np.all([(row["x"], row["y"]) == (best["x"], best["y"]) for row in swept])
