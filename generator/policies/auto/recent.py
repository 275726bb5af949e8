"""The points that were proposed lately."""

import numpy as np

from generator.stateful import Stateful
from specs.arrays import Bools, Floats

_SLOT_BITS = 16


class RecentPoints(Stateful):
    """A hash table of points. A point is forgotten when another takes its slot."""

    saved = ("_slots",)

    def __init__(self) -> None:
        self._slots = np.full(2**_SLOT_BITS, np.nan)

    def holds(self, points: Floats) -> Bools:
        """Which of these were here already, or are in the batch twice. All are here afterwards."""
        marks = fingerprints(points)
        slots = marks.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> 64 - _SLOT_BITS
        seen = np.ones(len(marks), dtype=bool)
        seen[np.unique(marks, return_index=True)[1]] = False
        seen |= self._slots[slots] == marks
        self._slots[slots] = marks
        return seen


def are_among(points: Floats, others: Floats) -> Bools:
    return np.isin(fingerprints(points), fingerprints(others))


def fingerprints(points: Floats) -> Floats:
    """A number for each point. A matrix product's last digit would depend on the row's place."""
    marks = np.zeros(len(points))
    for axis, column in enumerate(points.T):
        marks += np.sqrt(np.pi + axis) * column
    return marks
