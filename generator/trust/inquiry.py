"""One held result, the runs that check it, and what they come to."""

from collections.abc import Container
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

from generator.batches import NO_HOST, Outcomes, State
from generator.trust.agreement import Agreement
from specs.arrays import Floats

_MOST_CHECKS = 5


class Cause(IntEnum):
    """Why a result is held."""

    NONE = 0
    RECORD = 1
    OUTLIER = 2
    SPOT_CHECK = 3
    SUSPECT = 4  # its host was outvoted lately


class Verdict(IntEnum):
    PENDING = 0
    UNCLEAR = 1
    AGREED = 2
    OUTVOTED = 3


class Vote(NamedTuple):
    """What one run of the job gave."""

    job: int
    state: int
    host: int
    user: int
    values: Floats  # the goal's columns
    loss: float
    outcome: Outcomes  # of one row


@dataclass
class Inquiry:
    cause: Cause
    votes: list[Vote]  # the held result, and then each check that has ended
    check: int | None = None  # the job that is out

    def winner(self, agreement: Agreement, ignored: Container[int]) -> tuple[Vote, bool] | None:
        """The result that stands and whether two users gave it, or None if another check is due."""
        voters = self._voters(ignored)
        replicas = [vote.values for vote in voters if vote.state == State.SUCCEEDED]
        # Three that all differ are the first sign of noise.
        if len(replicas) > 2:
            agreement.learn(replicas)
        for one, other in combinations(voters, 2):
            if _same(one, other, agreement):
                if len(replicas) == 2 and one.state == State.SUCCEEDED:
                    agreement.learn(replicas)
                return one, True
        if len(self.votes) <= _MOST_CHECKS:
            return None
        # The middle one, or the worse of two: a false record does the most harm.
        ranked = sorted(voters or self.votes[:1], key=lambda vote: vote.loss)
        return ranked[len(ranked) // 2], False

    def _voters(self, ignored: Container[int]) -> list[Vote]:
        """Each user's first vote. A failure may name no host, since several hosts had it."""
        by_user: dict[int, Vote] = {}
        for position, vote in enumerate(self.votes, start=1):
            if vote.state >= State.FAILED and vote.host not in ignored:
                user = vote.host if vote.user == NO_HOST else vote.user
                by_user.setdefault(-position if user == NO_HOST else user, vote)
        return list(by_user.values())


def verdict(vote: Vote, winner: Vote, agreement: Agreement) -> Verdict:
    """A crash accuses nobody, since honest hosts crash too."""
    if not vote.state == winner.state == State.SUCCEEDED:
        return Verdict.UNCLEAR
    if agreement.agree(winner.values, vote.values):
        return Verdict.AGREED
    return Verdict.OUTVOTED if agreement.refutes(winner.values, vote.values) else Verdict.UNCLEAR


def _same(one: Vote, other: Vote, agreement: Agreement) -> bool:
    if one.state != other.state:
        return False
    return one.state == State.FAILED or agreement.agree(one.values, other.values)
