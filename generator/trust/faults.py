"""Telling a broken host from bad parameters."""

from collections import Counter

import numpy as np

from generator.batches import NO_HOST, Outcomes, State
from generator.trust.standings import run_too_long_for_luck
from specs.arrays import Bools, Ints

_RECENT, _RECENT_PER_HOST = 200, 20
_FEWEST_OTHERS, _FEWEST_IN_A_ROW = 10, 5
_MOST_OTHERS_FAILING = 0.7


class HostFaults:
    """A host is at fault when it fails job after job while the others succeed."""

    def __init__(self) -> None:
        self._in_a_row: Counter[int] = Counter()
        self._hosts, self._bad = np.empty(0, np.int64), np.empty(0, dtype=bool)

    def find(self, outcomes: Outcomes) -> Bools:
        bad = (outcomes.states == State.FAILED) | (outcomes.states == State.SET_ASIDE)
        good = outcomes.states == State.SUCCEEDED
        self._remember(outcomes.hosts[good | bad], bad[good | bad])
        faults = np.zeros(len(outcomes), dtype=bool)
        working = set(outcomes.hosts[good].tolist()) if self._in_a_row or bad.any() else set()
        for host in working & self._in_a_row.keys():
            del self._in_a_row[host]
        for row in np.flatnonzero(bad & (outcomes.hosts != NO_HOST)).tolist():
            if (host := int(outcomes.hosts[row])) not in working:
                self._in_a_row[host] += 1
                faults[row] = self._in_a_row[host] >= _FEWEST_IN_A_ROW and self._is_no_luck(host)
        return faults

    def _remember(self, hosts: Ints, bad: Bools) -> None:
        """Only a few of each host, or one that fails jobs by the thousand would be all there is."""
        hosts, bad = np.concatenate([self._hosts, hosts]), np.concatenate([self._bad, bad])
        order = np.argsort(hosts, kind="stable")
        newer = np.searchsorted(hosts[order], hosts[order], side="right") - np.arange(len(hosts))
        kept = np.sort(order[newer <= _RECENT_PER_HOST])[-_RECENT:]
        self._hosts, self._bad = hosts[kept], bad[kept]

    def _is_no_luck(self, host: int) -> bool:
        others = self._bad[self._hosts != host]
        chance = (int(others.sum()) + 1) / (len(others) + 2)
        if len(others) < _FEWEST_OTHERS or chance > _MOST_OTHERS_FAILING:
            return False
        return self._in_a_row[host] >= run_too_long_for_luck(chance)
