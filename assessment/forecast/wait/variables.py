"""The slides' 21 variables, for a target and each job that it is linked to."""

from typing import Any

import numpy as np

from assessment.forecast.wait.log import UNKNOWN, Records
from assessment.forecast.wait.replay import NEIGHBOURS, NO_JOB, Singles, States
from kotree.compiling import cached_njit
from specs.arrays import Ints

VARIABLES = (
    *("job_number", "submit_time", "wait_time", "run_time", "allocate_core", "request_core"),
    *("request_time", "request_memory", "status", "user_id", "group_id", "application_number"),
    *("queue_number", "partition_number", "submit_weekday", "submit_hour", "user_time"),
    *("wait_job", "run_job", "wait_core", "run_core"),
)
OF_THE_JOB = VARIABLES.index("wait_job")  # the rest are the same for all jobs at one moment
ABSENT, TARGET, RUNNING, WAITING, FINISHED = -1, 0, 1, 2, 3  # FINISHED has the log's status added
_STATUS = VARIABLES.index("status")
_QUEUE_TOTALS = ("waiting", "running", "waiting_cores", "running_cores")


def variables(states: States, rows: Ints) -> Singles:
    """[rows, 1 + NEIGHBOURS, VARIABLES], with the target first."""
    nodes = np.zeros((len(rows), 1 + NEIGHBOURS, len(VARIABLES)), np.float32)
    user_times = np.column_stack([states.total("user_time", rows), states.user_times[rows]])
    _fill(nodes, states.jobs, states.targets[rows], states.neighbours[rows], user_times)
    totals = np.column_stack([states.measure("all", name, rows) for name in _QUEUE_TOTALS])
    nodes[:, :, OF_THE_JOB:] = totals[:, None]
    return nodes


@cached_njit(nogil=True)
def _fill(nodes: Singles, jobs: Records, targets: Records, links: Any, times: Singles) -> None:
    for row, target in enumerate(targets):
        now = target.submit
        _describe(nodes[row, 0], target, now, times[row, 0])
        nodes[row, 0, _STATUS] = TARGET
        for node, link in enumerate(links[row], 1):
            if link == NO_JOB:
                nodes[row, node, _STATUS] = ABSENT
            else:
                _describe(nodes[row, node], jobs[link], now, times[row, node])


@cached_njit()
def _describe(node: Singles, job: Any, now: float, user_time: float) -> None:
    """The job as it stood just before `now`."""
    has_started, has_ended = job.start < now, job.end < now
    start, end = min(job.start, now), min(job.end, now)
    status = FINISHED + max(job.status, 0) if has_ended else RUNNING if has_started else WAITING
    allocated = job.allocated if has_started else UNKNOWN
    values = (
        job.number, now - job.submit, start - job.submit, end - start, allocated, job.cores,
        job.request_time, job.memory, float(status), job.user, job.group, job.application,
        job.queue, job.partition, job.weekday, job.hour, np.float64(user_time),
    )  # fmt: skip
    for column in range(OF_THE_JOB):
        node[column] = values[column]
