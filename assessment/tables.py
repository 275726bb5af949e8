"""The slides' three logs, from tables of their own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from assessment.records import Distributed, Records, Requests, TimeOuts
from specs import Table, read_table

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


def read_logs(requests: Path, jobs: Path, timeouts: Path) -> Records:
    table, (time, requested, assigned) = _open(requests, _REQUESTS)
    asked = Requests(
        table.times(time),
        table.numbers(requested, allow_missing=True),
        table.numbers(assigned),
        np.full(len(table), np.nan),
    )

    table, (job, flops, cpu_time, sent, collected) = _open(jobs, _JOBS)
    names = np.array(table.text(job), dtype=str)
    distributed = Distributed(
        np.arange(len(table), dtype=np.float64),
        table.numbers(flops),
        table.numbers(cpu_time, allow_missing=True),
        table.times(sent),
        table.times(collected, allow_missing=True),
    )

    table, (job, flops, sent, bound) = _open(timeouts, _TIME_OUTS)
    left, due = table.times(sent), table.times(bound)
    # The bound may be a time, or seconds after the job was sent.
    due = left + due if (due <= left).any() else due
    late = TimeOuts(np.arange(len(table), dtype=np.float64), table.numbers(flops), left, due)

    on_time = (distributed.collected >= distributed.sent) & ~np.isin(names, table.text(job))
    return Records(asked, distributed, distributed[on_time], late)


def _open(path: Path, columns: Sequence[Sequence[str]]) -> tuple[Table, list[str]]:
    every_name = [name for names in columns for name in names]
    table = read_table(path, expect=every_name, unnamed=[names[0] for names in columns])
    found = [table.find(*names) for names in columns]
    in_place = len(table.columns) == len(columns) and all(
        name in (None, column) for name, column in zip(found, table.columns, strict=False)
    )
    if in_place:
        return table, list(table.columns)
    return table, [name or names[0] for name, names in zip(found, columns, strict=True)]
