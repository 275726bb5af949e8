"""Putting short jobs together, so that each work unit is worth sending to a host."""

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from generator.batches import Jobs
from specs.arrays import Batch, Bools, Floats, Ints


class Bundling(NamedTuple):
    """How jobs go into work units. By default each has its own."""

    most_jobs: int = 1
    flops: float = math.inf  # a unit is full once its jobs are expected to take this much
    overhead_flops: float = 0  # what starting and ending a unit adds to its length


@dataclass(frozen=True, eq=False)
class WorkUnits(Batch):
    """Each holds a run of jobs with consecutive ids."""

    first_rows: Ints
    counts: Ints
    expected_flops: Floats
    upper_flops: Floats
    bound_flops: Floats
    deadlines: Floats
    quorums: Ints
    urgent: Bools


def work_units(jobs: Jobs, bundling: Bundling, alone: Container[int] = ()) -> WorkUnits:
    """Groups the jobs into units. Each job in `alone` gets a unit to itself.

    Two runs of one setting on one case never share a unit, so that they may get different hosts.
    """
    first = (
        np.arange(len(jobs))
        if bundling.most_jobs == 1 or not jobs
        else _first_rows(jobs, bundling, alone)
    )

    def total(flops: Floats) -> Floats:
        return np.add.reduceat(flops, first) + bundling.overhead_flops

    return WorkUnits(
        first,
        np.diff(first, append=len(jobs)),
        total(jobs.expected_flops),
        total(jobs.upper_flops),
        total(jobs.bound_flops),
        np.maximum.reduceat(jobs.deadlines, first),
        jobs.quorums[first],
        jobs.urgent[first],
    )


def _first_rows(jobs: Jobs, bundling: Bundling, alone: Container[int]) -> Ints:
    starts = np.diff(jobs.ids, prepend=-2) != 1
    starts[1:] |= (jobs.urgent[1:] != jobs.urgent[:-1]) | (jobs.quorums[1:] != jobs.quorums[:-1])
    settings = map(tuple, np.column_stack([jobs.params, jobs.cases]).tolist())
    # The work from each job to the end of its run, which is divided evenly to leave no scrap.
    done = np.cumsum(jobs.expected_flops)
    last_of_run = np.flatnonzero(np.append(starts[1:], True))[np.cumsum(starts) - 1]
    left = (done[last_of_run] - done + jobs.expected_flops).tolist()
    held: set[tuple[float, ...]] = set()
    room = 0.0
    rows = zip(jobs.ids.tolist(), settings, jobs.expected_flops.tolist(), strict=True)
    for row, (job, setting, flops) in enumerate(rows):
        is_full = len(held) >= bundling.most_jobs or flops / 2 > room
        if starts[row] or is_full or setting in held or job in alone or job - 1 in alone:
            starts[row], held = True, set()
            room = left[row] / max(round(left[row] / bundling.flops), 1)
        held.add(setting)
        room -= flops
    return np.flatnonzero(starts)
