"""How each host has fared in checks, and which hosts are broken."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable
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
_FEW_USERS = 8
_log = logging.getLogger(__name__)


def among(values: Ints, members: Collection[int]) -> Bools:
    return np.isin(values, np.fromiter(members, np.int64, len(members)))


def _run_too_long_for_luck(chance: float) -> float:
    """How many bad outcomes in a row rule out bad luck, if each has this chance."""
    return math.log(_FALSE_BLAME) / math.log(chance)


@dataclass
class HostScores:
    """A host's suspicion rises when it is outvoted and falls when it agrees."""

    suspicion: dict[int, int] = field(default_factory=dict)  # only where it is above 0
    proven: set[int] = field(default_factory=set)  # have agreed with another user
    ignored: set[int] = field(default_factory=set)  # doubted by us, or distrusted by a person
    vouched: set[int] = field(default_factory=set)  # a person has overruled our doubt
    newly_doubted: list[int] = field(default_factory=list)  # and not yet stored as such
    owners: dict[int, int] = field(default_factory=dict)  # of the first few users' hosts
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

    @property
    def users(self) -> set[int]:
        """Those who have reported, or some of them if they are many."""
        return set(self.owners.values())

    @property
    def doubted_users(self) -> set[int]:
        """Those whose hosts are all ignored, if users are so few that a check may well go there."""
        if len(self.users) >= _FEW_USERS:
            return set()
        return self.users - {user for host, user in self.owners.items() if host not in self.ignored}

    def meet(self, outcomes: Outcomes) -> None:
        if len(self.users) < _FEW_USERS:
            known = outcomes[outcomes.users != NO_HOST]
            hosts, rows = np.unique(known.hosts, return_index=True)
            self.owners.update(zip(hosts.tolist(), known.users[rows].tolist(), strict=True))

    def is_sound(self, host: int) -> bool:
        return host in self.proven and host not in self.suspicion and host not in self.ignored

    def agree(self, host: int, times: int = 1) -> int:
        """Notes that the host agreed with another user. Returns the change in its suspicion."""
        self.proven.add(host)
        self.votes += times
        return self._move(host, -min(self.suspicion.get(host, 0), times))

    def outvote(self, host: int, *, singled_out: bool) -> int:
        """Notes that the host was outvoted. Returns the change in its suspicion.

        A result that was `singled_out` for being extreme may be mere noise. It makes the host a
        suspect, but adds nothing if the host is one already.
        """
        self.votes += host in self.proven
        self.outvoted += host in self.proven
        step = self._move(host, 0 if singled_out and host in self.suspicion else 1)
        if self._deserves_doubt(host):
            _log.warning("host %d keeps being outvoted, so its results are not used", host)
            self.ignored.add(host)
            self.newly_doubted.append(host)
        return step

    def _deserves_doubt(self, host: int) -> bool:
        chance = (self.outvoted + 1) / (self.votes + _VOTES_OF_PRIOR)
        strikes = max(_run_too_long_for_luck(chance), _FEWEST_STRIKES)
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
        """Keeps the latest outcomes, but few of each host, so that no host crowds out the rest."""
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
        return self._in_a_row[host] >= _run_too_long_for_luck(chance)
