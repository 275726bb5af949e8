"""A search at several fidelities, as the engine and trust see it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from generator.batches import Jobs, Outcomes
from generator.model.best import Best, NoBestError
from generator.model.comparisons import LevelSummary
from generator.model.model import Model
from generator.objectives.base import NewPolicy, Objective, OnePolicy
from generator.objectives.fidelity.ladder import Ladder
from generator.objectives.fidelity.promotion import Promoter
from specs.arrays import Bools, Floats, Ints
from specs.space import Value


class Fidelity(Objective):
    """Each level has an objective of its own, and the full one answers for the study.

    The study's own model learns every result, which sizes the jobs and predicts.
    """

    saved = ("_ladder", "_promoter")

    def __init__(
        self,
        model: Model,
        new_policy: NewPolicy,
        new_objective: Callable[[Model, NewPolicy], OnePolicy],
    ) -> None:
        self._new_objective = lambda part: new_objective(part, new_policy)
        super().__init__(model, new_policy)

    def forget(self) -> None:
        self._ladder = ladder = Ladder(self.model, self._new_objective)
        self._promoter = Promoter(self.model, ladder)
        self._levels, self._full, self._answer = ladder.levels, ladder.full, ladder.full.objective
        self.policy = self._answer.policy

    def confirm(self, most: int, max_flops: float, left: float, goal: float | None) -> Jobs | None:
        """Only the answer needs confirming. These jobs are part of the full level's share."""
        own_left = left * self._ladder.shares()[-1]
        if not (own := self._answer.confirm(most, max_flops, own_left, goal)):
            return None
        self._ladder.charge_full(len(own))
        return self._full.publish(own)

    def promote(self, most: int, max_flops: float) -> Jobs | None:
        made = self._promoter.take(most, max_flops)
        return Jobs.join(made) if made else None

    def search(self, n: int, max_flops: float | None, held: Outcomes | None) -> Jobs:
        """What a cheap level cannot make is dealt again."""
        ladder, made = self._ladder, [self.model.jobs.none()]
        while left := n - sum(map(len, made)):
            ladder.deal(left)
            owed, ladder.owed = ladder.owed.tolist(), np.zeros_like(ladder.owed)
            for level, count in zip(self._levels, owed, strict=True):
                made += [level.search(count, max_flops, held)] if count else []
            if owed[-1] and self._full.is_used_up:
                break
        return Jobs.join(made)

    def adopt(self, jobs: Jobs) -> None:
        self.model.jobs.add(jobs)
        for level in self._levels:
            level.adopt(jobs)

    def adopt_confirmations(self, jobs: Jobs) -> None:
        self._answer.adopt_confirmations(self._full.own_jobs(jobs))

    def adopt_sweep(self, jobs: Jobs) -> None:
        self._answer.adopt_sweep(self._full.own_jobs(jobs))

    @property
    def confirming(self) -> Ints:
        return self._full.study_ids(self._answer.confirming)

    @property
    def held_back(self) -> int:
        return self._answer.held_back

    @property
    def impossible_cases(self) -> dict[int, str]:
        return self._answer.impossible_cases

    @property
    def used_up(self) -> bool:
        return self._answer.used_up

    def learn(self, outcomes: Outcomes, ignored: Bools) -> Floats:
        ignored = np.broadcast_to(ignored, len(outcomes))
        params = self.model.jobs.settings(outcomes.ids)[0]
        is_result = ~np.isnan(self.model.learn(outcomes, ignored)[0])
        losses = np.where(is_result, np.inf, np.nan)
        for index, level in enumerate(self._levels):
            level.results += int(np.sum(level.has(params) & is_result))
            rows, own = level.own_outcomes(outcomes)
            if len(results := own[is_result[rows]]):
                self._ladder.learn(index, results)
                self._promoter.learn(index, results, outcomes.ids[rows][is_result[rows]])
            if len(own):
                own_losses = level.objective.learn(own, ignored[rows])
                if level is self._full:
                    losses[rows] = own_losses
                elif index == np.flatnonzero(self._ladder.shares())[0]:
                    level.restart_if_settled()
        return losses

    def follow_forecasts(self) -> None:
        self.model.forecasts.poll()
        for level in self._levels:
            level.objective.follow_forecasts()

    def appraise_values(self, params: Floats, cases: Ints, values: Floats) -> tuple[Floats, Bools]:
        """A cheap result cannot be the answer, but it can be an outlier at its own level."""
        losses, wild = np.full(len(params), np.inf), np.zeros(len(params), dtype=bool)
        for level in self._levels:
            if (rows := level.has(params)).any():
                own = level.own(params[rows]), cases[rows], values[rows]
                found, wild[rows] = level.objective.appraise_values(*own)
                losses[rows] = found if level is self._full else np.inf
        return losses, wild

    def to_beat(self, coming: Floats | None = None) -> float:
        return self._answer.to_beat(coming)

    @property
    def bar(self) -> float | None:
        return self._answer.bar

    @property
    def revises_losses(self) -> bool:
        return self._answer.revises_losses

    def is_reported(self, params: Floats) -> Bools:
        return self._full.has(params) & self._answer.is_reported(self._full.own(params))

    def contradicts(self, params: Floats, losses: Floats) -> Bools:
        return self._full.has(params) & self._answer.contradicts(self._full.own(params), losses)

    def leads_on_own_case(self, params: Floats, cases: Ints, values: Floats) -> Bools:
        own = self._full.own(params)
        return self._full.has(params) & self._answer.leads_on_own_case(own, cases, values)

    def top(self, most: int) -> list[Best]:
        return self._at_full_fidelity(partial(self._answer.top, most))

    def front(self) -> list[Best]:
        return self._at_full_fidelity(self._answer.front)

    @property
    def idle(self) -> int:
        return self._answer.idle

    def has_reached(self, value: float) -> bool:
        return self._answer.has_reached(value)

    def pressed_bounds(self) -> dict[str, Value]:
        return self._answer.pressed_bounds()

    def levels(self) -> list[LevelSummary]:
        return self._ladder.summaries()

    def _at_full_fidelity(self, find: Callable[[], list[Best]]) -> list[Best]:
        if not self._full.model.evidence.count:
            raise NoBestError("no job has run at full fidelity yet")
        full, names = self._full.setting, self.spec.space.names

        def whole(params: dict[str, Value]) -> dict[str, Value]:
            return {name: full[name] if name in full else params[name] for name in names}

        return [
            replace(
                best,
                params=whole(best.params),
                observed_params=best.observed_params and whole(best.observed_params),
            )
            for best in find()
        ]
