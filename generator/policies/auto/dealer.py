"""Dealing jobs out to the searches, and handing each its own results back."""

from typing import NamedTuple

import numpy as np

from generator.model.model import Model, Results
from generator.model.runs import Runs
from generator.policies.auto.allotment import (
    Allotment,
    for_estimates,
    for_exact_results,
    unsolved_share,
)
from generator.policies.auto.branches import Branches
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.estimates import NoisyGoal
from generator.policies.auto.evolution import Evolution
from generator.policies.auto.leaning import one_of_each, toward_short_jobs
from generator.policies.auto.moves import KEEPS_VALUES, MOVES, hop, leading, mix, scales
from generator.policies.auto.niche import Niche
from generator.policies.auto.niches import Niches
from generator.policies.auto.opening import opening
from generator.policies.auto.recent import RecentPoints
from generator.policies.auto.shares import Origins, Shares
from generator.policies.auto.sweep import Sweep
from generator.policies.auto.trust_region import TrustRegion
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

# A job's origin is its niche's number, or one of these.
_EVOLUTION, _SWEEP = -1, -2
_JOBS_PER_SCOUTS_ELITE = 4
# Each lot costs a call of its move, so one request serves only a few of the scouts.
_SCOUT_LOTS, _JOBS_PER_LOT = 4, 12
# Under noise: the most that the response surfaces pick, and steps as shares of the leader's cloud.
_BY_SURFACES, _STEPS_ASIDE = 0.6, (0.4, 1.3)
_TRIES_TO_PART = 4
_REDRAWN_CHOICES = 0.2


class _Lot(NamedTuple):
    niche: Niche
    move: int
    share: float


