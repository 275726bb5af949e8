"""The assessment's records, from a live project or from a recording of one."""

import logging
import math
import time
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC
from pathlib import Path

import numpy as np

from assessment import Distributed, Queue, Records, Requests, TimeOuts
from boinc_bridge.database import IN_PROGRESS, UNSENT, BoincDatabase, Copy
from boinc_bridge.project import Project
from boinc_bridge.scheduler_log import RequestParser
from boinc_bridge.tail import Tail
from specs import InputError, read_table
from specs.arrays import Floats
from specs.files import read_bytes
from specs.text import decode

_SUCCESS, _NO_REPLY = 1, 4
_LOG_BACKLOG_BYTES = 32 * 2**20
# No index leads to recent results, so a start looks through this many of the newest.
_RESULTS_LOOKED_BACK = 200_000
_ACTIVE_SECONDS = 30 * 86400
_log = logging.getLogger(__name__)


def _records(
    requests: Requests, sent: Iterable[Copy], over: Iterable[Copy], queue: Queue
) -> Records:
    def distributed(copies: Iterable[Copy]) -> Distributed:
        return Distributed.of(
            (
                c.id,
                c.rsc_fpops_est,
                c.cpu_time or math.nan,
                c.sent_time,
                c.received_time or math.nan,
            )
            for c in copies
        )

    over = [copy for copy in over if copy.sent_time]
    # A late report overwrites the outcome "no reply".
    late = {c for c in over if c.outcome == _NO_REPLY or c.received_time > c.report_deadline}
    return Records(
        requests,
        distributed(sent),
        distributed(c for c in over if c.outcome == _SUCCESS and c not in late),
        TimeOuts.of(
            (c.id, c.rsc_fpops_est, c.sent_time, c.report_deadline) for c in over if c in late
        ),
        queue,
    )


def _queue(copies: Iterable[Copy]) -> Queue:
    unsent = [copy for copy in copies if copy.server_state <= UNSENT]
    return Queue(
        len({copy.workunitid for copy in unsent}), sum(copy.rsc_fpops_est for copy in unsent)
    )


class Recorder:
    """Follows the results of one app, or of all, whose names hold `mark`.

    Results do not finish in order of id, and their times have no index. So it keeps the open
    ones, and reads again those that the index on their state shows to have moved.
    """

    def __init__(
        self,
        project: Project,
        database: BoincDatabase,
        default_speed: float,
        app: int | None = None,
        mark: str = "",
    ) -> None:
        self._database, self._app, self._mark = database, app, mark
        self._tail = Tail(project.scheduler_log, _LOG_BACKLOG_BYTES)
        self._parser = RequestParser(default_speed)
        self._open: dict[int, Copy] = {}
        self._newest: int | None = None
        self._log_is_unreadable = False

    def close(self) -> None:
        self._tail.close()

    def records(self, since: float) -> Records:
        """`since` bounds the first call. Later ones go on from the last."""
        database, first = self._database, self._newest is None
        newest = database.newest_result()
        states = database.open_results(self._app)
        after = max(newest - _RESULTS_LOOKED_BACK, 0) if self._newest is None else self._newest
        moved = [i for i, copy in self._open.items() if states.get(i) != copy.server_state]
        older = [i for i in states if i <= after] if first else []
        copies = database.copies(moved + older, self._mark) + database.copies_between(
            after, newest, self._app, self._mark
        )
        self._newest = newest
        before = {i: self._open.pop(i) for i in moved}
        self._open |= {copy.id: copy for copy in copies if copy.server_state <= IN_PROGRESS}
        start = since if first else 1
        sent = (
            c
            for c in copies
            if c.sent_time >= start and not (c.id in before and before[c.id].sent_time)
        )
        over = (
            c
            for c in copies
            if c.id not in self._open and (c.received_time or c.report_deadline) >= start
        )
        requests = self._requests()
        return _records(requests[requests.times >= start], sent, over, _queue(self._open.values()))

    def _requests(self) -> Requests:
        try:
            return self._parser.parse(self._tail.read())
        except OSError as error:
            if not self._log_is_unreadable:
                _log.warning(
                    "cannot read %s (%s); sizing by the database alone",
                    error.filename,
                    error.strerror,
                )
            self._log_is_unreadable = True
            return Requests.of()


def read_recording(directory: Path, default_speed: float) -> Records:
    """From the table dumps result.tsv and workunit.tsv, and scheduler*.log* in UTC."""
    logs = sorted(directory.glob("scheduler*.log*"))
    if not logs:
        raise InputError(f"{directory} is not a recording: it has no scheduler.log")
    requests = [
        RequestParser(default_speed, UTC).parse(decode(read_bytes(path)).split("\n"))
        for path in logs
    ]
    results = read_table(directory / "result.tsv", expect=Copy._fields)
    units = read_table(directory / "workunit.tsv", expect=["id", "rsc_fpops_est"])
    flops = units.numbers("rsc_fpops_est")
    units.refuse("rsc_fpops_est", ~np.isfinite(flops), "is not a finite number")
    estimates = dict(zip(units.numbers("id"), flops, strict=True))
    times = ("sent_time", "received_time", "report_deadline")
    columns = ((results.times if n in times else results.numbers)(n) for n in Copy._fields[:-1])
    rows = zip(*columns, strict=True)
    copies = [Copy._make([*row, estimates[row[1]]]) for row in rows if row[1] in estimates]
    sent = (copy for copy in copies if copy.sent_time)
    over = (copy for copy in copies if copy.server_state > IN_PROGRESS)
    return _records(Requests.join(requests), sent, over, _queue(copies))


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
