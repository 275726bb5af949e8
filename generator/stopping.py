"""When a search ends, other than by its number of jobs."""

import math
from dataclasses import dataclass

import numpy as np

from generator.engine import StudyEngine


@dataclass(frozen=True)
class Stop:
    """The first of these to be met ends the search."""

    goal: float | None = None
    cpu_hours: float | None = None  # as the hosts report them, over the study's whole life
    time: float | None = None  # on the fleet's clock
    patience: int | None = None  # results in a row that set no record

    def __bool__(self) -> bool:
        return any(limit is not None for limit in vars(self).values())


class Stopper:
    def __init__(self, stop: Stop, study: StudyEngine) -> None:
        self._stop, self._study = stop, study
        self._cpu_hours, self._jobs = 0.0, 0

    def spend(self, cpu_seconds: float, jobs: int) -> None:
        self._cpu_hours += cpu_seconds / 3600
        self._jobs += jobs

    def reason(self, now: float) -> str | None:
        stop, study = self._stop, self._study
        if stop.time is not None and now >= stop.time:
            return "the time is up"
        if stop.cpu_hours is not None and self._cpu_hours >= stop.cpu_hours:
            return f"{stop.cpu_hours:g} CPU hours are spent"
        if stop.patience is not None and study.results_since_record >= stop.patience:
            return f"{stop.patience:,} results in a row brought no progress"
        if stop.goal is not None and study.has_reached(stop.goal):
            return f"the goal has reached {stop.goal:g}"
        return None

    def affordable(self, open_jobs: int) -> float:
        """How many more jobs the CPU budget allows, counting those that are out."""
        if self._stop.cpu_hours is None:
            return math.inf
        if self._cpu_hours:
            job_hours = self._cpu_hours / self._jobs
        else:
            spec = self._study.spec
            middle = spec.space.from_unit(np.full((1, len(spec.space)), 0.5))
            job_hours = self._study.lengths(middle)[0][0] / spec.reference_speed / 3600
        return max(math.ceil((self._stop.cpu_hours - self._cpu_hours) / job_hours) - open_jobs, 0)
