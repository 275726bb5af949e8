"""How each host has fared in checks, and which hosts are broken."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from generator.batches import NO_HOST, Outcomes, State
from specs.arrays import Bools, Ints

# An honest host should be blamed for a run of bad luck no more often than this.
_FALSE_BLAME = 1e-6
_FEWEST_STRIKES = 3
_VOTES_OF_PRIOR = 20
_RECENT, _RECENT_PER_HOST = 200, 20
_FEWEST_OTHERS, _FEWEST_IN_A_ROW = 10, 5
_MOST_OTHERS_FAILING = 0.7


def run_too_long_for_luck(chance: float) -> float:
    """How many bad outcomes in a row that is, if each has this chance."""
    return math.log(_FALSE_BLAME) / math.log(chance)


@dataclass
class HostScores:
    """A host's suspicion rises when it is outvoted and falls when it agrees."""

    suspicion: dict[int, int] = field(default_factory=dict)  # only where it is above 0
    proven: set[int] = field(default_factory=set)  # have agreed with another user
    asked: set[int] = field(default_factory=set)  # a spot check of theirs is under way
    ignored: set[int] = field(default_factory=set)  # doubted by us, or distrusted by a person
    vouched: set[int] = field(default_factory=set)  # a person has overruled our doubt
    # Of proven hosts, which shows how often honest ones are outvoted.
    votes: int = 0
    outvoted: int = 0

    @classmethod
    def of(cls, tallies: Iterable[tuple[int, int, int, int]]) -> "HostScores":
        """From rows of a host, the times it agreed and was outvoted, and its suspicion."""
        scores = cls()
        for host, agreed, outvoted, suspicion in tallies:
            if suspicion:
                scores.suspicion[host] = suspicion
            if agreed:
                scores.proven.add(host)
                scores.votes += agreed + outvoted
                scores.outvoted += outvoted
        return scores

    @property
    def suspects(self) -> set[int]:
        return self.suspicion.keys() - self.ignored - self.vouched

    def agree(self, host: int) -> int:
        """Returns the change in its suspicion."""
        self.proven.add(host)
        self.votes += 1
        return self._move(host, -1 if host in self.suspicion else 0)

    def outvote(self, host: int, *, singled_out: bool) -> int:
        """A result that was checked for being extreme only opens the case: noise has extremes."""
        self.votes += host in self.proven
        self.outvoted += host in self.proven
        return self._move(host, 0 if singled_out and host in self.suspicion else 1)

    def deserves_doubt(self, host: int) -> bool:
        chance = (self.outvoted + 1) / (self.votes + _VOTES_OF_PRIOR)
        strikes = max(run_too_long_for_luck(chance), _FEWEST_STRIKES)
        return self.suspicion.get(host, 0) >= strikes and not (
            host in self.ignored or host in self.vouched
        )

    def _move(self, host: int, step: int) -> int:
        if suspicion := self.suspicion.pop(host, 0) + step:
            self.suspicion[host] = suspicion
        return step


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
