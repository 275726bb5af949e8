"""What an outcome is worth, decided before it is stored or learned."""

import re
from dataclasses import replace
from typing import TypeVar

import numpy as np

from generator.batches import Outcomes, State
from generator.model.goal import Goal
from generator.model.open_jobs import OpenJobs
from generator.model.revisions import Revisions
from specs import InputError, Spec
from specs.arrays import Floats
from specs.space import Parameter
from specs.spec import MEASURED

# Squares of larger values would overflow the variance.
_LARGEST_METRIC = 1e150
_ECHO_TOLERANCE = 1e-6
_LONGEST_SECONDS = 1e10
FAIL_REASON = "@fail "
# Screening keeps the further fields of a subclass in step.
Screened = TypeVar("Screened", bound=Outcomes)


def reference_seconds(outcomes: Outcomes, spec: Spec) -> Floats:
    """CPU time as the reference core would have taken it. An unknown host counts as that core."""
    speeds = np.where(outcomes.host_speeds > 0, outcomes.host_speeds, spec.reference_speed)
    return outcomes.cpu_time * speeds / spec.reference_speed


def column_values(outcomes: Outcomes, goal: Goal) -> Floats:
    """The goal's columns. A measured metric that the program reports itself is taken from it."""
    values = np.full((len(outcomes), len(goal.columns)), np.nan)
    values[:, : outcomes.metrics.shape[1]] = outcomes.metrics
    measurements = (reference_seconds(outcomes, goal.spec), outcomes.elapsed)
    for name, measured in zip(MEASURED, measurements, strict=True):
        if name in goal.columns:
            column = values[:, goal.columns.index(name)]
            np.copyto(column, measured, where=np.isnan(column))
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
    values = column_values(outcomes, goal)
    if accepted:
        unreported |= np.isnan(values[:, : len(spec.metrics)])
    for index, name in enumerate(spec.metric_names):
        unusable = ~(np.abs(values[:, index]) < _LARGEST_METRIC) & ~unreported[:, index]
        succeeded = outcomes.states == State.SUCCEEDED
        outcomes.mark(succeeded & unusable, State.FAILED, f"{name} is not a finite number")
    lookup = goal.result_lookup(params, cases, values)
    for failure in spec.failures:
        failed = (outcomes.states == State.SUCCEEDED) & failure.holds(lookup, len(outcomes))
        used = np.isin(spec.metric_names, [reference.name for reference in failure.references])
        failed &= ~unreported[:, used].any(axis=1)
        outcomes.mark(failed, State.FAILED, f"{FAIL_REASON}{failure.text}")
    # Of several outcomes for one job, the highest counts.
    kept = before < outcomes.states
    if not np.diff(np.sort(outcomes.ids)).all():
        order = np.lexsort((-outcomes.states, outcomes.ids))
        kept[order[1:][np.diff(outcomes.ids[order]) == 0]] = False
    return outcomes if kept.all() else outcomes[kept]


def plausible_seconds(seconds: Floats) -> Floats:
    """Hosts report their own times, and one absurd figure would spend a whole CPU budget."""
    return np.where((seconds >= 0) & (seconds < _LONGEST_SECONDS), seconds, np.nan)


def _echo_mismatch(spec: Spec, echo: dict[str, str], params: Floats) -> str | None:
    for parameter, sent in zip(spec.space, params, strict=True):
        text = echo.get(parameter.name)
        if text is not None and not _same(parameter, text, sent):
            return (
                f"the result names {parameter.name} = {text[:40]!r}, "
                f"but the job had {parameter.value(sent)}"
            )
    return None


def _same(parameter: Parameter, text: str, sent: float) -> bool:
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
