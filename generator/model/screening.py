"""What an outcome is worth, decided before it is stored or learned."""

import re
from dataclasses import replace
from typing import TypeVar

import numpy as np

from generator.batches import Outcomes, State
from generator.model.goal import Goal, with_log_of_zero
from generator.model.open_jobs import OpenJobs
from generator.model.revisions import Revisions
from specs import InputError, Spec
from specs.arrays import Bools, Floats, Ints
from specs.conditions import Condition
from specs.expression import Expression, Lookup
from specs.space import Parameter
from specs.spec import MEASURED

# Squares of larger values would overflow the variance.
_LARGEST_METRIC = 1e150
_ECHO_TOLERANCE = 1e-6
_LONGEST_SECONDS = 1e10
_TOO_LARGE = f"is beyond ±{_LARGEST_METRIC:g}, the limit; have its logarithm reported"
# How the reasons start for failures that follow from the spec, and so change with it.
FAIL_REASON, DERIVED_REASON = "@fail ", "the formula "
# Screening keeps the further fields of a subclass in step.
Screened = TypeVar("Screened", bound=Outcomes)


def reference_seconds(outcomes: Outcomes, spec: Spec) -> Floats:
    """CPU time as the reference core would have taken it. An unknown host counts as that core."""
    speeds = np.where(outcomes.host_speeds > 0, outcomes.host_speeds, spec.reference_speed)
    return outcomes.cpu_time * speeds / spec.reference_speed


def column_values(outcomes: Outcomes, goal: Goal) -> Floats:
    """The goal's columns as they were reported or measured, with NaN for the derived ones.

    A measured metric that the program reports itself is taken from it.
    """
    values = np.full((len(outcomes), len(goal.columns)), np.nan)
    values[:, : outcomes.metrics.shape[1]] = outcomes.metrics
    measurements = (reference_seconds(outcomes, goal.spec), outcomes.elapsed)
    for name, measured in zip(MEASURED, measurements, strict=True):
        if name in goal.columns:
            column = values[:, goal.columns.index(name)]
            np.copyto(column, measured, where=np.isnan(column))
    for name in goal.spec.derived:
        values[:, goal.columns.index(name)] = np.nan
    return values


def result_values(outcomes: Outcomes, goal: Goal, params: Floats, cases: Ints) -> Floats:
    """All the goal's columns, as the model learns them.

    A job that did not succeed has none, unless it failed and the spec has a `@penalty`.
    """
    spec, values = goal.spec, column_values(outcomes, goal)
    succeeded = outcomes.states == State.SUCCEEDED
    penalized = (outcomes.states == State.FAILED) & spec.is_penalized
    is_measured = np.array([name in MEASURED for name in goal.columns], dtype=bool)
    values[~(succeeded[:, None] | (penalized[:, None] & is_measured))] = np.nan
    if spec.is_penalized:
        # A crash may come with no time, and must not escape its penalty for that.
        values[penalized[:, None] & is_measured & np.isnan(values)] = 0
    lookup, rows = goal.result_lookup(params, cases, values), len(values)
    for name in (*(n for n in goal.columns if n not in spec.derived), *spec.derived):
        column = values[:, goal.columns.index(name)]
        if name in spec.derived:
            column[:] = spec.derived[name].evaluate(lookup, rows, with_log_of_zero)
        if name in spec.penalties:
            np.copyto(column, spec.penalties[name].evaluate(lookup, rows), where=penalized)
    if spec.is_penalized:
        values[penalized[:, None] & ~(np.abs(values) < _LARGEST_METRIC)] = np.nan
    return values


