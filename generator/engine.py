"""A search in memory: a model of what is known, and a policy that makes jobs from it."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from generator import given
from generator.batches import Jobs, Outcomes, Settings, State, parameter_matrix
from generator.forecasts.bound import Forecasts
from generator.given import SettingQueue
from generator.lengths.sizing import ConstantLength, LearnedLength
from generator.model.best import Best
from generator.model.goal import INFEASIBLE
from generator.model.model import Model, Results
from generator.model.race import Race
from generator.model.screening import reference_seconds, result_values
from generator.policies import DEFAULT_POLICY, POLICIES, for_goal
from generator.policies.base import Policy
from generator.policies.confirming import Confirmer
from generator.policies.ko import SAMPLERS, ByExpectation
from generator.policies.proposer import Proposer
from generator.policies.recommending import has_reached, recommendations
from generator.stateful import Arrays, Stateful
from kotree.tree import DEFAULT_MEMORY
from specs import InputError, Spec
from specs.arrays import Bools, Floats, Ints
from specs.errors import suggest
from specs.space import Value
from specs.spec import NO_CASE

_SEED_MODULUS = 2**31 - 1
_RESULTS_TO_TELL_CONSTANT = 5
_log = logging.getLogger(__name__)


class StudyEngine(Stateful):
    """Makes jobs, and hands outcomes to the model and the policy. `Study` is its public face."""

    saved = ("model", "race", "policy", "_confirmer")
    _unreached: tuple[float, int] | None  # a goal, and the race's news when it was last missed

    def __init__(
        self,
        spec: Spec,
        policy: str | type[Policy] = DEFAULT_POLICY,
        seed: int = 1,
        forecasts: Mapping[str, Callable[[Jobs], Floats]] | None = None,
        *,
        sampler: str | None = None,
        constant: ConstantLength | None = None,
        max_bytes: int = DEFAULT_MEMORY,
    ) -> None:
        check_options(policy if isinstance(policy, str) else DEFAULT_POLICY, sampler, seed)
        kind = for_goal(POLICIES[policy] if isinstance(policy, str) else policy, spec)
        self._new_policy: Callable[[Model], Policy] = kind
        if issubclass(kind, ByExpectation):
            self._new_policy = partial(kind, sampler=sampler)
        elif sampler:
            _log.warning("only koe and kom take a sampler, so '%s' is not used", sampler)
        if spec.space.expands and not kind.expands_ranges:
            _log.warning("only auto expands ranges, so they stay as they are written")
        self.model = Model(
            Forecasts(spec, forecasts or {}),
            seed,
            (lambda *_: constant) if constant else LearnedLength,
            max_bytes,
            optimistic=kind.optimistic,
        )
        self.spec = self.model.spec
        rng = np.random.default_rng(seed)
        self._case_order = rng.permutation(len(spec.cases)) if spec.cases else np.array([NO_CASE])
        self._seed_stride, self._seed_start = rng.integers(2**20, _SEED_MODULUS - 2**20, 2)
        self.enqueued = SettingQueue(Settings.none(spec.space))
        # Held results, which may steer new jobs but are no part of what the study knows.
        self.provisional: Outcomes | None = None
        self._start_policy()

    @cached_property
    def default_settings(self) -> Settings:
        return given.default_settings(self.model.goal)

    @cached_property
    def defaults(self) -> SettingQueue:
        """Those of the default settings that no job has been made for. A replay leaves them."""
        return SettingQueue(self.default_settings)

    def forget(self) -> None:
        """Goes back to before the first job."""
        self.model.forget()
        self._start_policy()

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.model.ranking.refresh()

    def ask(self, n: int, max_flops: float | None = None) -> Jobs:
        """The confirmations that are due, and then the policy's new points."""
        confirmations = self.confirm(n, max_flops)
        jobs = self.search(n - len(confirmations or ()), max_flops)
        return Jobs.join([confirmations, jobs]) if confirmations else jobs

    def confirm(
        self, most: int, max_flops: float | None, left: float = math.inf, goal: float | None = None
    ) -> Jobs | None:
        """Jobs that run a setting again. The search ends after `left` more, or at that `goal`."""
        if not self.policy.confirms or not most:
            return None
        self.follow_forecasts()
        target = None if goal is None else self.model.goal.sign * goal
        if not (settings := self._confirmer.take(most, max_flops or math.inf, left, target)):
            return None
        jobs = self.assign(settings.params, settings.cases)
        self.race.adopt(jobs)
        return replace(jobs, urgent=np.ones(len(jobs), dtype=bool))

    def search(self, n: int, max_flops: float | None = None) -> Jobs:
        """New jobs at points of the policy's choosing; fewer than `n` if the space is used up."""
        self.follow_forecasts()
        first = self.model.jobs.next_id
        ids = first + np.arange(n)
        params, cases = np.empty((0, len(self.spec.space))), ids[:0]
        if n:
            # Keyed by the first id, so that no generator's state has to outlive a crash.
            rng = np.random.default_rng([self.model.seed, first, 1])
            cases = self._case_order[(ids - self.race.spent) % len(self._case_order)]
            self.policy.suppose(self._provisional_results())
            params, cases = self.proposer.draw(ids, cases, max_flops, rng)
        jobs = self._new_jobs(params, cases)
        self.model.jobs.add(jobs)
        return jobs

    def assign(self, params: ArrayLike, cases: ArrayLike = NO_CASE) -> Jobs:
        """New jobs at points of the caller's choosing."""
        params = parameter_matrix(params, self.spec)
        try:
            cases = np.full(len(params), cases, dtype=np.int64)
        except (TypeError, ValueError) as error:
            raise InputError(f"cases must be one row for each of {len(params)} jobs") from error
        if ((cases < NO_CASE) | (cases >= len(self.spec.cases or ()))).any():
            raise InputError(f"cases must be rows of the spec's {len(self.spec.cases or ())} cases")
        jobs = self._new_jobs(params, cases)
        self.adopt(jobs)
        return jobs

    def repeat(self, ids: Ints) -> Jobs:
        """New jobs with the parameters, cases and seeds of these, which have not yet succeeded."""
        jobs = self._new_jobs(*self.model.jobs.settings(ids))
        self.model.jobs.add(jobs)
        return replace(jobs, seeds=self._seeds(ids), urgent=np.ones(len(ids), bool))

    def adopt(self, jobs: Jobs) -> None:
        """Takes on jobs that an earlier life of this study made, in order of id."""
        self.model.jobs.add(jobs)
        inside = self.spec.space.contains(jobs.params)
        self.model.visited.claim(jobs.params[inside], jobs.cases[inside])
        self.policy.adopt(jobs.params[inside])

    def learn(self, outcomes: Outcomes, ignored: Bools | bool = False) -> Floats:
        """Takes in outcomes that `model.screen` returned. Gives each one's own loss, or NaN.

        An `ignored` one ends its job, and teaches as little as if the job had been lost.
        """
        model, policy = self.model, self.policy
        losses, results = model.learn(outcomes, np.asarray(ignored))
        if results:
            if self.spec.cases:
                params, cases, values = results.params, results.cases, results.values
                own = model.goal.of_results(params, cases, values, values)
                losses[~np.isnan(losses)] = np.where(results.losses < np.inf, own, np.inf)
            is_news = ~np.isnan(losses)
            self._teach(results, outcomes.states[is_news] == State.FAILED, losses[is_news])
            if self.spec.space.expands and policy.expands_ranges:
                model.ranges.hold(self.spec.space.to_unit(results.params[results.losses < np.inf]))
                if (leaders := policy.leaders()) is not None:
                    model.ranges.grow(leaders)
            if policy.uses_ranking:
                model.ranking.refresh()
        return losses

    def follow_forecasts(self) -> None:
        """Scores what is known again, if a forecast that all jobs share has moved."""
        model = self.model
        if model.forecasts.poll():
            model.evidence.rescore()
            if leader := self.policy.rescore():
                model.record.learn(*leader)
            model.ranking.widen()
            if self.policy.uses_ranking:
                model.ranking.refresh()

    def best(self) -> Best:
        return self.top(1)[0]

    def top(self, most: int) -> list[Best]:
        """The recommendation, and the runners-up."""
        self.follow_forecasts()
        return recommendations(self.model, self.race, self.policy, most)

    def has_reached(self, value: float) -> bool:
        """Whether the goal is that good: beyond doubt if the policy confirms, else by luck too."""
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
        """The parameters whose best values lie at an end of their range, each with that end."""
        record, leaders = self.model.record, self.policy.leaders()
        if self.spec.cover or record.loss >= INFEASIBLE:
            return {}
        if leaders is None:
            leaders = self.spec.space.to_unit(record.params[None])
        return self.model.ranges.pressed_ends(leaders)

    def constant_metrics(self) -> dict[str, float]:
        """The metrics that have had one value at several settings, each with that value."""
        evidence, declared = self.model.evidence, len(self.spec.metrics)
        if evidence.successes <= _RESULTS_TO_TELL_CONSTANT:
            return {}
        tree = evidence.tree
        whole = tree.summary([tree.root])
        low, high = whole.min[0, :declared], whole.max[0, :declared]
        # Taking the cases' levels out may cost the last digits.
        if not (is_constant := np.isclose(low, high, rtol=1e-14, atol=0)).any():
            return {}
        at_best = tree.summary(tree.locate(tree.best([tree.root])[0])).n
        is_constant &= (whole.n - at_best)[0, :declared] >= _RESULTS_TO_TELL_CONSTANT
        names = self.spec.metric_names
        return {names[column]: float(low[column]) for column in np.flatnonzero(is_constant)}

    def _start_policy(self) -> None:
        model, default = self.model, self.spec.space.defaults
        self.policy = self._new_policy(model)
        # The other policies are as published, and their jobs depend on how cases are levelled.
        model.evidence.may_multiply = self.policy.confirms
        self.proposer = Proposer(model, self.policy)
        none = np.empty((0, len(self.spec.space)))
        self.race = Race(model, none if default is None else self.spec.as_run(default[None]))
        self._confirmer = Confirmer(model, self.policy, self.race)
        self._unreached = None

    def _provisional_results(self) -> Results | None:
        model, held = self.model, self.provisional
        if not held or not (held := held[model.jobs.find(held.ids)[1] < State.SUCCEEDED]):
            return None
        params, cases = model.jobs.settings(held.ids)
        values, losses = result_values(held, model.goal, params, cases), model.appraise(held)[0]
        costs = reference_seconds(held, self.spec)
        results = Results(held.ids, params, losses, values, cases, costs, held.hosts)
        return results[losses < np.inf]

    def _teach(self, results: Results, failed: Bools, own_losses: Floats) -> None:
        policy, confirming = self.policy, self.race.learn(results, failed, own_losses)
        if not policy.confirms or not confirming.any():
            policy.learn(results)
        else:
            policy.learn_confirmations(results[confirming], self.race)
            if not confirming.all():
                policy.learn(results[~confirming])
        policy.review(self.race)

    def _new_jobs(self, params: Floats, cases: Ints) -> Jobs:
        model = self.model
        ids = model.jobs.next_id + np.arange(len(params))
        placed = np.where(model.fits(params)[:, None], params, self.spec.space.high)
        expected, upper = model.best_sizer.lengths(placed, cases)
        bounds, deadlines = model.best_sizer.limits(upper)
        if limit := self.spec.time_limit:
            seconds = limit.evaluate(self.spec.lookup(placed, cases), len(ids))
            bounds = np.where(seconds > 0, seconds * self.spec.reference_speed, bounds)
        sizes = expected, upper, bounds, deadlines
        quorums = np.full(len(ids), self.spec.quorum)
        return Jobs(ids, params, self._seeds(ids), cases, *sizes, quorums, np.zeros(len(ids), bool))

    def _seeds(self, ids: Ints) -> Ints:
        # The modulus is prime, so no two jobs get the same seed.
        seeds: Ints = (self._seed_start + ids % _SEED_MODULUS * self._seed_stride) % _SEED_MODULUS
        return 1 + seeds


def check_options(policy: str, sampler: str | None, seed: int) -> None:
    if policy not in POLICIES:
        raise InputError(f"unknown policy '{policy}'{suggest(policy, POLICIES)}")
    if sampler is not None and sampler not in SAMPLERS:
        raise InputError(f"unknown sampler '{sampler}'{suggest(sampler, SAMPLERS)}")
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"the seed must be an integer from 0 to 2**63 - 1, not {seed}")
