"""The emulator against closed forms, and its books."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emulator.builds import CPU_BUILD, GPU_BUILD, MT_BUILD
from emulator.emulation import emulate
from emulator.volunteers import Population
from generator import State
from generator.bundles import Bundling
from generator.engine import StudyEngine
from generator.loop.plan import Plan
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


def submitted(spec, hosts, count, estimate=HOUR, limit=24, deadline=7 * DAY, **options):
    fleet = fleet_of(spec, hosts, **options)
    fleet.submit(jobs_of(spec, count, estimate, limit, deadline))
    return fleet


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    quorum=st.integers(1, 3),
    trouble=st.sampled_from([0, 0.1, 0.5]),
    limit=st.sampled_from([1.5, 24]),
    deadline=st.sampled_from([3 * HOUR, 3 * DAY]),
    bundle=st.sampled_from([1, 4]),
    builds=st.sampled_from([[CPU_BUILD], [CPU_BUILD, MT_BUILD, GPU_BUILD]]),
    pauses=st.sampled_from([{}, STOCK]),
)
def test_every_job_and_every_second_is_accounted_for(
    seed, quorum, trouble, limit, deadline, bundle, builds, pauses
):
    spec = model_spec(
        f"$time=3600*lognormal(0, 1); $fail={trouble}*$x;", f"@quorum {quorum}\n@bundle {bundle}"
    )
    hosts = Population(40, error_rate=trouble / 2, liars=trouble / 2, daily_cycle=trouble).draw(
        400 * DAY, seed
    )
    hosts.cores[:] = 1 + np.arange(40) % 4
    hosts.gpus[:5] = 1
    fleet = fleet_of(spec, hosts, seed, builds, **pauses)
    fleet.bundling = Bundling(bundle)
    jobs = jobs_of(spec, 300, limit=limit, deadline=deadline)
    jobs.deadlines[::7] *= 3
    fleet.submit(jobs)
    for seconds in (HOUR, DAY, 399 * DAY):
        fleet.advance(seconds)
        totals = fleet.totals()
        parts = totals.useful_cpu_hours + totals.wasted_cpu_hours + totals.unfinished_cpu_hours
        assert parts == pytest.approx(totals.total_cpu_hours, abs=1e-6)
        sessions = hosts.sessions.within(0, fleet.now())
        assert (
            totals.total_cpu_hours * HOUR
            <= (sessions.ends - sessions.starts) @ (hosts.cores + 0.05 * hosts.gpus)[sessions.hosts]
            + 1e-6
        )
    outcomes, records = fleet.collect(), fleet.records(0)
    validated = outcomes.ids[outcomes.states == State.SUCCEEDED]
    assert set(outcomes.ids) == set(range(300))
    assert len(validated) == len(set(validated)) == totals.validated_jobs
    assert len(records.sent) == totals.copies_sent == records.requests.assigned_jobs.sum()
    assert np.bincount(records.sent.ids.astype(int)).max() <= quorum + 6
    assert records.queue == (0, 0)


@pytest.mark.parametrize(
    ("cores", "speed", "periods", "quorum", "jobs"),
    [
        (1, SPEED, ALWAYS, 1, 2400),
        (4, SPEED / 2, ALWAYS, 1, 4800),
        (1, SPEED, ALWAYS, 2, 1200),
        (2, SPEED, [(day * DAY, day * DAY + 7.55 * HOUR) for day in range(10)], 1, 1500),
    ],
)
def test_throughput_is_cores_times_speed_times_time_on(cores, speed, periods, quorum, jobs):
    hosts = volunteers([periods] * 10, cores, speed)
    fleet = submitted(model_spec(extra=f"@quorum {quorum}"), hosts, 9000, report_delay=0)
    fleet.advance(10 * DAY + 1)
    assert jobs * (0.9 if quorum > 1 else 0.999) <= fleet.totals().validated_jobs <= jobs


def test_errors_are_tried_three_times():
    fleet = submitted(model_spec(), volunteers([ALWAYS] * 50, error_rate=0.4), 20_000)
    fleet.advance(100 * DAY)
    assert np.mean(fleet.collect().states == State.FAILED) == pytest.approx(0.4**3, abs=0.005)
    assert fleet.totals().copies_sent / 20_000 == pytest.approx(1 + 0.4 + 0.4**2, abs=0.02)


@pytest.mark.parametrize(("estimate", "stopped_after"), [(600, 600 * 24), (1, 12 * HOUR)])
def test_the_time_limit_and_its_replacement_under_two_minutes(estimate, stopped_after):
    fleet = submitted(model_spec("$time=1e6;"), volunteers([ALWAYS]), 1, estimate)
    fleet.advance(5 * DAY)
    assert fleet.collect().at_least_flops.tolist() == [stopped_after * SPEED]
    assert fleet.totals().aborted_cpu_hours == pytest.approx(3 * stopped_after / HOUR)


def test_a_request_fills_the_buffer_and_the_last_job_overshoots():
    fleet = submitted(model_spec(), volunteers([ALWAYS], cores=2), 500)
    fleet.advance(60)
    requests = fleet.records(0).requests
    assert requests.requested_flops == pytest.approx([2 * 0.6 * DAY * SPEED])
    assert requests.assigned_jobs.tolist() == [29]


@pytest.mark.parametrize(
    ("options", "jobs"),
    [({"deadline": 5.5 * HOUR}, 5), ({"deadline": 60}, 1), ({"daily_quota": 3}, 3)],
)
def test_the_deadline_check_and_the_quota(options, jobs):
    fleet = submitted(model_spec(), volunteers([ALWAYS]), 500, **options)
    fleet.advance(30)
    assert fleet.totals().copies_sent == jobs


def test_back_off_doubles_up_to_a_day():
    fleet = submitted(model_spec(), volunteers([ALWAYS]), 0)
    fleet.advance(10 * DAY)
    gaps = np.diff(fleet.records(0).requests.times)
    ratios = gaps / np.minimum(600 * 2.0 ** np.arange(len(gaps)), DAY)
    assert len(gaps) > 12
    assert ((ratios >= 0.5) & (ratios <= 1.5)).all()


def test_the_server_learns_that_estimates_are_biased():
    fleet = submitted(model_spec(), volunteers([ALWAYS]), 900, estimate=4 * HOUR)
    fleet.advance(10 * DAY)
    records = fleet.records(0)
    assert records.requests.assigned_jobs[0] == 4
    assert len(records.sent) - len(records.returned) == 15


def test_a_late_result_still_validates_and_the_retry_is_redundant():
    away = [(0, 600), (2 * DAY, np.inf)]
    fleet = submitted(model_spec(), volunteers([away, [(2 * DAY - 60, np.inf)]]), 1, deadline=DAY)
    fleet.advance(2 * DAY - 120)
    assert fleet.totals().overdue_cpu_hours == pytest.approx(600 / HOUR)
    assert fleet.records(0).timeouts.deadlines.tolist() == [DAY]
    fleet.advance(DAY)
    totals = fleet.totals()
    assert fleet.collect().hosts.tolist() == [0]
    assert (totals.useful_cpu_hours, totals.redundant_cpu_hours) == pytest.approx((1, 1))


@pytest.mark.parametrize(("quorum", "false_share"), [(1, 0.2), (2, 0)])
def test_only_a_quorum_keeps_lies_out(quorum, false_share):
    spec = model_spec(extra=f"@quorum {quorum}")
    fleet, jobs = (
        fleet_of(spec, volunteers([ALWAYS] * 10, honesty=[1, 2] + [0] * 8)),
        StudyEngine(spec).ask(2000),
    )
    fleet.submit(jobs)
    fleet.advance(50 * DAY)
    outcomes = fleet.collect()
    outcomes = outcomes[outcomes.states == State.SUCCEEDED]
    errors = outcomes.metrics[:, 0] - 1 - jobs.params[outcomes.ids, 0]
    assert np.mean(np.abs(errors) > 1e-9) == pytest.approx(false_share, abs=0.02)
    assert (errors[outcomes.hosts == 0] < 0).all()
    assert (errors[outcomes.hosts == 1] > 0).all()


def test_one_seed_gives_one_run_and_every_policy_meets_the_same_hosts():
    spec = model_spec("$time=3600*lognormal($x, 0.2);")

    def run(policy, seed):
        fleet = fleet_of(spec, Population(200).draw(DAY, seed), seed, extra_buffer=0)
        return emulate(StudyEngine(spec, policy, seed), fleet, DAY, Plan(unsent=5000)).totals

    first = run("koe", 1)
    assert first == run("koe", 1) != run("koe", 2)
    assert run("rnd", 1).total_cpu_hours == pytest.approx(first.total_cpu_hours, rel=1e-4)
