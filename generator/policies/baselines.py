"""The policies to compare against: random search, annealing and differential evolution."""

import math
from typing import ClassVar

import numpy as np

from generator.model.model import Model, Results
from generator.model.ranges import reflect
from generator.policies.base import Policy
from specs.arrays import Floats, Ints

_CHAINS = 4
_FIRST_STEP, _LAST_STEP = 0.2, 0.002
_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 0.1, 0.01


class Random(Policy):
    """Draws uniformly, and learns nothing."""

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        return rng.random((len(ids), self.dimensions))


def worsening(new: float, old: float) -> float:
    """The change in the goal's logarithm. Across zero, where that has none, the relative change."""
    if new > 0 and old > 0:
        return math.log(new) - math.log(old)
    if new < 0 and old < 0:
        return math.log(-old) - math.log(-new)
    return (new - old) / (max(abs(new), abs(old)) or 1.0)


class Annealing(Policy):
    """Simulated annealing that never waits: any result may move its chain, however late.

    It cools in 16 hours, or over the run if that is shorter.
    """

    saved = ("_points", "_losses", "_results")
    cooling_seconds: ClassVar[float] = 16 * 3600
    cooling_results: ClassVar[int] = 3000  # where there is no clock

    def __init__(self, model: Model) -> None:
        super().__init__(model)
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
        rng = np.random.default_rng([self.model.seed, self._results, 2])
        allowed = self._cooled(_FIRST_TEMPERATURE, _LAST_TEMPERATURE) * rng.exponential(
            size=len(ids)
        )
        current, rows = self._losses.tolist(), np.full(_CHAINS, -1)
        steps = zip((ids % _CHAINS).tolist(), losses.tolist(), allowed.tolist(), strict=True)
        for row, (chain, loss, slack) in enumerate(steps):
            old = current[chain]
            if loss < old or (loss < math.inf and worsening(loss, old) < slack):
                current[chain], rows[chain] = loss, row
        self._losses[:] = current
        self._points[rows >= 0] = self.model.spec.space.to_unit(params[rows[rows >= 0]])
        self._results += len(ids)

    def _progress(self, seconds: float, share: float | None) -> float:
        return max(seconds / self.cooling_seconds, share or 0)

    def _cooled(self, first: float, last: float) -> float:
        clock = self.model.clock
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


class DifferentialEvolution(Policy):
    """Asynchronous best/1/binomial differential evolution, the method that MilkyWay@home runs.

    Jobs visit the population's slots in turn, and a result takes its slot if it is better.
    """

    saved = ("_points", "_losses")
    population: ClassVar[int] = 200
    scaling: ClassVar[tuple[float, float]] = (0.4, 1.0)
    crossover: ClassVar[float] = 0.9

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._points = np.zeros((self.population, self.dimensions))
        self._losses = np.full(self.population, np.inf)

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        count = len(ids)
        if np.isinf(self._losses).any():
            return rng.random((count, self.dimensions))
        first = rng.integers(self.population, size=count)
        second = (first + rng.integers(1, self.population, count)) % self.population
        difference = self._points[first] - self._points[second]
        mutants = (
            self._points[self._losses.argmin()]
            + rng.uniform(*self.scaling, (count, 1)) * difference
        )
        crossed = rng.random((count, self.dimensions)) < self.crossover
        crossed[np.arange(count), rng.integers(self.dimensions, size=count)] = True
        return np.where(crossed, mutants, self._points[ids % self.population]).clip(0, 1)

    def learn(self, results: Results) -> None:
        ids, params, losses = results.ids, results.params, results.losses
        best_first = np.argsort(losses, kind="stable")
        slots, firsts = np.unique(ids[best_first] % self.population, return_index=True)
        rows = best_first[firsts]
        better = losses[rows] < self._losses[slots]
        self._points[slots[better]] = self.model.spec.space.to_unit(params[rows[better]])
        self._losses[slots[better]] = losses[rows[better]]
