"""Sliding windows that span no gap, the split in time, and scaling."""

from typing import NamedTuple, Self

import numpy as np

from assessment.forecast.series.task import Series, Task
from specs import InputError
from specs.arrays import Bools, Floats, Ints

TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.2  # of the training part


class Split(NamedTuple):
    """The entries before `validation` are fitted. Those from `test` on take no part in training."""

    validation: int
    test: int

    @classmethod
    def of(cls, entries: int, test_share: float) -> Self:
        if not 0 <= test_share <= 0.9:
            raise InputError(f"--test-share must be from 0 to 0.9, not {test_share}")
        test = int(entries * (1 - test_share))
        return cls(int(test * (1 - _VALIDATION_SHARE)), test)

    def earlier(self) -> list[Self]:
        """The splits that roll back from this one, each validating on as many entries."""
        size = self.test - self.validation
        return [type(self)(self.validation - n * size, self.test - n * size) for n in (2, 1)]


class Scaler(NamedTuple):
    centre: Floats
    spread: Floats

    @classmethod
    def fit(cls, values: Floats) -> Self:
        centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        # Nothing can be learned from a constant column, so it is ignored if it moves later.
        return cls(centre, np.where(spread > 1e-12 * np.abs(centre), spread, np.inf))

    def scaled(self, values: Floats) -> Floats:
        return (values - self.centre) / self.spread


def window_ends(series: Series, task: Task) -> Ints:
    """The last entry of each window that has all its inputs and no gap."""
    is_known = ~np.isnan(series.inputs.sum(axis=1))
    return np.flatnonzero(_run_lengths(is_known, series.follows) >= task.window)


def labelled_ends(series: Series, task: Task, start: int, stop: int) -> Ints:
    """Those windows whose outputs were all measured, between these entries and with no gap."""
    first, last = task.leads[0], task.leads[-1]
    ends = window_ends(series, task)
    ends = ends[(ends + first >= start) & (ends + last < stop)]
    measured = _run_lengths(~np.isnan(series.target), series.follows)
    is_whole = (measured[ends + last] >= task.steps) & (
        task.estimate | series.follows[ends + first]
    )
    return ends[is_whole]


def windows_at(inputs: Floats, ends: Ints, window: int) -> Floats:
    """[ends, window, columns]"""
    return inputs.take(ends[:, None] + np.arange(1 - window, 1), axis=0)


def labels_at(series: Series, task: Task, ends: Ints) -> Floats:
    """[ends, steps]"""
    labels: Floats = series.target[ends[:, None] + np.array(task.leads)]
    return labels


def thinned(items: Ints, most: int) -> Ints:
    """At most so many, evenly spread."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(np.int64)]


def _run_lengths(is_known: Bools, follows: Bools) -> Ints:
    """For each entry, how many known ones in a row end there with no gap between them."""
    places = np.arange(len(is_known))
    starts = np.where(is_known, np.where(follows, 0, places), places + 1)
    return places + 1 - np.maximum.accumulate(starts)
