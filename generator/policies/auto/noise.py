"""The program's noise, measured by twins: two jobs in a row with the same parameters."""

import numpy as np
from scipy.special import chdtri

from generator.stateful import Stateful
from specs import Bools, Floats, Ints

# Twins have fixed places among the ids, so a replay of stored results finds them too.
_PERIOD, _PLACE = 32, 17
_WAITING, _KEPT = 4096, 512
_PAIRS_TO_BELIEVE = 3
_QUIET_PERIOD = 64 * _PERIOD
# Pairs are near up to this many times as far as the nearest few.
_NEAR, _FEWEST_NEAR, _MOST_NEAR = 3, 8, 128


class Noise(Stateful):
    """Twins are new points. Repeating a record would measure its luck along with the noise."""

    saved = ("_waiting", "_points", "_variances", "pairs")

    def __init__(self, dimensions: int, columns: int) -> None:
        # The first of each pair to come back: its pair's number, its point and its values.
        self._waiting = np.full((_WAITING, 1 + dimensions + columns), -1.0)
        self._points = np.empty((0, dimensions))
        self._variances = np.empty((0, columns))
        self.pairs = 0

    @property
    def present(self) -> bool:
        return bool(self._variances.any())

    def twins(self, ids: Ints) -> Bools:
        """Which of these jobs should copy the one before. Hardly any, if there is no noise."""
        places: Bools = ids % _PERIOD == _PLACE
        if self.present:
            return places
        places &= (np.cumsum(places) <= _PAIRS_TO_BELIEVE - self.pairs) | (
            ids % _QUIET_PERIOD == _PLACE
        )
        return places

    def learn(self, ids: Ints, points: Floats, values: Floats) -> None:
        size = 1 + points.shape[1]
        for place in (_PLACE - 1, _PLACE):
            rows = np.flatnonzero(ids % _PERIOD == place)
            rows = rows[np.isfinite(values[rows]).all(axis=1)]
            pairs = ids[rows] // _PERIOD
            new = np.column_stack([pairs, points[rows], values[rows]])
            old = self._waiting[pairs % _WAITING]
            self._waiting[pairs % _WAITING] = new
            met = (old[:, :size] == new[:, :size]).all(axis=1)
            if met.any():
                variances = (old - new)[met, size:] ** 2 / 2
                self._points = np.vstack([self._points, new[met, 1:size]])[-_KEPT:]
                self._variances = np.vstack([self._variances, variances])[-_KEPT:]
                self.pairs += len(variances)

    def near(self, point: Floats) -> tuple[Floats, int]:
        """Each column's variance around a point, and how many pairs that rests on.

        It errs on the high side, the more so the fewer they are, or luck would pass for progress.
        """
        if not self.present:
            return np.zeros(self._variances.shape[1]), self.pairs
        distances = np.square(self._points - point).sum(axis=1)
        nearest = np.argsort(distances)[:_MOST_NEAR]
        nearest = nearest[distances[nearest] <= _NEAR**2 * distances[nearest[:_FEWEST_NEAR][-1]]]
        return self._variances[nearest].sum(axis=0) / chdtri(len(nearest), 0.9), len(nearest)
