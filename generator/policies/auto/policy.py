"""Dealing jobs out to the niches and their samplers, and handing the results back."""

from typing import NamedTuple, Self

import numpy as np

from generator.model.best import Best, exact_best
from generator.model.goal import INFEASIBLE
from generator.policies.auto.allotment import allot
from generator.policies.auto.archive import Archive
from generator.policies.auto.judge import CASE, Judge
from generator.policies.auto.niche import Niche
from generator.policies.auto.niches import Niches
from generator.policies.auto.noise import Noise
from generator.policies.auto.recent import RecentPoints
from generator.policies.auto.samplers import KEEPS_VALUES, SAMPLERS, mix
from generator.policies.auto.samplers.coordinate import hop
from generator.policies.auto.shares import Origins, Shares
from generator.policies.auto.thrift import toward_short_jobs
from generator.policies.base import Knowledge, Policy, Results
from specs.arrays import Bools, Floats, Ints
from specs.spec import MEASURED

# Each lot costs a call of its sampler, so one request serves only a few of the scouts.
_SCOUT_LOTS = 4
_CANDIDATES_NEAR_CRASHES = 4
_TRIES_TO_PART = 4
# A small grid is run whole before any point is run twice.
_FIRST_TWIN_IN_A_GRID = 100


class _Lot(NamedTuple):
    niche: Niche
    sampler: int
    share: float


