"""An emulated BOINC project: its hosts, its apps, and the arrays that the core works on."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np

from emulator import core
from emulator.builds import CPU_BUILD, AppBuild
from emulator.load import Load
from emulator.state import (
    BUILD,
    COPY,
    CPU,
    DAY,
    FEEDER_SLOTS,
    GPU,
    HEADROOM,
    HEAP,
    HOST,
    INSTALL,
    LOG,
    MOST_SHUNNED,
    NONE,
    OWNER,
    PART,
    PROCESSOR,
    QUEUE,
    SENT,
    SERVER,
    UNIT,
    Settings,
    Table,
    World,
)
from emulator.volunteers import HONEST, Volunteers
from specs.arrays import Ints

_LOG_ROWS = 10 * HEADROOM
# A stock feeder passes on 20 copies a second. A larger project is taken to have tuned its own.
_STOCK_FEEDER_HOSTS = 100
_PAST_BUILD_RESULTS, _PAST_HOST_RESULTS = 10_000, 100
_OTHER_LIMIT, _OTHER_DEADLINE = 24, 7 * DAY  # those of create_work


class Owner(Protocol):
    def take(self, log: Table) -> None:
        """Given what has just happened. Units that the log names keep their rows until `create`."""


class Project:
    """Time passes only in `advance`. Each host has a user of its own."""

    def __init__(self, volunteers: Volunteers, settings: Settings, seed: int) -> None:
        self.volunteers, self.settings = volunteers, settings
        self.load = Load(int(volunteers.cores.sum()))
        self.builds: list[AppBuild] = []
        self._apps: list[str] = []
        self._owners: list[Owner] = []
        self._parts = 0
        server = np.zeros(1, SERVER)
        for name in asdict(settings).keys() & set(SERVER.names or ()):
            server[name] = getattr(settings, name)
        tuning = min(_STOCK_FEEDER_HOSTS / len(volunteers), 1)
        server["feeder_pause"], server["empty_slots"] = settings.daemon_pause * tuning, FEEDER_SLOTS
        hosts = _hosts(volunteers, settings, np.random.default_rng([seed, 1]))
        processors = np.zeros((len(hosts), 2), PROCESSOR)
        processors["count"] = np.column_stack([volunteers.cores, volunteers.gpus])
        processors["running"] = processors["waiting"] = NONE
        heap = np.zeros(len(hosts), HEAP)
        heap["host"] = np.argsort(hosts["next_toggle"], kind="stable")
        heap["time"] = hosts["next_toggle"][heap["host"]]
        rows = np.empty(0, np.int32)
        self.world = World(
            server=server,
            hosts=hosts,
            processors=processors,
            installs=np.zeros((len(hosts), 0), INSTALL),
            builds=np.zeros(0, BUILD),
            owners=np.zeros(0, OWNER),
            heap=heap,
            sessions=np.column_stack([volunteers.sessions.starts, volunteers.sessions.ends]),
            units=np.zeros(0, UNIT),
            free_units=rows,
            shunned=np.zeros((0, MOST_SHUNNED), np.int32),
            parts=np.zeros(0, PART),
            copies=np.zeros(0, COPY),
            free_copies=rows,
            queues=np.zeros((0, 2), QUEUE),
            slots=np.full(FEEDER_SLOTS, NONE, np.int32),
            empty_slots=np.arange(FEEDER_SLOTS - 1, -1, -1, dtype=np.int32),
            chosen=rows,
            scratch=np.zeros((2, processors["count"].max())),
            log=np.zeros(_LOG_ROWS, LOG),
        )
        self.server: Any = server[0]

    def now(self) -> float:
        return float(self.server["now"])

    def add_build(self, app: str, build: AppBuild, *, history: float | None = None) -> None:
        """Makes the app too, if it is new. It may be called during a run.

        With `history`, every host has already run the build, on jobs whose estimates were that
        many times too high.
        """
        if app not in self._apps:
            self._apps.append(app)
            queues = np.concatenate([self.world.queues, np.full((1, 2), NONE, QUEUE)])
            self._set(queues=queues, chosen=np.zeros(len(queues), np.int32))
        new, installs = np.zeros(1, BUILD), np.zeros((len(self.volunteers), 1), INSTALL)
        for name in ("version", "speed", "peak", "cpu_share"):
            new[name] = getattr(build, name)
        new["app"], new["all_cores"] = self._apps.index(app), build.plan_class == "mt"
        new["processor"] = GPU if build.plan_class == "gpu" else CPU
        installs["quota"] = self.settings.daily_quota
        if history:
            new["ratio"] = new["known_ratio"] = build.peak / build.speed / history
            new["samples"] = new["known_samples"] = _PAST_BUILD_RESULTS
            widths = self.volunteers.cores if build.plan_class == "mt" else 1
            speeds = (history * build.speed * self.volunteers.speeds * widths)[:, None]
            installs["elapsed_per_flop"], installs["seen_speed"] = 1 / speeds, speeds
            installs["samples"] = _PAST_HOST_RESULTS
        self.builds.append(build)
        self._set(
            builds=np.concatenate([self.world.builds, new], dtype=BUILD),
            installs=np.concatenate([self.world.installs, installs], axis=1, dtype=INSTALL),
        )
        offered = self.world.builds["offered"]
        offered[self.world.builds["app"] == new["app"]] = False
        offered[[row for row in self.current_builds(app) if not self.builds[row].platform]] = True

    def current_builds(self, app: str) -> list[int]:
        """The rows of the app's latest version for each platform and plan class."""
        rows = np.flatnonzero(self.world.builds["app"] == self._apps.index(app)).tolist()
        rows.sort(key=lambda row: self.builds[row].version)
        latest = {(self.builds[row].platform, self.builds[row].plan_class): row for row in rows}
        return sorted(latest.values())

    def add_owner(
        self, owner: Owner, app: str, *, reports_at_once: bool, has_runner: bool = False
    ) -> int:
        """Returns its row. An app that has no build yet gets a plain one."""
        if app not in self._apps:
            self.add_build(app, CPU_BUILD)
        new = np.zeros(1, OWNER)
        new["app"], new["reports_at_once"] = self._apps.index(app), reports_at_once
        new["has_runner"] = has_runner
        self._set(owners=np.concatenate([self.world.owners, new], dtype=OWNER))
        self._owners.append(owner)
        return len(self._owners) - 1

    def add_parts(self, parts: Table) -> int:
        """Keeps jobs for the runner, and returns the row of the first."""
        first, self._parts = self._parts, self._parts + len(parts)
        if self._parts > len(self.world.parts):
            self._set(parts=_longer(self.world.parts, len(parts)))
        self.world.parts[first : self._parts] = parts
        return first

    def create(self, units: Table, shunned: Mapping[int, Collection[int]]) -> None:
        """Queues units. `shunned` has the hosts that some must not go to, by place in `units`."""
        server = self.server
        if server["free_units"] < len(units):
            self._grow("units", len(units))
            lacking = len(self.world.units) - len(self.world.shunned)
            self._set(shunned=np.pad(self.world.shunned, ((0, lacking), (0, 0))))
        server["free_units"] -= len(units)
        rows = self.world.free_units[server["free_units"] :][: len(units)].astype(np.int64)
        for place, hosts in shunned.items():
            kept = list(hosts)[-MOST_SHUNNED:]
            self.world.shunned[rows[place], : len(kept)] = kept
            units["shunned"][place] = len(kept)
        core.create(self.world, rows, units)

    def cancel(self, owner: int, ids: Ints) -> None:
        """Gives up those units of which no copy was sent, and whose jobs are all among `ids`."""
        units, ids = self.world.units, np.unique(ids)
        unsent = (units["unsent"] > 0) & (units["unsent"] == units["total"])
        rows = np.flatnonzero(unsent & (units["owner"] == owner))
        first, count = units["job"][rows], units["jobs"][rows]
        rows = rows[np.searchsorted(ids, first + count) - np.searchsorted(ids, first) == count]
        for chunk in np.array_split(rows, len(rows) // _LOG_ROWS + 1):
            core.cancel(self.world, chunk)
            self._owners[owner].take(self._take_log().view(LOG))

    def advance(self, seconds: float) -> None:
        until, parts, finished = self.now() + seconds, [], False
        while not finished:
            if self.server["free_copies"] < 2 * HEADROOM:
                self._grow("copies", 2 * HEADROOM)
            finished = core.run(self.world, until)
            parts.append(self._take_log())
        log = (np.concatenate(parts) if len(parts) > 1 else parts[0]).view(LOG)
        busy = self.world.processors["busy"][:, CPU]
        self.load.note(until, int(busy[self.world.hosts["on"]].sum()))
        # Other work may create units as it takes the log, so it comes after the studies.
        for owner in sorted(self._owners, key=lambda owner: isinstance(owner, OtherWork)):
            owner.take(log)

    def _set(self, **arrays: Table) -> None:
        self.world = self.world._replace(**arrays)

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
        self._set(**{name: grown, f"free_{name}": free_rows})


class OtherWork:
    """Work that is not ours: a generator that keeps some units of one length waiting."""

    def __init__(self, project: Project, app: str, flops: float, unsent: int) -> None:
        self._project, self._flops, self.unsent = project, flops, unsent
        self._row = project.add_owner(self, app, reports_at_once=False)
        self.waits: list[float] = []  # for each copy that was sent, the seconds since it was made
        self.take(np.empty(0, LOG))

    def take(self, log: Table) -> None:
        self.waits += log["value"][(log["kind"] == SENT) & (log["owner"] == self._row)].tolist()
        waiting = self._project.world.owners["queued_jobs"][self._row]
        units = np.zeros(max(self.unsent - waiting, 0), UNIT)
        units["true_flops"] = units["flops"] = units["estimate"] = self._flops
        units["bound"], units["delay"] = _OTHER_LIMIT * self._flops, _OTHER_DEADLINE
        units["owner"], units["jobs"], units["quorum"] = self._row, 1, 1
        self._project.create(units, {})


def _whole(records: Table) -> Table:
    """The records viewed as plain bytes, which NumPy copies many times faster than fields."""
    return records.view((np.void, records.itemsize))


def _longer(array: Table, least: int) -> Table:
    grown = np.zeros(len(array) + max(least, len(array) // 2), array.dtype)
    _whole(grown)[: len(array)] = _whole(array)
    return grown


def _hosts(volunteers: Volunteers, settings: Settings, rng: np.random.Generator) -> Table:
    count, sessions = len(volunteers), volunteers.sessions
    hosts = np.zeros(count, HOST)
    hosts["speed"], hosts["on_fraction"] = volunteers.speeds, volunteers.on_fractions
    hosts["kinds"] = 1 + (volunteers.gpus > 0)
    hosts["error_rate"], hosts["lies"] = volunteers.error_rates, volunteers.honesty != HONEST
    hosts["random"] = rng.integers(2**64, size=count, dtype=np.uint64)
    hosts["paused_until"] = hosts["contacted"] = rng.uniform(0, settings.attach_seconds, count)
    hosts["keeps_speeds"] = rng.random(count) < settings.fixed_speeds
    hosts["finished"] = NONE
    hosts["next_deadline"] = hosts["report_by"] = np.inf
    firsts = np.searchsorted(sessions.hosts, np.arange(count + 1))
    hosts["session"], hosts["last_session"] = firsts[:-1], firsts[1:] - 1
    hosts["next_toggle"] = np.where(
        np.diff(firsts) > 0, np.append(sessions.starts, 0)[firsts[:-1]], np.inf
    )
    return hosts
