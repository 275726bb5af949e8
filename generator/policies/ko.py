"""KOE and KOM: jobs are shared among the best cells of the tree, and a sampler places each."""

from collections.abc import Callable

import numpy as np

from generator.model.goal import INFEASIBLE
from generator.model.model import Model
from generator.model.ranges import reflect
from generator.policies.base import Policy
from specs.arrays import Floats, Ints

Sampler = Callable[[Floats, Floats, Floats, np.random.Generator], Floats]
# The list shortens as results firm up the ranking. It has halved after this many a dimension.
_MOST_CELLS, _FEWEST_CELLS, _RESULTS_TO_HALVE = 32, 1, 300
_EXPLORING_RESULTS_PER_DIMENSION = 10
_LEAST_EXPLORATION = 0.01
_REDRAWS = 2


def top(low: Floats, high: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    """Near the cell's best point, by steps from a thirtieth of its side to a whole one.

    A step may leave the cell, or a search could never follow a slope across the cell's edge.
    """
    steps = (high - low) * 10 ** rng.uniform(-1.5, 0, (len(low), 1))
    return reflect(best + steps * rng.standard_normal(low.shape))


def uniform(low: Floats, high: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    return low + (high - low) * rng.random(low.shape)


def chebyshev(low: Floats, high: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    """With the density of Chebyshev nodes, which crowd toward the edges."""
    position: Floats = (1 - np.cos(np.pi * rng.random(low.shape))) / 2
    return low + (high - low) * position


SAMPLERS: dict[str, Sampler] = {"top": top, "uniform": uniform, "chebyshev": chebyshev}


def share_jobs(count: int, losses: Floats, rng: np.random.Generator, *, minimised: bool) -> Ints:
    """How many jobs each cell gets, best first: in proportion to 1/score, or else to 1/rank."""
    by_score = minimised and losses[0] > 0 and losses[-1] < INFEASIBLE
    weights = losses[0] / losses if by_score else 1 / np.arange(1, len(losses) + 1)
    shares = weights / weights.sum()
    if count < len(losses):
        # Rounding would give a run of small requests to the same few cells.
        return rng.multinomial(count, shares)
    jobs: Ints = np.floor(count * shares).astype(np.int64)
    largest_remainders = np.argsort(jobs - count * shares, kind="stable")
    jobs[largest_remainders[: count - jobs.sum()]] += 1
    return jobs


class ByExpectation(Policy):
    """KOE: cells are ranked by the goal on their means."""

    uses_ranking = True

    def __init__(self, model: Model, sampler: str | None = None) -> None:
        super().__init__(model)
        self._samplers = [SAMPLERS[sampler]] if sampler else list(SAMPLERS.values())

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        points = self._draw(len(ids), rng)
        rows = np.arange(len(ids))
        for _ in range(_REDRAWS):
            rows = rows[rng.random(len(rows)) < self.model.evidence.failure_rate(points[rows])]
            if not len(rows):
                break
            points[rows] = self._draw(len(rows), rng)
        return points

    def _draw(self, count: int, rng: np.random.Generator) -> Floats:
        points = rng.random((count, self.dimensions))
        rows = np.flatnonzero(rng.random(count) >= self._exploration())
        if len(rows):
            points[rows] = self._in_best_cells(len(rows), rng)
        return points

    def _exploration(self) -> float:
        """The share drawn from the whole space. Cells exist only where results fell."""
        if not len(self.model.ranking.cells):
            return 1.0
        return max(
            _EXPLORING_RESULTS_PER_DIMENSION / self._results_per_dimension(), _LEAST_EXPLORATION
        )

    def _results_per_dimension(self) -> float:
        return self.model.evidence.count / self.dimensions

    def _in_best_cells(self, count: int, rng: np.random.Generator) -> Floats:
        spec, ranking = self.model.spec, self.model.ranking
        tree = self.model.evidence.tree
        feasible = int(np.count_nonzero(ranking.losses < INFEASIBLE))
        most = max(
            round(_MOST_CELLS / (1 + self._results_per_dimension() / _RESULTS_TO_HALVE)),
            _FEWEST_CELLS,
        )
        listed = min(feasible or most, most)
        cells, losses = ranking.cells[:listed], ranking.losses[:listed]
        jobs = share_jobs(count, losses, rng, minimised=not spec.maximize)
        low, high = spec.space.fit_box(*tree.box(cells))
        best = tree.best(cells)[0]
        owners = np.repeat(np.arange(len(cells)), jobs)
        places = rng.permutation(count)
        first_turn = rng.integers(len(self._samplers))
        points = np.empty((count, self.dimensions))
        for turn, sampler in enumerate(self._samplers):
            rows = slice((first_turn + turn) % len(self._samplers), None, len(self._samplers))
            own = owners[rows]
            points[places[rows]] = sampler(low[own], high[own], best[own], rng)
        return points


class ByExtreme(ByExpectation):
    """KOM: cells are ranked by the goal on their favourable extremes."""

    optimistic = True
