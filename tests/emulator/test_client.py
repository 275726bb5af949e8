"""When the client reports and asks, and the order in which it runs its jobs."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.emulated import (
    ALWAYS,
    DAY,
    HOUR,
    SPEED,
    STOCK,
    fleet_of,
    jobs_of,
    model_spec,
    volunteers,
)

SPEC = model_spec()


def one_host(jobs, spec=SPEC, **settings):
    fleet = fleet_of(spec, volunteers([ALWAYS]), **{"reports_progress": True} | settings)
    fleet.submit(jobs)
    return fleet


def held(records):
    return len(records.sent) - len(records.returned)


@pytest.mark.parametrize(("at_once", "delay"), [(True, 0), (False, HOUR)])
def test_every_report_tops_up_the_buffer(at_once, delay):
    spec = model_spec("$time=7200;")
    fleet = one_host(jobs_of(spec, 100, 2 * HOUR), spec, report_immediately=at_once)
    fleet.advance(2 * DAY + HOUR + 1)
    records = fleet.records(0)
    assert records.returned.collected == pytest.approx(2 * HOUR * np.arange(1, 25) + delay)
    assert records.requests.assigned_jobs.tolist() == [8] + [1] * 24


@pytest.mark.parametrize(("deadline", "jobs"), [(600, 10), (HOUR, 60)])
def test_a_deadline_within_the_minimum_buffer_caps_what_a_host_holds(deadline, jobs):
    spec = model_spec("$time=60;")
    fleet = one_host(jobs_of(spec, 1000, 60, deadline=deadline + 10), spec)
    fleet.advance(3 * HOUR + 30)
    assert (held(fleet.records(0)), fleet.totals().copies_past_deadline) == (jobs, 0)


def test_only_jobs_that_would_be_late_count_in_the_delay():
    """So a host that holds 14 hours of work takes one job more that is due in five."""
    jobs = jobs_of(SPEC, 16)
    fleet = one_host(jobs[:15])
    fleet.advance(60)
    fleet.submit(replace(jobs[15:], deadlines=np.array([5.0 * HOUR])))
    fleet.advance(DAY)
    records = fleet.records(0)
    assert records.returned.ids[1] == 15
    assert (len(records.returned), len(records.timeouts)) == (16, 0)


@pytest.mark.parametrize(("deadline", "order"), [(3 * HOUR, [1, 0]), (DAY, [0, 1])])
def test_a_job_that_would_be_late_suspends_the_one_that_runs(deadline, order):
    jobs = jobs_of(SPEC, 2)
    fleet = one_host(jobs[:1])
    fleet.advance(60)
    fleet.submit(replace(jobs[1:], deadlines=np.array([1.0 * deadline])))
    fleet.advance(DAY)
    returned = fleet.records(0).returned
    assert (returned.ids.tolist(), returned.collected[-1]) == (order, pytest.approx(2 * HOUR))


def test_an_upload_clears_the_back_off():
    spec = model_spec("$time=60;")
    fleet = one_host(jobs_of(spec, 10, 60), spec)
    fleet.advance(600 + 901)
    times = fleet.records(0).requests.times
    assert times[2:12] == pytest.approx(60 * np.arange(1, 11))
    assert 300 <= times[12] - 600 <= 900


@pytest.mark.parametrize("failures", [1, 3])
def test_each_failure_doubles_a_pause_in_which_nothing_is_reported(failures):
    spec = model_spec("$time=1; $fail=1;")
    pauses = []
    for seed in range(20):
        fleet = one_host(jobs_of(spec, failures), spec, seed=seed)
        fleet.advance(600)
        pauses.append(fleet.records(0).requests.times[1] / (60 * 2**failures))
    assert 0.5 < min(pauses) < 0.7 < 0.9 < max(pauses) < 1.02


@pytest.mark.parametrize(("quota", "jobs"), [(1, 1), (2, 8)])
def test_a_quota_of_one_is_not_for_each_core(quota, jobs):
    fleet = fleet_of(SPEC, volunteers([ALWAYS], cores=4), daily_quota=quota)
    fleet.submit(jobs_of(SPEC, 100))
    fleet.advance(60)
    assert fleet.totals().copies_sent == jobs


@pytest.mark.parametrize(("progress", "left"), [(True, 1), (False, 0.5 / np.expm1(0.25))])
def test_the_time_left_is_weighed_by_progress_or_else_guessed(progress, left):
    """Half an hour into a job of one hour that was expected to take two."""
    fleet = one_host(jobs_of(SPEC, 1, 2 * HOUR), reports_progress=progress, request_pause=1800)
    fleet.advance(1801)
    asked = fleet.records(0).requests.requested_flops[1] / SPEED / HOUR
    assert asked == pytest.approx(14.4 - left)


def test_in_the_grace_period_a_started_job_is_awaited_and_an_unstarted_one_dropped():
    fleet = one_host(jobs_of(SPEC, 2, estimate=600, deadline=1800), grace=HOUR)
    fleet.advance(HOUR + 1)
    records = fleet.records(0)
    assert (len(records.timeouts), fleet.totals().copies_past_deadline) == (0, 1)
    assert records.returned.collected.tolist() == [HOUR]
    assert sorted(records.sent.ids) in ([0, 0, 1], [0, 1, 1])


def test_a_burst_empties_the_feeder_until_its_next_pass():
    fleet = fleet_of(SPEC, volunteers([[(10, np.inf)]] * 10), **STOCK | {"attach_seconds": 0})
    fleet.submit(jobs_of(SPEC, 1000))
    fleet.advance(11)
    assert fleet.totals().copies_sent == 100


def test_a_clients_own_pauses_are_those_seen_in_a_real_ones_log():
    spec = model_spec("$time=27;")
    fleet = one_host(jobs_of(spec, 500, 27), spec, **STOCK)
    fleet.advance(HOUR)
    times = fleet.records(0).requests.times
    assert np.diff(times[:3]) == pytest.approx(12)
    assert fleet.collect().elapsed == pytest.approx(27 + 2)
    assert fleet.program_share() == pytest.approx(27 / 30)


def test_a_client_that_holds_over_a_thousand_jobs_asks_for_none():
    spec = model_spec("$time=10;")
    fleet = one_host(jobs_of(spec, 2000, 10), spec, daily_quota=5000)
    fleet.advance(HOUR / 2)
    records = fleet.records(0)
    assert 1000 <= held(records) <= 1050
    assert set(records.requests.assigned_jobs) == {50}
