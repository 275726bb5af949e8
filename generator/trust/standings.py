"""How each host has fared in checks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

# An honest host should be blamed for a run of bad luck no more often than this.
_FALSE_BLAME = 1e-6
_FEWEST_STRIKES = 3
_VOTES_OF_PRIOR = 20


def run_too_long_for_luck(chance: float) -> float:
    """How many bad outcomes in a row that is, if each has this chance."""
    return math.log(_FALSE_BLAME) / math.log(chance)


@dataclass
class Standings:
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
    def of(cls, tallies: Iterable[tuple[int, int, int, int]]) -> "Standings":
        """From rows of a host, the times it agreed and was outvoted, and its suspicion."""
        standings = cls()
        for host, agreed, outvoted, suspicion in tallies:
            if suspicion:
                standings.suspicion[host] = suspicion
            if agreed:
                standings.proven.add(host)
                standings.votes += agreed + outvoted
                standings.outvoted += outvoted
        return standings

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
