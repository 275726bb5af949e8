"""The jobs that a new study sized by a guess, before any had come back."""

import math

import numpy as np

from generator.batches import Jobs
from generator.model.model import Model
from specs.arrays import Ints

_WRONG_GUESS = 3
_SECONDS_TO_REACH_HOSTS = 15  # for new units to pass the transitioner and the feeder


class FirstGuess:
    """Remembers the jobs that were sized by the guess, to withdraw them if it was far off."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._jobs: Jobs | None = None  # the last that it sized
        self._replaced_at = math.inf

    @property
    def is_in_use(self) -> bool:
        return not self._model.best_sizer.evidence

    def note(self, jobs: Jobs) -> None:
        if self.is_in_use:
            self._jobs = jobs

    def outdated(self, now: float) -> Ints:
        """The open jobs that a wrong guess sized. It gives them once, and is otherwise empty.

        That is some seconds after the first results, when new jobs are there to replace them.
        """
        if not (jobs := self._jobs) or self.is_in_use:
            return np.empty(0, np.int64)
        self._replaced_at = min(self._replaced_at, now + _SECONDS_TO_REACH_HOSTS)
        if now < self._replaced_at:
            return np.empty(0, np.int64)
        self._jobs, ids = None, self._model.jobs.newest_open()
        learned = self._model.best_sizer.lengths(jobs.params, jobs.cases)[0]
        error = learned.sum() / jobs.expected_flops.sum()
        was_right = 1 / _WRONG_GUESS < error < _WRONG_GUESS
        return ids[:0] if was_right else ids[ids <= int(jobs.ids.max())]
