"""Dealing jobs among the ways to advance a front, by what each has lately added to it."""

from typing import Self

import numpy as np

from generator.model.front.estimates import Estimates, Estimator
from generator.model.front.front import Front
from generator.model.model import Model, Results
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.moves import hop
from generator.policies.auto.opening import opening
from generator.policies.auto.recent import RecentPoints
from generator.policies.base import Policy
from generator.policies.front.landscape import Landscape
from generator.policies.front.moves import MOVES
from generator.policies.front.niches import SEARCHES
from generator.policies.front.sweep import FrontSweep
from generator.policies.front.volume import VolumeSearch
from specs.arrays import Floats, Ints

_SHARES = np.array([*MOVES.values(), *SEARCHES.values(), 2.5, 0.3])
_SWEEP, _ANYWHERE = len(_SHARES) - 2, len(_SHARES) - 1
_EARNED = 0.4  # of the jobs go by the gains of the last so many results
_MEMORY, _MOST_SCORED, _REMEMBERED_JOBS = 1500, 200, 2**18
# A local search is costly to set up, so a batch has few of each kind, and in a large study one.
_JOBS_PER_SEARCH, _MOST_SEARCHES, _LARGE = 10, 3, 30_000
# Half of the jobs are the model's with this many out, or after this many results.
_WIDE_FLEET, _MANY_RESULTS, _MOST_SIZE = 90, 1000, 100
_MODEL_SHARE, _LEAST_SHARE = 0.9, 0.1


class FrontSearch(Policy):
    saved = ("_volume", "_sweep", "_recent", "_origins", "_gains", "_results", "_next_id")
    confirms = expands_ranges = goes_stale = True

    def __init__(self, model: Model, front: Front) -> None:
        super().__init__(model)
        self._front, self._discrete = front, Discrete(model.spec)
        self._volume, self._recent = VolumeSearch(model, self._discrete), RecentPoints()
        self._sweep = FrontSweep(model, self._discrete)
        self._origins = np.full(_REMEMBERED_JOBS, -1, np.int8)  # by id, the place in the shares
        self._gains, self._results = np.zeros((2, len(_SHARES)))
        self._next_id = 0
        self._held: Estimates | None = None
        self._landscape: Landscape | None = None

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        landscape, ranges = self._current_landscape(), self.model.ranges
        origins = np.full(len(ids), -1)
        if len(landscape.valued) <= min(self.dimensions, 4) or ids[-1] <= 2 * self.dimensions:
            points = opening(self.model, self._discrete, ids, rng)
        else:
            points = self._by_model(ids, landscape, rng)
            counts = rng.multinomial(len(ids) - len(points), self._shares())
            origins[len(points) :] = np.arange(len(counts)).repeat(counts)
            drawn = (self._draw(way, n, landscape, rng) for way, n in enumerate(counts) if n)
            order = rng.permutation(len(ids))
            points, origins = np.vstack([points, *drawn])[order], origins[order]
            points = ranges.bring_inside(points, rng)
        if not self.model.spec.space.shape:
            spec = self.model.spec
            copies = self._recent.holds(spec.space.to_unit(spec.settings(points)))
            points[copies] = ranges.reflect(hop(points[copies], self._discrete, rng))
        self._origins[ids % _REMEMBERED_JOBS] = origins
        return points

    def adopt(self, params: Floats) -> None:
        self._recent.holds(self.model.spec.space.to_unit(params))

    def learn(self, results: Results) -> None:
        """A way's gain is how far its results lie ahead of the front."""
        model, places = self.model, results.ids % _REMEMBERED_JOBS
        origins, self._origins[places] = self._origins[places], -1
        if swept := results[origins == _SWEEP]:
            points = model.spec.space.to_unit(swept.params)
            self._sweep.learn(swept.ids, points, self._losses(swept))
        rows = np.flatnonzero(origins >= 0)[:_MOST_SCORED]
        if not len(rows) or not len(self._front.members):
            return
        gains = self._front.leads(self._losses(results[rows])).clip(0)
        kept = np.exp(-len(results) / _MEMORY)
        self._gains = kept * self._gains + np.bincount(origins[rows], gains, len(_SHARES))
        self._results = kept * self._results + np.bincount(origins[rows], minlength=len(_SHARES))

    def suppose(self, results: Results | None) -> None:
        had_held, self._held = self._held, None
        if results and not self._front.is_estimated:
            runs = results.as_runs()
            self._held = Estimator(self.model, runs, self._front.varies, self._front.noisy).own()
        if had_held or self._held:
            self._landscape = None

    def take_over(self, earlier: Self, withdrawn: Floats) -> None:
        self._origins, self._recent = earlier._origins, earlier._recent

    def leaders(self) -> Floats | None:
        front = self._front
        is_formed = len(front.members) and self.model.evidence.count > 4 * (self.dimensions + 1)
        return (
            self.model.spec.space.to_unit(front.known.params[front.members]) if is_formed else None
        )

    def _losses(self, results: Results) -> Floats:
        """In each goal, for the average case. Infinite for a result that is of no use."""
        goal, evidence = self.model.goal, self.model.evidence
        values = evidence.for_average_case(results.values, results.cases)
        losses = goal.each_of_results(results.params, values)
        return np.where(results.losses[:, None] < goal.hopeless, losses, np.inf)

    def _current_landscape(self) -> Landscape:
        if not self._landscape or self._landscape.source is not self._front.known:
            self._landscape = Landscape(self.model, self._front, self._discrete, self._held)
        return self._landscape

    def _by_model(self, ids: Ints, landscape: Landscape, rng: np.random.Generator) -> Floats:
        """It has one try at each job, since it would only give the same point again."""
        model = self.model
        is_new, self._next_id = ids[0] >= self._next_id, max(self._next_id, int(ids[-1]) + 1)
        crowds = (model.jobs.open + len(ids)) / _WIDE_FLEET, model.evidence.count / _MANY_RESULTS
        share = _MODEL_SHARE / (1 + crowds[0] ** 4) / (1 + crowds[1] ** 4)
        is_worth_it = is_new and share > _LEAST_SHARE and self._discrete.coded_size <= _MOST_SIZE
        if is_worth_it and (count := rng.binomial(len(ids), share)):
            return self._volume.propose(count, landscape, rng)
        return np.empty((0, self.dimensions))

    def _shares(self) -> Floats:
        shares: Floats = _SHARES.copy()
        shares[_SWEEP] *= 0 if self._front.is_estimated else self._sweep.promise
        shares /= shares.sum()
        if self._gains.any() and not self._front.is_estimated:
            earned = shares * self._gains / (self._results + 5)
            shares = (1 - _EARNED) * shares + _EARNED * earned / earned.sum()
        return shares

    def _draw(self, way: int, count: int, landscape: Landscape, rng: np.random.Generator) -> Floats:
        if way < len(MOVES):
            return [*MOVES][way](landscape.parents, count, rng)
        if way == _ANYWHERE or len(landscape.valued) < 4 * (self.dimensions + 1):
            return self.model.ranges.uniform(count, rng)
        if way == _SWEEP:
            return self._sweep.propose(count, landscape, rng)
        search = [*SEARCHES][way - len(MOVES)]
        most = _MOST_SEARCHES if self.model.evidence.count < _LARGE else 1
        lots = np.array_split(np.arange(count), min(1 + count // _JOBS_PER_SEARCH, most))
        return np.vstack([search(landscape, len(lot), rng) for lot in lots])
