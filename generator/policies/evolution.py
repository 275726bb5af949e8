"""Asynchronous differential evolution (best/1/binomial), the method that MilkyWay@home runs."""

from typing import ClassVar

import numpy as np

from generator.policies.base import Knowledge, Policy, Results
from specs.arrays import Floats, Ints


class DifferentialEvolution(Policy):
    """Jobs visit the population's slots in turn, and a result takes its slot if it is better."""

    saved = ("_points", "_losses")
    population: ClassVar[int] = 200
    scaling: ClassVar[tuple[float, float]] = (0.4, 1.0)
    crossover: ClassVar[float] = 0.9

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(knowledge)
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
        self._points[slots[better]] = self.knowledge.spec.space.to_unit(params[rows[better]])
        self._losses[slots[better]] = losses[rows[better]]
