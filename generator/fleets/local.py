"""This computer as a fleet: each job is a real process in a directory of its own."""

import math
import tempfile
import threading
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

from assessment import Queue, Records
from generator.batches import Jobs, Outcomes, State
from generator.fleet import Conditions, FleetError, ManagedFleet
from generator.programs.folders import fill
from generator.programs.job_files import Invocation
from generator.programs.processes import Ending, Supervisor
from generator.programs.program import STREAMS, Program, Task, no_room
from specs import Spec
from specs.arrays import Ints


class LocalFleet(ManagedFleet):
    """Runs jobs in the order that they came, on `workers` cores in all."""

    name = "local"

    def __init__(
        self, spec: Spec, workers: int, *, time_limit: float | None = None, keep: Path | None = None
    ) -> None:
        self._program = Program(spec, time_limit=time_limit, keep=keep)
        self._program.check_it_is_here()
        self.units = self._program.units
        self._last_disk_error = (-math.inf, "")  # when, and what
        self._pool, self._workers = ThreadPoolExecutor(workers), workers
        self._supervisors = [Supervisor() for _ in range(workers)]
        self._futures: dict[int, Future[Outcomes]] = {}
        self._flops: dict[int, float] = {}
        self._acknowledged: set[int] = set()
        self._withdrawn_early: set[int] = set()  # before they were resumed
        self._lock = threading.Lock()  # for the two below
        self._waiting: deque[tuple[Task, Future[Outcomes]]] = deque()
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
        tasks = []
        for task in self._program.tasks(jobs):
            if task.job in self._futures or task.job in self._acknowledged:
                continue
            self._flops[task.job] = task.row.expected_flops[0]
            future = self._futures[task.job] = Future[Outcomes]()
            if task.job in self._withdrawn_early:
                future.set_result(self._withdrawn(task.job))
            else:
                tasks.append((task, future))
        with self._lock:
            self._waiting += tasks
            self._start_those_that_fit()

    def collect(self) -> Outcomes:
        batches = [Outcomes.of([], State.OPEN, len(self._program.spec.metrics))]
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
        return self._program.without_result(job, State.ABANDONED, "withdrawn")

    def _start_those_that_fit(self) -> None:
        """No job passes another, so narrow ones cannot keep a wide one waiting for ever."""
        while self._waiting:
            task, future = self._waiting[0]
            cores = min(task.cores, self._workers)  # a job that is wider takes the whole fleet
            if sum(self._cores_by_slot) + cores > self._workers and not future.cancelled():
                return
            self._waiting.popleft()
            if future.set_running_or_notify_cancel():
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
