"""One goal: its best setting, or with `cover` a map of it."""

import numpy as np

from generator.batches import Jobs
from generator.model.best import Best
from generator.model.goal import INFEASIBLE
from generator.model.model import Results
from generator.model.race import Race
from generator.objectives.base import OnePolicy
from generator.policies.baselines import Random
from generator.policies.confirming import Confirmer
from generator.policies.cover import Cover
from generator.policies.recommending import has_reached, recommendations
from generator.stateful import Arrays
from specs.arrays import Bools, Floats, Ints
from specs.space import Value

_PROMISING_SHARE = 0.3  # of the recent results


class Optimum(OnePolicy):
    """Seeks one goal's best setting. Progress is a new record, and the race gives the answer."""

    saved = ("race", "policy", "_confirmer")

    def forget(self) -> None:
        self._start(self._new_policy(self.model))
        default, none = self.spec.space.defaults, np.empty((0, len(self.spec.space)))
        self.race = Race(self.model, none if default is None else self.spec.as_run(default[None]))
        self._confirmer = Confirmer(self.model, self.policy, self.race)
        # A goal, and the race's news when it was last missed.
        self._unreached: tuple[float, int] | None = None

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.model.ranking.refresh()

    def confirm(self, most: int, max_flops: float, left: float, goal: float | None) -> Jobs | None:
        target = None if goal is None else self.model.goal.sign * goal
        if not (settings := self._confirmer.take(most, max_flops, left, target)):
            return None
        self.race.adopt(jobs := self.assign(settings))
        return jobs

    def adopt_confirmations(self, jobs: Jobs) -> None:
        self.race.adopt(jobs)

    def adopt_sweep(self, jobs: Jobs) -> None:
        self.race.enter(jobs)

    @property
    def confirming(self) -> Ints:
        return self.race.out

    def follow_forecasts(self) -> None:
        model = self.model
        if model.forecasts.poll():
            model.evidence.rescore()
            if leader := self.policy.rescore():
                model.record.learn(*leader)
            model.ranking.widen()
            if self.policy.uses_ranking:
                model.ranking.refresh()

    def to_beat(self, coming: Floats | None = None) -> float:
        record = min(self.model.record.loss, INFEASIBLE)
        return record if coming is None else float(coming.min(initial=record))

    def is_reported(self, params: Floats) -> Bools:
        race, record = self.race, self.model.record
        others = np.vstack([race.default, record.params[None][: int(record.loss < np.inf)]])
        return np.asarray(race.has(params) | (params[:, None] == others).all(axis=2).any(axis=1))

    def contradicts(self, params: Floats, losses: Floats) -> Bools:
        record = self.model.record
        is_exact = self.policy.takes_leaders_as_exact and not self.model.goal.is_timed
        if not is_exact or self.spec.cases or self.spec.forecasts or record.loss == np.inf:
            return np.zeros(len(params), dtype=bool)
        return np.asarray((params == record.params).all(axis=1) & (losses != record.loss))

    def leads_on_own_case(self, params: Floats, cases: Ints, values: Floats) -> Bools:
        goal, best = self.model.goal, self.race.leading[:1]
        bar = goal.of_own_case(best.params, best.cases, best.values)
        return np.asarray(goal.of_own_case(params, cases, values) < bar.min(initial=np.inf))

    def top(self, most: int) -> list[Best]:
        return recommendations(self.model, self.race, self.policy, most)

    @property
    def idle(self) -> int:
        return self.model.record.age

    def has_reached(self, value: float) -> bool:
        """A policy that confirms must show it beyond doubt. For others a lucky result will do."""
        goal, race, record = self.model.goal, self.race, self.model.record
        if not goal.needs_cells:
            if record.loss > goal.sign * value and not (self.policy.confirms and self.spec.cases):
                return False
            if not self.policy.confirms:
                return True
        if self.policy.confirms and not goal.needs_cells and not self.spec.forecasts:
            if self._unreached == (value, race.news):
                return False
            self._unreached = value, race.news
        if reached := has_reached(self.model, race, self.policy, goal.sign * value):
            self._unreached = None
        return reached

    def pressed_bounds(self) -> dict[str, Value]:
        record, leaders = self.model.record, self.policy.leaders()
        if record.loss >= INFEASIBLE:
            return {}
        if leaders is None:
            leaders = self.spec.space.to_unit(record.params[None])
        return self.model.ranges.pressed_ends(leaders)

    def promising(self) -> Floats:
        model, runs = self.model, self.model.recent.runs
        values = model.evidence.for_average_case(runs.values, runs.cases)
        losses = model.goal.of_average(runs.params, values)
        rows = np.argsort(losses, kind="stable")[: int(_PROMISING_SHARE * len(runs))]
        record = model.record.params[None][: int(model.record.loss < np.inf)]
        return np.vstack([record, runs.params[rows[losses[rows] < np.inf]]])

    @property
    def _repeats_made(self) -> int:
        return self.race.spent

    def _teach(self, results: Results, failed: Bools, own_losses: Floats) -> None:
        policy, confirming = self.policy, self.race.learn(results, failed, own_losses)
        if not policy.confirms or not confirming.any():
            policy.learn(results)
        else:
            policy.learn_confirmations(results[confirming], self.race)
            if not confirming.all():
                policy.learn(results[~confirming])
        policy.review(self.race)


class Coverage(Optimum):
    """Maps a metric, so no result is better than another.

    Every policy is replaced by `Cover`, except `rnd`, which stays to compare against.
    """

    def forget(self) -> None:
        if self._new_policy is not Random:
            self._new_policy = Cover
        super().forget()

    def to_beat(self, coming: Floats | None = None) -> float:
        return -np.inf

    @property
    def bar(self) -> float:
        return -np.inf

    def leads_on_own_case(self, params: Floats, cases: Ints, values: Floats) -> Bools:
        return np.zeros(len(params), dtype=bool)

    def pressed_bounds(self) -> dict[str, Value]:
        return {}
