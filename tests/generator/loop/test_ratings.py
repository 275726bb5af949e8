import numpy as np
import pytest

from assessment import Distributed
from generator import State
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store import controls
from generator.store.writer import StudyWriter
from generator.views.lengths import count_stops, length_accuracy, read_recent_lengths
from tests.support.devices import CPU, GPU, MT, RatingFleet
from tests.support.studies import bowl_spec

FLOPS = 1e13
GUESS = f"@initial_length {FLOPS}"
PLAN = Plan(unsent=60, auto_pause=True, confirm=False)


@pytest.fixture
def store():
    with StudyWriter.claim("k.db", bowl_spec(GUESS), policy="rnd") as store:
        yield store


def start(store, fleet):
    loop = Loop(store.load(), fleet, PLAN, store)
    loop.tick()
    return loop


def in_memory(fleet, lines=GUESS):
    loop = Loop(StudyEngine(bowl_spec(lines), "rnd"), fleet, PLAN)
    loop.tick()
    return loop


def work(loop, fleet, device, ticks, **known):
    for _ in range(ticks):
        fleet.run(device, **known)
        loop.tick()


def fleet_with(*devices, too_high=None):
    fleet = RatingFleet(FLOPS)
    for device in devices:
        past = {"results": 5000, "ratio": device.peak / device.speed / too_high} if too_high else {}
        fleet.add(device, **past)
    return fleet


def limit(fleet, device):
    """The latest job's time limit by the server's ratio, as a multiple of its running time."""
    speed = device.peak / fleet.rated[device.build].ratio
    return fleet.latest[1] / speed / (FLOPS / device.speed)


@pytest.mark.parametrize("too_high", [30, 1, 1 / 30])
def test_estimates_fit_an_apps_past_from_the_first_job_and_across_restarts(store, too_high):
    fleet = fleet_with(CPU, MT, GPU, too_high=too_high)
    for device in (GPU, MT, CPU):
        work(start(store, fleet), fleet, device, 2)
        assert limit(fleet, device) > 15 / 2
    estimates = np.array(list(fleet.given.values()))[:, 0]
    assert estimates == pytest.approx(too_high * FLOPS, rel=0.02)


@pytest.mark.parametrize("lines", [GUESS, ""])
def test_an_app_with_only_a_gpu_build_fits_its_past_once_a_result_is_back(lines):
    fleet = fleet_with(GPU, too_high=30)
    work(in_memory(fleet, lines), fleet, GPU, 1)
    assert fleet.latest[0] == pytest.approx(30 * FLOPS, rel=0.02)


def test_estimates_stay_when_a_plain_core_first_reports_long_after_a_gpu():
    fleet = fleet_with(CPU, GPU)
    work(loop := in_memory(fleet, ""), fleet, GPU, 4)
    before = fleet.latest[0]
    work(loop, fleet, CPU, 1)
    assert fleet.last_submitted.expected_flops == pytest.approx(FLOPS, rel=0.02)
    assert fleet.latest[0] == pytest.approx(before, rel=0.02)


def test_a_wrong_guess_widens_the_bounds_and_never_sets_the_scale(store):
    fleet = fleet_with(CPU)
    fleet.flops = FLOPS / 50
    loop = start(store, fleet)
    work(loop, fleet, CPU, 1)
    # Hosts that ran only the first jobs are still taken to be 50 times as fast as they are.
    for _ in range(2):
        work(start(store, fleet), fleet, CPU, 2)
        assert fleet.latest[0] == pytest.approx(fleet.flops, rel=0.02)
        assert fleet.latest[1] / fleet.flops > 15 / 2 * 50


def test_a_second_study_takes_the_first_ones_aim_and_not_the_servers_passing_ratio(store):
    fleet = fleet_with(CPU, too_high=30)
    work(start(store, fleet), fleet, CPU, 1)
    second = RatingFleet(FLOPS, fleet.rated[CPU.build]._replace(ratio=1.0))
    with StudyWriter.claim("k.db", bowl_spec(GUESS), "second", policy="rnd") as other:
        start(other, second)
    assert second.latest[0] == pytest.approx(30 * FLOPS)


def test_other_work_that_rates_a_build_sets_the_scale_and_later_only_widens_bounds():
    fleet = fleet_with(CPU)
    loop = in_memory(fleet)
    for too_high in (5, 500):
        fleet.add(CPU, results=1000, ratio=1 / too_high)
        work(loop, fleet, CPU, 1)
        assert fleet.latest[0] == pytest.approx(5 * FLOPS, rel=0.2)
        assert limit(fleet, CPU) > 15 / 2


