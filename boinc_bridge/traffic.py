"""What all the studies of one daemon need to know of their project, read once for all of them."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from boinc_bridge import copies
from boinc_bridge.connection import Connection
from boinc_bridge.project import Project
from boinc_bridge.scheduler_log import Request, RequestParser
from boinc_bridge.tail import Tail

_BACKLOG_BYTES = 32 * 2**20
# A study that is held up for longer than this misses some requests.
_KEPT_SECONDS = 300
# Time zones are multiples of this apart.
_ZONE_STEP, _MOST_ZONES_APART, _MOST_DELAY = 900, 26 * 3600, 120
_log = logging.getLogger(__name__)


class _Log:
    """One scheduler's log. Its times are local to that host, whose zone may not be ours."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._tail, self._parser = Tail(path, _BACKLOG_BYTES), RequestParser()
        self._shift = 0.0
        self._is_unreadable = False

    def close(self) -> None:
        self._tail.close()

    def read(self) -> list[Request]:
        try:
            requests = self._parser.parse(self._tail.read())
        except OSError as error:
            if not self._is_unreadable:
                _log.warning(
                    "cannot read %s (%s); sizing by the database alone", self._path, error.strerror
                )
            self._is_unreadable = True
            return []
        if requests:
            # The file was last written at about the time that its last request names.
            apart = self._tail.modified - requests[-1].time
            zones = _ZONE_STEP * round(apart / _ZONE_STEP)
            if abs(apart - zones) <= _MOST_DELAY and abs(zones) <= _MOST_ZONES_APART:
                self._shift = zones
        for request in requests:
            request.time += self._shift
        return requests


class Traffic:
    """Reads the project in rounds. A round ends when a reader comes for the second time."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._logs: dict[Path, _Log] = {}
        self._round = 0
        self._requests: deque[tuple[int, float, list[Request]]] = deque()  # by round, and when read
        self._states: dict[int | None, dict[int, int]] = {}  # of this round, by app
        self.last_sent: dict[int, float] = {}  # when a job of any reader last left, by app
        # By each study's mark: why its jobs stay unsent, given how many wait, and the time.
        self.why_unsent: dict[str, Callable[[int, float], str | None]] = {}

    def close(self) -> None:
        for log in self._logs.values():
            log.close()

    def requests_after(self, last_round: int) -> tuple[int, list[Request]]:
        """The present round, and the requests since that one. A new reader's last round is 0."""
        if last_round == self._round:
            self._begin_round()
        news = (requests for number, _, requests in self._requests if number > last_round)
        return self._round, [request for requests in news for request in requests]

    def open_states(self, database: Connection, app: int | None) -> dict[int, int]:
        """The state of each copy that was unsent or in progress in this round."""
        if app not in self._states:
            self._states[app] = copies.open_states(database, app)
        return self._states[app]

    def note_sent(self, app: int, when: float) -> None:
        self.last_sent[app] = max(when, self.last_sent.get(app, -math.inf))

    def _begin_round(self) -> None:
        self._round, self._states, now = self._round + 1, {}, time.monotonic()
        while self._requests and self._requests[0][1] < now - _KEPT_SECONDS:
            self._requests.popleft()
        for path in self._project.scheduler_logs:
            if path not in self._logs:
                self._logs[path] = _Log(path)
        requests = [request for log in self._logs.values() for request in log.read()]
        self._requests.append((self._round, now, requests))
