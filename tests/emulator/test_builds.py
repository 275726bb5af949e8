"""Builds, an app's history, bundles, and what else a volunteer fleet must do."""

from dataclasses import replace

import numpy as np
import pytest

from emulator.builds import CPU_BUILD, GPU_BUILD, MT_BUILD, AppBuild
from generator import State
from generator.bundles import Bundling
from tests.support.emulated import (
    ALWAYS,
    DAY,
    HOUR,
    SPEED,
    fleet_of,
    jobs_of,
    model_spec,
    volunteers,
)

SPEC = model_spec()


def test_each_device_has_its_own_speed_peak_and_statistics():
    hosts = volunteers([ALWAYS] * 3, cores=np.array([1, 4, 1]), gpus=[0, 0, 1])
    fleet = fleet_of(SPEC, hosts, builds=[CPU_BUILD, MT_BUILD, GPU_BUILD], start_up=2)
    fleet.submit(jobs_of(SPEC, 3000))
    fleet.advance(DAY)
    done = fleet.collect()
    for build, ran_on, speed, peak, cores in (
        (1, {0, 2}, 1, 1, 1),
        (2, {1}, 4, 4, 4),
        (3, {2}, 50, 250, 0.05),
    ):
        own, elapsed = done[done.builds == build], HOUR / speed + 2
        assert set(own.hosts) == ran_on
        assert own.elapsed == pytest.approx(elapsed)
        assert own.cpu_time == pytest.approx(elapsed * cores)
        assert own.peak_speeds == pytest.approx(peak * SPEED)
        ratio = pytest.approx(elapsed * peak / HOUR)
        assert fleet.builds()[build - 1] == (build, 100, build == 1, len(own), ratio)
    totals = fleet.totals()
    assert totals.useful_cpu_hours == pytest.approx(done.cpu_time.sum() / HOUR)
    # The GPU is served first, so the core beside it waits while the GPU fills its buffer.
    assert totals.total_cpu_hours == pytest.approx(24 * 6.05, abs=0.05)


def test_an_unrated_gpu_is_taken_for_ten_cores():
    fleet = fleet_of(SPEC, volunteers([ALWAYS], gpus=1), builds=[GPU_BUILD], jobs_per_request=500)
    fleet.submit(jobs_of(SPEC, 100, estimate=10 * HOUR))
    fleet.advance(1)
    assert fleet.totals().copies_sent == np.ceil(14.4 * 10.05 / 10)


@pytest.mark.parametrize(("scale", "stops"), [(1, 3), (30, 0)])
def test_a_history_of_high_estimates_stops_honest_jobs_unless_ours_are_scaled(scale, stops):
    fleet = fleet_of(SPEC, volunteers([ALWAYS]), history=30)
    assert fleet.builds()[0].ratio == pytest.approx(1 / 30)
    fleet.scale = scale
    fleet.submit(jobs_of(SPEC, 1, limit=15))
    assert fleet.records(0).queue == (1, HOUR * SPEED)
    fleet.advance(DAY)
    done = fleet.collect()
    assert (done.stops.tolist(), done.builds.tolist()) == ([stops], [1])
    assert done.at_least_flops == pytest.approx(
        [HOUR * SPEED / 2 if stops else np.nan], nan_ok=True
    )
    assert set(fleet.records(0).sent.flops) == {HOUR * SPEED}


def test_a_job_that_succeeds_after_a_stop_keeps_only_the_count():
    fleet = fleet_of(SPEC, volunteers([ALWAYS]), history=30)
    fleet.submit(jobs_of(SPEC, 1, limit=15))
    fleet.advance(1)
    fleet.project.add_build(SPEC.application, AppBuild(version=101))
    fleet.advance(DAY)
    done = fleet.collect()
    assert (done.states.tolist(), done.stops.tolist()) == ([State.SUCCEEDED], [1])
    assert np.isnan(done.at_least_flops).all()


@pytest.mark.parametrize(("fixed_speeds", "state"), [(0, State.SUCCEEDED), (1, State.FAILED)])
def test_some_clients_keep_the_first_speed_that_they_were_given(fixed_speeds, state):
    fleet = fleet_of(SPEC, volunteers([ALWAYS]), history=30, fixed_speeds=fixed_speeds)
    jobs = jobs_of(SPEC, 201, limit=100)
    fleet.submit(jobs[:200])
    fleet.advance(20 * DAY)
    fleet.submit(replace(jobs[200:], bound_flops=np.array([15 * HOUR * SPEED])))
    fleet.advance(20 * DAY)
    assert fleet.collect().states[-1] == state


def test_a_builds_ratio_follows_a_change_ten_times_more_slowly_than_a_hosts():
    fleet = fleet_of(SPEC, volunteers([ALWAYS]), history=2)
    fleet.submit(jobs_of(SPEC, 100))
    fleet.advance(10 * DAY)
    assert fleet.builds()[0].ratio == pytest.approx(1 - 0.999**100 / 2)
    per_flop = fleet.project.world.installs["elapsed_per_flop"][0, 0]
    assert per_flop * SPEED == pytest.approx(1 - 0.99**100 / 2)


def test_units_that_were_sized_by_a_guess_teach_the_server_nothing():
    fleet, jobs = fleet_of(SPEC, volunteers([ALWAYS])), jobs_of(SPEC, 5)
    fleet.submit(jobs[:2])
    fleet.is_guessing = True
    fleet.submit(jobs[2:])
    fleet.advance(DAY)
    assert len(fleet.collect()) == 5
    assert fleet.builds()[0].results == fleet.project.world.installs["samples"][0, 0] == 2


