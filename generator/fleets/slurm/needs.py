"""The time and the memory to ask for, learned from what earlier jobs used on this cluster."""

import json
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from generator.batches import NO_HOST, Jobs
from generator.lengths.builds import NO_BUILD
from generator.lengths.length import LengthModel
from generator.programs.program import Task
from specs import InputError, Spec
from specs.arrays import Floats
from specs.limits import MB

# Requests are rounded up to these steps, so that many jobs share an array.
_TIME_STEPS_A_DOUBLING, _MEMORY_STEPS_A_DOUBLING = 8, 2
# The upper length is passed by 1 job in 20. This much of its lead over the mean is added.
_TAIL = 0.3
_START_SECONDS = 20
_MEMORY_MARGIN, _WORKER_BYTES, _FIRST_BYTES_A_CORE = 1.3, 100 * MB, 1024 * MB
_RESULTS_TO_STAND_ALONE, _EARLY_MARGIN = 20, 1.5
_NEIGHBOURS = 8
_CASE, _SECONDS, _BYTES, _IS_CUT_SHORT = range(-4, 0)  # the columns after the parameters
_REMEMBERED, _MODEL_BYTES = 5000, 16 * MB


class Need(NamedTuple):
    cores: int
    seconds: float
    bytes: float

    def rounded(self) -> "Need":
        """As it is asked for: whole minutes, with time to start."""
        minutes = _step_up((self.seconds + _START_SECONDS) / 60, _TIME_STEPS_A_DOUBLING)
        megabytes = _step_up(self.bytes / MB, _MEMORY_STEPS_A_DOUBLING)
        return Need(self.cores, 60 * minutes, MB * megabytes)


NOTHING = Need(1, 0, 0)


class Request(NamedTuple):
    task: Task
    need: Need
    expected_seconds: float  # infinite for a job that must run alone


class Use(NamedTuple):
    """What one job took. NaN is unknown, and a job that was cut short needed at least this."""

    seconds: float = math.nan
    bytes: float = math.nan
    is_cut_short: bool = False


