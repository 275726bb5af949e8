"""One broad search: differential evolution that learns its own step from what has succeeded.

It is Tanabe and Fukunaga's SHADE, without the wait for a generation.
"""

import numpy as np

from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.leaning import anywhere
from generator.policies.auto.recent import are_among
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

_MEMBERS, _LEADING, _MEMORY = 30, 4, 6
_REMEMBERED_JOBS = 2**15
_BOOST = 4
_SETTLED, _NARROW, _HOPE = 1e-3, 0.03, 10


class Evolution(Stateful):
    """A job's result replaces only its own parent, so the members stay apart for long."""

    saved = ("_points", "_losses", "_memory", "_sums", "_trials", "_is_alive", "_misses")
    resized = ("_trials",)

    def __init__(self, model: Model, discrete: Discrete) -> None:
        self._model, self._discrete = model, discrete
        # The members, and then the points that they last replaced.
        self._points = np.zeros((2 * _MEMBERS, len(model.spec.space)))
        self._losses = np.full(_MEMBERS, np.inf)
        self._memory = np.full((_MEMORY, 2), 0.5)  # scalings and crossover rates that did well
        self._sums = np.zeros(5)  # for their next means, and the results since the last
        self._trials = np.empty((0, 4))  # by id: the id, the parent, and those two
        self._is_alive = False
        self._misses = 0  # how many have ended since one of them set a record

    def promise(self, least: float) -> float:
        """A factor for its share, which is high while the `least` loss is within its reach."""
        best, middle = np.sort(self._losses)[[0, _MEMBERS // 2]]
        is_close = middle < np.inf and best - least < middle - best
        return float(1 + is_close * _BOOST / (1 + self._misses))

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        from generator.policies.auto import kernels

        ranges = self._model.ranges
        if not self._is_alive:
            self._points, self._is_alive = anywhere(self._model, 2 * _MEMBERS, rng), True
            self._losses[:], self._memory[:], self._sums[:] = np.inf, 0.5, 0
            self._trials = np.full((_REMEMBERED_JOBS, 4), -1.0)
        leading, box = np.argsort(self._losses)[:_LEADING], (ranges.low, ranges.high)
        points, trials = kernels.draw_trials(
            self._points, leading, self._memory, *box, self._discrete.is_choice, len(ids), rng
        )
        self._trials[ids % _REMEMBERED_JOBS] = np.column_stack([ids, trials])
        return points

    def learn(self, ids: Ints, points: Floats, losses: Floats, least: float) -> None:
        """It starts afresh once it has settled, or is sure to end above the `least` loss."""
        from generator.policies.auto import kernels

        if not self._is_alive:
            return
        trials = self._trials[ids % _REMEMBERED_JOBS]
        own = trials[:, 0] == ids
        state = self._points, self._losses, self._memory, self._sums
        kernels.take_trials(*state, trials[own], points[own], losses[own])
        if losses[own].min(initial=np.inf) < least:
            self._misses = 0
        widths = self._points[:_MEMBERS].std(axis=0)
        best, middle = np.sort(self._losses)[[0, _MEMBERS // 2]]
        is_beaten = middle < np.inf and best - least >= _HOPE * (middle - best)
        if widths.max() < _SETTLED or (is_beaten and widths.mean() < _NARROW):
            self._is_alive, self._misses = False, self._misses + 1

    def withdraw(self, points: Floats) -> None:
        """A member at one of these points gives way to its next job."""
        self._losses[are_among(self._points[:_MEMBERS], points)] = np.inf