def test_hosts_get_a_new_version_but_not_a_build_for_another_platform():
    fleet, jobs = fleet_of(SPEC, volunteers([ALWAYS])), jobs_of(SPEC, 60)
    fleet.submit(jobs)
    fleet.project.add_build(SPEC.application, AppBuild(platform="arm"))
    fleet.advance(1)
    before = fleet.conditions().version
    fleet.project.add_build(SPEC.application, AppBuild(version=200, shift=1))
    fleet.advance(5 * DAY)
    done = fleet.collect()
    assert done.versions.tolist() == [100] * 15 + [200] * 45
    assert done.metrics[:, 0] - jobs.params[done.ids, 0] == pytest.approx(done.versions / 100)
    assert [build[:2] for build in fleet.builds()] == [(2, 100), (3, 200)]
    assert fleet.conditions().version != before


def test_one_jobs_crash_or_time_limit_loses_no_other_in_its_bundle():
    slow_or_broken = "$time=100*(1 + 99*floor($x+0.1)); $fail=floor(1.1-$x);"
    spec = model_spec(slow_or_broken, "@bundle 10")
    fleet, jobs = fleet_of(spec, volunteers([ALWAYS]), start_up=2), jobs_of(spec, 95, 100, 10)
    fleet.bundling = Bundling(most_jobs=50)
    fleet.submit(jobs)
    assert fleet.records(0).queue == (95, 95 * 100 * SPEED)
    fleet.advance(DAY)
    done, totals, records = fleet.collect(), fleet.totals(), fleet.records(0)
    x = jobs.params[done.ids, 0]
    slow, fine = x > 0.9, (x > 0.1) & (x < 0.9)
    assert sorted(done.ids) == list(range(95))
    assert ((done.states == State.SUCCEEDED) == fine).all()
    assert (done.stops == slow).all()
    assert done.elapsed[fine] == pytest.approx(100)
    assert done.at_least_flops == pytest.approx(np.where(slow, 1000 * SPEED, np.nan), nan_ok=True)
    assert (len(records.sent), len(records.returned), totals.validated_jobs) == (10, 10, fine.sum())
    assert totals.useful_cpu_hours * HOUR == pytest.approx(100 * fine.sum() + 10 * 2)
    assert totals.aborted_cpu_hours * HOUR == pytest.approx(1000 * slow.sum())
    assert totals.crashed_cpu_hours * HOUR == pytest.approx(done.elapsed[x < 0.1].sum())


@pytest.mark.parametrize(("formulas", "history", "stops"), [("$fail=1;", 1, 0), ("", 30, 3)])
def test_a_bundle_that_fails_as_a_whole_is_tried_again(formulas, history, stops):
    spec = model_spec(f"$time=3600; {formulas}", "@bundle 4")
    fleet = fleet_of(spec, volunteers([ALWAYS]), history=history)
    fleet.bundling = Bundling(most_jobs=4)
    fleet.submit(jobs_of(spec, 4, limit=15))
    fleet.advance(5 * DAY)
    done = fleet.collect()
    assert (done.states.tolist(), done.stops.sum()) == ([State.FAILED] * 4, stops)
    assert fleet.totals().copies_sent == 3


def test_a_bundle_is_withdrawn_only_whole():
    spec = model_spec(extra="@bundle auto")
    fleet = fleet_of(spec, volunteers([ALWAYS]))
    fleet.bundling = Bundling(most_jobs=4)
    fleet.submit(jobs_of(spec, 12))
    fleet.withdraw(np.arange(3, 11))
    assert (fleet.collect().ids.tolist(), fleet.records(0).queue.jobs) == ([4, 5, 6, 7], 8)


def test_a_check_goes_first_alone_and_to_another_user():
    spec = model_spec(extra="@bundle 2")
    fleet = fleet_of(spec, volunteers([ALWAYS, ALWAYS, [(60, np.inf)]]), jobs_per_request=1)
    fleet.bundling, jobs = Bundling(most_jobs=2), jobs_of(spec, 1000)
    jobs.urgent[-2:] = True
    fleet.avoid({998: {0, 1}, 999: {0}})
    fleet.submit(jobs)
    fleet.advance(HOUR + 60)
    done = fleet.collect()
    assert dict(zip(done.ids, done.hosts, strict=True)) == {998: 2, 999: 1}


@pytest.mark.parametrize("compares", [True, False])
def test_replicas_show_what_each_host_gave(compares):
    spec = model_spec(extra="@quorum 2")
    hosts = volunteers([ALWAYS] * 3, honesty=[1, 0, 0])
    fleet = fleet_of(spec, hosts, one_result_per_user=True, validator_compares=compares)
    fleet.submit(jobs := jobs_of(spec, 30))
    fleet.advance(20 * DAY)
    done, replicas = fleet.collect(), fleet.replicas()
    is_false = np.abs(replicas.metrics[:, 0] - 1 - jobs.params[replicas.ids, 0]) > 1e-9
    assert set(replicas.ids) == set(done.ids) == set(range(30))
    assert len(set(zip(replicas.ids, replicas.users, strict=True))) == len(replicas)
    assert (is_false == (replicas.hosts == 0)).all()
    assert (replicas.rejected == (is_false & compares)).all()
    assert (0 in done.hosts) != compares
    fleet.acknowledge(done.ids)
    assert fleet.replicas() is None
