"""Which points of a finite space have been run, and whether a repeat tells us anything new."""

import math

import numpy as np
from numpy.typing import NDArray

from generator.model.runs import digest
from generator.stateful import Stateful
from specs import Spec
from specs.arrays import Bools, Floats, Ints

_MAX_SLOTS = 2**22
_UNSEEN, _ISSUED = 0, 1
_REPEATS_TO_BELIEVE = 3


class Visited(Stateful):
    """A table of the points that have been sent out, and of what each gave.

    A slot holds a tag for the point in its upper half, and a digest of its result in the lower.

    Up to `_MAX_SLOTS` points have a slot each. Beyond that they share, and a point may be
    forgotten, which costs one needless repeat. In a space that is not finite, every point is new.
    """

    saved = ("_slots", "_identical", "noisy", "used_up")

    def __init__(self, spec: Spec) -> None:
        self._space = spec.space
        self._shape = (*(spec.space.shape or ()), len(spec.cases) if spec.cases else 1)
        self._has_cases = spec.cases is not None
        size = math.prod(self._shape) if spec.space.shape else 0
        self._exact = 0 < size <= _MAX_SLOTS and not spec.space.expands
        self._slots = np.zeros(size if self._exact else _MAX_SLOTS * bool(size), np.uint32)
        self._identical = 0
        self.noisy = False
        self.used_up = False

    @property
    def repeatable(self) -> bool:
        """Whether repeats have shown that the program always gives the same result."""
        return not self.noisy and self._identical >= _REPEATS_TO_BELIEVE

    @property
    def matters(self) -> bool:
        """Once the program has shown noise, a repeat is as good as a new point."""
        return len(self._slots) > 0 and not self.noisy

    def claim(self, params: Floats, cases: Ints) -> Bools:
        """Marks these points as run, and says which of them were new."""
        if not self.matters:
            return np.ones(len(params), dtype=bool)
        slots, tags = self._address(params, cases)
        new = np.zeros(len(slots), dtype=bool)
        new[np.unique(slots, return_index=True)[1]] = True
        new &= self._slots[slots] >> 16 != tags
        self._slots[slots[new]] = tags[new] << 16 | _ISSUED
        return new

    def release(self, params: Floats, cases: Ints) -> None:
        """Makes points new again, unless they have given a result."""
        if self.matters:
            slots, tags = self._address(params, cases)
            lost = self._slots[slots] == (tags << 16 | _ISSUED)
            self._slots[slots[lost]] = _UNSEEN
            self.used_up &= not lost.any()

    def compare(self, params: Floats, cases: Ints, values: Floats) -> None:
        """Holds results against earlier ones at the same point."""
        if not self.matters:
            return
        slots, tags = self._address(params, cases)
        marks = tags << 16 | np.maximum(digest(values) >> 48, _ISSUED + 1).astype(np.uint32)
        held = self._slots[slots]
        first = (held >> 16 != tags) | (held & 0xFFFF == _ISSUED)
        self._slots[slots[first]] = marks[first]
        held = self._slots[slots]
        same_point = held >> 16 == tags
        self.noisy = bool((same_point & (held != marks)).any())
        self._identical += int(same_point.sum()) - len(np.unique(slots[first]))

    def unseen(self, most: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Some points that are still new, with their cases. Sets `used_up` if there are none."""
        slots = np.flatnonzero(self._slots == _UNSEEN) if self._exact else np.empty(0, np.int64)
        self.used_up = self._exact and not len(slots)
        if not len(slots):
            return np.empty((0, len(self._space))), slots
        chosen = rng.choice(slots, min(most, len(slots)), replace=False)
        *offsets, cases = np.unravel_index(chosen, self._shape)
        return self._space.from_grid(
            np.column_stack(offsets)
        ), cases if self._has_cases else cases - 1

    def _address(self, params: Floats, cases: Ints) -> tuple[Ints, NDArray[np.uint32]]:
        offsets = np.column_stack([self._space.to_grid(params), np.maximum(cases, 0)])
        if self._exact:
            slots = np.ravel_multi_index(tuple(offsets.astype(np.int64).T), self._shape)
            return np.asarray(slots), np.ones(len(params), np.uint32)
        mixed = digest(offsets)
        return (mixed % _MAX_SLOTS).astype(np.int64), (mixed >> 48 | 1).astype(np.uint32)
