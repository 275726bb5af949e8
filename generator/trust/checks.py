"""Checking a held result: whether two runs of its job agree, and what several come to."""

from collections.abc import Container
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np

from generator.batches import NO_HOST, Outcomes, State
from generator.model.goal import Goal
from specs.arrays import Bools, Floats
from specs.spec import MEASURED, Tolerance

_KEPT, _NEAREST = 512, 32
# Gaps are allowed this many times their upper quartile: 6.5 standard deviations of normal noise.
_QUARTILES = 4
_CHECKS_TO_KNOW_NOISE = 20
_MOST_REPEATS = 5


class Agreement:
    """Each column's tolerance is the spec's, or the noise that replicas have shown if that is more.

    Noise is measured by the closest two of a job's results, which one liar cannot widen, and among
    jobs with similar values, since it often grows with them.
    """

    def __init__(self, goal: Goal) -> None:
        declared = {metric.name: metric.tolerance for metric in goal.spec.metrics}
        tolerances = [declared.get(name) or Tolerance() for name in goal.columns]
        self._absolute = np.array([tolerance.absolute for tolerance in tolerances])
        self._relative = np.array([tolerance.relative for tolerance in tolerances])
        # Times differ with the host, and a slow one is no liar.
        self._computed = ~np.isin(goal.columns, MEASURED)
        self._values = self._gaps = np.empty((0, len(goal.columns)))

    def agree(self, one: Floats, other: Floats) -> bool:
        return not self._beyond(one, other, self._noise(one)).any()

    def refutes(self, agreed: Floats, other: Floats) -> bool:
        """Whether `other` is wrong, and not just unlucky or measured on another host."""
        noise = self._noise(agreed)
        known = (noise == 0) | (len(self._gaps) >= _CHECKS_TO_KNOW_NOISE)
        return bool((self._beyond(agreed, other, noise) & known & self._computed).any())

    def learn(self, replicas: list[Floats]) -> None:
        pairs = np.array(list(combinations(replicas, 2)))
        gaps = np.nan_to_num(np.abs(pairs[:, 0] - pairs[:, 1]))
        values = np.nan_to_num(pairs[gaps.argmin(axis=0), 0, np.arange(gaps.shape[1])])
        self._values = np.vstack([values, self._values[: _KEPT - 1]])
        self._gaps = np.vstack([gaps.min(axis=0), self._gaps[: _KEPT - 1]])

    def _beyond(self, one: Floats, other: Floats, noise: Floats) -> Bools:
        stated = np.fmax(self._absolute, self._relative * np.fmax(np.abs(one), np.abs(other)))
        beyond: Bools = np.abs(one - other) > np.fmax(stated, noise)
        return beyond

    def _noise(self, values: Floats) -> Floats:
        if not self._gaps.any():
            return np.zeros(len(values))
        nearest = np.argsort(np.abs(self._values - values), axis=0, kind="stable")[:_NEAREST]
        gaps = np.sort(np.take_along_axis(self._gaps, nearest, axis=0), axis=0)
        noise: Floats = _QUARTILES * gaps[3 * (len(gaps) - 1) // 4]
        return noise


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
class Check:
    """One held result, and the runs that repeat its job until two users agree."""

    cause: Cause
    votes: list[Vote]  # the held result, and then each check that has ended
    job_out: int | None = None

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
        if len(self.votes) <= _MOST_REPEATS:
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
