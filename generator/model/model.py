"""All that a study knows, and how an outcome adds to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from generator.batches import Outcomes, Prediction, State
from generator.forecasts.bound import Forecasts
from generator.model.evidence import Evidence, Record
from generator.model.goal import Goal
from generator.model.open_jobs import OpenJobs
from generator.model.ranges import Ranges
from generator.model.ranking import Ranking
from generator.model.revisions import Revisions
from generator.model.runs import RecentRuns, Runs
from generator.model.screening import Screened, reference_seconds, result_values, screen
from generator.model.surrogate.reservoir import Observations, Reservoir
from generator.model.surrogate.surrogate import Surrogate
from generator.model.visited import Visited
from generator.stateful import Stateful
from kotree.tree import REACH
from specs.arrays import Batch, Bools, Floats, Ints
from specs.spec import NO_CASE

_LENGTH_SHARE_OF_MEMORY = 0.3
_PROBES = 768
_RESULTS_TO_SIZE_ALONE, _EARLY_SIZER_BYTES = 200, 2**24


@dataclass
class Clock:
    """How far the run has come. The loop sets it; a study on its own has no clock."""

    seconds: float | None = None
    share: float | None = None  # of a run that has an end


@dataclass(frozen=True, eq=False)
class Results(Batch):
    """Jobs that succeeded or failed."""

    ids: Ints
    params: Floats
    losses: Floats  # infinite for a failure that has no penalty
    values: Floats  # the goal's columns
    cases: Ints
    costs: Floats  # seconds on the reference core, or NaN
    hosts: Ints

    def as_runs(self, failed: Bools | bool = False) -> Runs:
        failed = np.full(len(self), failed)
        return Runs(self.ids, self.params, self.cases, self.values, failed, self.hosts)


class Sizer(Stateful, ABC):
    """Says how long jobs take. `generator.lengths` has the ways to do that."""

    @property
    @abstractmethod
    def evidence(self) -> float:
        """How many results the estimates rest on; infinite if they need none."""

    @property
    @abstractmethod
    def flops_per_second(self) -> float:
        """The flops that a second of a job's elapsed time has lately stood for, on any device."""

    def slowest_speed(self, *, has_plain_build: bool) -> float:
        """The same on the slowest kind of device."""
        return self.flops_per_second

    def learn(self, results: Results, outcomes: Outcomes) -> Floats:
        """Both have the same jobs. Gives their costs, with the devices' part taken out."""
        return results.costs

    @abstractmethod
    def lengths(self, params: Floats, cases: Ints) -> tuple[Floats, Floats]:
        """The expected and the upper length, in flops."""

    @abstractmethod
    def limits(self, upper: Floats) -> tuple[Floats, Floats]:
        """The bound in flops and the deadline in seconds, for jobs of these upper lengths."""


