"""Requests for work, from the scheduler's log at its default or its debug level."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, tzinfo

from assessment import Requests

_LINE = re.compile(
    r"(20\d\d-\d\d-\d\d \d\d:\d\d:\d\d)(?:[.,]\d++)? \[PID=(\d{1,10}) ?\] (.*)", re.ASCII
)
# Hosts choose some of these numbers. A line with an absurd one is passed over.
_NUMBER = r"(\d{1,9}(?:\.\d{1,20})?)"
_MESSAGE = re.compile(
    r"(?P<request>Request: )"
    rf"|\[send\] (?P<asked>CPU: req {_NUMBER} sec, {_NUMBER} instances)"
    rf"|\[send\] (?P<available>on_frac {_NUMBER} active_frac {_NUMBER}(?!\S))"
    rf"|\[send\] (?P<speed>Sending app_version .* projected {_NUMBER} GFLOPS)"
    rf"|\[send\] (?P<job>\[HOST#\d+\] sending \[RESULT#.*\(est\. dur\. {_NUMBER}s)"
    r"|(?P<reply>Sending reply to \[HOST#\d+\]: (\d{1,6}) results)",
    re.ASCII,
)
# Further apart than a change to summer time, one of the dates is wrong or the process is another.
_LONGEST_REQUEST_SECONDS = 2 * 3600
# A scheduler that dies leaves a request with no reply.
_MOST_OPEN_REQUESTS = 10_000


@dataclass
class _Request:
    time: float
    speed: float
    seconds: float = math.nan
    available: float = 1.0
    seconds_sent: float = 0.0
    jobs_sized: int = 0


class RequestParser:
    """Each request is one process, whose lines may interleave with others' and span reads.

    Hosts ask in seconds. Flops are inferred from the speed that the scheduler projects, or from
    `default_speed` if it sent nothing. Times have no zone: `zone` None means this computer's.
    """

    def __init__(self, default_speed: float, zone: tzinfo | None = None) -> None:
        self._default_speed, self._zone = default_speed, zone
        self._open: dict[str, _Request] = {}

    def parse(self, lines: Iterable[str]) -> Requests:
        rows = []
        for text in lines:
            # A crash or a truncation can leave junk before a line.
            line = _LINE.search(" ".join(text.split()))
            message = line and _MESSAGE.match(line[3])
            if not line or not message:
                continue
            pid, kind = line[2], message.lastgroup
            numbers = [float(group) for group in message.groups() if group and group[0].isdigit()]
            if kind == "request":
                self._begin(pid, line[1])
            elif (request := self._open.get(pid)) is None:
                continue
            elif kind == "asked":
                request.seconds = max(numbers)  # idle cores are a request too
            elif kind == "available":
                request.available = min(max(math.prod(numbers), 0.1), 1)
            elif kind == "speed":
                request.speed = 1e9 * numbers[0] or request.speed
            elif kind == "job":
                request.seconds_sent += numbers[0]
                request.jobs_sized += 1
            else:
                del self._open[pid]
                if abs(self._time(line[1]) - request.time) <= _LONGEST_REQUEST_SECONDS:
                    rows.append(_row(request, jobs=numbers[0]))
        return Requests.of(rows)

    def _begin(self, pid: str, stamp: str) -> None:
        self._open.pop(pid, None)
        self._open[pid] = _Request(self._time(stamp), self._default_speed)
        if len(self._open) > _MOST_OPEN_REQUESTS:
            del self._open[next(iter(self._open))]

    def _time(self, stamp: str) -> float:
        try:
            return datetime.fromisoformat(stamp).replace(tzinfo=self._zone).timestamp()
        except (ValueError, OverflowError):
            return math.nan


def _row(request: _Request, jobs: float) -> tuple[float, float, float, float]:
    flops_per_second = request.speed * request.available
    assigned = request.seconds_sent * flops_per_second if request.jobs_sized == jobs else math.nan
    return request.time, request.seconds * flops_per_second, assigned, jobs