class Needs:
    """Learns each setting's time and memory, and says what to ask Slurm for.

    It has its own model of time, since the study's is of CPU time and Slurm counts by the clock.
    `file` keeps the uses, a line each.
    """

    def __init__(self, spec: Spec, file: Path) -> None:
        self._spec, self._file = spec, file
        self._time, self._memory = (LengthModel(spec, _MODEL_BYTES) for _ in range(2))
        self._news: list[list[float]] = []  # rows of parameters, the case and a `Use`
        self._timed = np.empty((0, len(spec.space) - _CASE))  # the latest of those
        if file.exists():
            with file.open() as lines:
                for line in deque(lines, _REMEMBERED):
                    # A crash may have cut the line, or an edit may have changed the parameters.
                    with suppress(ValueError, KeyError, InputError):
                        setting, *rest = json.loads(line)
                        self._news.append([*spec.space.row(setting), *rest])

    def learn(self, job: Jobs, use: Use) -> None:
        params, case = job.params[0], int(job.cases[0])
        with self._file.open("a") as lines:
            print(json.dumps([self._spec.space.describe(params), case, *use]), file=lines)
        self._news.append([*params, case, *use])

    def requests(self, tasks: Sequence[Task], least: Mapping[int, Need]) -> Iterator[Request]:
        """`least` is for the jobs that have had too little before."""
        self._catch_up()
        jobs = Jobs.join([task.row for task in tasks])
        sizes = *self._seconds(jobs), self._bytes(jobs, [task.cores for task in tasks])
        for task, (expected, safe, size) in zip(tasks, np.transpose(sizes).tolist(), strict=True):
            floor = least.get(task.job, NOTHING)
            seconds = max(min(safe, task.seconds), floor.seconds)
            need = Need(task.cores, seconds, max(size, floor.bytes))
            yield Request(task, need, math.inf if task.job in least else min(expected, seconds))

    def _seconds(self, jobs: Jobs) -> tuple[Floats, Floats]:
        """Those that each is expected to take, and those that will nearly always do."""
        expected, upper = self._time.predict(jobs.params, jobs.cases)
        nearby = expected * self._worst_nearby(jobs)
        if self._time.count >= _RESULTS_TO_STAND_ALONE:
            return expected, np.fmax(upper * (upper / expected) ** _TAIL, nearby)
        # The study may know more, from `@predict` or from another fleet.
        study = np.array([jobs.expected_flops, jobs.upper_flops]) / self._spec.reference_speed
        return np.fmax(expected, study[0]), np.fmax(_EARLY_MARGIN * nearby, study[1])

    def _worst_nearby(self, jobs: Jobs) -> Floats:
        """For each job, the highest ratio of actual to expected time among the nearest past jobs.

        The model smooths over a sudden rise in time, and this ratio makes up for that.
        """
        if not len(timed := self._timed):
            return np.full(len(jobs), np.nan)
        to_unit, count = self._spec.space.to_unit, min(_NEIGHBOURS, len(timed))
        tree = scipy.spatial.KDTree(to_unit(timed[:, :_CASE]))
        near = timed[tree.query(to_unit(jobs.params), count)[1].ravel()]
        expected = self._time.predict(near[:, :_CASE], near[:, _CASE].astype(np.int64))[0]
        # One that was cut short is running again with twice the time.
        seconds = near[:, _SECONDS] * (1 + near[:, _IS_CUT_SHORT])
        worst: Floats = (seconds / expected).reshape(len(jobs), count).max(axis=1)
        return worst

    def _bytes(self, jobs: Jobs, cores: Sequence[int]) -> Floats:
        spec = self._spec
        expected, upper = self._memory.predict(jobs.params, jobs.cases)
        if self._memory.count < _RESULTS_TO_STAND_ALONE:  # its doubt would ask for whole nodes
            upper = np.minimum(upper, _EARLY_MARGIN * expected)
        first = _FIRST_BYTES_A_CORE * np.array(cores)
        learned = np.where(upper > 0, _MEMORY_MARGIN * upper + _WORKER_BYTES, first)
        if not spec.memory:
            return learned
        given = spec.memory.evaluate(spec.lookup(jobs.params, jobs.cases), len(jobs))
        return np.where(np.isfinite(given) & (given > 0), given, learned)

    def _catch_up(self) -> None:
        if not self._news:
            return
        spec, rows, self._news = self._spec, np.array(self._news), []
        is_known = rows[:, _CASE] < len(spec.cases or ())
        rows = rows[is_known & spec.space.contains(rows[:, :_CASE])]
        self._timed = np.vstack([self._timed, rows[rows[:, _SECONDS] > 0]])[-_REMEMBERED:]
        for model, column in (self._time, _SECONDS), (self._memory, _BYTES):
            if len(known := rows[rows[:, column] > 0]):
                settings = known[:, :_CASE], known[:, _CASE].astype(np.int64)
                nobody = np.full(len(known), NO_BUILD), np.full(len(known), NO_HOST)
                model.learn(*settings, known[:, column], known[:, _IS_CUT_SHORT] > 0, *nobody)


def bundled(
    requests: Iterable[Request], most: int, seconds: float, limit: float
) -> list[list[Request]]:
    """Jobs to run one after another, for about `seconds` in all, and never asking past `limit`."""
    bundles: list[list[Request]] = []
    expected = asked = math.inf
    for request in sorted(requests, key=lambda each: (each.need.cores, each.expected_seconds)):
        expected, asked = expected + request.expected_seconds, asked + request.need.seconds
        fits = expected < seconds and asked < limit and len(bundles[-1]) < most
        if fits and bundles[-1][0].need.cores == request.need.cores:
            bundles[-1].append(request)
        else:
            bundles.append([request])
            expected, asked = request.expected_seconds, request.need.seconds
    return bundles


def total(bundle: Sequence[Request]) -> Need:
    cores, seconds, sizes = zip(*(request.need for request in bundle), strict=True)
    return Need(max(cores), sum(seconds), max(sizes))


def _step_up(value: float, steps_a_doubling: int) -> int:
    steps = math.ceil(round(steps_a_doubling * math.log2(max(value, 1)), 9))
    return max(math.ceil(value), math.floor(2 ** (steps / steps_a_doubling)))
