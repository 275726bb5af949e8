"""What Slurm and Dask share: `worker.py` runs a job elsewhere, and its outputs are read here."""

import io
import json
import logging
import os
import queue
import threading
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from generator.batches import Jobs, Outcomes, State
from generator.fleet import FleetError
from generator.fleets.base import ProgramFleet
from generator.programs.outputs import MAX_OUTPUT_BYTES
from generator.programs.processes import Ending, Supervisor
from generator.programs.program import Program, Task, no_room
from generator.programs.worker import REPORT, Order, Report
from specs.spec import SLOT

MOST_LOSSES = 3  # of one job, for causes that may be its own
_READERS = 4
_log = logging.getLogger(__name__)


class RemoteFleet(ProgramFleet):
    """A subclass sends the jobs in `_out`, and ends each with `_read_later` or `_give_up`."""

    def __init__(self, program: Program) -> None:
        super().__init__(program, _READERS)
        self._wanted = _wanted_back(program)
        self._out: dict[int, Task] = {}
        self._started: set[int] = set()
        self._news = threading.Event()
        self._said: set[str] = set()
        self._idle_supervisors = queue.SimpleQueue[Supervisor]()
        for supervisor in self._supervisors:
            self._idle_supervisors.put(supervisor)
        if SLOT in program.inputs.names_used and not program.spec.declares(SLOT):
            _log.warning("{slot} is 0 for every job on a cluster, which hands out devices itself")

    def resume(self, jobs: Jobs) -> None:
        for task in self._new_tasks(jobs):
            self._out.setdefault(task.job, task)

    def wait(self, seconds: float) -> None:
        self._news.wait(seconds)
        self._news.clear()

    def _unstarted(self) -> list[Task]:
        return [task for job, task in self._out.items() if job not in self._started]

    def _collected(self) -> Outcomes:
        """The outcomes that are ready. For one that could not be read, it raises `_Unread`."""
        batches = [Outcomes.of([], State.OPEN, len(self._program.spec.metrics))]
        for job, future in list(self._outcomes.items()):
            if future.done():
                if isinstance(error := future.exception(), _Unread):
                    self._out[job] = error.task
                    del self._outcomes[job]
                batches.append(future.result())
        return Outcomes.join(batches)

    def _order(
        self, task: Task, words: list[str], files: Mapping[str, str | bytes], stdin: bytes | None
    ) -> dict[str, Any]:
        order = Order(task.job, words, dict(files), [], stdin, task.seconds, *self._wanted)
        return order._asdict()

    def _settle(self, job: int, outcome: Outcomes | Future[Outcomes]) -> None:
        if isinstance(outcome, Outcomes):
            ready, outcome = outcome, Future()
            outcome.set_result(ready)
        del self._out[job]
        self._started.discard(job)
        self._unwanted.discard(job)
        self._outcomes[job] = outcome
        outcome.add_done_callback(lambda _: self._news.set())

    def _give_up(self, job: int, state: State, reason: str) -> None:
        self._settle(job, self._program.without_result(job, state, reason))

    def _read_later(self, job: int, packed: Path | bytes, report: Report) -> None:
        """Reads a job's zip file in another thread, since `@score` may take minutes."""
        self._settle(job, self._pool.submit(self._read, self._out[job], packed, report))

    def _read(self, task: Task, packed: Path | bytes, report: Report) -> Outcomes:
        program, supervisor = self._program, self._idle_supervisors.get()
        try:
            if report.problem:
                cause = f"cannot start on {report.host}: {report.problem}"
                return program.without_result(task.job, State.SET_ASIDE, cause)
            disk = f"the temporary disk of {report.host}"
            cause = report.disk_error and no_room(disk, report.disk_error)
            ending = Ending(report.code, report.cpu_time, report.elapsed, cause)
            with supervisor.folder() as root:
                _unpack(packed, report, root)
                return program.outcome(task, task.call(0), ending, root, supervisor)
        except (OSError, FleetError) as error:
            raise _Unread(task, error) from error
        finally:
            self._idle_supervisors.put(supervisor)

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            _log.warning("%s", message)


class _Unread(FleetError):
    """A result cannot be read just now. Its job is out again, so that it is tried later."""

    def __init__(self, task: Task, cause: Exception) -> None:
        super().__init__(f"cannot read the outputs of job {task.job}: {cause}")
        self.task = task


@cache
def worker_archive() -> bytes:
    """`worker.py` and what it imports, as a file that Python can run."""
    here, packed = resources.files("generator.programs"), io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", (here / "worker.py").read_bytes())
        archive.writestr("generator/programs/supervisor.py", (here / "supervisor.py").read_bytes())
        for package in ("generator", "generator/programs"):
            archive.writestr(f"{package}/__init__.py", "")
    return packed.getvalue()


def _wanted_back(program: Program) -> tuple[list[str] | None, list[str], int]:
    """The `outputs`, `sized` and `end_bytes` of every `Order`."""
    markers = [metric.marker for metric in program.spec.metrics if metric.marker]
    sized = {marker.source for marker in markers if marker.kind == "size"}
    read = program.outputs - sized | {m.source for m in markers if m.kind != "size"}
    return None if program.needs_whole_folder else sorted(read), sorted(sized), MAX_OUTPUT_BYTES + 1


def report_in(packed: Path | bytes) -> Report:
    with _opened(packed) as archive:
        return Report(**json.loads(archive.read(REPORT)))


def _opened(packed: Path | bytes) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO(packed) if isinstance(packed, bytes) else packed)


def _unpack(packed: Path | bytes, report: Report, root: Path) -> None:
    """A file that was not sent becomes a hole of its size."""
    (root / "job").mkdir()
    with _opened(packed) as archive:
        archive.extractall(root, set(archive.namelist()) - {REPORT})
    for path, size in _unsent(report, root / "job"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.truncate(path, size)


def _unsent(report: Report, folder: Path) -> Iterator[tuple[Path, int]]:
    for name, size in report.sizes.items():
        path = Path(os.path.normpath(folder / name))
        if path.is_relative_to(folder) and not path.exists():
            yield path, size
