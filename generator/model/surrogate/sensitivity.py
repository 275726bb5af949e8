"""How much each parameter moves a surface, and how: Sobol's indices, and curves of the mean."""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from generator.model.surrogate.learners import FOLDS
from generator.model.surrogate.surface import Surface
from generator.model.surrogate.surrogate import Surrogate
from specs.arrays import Floats

_PREDICTIONS = 30_000  # for all the parameters together
_FEWEST_POINTS, _MOST_POINTS = 64, 1024
_FEWEST_RUNNABLE = 16
_PAIRED = 4  # the leading parameters, among which a pair is sought
_POINTS_PER_BACKGROUND = 16
_FOR_SMOOTHING = 1.2  # replicates all share the bias of a smoothed fit, so their spread omits it


class Interval(NamedTuple):
    """An estimate with its 95% interval."""

    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, value: Floats, replicates: Floats, slack: float = 0) -> "Interval":
        """By the jackknife, from the estimates without each fold of the results."""
        error = _FOR_SMOOTHING * np.sqrt(FOLDS - 1) * replicates.std(axis=0)
        margin = scipy.special.stdtrit(FOLDS - 1, 0.975) * error + slack
        return cls(value, value - margin, value + margin)


class Sensitivity:
    """Measures the parameters' effects on a surface, by sampling it.

    The sample covers the ranges that were tried, wherever jobs keep the constraints and succeed.
    """

    def __init__(self, surrogate: Surrogate, surface: Surface) -> None:
        self._surrogate, self._surface = surrogate, surface
        self._size = size = len(surrogate.spec.space)
        count = np.clip(_PREDICTIONS / (size + 1) / surface.cost, _FEWEST_POINTS, _MOST_POINTS)
        self._count = 2 ** int(np.log2(count))
        unit = scipy.stats.qmc.Sobol(2 * size, seed=1).random(self._count)
        self._first, self._second = map(surrogate.spread_over_tried, np.hsplit(unit, 2))
        runnable = surrogate.is_runnable(surrogate.spec.as_run(self._first))
        # Constraints may leave so little room that only the whole box can be sampled.
        self._is_confined = runnable.sum() >= _FEWEST_RUNNABLE
        if self._is_confined:
            self._first, self._second = self._first[runnable], self._second[runnable]
        self._base = self._values(self._first)
        self._unit = np.ptp(self._base[0]) or 1.0
        self._variance = np.var(self._base / self._unit, axis=1).clip(1e-300)

    def total_effects(self) -> Interval:
        """For each parameter, the share of the variance that would go if it alone were fixed."""
        return self._shares([self._mean_square(change) / 2 for change in self._changes])

    def strongest_pair(self, ranked: list[int]) -> tuple[tuple[int, int], Interval]:
        """Of the first few of these, the two that do most only together, and their share."""
        pairs = list(combinations(ranked[:_PAIRED], 2))
        joint = (self._change(a, b) - self._changes[a] - self._changes[b] for a, b in pairs)
        shares = self._shares([self._mean_square(change) / 4 for change in joint])
        best = int(shares.value.argmax())
        return pairs[best], Interval(*(each[best] for each in shares))

    def means(self, indices: list[int], values: Floats) -> Interval:
        """With those parameters at each row of values, and averaged over all the others.

        It is NaN where no job would run.
        """
        count = 1 if len(indices) == self._size else max(self._count // _POINTS_PER_BACKGROUND, 8)
        backgrounds = self._first[:count]
        params = np.tile(backgrounds, (len(values), 1))
        params[:, indices] = np.repeat(values, len(backgrounds), axis=0)
        grid = self._values(params).reshape(FOLDS + 1, len(values), -1)
        runs = np.isfinite(grid)
        with np.errstate(invalid="ignore"):
            means = np.where(runs, grid, 0).sum(axis=2) / runs.sum(axis=2)
        # So few backgrounds lie above or below the whole, and the band must allow for that.
        slack = abs(self._base[0, :count].mean() - self._base[0].mean()) if count > 1 else 0
        return Interval.of(means[0], means[1:], slack)

    @cached_property
    def _changes(self) -> list[Floats]:
        return [self._change(index) for index in range(self._size)]

    def _change(self, *indices: int) -> Floats:
        """In the surface at each point, when these parameters are drawn afresh."""
        moved = np.where(np.isin(np.arange(self._size), indices), self._second, self._first)
        return (self._values(moved) - self._base) / self._unit

    def _values(self, params: Floats) -> Floats:
        """[1 + folds, points]: the surface, then its replicates. NaN where no job would run."""
        params = self._surrogate.spec.as_run(params)
        values = self._surface.replicates(params)
        if self._is_confined:
            values[:, ~self._surrogate.is_runnable(params)] = np.nan
        return np.vstack([values.mean(axis=0), values])

    def _mean_square(self, changes: Floats) -> Floats:
        return np.asarray(np.nansum(changes**2, axis=1) / max(np.isfinite(changes[0]).sum(), 1))

    def _shares(self, variances: list[Floats]) -> Interval:
        shares = np.transpose(variances / self._variance)
        # The slack is for sampling the surface at so few points.
        found = Interval.of(shares[0], shares[1:], slack=4 / len(self._first))
        return Interval(*(each.clip(0, 1) for each in found))


def importance(surrogate: Surrogate) -> dict[str, float]:
    """Each parameter's total effect on the goal; NaN while the results show no clear effect."""
    names, surface = surrogate.spec.space.names, surrogate.goal_surface()
    if not surface or not surface.is_informative:
        return dict.fromkeys(names, np.nan)
    shares = Sensitivity(surrogate, surface).total_effects().value
    return dict(zip(names, shares.tolist(), strict=True))
