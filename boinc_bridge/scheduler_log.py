"""Requests for work, from the scheduler's log at its default or its debug level."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from assessment import Requests

CPU = "CPU"
# As the log names them, each with the words that stand for it in the names of plan classes.
_GPUS = {
    "NVIDIA GPU": "cuda|nvidia",
    "AMD/ATI GPU": r"(?<![a-z])(?:ati|amd)(?![a-z]|64)",
    "Intel GPU": "intel_gpu",
    "Apple GPU": "apple_gpu|metal",
}
PROCESSORS = frozenset([CPU, *_GPUS])
_ANY_GPU_CLASS = re.compile(r"gpu|opencl(?!_cpu)")
_CPU_CLASS = re.compile(r"^$|(?<![a-z])(?:mt|cpu|sse|avx|fma|neon|vbox|docker|nci)")

_LINE = re.compile(
    r"(20\d\d-\d\d-\d\d \d\d:\d\d:\d\d)(?:[.,]\d++)? \[PID=(\d{1,10}) ?\] (.*)", re.ASCII
)
# Most of a log's lines have none of these, and looking for them is quicker than parsing.
_KEY_WORDS = re.compile("Request:|instances|on_frac|ending")
# Hosts choose some of these numbers. A line with an absurd one is passed over.
_NUMBER = r"(\d{1,9}(?:\.\d{1,20})?)"
_ASKED = re.compile(rf"\[send\] ([^:]+): req {_NUMBER} sec, {_NUMBER} instances", re.ASCII)
_AVAILABLE = re.compile(
    rf"\[send\] on_frac {_NUMBER} active_frac {_NUMBER}(?: gpu_active_frac {_NUMBER})?(?!\S)",
    re.ASCII,
)
_BUILD = re.compile(
    rf"\[send\] Sending app_version (\S+) \d+ \d+ (\S*); projected {_NUMBER} GFLOPS", re.ASCII
)
_JOB = re.compile(
    rf"\[send\] \[HOST#\d+\] sending \[RESULT#\d+ (\S*)\] \(est\. dur\. {_NUMBER}s", re.ASCII
)
_REPLY = re.compile(r"Sending reply to \[HOST#\d+\]: (\d{1,6}) results", re.ASCII)
# Further apart than a change to summer time, one of the dates is wrong or the process is another.
_LONGEST_REQUEST_SECONDS = 2 * 3600
# A scheduler that dies leaves a request with no reply.
_MOST_OPEN_REQUESTS = 10_000


@lru_cache(256)
def processors_of(plan_class: str) -> frozenset[str]:
    """What a build runs on, by BOINC's custom for names. With a strange name, it may be any."""
    if gpus := [gpu for gpu, words in _GPUS.items() if re.search(words, plan_class)]:
        return frozenset(gpus)
    if _ANY_GPU_CLASS.search(plan_class):
        return frozenset(_GPUS)
    return frozenset([CPU]) if _CPU_CLASS.search(plan_class) else PROCESSORS


class Build(NamedTuple):
    app: str = ""
    is_for_gpu: bool = False
    speed: float = 0  # as the scheduler projects it for this host, or 0 if that is not known


class SentJob(NamedTuple):
    name: str
    seconds: float  # as estimated, with the time that the host is off
    build: Build


@dataclass(slots=True)
class Request:
    """One call of a host. At the default level, only `time` and `count` are known."""

    time: float
    count: int = 0  # of the jobs in the reply
    asked: dict[str, float] = field(default_factory=dict)  # seconds, by the kind of processor
    idle: tuple[str, ...] = ()  # the kinds of which the host has one with nothing to do
    available: tuple[float, float] = (1, 1)  # the shares of time in which its CPU and GPU work
    jobs: list[SentJob] = field(default_factory=list)
    build: Build = field(default_factory=Build)  # of the latest job

    def asks_for(self, processors: Collection[str]) -> bool:
        """Whether the host wanted work for any of these, for all that the log says."""
        return not self.asked or any(self.asked.get(kind) for kind in processors)


class RequestParser:
    """Turns lines of the log into requests.

    Each request is one process, whose lines may interleave with others' and span reads. The log's
    times name no zone, and are taken to be in `zone`, which by default is this computer's.
    """

    def __init__(self, zone: tzinfo | None = None) -> None:
        self._zone = zone
        self._open: dict[str, Request] = {}

    def parse(self, lines: Iterable[str]) -> list[Request]:
        requests = []
        for text in filter(_KEY_WORDS.search, lines):
            # A crash or a truncation can leave junk before a line.
            if not (line := _LINE.search(" ".join(text.split()))):
                continue
            stamp, pid, message = line.groups()
            if message.startswith("Request: "):
                self._begin(pid, stamp)
            elif (request := self._open.get(pid)) is None:
                continue
            elif reply := _REPLY.match(message):
                del self._open[pid]
                request.count = int(reply[1])
                if abs(self._time(stamp) - request.time) <= _LONGEST_REQUEST_SECONDS:
                    requests.append(request)
            else:
                _add_detail(request, message)
        return requests

    def _begin(self, pid: str, stamp: str) -> None:
        self._open.pop(pid, None)
        self._open[pid] = Request(self._time(stamp))
        if len(self._open) > _MOST_OPEN_REQUESTS:
            del self._open[next(iter(self._open))]

    def _time(self, stamp: str) -> float:
        try:
            return datetime.fromisoformat(stamp).replace(tzinfo=self._zone).timestamp()
        except (ValueError, OverflowError):
            return math.nan


def _add_detail(request: Request, message: str) -> None:
    if job := _JOB.match(message):
        request.jobs.append(SentJob(job[1], float(job[2]), request.build))
    elif build := _BUILD.match(message):
        request.build = Build(build[1], CPU not in processors_of(build[2]), 1e9 * float(build[3]))
    elif (asked := _ASKED.match(message)) and asked[1] in PROCESSORS:
        seconds, idle = float(asked[2]), float(asked[3])
        request.asked[asked[1]] = max(seconds, idle)  # idle cores are a request too
        request.idle += (asked[1],) if idle else ()
    elif shares := _AVAILABLE.match(message):
        on, cpu, gpu = map(float, shares.groups(shares[2]))
        request.available = min(max(on * cpu, 0.1), 1), min(max(on * gpu, 0.1), 1)


def in_flops(
    requests: Iterable[Request],
    default_speed: float,
    processors: Collection[str] = PROCESSORS,
    is_ours: Callable[[SentJob], bool] = lambda job: True,
) -> Requests:
    """The requests as one app sees them: for the processors that it can use, and with its jobs.

    Hosts ask in seconds. Flops are inferred from the speed that the scheduler projects, or from
    `default_speed` if it sent nothing.
    """

    def row(request: Request) -> tuple[float, float, float, float]:
        ours = list(filter(is_ours, request.jobs))
        speeds = {job.build.is_for_gpu: job.build.speed for job in ours}

        def flops(seconds: float, *, on_gpu: bool) -> float:
            return seconds * request.available[on_gpu] * (speeds.get(on_gpu) or default_speed)

        asked = sum(flops(request.asked.get(kind, 0), on_gpu=kind != CPU) for kind in processors)
        assigned = sum(flops(job.seconds, on_gpu=job.build.is_for_gpu) for job in ours)
        return (
            request.time,
            asked if request.asked else math.nan,
            assigned if len(request.jobs) == request.count else math.nan,
            request.count,
        )

    return Requests.of(map(row, requests))
