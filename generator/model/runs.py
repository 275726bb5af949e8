"""Single results, the latest few thousand of them, and what repeats among them show."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from generator.stateful import Stateful
from specs.arrays import Batch, Bools, Floats, Ints

RECENT = 4096
# Among results from volunteers' hosts, a few repeats differ because one of them is false.
_LATEST_GROUPS, _DIFFERING_SHARE = 32, 0.25
_FEWEST_ON_HOSTS = 4  # so that one false result alone is never noise
# Values with many digits never agree by chance. Counts, and wins and losses, often do.
_FINE_REPEATS, _COARSE_REPEATS = 4, 20
_LATEST_VALUES, _DISTINCT_SHARE = 64, 0.8


@dataclass(frozen=True, eq=False)
class Runs(Batch):
    """Jobs that succeeded or failed."""

    ids: Ints
    params: Floats
    cases: Ints
    values: Floats  # the goal's columns; for a failure, NaN or its penalty
    failed: Bools
    hosts: Ints

    @property
    def marks(self) -> NDArray[np.uint64]:
        """Runs share a mark if they have the same setting and case."""
        return digest(np.column_stack([self.params, self.cases]))

    def at(self, params: Floats) -> "Runs":
        return self[(self.params == params).all(axis=1)]

    def latest_of_each(self) -> "Runs":
        """In order of id. A job may be here twice, if a success replaced its failure."""
        return self[len(self) - 1 - np.unique(self.ids[::-1], return_index=True)[1]]


class KeptRuns(Stateful):
    """Runs that a snapshot saves."""

    saved = resized = ("ids", "params", "cases", "values", "failed", "hosts")

    def __init__(self, dimensions: int, columns: int) -> None:
        self.ids, self.cases, self.hosts = np.empty((3, 0), np.int64)
        self.params, self.values = np.empty((0, dimensions)), np.empty((0, columns))
        self.failed = np.empty(0, dtype=bool)

    @property
    def runs(self) -> Runs:
        return Runs(self.ids, self.params, self.cases, self.values, self.failed, self.hosts)

    @runs.setter
    def runs(self, runs: Runs) -> None:
        vars(self).update(vars(runs))


class RecentRuns(Stateful):
    """The latest results, good and bad alike, so that a fit to them is not biased by luck."""

    saved = ("_ring", "_added")

    def __init__(self, dimensions: int, columns: int) -> None:
        self._ring, self._added = KeptRuns(dimensions, columns), 0

    def __len__(self) -> int:
        return len(self._ring.ids)

    @property
    def runs(self) -> Runs:
        """Oldest first."""
        return self._ring.runs[np.arange(self._added - len(self._ring.ids), self._added) % RECENT]

    def add(self, runs: Runs) -> None:
        if room := RECENT - len(self._ring.ids):
            self._ring.runs = Runs.join([self._ring.runs, runs[:room]])
        self._added += len(runs)
        if (count := min(len(runs) - room, RECENT)) > 0:
            rows = np.arange(self._added - count, self._added) % RECENT
            for name, array in vars(runs).items():
                getattr(self._ring, name)[rows] = array[len(runs) - len(rows) :]


class Repeats(NamedTuple):
    """What runs of the same setting have shown. The arrays have an entry for each column."""

    noisy: Bools  # whether it differed on the same case
    varies: Bools  # whether it differed at all, if only from case to case
    jumps: Floats  # the largest such difference on one case
    lacking: Ints  # how many more repeats must agree before it counts as exact

    @classmethod
    def among(cls, runs: Runs) -> "Repeats":
        """The runs must be in order of id."""
        runs = runs[np.flatnonzero(~np.isnan(runs.values).all(axis=1))]
        from_hosts = len(np.unique(runs.hosts)) > 1
        ranges, count = _ranges(runs.values, marks := runs.marks)
        varies = noisy = _differ(ranges, from_hosts)
        if runs.cases.max(initial=-1) >= 0:
            varies = noisy | _differ(_ranges(runs.values, digest(runs.params))[0], from_hosts)
        unrepeated = runs.values[first_of_each(marks)[-_LATEST_VALUES:]]
        needed = np.where(_is_coarse(unrepeated), _COARSE_REPEATS, _FINE_REPEATS)
        return cls(noisy, varies, ranges.max(axis=0, initial=0), np.maximum(needed - count, 0))

    @property
    def exact(self) -> Bools:
        return np.asarray(~self.noisy & (self.lacking == 0))


def _ranges(values: Floats, marks: NDArray[np.uint64]) -> tuple[Floats, int]:
    """Of each group of several, the latest last, and how many rows repeat an earlier one."""
    order = np.argsort(marks, kind="stable")
    _, starts, counts = np.unique(marks[order], return_index=True, return_counts=True)
    if not len(starts):
        return values, 0
    ranges = np.fmax.reduceat(values[order], starts) - np.fmin.reduceat(values[order], starts)
    by_age = np.argsort(order[starts + counts - 1][counts > 1])
    return np.nan_to_num(ranges[counts > 1][by_age]), len(marks) - len(starts)


def _differ(ranges: Floats, from_hosts: bool) -> Bools:
    if not from_hosts:
        return np.asarray(ranges.any(axis=0))
    latest = ranges[-_LATEST_GROUPS:] > 0
    return np.asarray(latest.sum(axis=0) > _DIFFERING_SHARE * max(len(latest), _FEWEST_ON_HOSTS))


def _is_coarse(values: Floats) -> Bools:
    """Whether a column's values often tie, so that two runs may well agree by chance."""
    distinct = np.array([len(np.unique(column)) for column in values.T])
    return np.asarray(distinct < _DISTINCT_SHARE * len(values))


def first_of_each(items: NDArray[Any]) -> Ints:
    """Where each distinct number or row first occurs, in order."""
    axis = 0 if items.ndim > 1 else None
    return np.sort(np.unique(items, axis=axis, return_index=True)[1])


def digest(rows: Floats) -> NDArray[np.uint64]:
    """A number for each row, which only an equal row shares."""
    mixed = np.zeros(len(rows), np.uint64)
    # Adding zero turns -0.0 into 0.0.
    for column in (np.where(np.isnan(rows), np.inf, rows) + 0.0).view(np.uint64).T:
        mixed = (mixed ^ column ^ column >> 32) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> 29) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> 32
    return mixed
