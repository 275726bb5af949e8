"""The ways in which the methods see a scheduler's state, starting from the slides' 21 variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assessment.forecast.wait.log import UNKNOWN, Records
from assessment.forecast.wait.replay import HORIZONS, NEIGHBOURS, NO_JOB, Singles, States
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
View = Callable[[States, Ints], Singles]

_IDS = ("user_id", "group_id", "application_number", "queue_number", "partition_number")
_AMOUNTS = ("submit_time", "wait_time", "run_time", "request_core", "request_time", "user_time")
_COMPARED = ("request_core", "request_time", "request_memory", "user_time")
_LOG_SCALE = 0.25  # brings the logarithm of a day's seconds to about 3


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


def flat(states: States, rows: Ints) -> Singles:
    """The 21 variables of all the linked jobs, side by side, as the slides' MLP and trees get."""
    nodes = variables(states, rows)
    return np.hstack([nodes[:, 0], nodes[:, 1:, :OF_THE_JOB].reshape(len(rows), -1)])


def few_summaries(states: States, rows: Ints) -> Singles:
    """Eighteen figures on the request, the queue and the user."""
    targets = states.targets[rows]
    of_queue = ("waiting", "waiting_cores", "running", "running_cores", "oldest_age", "recent_wait")
    of_user = ("waiting", "running_cores", "oldest_age", "last_wait", "recent_wait")
    columns = [
        *(targets[name] for name in ("cores", "request_time", "queue", "partition")),
        *(targets["weekday"], targets["hour"], states.total("user_time", rows)),
        *(states.measure("all", name, rows) for name in of_queue),
        *(states.measure("user", name, rows) for name in of_user),
    ]
    return np.column_stack(columns).astype(np.float32)


def prospects(states: States, rows: Ints) -> Singles:
    """The target as a node of the graph. Given every measure, the network overfits."""
    floors = [
        states.measure(circle, name, rows)
        for circle in ("queue", "similar")
        for name in ("short_wait", "quick_share")
    ]
    columns = [few_summaries(states, rows), *floors, *_room(states, rows), *_backlogs(states, rows)]
    return np.column_stack(columns).astype(np.float32)


def summaries(states: States, rows: Ints) -> Singles:
    """The request, every measure of every circle, and what a scheduler would work out of them."""
    targets = states.targets[rows]
    asked = ("cores", "request_time", "memory", "queue", "partition", "weekday", "hour")
    columns = [
        *(targets[name] for name in asked),
        targets["cores"] * targets["request_time"],
        states.total("expected_run", rows),
        *_room(states, rows),
        *_backlogs(states, rows),
        states.measures[rows].reshape(len(rows), -1),
    ]
    return np.column_stack(columns).astype(np.float32)


def _room(states: States, rows: Ints) -> list[NDArray[Any]]:
    """Whether the request fits now, and once the running jobs have had some time to end."""
    cores = np.maximum(states.targets["cores"][rows], 1)
    peak = np.maximum(states.total("peak_cores", rows), 1)
    free = peak - states.measure("all", "running_cores", rows)
    freed = [
        states.total(f"freed_{by}_{seconds:.0f}", rows)
        for by in ("surely", "likely")
        for seconds in HORIZONS
    ]
    own = states.measure("user", "running_cores", rows)
    wanted = cores + states.measure("user", "waiting_cores", rows)
    return [
        *(share / peak for share in (free, cores, own, states.total("user_time", rows))),
        free - cores,
        free - wanted,
        free / cores,
        *((free + more) / cores for more in freed),
        *((free + more) / wanted for more in freed[len(HORIZONS) :]),
    ]


def _backlogs(states: States, rows: Ints) -> list[Singles]:
    """How long the jobs ahead would take to clear, by their work and by the rate of starts."""
    cores = np.maximum(states.targets["cores"][rows], 1)
    backlogs = []
    for circle in ("all", "queue", "similar", "user", "twin"):
        held = np.maximum(states.measure(circle, "running_cores", rows), cores)
        work, waiting = (states.measure(circle, m, rows) for m in ("waiting_work", "waiting"))
        backlogs += [
            work / held,
            (work + states.measure(circle, "running_work", rows)) / held,
            waiting / (states.measure(circle, "start_rate", rows) + 0.1),
        ]
    return backlogs


def relations(states: States, rows: Ints) -> Singles:
    """[rows, NEIGHBOURS, features]: each linked job beside the target, with no raw id.

    The first feature is 1 where there is a job.
    """
    nodes = dict(zip(VARIABLES, np.moveaxis(variables(states, rows), 2, 0), strict=True))
    logs = {name: _LOG_SCALE * squashed(nodes[name]) for name in {*_AMOUNTS, *_COMPARED}}
    status = nodes["status"][:, 1:]
    since = nodes["submit_time"] - nodes["wait_time"] - nodes["run_time"]
    left = nodes["request_time"] - nodes["run_time"]
    features = [
        *(status != ABSENT, status == WAITING, status == RUNNING, status >= FINISHED),
        status == FINISHED + 1,
        *(logs[name][:, 1:] for name in _AMOUNTS),
        *(_LOG_SCALE * squashed(np.maximum(seconds[:, 1:], 0)) for seconds in (since, left)),
        *(2 * (logs[name][:, 1:] - logs[name][:, :1]) for name in _COMPARED),
        *(nodes[name][:, 1:] == nodes[name][:, :1] for name in (*_IDS, *_COMPARED[:2])),
    ]
    return np.stack(features, axis=2, dtype=np.float32)


def squashed(values: Singles) -> Singles:
    """A logarithm for the large, which keeps the sign."""
    result: Singles = np.copysign(np.log1p(np.abs(values)), values)
    return result
