"""One broad search: differential evolution that learns its own step from what has succeeded.

It is Tanabe and Fukunaga's SHADE, without the wait for a generation.
"""

import numpy as np
from numba import njit

from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.recent import are_among
from generator.stateful import Stateful
from specs.arrays import Bools, Floats, Ints

_MEMBERS, _LEADING, _MEMORY = 30, 4, 6
_SPREAD_OF_RATES, _REDRAWN = 0.1, 0.02
_REMEMBERED_JOBS = 2**15
_SETTLED, _NARROW, _HOPE = 1e-3, 0.03, 10


class Evolution(Stateful):
    """A job's result replaces only its own parent, so the members stay apart for long."""

    saved = ("_points", "_losses", "_memory", "_sums", "_trials", "_born")
    resized = ("_trials",)

    def __init__(self, model: Model, discrete: Discrete) -> None:
        self._model, self._discrete = model, discrete
        # The members, and then the points that they last replaced.
        self._points = np.zeros((2 * _MEMBERS, len(model.spec.space)))
        self._losses = np.full(_MEMBERS, np.inf)
        self._memory = np.full((_MEMORY, 2), 0.5)  # scalings and crossover rates that did well
        self._sums = np.zeros(5)  # for their next means, and the results since the last
        self._trials = np.empty((0, 4))  # by id: the id, the parent, and those two
        self._born = -1  # the id of its first job, while it lives

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        ranges = self._model.ranges
        if self._born < 0:
            self._points, self._born = ranges.uniform(2 * _MEMBERS, rng), self._model.jobs.next_id
            self._losses[:], self._memory[:], self._sums[:] = np.inf, 0.5, 0
            self._trials = np.full((_REMEMBERED_JOBS, 4), -1.0)
        leading, box = np.argsort(self._losses)[:_LEADING], (ranges.low, ranges.high)
        points, trials = _draw(
            self._points, leading, self._memory, *box, self._discrete.is_choice, len(ids), rng
        )
        self._trials[ids % _REMEMBERED_JOBS] = np.column_stack([ids, trials])
        return points

    def learn(self, ids: Ints, points: Floats, losses: Floats, least: float) -> None:
        """It starts afresh once it has settled, or is sure to end above the `least` loss."""
        if self._born < 0:
            return
        trials = self._trials[ids % _REMEMBERED_JOBS]
        own = trials[:, 0] == ids
        state = self._points, self._losses, self._memory, self._sums
        _take(*state, trials[own], points[own], losses[own])
        widths, (best, middle) = (
            self._points[:_MEMBERS].std(axis=0),
            np.sort(self._losses)[[0, _MEMBERS // 2]],
        )
        is_beaten = middle < np.inf and best - least >= _HOPE * (middle - best)
        if widths.max() < _SETTLED or (is_beaten and widths.mean() < _NARROW):
            self._born = -1

    def withdraw(self, points: Floats) -> None:
        """A member at one of these points gives way to its next job."""
        self._losses[are_among(self._points[:_MEMBERS], points)] = np.inf


@njit(cache=True)
def _draw(
    points: Floats,
    leading: Ints,
    memory: Floats,
    low: Floats,
    high: Floats,
    is_choice: Bools,
    count: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    size = points.shape[1]
    drawn, trials = np.empty((count, size)), np.empty((count, 3))
    for row in range(count):
        parent, good = int(rng.random() * _MEMBERS), leading[int(rng.random() * _LEADING)]
        one = int(rng.random() * _MEMBERS)
        other = (one + 1 + int(rng.random() * (2 * _MEMBERS - 1))) % (2 * _MEMBERS)
        means, scaling = memory[int(rng.random() * _MEMORY)], 0.0
        while scaling <= 0:
            scaling = min(means[0] + _SPREAD_OF_RATES * np.tan(np.pi * rng.random()), 1)
        rate = min(max(means[1] + _SPREAD_OF_RATES * rng.standard_normal(), 0), 1)
        surely = int(rng.random() * size)
        for axis in range(size):
            value = own = points[parent, axis]
            if axis == surely or rng.random() < rate:
                if is_choice[axis]:
                    word = points[good if rng.random() < scaling else other, axis]
                    value = rng.random() if rng.random() < _REDRAWN else word
                else:
                    way = points[good, axis] - own + points[one, axis] - points[other, axis]
                    value = own + scaling * way
                    if not low[axis] <= value <= high[axis]:
                        value = (own + min(max(value, low[axis]), high[axis])) / 2
            drawn[row, axis] = value
        trials[row, 0], trials[row, 1], trials[row, 2] = parent, scaling, rate
    return drawn, trials


@njit(cache=True)
def _take(
    points: Floats,
    losses: Floats,
    memory: Floats,
    sums: Floats,
    trials: Floats,
    new_points: Floats,
    new_losses: Floats,
) -> None:
    for row, loss in enumerate(new_losses):
        parent = int(trials[row, 1])
        if loss <= losses[parent] and loss < np.inf:
            gain = losses[parent] - loss if losses[parent] < np.inf else 0.0
            for index in range(2):
                sums[index] += gain * trials[row, 2 + index] ** 2
                sums[2 + index] += gain * trials[row, 2 + index]
            for axis in range(points.shape[1]):
                points[_MEMBERS + parent, axis] = points[parent, axis]
                points[parent, axis] = new_points[row, axis]
            losses[parent] = loss
        sums[4] += 1
        if sums[4] >= _MEMBERS and sums[2] > 0:
            for index in range(2):
                for place in range(_MEMORY - 1):
                    memory[place, index] = memory[place + 1, index]
                memory[-1, index] = sums[index] / (sums[2 + index] + 1e-300)
            sums[:] = 0
