"""This computer as a fleet: each job is a real process in a directory of its own."""

import logging
import math
import os
import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from assessment import Queue, Records
from generator.batches import Jobs, Outcomes, State
from generator.fleet import Conditions, FleetError, ManagedFleet
from generator.forecasts.loading import with_job_forecasts
from generator.programs.folders import fill, find_program, hint_at_input, locate
from generator.programs.job_files import JOB_FILE, Invocation, invocation
from generator.programs.outputs import UnreadableError, read_output
from generator.programs.processes import Ending, Supervisor
from generator.programs.results import RESULT_SOURCES, ParsedResult, parse_result
from generator.programs.scoring import SCORE, Scorer
from specs import InputError, Spec
from specs.arrays import Ints
from specs.inputs import InputFiles

_STREAMS = ("stdout", "stderr")
_SHELLS_OWN_STATUS = 126  # and those above it: not executable, not found, or a signal
_log = logging.getLogger(__name__)


class _Task(NamedTuple):
    job: int
    call: Callable[[int], Invocation]  # of the worker's slot
    seconds: float
    cores: int
    future: Future[Outcomes]


class LocalFleet(ManagedFleet):
    """Runs jobs in the order that they came, on `workers` cores in all.

    Without a `time_limit` in seconds, a job is stopped at its own bound. With `keep`, each job's
    directory is copied there, under its id.
    """

    name = "local"

    def __init__(
        self, spec: Spec, workers: int, *, time_limit: float | None = None, keep: Path | None = None
    ) -> None:
        if not spec.command:
            raise InputError("the spec has no @command, so there is nothing to run")
        self._inputs, self._time_limit = InputFiles(spec), time_limit
        in_cores = {reference.name for reference in spec.cores.references} if spec.cores else set()
        self._spec = with_job_forecasts(spec, self._inputs.names_used | in_cores)
        self.units = {}
        self._runner = _Runner(self._spec, self.units, keep)
        self._pool, self._workers = ThreadPoolExecutor(workers), workers
        self._supervisors = [Supervisor() for _ in range(workers)]
        self._futures: dict[int, Future[Outcomes]] = {}
        self._flops: dict[int, float] = {}
        self._acknowledged: set[int] = set()
        self._withdrawn_early: set[int] = set()  # before they were resumed
        self._lock = threading.Lock()  # for the two below
        self._waiting: deque[_Task] = deque()
        self._cores_by_slot = [0] * workers

    def close(self) -> None:
        """Stops whatever still runs."""
        with self._lock:
            self._waiting.clear()
        for supervisor in self._supervisors:
            supervisor.stop()
        self._pool.shutdown()
        for supervisor in self._supervisors:
            supervisor.close()

    def submit(self, jobs: Jobs) -> None:
        spec, cores, tasks = self._spec, self._cores(jobs), []
        all_values = spec.job_values(jobs.params, jobs.cases, jobs.seeds, self._inputs.names_used)
        for row, (job, values) in enumerate(zip(jobs.ids.tolist(), all_values, strict=True)):
            if job in self._futures or job in self._acknowledged:
                continue
            self._flops[job] = flops = jobs.expected_flops[row]
            future = self._futures[job] = Future[Outcomes]()
            if job in self._withdrawn_early:
                future.set_result(self._withdrawn(job))
            else:
                call = partial(invocation, spec, self._inputs, values, flops, jobs.quorums[row])
                seconds = self._time_limit or jobs.bound_flops[row] / spec.reference_speed
                tasks.append(_Task(job, call, seconds, cores[row], future))
        with self._lock:
            self._waiting += tasks
            self._start_those_that_fit()

    def collect(self) -> Outcomes:
        batches = [Outcomes.of([], State.OPEN, len(self._spec.metrics))]
        for job, future in self._futures.items():
            if future.cancelled():
                batches.append(self._withdrawn(job))
            elif future.done():
                batches.append(future.result())
        return Outcomes.join(batches)

    def acknowledge(self, ids: Ints) -> None:
        for job in ids.tolist():
            self._futures.pop(job, None)
            self._flops.pop(job, None)
            self._acknowledged.add(job)

    def withdraw(self, ids: Ints) -> None:
        with self._lock:
            for job in ids.tolist():
                if job in self._futures:
                    self._futures[job].cancel()
                else:
                    self._withdrawn_early.add(job)
            self._start_those_that_fit()

    def records(self, since: float) -> Records:
        """Only the queue: the workers are known, so there is nothing to assess."""
        waiting = [job for job, f in self._futures.items() if not f.running() and not f.done()]
        return Records(queue=Queue(len(waiting), sum(self._flops[job] for job in waiting)))

    def conditions(self) -> Conditions:
        return Conditions(capacity=self._workers)

    def wait(self, seconds: float) -> None:
        """Returns when there is something to collect, or after this long."""
        if self._futures:
            wait(self._futures.values(), seconds, FIRST_COMPLETED)
        else:
            time.sleep(seconds)

    def _withdrawn(self, job: int) -> Outcomes:
        return Outcomes.of([job], State.ABANDONED, len(self._spec.metrics), reasons="withdrawn")

    def _cores(self, jobs: Jobs) -> list[int]:
        """A job that is wider than the fleet takes all of it."""
        if not (formula := self._spec.cores):
            return [1] * len(jobs)
        cores = formula.evaluate(self._spec.lookup(jobs.params, jobs.cases), len(jobs))
        # Rounded first, since 0.1 * 30 is a little over 3.
        return [math.ceil(round(c, 6)) for c in np.fmin(np.fmax(cores, 1), self._workers).tolist()]

    def _start_those_that_fit(self) -> None:
        """No job passes another, so narrow ones cannot keep a wide one waiting for ever."""
        while self._waiting:
            task = self._waiting[0]
            fits = sum(self._cores_by_slot) + task.cores <= self._workers
            if not fits and not task.future.cancelled():
                return
            if self._waiting.popleft().future.set_running_or_notify_cancel():
                slot = self._cores_by_slot.index(0)
                self._cores_by_slot[slot] = task.cores
                self._pool.submit(self._work, task, slot)

    def _work(self, task: _Task, slot: int) -> None:
        try:
            call, supervisor = task.call(slot), self._supervisors[slot]
            task.future.set_result(self._runner.run(task.job, call, task.seconds, supervisor))
        except Exception as error:  # noqa: BLE001
            task.future.set_exception(error)
        with self._lock:
            self._cores_by_slot[slot] = 0
            self._start_those_that_fit()