def test_a_study_from_before_builds_were_stored_keeps_its_estimates_and_its_queue(store):
    old = RatingFleet(FLOPS)
    old.version, old.cpu_time = "7", GPU.cores * FLOPS / GPU.speed
    loop = start(store, old)
    old.work()
    loop.tick()
    estimate, waiting = old.latest[0], set(old.queue)
    old.add(GPU, version=102, results=5000, ratio=FLOPS / GPU.speed * GPU.peak / estimate)
    old.version = "1.02"
    loop = start(store, old)
    assert set(old.queue) == waiting
    assert (controls.read(store).app_version, loop.guards.version.widening) == ("1.02", 1)
    work(loop, old, GPU, 2)
    assert old.latest[0] == pytest.approx(estimate, rel=0.02)


@pytest.mark.parametrize(("device", "wider"), [(CPU, 1), (GPU, 5.5)])
def test_a_build_for_a_new_platform_cancels_nothing_and_widens_what_it_must(device, wider):
    def margin():
        return np.median(fleet.last_submitted.bound_flops / fleet.last_submitted.upper_flops)

    fleet, new = fleet_with(CPU, too_high=1), device._replace(build=9)
    work(loop := in_memory(fleet), fleet, CPU, 10)
    usual, waiting = margin(), set(fleet.queue)
    fleet.add(new)
    fleet.run(CPU, most=1)
    loop.tick()
    assert len(waiting & set(fleet.queue)) == len(waiting) - 1
    assert margin() == pytest.approx(wider * usual, rel=0.02)
    work(loop, fleet, new, 1)
    assert margin() < usual


def test_estimates_follow_a_slower_version_at_the_scale_of_the_old_one(store):
    fleet, slower = fleet_with(CPU, too_high=30), CPU._replace(build=9, speed=CPU.speed / 4)
    work(start(store, fleet), fleet, CPU, 2)
    fleet.add(slower, version=200)
    work(start(store, fleet), fleet, slower, 2)
    assert fleet.latest[0] == pytest.approx(4 * 30 * FLOPS, rel=0.02)


def test_stops_trip_the_breaker_and_are_shown_though_every_job_succeeds(store):
    fleet = fleet_with(CPU, GPU)
    work(loop := start(store, fleet), fleet, CPU, 1)
    assert not loop.guards.alarm
    work(loop, fleet, GPU, 1, stops=2)
    assert "60 of the last 120 jobs were stopped" in loop.guards.alarm
    lengths = read_recent_lengths(store)
    assert count_stops(store) == lengths[:, 3].sum() == 120
    assert length_accuracy(lengths).error == pytest.approx(1, abs=0.02)


def test_errors_on_many_hosts_pause_until_jobs_run_and_one_broken_host_does_not():
    fleet, lost = fleet_with(CPU), {"state": State.ABANDONED, "reasons": "a download failed"}
    loop = in_memory(fleet)
    for hosts in (99, -1):
        fleet.run(CPU, most=2)
        work(loop, fleet, CPU, 3, hosts=hosts, **lost)
    assert not loop.guards.alarm
    work(loop := in_memory(fleet := fleet_with(CPU)), fleet, CPU, 1, **lost)
    assert "60 of the last 60 jobs, most often: a download failed" in loop.guards.alarm
    for known, paused in ((lost, True), ({}, False)):
        fleet.time += 3600
        loop.tick()
        work(loop, fleet, CPU, 1, **known)
        assert bool(loop.guards.alarm) == paused


@pytest.mark.parametrize("replicates", [False, True])
def test_results_that_wait_for_a_second_copy_raise_no_alarm(replicates):
    fleet = fleet_with(CPU)
    fleet.replicates, loop = replicates, in_memory(fleet)
    fleet.traffic = {"returned": Distributed.of((job, FLOPS, 60, 0, 0) for job in range(30))}
    for _ in range(2):
        loop.tick()
        fleet.time += 3601
    assert bool(loop.guards.alarm) != replicates


def test_bounds_allow_for_a_gpu_that_is_slower_than_the_server_guesses():
    weak = GPU._replace(speed=CPU.speed / 4)
    fleet = fleet_with(CPU, too_high=1)
    work(loop := in_memory(fleet), fleet, CPU, 3)
    fleet.add(weak)
    # Hosts go by the guess for a while after the hundredth result too.
    for _ in range(2):
        work(loop, fleet, weak, 1)
        assert fleet.latest[1] / (10 * CPU.speed) / (FLOPS / weak.speed) > 15 / 2
