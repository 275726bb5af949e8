"""A search in memory: a model of what is known, and an objective that makes jobs from it."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from generator import given
from generator.batches import Jobs, Outcomes, Settings, parameter_matrix
from generator.forecasts.bound import Forecasts
from generator.given import SettingQueue
from generator.lengths.sizing import ConstantLength, LearnedLength
from generator.model.best import Best
from generator.model.model import Model
from generator.objectives import check_policy, objective_of
from generator.policies import DEFAULT_POLICY, POLICIES
from generator.policies.base import Policy
from generator.policies.ko import SAMPLERS, ByExpectation
from generator.stateful import Stateful
from kotree.tree import DEFAULT_MEMORY
from specs import InputError, Spec
from specs.arrays import Bools, Floats, Ints
from specs.errors import suggest
from specs.spec import NO_CASE

_SEED_MODULUS = 2**31 - 1
_RESULTS_TO_TELL_CONSTANT = 5
_log = logging.getLogger(__name__)


class StudyEngine(Stateful):
    """Gives the objective's jobs their seeds and sizes. `Study` is its public face."""

    saved = ("model", "objective")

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
        kind = POLICIES[policy] if isinstance(policy, str) else policy
        check_policy(kind, spec)
        new_policy: Callable[[Model], Policy] = kind
        if issubclass(kind, ByExpectation):
            new_policy = partial(kind, sampler=sampler)
        elif sampler:
            _log.warning("only koe and kom take a sampler, so '%s' is not used", sampler)
        self.model = Model(
            Forecasts(spec, forecasts or {}),
            seed,
            (lambda *_: constant) if constant else LearnedLength,
            max_bytes,
            optimistic=kind.optimistic and not spec.cover,
        )
        self.spec = self.model.spec
        self.objective = objective_of(self.model, new_policy)
        if spec.space.expands and not self.policy.expands_ranges:
            _log.warning("only auto expands ranges, so they stay as they are written")
        rng = np.random.default_rng(seed)
        rng.permutation(len(spec.cases or ()))  # the order of the cases takes the first draws
        self._seed_stride, self._seed_start = rng.integers(2**20, _SEED_MODULUS - 2**20, 2)
        self.enqueued = SettingQueue(Settings.none(spec.space))
        # Held results, which may steer new jobs but are no part of what the study knows.
        self.provisional: Outcomes | None = None

    @property
    def policy(self) -> Policy:
        return self.objective.policy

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
        self.objective.forget()

    def ask(self, n: int, max_flops: float | None = None) -> Jobs:
        """The confirmations and promotions that are due, and then the policy's new points."""
        first = [jobs] if (jobs := self.confirm(n, max_flops)) else []
        first += [jobs] if (jobs := self.promote(n - sum(map(len, first)), max_flops)) else []
        jobs = self.search(n - sum(map(len, first)), max_flops)
        return Jobs.join([*first, jobs]) if first else jobs

    def confirm(
        self, most: int, max_flops: float | None, left: float = math.inf, goal: float | None = None
    ) -> Jobs | None:
        """Jobs that run a setting again. The search ends after `left` more, or at that `goal`."""
        if not self.policy.confirms or not most:
            return None
        self.objective.follow_forecasts()
        jobs = self.objective.confirm(most, max_flops or math.inf, left, goal)
        return self._sized(jobs, urgent=True) if jobs else None

    def promote(self, most: int, max_flops: float | None) -> Jobs | None:
        """Those of the next `most` jobs that run a setting again at another fidelity."""
        jobs = self.objective.promote(most, max_flops or math.inf)
        return self._sized(jobs, urgent=True) if jobs else None

    def search(self, n: int, max_flops: float | None = None) -> Jobs:
        """New jobs at points of the policy's choosing; fewer than `n` if the space is used up."""
        self.objective.follow_forecasts()
        return self._sized(self.objective.search(n, max_flops, self.provisional))

    def assign(self, params: ArrayLike, cases: ArrayLike = NO_CASE) -> Jobs:
        """New jobs at points of the caller's choosing."""
        params = parameter_matrix(params, self.spec)
        try:
            cases = np.full(len(params), cases, dtype=np.int64)
        except (TypeError, ValueError) as error:
            raise InputError(f"cases must be one row for each of {len(params)} jobs") from error
        if ((cases < NO_CASE) | (cases >= len(self.spec.cases or ()))).any():
            raise InputError(f"cases must be rows of the spec's {len(self.spec.cases or ())} cases")
        return self._sized(self.objective.assign(Settings.of(params, cases)))

    def repeat(self, ids: Ints) -> Jobs:
        """New jobs with the parameters, cases and seeds of these, which have not yet succeeded."""
        jobs = self.model.jobs.numbered(*self.model.jobs.settings(ids))
        self.model.jobs.add(jobs)
        return replace(self._sized(jobs, urgent=True), seeds=self._seeds(ids))

    def learn(self, outcomes: Outcomes, ignored: Bools | bool = False) -> Floats:
        """Takes in outcomes that `model.screen` returned. Gives each one's own loss, or NaN.

        An `ignored` one ends its job, and teaches as little as if the job had been lost.
        """
        return self.objective.learn(outcomes, np.asarray(ignored))

    def best(self) -> Best:
        return self.top(1)[0]

    def top(self, most: int) -> list[Best]:
        """The recommendation, and the runners-up."""
        self.objective.follow_forecasts()
        return self.objective.top(most)

    def front(self) -> list[Best]:
        """The settings that no other beats on every goal, in the order of the first goal."""
        self.objective.follow_forecasts()
        return self.objective.front()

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

    def _sized(self, jobs: Jobs, *, urgent: bool = False) -> Jobs:
        model, ids, params, cases = self.model, jobs.ids, jobs.params, jobs.cases
        placed = np.where(model.fits(params)[:, None], params, self.spec.space.high)
        expected, upper = model.best_sizer.lengths(placed, cases)
        bounds, deadlines = model.best_sizer.limits(upper)
        if limit := self.spec.time_limit:
            seconds = limit.evaluate(self.spec.lookup(placed, cases), len(ids))
            bounds = np.where(seconds > 0, seconds * self.spec.reference_speed, bounds)
        sizes = expected, upper, bounds, deadlines
        quorums = np.full(len(ids), self.spec.quorum)
        return Jobs(
            ids, params, self._seeds(ids), cases, *sizes, quorums, np.full(len(ids), urgent)
        )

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
