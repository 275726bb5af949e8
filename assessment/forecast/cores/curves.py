"""Gathers scaling runs into one curve of times for each configuration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from assessment.forecast.splits import row_groups
from specs import InputError
from specs.arrays import Bools, Floats, Ints

MOST_COUNTS = 256
# Caches can make a run somewhat more than n times as fast on n cores, but not twice that.
_MOST_EFFICIENCY = 2.0
_DEFAULT_PROBES = 3
_FEW = 0.05


@dataclass(frozen=True, eq=False)
class Curves:
    counts: Floats  # ascending
    times: Floats  # [configurations, counts]; NaN where a count was not run

    @classmethod
    def gather(cls, configurations: Ints, counts: Floats, times: Floats) -> "Curves":
        """A configuration's repeats at one count give their median."""
        import pandas as pd

        if len(np.unique(counts)) > MOST_COUNTS:
            raise InputError(f"the runs have over {MOST_COUNTS} different core counts")
        medians = pd.Series(times).groupby([configurations, counts]).median().unstack()
        return cls(medians.columns.to_numpy(np.float64), medians.to_numpy(np.float64))

    def rows(self, which: Ints | Bools) -> "Curves":
        return replace(self, times=self.times[which])

    def lengths(self) -> Ints:
        lengths: Ints = np.isfinite(self.times).sum(axis=1)
        return lengths

    def labels(self, tolerance: float) -> Floats:
        """The fewest cores whose time is within `tolerance` of the best."""
        best = np.nanmin(self.times, axis=1, keepdims=True)
        labels: Floats = self.counts[(self.times <= best * (1 + tolerance + 1e-12)).argmax(axis=1)]
        return labels

    def impossible(self) -> Bools:
        """Whether some run was too fast, beside that on the fewest cores, to have done the work."""
        least = np.nanmin(self.times * self.counts, axis=1)
        return np.asarray(self._first_work() > _MOST_EFFICIENCY * least)

    def default_probes(self) -> list[int]:
        """The smallest counts that most configurations ran, up to half the largest."""
        usual = self.counts[np.isfinite(self.times).mean(axis=0) > 0.5]
        return [int(count) for count in usual[:_DEFAULT_PROBES] if 2 * count <= usual[-1]]

    def probe(self, counts: Sequence[int], *, has_times: bool) -> dict[str, Floats]:
        """What runs at these counts tell: the time at the first, and the speed-ups over it."""
        if not counts:
            return {}
        first, *others = counts
        times = {f"time_{first}": self._at(first)} if has_times else {}
        return times | {f"speedup_{count}": self._at(first) / self._at(count) for count in others}

    def times_on(self, chosen: Floats) -> Floats:
        """Each configuration's time on its chosen count. Between measured counts, interpolated."""
        ran = zip(chosen, self.times, np.isfinite(self.times), strict=True)
        return np.array([np.interp(n, self.counts[known], times[known]) for n, times, known in ran])

    def time_lost(self, chosen: Floats) -> Floats:
        """How much longer than its best each run takes."""
        return np.asarray(self.times_on(chosen) / np.nanmin(self.times, axis=1) - 1)

    def core_hours(self, chosen: Floats) -> float:
        """Of all the runs, if each is scaled to take one core-hour on its fewest cores."""
        return float(np.sum(chosen * self.times_on(chosen) / self._first_work()))

    def logarithms(self) -> Floats:
        """Of the times on every count, interpolated where one was not run."""
        places, logarithms = np.log(self.counts), np.log(self.times)
        ran = zip(logarithms, np.isfinite(logarithms), strict=True)
        return np.array([np.interp(places, places[known], own[known]) for own, known in ran])

    def _first_work(self) -> Floats:
        first = np.isfinite(self.times).argmax(axis=1)
        return np.asarray(self.counts[first] * self.times[np.arange(len(first)), first])

    def _at(self, count: int) -> Floats:
        if count not in self.counts:
            return np.full(len(self.times), np.nan)
        return self.times[:, np.searchsorted(self.counts, count)]


def cost(counts: Floats, log_times: Floats, tolerance: float) -> Floats:
    """What a count is chosen by. At a tolerance of 5%, 1% of time is worth 20% of core-hours."""
    return log_times + tolerance * (np.log(counts) + log_times)


def find_settings(columns: Mapping[str, Floats], counts: Floats) -> list[str]:
    """The columns that hold still while the core count varies. The others came of the runs."""
    by_count = row_groups(counts[:, None])
    codes = {name: row_groups(values[:, None]) for name, values in columns.items()}
    # A setting's values are met again at other counts.
    codes = {name: own for name, own in codes.items() if _share_varying(by_count, own) > _FEW}
    # Without a setting, runs at the same count fall together. Without a rounded measurement, or
    # anything else that follows from the settings and the count, none do.
    key, cells = dict(codes), combined([by_count, *codes.values()]).max()
    for name in sorted(codes, key=lambda name: -codes[name].max()):
        others = {other: values for other, values in key.items() if other != name}
        if combined([by_count, *others.values()]).max() == cells:
            key = others
    configurations = combined([np.zeros_like(by_count), *key.values()])
    # One that varies in only a few configurations marks runs that do not belong together.
    return [name for name in codes if _share_varying(codes[name], configurations) <= _FEW]


def combined(groupings: Sequence[Ints]) -> Ints:
    """Numbers from 0, in order of appearance, for the rows that agree in all of these."""
    import pandas as pd

    groups = np.zeros(len(groupings[0]), np.int64)
    for grouping in groupings:
        groups = pd.factorize(groups * (grouping.max() + 1) + grouping)[0]
    return groups


def _share_varying(values: Ints, groups: Ints) -> float:
    """The share of the groups in which the values are not all the same."""
    pairs = np.unique(combined([groups, values]), return_index=True)[1]
    return float(np.mean(np.bincount(groups[pairs]) > 1))
