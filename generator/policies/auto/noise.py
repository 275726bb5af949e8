"""The program's noise, measured by twins: two jobs in a row with the same parameters."""

from collections.abc import Callable

import numpy as np
import scipy

from generator.batches import NO_HOST
from generator.stateful import Stateful
from specs.arrays import Bools, Floats, Ints

# Twins have fixed places among the ids, so a replay of stored results finds them too.
_PERIOD, _PLACE = 32, 17
_WAITING, _KEPT = 4096, 512
_PAIRS_TO_BELIEVE = 3
_QUIET_PERIOD = 64 * _PERIOD
# Pairs are near up to this many times as far as the nearest few.
_NEAR, _FEWEST_NEAR, _MOST_NEAR = 3, 8, 128
_LATEST_PAIRS, _DIFFERING_SHARE = 32, 0.25
_MOST_UPPER_QUARTILES = 8  # normal noise exceeds that in one pair of a thousand


class Noise(Stateful):
    """Measures each column's variance from pairs of results with the same parameters.

    Twins are new points, since repeating a record would measure its luck along with the noise.
    Where results come from hosts, a few pairs differ because one of the two is false.

    A result is its values as they came, and its case. `level` gives the average case's values.
    """

    resized = ("_points", "_firsts", "_seconds", "_variances")
    saved = (*resized, "_waiting", "pairs", "present", "_from_hosts")

    def __init__(
        self,
        dimensions: int,
        columns: int,
        level: Callable[[Floats], Floats],
        *,
        varies_by_host: bool,
    ) -> None:
        self._level, self._varies_by_host = level, varies_by_host
        # The first of each pair to come back: its pair's number, its point, its result, its host.
        self._waiting = np.full((_WAITING, 3 + dimensions + columns), -1.0)
        self._points = np.empty((0, dimensions))
        self._firsts, self._seconds = np.empty((2, 0, columns + 1))
        self._variances = np.empty((0, columns))
        self.pairs = 0
        self.present = self._from_hosts = False

    def twins(self, ids: Ints) -> Bools:
        """Which of these jobs should copy the one before. Hardly any, if there is no noise."""
        places: Bools = ids % _PERIOD == _PLACE
        if self.present or self._variances[-_LATEST_PAIRS // 2 :].any():
            return places
        places &= (np.cumsum(places) <= _PAIRS_TO_BELIEVE - self.pairs) | (
            ids % _QUIET_PERIOD == _PLACE
        )
        return places

    def learn(self, ids: Ints, points: Floats, results: Floats, hosts: Ints) -> None:
        self._from_hosts |= bool(hosts.max() > NO_HOST)
        size = 1 + points.shape[1]
        for place in (_PLACE - 1, _PLACE):
            rows = np.flatnonzero(ids % _PERIOD == place)
            rows = rows[np.isfinite(results[rows]).all(axis=1)]
            pairs = ids[rows] // _PERIOD
            new = np.column_stack([pairs, points[rows], results[rows], hosts[rows]])
            old = self._waiting[pairs % _WAITING]
            self._waiting[pairs % _WAITING] = new
            met = (old[:, :size] == new[:, :size]).all(axis=1)
            if self._varies_by_host:
                # Jobs in a row mostly go to one host, where they take equally long.
                met &= (old[:, -1] != new[:, -1]) | (new[:, -1] == NO_HOST)
            if met.any():
                self.add_pairs(new[met, 1:size], old[met, size:-1], new[met, size:-1])

    def add_pairs(self, points: Floats, firsts: Floats, seconds: Floats) -> None:
        self._points = np.vstack([self._points, points])[-_KEPT:]
        self._firsts = np.vstack([self._firsts, firsts])[-_KEPT:]
        self._seconds = np.vstack([self._seconds, seconds])[-_KEPT:]
        self.pairs += len(points)
        self.measure()

    def measure(self) -> None:
        """Works out the pairs' variances again.

        Call it whenever more is known of the cases, or early errors would pass for noise.
        """
        self._variances = (self._level(self._firsts) - self._level(self._seconds)) ** 2 / 2
        self.present = self._shows_noise()

    def near(self, point: Floats) -> tuple[Floats, int]:
        """Each column's variance around a point, and how many pairs that rests on.

        It errs on the high side, the more so the fewer they are, or luck would pass for progress.
        """
        if not self.present:
            return np.zeros(self._variances.shape[1]), self.pairs
        distances = np.square(self._points - point).sum(axis=1)
        nearest = np.argsort(distances)[:_MOST_NEAR]
        nearest = nearest[distances[nearest] <= _NEAR**2 * distances[nearest[:_FEWEST_NEAR][-1]]]
        variances = self._variances[nearest]
        if self._from_hosts:
            usual = np.quantile(variances, 0.75, axis=0, method="higher")
            variances = np.minimum(variances, _MOST_UPPER_QUARTILES * usual)
        return variances.sum(axis=0) / scipy.special.chdtri(len(nearest), 0.9), len(nearest)

    def _shows_noise(self) -> bool:
        if not self._from_hosts:
            return bool(self._variances.any())
        differ = self._variances[-_LATEST_PAIRS:].any(axis=1)
        return bool(differ.sum() > _DIFFERING_SHARE * differ.size)
