"""Requests for work, from the scheduler's log at its default or its debug level."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import BinaryIO

from assessment import Requests

_LINE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.\d+)? \[PID=(\d+) *\] +(.*)")
_NUMBER = r"(\d+(?:\.\d+)?)"
_MESSAGE = re.compile(
    r"(?P<request>Request: )"
    rf"|\[send\] (?P<asked>CPU: req {_NUMBER} sec, {_NUMBER} instances)"
    rf"|\[send\] (?P<available>on_frac {_NUMBER} active_frac {_NUMBER})"
    rf"|\[send\] (?P<speed>Sending app_version .* projected {_NUMBER} GFLOPS)"
    rf"|\[send\] (?P<job>\[HOST#\d+\] sending \[RESULT#.*\(est\. dur\. {_NUMBER}s)"
    r"|(?P<reply>Sending reply to \[HOST#\d+\]: (\d+) results)"
)
# A scheduler that dies leaves a request with no reply.
_MOST_OPEN_REQUESTS = 10_000
_MOST_BYTES_PER_READ = 64 * 2**20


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
            line = _LINE.match(text)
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
                request.speed = 1e9 * numbers[0]
            elif kind == "job":
                request.seconds_sent += numbers[0]
                request.jobs_sized += 1
            else:
                rows.append(_row(self._open.pop(pid), jobs=numbers[0]))
        return Requests.of(rows)

    def _begin(self, pid: str, stamp: str) -> None:
        self._open.pop(pid, None)
        try:
            time = datetime.fromisoformat(stamp).replace(tzinfo=self._zone).timestamp()
        except (ValueError, OverflowError):
            return
        self._open[pid] = _Request(time, self._default_speed)
        if len(self._open) > _MOST_OPEN_REQUESTS:
            del self._open[next(iter(self._open))]


def _row(request: _Request, jobs: float) -> tuple[float, float, float, float]:
    flops_per_second = request.speed * request.available
    assigned = request.seconds_sent * flops_per_second if request.jobs_sized == jobs else math.nan
    return request.time, request.seconds * flops_per_second, assigned, jobs


class Tail:
    """Follows a log as it grows, is renamed and replaced, or is truncated.

    It starts `backlog` bytes from the end.
    """

    def __init__(self, path: Path, backlog: int) -> None:
        self._path, self._backlog = path, backlog
        self._file: BinaryIO | None = None
        self._head = self._partial = b""

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def read(self) -> list[str]:
        """The whole lines that are new. A log that is not there yet has none."""
        data = self._read_open_file()
        try:
            current = self._path.stat()
        except FileNotFoundError:
            current = None
        if current and not (
            self._file and os.path.samestat(current, os.fstat(self._file.fileno()))
        ):
            data += self._open(current.st_size)
        self._backlog = _MOST_BYTES_PER_READ  # a later file is new, so all of it is wanted
        *lines, self._partial = (self._partial + data).split(b"\n")
        self._partial = self._partial[-4096:]
        return [line.decode(errors="replace") for line in lines]

    def _open(self, size: int) -> bytes:
        self.close()
        self._file, self._head = self._path.open("rb", buffering=0), b""
        self._file.seek(max(size - self._backlog, 0))
        return b"\n" + self._read_open_file()

    def _read_open_file(self) -> bytes:
        if not self._file:
            return b""
        # A truncated log may already have grown past our place, but it begins differently.
        head = os.pread(self._file.fileno(), 64, 0)
        restarted = (
            not head.startswith(self._head)
            or os.fstat(self._file.fileno()).st_size < self._file.tell()
        )
        self._head = head
        if restarted:
            self._file.seek(0)
        return b"\n" * restarted + self._file.read(_MOST_BYTES_PER_READ)
