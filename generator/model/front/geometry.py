"""Measures of a set of losses, with a column for each goal: its scale, volume and knee."""

from typing import NamedTuple

import numpy as np

from specs.arrays import Floats, Ints

# A point that gains less than this in one goal for each unit that it loses in others sets no scale.
_LEAST_TRADE = 0.003
_FEWEST_FOR_A_SCALE, _LEAST_OF_OTHERS = 8, 0.1
CORNER = 1.1  # hypervolume is measured up to here, so that the ends of the front count too
_FURTHEST = 1e9
_LEAST_BULGE = 0.03


class Scale(NamedTuple):
    """Puts each goal from 0 at the front's best to 1 at its worst."""

    ideal: Floats
    spans: Floats

    @classmethod
    def of(cls, losses: Floats) -> "Scale":
        """Of finite losses. Where the front is only a few of them, the next best count a little."""
        proper = front = losses[unbeaten(losses)]
        for _ in range(2):
            scaled = cls._between(proper.min(axis=0), np.ptp(proper, axis=0))(front)
            proper = front[unbeaten(scaled + _LEAST_TRADE * scaled.sum(axis=1, keepdims=True))]
        spans = np.ptp(proper, axis=0)
        if len(proper) < _FEWEST_FOR_A_SCALE or not spans.all():
            ranks = np.max([np.searchsorted(np.sort(column), column) for column in losses.T], 0)
            others = losses[np.argsort(ranks, kind="stable")[:_FEWEST_FOR_A_SCALE]]
            spans = np.maximum(spans, _LEAST_OF_OTHERS * np.ptp(others, axis=0))
        return cls._between(proper.min(axis=0), spans)

    @classmethod
    def _between(cls, ideal: Floats, spans: Floats) -> "Scale":
        return cls(ideal, np.where(spans > 0, spans, 1))

    def __call__(self, losses: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip((losses - self.ideal) / self.spans, -_FURTHEST, _FURTHEST)


def unbeaten(losses: Floats) -> Ints:
    """The rows that no other is as good as in every goal. Of equal ones, the first."""
    import moocore

    return np.flatnonzero(moocore.is_nondominated(losses)) if len(losses) else np.empty(0, np.int64)


def volume(scaled: Floats) -> float:
    """The hypervolume, as a share of that of a point which is best in every goal."""
    import moocore

    if not len(scaled):
        return 0.0
    return float(moocore.hypervolume(scaled / CORNER, ref=np.ones(scaled.shape[1])))


def leads(scaled: Floats, front: Floats) -> Floats:
    """How far each is ahead of the front, or below 0, behind it."""
    from generator.model.front import kernels

    return kernels.leads(np.ascontiguousarray(scaled), np.ascontiguousarray(front))


def thinned(scaled: Floats, most: int) -> tuple[Ints, Floats]:
    """The rows that best stand for all, with the best in each goal, and the gap around each."""
    from generator.model.front import kernels

    is_end = np.isin(np.arange(len(scaled)), scaled.argmin(axis=0) if len(scaled) else ())
    return kernels.thin(np.ascontiguousarray(scaled), is_end, max(most, int(is_end.sum())))


def knee(losses: Floats) -> int:
    """The row that bulges furthest from the ends toward the ideal. With no bulge, the middle."""
    scaled = Scale.of(losses)(losses)
    sums = scaled.sum(axis=1)
    if sums.min() < sums[scaled.argmin(axis=0)].min() - _LEAST_BULGE:
        return int(sums.argmin())
    return int(np.lexsort((sums, scaled.max(axis=1)))[0])