class _Runner:
    """Takes one job from its files to its outcome. Several threads may use it at once.

    A job's root folder holds `job/`, in which it runs, and what it and `@score` printed.
    """

    def __init__(self, spec: Spec, units: dict[str, str], keep: Path | None) -> None:
        if not spec.command[0].fields:
            find_program(spec, spec.command[0].fill({}), "@command")
        self._spec, self._units, self._keep = spec, units, keep
        self._outputs = {*RESULT_SOURCES, *(m.marker.source for m in spec.metrics if m.marker)}
        self._scorer = Scorer(spec, self._outputs) if spec.score else None
        self._last_disk_error = (-math.inf, "")  # when, and what
        if keep:
            try:
                keep.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=keep).close()
            except OSError as error:
                raise InputError(f"cannot keep files in {keep}: {error.strerror}") from error

    def run(self, job: int, call: Invocation, seconds: float, supervisor: Supervisor) -> Outcomes:
        spec = self._spec
        try:
            with supervisor.folder() as root:
                ending = self._execute(call, root, seconds, supervisor)
                times = {"cpu_time": ending.cpu_time, "elapsed": ending.elapsed}
                outcome = Outcomes.of([job], State.SUCCEEDED, len(spec.metrics), **times)
                if ending.code is None:
                    outcome.mark(0, State.FAILED, f"stopped at its time limit of {seconds:.3g} s")
                    outcome.at_least_flops[0] = seconds * spec.reference_speed
                elif ending.disk_error:
                    outcome.mark(0, State.SET_ASIDE, _no_room(ending.disk_error))
                elif ending.code not in spec.success:
                    outcome.mark(0, State.FAILED, self._why_it_failed(call, ending, root))
                else:
                    self._read(outcome, call, root, supervisor)
                if self._keep:
                    _copy_folder(root, self._keep / str(job))
                return outcome
        except OSError as error:
            raise FleetError(f"cannot prepare or read job {job}: {error}") from error

    def _execute(
        self, call: Invocation, root: Path, seconds: float, supervisor: Supervisor
    ) -> Ending:
        files: dict[str, Path | bytes] = {JOB_FILE: call.job_file, **call.files}
        words, copies = locate(self._spec, call.words, "@command", {*files, *self._outputs})
        fill(root / "job", {**files, **copies})
        streams = {name: root / name for name in _STREAMS}
        if call.stdin is not None:
            streams["stdin"] = root / "stdin"
            streams["stdin"].write_bytes(call.stdin)
        started = time.monotonic()
        ending = supervisor.run(words, root / "job", seconds, **streams)
        # A job that fills the disk harms those beside it, and there is room again when they end.
        if ending.disk_error:
            self._last_disk_error = (time.monotonic(), ending.disk_error)
        when, error = self._last_disk_error
        return ending._replace(disk_error=error) if when >= started else ending

    def _read(
        self, outcome: Outcomes, call: Invocation, root: Path, supervisor: Supervisor
    ) -> None:
        try:
            if self._scorer:
                for name in _STREAMS:
                    if not os.path.lexists(root / "job" / name):
                        fill(root / "job", {name: root / name})
                self._scorer.score(supervisor, call.score, root / "job")
            outcome.metrics[0], outcome.echoes[0] = self._parse(root, self._units)
        except UnreadableError as error:
            outcome.mark(0, State.SET_ASIDE, str(error))

    def _parse(self, root: Path, units: dict[str, str]) -> ParsedResult:
        scored = (SCORE,) if self._scorer else ()

        def path(name: str) -> Path:
            return root / name if name in (*scored, *_STREAMS) else root / "job" / name

        return parse_result(
            self._spec,
            lambda name: read_output(path(name)),
            (*scored, *RESULT_SOURCES),
            sizes=lambda name: path(name).stat().st_size if path(name).is_file() else None,
            units=units,
        )

    def _why_it_failed(self, call: Invocation, ending: Ending, root: Path) -> str:
        cause, code = ending.cause(root / "stderr"), ending.code or 0
        if hint := hint_at_input(self._spec, call.words, root / "job", cause):
            return cause + hint
        if not 0 <= code < _SHELLS_OWN_STATUS or not self._may_have_succeeded(root):
            return cause
        statuses = " ".join(map(str, sorted({*self._spec.success, code})))
        return f"{cause}; if that is a success, write: @success exit {statuses}"

    def _may_have_succeeded(self, root: Path) -> bool:
        """Whether it gave its metrics, or at least made no complaint."""
        try:
            self._parse(root, {})
        except UnreadableError:
            return not (root / "stderr").stat().st_size
        return True


def _no_room(error: str) -> str:
    return (
        f"its output may be cut short, since {tempfile.gettempdir()} was full while it ran "
        f"({error}); make room there, or set TMPDIR"
    )


def _copy_folder(source: Path, target: Path) -> None:
    """Leaves out pipes and sockets. A failure costs the copy, and not the job's result."""

    def copy(file: str, to: str) -> None:
        if os.path.isfile(file):
            shutil.copy2(file, to)

    try:
        shutil.copytree(source, target, symlinks=True, copy_function=copy, dirs_exist_ok=True)
    except OSError as error:
        _log.warning("cannot keep all of the files in %s: %.300s", target, error)
