"""Reading the project's log: the server's records, and an outcome for each job."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from assessment import Distributed, Records, Requests, TimeOuts
from emulator import state
from emulator.project import Project
from emulator.state import Table
from emulator.volunteers import HONEST, RANDOM, TOO_BAD
from generator import Outcomes, State
from specs.arrays import Batch, Floats, Ints
from specs.model import uniform

_CRASHED, _STOPPED = "crashed", "stopped at its time limit"
_LOST = "withdrawn, or no host returned it in time"


def read_records(log: Table, owner: int, processors: Collection[int]) -> Records:
    """An owner's records. They have every request, but only the owner's copies and flops."""
    is_request = log["kind"] == state.REQUESTED
    is_ours = is_request | (log["owner"] == owner)
    kinds = np.where(is_ours, log["kind"], state.NONE)

    def columns(kind: int, *names: str) -> list[Floats]:
        rows = np.flatnonzero(kinds == kind)
        return [log[name][rows].astype(np.float64, copy=False) for name in names]

    ids, flops, sent = columns(state.SENT, "job", "flops", "sent")
    times, requested, jobs, idle = columns(state.REQUESTED, "time", "flops", "job", "build")
    # A request is logged after the copies that it got.
    assigned = np.bincount(np.cumsum(is_request)[kinds == state.SENT], flops, len(times))
    could_run = (idle.astype(np.int64) & sum(1 << kind for kind in processors)) > 0
    unknown = np.full(len(ids), np.nan)
    return Records(
        Requests(times, requested, assigned.astype(np.float64), jobs),
        Distributed(ids, flops, unknown, sent, unknown),
        Distributed(*columns(state.RETURNED, "job", "flops", "value", "sent", "time")),
        TimeOuts(*columns(state.TIMED_OUT, "job", "flops", "sent", "time")),
        idle_requests=int(np.count_nonzero(could_run & (jobs == 0))),
    )


@dataclass(frozen=True, eq=False)
class _Runs(Batch):
    """The log's outcomes and replicas, with a row for each job of each entry."""

    ids: Ints
    kinds: Table
    times: Floats
    hosts: Ints
    builds: Ints
    elapsed: Floats
    stops: Ints
    stopped_flops: Floats
    counts: Ints  # of its unit
    parts: Ints


def _runs(units: Table, log: Table, entries: Ints) -> _Runs:
    rows = log["job"][entries]
    counts = units["jobs"][rows]
    places = np.zeros(len(rows), np.int64)
    if (counts > 1).any():
        places = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        entries, rows, counts = (np.repeat(each, counts) for each in (entries, rows, counts))
    return _Runs(
        units["job"][rows] + places,
        log["kind"][entries],
        log["time"][entries],
        log["host"][entries].astype(np.int64),
        log["build"][entries],
        log["value"][entries],
        units["stops"][rows] * (places == 0),
        units["stopped_flops"][rows],
        counts,
        units["first_part"][rows] + places,
    )


def read_outcomes(
    project: Project, log: Table, entries: Ints, metrics: Floats, *, maximize: bool
) -> tuple[Outcomes, Floats]:
    """The outcomes, and when each came. `metrics` has the true ones, by job.

    Elapsed times include the start-up, unless the runner measured them.
    """
    world, runs = project.world, _runs(project.world.units, log, entries)
    returned = (runs.kinds == state.VALIDATED) | (runs.kinds == state.REPLICA)
    stopped, crashed = runs.kinds == state.STOPPED, runs.kinds == state.CRASHED
    ran = returned | stopped
    builds, hosts = world.builds[runs.builds], runs.hosts
    widths = np.where(builds["all_cores"], project.volunteers.cores[hosts], 1)
    host_speeds = project.volunteers.speeds[hosts]
    peaks = host_speeds * widths * builds["peak"]
    elapsed, stops, at_least = (
        runs.elapsed / runs.counts,
        runs.stops,
        runs.stopped_flops / runs.counts,
    )
    if world.owners["has_runner"][log["owner"][entries[0]]]:
        own = np.flatnonzero(returned)
        parts = world.parts[runs.parts[own]]
        needed = parts["true_flops"] / (widths * builds["speed"])[own]
        elapsed[own] = np.minimum(needed, parts["bound"]) / host_speeds[own]
        stopped[own] = needed > parts["bound"]
        crashed[own] = parts["crashes"] & ~stopped[own]
        stops[own] += stopped[own]
        at_least[own] = elapsed[own] * peaks[own]
    known = {
        "cpu_time": elapsed * widths * builds["cpu_share"],
        "elapsed": elapsed,
        "hosts": hosts,
        "users": hosts,
        "host_speeds": host_speeds,
        "peak_speeds": peaks,
        "versions": builds["version"],
        "builds": runs.builds + 1,
    }
    outcomes = Outcomes.of(runs.ids, State.SUCCEEDED, metrics.shape[1], stops=stops)
    for name, values in known.items():
        np.copyto(getattr(outcomes, name), values, where=ran)
    outcomes.metrics[:] = metrics[runs.ids]
    if (shifts := np.array([build.shift for build in project.builds])).any():
        outcomes.metrics[:] += shifts[runs.builds, None]
    if (unsuccessful := ~returned | stopped | crashed).any():
        outcomes.metrics[unsuccessful] = np.nan
        outcomes.at_least_flops[stopped] = at_least[stopped]
        outcomes.mark(stopped, State.FAILED, _STOPPED)
        outcomes.mark(crashed, State.FAILED, _CRASHED)
        outcomes.mark(runs.kinds == state.LOST, State.ABANDONED, _LOST)
    _falsify(outcomes, np.where(ran, project.volunteers.honesty[hosts], HONEST), maximize=maximize)
    return outcomes, runs.times


def _falsify(outcomes: Outcomes, honesty: Ints, *, maximize: bool) -> None:
    """A liar moves every metric by up to its own size: the goal's way, the other, or either."""
    rows = np.flatnonzero(honesty)
    if not len(rows):
        return
    size = uniform(outcomes.ids[rows] + (outcomes.hosts[rows] << 32), "lie")
    better = 1 if maximize else -1
    shift = np.select(
        [honesty[rows] == RANDOM, honesty[rows] == TOO_BAD],
        [2 * size - 1, -better * size],
        better * size,
    )
    outcomes.metrics[rows] += shift[:, None] * np.abs(outcomes.metrics[rows])
