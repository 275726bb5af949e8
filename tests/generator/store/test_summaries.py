"""What the loop records for reports, against what its fleet is known to have done."""

import numpy as np
import pytest
import sqlalchemy as sa

from assessment import Distributed, TimeOuts
from generator import Outcomes, State
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store import schema, ticks
from generator.store.reader import StudyReader
from generator.store.summaries import Progress, Use
from generator.store.ticks import Copies, TickSample
from generator.store.trust import distrust
from generator.store.writer import StudyWriter
from generator.views.lengths import read_recent_lengths
from generator.views.status import read_state
from specs import parse_spec
from tests.support.crowd import Crowd, run
from tests.support.fleets import ScriptedFleet
from tests.support.reports import PLANE, imported, plane, sampled
from tests.support.studies import BOWL, bowl_spec


def digest_of(db="kotree.db"):
    with StudyReader.open(db, read_only=True) as stored:
        return read_state(stored).summary(stored)


def search(crowd, db="kotree.db", text=BOWL, jobs=200):
    with StudyWriter.claim(db, parse_spec(text)) as store:
        run(Loop(store.load(), crowd, Plan(unsent=20, jobs=jobs), store), crowd)
    return Outcomes.join(crowd.reports)


def assert_history(progress, losses):
    records = np.minimum.accumulate(losses)
    assert progress.results == len(losses) == progress.marks[-1].results
    assert [m.record_loss for m in progress.marks] == [
        records[m.results - 1] for m in progress.marks
    ]
    assert progress.record_set_at == np.argmin(losses) + 1


def test_a_finished_run_is_read_without_its_model(db, monkeypatch):
    told = search(Crowd(), db)
    with StudyReader.open(db) as stored:
        best = stored.load().best()
    monkeypatch.delattr(StudyReader, "load")
    summary = digest_of(db)
    assert (summary.best, summary.open_jobs, summary.progress.cpu_seconds[Use.USEFUL]) == (
        best,
        0,
        200,
    )
    assert_history(summary.progress, told.metrics[:, 0])


@pytest.mark.parametrize("saved", ["nothing", "summary", "snapshot", "snapshot and later summary"])
def test_a_crash_counts_nothing_twice_and_loses_nothing(saved):
    crowd = Crowd()
    with StudyWriter.claim("kotree.db", bowl_spec()) as store:
        loop = Loop(study := store.load(), crowd, Plan(unsent=20), store)
        run(loop, crowd, 3)
        if "snapshot" in saved:
            store.snapshot(study)
        run(loop, crowd, 2)
        with store.database.transaction(write=True) as connection:
            if "summary" in saved:
                store.save_summary(connection, study)
            elif saved == "nothing":
                connection.execute(schema.digests.delete())
        # This fleet's clock stands still, so these ticks are too close together to be written.
        run(loop, crowd, 2)
    told = search(crowd)
    progress = digest_of().progress
    assert (progress.counts[Use.USEFUL], sum(progress.cpu_seconds)) == (200, 200)
    assert_history(progress, told.metrics[:, 0])


def test_each_kind_of_outcome_has_its_total_live_and_in_a_replay():
    fleet = ScriptedFleet(cpu_time=10)
    with StudyWriter.claim("kotree.db", bowl_spec()) as store:
        loop = Loop(store.load(), fleet, Plan(unsent=15, jobs=15), store)
        loop.tick()
        replaced = fleet.queue[0]
        fleet.work(State.FAILED, 2)
        fleet.work(State.FAILED, 3, at_least_flops=1e9)
        fleet.work(State.SET_ASIDE, 4)
        fleet.work(State.SUCCEEDED, 5)
        loop.tick()
        fleet.queue[0] = replaced
        fleet.work()
        loop.tick()
        live = store.progress
        with store.database.transaction(write=True) as connection:
            connection.execute(schema.digests.delete())
    for progress in (live, digest_of().progress):
        assert progress.counts == [7, 3, 2, 0, 4, 0]
        assert progress.cpu_seconds == [70, 30, 20, 0, 40, 0]
    assert sorted(sampled().succeeded) == 4 * [False] + 7 * [True]


def test_distrust_takes_a_host_out_of_the_history():
    told = search(Crowd(hosts=4, lies={3: lambda truth: -truth}))
    assert digest_of().progress.marks[-1].record_loss < 0
    with StudyReader.open("kotree.db") as stored:
        distrust(stored, 3)
        assert len(read_recent_lengths(stored)) == (told.hosts != 3).sum()
    progress = digest_of().progress
    assert progress.cpu_seconds[Use.DISCARDED] == (told.hosts == 3).sum() > 0
    assert_history(progress, told.metrics[told.hosts != 3, 0])


def test_imports_add_up_and_a_changed_goal_rewrites_the_history():
    first, second = plane(100), plane(50, seed=1)
    imported(PLANE, **first)
    imported(PLANE, **second)
    goals = np.concatenate([first["m"], second["m"]])
    np.testing.assert_allclose(digest_of().progress.marks[-1][2:], [150 * 90, goals.min()])
    with StudyWriter.claim(
        "kotree.db", parse_spec(PLANE.replace("@goal", "@goal maximize")), "study"
    ):
        progress = digest_of().progress
    np.testing.assert_allclose(progress.marks[-1][2:], [150 * 90, -goals.max()])
    assert progress.record_set_at == goals.argmax() + 1


def test_the_history_is_bounded_and_does_not_depend_on_batches():
    losses, histories = -np.arange(200_000.0), []
    for size in (200_000, 7001):
        progress = Progress()
        for ids in np.array_split(np.arange(len(losses)), len(losses) // size):
            outcomes = Outcomes.of(ids, State.SUCCEEDED, 0, cpu_time=2)
            progress.add(outcomes, np.zeros(len(ids), bool), losses[ids])
        histories.append(progress)
    assert histories[0] == histories[1]
    assert len(progress.marks) < 300
    assert_history(progress, losses)


def test_old_readings_are_thinned_and_recent_ones_kept(db):
    with StudyWriter.claim(db, bowl_spec()) as store:
        with store.database.transaction(write=True) as connection:
            for n in range(1100):
                reading = TickSample(n, n, 0, 0, 0, None, Copies(), {}, 0, None)
                ticks.add(connection, store.id, reading)
        numbers = [reading.number for reading in ticks.read_ticks(store)]
    assert numbers[0] == 0
    assert numbers[-128:] == list(range(1100 - 128, 1100))
    assert len(numbers) < 340
    assert np.diff(numbers).max() <= 16


def test_copies_that_a_restart_hears_of_again_count_once():
    fleet, spec = ScriptedFleet(), bowl_spec("@quorum 3")
    for times in ([100], [100, 200]):
        fleet.time = times[-1] + 1
        fleet.traffic = {
            "timeouts": TimeOuts.of([(1, 5e9, 0, time) for time in times]),
            "returned": Distributed.of([(2, 5e9, 30, 0, time) for time in times]),
        }
        with StudyWriter.claim("kotree.db", spec) as store:
            Loop(store.load(), fleet, Plan(unsent=5), store).tick()
            copies = ticks.read_ticks(store)[-1].copies
    assert copies == pytest.approx((2, 4, 40))


def test_a_reader_cannot_write(db):
    imported(PLANE, db, **plane(20))
    with (
        StudyReader.open(db, read_only=True) as stored,
        pytest.raises(ValueError, match=r"read-?only"),
        stored.database.transaction() as connection,
    ):
        connection.execute(sa.delete(schema.digests))
