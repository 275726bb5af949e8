"""Handing each outcome to the parts of a study that learn from it."""

import numpy as np

from generator.batches import Outcomes, State
from generator.policies import Policy, Results
from generator.revisions import Revisions
from generator.screening import column_values, reference_seconds
from kotree.tree import REACH
from specs.arrays import Bools, Floats, Ints


class Learner:
    def __init__(self, policy: Policy, revisions: Revisions) -> None:
        known = policy.knowledge
        self._policy, self._revisions = policy, revisions
        self._spec, self._goal, self._book = known.spec, known.goal, known.book
        self._evidence, self._ranking, self._sizer = known.evidence, known.ranking, known.sizer
        self._ranges, self._visited = known.ranges, known.visited
        self.ignored_points: list[Floats] | None = None  # a list to have them collected

    def learn(self, outcomes: Outcomes, ignored: Bools) -> Floats:
        rows, before = self._book.find(outcomes.ids)
        params, cases = self._book.params[rows], self._book.cases[rows]
        self._book.settle(rows, outcomes.states)
        fits = self.fits(params)
        states = np.where(fits & ~ignored, outcomes.states, State.ABANDONED)
        if self.ignored_points is not None:
            self.ignored_points.append(self._spec.space.to_unit(params[ignored & fits]))
        succeeded = states == State.SUCCEEDED
        values = column_values(outcomes, self._goal)
        values[~succeeded] = np.nan
        if self._visited.matters:
            self._visit(outcomes.ids, params, cases, states, values)
        news = succeeded | (states == State.FAILED)
        losses = np.full(len(outcomes), np.nan)
        if not news.any():
            return losses
        failed = np.where(succeeded, 0.0 - (before == State.FAILED), 1.0)
        evidence = np.column_stack([values, failed])
        telling = slice(None) if news.all() else news
        losses[telling] = self._evidence.learn(params[telling], cases[telling], evidence[telling])
        costs = reference_seconds(outcomes, self._spec)
        results = Results(outcomes.ids, params, losses, values, cases, costs, outcomes.hosts)
        self._policy.learn(results[telling])
        if self._spec.space.expands and self._policy.expands_ranges:
            self._expand(params[losses < np.inf])
        cpu_time = np.where(succeeded, costs, np.nan)
        bounds = outcomes.at_least_flops[telling]
        self._sizer.learn(
            params[telling], cases[telling], values[telling], cpu_time[telling], bounds
        )
        if self._policy.uses_ranking:
            self._ranking.refresh()
        return losses

    def appraise(self, outcomes: Outcomes) -> tuple[Floats, Bools]:
        rows, _ = self._book.find(outcomes.ids)
        losses, wild = np.full(len(rows), np.inf), np.zeros(len(rows), dtype=bool)
        usable = (outcomes.states == State.SUCCEEDED) & self.fits(self._book.params[rows])
        if usable.any():
            params, cases = self._book.params[rows[usable]], self._book.cases[rows[usable]]
            values = column_values(outcomes, self._goal)[usable]
            losses[usable], wild[usable] = self._evidence.appraise(params, cases, values)
        return losses, wild

    def rescore(self) -> None:
        self._evidence.rescore()
        self._policy.rescore()
        self._ranking.widen()
        if self._policy.uses_ranking:
            self._ranking.refresh()

    def fits(self, params: Floats) -> Bools:
        """A range that was narrowed or made logarithmic may leave old points no place at all."""
        if not self._revisions.changed:
            return np.ones(len(params), dtype=bool)
        with np.errstate(all="ignore"):
            return np.asarray((np.abs(self._spec.space.to_unit(params)) <= REACH).all(axis=1))

    def _visit(self, ids: Ints, params: Floats, cases: Ints, states: Ints, values: Floats) -> None:
        inside = self._spec.space.contains(params) & (states != State.CHECKED)
        # A point is worth running again for a metric that it did not report.
        lacking = np.isnan(values[:, : len(self._spec.metrics)]).any(axis=1)
        incomplete = lacking & (states == State.SUCCEEDED)
        incomplete |= self._revisions.unreported(ids).any(axis=1)
        lost = inside & (incomplete | (states == State.ABANDONED))
        self._visited.release(params[lost], cases[lost])
        back = inside & ~lost
        self._visited.compare(params[back], cases[back], values[back])

    def _expand(self, params: Floats) -> None:
        self._ranges.hold(self._spec.space.to_unit(params))
        if (leaders := self._policy.leaders()) is not None:
            self._ranges.grow(leaders)