class Model(Stateful):
    """A study's jobs, its results, and what is fitted to those.

    The objective alone writes to it. Policies, the loop, the store and trust read it.

    `forget` makes its parts anew, so whatever outlives a replay holds the model and not a part.
    """

    saved = ("jobs", "visited", "evidence", "recent", "reservoir", "sizer", "ranges", "forecasts")

    def __init__(
        self,
        forecasts: Forecasts,
        seed: int,
        new_sizer: Callable[[Goal, Evidence, int], Sizer],
        max_bytes: int,
        *,
        optimistic: bool,
    ) -> None:
        self.forecasts, self.spec, self.seed = forecasts, forecasts.spec, seed
        self.goal, self.revisions, self.clock = Goal(self.spec), Revisions(self.spec), Clock()
        self._new_sizer, self._max_bytes, self._optimistic = new_sizer, max_bytes, optimistic
        self.forget()

    def forget(self) -> None:
        """Goes back to before the first job."""
        length_bytes = int(_LENGTH_SHARE_OF_MEMORY * self._max_bytes)
        self.jobs = OpenJobs(len(self.spec.space))
        self.visited = Visited(self.spec)
        self.evidence = Evidence(self.goal, self._max_bytes - length_bytes)
        self.sizer = self._new_sizer(self.goal, self.evidence, length_bytes)
        self._early_sizer: Sizer | None = None
        self.ranking = Ranking(self.evidence, self.goal, optimistic=self._optimistic)
        self.ranges = Ranges(self.spec)
        self.recent = RecentRuns(len(self.spec.space), len(self.goal.columns))
        self.reservoir = Reservoir(self.spec.space, len(self.goal.columns))
        self._surrogate = Surrogate(self.goal, self.reservoir.sample())

    def part(self, forecasts: Forecasts, share: float) -> "Model":
        """An empty model of another spec, on the same clock, with a share of the memory."""
        memory = int(share * self._max_bytes)
        part = Model(forecasts, self.seed, self._new_sizer, memory, optimistic=self._optimistic)
        part.clock = self.clock
        return part

    @property
    def record(self) -> Record:
        return self.evidence.record

    @property
    def best_sizer(self) -> Sizer:
        """The one for new jobs, which may have seen results that are not yet learned."""
        early = self._early_sizer
        return early if early and early.evidence > self.sizer.evidence else self.sizer

    @property
    def surrogate(self) -> Surrogate:
        """It keeps its fits until there is news."""
        if self._surrogate.results is not (sample := self.reservoir.sample()):
            self._surrogate = Surrogate(self.goal, sample)
        return self._surrogate

    def predict(self, params: Floats) -> Prediction:
        return self.surrogate.predict(params)

    def lengths(self, params: Floats) -> tuple[Floats, Floats]:
        """The expected and the upper length for the average case, in flops."""
        return self.sizer.lengths(params, np.full(len(params), NO_CASE))

    def points_out(self, most: int) -> Floats:
        """Where the newest open jobs lie in the unit cube."""
        return self.spec.space.to_unit(self.jobs.settings(self.jobs.newest_open(most))[0])

    def probed_cells(self, rng: np.random.Generator) -> Ints:
        """The tree's cells that some uniform points fall in, so most of the large ones."""
        return np.unique(self.evidence.tree.locate(self.ranges.uniform(_PROBES, rng)))

    def fits(self, params: Floats) -> Bools:
        """Which of these points have a place in the tree.

        An old one may have none, after its range was narrowed or made logarithmic.
        """
        if not self.revisions.changed:
            return np.ones(len(params), dtype=bool)
        with np.errstate(all="ignore"):
            return np.asarray((np.abs(self.spec.space.to_unit(params)) <= REACH).all(axis=1))

    def can_repeat(self, ids: Ints) -> Bools:
        """Whether today's ranges and constraints still allow these jobs."""
        if not self.revisions.changed:
            return np.ones(len(ids), dtype=bool)
        params, cases = self.jobs.settings(ids)
        return np.asarray(
            self.spec.space.contains(params) & (self.goal.illegality(params, cases) == 0)
        )

    def screen(self, outcomes: Screened, *, accepted: bool = False) -> Screened:
        """The outcomes that are news, each in the state that it deserves. Nothing is learned."""
        return screen(outcomes, self.jobs, self.goal, self.revisions, accepted=accepted)

    def note_times(self, outcomes: Outcomes) -> None:
        """Takes the times of results as they arrive, since a study's first mostly wait for checks.

        They go to a second sizer, which is never saved, so the model stays what a replay gives.
        """
        if self.sizer.evidence >= _RESULTS_TO_SIZE_ALONE:
            self._early_sizer = None
            return
        params, cases = self.jobs.settings(outcomes.ids)
        if (usable := (outcomes.states == State.SUCCEEDED) & self.fits(params)).any():
            values = result_values(outcomes, self.goal, params, cases)
            costs, losses = reference_seconds(outcomes, self.spec), np.full(len(params), np.nan)
            results = Results(outcomes.ids, params, losses, values, cases, costs, outcomes.hosts)
            if not self._early_sizer:
                self._early_sizer = self._new_sizer(self.goal, self.evidence, _EARLY_SIZER_BYTES)
            self._early_sizer.learn(results[usable], outcomes[usable])

    def learn(self, outcomes: Outcomes, ignored: Bools) -> tuple[Floats, Results | None]:
        """Ends these jobs. Gives each one's loss or NaN, and those that succeeded or failed."""
        rows, before = self.jobs.find(outcomes.ids)
        params, cases = self.jobs.params[rows], self.jobs.cases[rows]
        self.jobs.settle(rows, outcomes.states)
        states = np.where(self.fits(params) & ~ignored, outcomes.states, State.ABANDONED)
        succeeded = states == State.SUCCEEDED
        values = result_values(outcomes, self.goal, params, cases)
        values[states != outcomes.states] = np.nan
        if self.visited.matters:
            self._visit(outcomes.ids, params, cases, states, values)
        news = succeeded | (states == State.FAILED)
        losses = np.full(len(outcomes), np.nan)
        if not news.any():
            return losses, None
        if self.spec.is_penalized:
            # A failure with a score is a result like any other; nothing more is held against it.
            unscored = np.isnan(values[:, self.goal.scored_columns]).any(axis=1)
            failed = np.where(succeeded, 0.0, unscored)
        else:
            taken_back = before == State.FAILED
            failed = np.where(succeeded, 0.0 - taken_back, 1.0)
        self.evidence.successes += int(succeeded.sum())
        evidence = np.column_stack([values, failed])
        telling = slice(None) if news.all() else news
        losses[telling] = self.evidence.learn(params[telling], cases[telling], evidence[telling])
        # Cases and forecasts revise a loss, and a late success replaces a failure's.
        is_final = succeeded & (not self.spec.cases and not self.spec.forecasts)
        final_losses = np.where(is_final, losses, np.inf)
        seen = Observations(outcomes.ids, params, cases, values, ~succeeded, final_losses)
        self.reservoir.add(seen[telling])
        costs = reference_seconds(outcomes, self.spec)
        results = Results(outcomes.ids, params, losses, values, cases, costs, outcomes.hosts)
        results = results[telling]
        self.recent.add(results.as_runs(~succeeded[telling]))
        costs = self.sizer.learn(results, outcomes[telling])
        return losses, replace(results, costs=costs)

    def _visit(self, ids: Ints, params: Floats, cases: Ints, states: Ints, values: Floats) -> None:
        inside = self.spec.space.contains(params) & (states != State.CHECKED)
        # A point is worth running again for a metric that it did not report.
        lacking = np.isnan(values[:, : len(self.spec.metrics)]).any(axis=1)
        incomplete = lacking & (states == State.SUCCEEDED)
        incomplete |= self.revisions.unreported(ids).any(axis=1)
        lost = inside & (incomplete | (states == State.ABANDONED))
        self.visited.release(params[lost], cases[lost])
        back = inside & ~lost
        self.visited.compare(params[back], cases[back], values[back])
