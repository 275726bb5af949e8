"""When a search ends before its total: at a stop that the user set, or because nothing works."""

import logging
import math
import re
from collections import Counter

import numpy as np

from generator.batches import Outcomes, State
from generator.engine import StudyEngine
from generator.loop.plan import Stop
from generator.store.writer import StudyWriter
from specs import InputError, Spec

# If 9 settings in 10 fail, fewer than 1 study in 100 begins with so many failures in a row.
_FAILURES_TO_GIVE_UP = 48
_ALIKE_SHARE = 0.75
_log = logging.getLogger(__name__)


class Stopper:
    """Says when a `Stop` is met."""

    def __init__(self, stop: Stop, engine: StudyEngine) -> None:
        if stop.goal is not None and engine.spec.has_front:
            raise InputError("no one value ends a search for several goals; use --patience")
        self._stop, self._engine = stop, engine
        self._cpu_hours, self._jobs = 0.0, 0
        self.stopped_because: str | None = None

    def resume(self, store: StudyWriter) -> None:
        if self._stop.cpu_hours is not None:
            seconds, self._jobs = store.cpu_seconds()
            self._cpu_hours = seconds / 3600

    def spend(self, outcomes: Outcomes) -> None:
        timed = outcomes.cpu_time[outcomes.cpu_time > 0]
        self._cpu_hours += float(timed.sum()) / 3600
        self._jobs += len(timed)

    def check(self, now: float) -> None:
        if not self.stopped_because and (reason := self._reason(now)):
            _log.info("the search ends, since %s; jobs that hosts hold may still finish", reason)
            self.stopped_because = reason

    def affordable(self, open_jobs: int) -> float:
        """How many more jobs the CPU budget allows, counting those that are out."""
        if self._stop.cpu_hours is None:
            return math.inf
        if self._cpu_hours:
            job_hours = self._cpu_hours / self._jobs
        else:
            spec = self._engine.spec
            middle = spec.space.from_unit(np.full((1, len(spec.space)), 0.5))
            job_hours = self._engine.model.lengths(middle)[0][0] / spec.reference_speed / 3600
        return max(math.ceil((self._stop.cpu_hours - self._cpu_hours) / job_hours) - open_jobs, 0)

    def _reason(self, now: float) -> str | None:
        stop, engine = self._stop, self._engine
        if stop.time is not None and now >= stop.time:
            return "the time is up"
        if stop.cpu_hours is not None and self._cpu_hours >= stop.cpu_hours:
            return f"{stop.cpu_hours:g} CPU hours are spent"
        if stop.patience is not None and engine.objective.idle >= stop.patience:
            return f"{stop.patience:,} results in a row brought no progress"
        if stop.goal is not None and engine.objective.has_reached(stop.goal):
            return f"the goal has reached {stop.goal:g}"
        return None


class BrokenSetUp:
    """Notices that the search's jobs all fail alike, and that none has worked since the last edit.

    A study in which hardly any setting works looks the same at first. So each run allows as many
    failures as there were before it, and such a study gets on when it is run again.
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._has_worked = False
        self._needed = _FAILURES_TO_GIVE_UP
        self._failures = 0
        self._kinds: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._choices = {choice for parameter in spec.space for choice in parameter.choices}

    @property
    def verdict(self) -> str | None:
        """Why to give up, or None."""
        if self._has_worked or self._failures < self._needed or not self._kinds:
            return None
        ((kind, count),) = self._kinds.most_common(1)
        if count < _ALIKE_SHARE * self._failures:
            return None
        return (
            f"the search's last {self._failures:,} jobs all failed, and {count:,} of them "
            f"ended like this: {self._examples[kind]}"
        )

    def resume(self, store: StudyWriter) -> None:
        self._failures, self._kinds = 0, Counter()
        self._has_worked |= store.count_since_edit(State.SUCCEEDED, most=1) > 0
        if not self._has_worked:
            earlier = store.count_since_edit(State.FAILED, State.SET_ASIDE)
            self._needed = max(earlier, _FAILURES_TO_GIVE_UP)

    def watch(self, outcomes: Outcomes, given: list[int]) -> None:
        """The `given` jobs are not spread over the space, so only their successes count."""
        self._has_worked |= State.SUCCEEDED in outcomes.states
        if self._has_worked:
            return
        is_failure = np.isin(outcomes.states, [State.FAILED, State.SET_ASIDE])
        failed = outcomes[is_failure & ~np.isin(outcomes.ids, given)]
        self._failures += len(failed)
        # With a penalty, running out of time is a result like any other.
        is_penalised = (failed.at_least_flops > 0) & self._spec.is_penalized
        for reason in failed.reasons[~is_penalised].tolist():
            kind = self._kind(reason)
            self._kinds[kind] += 1
            self._examples[kind] = reason

    def _kind(self, reason: str) -> str:
        """The reason without its numbers and choices, since a program may quote its arguments."""
        words = re.findall(r"[\w.+-]+", reason)
        return " ".join(w for w in words if w not in self._choices and not re.search(r"\d", w))
