"""Dealing jobs out to the niches and their moves, and handing the results back."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from generator.batches import NO_HOST
from generator.model.best import Best, estimated_best
from generator.model.goal import INFEASIBLE
from generator.model.model import Model, Results
from generator.model.race import Race
from generator.model.runs import RECENT, Repeats, Runs
from generator.policies.auto.branches import Branches
from generator.policies.auto.challenger import Bet, Surroundings
from generator.policies.auto.estimates import CASE, NoisyGoal
from generator.policies.auto.frame import Frame
from generator.policies.auto.moves import KEEPS_VALUES, MOVES, hop, mix
from generator.policies.auto.niche import Niche
from generator.policies.auto.niches import Archive, Niches, allot
from generator.policies.auto.noise import Noise
from generator.policies.auto.recent import RecentPoints
from generator.policies.auto.shares import Origins, Shares
from generator.policies.base import Policy
from specs.arrays import Bools, Floats, Ints

# Each lot costs a call of its move, so one request serves only a few of the scouts.
_SCOUT_LOTS = 4
_CANDIDATES_NEAR_CRASHES = 4
_TRIES_TO_PART = 4
# A small grid is run whole before any point is run twice.
_FIRST_TWIN_IN_A_GRID = 100
_ENOUGH_PAIRS = 32  # more from one setting would crowd out the twins, which map the noise
_SETTLED, _THIN = 8, 0.015  # elites, and a share of the ranges
_REVIEW_GROWTH, _REVIEW_GAPS = 0.15, (10, 4096)
_SHORT_JOB_WEIGHT, _MOST_DEVIATIONS = 1.0, 0.8


class _Lot(NamedTuple):
    niche: Niche
    move: int
    share: float


class Auto(Policy):
    saved = (
        "_niches",
        "_noise",
        "_origins",
        "_shares",
        "_recent",
        "_latest",
        "_archive",
        "_branches",
    )
    confirms = expands_ranges = goes_stale = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        goal = model.goal
        self._scored = np.isin(np.arange(len(goal.columns)), goal.scored_columns)
        self._noise = Noise(
            self.dimensions, len(goal.columns), self._level, varies_by_host=goal.is_timed
        )
        self._noisy_goal = NoisyGoal(model, self._noise)
        self._niches = Niches(model, self._noisy_goal)
        self._origins, self._shares = Origins(), Shares()
        self._recent = RecentPoints()
        self._archive = Archive(self.dimensions, len(goal.columns) + 1)
        self._branches = Branches(model.spec)
        self._latest = np.full(self.dimensions, 0.5)
        self._next_review = 0  # in results
        self._supposed: dict[int, Niche] = {}  # by number, copies that have taken held results

    @property
    def takes_leaders_as_exact(self) -> bool:
        return not self._noise.present

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        ranges, evidence = self.model.ranges, self.model.evidence
        candidates = _CANDIDATES_NEAR_CRASHES if evidence.failures else 1
        points = ranges.uniform(len(ids) * candidates, rng).reshape(len(ids), candidates, -1)
        niches, moves = np.zeros((2, len(ids)), np.int64)
        lots, uniform_share = self._lots(len(ids), rng)
        shares = np.array([*(lot.share for lot in lots), uniform_share])
        ends = np.cumsum(rng.multinomial(len(ids), shares / shares.sum()))
        for lot, rows in zip(lots, np.split(rng.permutation(len(ids)), ends), strict=False):
            if len(rows):
                drawn = self._draw(lot, len(rows) * candidates, rng)
                points[rows] = drawn.reshape(len(rows), candidates, -1)
                niches[rows], moves[rows] = lot.niche.number, lot.move
        if lots:
            leader = self._as_supposed(self._niches.leader)
            free = (niches == leader.number) & ~KEEPS_VALUES[moves]
            points[free] += toward_short_jobs(leader.frame, self.model)
        chosen = self._safest(self._inside(points, rng), rng)
        if not self.model.spec.space.shape:
            self._part_copies(chosen, rng)
        twins = np.flatnonzero(self.repeats(ids))
        chosen[twins] = np.vstack([self._latest, chosen])[twins]
        niches[twins] = niches[np.maximum(twins - 1, 0)]
        self._latest = chosen[-1].copy()
        self._origins.note(ids, niches, moves)
        return chosen

    def adopt(self, params: Floats) -> None:
        self._recent.holds(self.model.spec.space.to_unit(params))

    def repeats(self, ids: Ints) -> Bools:
        first = _FIRST_TWIN_IN_A_GRID if self.model.spec.space.shape else 0
        return self._noise.twins(ids) & (ids >= first) & self._niches.leader.formed

    def learn(self, results: Results) -> None:
        points = self.model.spec.space.to_unit(results.params)
        values = self._with_cases(results)
        self._noise.learn(results.ids, points, values, results.hosts)
        if self.model.spec.cases:
            self._noise.measure()
        if self._noisy_goal.limits:
            losses = self._noisy_goal.own_losses(points, values)
            results = replace(results, losses=np.where(results.losses < np.inf, losses, np.inf))
        niches, moves = self._origins.of(results.ids)
        own = niches == self._niches.leader.number
        self._shares.learn(self._niches.leader, moves[own], results[own])
        self._shares.count_failures(moves[niches > 0], results.losses[niches > 0])
        self._niches.learn(niches, points, values, results.losses)
        if self.model.spec.conditions:
            self._branches.learn(results.params, points, results.losses)
        if self.model.spec.forecasts:
            usable = results.losses < np.inf
            self._archive.keep(results.ids[usable], points[usable], values[usable])

    def suppose(self, results: Results | None) -> None:
        self._supposed = {}
        if results and not self._noisy_goal.revises:
            points, numbers = (
                self.model.spec.space.to_unit(results.params),
                self._origins.of(results.ids)[0],
            )
            self._supposed = self._niches.supposing(
                numbers, points, self._with_cases(results), results.losses
            )

    def learn_confirmations(self, results: Results, race: Race) -> None:
        """Each run measures the noise. A niche takes the latest in place of its lucky result."""
        model, space = self.model, self.model.spec.space
        valued = np.flatnonzero(results.losses < np.inf)[::-1]
        latest = results[valued[np.unique(results.params[valued], axis=0, return_index=True)[1]]]
        differs = np.zeros(len(latest), dtype=bool)
        for row, params in enumerate(latest.params):
            runs = race.runs_at(params)
            runs = runs[np.flatnonzero(np.isfinite(runs.values[:, self._scored]).all(axis=1))]
            differs[row] = np.ptp(runs.values[:, self._scored], axis=0).any() if runs else False
            firsts = np.arange(0, len(runs) - 1, 2)
            is_new = np.isin(runs.ids, results.ids)
            firsts = firsts[is_new[firsts] | is_new[firsts + 1]]
            if model.goal.is_timed:
                hosts = runs.hosts[firsts]
                firsts = firsts[(hosts != runs.hosts[firsts + 1]) | (hosts == NO_HOST)]
            if len(firsts) and (self._noise.pairs < _ENOUGH_PAIRS or not self._noise.present):
                points, values = space.to_unit(runs.params), self._with_cases(runs)
                self._noise.add_pairs(points[firsts], values[firsts], values[firsts + 1])
        if self._niches.leader.noise_sd:
            if len(latest):
                self.learn(latest)  # all of them would draw the leader's cloud into one point
        elif differs.any():
            self._niches.forget(space.to_unit(latest.params[differs]))
            self.learn(latest[differs])

    def review(self, race: Race) -> None:
        """Now and then, works out again where the noisy constraints hold and hard cases succeed."""
        model, count = self.model, self.model.evidence.count
        may_have_limits = model.goal.limited_columns or (
            model.spec.cases and model.evidence.failures
        )
        if may_have_limits and count >= self._next_review and self._niches.leader.formed:
            self._next_review = count + int(np.clip(_REVIEW_GROWTH * count, *_REVIEW_GAPS))
            self._follow_limits(race, race.repeats())

    def challenger(self, race: Race, repeats: Repeats) -> Floats | None:
        bet = self._best_bet(race, repeats, follow=True)
        return self.model.spec.settings(bet.point[None])[0] if bet else None

    def rescore(self) -> tuple[Floats, Floats, Floats] | None:
        self._niches.rescore(self._archive.points, self._archive.values)
        leader = self._niches.leader
        if len(leader.losses) and not leader.noise_sd and not self._noisy_goal.revises:
            params = self.model.spec.space.from_unit(leader.points[:1])
            return params, leader.values[:1, :CASE], leader.losses[:1]
        return None

    def take_over(self, earlier: Self, withdrawn: Floats) -> None:
        self._origins, self._shares = earlier._origins, earlier._shares
        self._recent, self._latest = earlier._recent, earlier._latest
        self._niches.take_over(earlier._niches, withdrawn)

    def leaders(self) -> Floats | None:
        leader = self._niches.leader
        return leader.points[: leader.least_elite // 2] if leader.formed else None

    def best(self, race: Race, repeats: Repeats) -> Best | None:
        model = self.model
        if not (bet := self._best_bet(race, repeats, follow=False)):
            return None
        params = model.spec.settings(bet.point[None])
        if not model.goal.of_cells(params, bet.summary)[0] < INFEASIBLE:
            return None
        return estimated_best(model.evidence, model.goal, bet.point, bet.summary, bet.failure_rate)

    def _as_supposed(self, niche: Niche) -> Niche:
        return self._supposed.get(niche.number, niche)

    def _with_cases(self, results: Results | Runs) -> Floats:
        """Noise in a metric that neither the goal nor a constraint uses is none of our concern."""
        return np.column_stack([np.where(self._scored, results.values, 0), results.cases])

    def _level(self, values: Floats) -> Floats:
        return self._noisy_goal.for_average_case(values) * self._scored

    def _surroundings(self, race: Race, repeats: Repeats) -> Surroundings:
        return Surroundings(self.model, race.recent.runs, repeats, self._niches.leader.frame)

    def _follow_limits(self, race: Race, repeats: Repeats) -> Surroundings:
        surroundings, had_limits = self._surroundings(race, repeats), self._noisy_goal.limits
        self._noisy_goal.limits = surroundings if surroundings.has_limits else None
        if had_limits or surroundings.has_limits:
            runs, space = race.recent.runs, self.model.spec.space
            values = self._with_cases(runs)
            usable = np.isfinite(values).all(axis=1) & space.contains(runs.params)
            self._niches.rescore(space.to_unit(runs.params[usable]), values[usable])
        return surroundings

    def _best_bet(self, race: Race, repeats: Repeats, *, follow: bool) -> Bet | None:
        """The best point of a surface through the results, or else of the leader's own."""
        if not self._niches.leader.formed:
            return None
        near = self._follow_limits(race, repeats) if follow else self._surroundings(race, repeats)
        leader, rng = self._niches.leader, np.random.default_rng([self.model.seed, 4])
        # A surface cannot resolve a thin cloud, and sees only the end of a long search.
        # But a few fast hosts can draw the leader to the wrong place, and so can many small cases.
        is_sound = not (self.model.goal.is_timed or self.model.spec.cases)
        is_settled = (
            is_sound and leader.noise_sd and len(leader.losses) > _SETTLED * leader.least_elite
        )
        is_thin = is_settled and np.linalg.norm(leader.frame.axes, -2) < _THIN
        if not (is_thin or (is_sound and len(race.recent) == RECENT)):
            bet = near.best_bet(np.sqrt(self._noise.near(leader.points[0])[0]), rng)
            if bet and (not is_settled or leader.reaches(bet.point[None])[0]):
                return bet
        point, summary = self._noisy_goal.best_bet(leader.points, leader.values)
        return Bet(point[0], summary, near.failure_rate(point[0]))

    def _lots(self, count: int, rng: np.random.Generator) -> tuple[list[_Lot], float]:
        """The niches' lots, and the share that is left for the whole space."""
        leader = self._as_supposed(self._niches.leader)
        if not leader.formed:
            return [], 1.0
        allotment = allot(leader, self.model.jobs.open + count, self.model.evidence.count)
        shares = allotment.leader * self._shares.avoid_failures(
            mix("noisy" if leader.noise_sd else "leader")
        )
        shares += allotment.hops * mix("hops")
        shares = shares if leader.noise_sd else self._shares.adjust(shares)
        lots = [_Lot(leader, move, share) for move, share in enumerate(shares.tolist())]
        if self._niches.leader.formed:
            self._niches.send_scouts(allotment.scout_count, rng)
        if scouts := [self._as_supposed(scout) for scout in self._niches.scouts]:
            hunger = np.array([scout.breadth for scout in scouts]) ** 0.7
            for index in rng.choice(len(scouts), _SCOUT_LOTS, p=hunger / hunger.sum()).tolist():
                scout = scouts[index]
                kind = "noisy" if scout.noise_sd else "wide" if scout.breadth > 1 else "scout"
                move = int(rng.multinomial(1, self._shares.avoid_failures(mix(kind))).argmax())
                lots.append(_Lot(scout, move, allotment.scouts / _SCOUT_LOTS))
        return lots, allotment.uniform

    def _draw(self, lot: _Lot, count: int, rng: np.random.Generator) -> Floats:
        niche = lot.niche
        if not niche.formed:
            return rng.normal(niche.start, niche.radius, (count, self.dimensions))
        points = MOVES[lot.move](niche, count, rng)
        if self.model.spec.conditions and niche.number == self._niches.leader.number:
            return self._branches.vary(points, niche.points[0], rng)
        return points

    def _inside(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Clipping finds an optimum on a face, and reflecting keeps the cloud from flattening."""
        ranges = self.model.ranges
        clipped = rng.random((*points.shape[:2], 1)) < 0.5
        return np.where(clipped, points.clip(ranges.low, ranges.high), ranges.reflect(points))

    def _part_copies(self, points: Floats, rng: np.random.Generator) -> None:
        """Rounding and clipping make copies, which teach less than a new point does."""
        spec, rows = self.model.spec, np.arange(len(points))
        for _ in range(_TRIES_TO_PART):
            rows = rows[self._recent.holds(spec.space.to_unit(spec.settings(points[rows])))]
            if not len(rows):
                return
            points[rows] = self.model.ranges.reflect(hop(points[rows], rng))

    def _safest(self, points: Floats, rng: np.random.Generator) -> Floats:
        """One of each job's candidates. Some one always wins, so no region is walled off."""
        if points.shape[1] == 1:
            return points[:, 0]
        flat = points.reshape(-1, self.dimensions)
        worth = np.log(1.01 - self.model.evidence.failure_rate(flat))
        keys = (worth + rng.gumbel(size=len(flat))).reshape(points.shape[:2])
        chosen: Floats = points[np.arange(len(points)), keys.argmax(axis=1)]
        return chosen


def toward_short_jobs(frame: Frame, model: Model) -> Floats:
    """The shift that weights a Gaussian by 1 / length.

    It shrinks with the square of the cloud, so it moves a parameter that the goal leaves free, and
    not one that the goal has pinned down.
    """
    params = model.spec.space.from_unit(frame.centre + np.vstack([frame.axes, -frame.axes]))
    lengths = model.lengths(params)[0]
    ahead, behind = np.log(lengths).reshape(2, -1)
    steps = np.clip(_SHORT_JOB_WEIGHT * (behind - ahead) / 2, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    shift: Floats = steps @ frame.axes
    return shift
