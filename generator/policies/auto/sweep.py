"""A search along each parameter alone, whose gains are then joined."""

import numpy as np

from generator.model.goal import INFEASIBLE
from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

_SAME, _ELSEWHERE = 1e-12, 0.02  # as shares of a range
_FEWEST_PER_PARAMETER, _MOST_PER_PARAMETER, _MOST = 4, 300, 10_000
# The gain that a job aims at, and the height of a failure, in mean rises along its parameter.
_AIMS, _FAILURE = (1e-4, 0.1), 3.0
_GREED, _BESIDE_BEST = 3.0, 0.4
_JOINED, _TAKEN, _JOINS_CHECKED = 0.12, (0.5, 1.3), 4
_MOST_ERROR, _LEAST_OF_GAIN, _BOOST = 0.05, 0.5, 6


class Sweep(Stateful):
    """All of its jobs start from one base, so each parameter's results lie on one curve.

    It looks along a curve as in Langerman, Seront and Bersini's STEP: where the least bending
    would give a new best.
    """

    saved = ("_base", "_loss", "_axes", "_values", "_rises", "_expected", "_error", "_born")
    resized = ("_axes", "_values", "_rises")

    def __init__(self, model: Model, discrete: Discrete) -> None:
        self._model, self._discrete = model, discrete
        self._base, self._loss = np.zeros(len(model.spec.space)), np.inf
        # Its results, in order of parameter and value. Each parameter has the base among them.
        self._axes, self._values, self._rises = np.empty(0, np.int64), np.empty(0), np.empty(0)
        self._expected = self._error = 0.0  # sums over the joined jobs, if their rises added up
        self._born = -1  # the id of its first job, while it lives

    @property
    def is_alive(self) -> bool:
        return self._born >= 0

    def promise(self, least: float) -> float:
        """A factor for its share, which is high while its gains add up to near the `least` loss."""
        if not self.is_alive or not self._error < _MOST_ERROR * self._expected:
            return 1.0
        gain = -self._rises[self._first_by(self._rises)].sum()
        return float(1 + _BOOST * (gain > _LEAST_OF_GAIN * (self._loss - least)))

    def propose(self, count: int, best: Floats, loss: float, rng: np.random.Generator) -> Floats:
        size = len(best)
        if not self.is_alive:
            self._base, self._loss, self._born = best.copy(), loss, self._model.jobs.next_id
            self._axes, self._values, self._rises = np.arange(size), best.copy(), np.zeros(size)
            self._expected = self._error = 0.0
        points, rows = np.tile(self._base, (count, 1)), self._first_by(self._rises)
        axes, values = self._likely_places(count, rows, rng)
        points[np.arange(count), axes] = values
        if np.count_nonzero(self._rises[rows]) < 2 and not self._expected:
            # Losses show as well as gains do whether changes add up.
            rows = self._first_by(np.where(self._rises, self._rises, np.inf))
        if np.count_nonzero(self._rises[rows]) > 1:
            joins = rng.binomial(count, _JOINED)
            is_taken = rng.random((joins, size)) < rng.uniform(*_TAKEN, (joins, 1))
            points[:joins] = np.where(is_taken, self._values[rows], self._base)
        return points

    def learn(self, ids: Ints, points: Floats, losses: Floats, best: Floats) -> None:
        """It ends when it is full, or when its rises do not add up and the `best` has moved on."""
        if not self.is_alive or not len(own := np.flatnonzero(ids >= self._born)):
            return
        points, rises = points[own], (losses[own] - self._loss).clip(-INFEASIBLE, INFEASIBLE)
        is_moved = np.abs(points - self._base) > _SAME
        is_single = is_moved.sum(axis=1) == 1
        for row in np.flatnonzero(~is_single)[:_JOINS_CHECKED]:
            parts = self._first_by(gaps := np.abs(self._values - points[row, self._axes]))
            if gaps[parts].max() <= _SAME:
                self._expected += abs(expected := self._rises[parts].sum())
                self._error += abs(rises[row] - expected)
        axes = np.append(self._axes, is_moved[is_single].argmax(axis=1))
        values = np.append(self._values, points[is_single][is_moved[is_single]])
        order = np.lexsort((values, axes))
        self._axes, self._values = axes[order], values[order]
        self._rises = np.append(self._rises, rises[is_single])[order]
        is_left = np.abs(best - self._base).max() > _ELSEWHERE
        is_spent = is_left and self._error > _MOST_ERROR * self._expected
        enough = _FEWEST_PER_PARAMETER if is_spent else _MOST_PER_PARAMETER
        if len(order) > min(enough * len(best), _MOST):
            self._born = -1

    def _first_by(self, keys: Floats) -> Ints:
        """The row of each parameter's least key."""
        firsts = np.searchsorted(self._axes, np.arange(len(self._base)))
        is_least = keys == np.minimum.reduceat(keys, firsts)[self._axes]
        rows = np.flatnonzero(is_least)
        return rows[np.searchsorted(rows, firsts)]

    def _likely_places(
        self, count: int, bests: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        """Parameters, and a value for each. `bests` has the row of each one's least rise."""
        ranges, discrete, each = self._model.ranges, self._discrete, np.arange(len(bests))
        axes, heights = self._axes, self._rises - self._rises[bests][self._axes]
        heights *= (is_valued := heights < INFEASIBLE / 4)
        usual = np.bincount(axes, heights) / np.bincount(axes, is_valued)
        heights = np.where(is_valued, heights / (usual[axes] + 1e-300), _FAILURE)
        depths = np.sqrt(heights + np.exp(rng.uniform(*np.log(_AIMS))))
        # A gap lies before each result, and one more after each parameter's last.
        firsts, ends = np.searchsorted(axes, each), np.searchsorted(axes, each, side="right")
        axes, half = np.insert(axes, firsts, each), discrete.resolution / 2
        lows = np.insert(self._values, firsts, ranges.low - half) + half[axes]
        widths = (np.insert(self._values, ends, ranges.high + half) - half[axes] - lows).clip(0)
        before = np.insert(depths, firsts, depths[firsts])
        after = np.insert(depths, ends, depths[ends - 1])
        is_beside = np.isin(np.arange(len(axes)), [bests + each, bests + each + 1])
        weights = _by_axis((widths / (before + after)) ** _GREED, axes) * (1 - _BESIDE_BEST)
        weights += _by_axis(widths * is_beside, axes) * _BESIDE_BEST + 1e-100
        gaps = rng.choice(len(weights), count, p=weights / weights.sum())
        shares = rng.triangular(0, np.where(is_beside, 0.5, before / (before + after))[gaps], 1)
        values = lows[gaps] + shares * widths[gaps]
        return axes[gaps], np.where(discrete.is_choice[axes[gaps]], rng.random(count), values)


def _by_axis(weights: Floats, axes: Ints) -> Floats:
    """Scaled to add up to 1 for each parameter that has any room left."""
    scaled: Floats = weights / np.maximum(np.bincount(axes, weights)[axes], 1e-30)
    return scaled
