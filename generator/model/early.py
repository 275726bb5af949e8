"""A study's first results, kept so that they can be learned again with better hindsight."""

import numpy as np

from generator.stateful import Stateful
from specs.arrays import Floats, Ints

# They are learned again at each growth by this much, and less often once they are many.
_GROWTH, _MANY, _LATER_GROWTH = 1.25, 1000, 2.6


class EarlyResults(Stateful):
    saved = ("points", "cases", "values", "_at_last_fit")

    def __init__(self, dimensions: int, columns: int, capacity: int) -> None:
        self._capacity = capacity
        self.points = np.empty((0, dimensions))
        self.cases = np.empty(0, np.int64)
        self.values = np.empty((0, columns))
        self._at_last_fit = 0

    def keep(self, points: Floats, cases: Ints, values: Floats) -> int:
        """Keeps the leading rows that there is room for.

        Returns their number if it is time to learn everything kept again, and otherwise 0.
        """
        room = self._capacity - len(self.cases)
        if not room or not len(cases):
            return 0
        self.points = np.concatenate([self.points, points[:room]])
        self.cases = np.concatenate([self.cases, cases[:room]])
        self.values = np.concatenate([self.values, values[:room]])
        growth = _GROWTH if self._at_last_fit < _MANY else _LATER_GROWTH
        if len(self.cases) < min(growth * self._at_last_fit, self._capacity):
            return 0
        self._at_last_fit = len(self.cases)
        return min(room, len(cases))
