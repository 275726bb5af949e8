"""What was measured at one setting: beside the default, or on each case."""

import re
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from generator import given
from generator.batches import Outcomes, State
from generator.forecasts.bound import Forecasts
from generator.model.best import Best
from generator.model.goal import INFEASIBLE, Goal, with_log_of_zero
from generator.model.screening import result_values
from generator.store import forgetting
from generator.store.codec import JOB_COLUMNS, OUTCOME_COLUMNS
from generator.store.reader import LATEST_OUTCOME, StudyReader
from generator.store.schema import jobs, outcomes
from kotree import Summary
from specs.arrays import Bools, Floats, Ints
from specs.space import Value

_MOST_RESULTS = 10_000
# The changes, as a revision words them, after which the same job may give another result.
_OUTDATING = re.compile(r"(?:new: |removed: )?@(?:command|score|stdin|input)|@metric \S+ is now")


@dataclass(frozen=True)
class Measured:
    """The jobs that ran at exactly one setting."""

    jobs: int
    failed: int
    penalized: int  # of those, the ones that count as the spec's penalty
    goal: float | None  # over those that gave a value, with each case counting the same
    keeps_constraints: bool
    goals: tuple[float, ...] = ()  # each of the spec's, if all have values


@dataclass(frozen=True)
class Baseline:
    """The default setting and the best one, on the cases that they share, if they share any."""

    params: dict[str, Value]
    is_best: bool
    default: Measured
    best: Measured
    shared_cases: int | None  # None for a spec without cases
    is_beaten: bool | None  # None until both have been measured


@dataclass(frozen=True)
class OverCases:
    """One metric on the cases that gave it a value."""

    mean: float
    median: float
    least: float
    least_case: str
    most: float
    most_case: str


@dataclass(frozen=True)
class SweepSummary:
    """What `--each-case` found."""

    params: dict[str, Value]
    measured: Measured
    cases: int  # in the spec, whether they have run or not
    metrics: dict[str, OverCases]
    failed_cases: list[str]


@dataclass(frozen=True, eq=False)
class _Results:
    params: Floats
    ended: Outcomes
    cases: Ints

    @property
    def succeeded(self) -> Bools:
        return np.asarray(self.ended.states == State.SUCCEEDED)

    def on(self, cases: Ints) -> "_Results":
        kept = np.isin(self.cases, cases)
        return _Results(self.params, self.ended[kept], self.cases[kept])


def read_baseline(stored: StudyReader, best: dict[str, Value]) -> Baseline | None:
    """None unless the spec gives the whole default setting, and that can run."""
    spec = stored.spec
    if np.isnan(spec.canonical(given.stated_defaults(spec.space)[None])).any():
        return None
    goal = goal_of(stored)
    if not (settings := given.default_settings(goal)):
        return None
    rows = settings.params[0], row_of(stored, best)
    default, found = (_read(stored, row) for row in rows)
    shared = np.intersect1d(default.cases, found.cases)
    old, new = (
        _measure(goal, default.on(shared) if len(shared) else default),
        _measure(goal, found.on(shared)),
    )
    return Baseline(
        spec.space.describe(rows[0]),
        bool((rows[0] == rows[1]).all()),
        old,
        new,
        len(shared) if spec.cases else None,
        _beats(goal, new, old) if len(shared) else None,
    )


def read_measured(stored: StudyReader, params: Floats, *among: sa.ColumnElement[bool]) -> Measured:
    return _measure(goal_of(stored), _read(stored, params, *among))


def read_sweep(stored: StudyReader) -> SweepSummary | None:
    """None unless `--each-case` has run since the study last searched."""
    if not (cases := stored.spec.cases):
        return None
    swept = stored.in_latest_sweep()
    if not (first := stored.jobs(swept, limit=1)):
        return None
    results = _read(stored, first.params[0], swept, most=None)
    goal, succeeded = goal_of(stored), results.succeeded
    key = given.case_key(cases)
    names = np.array([*cases.text(key, results.cases)] if key else results.cases + 1, dtype=str)
    metrics = {}
    for name, values in zip(stored.spec.metric_names, _values(goal, results).T, strict=False):
        if len(rows := np.flatnonzero(succeeded & np.isfinite(values))):
            low, high = rows[values[rows].argmin()], rows[values[rows].argmax()]
            metrics[name] = OverCases(
                *(float(values[rows].mean()), float(np.median(values[rows]))),
                *(float(values[low]), str(names[low]), float(values[high]), str(names[high])),
            )
    params, failed = stored.spec.space.describe(results.params), names[~succeeded].tolist()
    return SweepSummary(params, _measure(goal, results), len(cases), metrics, failed)


