"""A scheduler's jobs, in the order of their submission."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from specs.arrays import Floats

UNKNOWN = -1.0
# What a job asks for and who asks, which is all that is known when it is submitted.
REQUEST = ("cores", "request_time", "memory", "user", "group", "application", "queue", "partition")
# The same, as a spec or a command names them.
INPUTS = (
    *("cores", "request_time", "request_memory", "user_id", "group_id", "application_id"),
    *("queue_id", "partition_id"),
)
# Times are seconds from the log's origin, and infinite until they have come.
_FIELDS = ("number", "submit", *REQUEST, "start", "end", "allocated", "status", "weekday", "hour")
JOB = np.dtype([(name, np.float64) for name in _FIELDS])
Records = NDArray[Any]

_WEEK = 7 * 86400


@dataclass(frozen=True)
class Log:
    source: str
    jobs: Records
    origin: float | None = None  # in Unix time
    zone: str = "UTC"
    requests_are_allocations: bool = False

    def __len__(self) -> int:
        return len(self.jobs)

    @property
    def waits(self) -> Floats:
        """Infinite for the jobs that are waiting still."""
        waits: Floats = self.jobs["start"] - self.jobs["submit"]
        return waits

    def before(self, row: int) -> Self:
        """The log as it stood when that job was submitted."""
        jobs, job = self.jobs[:row].copy(), self.jobs[row]
        for event in ("start", "end"):
            jobs[event][jobs[event] >= job["submit"]] = np.inf
        return replace(self, source=f"{self.source} before job {job['number']:.0f}", jobs=jobs)

    def present(self, clock: float) -> float:
        """The moment that the log describes, when it is read at this Unix time."""
        if not len(self):
            return clock - (self.origin or 0)
        events = np.concatenate([self.jobs[name] for name in ("submit", "start", "end")])
        last_event = float(events[np.isfinite(events)].max())
        if self.origin is not None and 0 <= clock - self.origin - last_event < _WEEK:
            return clock - self.origin
        return last_event + 1

    def date(self, jobs: Records) -> None:
        """Fills in the weekday and the hour of submission, on the cluster's own clock."""
        import pandas as pd  # slow to import, and every study imports this module

        moments = pd.to_datetime(jobs["submit"] + (self.origin or 0), unit="s", utc=True)
        local = moments.tz_convert(self.zone)
        jobs["weekday"], jobs["hour"] = local.day_of_week, local.hour

    def new_jobs(self, moment: float, requests: Floats) -> Records:
        """Jobs that might be submitted after the log's own. `requests` is [jobs, REQUEST]."""
        jobs = np.zeros(len(requests), JOB)
        jobs["number"], jobs["submit"] = self.jobs["number"].max(initial=0) + 1, moment
        jobs["start"] = jobs["end"] = np.inf
        for column, name in enumerate(REQUEST):
            jobs[name] = requests[:, column]
        self.date(jobs)
        return jobs
