"""The three server logs. Times are in seconds on the fleet's clock, and NaN is unknown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np

from specs.arrays import Batch, Floats


@dataclass(frozen=True, eq=False)
class _Log(Batch):
    @classmethod
    def of(cls, rows: Iterable[Sequence[float]] = ()) -> Self:
        return cls(*np.array(list(rows), dtype=np.float64).reshape(-1, len(fields(cls))).T)


@dataclass(frozen=True, eq=False)
class Requests(_Log):
    times: Floats
    requested_flops: Floats  # NaN if the log does not say whether the host asked for work
    assigned_flops: Floats  # NaN if it says only how many jobs were sent
    assigned_jobs: Floats


@dataclass(frozen=True, eq=False)
class Distributed(_Log):
    """One row for each copy of a job that went to a host."""

    ids: Floats
    flops: Floats  # as estimated
    cpu_time: Floats
    sent: Floats
    collected: Floats


@dataclass(frozen=True, eq=False)
class TimeOuts(_Log):
    ids: Floats
    flops: Floats
    sent: Floats
    deadlines: Floats  # the time at which it was due


class Queue(NamedTuple):
    """What waits for a host."""

    jobs: int
    flops: float  # of all copies


@dataclass(frozen=True)
class Records:
    """What happened in some period. A job is in `sent` when it leaves, and later in another log."""

    requests: Requests = field(default_factory=Requests.of)
    sent: Distributed = field(default_factory=Distributed.of)
    returned: Distributed = field(default_factory=Distributed.of)  # before their deadline
    timeouts: TimeOuts = field(default_factory=TimeOuts.of)
    queue: Queue | None = None

    @property
    def times(self) -> Floats:
        """Of every event."""
        logs = self.requests.times, self.sent.sent, self.returned.collected, self.timeouts.deadlines
        return np.concatenate(logs)