def outdating_edit(stored: StudyReader, best: Best) -> str | None:
    """The latest change to how the program is run or read, if the best result is from before it."""
    for edit in reversed(forgetting.edits(stored)):
        for change in edit.changes:
            if _OUTDATING.match(change):
                counts = [jobs.c.state == State.SUCCEEDED, ~stored.is_withdrawn()]
                if setting := best.params if stored.spec.has_front else best.observed_params:
                    counts.append(stored.has_setting(row_of(stored, setting)))
                is_older = stored.count_jobs(*counts, jobs.c.id < edit.first_job, most=1)
                return change if is_older else None
    return None


def failures_before_mending(stored: StudyReader) -> int:
    """How many jobs failed before the spec's latest edit, if none succeeded then."""
    if not stored.revisions.changed:
        return 0
    older = jobs.c.id < stored.revisions.first_current_job, ~stored.is_forgotten()
    if stored.count_jobs(*older, jobs.c.state == State.SUCCEEDED, most=1):
        return 0
    return stored.count_jobs(*older, jobs.c.state == State.FAILED)


def goal_of(stored: StudyReader) -> Goal:
    """The study's goal, with its forecasts bound."""
    return Goal(Forecasts(stored.spec, {}).spec)


def row_of(stored: StudyReader, values: dict[str, Value]) -> Floats:
    """A setting as its jobs store it."""
    row: Floats = stored.spec.canonical(given.named_values(stored.spec.space, [values]))[0]
    return row


def _read(
    stored: StudyReader,
    params: Floats,
    *among: sa.ColumnElement[bool],
    most: int | None = _MOST_RESULTS,
) -> _Results:
    """The latest successes and failures at that setting that count."""
    query = (
        sa.select(*OUTCOME_COLUMNS, *JOB_COLUMNS)
        .join_from(jobs, outcomes, LATEST_OUTCOME)
        .where(jobs.c.study_id == stored.id, stored.has_setting(params), *among)
        .where(outcomes.c.state.between(State.SET_ASIDE, State.SUCCEEDED), ~stored.is_withdrawn())
    )
    with stored.database.transaction() as connection:
        rows = connection.execute(query.order_by(jobs.c.id.desc()).limit(most)).all()[::-1]
    made = stored.codec.jobs([row[len(OUTCOME_COLUMNS) :] for row in rows])
    ended = stored.judged(stored.codec.outcomes(rows), made.params, made.cases)
    return _Results(params, ended, made.cases[np.searchsorted(made.ids, ended.ids)])


def _values(goal: Goal, results: _Results) -> Floats:
    params = np.tile(results.params, (len(results.cases), 1))
    return result_values(results.ended, goal, params, results.cases)


def _measure(goal: Goal, results: _Results) -> Measured:
    jobs, succeeded, values = len(results.cases), results.succeeded, _values(goal, results)
    is_scored = ~np.isnan(values[:, goal.scored_columns]).any(axis=1)
    penalized = is_scored & (results.ended.states == State.FAILED) & goal.spec.is_penalized
    counts = jobs, int((~succeeded).sum()), int(penalized.sum())
    kept = penalized | (succeeded & is_scored)
    values, cases = values[kept], results.cases[kept]
    if not len(values):
        return Measured(*counts, None, True)
    _, case_of, runs = np.unique(cases, return_inverse=True, return_counts=True)
    mean = np.average(values, axis=0, weights=1 / runs[case_of])
    variance = values.var(axis=0, ddof=1) if len(values) > 1 else mean * np.nan
    statistics = np.full_like(mean, len(values)), mean, variance, values.min(0), values.max(0)
    params, summary = results.params[None], Summary(*(row[None] for row in statistics))
    value = float(
        goal.spec.goal.evaluate(goal.cell_lookup(params, summary), 1, with_log_of_zero)[0]
    )
    breaks = INFEASIBLE <= goal.of_cells(params, summary)[0] < np.inf
    goals = goal.signs * goal.of_each_goal(params, summary)[0]
    each = tuple(goals.tolist()) if np.isfinite(goals).all() else ()
    return Measured(*counts, value if np.isfinite(value) else None, not breaks, each)


def _beats(goal: Goal, new: Measured, old: Measured) -> bool:
    """Of several goals, it must be better in one and no worse in any."""
    ours, theirs = _rank(goal, new), _rank(goal, old)
    if ours[:-1] != theirs[:-1] or len(new.goals) < 2 or len(old.goals) < 2:
        return ours < theirs
    gains = goal.signs * np.subtract(old.goals, new.goals)
    return bool(gains.min() >= 0 and gains.any())


def _rank(goal: Goal, measured: Measured) -> tuple[float, ...]:
    """Lower is better. Failures that the goal leaves out are weighed first."""
    loss = np.inf if measured.goal is None else goal.sign * measured.goal
    left_out = measured.failed - measured.penalized
    return left_out / measured.jobs, not measured.keeps_constraints, loss
