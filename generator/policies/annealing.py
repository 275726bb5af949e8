"""SAN: simulated annealing that never waits. Any result may move its chain, however late."""

import math
from typing import ClassVar

import numpy as np

from generator.policies.base import Knowledge, Policy, Results
from generator.ranges import reflect
from kotree.caching import cached_njit
from specs.arrays import Floats, Ints

_CHAINS = 4
_FIRST_STEP, _LAST_STEP = 0.2, 0.002
_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 0.1, 0.01


@cached_njit()
def worsening(new: float, old: float) -> float:
    """The change in the goal's logarithm. Across zero, where that has none, the relative change."""
    if new > 0 and old > 0:
        return math.log(new) - math.log(old)
    if new < 0 and old < 0:
        return math.log(-old) - math.log(-new)
    return (new - old) / (max(abs(new), abs(old)) or 1.0)


@cached_njit()
def _walk(current: Floats, chains: Ints, losses: Floats, slacks: Floats) -> Ints:
    """Updates each chain's `current` loss, and returns the row that it ends at, or -1."""
    rows = np.full(len(current), -1)
    for row in range(len(chains)):
        chain, loss = chains[row], losses[row]
        if loss < current[chain] or (
            loss < math.inf and worsening(loss, current[chain]) < slacks[row]
        ):
            current[chain], rows[chain] = loss, row
    return rows


class Annealing(Policy):
    """Cools in 16 hours, or over the run if that is shorter."""

    saved = ("_points", "_losses", "_results")
    cooling_seconds: ClassVar[float] = 16 * 3600
    cooling_results: ClassVar[int] = 3000  # where there is no clock

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(knowledge)
        self._points = np.zeros((_CHAINS, self.dimensions))
        self._losses = np.full(_CHAINS, np.inf)
        self._results = 0

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        chains = ids % _CHAINS
        steps = self._cooled(_FIRST_STEP, _LAST_STEP) * rng.standard_normal(
            (len(ids), self.dimensions)
        )
        points = reflect(self._points[chains] + steps)
        unstarted = np.isinf(self._losses[chains])
        points[unstarted] = rng.random((unstarted.sum(), self.dimensions))
        return points

    def learn(self, results: Results) -> None:
        ids, params, losses = results.ids, results.params, results.losses
        rng = np.random.default_rng([self.knowledge.seed, self._results, 2])
        allowed = self._cooled(_FIRST_TEMPERATURE, _LAST_TEMPERATURE) * rng.exponential(
            size=len(ids)
        )
        rows = _walk(self._losses, ids % _CHAINS, losses, allowed)
        self._points[rows >= 0] = self.knowledge.spec.space.to_unit(params[rows[rows >= 0]])
        self._results += len(ids)

    def _progress(self, seconds: float, share: float | None) -> float:
        return max(seconds / self.cooling_seconds, share or 0)

    def _cooled(self, first: float, last: float) -> float:
        clock = self.knowledge.clock
        if clock.seconds is None:
            progress = self._results / self.cooling_results
        else:
            progress = self._progress(clock.seconds, clock.share)
        return first * math.pow(last / first, min(progress, 1))


class SlowAnnealing(Annealing):
    """Cools over the whole run, or in a week if the run has no end."""

    cooling_seconds = 168 * 3600
    cooling_results = 30_000

    def _progress(self, seconds: float, share: float | None) -> float:
        return seconds / self.cooling_seconds if share is None else share
