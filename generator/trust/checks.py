"""Checking a held result: what several runs of its job come to."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np

from generator.batches import NO_HOST, Outcomes, State
from generator.trust.agreement import Agreement
from generator.trust.hosts import HostScores
from specs.arrays import Floats

_MOST_REPEATS = 5


class Cause(IntEnum):
    """Why a result is held."""

    NONE = 0
    RECORD = 1  # or any other that needs no check once its host is proven and it is no record
    OUTLIER = 2
    SPOT_CHECK = 3
    SUSPECT = 4  # its host was outvoted lately
    MEASUREMENT = 5  # of a setting that `best` or `try` reports
    DISPUTE = 6  # its replicas differ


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
    version: int
    values: Floats  # the goal's columns, in one row
    loss: float
    outcome: Outcomes  # of one row


class Decision(NamedTuple):
    winner: Vote | None  # None if no result deserves to stand
    seconder: Vote | None = None  # another user's, which agrees


@dataclass
class Check:
    """One held result, and the runs that repeat its job until two users agree."""

    cause: Cause
    votes: list[Vote]  # the held result or its replicas, and then each check that has ended
    job_out: int | None = None
    has_shown_noise: bool = False

    def users_to_avoid(self, users: set[int], doubted: set[int]) -> set[int]:
        """Those who have had their say, and those whose say does not count.

        If that leaves none of the `users`, those who have had the fewest turns may have another.
        """
        turns = Counter(vote.user for vote in self.votes if vote.user != NO_HOST)
        if users - doubted - turns.keys():
            return turns.keys() | doubted
        if len(turns) < 2:
            return set(turns)
        counted = turns.keys() - doubted or turns.keys()
        fewest = min(turns[user] for user in counted)
        return (turns.keys() | doubted) - {user for user in counted if turns[user] == fewest}

    def measure_noise(self, agreement: Agreement, scores: HostScores) -> None:
        """Teaches `agreement` how far this job's runs differ, at most once for each check.

        It takes runs of one version, and only a gap that no single user can have widened.
        """
        newest = max(vote.version for vote in self.votes)
        runs = [
            vote
            for vote in self.votes
            if (vote.state, vote.version) == (State.SUCCEEDED, newest)
            if vote.host not in scores.ignored
        ]
        firsts = _first_of_each_user(runs)
        if self.has_shown_noise or len(firsts) < 2:
            return
        own = ([vote for vote in runs if vote.user == first.user][:2] for first in firsts)
        pairs = [*combinations(firsts, 2)] if len(firsts) > 2 else [p for p in own if len(p) == 2]
        one, other = firsts[:2]
        if len(pairs) > 1:
            sides = zip(*pairs, strict=True)
            agreement.learn_closest(*(np.vstack([vote.values for vote in side]) for side in sides))
        elif _same(one, other, agreement):
            agreement.learn_pairs(one.values, other.values, np.array([[one.user, other.user]]))
        else:
            return
        self.has_shown_noise = True

    def decide(self, agreement: Agreement, scores: HostScores) -> Decision | None:
        """None if another check is due."""
        counted = [vote for vote in self.votes if vote.host not in scores.ignored]
        voters = _first_of_each_user([vote for vote in counted if vote.state >= State.FAILED])
        for one, other in combinations(voters, 2):
            if _same(one, other, agreement):
                return (
                    Decision(one, other) if one.version >= other.version else Decision(other, one)
                )
        if len({vote.job for vote in self.votes}) <= _MOST_REPEATS:
            return None
        successes = [vote for vote in voters if vote.state == State.SUCCEEDED]
        if any(scores.is_sound(vote.host) for vote in successes):
            voters = successes
        elif len(successes) == len(voters) == 1 and len(scores.users) > 1:
            return Decision(None)
        # The middle one, or the worse of two: a false record does the most harm.
        ranked = sorted(voters, key=lambda vote: vote.loss)
        return Decision(ranked[len(ranked) // 2] if ranked else None)


def verdict(vote: Vote, decision: Decision, agreement: Agreement) -> Verdict:
    """Whether a vote agreed with the decision or was outvoted.

    A crash is unclear, since honest hosts crash too. So is another version's differing result.
    """
    winner, seconder = decision
    if not (winner and seconder and vote.state == winner.state == State.SUCCEEDED):
        return Verdict.UNCLEAR
    if _same(winner, vote, agreement):
        return Verdict.AGREED
    is_comparable = vote.version in (winner.version, seconder.version, -1)
    is_wrong = is_comparable and agreement.refutes(winner.values, vote.values)[0]
    return Verdict.OUTVOTED if is_wrong else Verdict.UNCLEAR


def _first_of_each_user(votes: list[Vote]) -> list[Vote]:
    """One vote for each user. Each vote that names no host counts, as several hosts had it."""
    by_user: dict[int, Vote] = {}
    for position, vote in enumerate(votes, start=1):
        user = vote.host if vote.user == NO_HOST else vote.user
        by_user.setdefault(-position if user == NO_HOST else user, vote)
    return list(by_user.values())


def _same(one: Vote, other: Vote, agreement: Agreement) -> bool:
    if one.state != other.state:
        return False
    return one.state == State.FAILED or bool(agreement.agree(one.values, other.values)[0])
