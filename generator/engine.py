"""A search in memory, with everything that the rest of kotree may do to it."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from generator.arguments import parameter_matrix
from generator.batches import Jobs, Outcomes, State
from generator.book import JobBook
from generator.drawing import Drawer
from generator.forecasts.bound import Forecasts
from generator.learner import Learner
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
    for_goal,
)
from generator.ranges import Ranges
from generator.revisions import Revisions
from generator.screening import screen
from generator.stateful import Arrays, Stateful
from generator.visited import Visited
from kotree.tree import DEFAULT_MEMORY
from specs import InputError, Spec
from specs.arrays import Bools, Floats, Ints
from specs.errors import suggest
from specs.space import Value
from specs.spec import NO_CASE

_SEED_MODULUS = 2**31 - 1
_LENGTH_SHARE_OF_MEMORY = 0.3
_log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    mean: Floats  # [points, declared metrics]; NaN before any result
    std: Floats
    count: Ints  # type: ignore[assignment]  # results in the cell that answered


class StudyEngine(Stateful):
    """What a `Study` is made of. The loop, the store and the trust code work on this."""

    saved = ("_book", "_visited", "_evidence", "_sizer", "_ranges", "_policy", "forecasts")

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
        revisions: Revisions | None = None,
    ) -> None:
        check_options(policy if isinstance(policy, str) else DEFAULT_POLICY, sampler, seed)
        kind = for_goal(POLICIES[policy] if isinstance(policy, str) else policy, spec)
        if sampler and not kind.uses_ranking:
            _log.warning("only koe and kom take a sampler, so '%s' is not used", sampler)
        if spec.space.expands and not kind.expands_ranges:
            _log.warning("only auto expands ranges, so they stay as they are written")
        self.forecasts = Forecasts(spec, forecasts or {})
        self.spec = spec = self.forecasts.spec
        self.seed = seed
        self.revisions = revisions or Revisions(spec)
        self.clock = Clock()
        self._kind, self._sampler = kind, sampler
        self._constant, self._max_bytes = constant, max_bytes
        self._goal = Goal(spec)
        rng = np.random.default_rng(seed)
        self._case_order = rng.permutation(len(spec.cases)) if spec.cases else np.array([NO_CASE])
        self._seed_stride, self._seed_start = rng.integers(2**20, _SEED_MODULUS - 2**20, 2)
        self.forget()

    def forget(self) -> None:
        """Back to before the first job."""
        spec, kind, max_bytes = self.spec, self._kind, self._max_bytes
        length_bytes = int(_LENGTH_SHARE_OF_MEMORY * max_bytes)
        self._book = JobBook(len(spec.space))
        self._visited = Visited(spec)
        self._evidence = Evidence(self._goal, max_bytes - length_bytes)
        self._sizer = self._constant or LearnedLength(self._goal, self._evidence, length_bytes)
        self._ranking = Ranking(self._evidence, self._goal, optimistic=kind.optimistic)
        self._ranges = Ranges(spec.space)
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
                self._sampler,
                self.seed,
                self.clock,
            )
        )
        self._drawer = Drawer(self._policy)
        self._learner = Learner(self._policy, self.revisions)

    @contextmanager
    def relearning(self) -> Iterator[None]:
        """Forgets all jobs and results, for the block to replay them."""
        earlier = self._policy
        self.forget()
        self._learner.ignored_points = withdrawn = [np.empty((0, len(self.spec.space)))]
        yield
        self._learner.ignored_points = None
        self._policy.take_over(earlier, np.concatenate(withdrawn))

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
    def record_loss(self) -> float:
        return self._evidence.record.loss

    @property
    def leading_loss(self) -> float:
        """A result below this would be among the few that the search builds on."""
        record = self._evidence.record
        return record.bar(self.results) if self._policy.takes_leaders_as_exact else record.loss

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

    def is_open(self, ids: Ints) -> Bools:
        return np.asarray(self._book.find(ids)[1] == State.OPEN)

    def skip_to(self, job: int) -> None:
        """No job will get an id below this."""
        self._book.next_id = max(self.next_id, job)

    def follow_forecasts(self) -> None:
        """Scores what is known again, if a forecast that all jobs share has moved."""
        if self.forecasts.poll():
            self._learner.rescore()

    def ask(self, n: int, max_flops: float | None = None) -> Jobs:
        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError(f"cannot ask for {n} jobs; give an integer from 0 up")
        if max_flops is not None and not max_flops > 0:
            raise InputError(f"max_flops must be above 0, not {max_flops}")
        self.follow_forecasts()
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

    def can_repeat(self, ids: Ints) -> Bools:
        """Whether today's ranges and constraints still allow these jobs."""
        if not self.revisions.changed:
            return np.ones(len(ids), dtype=bool)
        rows, _ = self._book.find(ids)
        params, cases = self._book.params[rows], self._book.cases[rows]
        return self.spec.space.contains(params) & self.is_legal(params, cases)

    def repeat(self, ids: Ints) -> Jobs:
        """New jobs with the parameters, cases and seeds of these, which have not yet succeeded."""
        rows, _ = self._book.find(ids)
        params, cases = self._book.params[rows], self._book.cases[rows]
        jobs = self._new_jobs(params, cases)
        self._book.add(jobs.ids, jobs.params, jobs.cases)
        return replace(jobs, seeds=self._seeds(ids), urgent=np.ones(len(ids), bool))

    def adopt(self, jobs: Jobs) -> None:
        """Takes on jobs that an earlier life of this study made, in order of id."""
        self._book.add(jobs.ids, jobs.params, jobs.cases)
        inside = self.spec.space.contains(jobs.params)
        self._visited.claim(jobs.params[inside], jobs.cases[inside])
        self._policy.adopt(jobs.params[inside])

    def is_legal(self, params: Floats, cases: Ints) -> Bools:
        """Whether jobs with these values would keep the constraints on parameters."""
        return np.asarray(self._drawer.violation(params, cases) == 0)

    def screen(self, outcomes: Outcomes, *, accepted: bool = False) -> Outcomes:
        """The outcomes that are news, each in the state that it deserves. Nothing is learned."""
        return screen(outcomes, self._book, self._goal, self.revisions, accepted=accepted)

    def appraise(self, outcomes: Outcomes) -> tuple[Floats, Bools]:
        """The loss that each would have, and whether it is a wild outlier. Nothing is learned."""
        return self._learner.appraise(outcomes)

    def learn(self, outcomes: Outcomes, ignored: Bools | bool = False) -> Floats:
        """Takes in outcomes that `screen` returned. Gives each one's loss, if it has one.

        An `ignored` one ends its job, and teaches as little as if the job had been lost.
        """
        return self._learner.learn(outcomes, np.asarray(ignored))

    def predict(self, params: ArrayLike) -> Prediction:
        summary = self._evidence.at(parameter_matrix(params, self.spec.space))
        declared = slice(len(self.spec.metrics))
        count = summary.n[:, 0].astype(np.int64)
        return Prediction(summary.mean[:, declared], np.sqrt(summary.variance[:, declared]), count)

    def lengths(self, params: ArrayLike) -> tuple[Floats, Floats]:
        params = parameter_matrix(params, self.spec.space)
        return self._sizer.lengths(params, np.full(len(params), NO_CASE))

    def best(self) -> Best:
        self.follow_forecasts()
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
        placed = np.where(self._learner.fits(params)[:, None], params, self.spec.space.high)
        expected, upper = self._sizer.lengths(placed, cases)
        bounds, deadlines = self._sizer.bounds(upper), self._sizer.deadlines(upper)
        quorums = np.full(len(ids), self.spec.quorum)
        sizes = expected, upper, bounds, deadlines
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
