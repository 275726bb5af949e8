"""This computer as a fleet: each job is a real process in a directory of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from assessment import Queue, Records
from generator.batches import Jobs, Outcomes, State
from generator.fleet import Conditions, FleetError, ManagedFleet
from generator.forecasts.loading import with_job_forecasts
from generator.programs.job_files import JOB_FILE, Invocation, invocations
from generator.programs.outputs import UnreadableError, read_output
from generator.programs.results import parse_result
from specs import InputError, Spec
from specs.arrays import Ints
from specs.inputs import InputFiles

RESULT_SOURCES = ("out", "stdout", "stderr")
_SCRIPTS = (".py", ".sh", ".r", ".jl", ".pl", ".rb", ".js", ".m", ".jar")


class LocalFleet(ManagedFleet):
    """Runs `workers` jobs at a time.

    Without a `time_limit` in seconds, a job is stopped at its own bound. With `keep`, each job's
    directory is copied there, under its id.
    """

    name = "local"

    def __init__(
        self, spec: Spec, workers: int, *, time_limit: float | None = None, keep: Path | None = None
    ) -> None:
        if not spec.command:
            raise InputError("the spec has no @command, so there is nothing to run")
        self._inputs, self._time_limit, self._keep = InputFiles(spec), time_limit, keep
        self._spec = with_job_forecasts(spec, self._inputs.names_used)
        if not spec.command[0].fields:
            self._find_program(spec.command[0].fill({}))
        self._pool, self._workers = ThreadPoolExecutor(workers), workers
        self._futures: dict[int, Future[Outcomes]] = {}
        self._flops: dict[int, float] = {}
        self._acknowledged: set[int] = set()
        self._withdrawn_early: set[int] = set()  # before they were resumed
        self._running: set[int] = set()
        self._closed = False
        self._lock = threading.Lock()
        self.units = {}

    def close(self) -> None:
        """Stops whatever still runs."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            for pid in self._running:
                _kill_group(pid)
        self._pool.shutdown()

    def submit(self, jobs: Jobs) -> None:
        calls = invocations(self._spec, self._inputs, jobs)
        for row, (job, call) in enumerate(zip(jobs.ids.tolist(), calls, strict=True)):
            if job in self._futures or job in self._acknowledged:
                continue
            self._flops[job] = jobs.expected_flops[row]
            if job in self._withdrawn_early:
                self._futures[job] = Future()
                self._futures[job].set_result(self._withdrawn(job))
            else:
                limit = jobs.bound_flops[row] / self._spec.reference_speed
                seconds = min(self._time_limit or limit, threading.TIMEOUT_MAX)
                self._futures[job] = self._pool.submit(self._run, job, call, seconds)

    def collect(self) -> Outcomes:
        batches = [self._outcome([], State.OPEN)]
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
        for job in ids.tolist():
            if job in self._futures:
                self._futures[job].cancel()
            else:
                self._withdrawn_early.add(job)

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

    def _outcome(self, ids: list[int], state: State, **known: object) -> Outcomes:
        return Outcomes.of(ids, state, len(self._spec.metrics), **known)

    def _withdrawn(self, job: int) -> Outcomes:
        return self._outcome([job], State.ABANDONED, reasons="withdrawn")

    def _find_program(self, word: str) -> str:
        beside = self._spec.directory / word
        if found := shutil.which(beside.absolute()) or ("/" not in word and shutil.which(word)):
            return os.path.abspath(found)
        if beside.is_file():
            raise InputError(f"{beside} is not executable: chmod +x it, or name its interpreter")
        place = "" if "/" in word else " or on PATH"
        raise InputError(f"the program '{word}' of @command is not at {beside}{place}")

    def _run(self, job: int, call: Invocation, seconds: float) -> Outcomes:
        try:
            with tempfile.TemporaryDirectory(prefix="kotree-", ignore_cleanup_errors=True) as name:
                root = Path(name)
                (root / "stdin").write_bytes(call.stdin or b"")
                outcome = self._execute(job, self._prepare(call, root / "job"), root, seconds)
                if self._keep:
                    shutil.copytree(root, self._keep / str(job), symlinks=True, dirs_exist_ok=True)
                return outcome
        except OSError as error:
            raise FleetError(f"cannot prepare or read job {job}: {error}") from error

    def _prepare(self, call: Invocation, directory: Path) -> list[str]:
        """Fills the job's directory, and returns the command to run there."""
        files: dict[str, Path | bytes] = {JOB_FILE: call.job_file, **call.files}
        outputs = {*RESULT_SOURCES, *(m.marker.source for m in self._spec.metrics if m.marker)}
        words = [self._find_program(call.words[0]), *call.words[1:]]
        for position, word in enumerate(words[1:], start=1):
            beside, name = self._spec.directory / word, os.path.normpath(word)
            if os.path.isabs(word) or name in files or name in outputs:
                continue
            if not os.path.isfile(beside):  # Path.is_file raises on an overlong word
                continue
            # A script runs where it is, among the modules that it imports. Other files are
            # copied, so that a job which writes to one harms neither the user nor other jobs.
            if beside.suffix.lower() in _SCRIPTS or name.startswith(".."):
                words[position] = str(beside.absolute())
            else:
                files[name] = beside
        for name, content in files.items():
            target = directory / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copy(content, target)
            else:
                target.write_bytes(content)
        return words

    def _execute(self, job: int, words: list[str], root: Path, seconds: float) -> Outcomes:
        started = time.monotonic()
        process = self._start(words, root)
        timer = threading.Timer(seconds, _kill_group, [process.pid])
        timer.start()
        # Until the process is reaped, its id cannot pass to a stranger that we might then kill.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        elapsed = time.monotonic() - started
        timer.cancel()
        timer.join()
        with self._lock:
            _kill_group(process.pid)
            self._running.remove(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        cpu_time = usage.ru_utime + usage.ru_stime
        outcome = self._outcome([job], State.SUCCEEDED, cpu_time=cpu_time, elapsed=elapsed)
        if process.returncode == -signal.SIGKILL and elapsed >= seconds:
            outcome.mark(0, State.FAILED, f"stopped at its time limit of {seconds:.3g} s")
            outcome.at_least_flops[0] = seconds * self._spec.reference_speed
        elif process.returncode not in self._spec.success:
            outcome.mark(0, State.FAILED, _why_it_failed(process.returncode, root))
        else:
            self._read(outcome, root)
        return outcome

    def _start(self, words: list[str], root: Path) -> subprocess.Popen[bytes]:
        with (
            (root / "stdin").open("rb") as given,
            (root / "stdout").open("wb") as out,
            (root / "stderr").open("wb") as err,
            self._lock,
        ):
            if self._closed:
                raise FleetError("the fleet is closed")
            try:
                process = subprocess.Popen(
                    words,
                    cwd=root / "job",
                    stdin=given,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,
                )
            except OSError as error:
                raise InputError(
                    f"cannot start {words[0]}: {error.strerror}; if it is a script, "
                    "check its #! line"
                ) from error
            self._running.add(process.pid)
        return process

    def _read(self, outcome: Outcomes, root: Path) -> None:
        def path(name: str) -> Path:
            return root / name if name in ("stdout", "stderr") else root / "job" / name

        try:
            outcome.metrics[0], outcome.echoes[0] = parse_result(
                self._spec,
                lambda name: read_output(path(name)),
                RESULT_SOURCES,
                sizes=lambda name: path(name).stat().st_size if path(name).is_file() else None,
                units=self.units,
            )
        except UnreadableError as error:
            outcome.mark(0, State.SET_ASIDE, str(error))


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _why_it_failed(code: int, root: Path) -> str:
    cause = f"exit status {code}" if code >= 0 else f"killed: {signal.strsignal(-code)}"
    lines = (read_output(root / "stderr") or "").strip().splitlines()
    return f"{cause}: {lines[-1][:200]!r}" if lines else cause
