"""The slides' three logs, from tables of their own."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from assessment.records import Distributed, Records, Requests, TimeOuts
from specs import Table, read_table
from specs.arrays import Floats

# Each column's usual names, in the slides' order. A table with no header has that order.
_ID = ("id", "job", "job_id", "timed_out_job_id")
_FLOPS = ("flops", "estimated_flops", "expected_flops", "rsc_fpops_est")
_SENT = ("sent", "distributed", "distributed_time", "distribution_time", "sent_time")
_REQUESTS = (
    ("time", "request_time", "time_of_request", "timestamp"),
    ("requested", "requested_flops", "flops_requested"),
    ("assigned", "assigned_flops", "flops_assigned"),
)
_JOBS = (
    _ID,
    _FLOPS,
    ("cpu_time", "cpu"),
    _SENT,
    ("collected", "collected_time", "collection_time", "received_time"),
)
_TIME_OUTS = (
    _ID,
    _FLOPS,
    _SENT,
    ("deadline", "bound", "time_out_bound", "timeout_bound", "timeout", "delay_bound"),
)
_TEN_YEARS = 3650 * 86400


def read_logs(requests: Path | str, jobs: Path | str, timeouts: Path | str) -> Records:
    """Reads a server's records from three tables, in any form that `read_table` accepts.

    Columns are found by name, or else taken in the order below. Times are seconds or dates.

    Args:
        requests: A table of `time`, `requested` flops and `assigned` flops.
        jobs: A table of `id`, estimated `flops`, `cpu_time` in seconds, and the times `sent` and
            `collected`. A job that is still out has no CPU time and no time of collection.
        timeouts: A table of `id`, estimated `flops`, the time `sent` and the `deadline`. The
            deadline is a time, or else seconds after the job was sent.

    Returns:
        The records, for `assess`. A job counts as returned if it was collected and is not among
            the time-outs.

    Raises:
        InputError: A table cannot be read, lacks a column, or has an impossible value.

    Examples:
        >>> from pathlib import Path
        >>> from assessment import assess, read_logs
        >>> _ = Path("requests.csv").write_text('''time,requested,assigned
        ... 0,2e13,2e13''')
        >>> _ = Path("jobs.csv").write_text('''id,flops,cpu_time,sent,collected
        ... 1,1e13,3500,0,3600
        ... 2,1e13,,0,''')
        >>> _ = Path("timeouts.csv").write_text('''id,flops,sent,deadline
        ... 2,1e13,0,7200''')
        >>> found = assess(read_logs("requests.csv", "jobs.csv", "timeouts.csv"))
        >>> found.returned, found.timed_out
        (1, 1)
    """
    table, (time, requested, assigned) = _open(requests, _REQUESTS)
    asked = Requests(
        table.times(time),
        _flops(table, requested, allow_missing=True),
        _flops(table, assigned),
        np.full(len(table), np.nan),
    )

    table, (job, flops, cpu_time, sent, collected) = _open(jobs, _JOBS)
    names = _ids(table, job)
    cpu_times = table.numbers(cpu_time, allow_missing=True)
    table.refuse(cpu_time, np.isinf(cpu_times) | (cpu_times < 0), "is not a CPU time")
    distributed = Distributed(
        np.arange(len(table), dtype=np.float64),
        _flops(table, flops),
        cpu_times,
        table.times(sent),
        table.times(collected, allow_missing=True),
    )

    table, (job, flops, sent, bound) = _open(timeouts, _TIME_OUTS)
    left, due = table.times(sent), table.times(bound)
    # The bound may be a time, or seconds after the job was sent.
    if (due <= left).any():
        if (due > _TEN_YEARS).any():
            table.refuse(bound, due <= left, "is not after the job was sent")
        due = left + due
    late = TimeOuts(np.arange(len(table), dtype=np.float64), _flops(table, flops), left, due)

    late_names = set(_ids(table, job))
    is_late = np.array([name in late_names for name in names], dtype=bool)
    on_time = (distributed.collected >= distributed.sent) & ~is_late
    return Records(asked, distributed, distributed[on_time], late)


def _ids(table: Table, name: str) -> list[str]:
    """A column of ids, with 17.0 written as 17, since two files may differ in that."""
    return [re.sub(r"^([0-9]+)[.,]0+$", r"\1", cell) for cell in table.text(name)]


def _flops(table: Table, name: str, *, allow_missing: bool = False) -> Floats:
    flops = table.numbers(name, allow_missing=allow_missing)
    table.refuse(name, np.isinf(flops) | (flops < 0), "is not an amount of work")
    return flops


def _open(path: Path | str, columns: Sequence[Sequence[str]]) -> tuple[Table, list[str]]:
    every_name = [name for names in columns for name in names]
    table = read_table(path, expect=every_name, unnamed=[names[0] for names in columns])
    table = table.without_totals()
    found = [table.find(*names) for names in columns]
    in_place = len(table.columns) == len(columns) and all(
        name in (None, column) for name, column in zip(found, table.columns, strict=False)
    )
    if in_place:
        return table, list(table.columns)
    return table, [name or names[0] for name, names in zip(found, columns, strict=True)]
