"""Whether two runs of one job agree, within a stated tolerance or the noise that has shown."""

import numpy as np

from generator.model.goal import Goal
from specs.arrays import Bools, Floats, Ints
from specs.spec import MEASURED, Tolerance

_KEPT, _NEAREST = 512, 32
# Gaps are allowed this many times their upper quartile: 6.5 standard deviations of normal noise.
_QUARTILES = 4
_FEWEST_GAPS, _GAPS_TO_KNOW_NOISE = 2, 20
_NOBODY = np.iinfo(np.int64).min


class Agreement:
    """Each column's tolerance is the spec's, or the noise that replicas have shown if that is more.

    The arguments `one` and `other` have a row for each pair of runs, and the goal's columns.
    """

    def __init__(self, goal: Goal) -> None:
        declared = {metric.name: metric.tolerance for metric in goal.spec.metrics}
        tolerances = [declared.get(name) or Tolerance() for name in goal.columns]
        self._absolute = np.array([tolerance.absolute for tolerance in tolerances])
        self._relative = np.array([tolerance.relative for tolerance in tolerances])
        # Times differ with the host, and a slow one is no liar.
        self._computed = ~np.isin(goal.columns, MEASURED)
        # Where two users give all the results, only the second of these can tell the noise.
        self._all_gaps, self._closest_gaps = _Gaps(len(tolerances)), _Gaps(len(tolerances))

    def agree(self, one: Floats, other: Floats) -> Bools:
        differ = np.asarray(self._beyond(one, other, 0.0).any(axis=1))
        if differ.any():
            one, other = one[differ], other[differ]
            noise = np.minimum(self._noise(one), self._noise(other))
            differ[differ] = self._beyond(one, other, noise).any(axis=1)
        return np.asarray(~differ)

    def refutes(self, one: Floats, other: Floats) -> Bools:
        """Whether `other` is wrong if `one` is right, and not just unlucky or on a slower host."""
        noise = self._noise(one)
        known = (noise == 0) | (len(self._all_gaps) >= _GAPS_TO_KNOW_NOISE)
        return np.asarray((self._beyond(one, other, noise) & known & self._computed).any(axis=1))

    def learn_pairs(self, one: Floats, other: Floats, users: Ints) -> None:
        """Takes pairs that agreed, with each one's two users."""
        some = slice(None, None, 1 + len(one) // _NEAREST)
        self._all_gaps.add(one[some], np.abs(one[some] - other[some]), users[some])

    def learn_closest(self, one: Floats, other: Floats) -> None:
        """Takes the closest of some pairs of one job's runs. No user may be in all the pairs."""
        gaps = np.nan_to_num(np.abs(one - other))
        values = np.take_along_axis(one, gaps.argmin(axis=0)[None], axis=0)
        for kept in (self._all_gaps, self._closest_gaps):
            kept.add(values, gaps.min(axis=0)[None], np.full((1, 2), _NOBODY))

    def _beyond(self, one: Floats, other: Floats, noise: Floats | float) -> Bools:
        stated = np.fmax(self._absolute, self._relative * np.fmax(np.abs(one), np.abs(other)))
        beyond: Bools = np.abs(one - other) > np.fmax(stated, noise)
        return beyond

    def _noise(self, values: Floats) -> Floats:
        quartiles = self._all_gaps.upper_quartiles(values)
        if (unknown := np.isnan(quartiles)).any():
            quartiles[unknown] = self._closest_gaps.upper_quartiles(values)[unknown]
        return _QUARTILES * np.nan_to_num(quartiles)


class _Gaps:
    """The latest differences between two runs of one job, each with its value and its users."""

    def __init__(self, columns: int) -> None:
        self._values = self._gaps = np.empty((0, columns))
        self._users = np.empty((0, 2), np.int64)

    def __len__(self) -> int:
        return len(self._gaps)

    def add(self, values: Floats, gaps: Floats, users: Ints) -> None:
        self._values = np.vstack([np.nan_to_num(values), self._values])[:_KEPT]
        self._gaps = np.vstack([np.nan_to_num(gaps), self._gaps])[:_KEPT]
        self._users = np.vstack([users, self._users])[:_KEPT]

    def upper_quartiles(self, values: Floats) -> Floats:
        """Of the gaps at similar values, since noise often grows with them. NaN if too few."""
        quartiles = np.zeros(values.shape)
        for column in np.flatnonzero(self._gaps.any(axis=0)).tolist():
            order = np.argsort(self._values[:, column], kind="stable")
            width = min(_NEAREST, len(order))
            middles = np.searchsorted(self._values[order, column], values[:, column])
            starts = np.clip(middles - width // 2, 0, len(order) - width)
            starts, rows = np.unique(starts, return_inverse=True)
            near = order[starts[:, None] + np.arange(width)]
            found = _without_widest(self._gaps[near, column], self._users[near])
            quartiles[:, column] = found[rows]
        return quartiles


def _without_widest(gaps: Floats, users: Ints) -> Floats:
    """Each row's upper quartile, without the gaps of one user of its widest pair.

    Otherwise a liar could widen the tolerance step by step, with lies that just fit it.
    """
    rows = np.arange(len(gaps))
    least = np.full(len(gaps), np.inf)
    for user in users[rows, gaps.argmax(axis=1)].T:
        kept = ~((users == user[:, None, None]) & (users != _NOBODY)).any(axis=2)
        counts = kept.sum(axis=1)
        quartiles = np.sort(np.where(kept, gaps, np.inf))[rows, 3 * (counts - 1) // 4]
        least = np.minimum(least, np.where(counts >= _FEWEST_GAPS, quartiles, np.nan))
    return least
