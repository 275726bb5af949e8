"""The emulated project's arrays: setting them up, and growing them for the core."""

from dataclasses import asdict
from typing import Any

import numpy as np

from emulator import core
from emulator.state import (
    COPY,
    FEEDER_SLOTS,
    HEADROOM,
    HEAP,
    HOST,
    LOG,
    NONE,
    SERVER,
    UNIT,
    Settings,
    Table,
    World,
)
from emulator.volunteers import HONEST, Volunteers
from generator import Jobs
from specs.arrays import Bools, Floats, Ints

_LOG_ROWS = 16 * HEADROOM


class Project:
    def __init__(self, volunteers: Volunteers, settings: Settings, seed: int) -> None:
        server = np.zeros(1, SERVER)
        for name, value in asdict(settings).items():
            server[name] = value
        hosts = _hosts(volunteers, settings, np.random.default_rng([seed, 1]))
        heap = np.zeros(len(hosts), HEAP)
        heap["host"] = np.argsort(hosts["next_toggle"], kind="stable")
        heap["time"] = hosts["next_toggle"][heap["host"]]
        sessions = np.column_stack([volunteers.sessions.starts, volunteers.sessions.ends])
        rows = np.empty(0, np.int32)
        self.world = World(
            server=server,
            hosts=hosts,
            heap=heap,
            sessions=sessions,
            units=np.zeros(0, UNIT),
            free_units=rows,
            copies=np.zeros(0, COPY),
            free_copies=rows,
            queue=rows,
            retries=rows,
            slots=np.full(FEEDER_SLOTS, NONE, np.int32),
            log=np.zeros(_LOG_ROWS, LOG),
        )
        self.server: Any = server[0]

    def create(self, jobs: Jobs, true_flops: Floats, crashes: Bools) -> Ints:
        """Queues jobs, and returns their units' rows."""
        server = self.server
        if server["free_units"] < len(jobs):
            self._grow("units", len(jobs))
        server["free_units"] -= len(jobs)
        rows = self.world.free_units[server["free_units"] :][: len(jobs)].astype(np.int64)
        sizes = jobs.expected_flops, jobs.bound_flops, jobs.deadlines
        copies = core.create(
            self.world.units, rows, jobs.ids, jobs.quorums, *sizes, true_flops, crashes
        )
        waiting = self.world.queue[server["queue_head"] : server["queue_tail"]]
        urgent = np.repeat(jobs.urgent, jobs.quorums)
        queue = np.concatenate([copies[urgent], waiting, copies[~urgent]])
        self.world = self.world._replace(queue=queue)
        server["queue_head"], server["queue_tail"] = 0, len(queue)
        server["queued_jobs"] += len(jobs)
        server["queued_flops"] += jobs.expected_flops @ jobs.quorums
        return rows

    def cancel(self, ids: Ints) -> Table:
        """Gives up those units of which no copy was sent, and returns the log of that."""
        units = self.world.units
        unsent = ~units["closed"] & (units["unsent"] > 0) & (units["unsent"] == units["total"])
        rows = np.flatnonzero(unsent & np.isin(units["job"], ids))
        parts = []
        for chunk in np.array_split(rows, len(rows) // _LOG_ROWS + 1):
            core.cancel(self.world, chunk)
            parts.append(self._take_log())
        return np.concatenate(parts).view(LOG)

    def run(self, until: float) -> Table:
        """Returns the log of what happened. Units that it names keep their rows until `create`."""
        parts = []
        while True:
            if self.server["free_copies"] < 2 * HEADROOM:
                self._grow("copies", 2 * HEADROOM)
            if len(self.world.retries) - self.server["retries"] < 2 * HEADROOM:
                self.world = self.world._replace(retries=_longer(self.world.retries, 2 * HEADROOM))
            finished = core.run(self.world, until)
            parts.append(self._take_log())
            if finished:
                return (np.concatenate(parts) if len(parts) > 1 else parts[0]).view(LOG)

    def _take_log(self) -> Table:
        entries = _whole(self.world.log)[: self.server["logged"]].copy()
        self.server["logged"] = 0
        return entries

    def _grow(self, name: str, least: int) -> None:
        """Adds rows to the units or the copies, and puts them on their free list."""
        old, free = getattr(self.world, name), self.server[f"free_{name}"]
        grown = _longer(old, least)
        free_rows = np.resize(getattr(self.world, f"free_{name}"), len(grown))
        free_rows[free : free + len(grown) - len(old)] = np.arange(len(grown) - 1, len(old) - 1, -1)
        self.server[f"free_{name}"] += len(grown) - len(old)
        self.world = self.world._replace(**{name: grown, f"free_{name}": free_rows})


def _whole(records: Table) -> Table:
    """NumPy copies records field by field, and plain bytes many times faster."""
    return records.view((np.void, records.itemsize))


def _longer(array: Table, least: int) -> Table:
    grown = np.zeros(len(array) + max(least, len(array) // 2), array.dtype)
    _whole(grown)[: len(array)] = _whole(array)
    return grown


def _hosts(volunteers: Volunteers, settings: Settings, rng: np.random.Generator) -> Table:
    count, sessions = len(volunteers), volunteers.sessions
    hosts = np.zeros(count, HOST)
    hosts["speed"] = hosts["seen_speed"] = volunteers.speeds
    hosts["cores"], hosts["on_fraction"] = volunteers.cores, volunteers.on_fractions
    hosts["error_rate"], hosts["lies"] = volunteers.error_rates, volunteers.honesty != HONEST
    hosts["random"] = rng.integers(2**64, size=count, dtype=np.uint64)
    hosts["paused_until"] = rng.uniform(0, settings.attach_seconds, count)
    hosts["quota"] = settings.daily_quota
    hosts["running"] = hosts["waiting"] = hosts["finished"] = NONE
    hosts["next_deadline"] = hosts["report_by"] = np.inf
    firsts = np.searchsorted(sessions.hosts, np.arange(count + 1))
    hosts["session"], hosts["last_session"] = firsts[:-1], firsts[1:] - 1
    hosts["next_toggle"] = np.where(
        np.diff(firsts) > 0, np.append(sessions.starts, 0)[firsts[:-1]], np.inf
    )
    return hosts
