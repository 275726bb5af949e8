"""The assessment's records, from a live project or from a recording of one."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from datetime import UTC
from pathlib import Path

import numpy as np

from assessment import Distributed, Queue, Records, Requests, TimeOuts
from boinc_bridge import copies
from boinc_bridge.connection import Connection
from boinc_bridge.copies import IN_PROGRESS, NO_REPLY, SUCCESS, UNSENT, Copy
from boinc_bridge.database import BoincDatabase
from boinc_bridge.options import jobs_in
from boinc_bridge.project import Project
from boinc_bridge.scheduler_log import (
    PROCESSORS,
    Request,
    RequestParser,
    SentJob,
    in_flops,
    processors_of,
)
from boinc_bridge.traffic import Traffic
from boinc_bridge.unsent import UnsentWatch
from specs import InputError, read_table
from specs.arrays import Floats
from specs.files import read_bytes
from specs.text import decode

_RECORDED_COLUMNS = Copy._fields[: Copy._fields.index("rsc_fpops_est")]
# No index leads to recent results, so a start looks through this many of the newest.
_RESULTS_LOOKED_BACK = 200_000
_ACTIVE_SECONDS = 30 * 86400
_RECENT_SECONDS = 900
_REPLY_SECONDS = 5  # a request begins a little before its jobs are sent


def _records(
    requests: Requests, sent: Iterable[Copy], over: Iterable[Copy], queue: Queue
) -> Records:
    def distributed(chosen: Iterable[Copy]) -> Distributed:
        return Distributed.of(
            (
                c.id,
                c.rsc_fpops_est,
                c.cpu_time or math.nan,
                c.sent_time,
                c.received_time or math.nan,
            )
            for c in chosen
        )

    over = [copy for copy in over if copy.sent_time]
    late = filter(_is_late, over)
    return Records(
        requests,
        distributed(sent),
        distributed(c for c in over if c.outcome == SUCCESS and not _is_late(c)),
        TimeOuts.of((c.id, c.rsc_fpops_est, c.sent_time, c.report_deadline) for c in late),
        queue,
    )


def _is_late(copy: Copy) -> bool:
    """Whether it came after the grace period, or never. A late report overwrites "no reply"."""
    return copy.outcome == NO_REPLY or copy.received_time > copy.report_deadline


def _queue(open_copies: Iterable[Copy], *, ours: bool = False) -> Queue:
    """The unsent work. A unit is one job unless it is `ours`, whose name gives its jobs."""
    unsent = [copy for copy in open_copies if copy.server_state <= UNSENT]
    names = {copy.workunitid: copy.unit_name for copy in unsent}.values()
    jobs = sum(len(jobs_in(name)) for name in names) if ours else len(names)
    return Queue(jobs, sum(copy.rsc_fpops_est for copy in unsent))


class Recorder:
    """Follows the results of one app, or of all, whose names hold `mark`.

    Results do not finish in order of id, and their times have no index. So it keeps the open
    ones, and reads again those that the index on their state shows to have moved. The recorders
    of one daemon share a `traffic`.
    """

    def __init__(
        self,
        project: Project,
        database: Connection,
        default_speed: float,
        app: int | None = None,
        mark: str = "",
        traffic: Traffic | None = None,
    ) -> None:
        self._database, self._speed, self._app, self._mark = database, default_speed, app, mark
        self._traffic, self._owns_traffic = traffic or Traffic(project), traffic is None
        self._app_name = None if app is None else copies.app_name(database, app)
        self._open: dict[int, Copy] = {}
        self._newest: int | None = None
        self._round = 0
        self._unsent = None
        if traffic and app is not None:
            self._unsent = UnsentWatch(project, database, app, traffic)
            traffic.why_unsent[mark] = self._unsent.problem

    def close(self) -> None:
        if self._owns_traffic:
            self._traffic.close()

    def records(self, since: float) -> Records:
        """`since` bounds the first call. Later ones go on from the last."""
        is_first = self._newest is None
        start = since if is_first else 1
        latest_round, requests = self._traffic.requests_after(self._round)
        processors = self._processors()
        moved, before = self._moved()
        self._round = latest_round  # only now, since the database may have failed us
        sent = [
            c
            for c in moved
            if c.sent_time >= start and not (c.id in before and before[c.id].sent_time)
        ]
        over = [
            c
            for c in moved
            if c.id not in self._open and (c.received_time or c.report_deadline) >= start
        ]
        if self._unsent:
            asking = (request for request in requests if request.asks_for(processors))
            self._unsent.add(moved, self._open.values(), asking)
        if is_first and self._mark:
            # Until its first job left, a study had no part in the project's traffic.
            start = max(start, min([time.time() - _RECENT_SECONDS, *(c.sent_time for c in sent)]))
        requests = [request for request in requests if request.time >= start - _REPLY_SECONDS]
        queue = _queue(self._open.values(), ours=bool(self._mark))
        return replace(
            _records(in_flops(requests, self._speed, processors, self._is_ours), sent, over, queue),
            # A job on several cores has more CPU time than elapsed time.
            host_seconds=sum(max(copy.elapsed_time, copy.cpu_time) for copy in over),
            idle_requests=_count_idle(requests, processors),
        )

    def partly_sent(self, quorum: int) -> int:
        """How many of our queued jobs have fewer than `quorum` copies waiting."""
        unsent = Counter(c.unit_name for c in self._open.values() if c.server_state <= UNSENT)
        return sum(len(jobs_in(name)) for name, count in unsent.items() if count < quorum)

    def _moved(self) -> tuple[list[Copy], dict[int, Copy]]:
        """The copies that are new or may have changed, and what was known of them before."""
        database, mark = self._database, self._mark
        newest = copies.newest_id(database)
        states = self._traffic.open_states(database, self._app)
        after = max(newest - _RESULTS_LOOKED_BACK, 0) if self._newest is None else self._newest
        moved = [i for i, copy in self._open.items() if states.get(i) != copy.server_state]
        older = [i for i in states if i <= after] if self._newest is None else []
        found = copies.with_ids(database, moved + older, mark)
        found += copies.between(database, after, newest, self._app, mark)
        self._newest = newest
        before = {i: self._open.pop(i) for i in moved}
        self._open |= {copy.id: copy for copy in found if copy.server_state <= IN_PROGRESS}
        return found, before

    def _processors(self) -> frozenset[str]:
        if self._app is None:
            return PROCESSORS
        classes = copies.plan_classes(self._database, self._app)
        return frozenset().union(*map(processors_of, classes))

    def _is_ours(self, job: SentJob) -> bool:
        if self._mark:
            return self._mark in job.name
        return self._app_name in (None, job.build.app)


def _count_idle(requests: list[Request], processors: frozenset[str]) -> int | None:
    """The requests that left such a processor idle, or None if the log does not say."""
    refused = [request for request in requests if not request.count]
    if refused and not any(request.asked for request in requests):
        return None
    return sum(not processors.isdisjoint(request.idle) for request in refused)


def read_recording(directory: Path, default_speed: float) -> Records:
    """From the table dumps result.tsv and workunit.tsv, and scheduler*.log* in UTC."""
    logs = sorted(directory.glob("scheduler*.log*"))
    if not logs:
        raise InputError(f"{directory} is not a recording: it has no scheduler.log")
    requests = [
        in_flops(RequestParser(UTC).parse(decode(read_bytes(path)).split("\n")), default_speed)
        for path in logs
    ]
    results = read_table(directory / "result.tsv", expect=_RECORDED_COLUMNS)
    units = read_table(directory / "workunit.tsv", expect=["id", "rsc_fpops_est"])
    flops = units.numbers("rsc_fpops_est")
    units.refuse("rsc_fpops_est", ~np.isfinite(flops), "is not a finite number")
    estimates = dict(zip(units.numbers("id"), flops, strict=True))
    times = ("sent_time", "received_time", "report_deadline")
    columns = ((results.times if n in times else results.numbers)(n) for n in _RECORDED_COLUMNS)
    rows = zip(*columns, strict=True)
    found = [Copy(*[*row, estimates[row[1]]]) for row in rows if row[1] in estimates]
    sent = (copy for copy in found if copy.sent_time)
    over = (copy for copy in found if copy.server_state > IN_PROGRESS)
    return _records(Requests.join(requests), sent, over, _queue(found))


def read_project(project: Project, app: str | None, since: float, default_speed: float) -> Records:
    with closing(BoincDatabase(project)) as database:
        app_id = database.app_id(app) if app else None
        with closing(Recorder(project, database, default_speed, app_id)) as recorder:
            return recorder.records(since)


def active_hosts(project: Project) -> Floats:
    """Three rows: the speeds, cores and available fractions of the hosts seen in the last month."""
    with closing(BoincDatabase(project)) as database:
        hosts = database.hosts_seen_since(time.time() - _ACTIVE_SECONDS)
    if not hosts:
        raise InputError("no host has contacted the project in the last 30 days; give --hosts")
    return np.array(hosts, dtype=np.float64).T
