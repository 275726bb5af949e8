"""A server's logs. Times are in seconds on the fleet's clock, and NaN is unknown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np

from specs.arrays import Batch, Bools, Floats


@dataclass(frozen=True, eq=False)
class _Log(Batch):
    @classmethod
    def of(cls, rows: Iterable[Sequence[float]] = ()) -> Self:
        """Makes the log from rows.

        Args:
            rows: The rows, each with the numbers that the class lists, in that order.

        Returns:
            The log, which is empty if there are no rows.
        """
        return cls(*np.array(list(rows), dtype=np.float64).reshape(-1, len(fields(cls))).T)


@dataclass(frozen=True, eq=False)
class Requests(_Log):
    """A log of the requests that hosts made to the server. Make one with `of`.

    A row has four numbers:

    1. The time of the request, in seconds on the fleet's clock.
    2. The flops asked for, or NaN if it is not known whether the host asked for work.
    3. The flops assigned, or NaN if only the number of jobs is known.
    4. The number of jobs assigned.

    On a server that has other work too, the flops assigned are those of our jobs alone, and the
    number of jobs counts everyone's.

    Examples:
        The first request got two jobs, and the second got nothing.

        >>> from assessment import Records, Requests, assess
        >>> requests = Requests.of([(0, 2e13, 2e13, 2), (3000, 1e13, 0, 0)])
        >>> found = assess(Records(requests))
        >>> found.requests, found.unsatisfied_requests
        (2, 1)
    """

    times: Floats
    requested_flops: Floats  # NaN if the log does not say whether the host asked for work
    assigned_flops: Floats  # NaN if it says only how many jobs were sent
    assigned_jobs: Floats

    @property
    def satisfied(self) -> Bools:
        """Which requests got work."""
        return (self.assigned_jobs > 0) | (self.assigned_flops > 0)

    @property
    def unsatisfied(self) -> Bools:
        """Which got none, apart from those that are known to have asked for none."""
        unsatisfied: Bools = ~self.satisfied & (self.requested_flops != 0)
        return unsatisfied


@dataclass(frozen=True, eq=False)
class Distributed(_Log):
    """A log of the copies of jobs that went to hosts. Make one with `of`, and slice it for a part.

    A row has five numbers. Times are in seconds on the fleet's clock.

    1. The job's id.
    2. Its estimated length, in flops.
    3. The CPU time that it took, in seconds, or NaN if that is not known.
    4. When it was sent.
    5. When it was collected, or NaN if it is still out.

    Examples:
        Two jobs were sent, and the first has come back.

        >>> from assessment import Distributed, Records, assess
        >>> nan = float("nan")
        >>> sent = Distributed.of([(1, 1e13, 3500, 0, 3600), (2, 1e13, nan, 600, nan)])
        >>> found = assess(Records(sent=sent, returned=sent[:1]))
        >>> found.distributed, found.returned
        (2, 1)
    """

    ids: Floats
    flops: Floats  # as estimated
    cpu_time: Floats
    sent: Floats
    collected: Floats


@dataclass(frozen=True, eq=False)
class TimeOuts(_Log):
    """A log of the copies of jobs that missed their deadlines. Make one with `of`.

    A row has four numbers. Times are in seconds on the fleet's clock.

    1. The job's id.
    2. Its estimated length, in flops.
    3. When it was sent.
    4. When it was due.

    Examples:
        Thirty jobs timed out and none came back, so deadlines should be longer.

        >>> from assessment import Records, TimeOuts, assess
        >>> late = TimeOuts.of([(job, 1e13, 0, 7200) for job in range(30)])
        >>> found = assess(Records(timeouts=late))
        >>> found.timed_out, found.deadline_factor
        (30, 3.0)
    """

    ids: Floats
    flops: Floats
    sent: Floats
    deadlines: Floats  # the time at which it was due


class Queue(NamedTuple):
    """The jobs that are waiting for a host, as a fleet reports them in its `Records`.

    Args:
        jobs (int): How many jobs are waiting.
        flops (float): Their estimated work, summed over all their copies.

    Examples:
        Ten jobs of 1e13 flops are waiting, each in two copies.

        >>> from assessment import Queue
        >>> Queue(jobs=10, flops=10 * 2 * 1e13)
        Queue(jobs=10, flops=200000000000000.0)
    """

    jobs: int
    flops: float


@dataclass(frozen=True)
class Records:
    """What a server did in some period, as `assess` takes it and a fleet reports it.

    A job is in `sent` when it leaves, and later also in `returned` or `timeouts`. A log that is
    left out is empty.

    Args:
        requests: The requests that hosts made.
        sent: The copies of jobs that went to hosts.
        returned: The copies that came back before their deadline.
        timeouts: The copies that did not.
        queue: What is waiting now, if that is known. Requests that got no work call for more
            work only if the queue is unknown or has run dry.
        host_seconds: The time that hosts spent on the copies that they reported, failed ones too.
            Studies that share a fleet are weighed by it, or else by the CPU time in `returned`.
        idle_requests: How many requests got nothing although the host had an idle processor,
            if that is known.

    Examples:
        One request got a job, and a later one got nothing. That raises the target only if no
        work was waiting.

        >>> from assessment import Queue, Records, Requests, assess
        >>> requests = Requests.of([(0, 1e13, 1e13, 1), (60, 1e13, 0, 0)])
        >>> print(assess(Records(requests, queue=Queue(jobs=0, flops=0))).cpu_t)
        4000.0
        >>> print(assess(Records(requests, queue=Queue(jobs=5, flops=5e13))).cpu_t)
        0.0
    """

    requests: Requests = field(default_factory=Requests.of)
    sent: Distributed = field(default_factory=Distributed.of)
    returned: Distributed = field(default_factory=Distributed.of)
    timeouts: TimeOuts = field(default_factory=TimeOuts.of)
    queue: Queue | None = None
    host_seconds: float | None = None
    idle_requests: int | None = None

    @property
    def times(self) -> Floats:
        """The times of all the events in the four logs."""
        logs = self.requests.times, self.sent.sent, self.returned.collected, self.timeouts.deadlines
        return np.concatenate(logs)
