"""Results from all over the search, for when a forecast moves the best place elsewhere."""

import numpy as np

from generator.stateful import Stateful
from specs.arrays import Floats, Ints

_FIRST, _KEPT = 256, 2048
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Archive(Stateful):
    """The first results, which cover the space, and an even sample of the rest.

    That sample holds each place where the search has stayed for a while.
    """

    saved = ("points", "values", "_ranks")

    def __init__(self, dimensions: int, columns: int) -> None:
        self.points, self.values = np.empty((0, dimensions)), np.empty((0, columns))
        self._ranks = np.empty(0)

    def keep(self, ids: Ints, points: Floats, values: Floats) -> None:
        is_early = len(self._ranks) + np.arange(len(ids)) < _FIRST
        ranks = np.concatenate([self._ranks, np.where(is_early, 0, ids * _GOLDEN_RATIO % 1)])
        kept = np.argsort(ranks, kind="stable")[:_KEPT]
        self._ranks = ranks[kept]
        self.points = np.concatenate([self.points, points])[kept]
        self.values = np.concatenate([self.values, values])[kept]