class Dealer(Stateful):
    """Gives each job to one of the searches, and notes which, so that it gets the result."""

    saved = (
        *("niches", "_region", "_evolution", "_sweep", "_branches"),
        *("_origins", "_shares", "_recent", "_next_id", "_jobs_out", "likely_optima"),
    )
    resized = ("likely_optima",)

    def __init__(self, model: Model, noisy_goal: NoisyGoal) -> None:
        self._model, self._spec, self._noisy_goal = model, model.spec, noisy_goal
        self._discrete, self._branches = Discrete(model.spec), Branches(model.spec)
        self.niches = Niches(model, self._discrete, noisy_goal)
        self._region = TrustRegion(model, self._discrete, self._branches)
        self._evolution = Evolution(model, self._discrete)
        self._sweep = Sweep(model, self._discrete)
        self._origins, self._shares, self._recent = Origins(), Shares(), RecentPoints()
        self._next_id = self._jobs_out = 0
        self.likely_optima = np.empty((0, len(model.spec.space)))
        self._held: Runs | None = None
        self._supposed: dict[int, Niche] = {}  # by number, copies that have taken the held results

    def deal(self, ids: Ints, twins: Ints, rng: np.random.Generator) -> Floats:
        """A point for each job. `twins` are the rows that will copy the row before."""
        points = np.empty((len(ids), len(self._spec.space)))
        origins, moves = np.zeros((2, len(ids)), np.int64)
        self._jobs_out = self._model.jobs.open + len(ids)
        picked = self._by_model(ids, len(ids) - len(twins), rng)
        order = rng.permutation(len(ids))
        if len(picked):
            order = order[np.argsort(np.isin(order, twins), kind="stable")]
        modelled, rest = np.split(order, [len(picked)])
        points[modelled] = picked
        if len(rest) and self._as_supposed(self.niches.leader).formed:
            points[rest], origins[rest], moves[rest] = self._by_searches(ids[rest], rng)
        elif len(rest):
            points[rest] = opening(self._model, self._discrete, ids[rest], rng)
        if share := unsolved_share(self._model):
            blind = np.flatnonzero(rng.random(len(ids)) < share)
            points[blind], origins[blind] = self._model.ranges.uniform(len(blind), rng), 0
        if not self._spec.space.shape:
            self._part_copies(points, rng)
        origins[twins] = origins[np.maximum(twins - 1, 0)]
        self._origins.note(ids, origins, moves)
        return points

    def adopt(self, params: Floats) -> None:
        self._recent.holds(self._spec.space.to_unit(params))

    def learn(self, results: Results, points: Floats, values: Floats) -> None:
        leader = self.niches.leader
        origins, moves = self._origins.of(results.ids)
        own = origins == leader.number
        self._shares.learn(leader, moves[own], results[own])
        self._shares.count_failures(moves[origins > 0], results.losses[origins > 0])
        self._region.note_costs(results.costs)
        if self._spec.conditions:
            self._branches.learn(results.params, points, results.losses)
        if not self._is_exact or not leader.formed or origins.min() >= 0:
            self.niches.learn(origins, points, values, results.losses)
            return
        ids, losses, near = results.ids, results.losses, origins >= 0
        rows = np.flatnonzero(origins == _EVOLUTION)
        self._evolution.learn(ids[rows], points[rows], losses[rows], leader.best)
        rows = np.flatnonzero(origins == _SWEEP)
        self._sweep.learn(ids[rows], points[rows], losses[rows], leader.points[0])
        row = losses.argmin()
        if not near[row] and losses[row] < leader.best and self.niches.is_elsewhere(points[row]):
            self.niches.move_leader(points[row], values[row])
        else:
            near |= losses < leader.best
            self.niches.learn(origins[near], points[near], values[near], losses[near])

    def suppose(self, results: Results | None) -> None:
        self._held, self._supposed = None, {}
        if results and not self._noisy_goal.revises:
            self._held, points = results.as_runs(), self._spec.space.to_unit(results.params)
            origins, values = self._origins.of(results.ids)[0], self._noisy_goal.with_cases(results)
            self._supposed = self.niches.supposing(origins, points, values, results.losses)

    def take_over(self, earlier: "Dealer", withdrawn: Floats) -> None:
        self._origins, self._shares = earlier._origins, earlier._shares
        self._recent, self._evolution = earlier._recent, earlier._evolution
        self._evolution.withdraw(withdrawn)
        self.niches.take_over(earlier.niches, withdrawn)

    @property
    def needs_optima(self) -> bool:
        """Whether response surfaces pick jobs. A live forecast would soon outdate them."""
        is_due = self.niches.leader.noise_sd and self._region.room(self._jobs_out)
        return bool(is_due) and not self._model.forecasts.live

    @property
    def _is_exact(self) -> bool:
        """Whether a result's own loss can be taken as it is, now and later."""
        return not (self.niches.leader.noise_sd or self._noisy_goal.revises or self._spec.forecasts)

    def _as_supposed(self, niche: Niche) -> Niche:
        return self._supposed.get(niche.number, niche)

    def _by_model(self, ids: Ints, most: int, rng: np.random.Generator) -> Floats:
        """The model has one try at each job, since it would only give the same point again."""
        is_new, self._next_id = ids[0] >= self._next_id, max(self._next_id, int(ids[-1]) + 1)
        leader, jobs_out = self.niches.leader, self._jobs_out
        if is_new and leader.noise_sd and len(self.likely_optima):
            count = rng.binomial(len(ids), _BY_SURFACES * self._region.room(jobs_out))
            return self._near_optima(min(count, most), rng)
        # The model would take a hard case's failure for the setting's, or an easy one's success.
        has_hard_cases = self._spec.cases and self._model.evidence.failures
        is_fit = is_new and not (leader.noise_sd or self._noisy_goal.limits or has_hard_cases)
        share = is_fit * self._region.share(jobs_out)
        count = min(rng.binomial(int(np.sum(ids > 2 * leader.dimensions)), share), most)
        if not count:
            return np.empty((0, leader.dimensions))
        return self._region.propose(count, self._held, rng)

    def _near_optima(self, count: int, rng: np.random.Generator) -> Floats:
        """Thompson sampling, with a step aside, since jobs at an optimum cannot show its place."""
        points = rng.choice(self.likely_optima, count)
        steps = rng.standard_normal(points.shape) @ self.niches.leader.frame.axes
        points += scales(*_STEPS_ASIDE, count, rng) * steps * ~self._discrete.is_choice
        return self._model.ranges.bring_inside(points, rng)

    def _by_searches(self, ids: Ints, rng: np.random.Generator) -> tuple[Floats, Ints, Ints]:
        model, leader = self._model, self._as_supposed(self.niches.leader)
        shift, tries = toward_short_jobs(leader.frame, model)
        allotment = self._allot(leader)
        lots = self._lots(leader, allotment, len(ids), rng)
        others = allotment.evolution, allotment.sweep, allotment.uniform
        shares = np.array([*(lot.share for lot in lots), *others])
        ends = np.cumsum(rng.multinomial(len(ids), shares / shares.sum())).tolist()
        *own, evolving, swept, uniform = map(slice, [0, *ends], ends)
        points = np.empty((len(ids), tries, leader.dimensions))
        origins, moves = np.zeros((2, len(ids)), np.int64)
        for lot, rows in zip(lots, own, strict=True):
            if count := len(ids[rows]):
                points[rows] = self._draw(lot, count * tries, rng).reshape(points[rows].shape)
                origins[rows], moves[rows] = lot.niche.number, lot.move
        points[(origins == leader.number) & ~KEEPS_VALUES[moves]] += (
            shift * ~self._discrete.is_choice
        )
        if len(ids[evolving]):
            points[evolving] = self._evolution.propose(ids[evolving], rng)[:, None]
            origins[evolving] = _EVOLUTION
        if count := len(ids[swept]):
            drawn = self._sweep.propose(count * tries, leader.points[0], leader.best, rng)
            points[swept], origins[swept] = drawn.reshape(count, tries, -1), _SWEEP
        drawn = model.ranges.uniform(len(ids[uniform]) * tries, rng)
        points[uniform] = drawn.reshape(points[uniform].shape)
        return one_of_each(model, model.ranges.bring_inside(points, rng), rng), origins, moves

    def _allot(self, leader: Niche) -> Allotment:
        if not self._is_exact:
            return for_estimates(leader, self._jobs_out, self._model.evidence.count)
        promises = {
            "evolution": self._evolution.promise(leader.best),
            "sweep": self._sweep.promise(leader.best),
        }
        return for_exact_results(leader, self._jobs_out, promises)

    def _lots(
        self, leader: Niche, allotment: Allotment, jobs: int, rng: np.random.Generator
    ) -> list[_Lot]:
        mixed = mix("noisy" if leader.noise_sd else "leader")
        shares = allotment.leader * mixed + allotment.hops * mix("hops")
        shares = shares if leader.noise_sd else self._shares.adjust(shares, allotment.leader)
        shares = shares.sum() * self._shares.avoid_failures(shares)
        lots = [_Lot(leader, move, share) for move, share in enumerate(shares.tolist())]
        if not allotment.scouts or not self.niches.leader.formed:
            return lots
        theirs = allotment.scouts * self._jobs_out
        wanted = round(theirs / (_JOBS_PER_SCOUTS_ELITE * leader.least_elite))
        # A narrow fleet affords a scout only once the leader has stalled, or is down to the noise.
        self.niches.send_scouts(max(wanted, allotment.scouts > 0.25 or leader.noise_sd > 0), rng)
        scouts = [self._as_supposed(scout) for scout in self.niches.scouts]
        count = min(1 + int(allotment.scouts * jobs / _JOBS_PER_LOT), _SCOUT_LOTS)
        for index in rng.integers(len(scouts), size=count) if scouts else ():
            mixed = self._shares.avoid_failures(mix("noisy" if scouts[index].noise_sd else "scout"))
            move = int(rng.multinomial(1, mixed).argmax())
            lots.append(_Lot(scouts[index], move, allotment.scouts / count))
        return lots

    def _draw(self, lot: _Lot, count: int, rng: np.random.Generator) -> Floats:
        niche, words = lot.niche, self._discrete.choices
        if niche.formed:
            points = MOVES[lot.move](niche, count, rng)
        else:
            points = rng.normal(niche.start, niche.radius, (count, niche.dimensions))
        if len(words) and not (niche.formed and KEEPS_VALUES[lot.move]):
            models = leading(niche, niche.elite, count, rng) if niche.formed else niche.start[None]
            points[:, words] = models[:, words]
            points = self._discrete.redrawn(points, _REDRAWN_CHOICES / len(words), rng)
        if self._spec.conditions and niche.formed and niche.number == self.niches.leader.number:
            return self._branches.vary(points, niche.points[0], rng)
        return points

    def _part_copies(self, points: Floats, rng: np.random.Generator) -> None:
        """Rounding and clipping make copies, which teach less than a new point does."""
        spec, rows = self._spec, np.arange(len(points))
        for _ in range(_TRIES_TO_PART):
            rows = rows[self._recent.holds(spec.space.to_unit(spec.settings(points[rows])))]
            if not len(rows):
                return
            moved = hop(points[rows], self._discrete, rng)
            points[rows] = self._model.ranges.reflect(moved)