def screen(
    outcomes: Screened, jobs: OpenJobs, goal: Goal, revisions: Revisions, *, accepted: bool = False
) -> Screened:
    """Drops what is not news, and marks results that are failures or belong to other parameters.

    Successes that were `accepted` before lack a metric only if it was not asked of them then.
    """
    spec = goal.spec
    rows, before = jobs.find(outcomes.ids)
    outcomes = replace(
        outcomes,
        states=outcomes.states.copy(),
        reasons=outcomes.reasons.copy(),
        cpu_time=plausible_seconds(outcomes.cpu_time),
        elapsed=plausible_seconds(outcomes.elapsed),
    )
    if not (news := before < outcomes.states).all():
        outcomes, rows, before = outcomes[news], rows[news], before[news]
    params, cases = jobs.params[rows], jobs.cases[rows]
    for row in np.flatnonzero(outcomes.echoes).tolist():
        if mismatch := _echo_mismatch(spec, outcomes.echoes[row], params[row]):
            outcomes.mark(row, State.SET_ASIDE, mismatch)
    unreported = revisions.unreported(outcomes.ids)
    if revisions.changed:
        # The store has no place for these, and the model must stay what a replay would give.
        outcomes = replace(outcomes, metrics=np.where(unreported, np.nan, outcomes.metrics))
    values = result_values(outcomes, goal, params, cases)
    lacking = np.zeros(values.shape, dtype=bool)
    lacking[:, : len(spec.metrics)] = unreported
    if accepted:
        lacking |= np.isnan(values) & ~np.isin(goal.columns, list(spec.derived))
    _mark_failures(outcomes, goal, goal.result_lookup(params, cases, values), values, lacking)
    if spec.derived:
        outcomes = replace(outcomes, metrics=_with_derived(outcomes, spec, values))
    # Of several outcomes for one job, the highest counts.
    kept = before < outcomes.states
    if not np.diff(np.sort(outcomes.ids)).all():
        order = np.lexsort((-outcomes.states, outcomes.ids))
        kept[order[1:][np.diff(outcomes.ids[order]) == 0]] = False
    return outcomes if kept.all() else outcomes[kept]


def _mark_failures(
    outcomes: Outcomes, goal: Goal, lookup: Lookup, values: Floats, lacking: Bools
) -> None:
    """A value that a result is `lacking` for a good reason counts neither way."""
    spec = goal.spec

    def needs_lacking(formula: Expression | Condition) -> Bools:
        used = np.isin(goal.columns, [reference.name for reference in formula.references])
        return np.asarray(lacking[:, used].any(axis=1))

    def fail(rows: Bools, reason: str) -> None:
        outcomes.mark(rows & (outcomes.states == State.SUCCEEDED), State.FAILED, reason)

    for name in (*(metric.name for metric in spec.reported_metrics), *spec.derived):
        index, label = goal.columns.index(name), name
        if name in spec.derived:
            lacking[:, index] = needs_lacking(spec.derived[name])
            label = f"{DERIVED_REASON}{spec.derived[name].text}"
        column, counts = values[:, index], ~lacking[:, index]
        fail(counts & ~np.isfinite(column), f"{label} is not a finite number")
        fail(counts & (np.abs(column) >= _LARGEST_METRIC), f"{label} {_TOO_LARGE}")
    for failure in spec.failures:
        holds = failure.holds(lookup, len(outcomes))
        fail(holds & ~needs_lacking(failure), f"{FAIL_REASON}{failure.text}")


def _with_derived(outcomes: Outcomes, spec: Spec, values: Floats) -> Floats:
    """The metrics to store. A penalty is no result, so it is never among them."""
    derived = np.array([bool(metric.formula) for metric in spec.metrics], dtype=bool)
    own = np.where((outcomes.states == State.SUCCEEDED)[:, None], values, np.nan)
    return np.where(derived, own[:, : len(derived)], outcomes.metrics)


def plausible_seconds(seconds: Floats) -> Floats:
    """Hosts report their own times, and one absurd figure would spend a whole CPU budget."""
    return np.where((seconds >= 0) & (seconds < _LONGEST_SECONDS), seconds, np.nan)


def _echo_mismatch(spec: Spec, echo: dict[str, str], params: Floats) -> str | None:
    # A program reports its own default for a parameter that it was not given.
    for parameter, sent, active in zip(
        spec.space, params, spec.active(params[None])[0], strict=True
    ):
        text = echo.get(parameter.name) if active else None
        if text is not None and not is_same_value(parameter, text, sent):
            return (
                f"the result names {parameter.name} = {text[:40]!r}, "
                f"but the job had {parameter.value(sent)}"
            )
    return None


def is_same_value(parameter: Parameter, text: str, sent: float) -> bool:
    """Allows for a program that prints fewer digits than it was given."""
    try:
        echoed = parameter.number(text)
    except InputError:
        # A small value on a log scale prints as 0.000000, which the parameter refuses.
        if parameter.kind != "real" or not re.fullmatch(r"0\.0*", text):
            return False
        echoed = 0.0
    digits = re.fullmatch(r"[-+]?[0-9]*\.?([0-9]*)(?:[eEdD]([-+]?[0-9]{1,3}))?", text)
    if parameter.kind == "choice" or not digits:
        return echoed == sent
    last_place = 10.0 ** min(int(digits[2] or 0) - len(digits[1]), 300)
    if parameter.kind == "integer":
        return abs(echoed - sent) <= last_place / 2
    return abs(echoed - sent) <= max(0.51 * last_place, _ECHO_TOLERANCE * abs(sent))
