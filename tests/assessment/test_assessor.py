import pickle
from pathlib import Path

import numpy as np
import pytest

from assessment import Distributed, Queue, Records, Requests, TimeOuts, assess, read_logs
from assessment.assessor import Assessor
from specs import InputError

HOUR, SPEED = 3600, 1e9
NAN = float("nan")


def hour_of(end, on_time=(), late=(), unsatisfied=0, queue=None):
    """Jobs of these sizes leave, and come back or time out, evenly over the hour."""
    times = end - HOUR * np.linspace(0, 0.98, len(on_time))
    jobs = Distributed.of((0, flops, 1, t, t) for flops, t in zip(on_time, times, strict=True))
    requests = [(t, flops, flops, 1) for flops, t in zip(on_time, times, strict=True)] + [
        (end, 1, 0, 0)
    ] * unsatisfied
    return Records(
        Requests.of(requests), jobs, jobs, TimeOuts.of((0, flops, 0, end) for flops in late), queue
    )


def after(hours, assessor=None, start=0, **each_hour):
    assessor = assessor or Assessor(SPEED)
    return [
        assessor.assess(hour_of(h * HOUR, **each_hour), h * HOUR)
        for h in range(start + 1, start + hours + 1)
    ][-1]


def test_nothing_known():
    found = Assessor(SPEED).assess(Records(), 0)
    assert (
        found.cpu_t,
        found.max_job_flops,
        found.deadline_factor,
        found.p85_distributed_flops,
    ) == (0, None, 1, None)


def test_percentiles_are_by_nearest_rank():
    found = assess(hour_of(HOUR, range(1, 21), late=range(1, 8)), SPEED)
    assert (found.p85_distributed_flops, found.p85_timed_out_flops) == (17, 6)


def test_cpu_t_is_under_two_hours_of_what_the_fleet_finishes():
    assert 1.5 < after(12, on_time=[1e12] * 100).cpu_t / (100 * 1000) < 2


def test_unsatisfied_requests_count_only_if_the_queue_ran_dry():
    full, dry = (
        after(12, on_time=[1e12] * 100, unsatisfied=50, queue=q)
        for q in (Queue(99, 1e14), Queue(0, 0))
    )
    assert dry.cpu_t - full.cpu_t == pytest.approx(50 * 1000)


def test_a_host_that_only_reports_is_not_unsatisfied():
    found = assess(
        Records(Requests.of([(0, 0, 0, 0), (0, 5, 0, 0), (0, NAN, 0, 0), (0, NAN, NAN, 2)])), SPEED
    )
    assert (found.requests, found.unsatisfied_requests, found.inferred_unsatisfied_requests) == (
        4,
        2,
        1,
    )


def test_the_longest_job_falls_when_long_ones_time_out_and_rises_again():
    assessor, mixed = Assessor(SPEED), [1e12] * 95 + [1e14] * 5
    troubled = after(30, assessor, on_time=mixed, late=[1e14] * 30)
    assert (troubled.max_job_flops, troubled.deadline_factor > 2) == (1e14, True)
    calm = after(25, assessor, start=30, on_time=mixed)
    assert (calm.max_job_flops, calm.deadline_factor, calm.timed_out) == (None, 1, 0)


def test_time_outs_that_ignore_length_hardly_limit_it():
    assert after(30, on_time=[1e12] * 100, late=[1e12] * 4).max_job_flops > 500e12


def test_memory_does_not_grow_with_history():
    assessor = Assessor(SPEED)
    after(30, assessor, on_time=[1e12] * 100, late=[1e12])
    size = len(pickle.dumps(assessor))
    found = after(200, assessor, start=30, on_time=[1e12] * 100, late=[1e12])
    assert len(pickle.dumps(assessor)) == pytest.approx(size, abs=20)
    assert found.distributed == pytest.approx(2400, abs=3)


@pytest.mark.parametrize(
    "texts",
    [
        (
            "time,requested,assigned\n0,9,4\n60,9,0\n",
            "id,flops,cpu_time,sent,collected\na,4,1,0,50\nb,8,,0,\n",
            "id,flops,sent,deadline\nb,8,0,90\n",
        ),
        (
            "time,requested,assigned\n0,9,4\n60,9,0\nTotal,18,4\n",
            "id,flops,cpu_time,sent,collected\n1,4,1,0,50\n2,8,1,0,99\nTotal,12,2,0,149\n",
            "id,flops,sent,deadline\n2.0,8.0,0.0,90.0\nSum,8,0,90\n",
        ),
        ("0 9 4\n60 9 0\n", "1 4 1 0 50\n2 8 1 0 99\n", "2 8 10 10\n"),
        (
            "Flops assigned;Time of request;Flops requested\n4;1970-01-01 "
            "00:00:00;9\n0;1970-01-01T00:01:00Z;9\n",
            "Job;Size;CPU;Out;Back\n1;4;1;0;50\n2;8;1;0;-1\n",
            "Job id;Estimated flops;Distribution time;Time-out bound\n2;8;0;90\n",
        ),
    ],
)
def test_the_three_tables(texts):
    paths = [Path(name) for name in "rjt"]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    found = assess(read_logs(*paths), 1)
    assert (found.requests, found.unsatisfied_requests, found.mean_assigned_flops) == (2, 1, 4)
    assert (found.distributed, found.returned, found.timed_out, found.p85_timed_out_flops) == (
        2,
        1,
        1,
        8,
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,inf,2026-01-01,2026-01-03", "line 3, column flops: 'inf' is not an amount of work"),
        ("2,-8,2026-01-01,2026-01-03", "line 3, column flops: '-8' is not an amount of work"),
        ("2,8,,2026-01-03", "line 3, column sent: it is empty"),
        ("2,8,2026-01-01,2026-01-01", "line 3, column deadline: '2026-01-01' is not after"),
    ],
)
def test_an_impossible_time_out_is_refused(row, message):
    Path("r").write_text("time,requested,assigned\n")
    Path("j").write_text("id,flops,cpu_time,sent,collected\n")
    Path("t").write_text(f"id,flops,sent,deadline\n1,8,2026-01-01,2026-01-03\n{row}\n")
    with pytest.raises(InputError, match=message):
        read_logs(Path("r"), Path("j"), Path("t"))


def test_an_infinite_time_is_refused():
    Path("r").write_text("time,requested,assigned\n0,9,4\ninf,9,4\n")
    with pytest.raises(InputError, match="line 3, column time: 'inf' is not a time"):
        read_logs(Path("r"), Path("j"), Path("t"))


def test_an_ambiguous_date_is_refused():
    Path("r").write_text("time,requested,assigned\n01/02/2026 10:00,9,4\n")
    with pytest.raises(
        InputError, match="line 2, column time: '01/02/2026 10:00' could have its day"
    ):
        read_logs(Path("r"), Path("j"), Path("t"))
