"""This computer as a fleet: each job is a real process in a directory of its own."""

import math
import tempfile
import threading
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

from generator.batches import Jobs, Outcomes, State
from generator.fleet import Conditions, FleetError
from generator.fleets.base import ProgramFleet
from generator.programs.folders import fill
from generator.programs.job_files import Invocation
from generator.programs.processes import Ending, Supervisor
from generator.programs.program import STREAMS, Program, Task, no_room
from specs import Spec
from specs.arrays import Ints


class LocalFleet(ProgramFleet):
    """Runs jobs in the order that they came, on `workers` cores in all."""

    name = "local"

    def __init__(
        self, spec: Spec, workers: int, *, time_limit: float | None = None, keep: Path | None = None
    ) -> None:
        super().__init__(Program(spec, time_limit=time_limit, keep=keep), workers)
        self._program.check_it_is_here()
        self._workers = workers
        self._last_disk_error = (-math.inf, "")  # when, and what
        self._lock = threading.Lock()  # for the two below
        self._waiting: deque[tuple[Task, Future[Outcomes]]] = deque()
        self._cores_by_slot = [0] * workers

    def close(self) -> None:
        with self._lock:
            self._waiting.clear()
        super().close()

    def submit(self, jobs: Jobs) -> None:
        new = [(task, Future[Outcomes]()) for task in self._new_tasks(jobs)]
        self._outcomes |= {task.job: future for task, future in new}
        with self._lock:
            self._waiting += new
            self._drop_unwanted()
            self._start_those_that_fit()

    def collect(self) -> Outcomes:
        ready = (future.result() for future in self._outcomes.values() if future.done())
        return Outcomes.join([Outcomes.of([], State.OPEN, len(self._program.spec.metrics)), *ready])

    def withdraw(self, ids: Ints) -> None:
        super().withdraw(ids)
        with self._lock:
            self._drop_unwanted()
            self._start_those_that_fit()

    def conditions(self) -> Conditions:
        return Conditions(capacity=self._workers)

    def wait(self, seconds: float) -> None:
        """Returns when there is something to collect, or after this long."""
        if self._outcomes:
            wait(self._outcomes.values(), seconds, FIRST_COMPLETED)
        else:
            time.sleep(seconds)

    def _unstarted(self) -> list[Task]:
        with self._lock:
            return [task for task, _ in self._waiting]

    def _drop_unwanted(self) -> None:
        if not self._unwanted:
            return
        waiting, self._waiting = self._waiting, deque()
        for task, future in waiting:
            if task.job in self._unwanted:
                outcome = self._program.without_result(task.job, State.ABANDONED, "withdrawn")
                future.set_result(outcome)
            else:
                self._waiting.append((task, future))

    def _start_those_that_fit(self) -> None:
        """No job passes another, so narrow ones cannot keep a wide one waiting for ever."""
        while self._waiting:
            task, future = self._waiting[0]
            cores = min(task.cores, self._workers)  # a job that is wider takes the whole fleet
            if sum(self._cores_by_slot) + cores > self._workers:
                return
            self._waiting.popleft()
            slot = self._cores_by_slot.index(0)
            self._cores_by_slot[slot] = cores
            self._pool.submit(self._work, task, future, slot)

    def _work(self, task: Task, future: Future[Outcomes], slot: int) -> None:
        try:
            future.set_result(self._run(task, slot))
        except Exception as error:  # noqa: BLE001
            future.set_exception(error)
        with self._lock:
            self._cores_by_slot[slot] = 0
            self._start_those_that_fit()

    def _run(self, task: Task, slot: int) -> Outcomes:
        call, supervisor = task.call(slot), self._supervisors[slot]
        try:
            with supervisor.folder() as root:
                ending = self._execute(call, root, task.seconds, supervisor)
                return self._program.outcome(task, call, ending, root, supervisor)
        except OSError as error:
            raise FleetError(f"cannot prepare or read job {task.job}: {error}") from error

    def _execute(
        self, call: Invocation, root: Path, seconds: float, supervisor: Supervisor
    ) -> Ending:
        words, files = self._program.located(call)
        fill(root / "job", files)
        streams = {name: root / name for name in STREAMS}
        if call.stdin is not None:
            streams["stdin"] = root / "stdin"
            streams["stdin"].write_bytes(call.stdin)
        started = time.monotonic()
        ending = supervisor.run(words, root / "job", seconds, **streams)
        # A job that fills the disk harms those beside it, and there is room again when they end.
        if ending.disk_error:
            cause = no_room(tempfile.gettempdir(), ending.disk_error)
            self._last_disk_error = (time.monotonic(), cause)
        when, cause = self._last_disk_error
        return ending._replace(disk_error=cause) if when >= started else ending
