"""Correcting a new study's lengths by results that it has not learned yet."""

import math
from dataclasses import replace

import numpy as np

from generator.batches import Jobs, Outcomes, State
from generator.model.model import Model
from specs.arrays import Ints

_ENOUGH_RESULTS = 100
_WRONG_GUESS = 3
_SECONDS_TO_REACH_HOSTS = 15  # for new units to pass the transitioner and the feeder


class FirstLengths:
    """The first results are mostly held for checks, and the first to be learned are no fair sample.

    So until the model has enough, its lengths are scaled to the times of all that have come.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._params, self._cases = np.empty((0, len(model.spec.space))), np.empty(0, np.int64)
        self._flops = self._seconds = 0.0
        self._guess, self._end_job, self._replaced_at = math.nan, 0, math.inf
        self.correction = 1.0  # what the model's lengths are to be multiplied by

    @property
    def is_guess(self) -> bool:
        """Whether no job's time is known yet."""
        return not (self._model.sizer.evidence or self._seconds)

    @property
    def flops_per_second(self) -> float:
        sizer = self._model.sizer
        if sizer.evidence or self.is_guess:
            return sizer.flops_per_second
        return self._flops / self._seconds

    def watch(self, outcomes: Outcomes) -> None:
        """Only single cores count, since a GPU's peak speed says little."""
        if len(self._cases) >= _ENOUGH_RESULTS or self._model.sizer.evidence >= _ENOUGH_RESULTS:
            return
        flops = outcomes.elapsed * outcomes.peak_speeds
        is_plain = ~(outcomes.peak_speeds > 1.01 * outcomes.host_speeds)
        usable = (outcomes.states == State.SUCCEEDED) & (flops > 0) & is_plain
        params, cases = self._model.jobs.settings(outcomes.ids[usable])
        self._params = np.vstack([self._params, params])
        self._cases = np.concatenate([self._cases, cases])
        self._flops += float(flops[usable].sum())
        self._seconds += float(outcomes.elapsed[usable].sum())

    def update(self) -> None:
        """Called at each tick, once its results are learned."""
        sizer = self._model.sizer
        self.correction = 1.0
        if sizer.evidence < min(len(self._cases), _ENOUGH_RESULTS):
            self.correction = self._flops / float(sizer.lengths(self._params, self._cases)[0].sum())

    def corrected(self, jobs: Jobs) -> Jobs:
        """New jobs, with the correction applied. Notes those that a guess sized."""
        if self.is_guess:
            self._guess, self._end_job = float(jobs.expected_flops.mean()), self._model.jobs.next_id
        if (correction := self.correction) == 1:
            return jobs
        expected, upper = correction * jobs.expected_flops, correction * jobs.upper_flops
        bounds = jobs.bound_flops * (1 if self._model.spec.time_limit else max(correction, 1))
        return replace(jobs, expected_flops=expected, upper_flops=upper, bound_flops=bounds)

    def outdated(self, now: float) -> Ints:
        """Once, the jobs that a wrong guess sized, when others are there to take their place."""
        if not self._end_job or not self._seconds:
            return np.empty(0, np.int64)
        self._replaced_at = min(self._replaced_at, now + _SECONDS_TO_REACH_HOSTS)
        if now < self._replaced_at:
            return np.empty(0, np.int64)
        end, self._end_job, ids = self._end_job, 0, self._model.jobs.newest_open()
        error = self._flops / len(self._cases) / self._guess
        return ids[(ids < end) & (not 1 / _WRONG_GUESS < error < _WRONG_GUESS)]
