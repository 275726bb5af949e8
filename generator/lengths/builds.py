"""How much longer each build of the program takes than the others, and which times are absurd."""

import numpy as np

from generator.stateful import Stateful
from specs.arrays import Bools, Floats, Ints

NO_BUILD = -1
_WINDOW = 512
# One result is absurd at 200 times its build's usual, and a host's many results at 5 times.
_HOST_REACH, _LONE_REACH, _DEVIATIONS = np.log(5), np.log(40), 3
_MAD_TO_DEVIATION = 1.48
_FEWEST_HOSTS, _RARE_SHARE = 3, 0.1


class BuildLevels(Stateful):
    """Each build's mean of some logarithms, leaving out those that its other hosts contradict.

    Results without a build were timed by the user's own machines, so all of them count.
    """

    saved = resized = ("ids", "counts", "_totals", "_hosts", "_values")

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.ids: Ints = np.empty(0, np.int64)
        self.counts, self._totals = np.empty(0), np.empty(0)
        # Each build's latest results, with NaN before the first.
        self._hosts: Ints = np.empty((0, _WINDOW), np.int64)
        self._values = np.empty((0, _WINDOW))

    def of(self, builds: Ints) -> Floats:
        """0 for a build that has no result."""
        levels: Floats = self._totals / np.maximum(self.counts, 1) @ (self.ids[:, None] == builds)
        return levels

    def learn(self, builds: Ints, hosts: Ints, values: Floats) -> Bools:
        """Says which of the values are believed."""
        believed = np.ones(len(builds), dtype=bool)
        for build in sorted(set(builds.tolist())):
            own, row = builds == build, self._row(build)
            if build != NO_BUILD:
                believed[own] = self._judge(row, hosts[own], values[own])
            self.counts[row] += np.count_nonzero(own & believed)
            self._totals[row] += values[own & believed].sum()
        return believed

    def _judge(self, row: int, new_hosts: Ints, new_values: Floats) -> Bools:
        hosts = np.concatenate([self._hosts[row], new_hosts])
        values = np.concatenate([self._values[row], new_values])
        self._hosts[row], self._values[row] = hosts[-_WINDOW:], values[-_WINDOW:]
        known = ~np.isnan(values)
        hosts, values = hosts[known], values[known]
        believed, old = ~_absurd(hosts, values), len(values) - len(new_values)
        if old < _WINDOW:
            # The window still holds them all, so the first ones are judged again with hindsight.
            kept = values[:old][believed[:old]]
            self.counts[row], self._totals[row] = len(kept), kept.sum()
        return believed[old:]

    def _row(self, build: int) -> int:
        if build not in self.ids:
            self.ids = np.append(self.ids, build)
            self.counts, self._totals = np.append(self.counts, 0), np.append(self._totals, 0)
            self._hosts = np.vstack([self._hosts, np.zeros(_WINDOW, np.int64)])
            self._values = np.vstack([self._values, np.full(_WINDOW, np.nan)])
        return int(np.argmax(self.ids == build))


def _absurd(hosts: Ints, values: Floats) -> Bools:
    """Which values lie far from the usual. Each host has one vote on that, however many it sent."""
    if np.ptp(values) < _HOST_REACH:
        return np.zeros(len(values), dtype=bool)
    _, groups, counts = np.unique(hosts, return_inverse=True, return_counts=True)
    if len(counts) < _FEWEST_HOSTS:
        # No host can be outvoted, so each result stands for itself.
        groups, counts = np.arange(len(values)), np.ones(len(values), np.int64)
    medians = _medians(values, groups, counts)
    centre = np.median(medians)
    deviation = _MAD_TO_DEVIATION * np.median(_medians(np.abs(values - centre), groups, counts))

    def reach(results: Ints | int) -> Floats:
        return np.asarray(
            _HOST_REACH + _LONE_REACH / results + _DEVIATIONS * deviation / np.sqrt(results)
        )

    absurd = np.zeros(len(values), dtype=bool)
    for side in (1, -1):
        far = side * (values - centre) > reach(1)
        far |= (side * (medians - centre) > reach(counts))[groups]
        # What many hosts report is the program's doing, as when some jobs end at once.
        if len(np.unique(groups[far])) < max(_FEWEST_HOSTS, _RARE_SHARE * len(counts)):
            absurd |= far
    return absurd


def _medians(values: Floats, groups: Ints, counts: Ints) -> Floats:
    ordered, starts = values[np.lexsort((values, groups))], np.cumsum(counts) - counts
    medians: Floats = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
    return medians
