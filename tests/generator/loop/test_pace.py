"""What a young study lets wait, with a fleet whose hosts work only when told to."""

from dataclasses import replace

import numpy as np
import pytest

from assessment import Distributed
from generator import Conditions
from generator.bundles import work_units
from generator.engine import StudyEngine
from generator.fleet import VolunteerFleet
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.writer import StudyWriter
from tests.support.devices import CORE, CPU, GPU, RatingFleet
from tests.support.fleets import ScriptedFleet
from tests.support.studies import bowl_spec

SPEED, DAY = 4e9, 86400


class Volunteers(ScriptedFleet, VolunteerFleet):
    overhead_seconds = 2

    def __init__(self, bundle):
        super().__init__()
        self.bundle, self.units = bundle, []

    def submit(self, jobs):
        self.units.append(work_units(jobs, self.bundling))
        super().submit(jobs)

    def run(self, seconds, most=None):
        users = {"hosts": 1, "users": 1, "builds": 1, "peak_speeds": SPEED, "host_speeds": SPEED}
        self.work(most=most, elapsed=seconds, **users)

    def records(self, since):
        records = super().records(since)
        flops = sum(float(jobs.expected_flops[0]) for jobs in self.queue.values())
        return replace(records, queue=records.queue._replace(flops=flops))

    def conditions(self):
        return Conditions(several_users=True)


def started(extra="", bundle="auto", **plan):
    fleet = Volunteers(bundle)
    loop = Loop(StudyEngine(bowl_spec(extra), "rnd"), fleet, Plan(**plan))
    loop.tick()
    return loop, fleet


def test_held_results_correct_the_first_guess_and_its_units_are_withdrawn():
    loop, fleet = started(confirm=True)
    assert (fleet.is_guessing, set(fleet.units[0].counts)) == (True, {1})
    fleet.run(0.5, most=4)
    loop.tick()
    assert loop.engine.model.evidence.count == 0
    bundles = fleet.units[-1][~fleet.units[-1].urgent]
    assert bundles.expected_flops / SPEED == pytest.approx(32, rel=0.1)
    assert bundles.deadlines == pytest.approx(2.5 * 32, rel=0.1)
    assert 23 in fleet.queue
    fleet.time += 20
    loop.tick()
    assert min(fleet.queue) == 24


def test_held_results_teach_each_jobs_length_and_leave_the_model_alone():
    loop, fleet = started("@initial_length 100 seconds", bundle=1, confirm=True)
    for job in list(fleet.queue):
        fleet.run(100 * 1.3 ** fleet.queue[job].params[0, 0], most=1)
    loop.tick()
    model, jobs = loop.engine.model, loop.engine.ask(20)
    assert (len(loop.trust.held), model.sizer.evidence, fleet.is_guessing) == (24, 0, False)
    assert jobs.expected_flops / SPEED == pytest.approx(100 * 1.3 ** jobs.params[:, 0], rel=0.2)


def test_a_check_is_due_before_the_bundles_that_leave_with_it():
    loop, fleet = started("@initial_length 1 seconds", confirm=True)
    fleet.run(1, most=40)
    fleet.queue.clear()
    loop.tick()
    units = fleet.units[-1]
    assert units.deadlines[units.urgent].max() < 0.7 * units.deadlines[~units.urgent].min()


@pytest.mark.parametrize("devices", [[GPU], [CPU, *[GPU] * 7]], ids=["before a core", "beside one"])
def test_a_gpus_results_do_not_make_deadlines_too_short_for_a_core(devices):
    fleet = RatingFleet(100 * CORE)
    for device in (CPU, GPU):
        fleet.add(device)
    loop = Loop(StudyEngine(bowl_spec("@initial_length 160 seconds"), "rnd"), fleet, Plan())
    loop.tick()
    for device in devices:
        fleet.run(device, most=24 // len(devices))
    loop.tick()
    deadlines = [jobs.deadlines[0] for jobs in fleet.queue.values()]
    assert 200 < min(deadlines) <= max(deadlines) < 500


def test_a_guess_shortens_deadlines_only_if_the_server_can_wait_beyond_them(monkeypatch):
    _, fleet = started("@initial_length 600 seconds")
    assert (fleet.units[0].deadlines.max() < 1200, fleet.patience) == (True, 2 * DAY)
    monkeypatch.setattr(Volunteers, "can_be_patient", False)
    _, fleet = started("@initial_length 600 seconds", bundle=1)
    assert fleet.units[0].deadlines.min() > 2 * DAY


def test_a_queue_of_a_fixed_size_keeps_the_usual_deadlines():
    _, fleet = started("@initial_length 600 seconds", unsent=500)
    assert fleet.units[0].deadlines.min() > 2 * DAY


def test_bundles_grow_and_deadlines_relax_as_the_study_ages():
    loop, fleet = started("@initial_length 10 seconds")
    lengths = {}
    for fleet.time in np.geomspace(30, 2 * DAY, 14):
        fleet.run(10)
        loop.tick()
        units = fleet.units[-1]
        lengths[fleet.time] = units.counts.mean() * 10, units.deadlines.max()
    (first, first_deadline), *_, (last, last_deadline) = lengths.values()
    assert (first < 45, first_deadline < 110) == (True, True)
    assert (last == pytest.approx(600, rel=0.1), last_deadline > 2 * DAY) == (True, True)


def test_what_is_out_is_tied_to_what_is_learned():
    loop, fleet = started("@initial_length 2 seconds", bundle=1)
    fleet.run(2)
    for _ in range(30):
        loop.tick()
        fleet.queue.clear()  # hosts take them all, and sit on them
        fleet.time += 10
    assert loop.in_flight == 100 + 24 // 2


def test_a_first_queue_that_was_held_back_is_filled_later():
    fleet = Volunteers(1)
    loop = Loop(StudyEngine(bowl_spec("@initial_length 60 seconds"), "rnd"), fleet, Plan())
    for most, queued in ((4, 4), (100, 24)):
        loop.supply.most_jobs = most
        loop.tick()
        assert len(fleet.queue) == queued


def test_a_short_search_gets_small_bundles():
    _, fleet = started("@initial_length 0.01 seconds", jobs=300)
    assert fleet.units[0].counts.max() == 10


def test_a_restart_cancels_nothing_for_want_of_records(tmp_path):
    fleet, spec = Volunteers(1), bowl_spec("@predict 3600 seconds")
    with StudyWriter.claim(f"{tmp_path}/k.db", spec, policy="rnd") as store:
        Loop(store.load(), fleet, Plan(unsent=500), store).tick()
        loop, fleet.time = Loop(store.load(), fleet, Plan(), store), 1000
        for hours, left in ((0, 500), (7, 4)):
            fleet.time += 3600 * hours
            only = Distributed.of([(1, 9e12, 3600, fleet.time - 9, fleet.time - 1)])
            fleet.traffic = {"sent": only, "returned": only}
            loop.tick()
            assert len(fleet.queue) == pytest.approx(left, abs=6)


def test_an_idle_host_ends_the_holding_back_where_deadlines_cannot_keep_buffers_short():
    loop, fleet = started("@initial_length 2 seconds", bundle=1)
    fleet.run(2)
    loop.tick()
    assert loop.supply.pace.holds_back
    fleet.traffic = {"idle_requests": 1}
    loop.tick()
    assert not loop.supply.pace.holds_back
