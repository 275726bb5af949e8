"""What the fleets of `kotree run` share: this computer, Slurm and Dask."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from assessment import Queue, Records
from generator.batches import Jobs, Outcomes
from generator.fleet import ManagedFleet
from generator.programs.processes import Supervisor
from generator.programs.program import Program, Task
from specs.arrays import Ints


class ProgramFleet(ManagedFleet):
    """Runs a spec's `@command`, and holds each job's outcome until it is acknowledged.

    Each of its `threads` has a supervisor, for the commands that run on this computer.
    """

    def __init__(self, program: Program, threads: int) -> None:
        self._program, self.units = program, program.units
        self._pool = ThreadPoolExecutor(threads)
        self._supervisors = [Supervisor() for _ in range(threads)]
        self._outcomes: dict[int, Future[Outcomes]] = {}
        self._unwanted: set[int] = set()  # a job may be withdrawn before it is resumed
        self._acknowledged: set[int] = set()

    def close(self) -> None:
        """Stops the commands that run on this computer. Jobs on a cluster run on."""
        for supervisor in self._supervisors:
            supervisor.stop()
        self._pool.shutdown(cancel_futures=True)
        for supervisor in self._supervisors:
            supervisor.close()

    def withdraw(self, ids: Ints) -> None:
        self._unwanted.update(ids.tolist())

    def acknowledge(self, ids: Ints) -> None:
        for job in ids.tolist():
            self._outcomes.pop(job, None)
            self._unwanted.discard(job)
            self._acknowledged.add(job)

    def records(self, since: float) -> Records:
        """Only the queue: the workers are known, so there is nothing to assess."""
        flops = [task.row.expected_flops[0] for task in self._unstarted()]
        return Records(queue=Queue(len(flops), sum(flops)))

    @abstractmethod
    def _unstarted(self) -> Iterable[Task]:
        """The jobs that wait for a worker."""

    def _new_tasks(self, jobs: Jobs) -> Iterator[Task]:
        """Leaves out the jobs that are among `_outcomes`, or were acknowledged."""
        for task in self._program.tasks(jobs):
            if task.job not in self._outcomes and task.job not in self._acknowledged:
                yield task
