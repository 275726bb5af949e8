"""Which niche and move made each job, and what each move has gained for its CPU time."""

import numpy as np

from generator.model.goal import INFEASIBLE
from generator.model.model import Results
from generator.policies.auto.moves import MOVES
from generator.policies.auto.niche import Niche
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

_REMEMBERED_JOBS = 2**20
_MEMORY, _FAILURE_MEMORY = 1500, 1000  # results
# Greedy moves gain soonest, and left to themselves they would end every search early.
_EARNED = 0.5


class Origins(Stateful):
    """The niche and the move of each job. One that is unknown or forgotten has niche 0."""

    saved = resized = ("_marks",)

    def __init__(self) -> None:
        self._marks = np.zeros(1024, np.int32)

    def note(self, ids: Ints, niches: Ints, moves: Ints) -> None:
        while len(self._marks) <= min(ids.max(), _REMEMBERED_JOBS - 1):
            self._marks = np.pad(self._marks, (0, len(self._marks)))
        self._marks[ids % _REMEMBERED_JOBS] = niches * len(MOVES) + moves

    def of(self, ids: Ints) -> tuple[Ints, Ints]:
        places = ids % _REMEMBERED_JOBS
        marks = self._marks.take(places, mode="clip") * (places < len(self._marks))
        return np.divmod(marks.astype(np.int64), len(MOVES))


class Shares(Stateful):
    saved = ("_gains", "_costs", "_results", "_failures")

    def __init__(self) -> None:
        self._gains, self._costs, self._results, self._failures = np.zeros((4, len(MOVES)))

    def learn(self, leader: Niche, moves: Ints, results: Results) -> None:
        """A gain is how far a result beats the leader's best, on the scale of its elite."""
        if not len(results) or leader.noise_sd or not leader.formed or not leader.spread:
            return
        gains = np.log1p(np.maximum(leader.best - results.losses, 0) / leader.spread)
        timed = results.costs > 0
        usual = results.costs[timed].mean() if timed.any() else 1.0
        kept = np.exp(-len(results) / _MEMORY)
        self._gains = kept * self._gains + np.bincount(moves, gains, len(MOVES))
        costs = np.where(timed, results.costs, usual)
        self._costs = kept * self._costs + np.bincount(moves, costs, len(MOVES))

    def count_failures(self, moves: Ints, losses: Floats) -> None:
        """A result that breaks a constraint is as lost as one that crashed."""
        kept = np.exp(-len(losses) / _FAILURE_MEMORY)
        self._results = kept * self._results + np.bincount(moves, minlength=len(MOVES))
        failures = np.bincount(moves, losses >= INFEASIBLE, len(MOVES))
        self._failures = kept * self._failures + failures

    def avoid_failures(self, mix: Floats) -> Floats:
        """The mix, with less for the moves whose jobs often fail.

        Choosing among a move's candidates does not help if they all lie beyond an edge.
        """
        weighted = mix * (1 - self._failures / (self._results + 2)) ** 2
        return weighted / float(weighted.sum())

    def adjust(self, shares: Floats, part: float) -> Floats:
        """Gives some of this `part` of the whole to the moves that gain most for their cost."""
        rates = self._gains / (self._costs + 0.01 * self._costs.sum() + 1e-300)
        earned = (shares > 0) * (rates / (rates.max() or 1) + 0.1) ** 2 * rates.any()
        if not earned.any():
            return shares
        moved = _EARNED * part
        adjusted: Floats = (1 - moved / shares.sum()) * shares + moved * earned / earned.sum()
        return adjusted
