"""A search in memory: ask it for jobs, and tell it what became of them."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from generator.arguments import named_matrix, parameter_matrix
from generator.batches import Jobs, Outcomes, State
from generator.book import JobBook
from generator.drawing import Drawer
from generator.model.best import Best, NoBestError, best_of_cells
from generator.model.evidence import Evidence
from generator.model.goal import INFEASIBLE, Goal
from generator.model.ranking import Ranking
from generator.model.sizing import ConstantLength, LearnedLength
from generator.policies import (
    DEFAULT_POLICY,
    POLICIES,
    SAMPLERS,
    Clock,
    Knowledge,
    Policy,
    Results,
    for_goal,
)
from generator.ranges import Ranges
from generator.screening import column_values, reference_seconds, screen
from generator.stateful import Arrays, Stateful
from generator.visited import Visited
from kotree import DEFAULT_MEMORY
from specs import NO_CASE, Bools, Floats, InputError, Ints, Spec, Value, suggest

_SEED_MODULUS = 2**31 - 1
_LENGTH_SHARE_OF_MEMORY = 0.3
_log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    mean: Floats  # [points, declared metrics]; NaN before any result
    std: Floats
    count: Ints  # type: ignore[assignment]  # results in the cell that answered


class Study(Stateful):
    """Chooses and sizes jobs for one spec. The same seed and the same calls give the same jobs.

    >>> from specs import parse_spec
    >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"), seed=1)
    >>> for _ in range(10):
    ...     jobs = study.ask(100)
    ...     study.tell(jobs.ids, (jobs.params - 7) ** 2)
    >>> round(study.best().params["x"], 1)
    7.0
    """

    saved = ("_book", "_visited", "_evidence", "_sizer", "_ranges", "_policy")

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
        if forecasts:
            raise InputError(f"the spec has no forecast named '{next(iter(forecasts))}'")
        if sampler and not kind.uses_ranking:
            _log.warning("only koe and kom take a sampler, so '%s' is not used", sampler)
        if spec.space.expands and not kind.expands_ranges:
            _log.warning("only auto expands ranges, so they stay as they are written")
        self.spec, self.seed = spec, seed
        length_bytes = int(_LENGTH_SHARE_OF_MEMORY * max_bytes)
        self._goal = Goal(spec)
        self._book = JobBook(len(spec.space))
        self._visited = Visited(spec)
        self._evidence = Evidence(self._goal, max_bytes - length_bytes)
        self._sizer = constant or LearnedLength(self._goal, self._evidence, length_bytes)
        self._ranking = Ranking(self._evidence, self._goal, optimistic=kind.optimistic)
        self._ranges = Ranges(spec.space)
        self.clock = Clock()
        self._policy = kind(
            Knowledge(
                spec,
                self._goal,
                self._book,
                self._sizer,
                self._evidence,
                self._ranking,
                self._ranges,
                self._visited,
                sampler,
                seed,
                self.clock,
            )
        )
        self._drawer = Drawer(self._policy)
        rng = np.random.default_rng(seed)
        self._case_order = rng.permutation(len(spec.cases)) if spec.cases else np.array([NO_CASE])
        self._seed_stride, self._seed_start = rng.integers(2**20, _SEED_MODULUS - 2**20, 2)

    @property
    def next_id(self) -> int:
        return self._book.next_id

    @property
    def open_jobs(self) -> int:
        """How many jobs have no outcome yet."""
        return self._book.open

    @property
    def results(self) -> int:
        """How many jobs have succeeded or failed."""
        return self._evidence.count

    @property
    def results_since_record(self) -> int:
        return self._evidence.record.age

    @property
    def goes_stale(self) -> bool:
        """Whether a job that has waited long is worse than a new one."""
        return self._policy.goes_stale

    @property
    def known_lengths(self) -> float:
        """How many results the estimates of length rest on; infinite if they need none."""
        return self._sizer.evidence

    @property
    def held_back(self) -> int:
        """How many of the last `ask`'s jobs were first proposed above `max_flops`."""
        return self._drawer.held_back

    def newest_open(self, count: int) -> Ints:
        return self._book.newest_open(count)

    def ask(self, n: int, max_flops: float | None = None) -> Jobs:
        """`n` new jobs, none expected to be longer than `max_flops` if such jobs can be found.

        There are fewer only when a finite space is used up and repeats gave identical results.
        """
        if n < 0:
            raise InputError(f"cannot ask for {n} jobs")
        if max_flops is not None and not max_flops > 0:
            raise InputError(f"max_flops must be above 0, not {max_flops}")
        ids = self.next_id + np.arange(n)
        params = np.empty((0, len(self.spec.space)))
        cases = self._case_order[ids % len(self._case_order)]
        if n:
            # Keyed by the first id, so that no generator's state has to outlive a crash.
            rng = np.random.default_rng([self.seed, self.next_id, 1])
            params, cases = self._drawer.draw(ids, cases, max_flops, rng)
        jobs = self._new_jobs(params, cases)
        self._book.add(jobs.ids, params, cases)
        return jobs

    def assign(self, params: ArrayLike, cases: ArrayLike = NO_CASE) -> Jobs:
        """New jobs at points of the caller's choosing."""
        params = parameter_matrix(params, self.spec.space)
        cases = np.full(len(params), cases, dtype=np.int64)
        if ((cases < NO_CASE) | (cases >= len(self.spec.cases or ()))).any():
            raise InputError(f"cases must be rows of the spec's {len(self.spec.cases or ())} cases")
        jobs = self._new_jobs(params, cases)
        self.adopt(jobs)
        return jobs

    def adopt(self, jobs: Jobs) -> None:
        """Takes on jobs that an earlier life of this study made, in order of id."""
        self._book.add(jobs.ids, jobs.params, jobs.cases)
        inside = self.spec.space.contains(jobs.params)
        self._visited.claim(jobs.params[inside], jobs.cases[inside])

    def is_legal(self, params: Floats, cases: Ints) -> Bools:
        """Whether jobs with these values would keep the constraints on parameters."""
        return np.asarray(self._drawer.violation(params, cases) == 0)

    def tell(
        self,
        ids: ArrayLike,
        metrics: ArrayLike,
        *,
        cpu_time: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
        host: ArrayLike | None = None,
        host_speed: ArrayLike | None = None,
    ) -> None:
        """Results, with the declared metrics in spec order. NaN or infinity makes a failure."""
        self._check_measured(cpu_time=cpu_time, elapsed=elapsed)
        self._report(
            ids,
            State.SUCCEEDED,
            metrics=named_matrix(metrics, np.size(ids), self.spec.metric_names, "metrics"),
            cpu_time=cpu_time,
            elapsed=elapsed,
            hosts=host,
            host_speeds=host_speed,
        )

    def fail(
        self,
        ids: ArrayLike,
        *,
        host: ArrayLike | None = None,
        at_least_flops: ArrayLike | None = None,
    ) -> None:
        """These jobs crashed, or were stopped after `at_least_flops`."""
        self._report(ids, State.FAILED, hosts=host, at_least_flops=at_least_flops)

    def abandon(self, ids: ArrayLike) -> None:
        """These jobs were lost, which says nothing of their parameters."""
        self._report(ids, State.ABANDONED)

    def observe(
        self,
        params: ArrayLike,
        metrics: ArrayLike,
        *,
        cases: ArrayLike = NO_CASE,
        cpu_time: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
    ) -> None:
        """Results that we never asked for. Outside the ranges, they expand the tree."""
        params = parameter_matrix(params, self.spec.space)
        metrics = named_matrix(metrics, len(params), self.spec.metric_names, "metrics")
        self._check_measured(cpu_time=cpu_time, elapsed=elapsed)
        self.tell(self.assign(params, cases).ids, metrics, cpu_time=cpu_time, elapsed=elapsed)

    def screen(self, outcomes: Outcomes) -> Outcomes:
        """The outcomes that are news, each in the state that it deserves. Nothing is learned."""
        return screen(outcomes, self._book, self._goal)

    def learn(self, outcomes: Outcomes) -> Floats:
        """Takes in outcomes that `screen` returned. Gives each one's loss, if it has one."""
        rows, before = self._book.find(outcomes.ids)
        params, cases = self._book.params[rows], self._book.cases[rows]
        self._book.settle(rows, outcomes.states)
        succeeded = outcomes.states == State.SUCCEEDED
        values = column_values(outcomes, self._goal)
        values[~succeeded] = np.nan
        if self._visited.matters:
            inside = self.spec.space.contains(params)
            lost = inside & (outcomes.states == State.ABANDONED)
            self._visited.release(params[lost], cases[lost])
            back = inside & ~lost
            self._visited.compare(params[back], cases[back], values[back])
        news = outcomes.states >= State.FAILED
        losses = np.full(len(outcomes), np.nan)
        if not news.any():
            return losses
        failed = np.where(succeeded, 0.0 - (before == State.FAILED), 1.0)
        evidence = np.column_stack([values, failed])
        telling = slice(None) if news.all() else news
        losses[telling] = self._evidence.learn(params[telling], cases[telling], evidence[telling])
        costs = reference_seconds(outcomes, self.spec)
        self._policy.learn(Results(outcomes.ids, params, losses, values, cases, costs)[telling])
        if self.spec.space.expands and self._policy.expands_ranges:
            self._ranges.hold(self.spec.space.to_unit(params[losses < np.inf]))
            if (leaders := self._policy.leaders()) is not None:
                self._ranges.grow(leaders)
        cpu_time = np.where(succeeded, costs, np.nan)
        self._sizer.learn(params, cases, values, cpu_time, outcomes.at_least_flops)
        if self._policy.uses_ranking:
            self._ranking.refresh()
        return losses

    def predict(self, params: ArrayLike) -> Prediction:
        """Each declared metric, from the deepest cell with enough results."""
        summary = self._evidence.at(parameter_matrix(params, self.spec.space))
        declared = slice(len(self.spec.metrics))
        count = summary.n[:, 0].astype(np.int64)
        return Prediction(summary.mean[:, declared], np.sqrt(summary.variance[:, declared]), count)

    def lengths(self, params: ArrayLike) -> tuple[Floats, Floats]:
        """The expected and the upper length of jobs at these points, in flops."""
        params = parameter_matrix(params, self.spec.space)
        return self._sizer.lengths(params, np.full(len(params), NO_CASE))

    def best(self) -> Best:
        """Raises `NoBestError` while no result keeps the constraints."""
        if best := self._policy.best():
            return best
        if not self._policy.uses_ranking:
            self._ranking.refresh()
        return best_of_cells(self._evidence, self._goal, self._ranking)

    def has_reached(self, value: float) -> bool:
        """Whether the goal is that good: by its interval if noise is measured, else by luck too."""
        goal = self._goal
        if not goal.needs_cells:
            if self._evidence.record.loss > goal.sign * value:
                return False
            if not self._policy.measures_noise:
                return True
        try:
            interval = self.best().interval
        except NoBestError:
            return False
        return (
            interval is not None and max(goal.sign * end for end in interval) <= goal.sign * value
        )

    def pressed_bounds(self) -> dict[str, Value]:
        """The parameters whose best values lie at an end of their range, each with that end."""
        record, leaders = self._evidence.record, self._policy.leaders()
        if self.spec.cover or record.loss >= INFEASIBLE:
            return {}
        if leaders is None:
            leaders = self.spec.space.to_unit(record.params[None])
        return self._ranges.pressed_ends(leaders)

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self._ranking.refresh()

    def _new_jobs(self, params: Floats, cases: Ints) -> Jobs:
        ids = self.next_id + np.arange(len(params))
        # The modulus is prime, so no two jobs get the same seed.
        seeds = 1 + (self._seed_start + ids % _SEED_MODULUS * self._seed_stride) % _SEED_MODULUS
        expected, upper = self._sizer.lengths(params, cases)
        bounds, deadlines = self._sizer.bounds(upper), self._sizer.deadlines(upper)
        quorums = np.full(len(ids), self.spec.quorum)
        return Jobs(ids, params, seeds, cases, expected, upper, bounds, deadlines, quorums)

    def _report(self, ids: ArrayLike, state: State, **known: ArrayLike | None) -> None:
        outcomes = Outcomes.of(ids, state, len(self.spec.metrics), **known)
        unknown = outcomes.ids[(outcomes.ids < 0) | (outcomes.ids >= self.next_id)]
        if len(unknown):
            raise InputError(f"this study never made a job with the id {unknown[0]}")
        self.learn(self.screen(outcomes))

    def _check_measured(self, **given: ArrayLike | None) -> None:
        constrained = [r for constraint in self.spec.constraints for r in constraint.references]
        for name in {r.name for r in self.spec.goal.references + constrained} & given.keys():
            if given[name] is None and name not in self.spec.metric_names:
                raise InputError(f"the spec uses {name}, so pass {name}= with the results")


def check_options(policy: str, sampler: str | None, seed: int) -> None:
    if policy not in POLICIES:
        raise InputError(f"unknown policy '{policy}'{suggest(policy, POLICIES)}")
    if sampler is not None and sampler not in SAMPLERS:
        raise InputError(f"unknown sampler '{sampler}'{suggest(sampler, SAMPLERS)}")
    if not 0 <= seed < 2**63:
        raise InputError(f"the seed must be from 0 to 2**63 - 1, not {seed}")
