"""`auto` as a policy: it measures the noise, has jobs dealt, and says what it would bet on."""

from dataclasses import replace
from typing import Self

import numpy as np

from generator.batches import NO_HOST
from generator.model.best import Best, estimated_best
from generator.model.goal import INFEASIBLE
from generator.model.model import Model, Results
from generator.model.race import Race
from generator.model.runs import RECENT, Repeats, digest
from generator.policies.auto.challenger import Bet, Surroundings
from generator.policies.auto.dealer import Dealer
from generator.policies.auto.estimates import CASE, NoisyGoal
from generator.policies.auto.niches import Archive
from generator.policies.auto.noise import Noise
from generator.policies.base import Policy
from specs.arrays import Bools, Floats, Ints

# A small grid is run whole before any point is run twice.
_FIRST_TWIN_IN_A_GRID = 100
_ENOUGH_PAIRS = 32  # more from one setting would crowd out the twins, which map the noise
_LEAST_WORTH = 1.5  # in results; a surface that knows less of its best point is extrapolating
_SETTLED, _THIN = 8, 0.015  # elites, and a share of the ranges
_REVIEW_GROWTH, _OPTIMA_GROWTH, _REVIEW_GAPS = 0.15, 0.25, (10, 4096)


class Auto(Policy):
    saved = ("_dealer", "_noise", "_latest", "_archive", "_next_optima")
    confirms = expands_ranges = goes_stale = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        goal = model.goal
        self._noise = Noise(
            self.dimensions, len(goal.columns), self._level, varies_by_host=goal.is_timed
        )
        self._noisy_goal = NoisyGoal(model, self._noise)
        self._dealer = Dealer(model, self._noisy_goal)
        self._niches, self._scored = self._dealer.niches, goal.is_scored
        self._archive = Archive(self.dimensions, len(goal.columns) + 1)
        self._latest = np.full(self.dimensions, 0.5)
        self._next_review = self._next_optima = 0  # in results

    @property
    def takes_leaders_as_exact(self) -> bool:
        return not self._noise.present

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        twins = np.flatnonzero(self.repeats(ids))
        points = self._dealer.deal(ids, twins, rng)
        points[twins] = np.vstack([self._latest, points])[twins]
        self._latest = points[-1].copy()
        return points

    def adopt(self, params: Floats) -> None:
        self._dealer.adopt(params)

    def repeats(self, ids: Ints) -> Bools:
        first = _FIRST_TWIN_IN_A_GRID if self.model.spec.space.shape else 0
        return self._noise.twins(ids) & (ids >= first) & self._niches.leader.formed

    def learn(self, results: Results) -> None:
        points = self.model.spec.space.to_unit(results.params)
        values = self._noisy_goal.with_cases(results)
        self._noise.learn(results.ids, points, values, results.hosts)
        if self.model.spec.cases:
            self._noise.measure()
        if self._noisy_goal.limits:
            losses = self._noisy_goal.own_losses(points, values)
            results = replace(results, losses=np.where(results.losses < np.inf, losses, np.inf))
        self._dealer.learn(results, points, values)
        if self.model.spec.forecasts:
            usable = results.losses < np.inf
            self._archive.keep(results.ids[usable], points[usable], values[usable])

    def suppose(self, results: Results | None) -> None:
        self._dealer.suppose(results)

    def learn_confirmations(self, results: Results, race: Race) -> None:
        """Each run measures the noise. A niche takes the latest in place of its lucky result."""
        model, space = self.model, self.model.spec.space
        valued = np.flatnonzero(results.losses < np.inf)[::-1]
        latest = results[valued[np.unique(digest(results.params[valued]), return_index=True)[1]]]
        differs = np.zeros(len(latest), dtype=bool)
        for row, params in enumerate(latest.params):
            runs = race.runs_at(params)
            runs = runs[model.goal.has_values(runs.values)]
            differs[row] = np.ptp(runs.values[:, self._scored], axis=0).any() if runs else False
            firsts = np.arange(0, len(runs) - 1, 2)
            is_new = np.isin(runs.ids, results.ids)
            firsts = firsts[is_new[firsts] | is_new[firsts + 1]]
            if model.goal.is_timed:
                hosts = runs.hosts[firsts]
                firsts = firsts[(hosts != runs.hosts[firsts + 1]) | (hosts == NO_HOST)]
            if len(firsts) and (self._noise.pairs < _ENOUGH_PAIRS or not self._noise.present):
                points, values = space.to_unit(runs.params), self._noisy_goal.with_cases(runs)
                self._noise.add_pairs(points[firsts], values[firsts], values[firsts + 1])
        if self._niches.leader.noise_sd:
            if len(latest):
                self.learn(latest)  # all of them would draw the leader's cloud into one point
        elif differs.any():
            self._niches.forget(space.to_unit(latest.params[differs]))
            self.learn(latest[differs])

    def review(self, race: Race) -> None:
        """Now and then, fits anew where noisy limits hold, hard cases succeed and optima lie."""
        model, count = self.model, self.model.evidence.count
        may_have_limits = model.goal.limited_columns or (
            model.spec.cases and model.evidence.failures
        )
        if may_have_limits and count >= self._next_review and self._niches.leader.formed:
            self._next_review = count + int(np.clip(_REVIEW_GROWTH * count, *_REVIEW_GAPS))
            self._follow_limits(race.repeats())
        if count >= self._next_optima and self._niches.leader.formed and self._dealer.needs_optima:
            self._next_optima = count + int(np.clip(_OPTIMA_GROWTH * count, *_REVIEW_GAPS))
            near = self._surroundings(race.repeats())
            self._dealer.likely_optima = near.likely_optima(self._leaders_noise())

    def challenger(self, repeats: Repeats) -> Floats | None:
        bet = self._best_bet(repeats, follow=True)
        return self.model.spec.settings(bet.point[None])[0] if bet else None

    def rescore(self) -> tuple[Floats, Floats, Floats] | None:
        self._niches.rescore(self._archive.points, self._archive.values)
        leader = self._niches.leader
        if len(leader.losses) and not leader.noise_sd and not self._noisy_goal.revises:
            params = self.model.spec.space.from_unit(leader.points[:1])
            return params, leader.values[:1, :CASE], leader.losses[:1]
        return None

    def take_over(self, earlier: Self, withdrawn: Floats) -> None:
        self._latest = earlier._latest
        self._dealer.take_over(earlier._dealer, withdrawn)

    def leaders(self) -> Floats | None:
        leader = self._niches.leader
        return leader.points[: leader.least_elite // 2] if leader.formed else None

    def best(self, repeats: Repeats) -> Best | None:
        model = self.model
        if not (bet := self._best_bet(repeats, follow=False)):
            return None
        params = model.spec.settings(bet.point[None])
        if not model.goal.of_cells(params, bet.summary)[0] < INFEASIBLE:
            return None
        return estimated_best(model.evidence, model.goal, bet.point, bet.summary, bet.failure_rate)

    def _level(self, values: Floats) -> Floats:
        return self._noisy_goal.for_average_case(values) * self._scored

    def _leaders_noise(self) -> Floats:
        return np.sqrt(self._noise.near(self._niches.leader.points[0])[0])

    def _surroundings(self, repeats: Repeats) -> Surroundings:
        return Surroundings(self.model, self.model.recent.runs, repeats, self._niches.leader.frame)

    def _follow_limits(self, repeats: Repeats) -> Surroundings:
        surroundings, had_limits = self._surroundings(repeats), self._noisy_goal.limits
        self._noisy_goal.limits = surroundings if surroundings.has_limits else None
        if had_limits or surroundings.has_limits:
            self._niches.rescore(*self._noisy_goal.recent())
        return surroundings

    def _best_bet(self, repeats: Repeats, *, follow: bool) -> Bet | None:
        """The best point of a surface through the results, or else of the leader's own."""
        if not self._niches.leader.formed:
            return None
        near = self._follow_limits(repeats) if follow else self._surroundings(repeats)
        leader = self._niches.leader
        # A surface cannot resolve a thin cloud, and sees only the end of a long search.
        # But a few fast hosts can draw the leader to the wrong place, and so can many small cases.
        is_sound = not (self.model.goal.is_timed or self.model.spec.cases)
        is_settled = (
            is_sound and leader.noise_sd and len(leader.losses) > _SETTLED * leader.least_elite
        )
        is_thin = is_settled and np.linalg.norm(leader.frame.axes, -2) < _THIN
        if not (is_thin or (is_sound and len(self.model.recent) == RECENT)):
            bet, goal = near.best_bet(self._leaders_noise()), self.model.goal
            # Under a limit, it is the limit's own surface that places the point.
            worth = bet.summary.n[0, goal.main_column] if bet else 0
            is_founded = goal.limited_columns or worth > _LEAST_WORTH
            if bet and is_founded and (not is_settled or leader.reaches(bet.point[None])[0]):
                return bet
        point, summary = self._noisy_goal.best_bet(leader.points, leader.values)
        return Bet(point[0], summary, near.failure_rate(point[0]))