class Auto(Policy):
    saved = ("_niches", "_noise", "_origins", "_shares", "_recent", "_latest", "_archive")
    measures_noise = expands_ranges = goes_stale = True

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(knowledge)
        goal = knowledge.goal
        self._scored = np.isin(np.arange(len(goal.columns)), goal.scored_columns)
        is_timed = any(goal.columns[column] in MEASURED for column in goal.scored_columns)
        self._noise = Noise(self.dimensions, len(goal.columns), varies_by_host=is_timed)
        self._judge = Judge(knowledge, self._noise)
        self._niches = Niches(knowledge, self._judge)
        self._origins, self._shares = Origins(), Shares()
        self._recent = RecentPoints()
        self._archive = Archive(self.dimensions, len(goal.columns) + 1)
        self._latest = np.full(self.dimensions, 0.5)

    @property
    def takes_leaders_as_exact(self) -> bool:
        return not self._noise.present

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        ranges, evidence = self.knowledge.ranges, self.knowledge.evidence
        candidates = _CANDIDATES_NEAR_CRASHES if evidence.failures else 1
        points = ranges.uniform(len(ids) * candidates, rng).reshape(len(ids), candidates, -1)
        niches, samplers = np.zeros((2, len(ids)), np.int64)
        lots, uniform_share = self._lots(len(ids), rng)
        shares = np.array([*(lot.share for lot in lots), uniform_share])
        ends = np.cumsum(rng.multinomial(len(ids), shares / shares.sum()))
        for lot, rows in zip(lots, np.split(rng.permutation(len(ids)), ends), strict=False):
            if len(rows):
                drawn = self._draw(lot, len(rows) * candidates, rng)
                points[rows] = drawn.reshape(len(rows), candidates, -1)
                niches[rows], samplers[rows] = lot.niche.number, lot.sampler
        if lots:
            leader = self._niches.leader
            free = (niches == leader.number) & ~KEEPS_VALUES[samplers]
            points[free] += toward_short_jobs(leader.frame, self.knowledge)
        chosen = self._safest(self._inside(points, rng), rng)
        if not self._noise.present and not self.knowledge.visited.matters:
            self._part_copies(chosen, rng)
        twins = np.flatnonzero(self.repeats(ids))
        chosen[twins] = np.vstack([self._latest, chosen])[twins]
        niches[twins] = niches[np.maximum(twins - 1, 0)]
        self._latest = chosen[-1].copy()
        self._origins.note(ids, niches, samplers)
        return chosen

    def adopt(self, params: Floats) -> None:
        self._recent.holds(self.knowledge.spec.space.to_unit(params))

    def repeats(self, ids: Ints) -> Bools:
        first = _FIRST_TWIN_IN_A_GRID if self.knowledge.spec.space.shape else 0
        return self._noise.twins(ids) & (ids >= first) & self._niches.leader.formed

    def learn(self, results: Results) -> None:
        points = self.knowledge.spec.space.to_unit(results.params)
        # Noise in a metric that neither the goal nor a constraint uses is none of our concern.
        values = np.where(self._scored, results.values, 0)
        average = self.knowledge.evidence.for_average_case(values, results.cases)
        self._noise.learn(results.ids, points, average * self._scored, results.hosts)
        niches, samplers = self._origins.of(results.ids)
        own = niches == self._niches.leader.number
        self._shares.learn(self._niches.leader, samplers[own], results[own])
        self._shares.count_failures(samplers[niches > 0], results.losses[niches > 0])
        values = np.column_stack([values, results.cases])
        self._niches.learn(niches, points, values, results.losses)
        if self.knowledge.spec.forecasts:
            usable = results.losses < np.inf
            self._archive.keep(results.ids[usable], points[usable], values[usable])

    def rescore(self) -> None:
        self._niches.rescore(self._archive)
        leader = self._niches.leader
        if len(leader.losses) and not leader.blur and not self._judge.revises:
            params = self.knowledge.spec.space.from_unit(leader.points[:1])
            record = self.knowledge.evidence.record
            record.learn(params, leader.values[:1, :CASE], leader.losses[:1])

    def take_over(self, earlier: Self, withdrawn: Floats) -> None:
        self._origins, self._shares = earlier._origins, earlier._shares
        self._recent, self._latest = earlier._recent, earlier._latest
        self._niches.take_over(earlier._niches, withdrawn)

    def leaders(self) -> Floats | None:
        leader = self._niches.leader
        return leader.points[: leader.least_elite // 2] if leader.formed else None

    def best(self) -> Best | None:
        knowledge, leader = self.knowledge, self._niches.leader
        if self._noise.present or self._judge.revises:
            return self._judge.best(leader.points, leader.values) if leader.formed else None
        exact = self._noise.pairs or knowledge.visited.repeatable
        if exact and knowledge.evidence.record.loss < INFEASIBLE:
            return exact_best(knowledge.evidence, knowledge.goal)
        return None

    def _lots(self, count: int, rng: np.random.Generator) -> tuple[list[_Lot], float]:
        """The niches' lots, and the share that is left for the whole space."""
        leader = self._niches.leader
        if not leader.formed:
            return [], 1.0
        allotment = allot(leader, self.knowledge.book.open + count, self.knowledge.evidence.count)
        shares = allotment.leader * self._shares.avoid_failures(
            mix("blurred" if leader.blur else "leader")
        )
        shares += allotment.hops * mix("hops")
        shares = shares if leader.blur else self._shares.adjust(shares)
        lots = [_Lot(leader, sampler, share) for sampler, share in enumerate(shares.tolist())]
        self._niches.send_scouts(allotment.scout_count, rng)
        if scouts := self._niches.scouts:
            hunger = np.array([scout.breadth for scout in scouts]) ** 0.7
            for index in rng.choice(len(scouts), _SCOUT_LOTS, p=hunger / hunger.sum()).tolist():
                scout = scouts[index]
                kind = "blurred" if scout.blur else "wide" if scout.breadth > 1 else "scout"
                sampler = int(rng.multinomial(1, self._shares.avoid_failures(mix(kind))).argmax())
                lots.append(_Lot(scout, sampler, allotment.scouts / _SCOUT_LOTS))
        return lots, allotment.uniform

    def _draw(self, lot: _Lot, count: int, rng: np.random.Generator) -> Floats:
        if lot.niche.formed:
            return SAMPLERS[lot.sampler](lot.niche, count, rng)
        return rng.normal(lot.niche.start, lot.niche.radius, (count, self.dimensions))

    def _inside(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Clipping finds an optimum on a face, and reflecting keeps the cloud from flattening."""
        ranges = self.knowledge.ranges
        clipped = rng.random((*points.shape[:2], 1)) < 0.5
        return np.where(clipped, points.clip(ranges.low, ranges.high), ranges.reflect(points))

    def _part_copies(self, points: Floats, rng: np.random.Generator) -> None:
        """Rounding and clipping make copies, which teach nothing where there is no noise."""
        space, rows = self.knowledge.spec.space, np.arange(len(points))
        for _ in range(_TRIES_TO_PART):
            rows = rows[self._recent.holds(space.to_unit(space.from_unit(points[rows])))]
            if not len(rows):
                return
            points[rows] = self.knowledge.ranges.reflect(hop(points[rows], rng))

    def _safest(self, points: Floats, rng: np.random.Generator) -> Floats:
        """One of each job's candidates. Some one always wins, so no region is walled off."""
        if points.shape[1] == 1:
            return points[:, 0]
        flat = points.reshape(-1, self.dimensions)
        worth = np.log(1.01 - self.knowledge.evidence.failure_rate(flat))
        keys = (worth + rng.gumbel(size=len(flat))).reshape(points.shape[:2])
        chosen: Floats = points[np.arange(len(points)), keys.argmax(axis=1)]
        return chosen
