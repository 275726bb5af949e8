"""The table that `kotree ask` hands out, and that `kotree tell` reads when it is filled in."""

import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from generator.batches import Jobs, Outcomes, State
from generator.forecasts.loading import with_job_forecasts
from generator.model.screening import is_same_value
from generator.store.codec import in_chunks
from generator.store.reader import StudyReader
from generator.store.schema import jobs
from generator.views import tools
from generator.views.columns import match_columns, no_column
from generator.views.export import (
    case_columns,
    export_columns,
    export_rows,
    job_pages,
    own_column,
    page_values,
)
from generator.views.scales import scale_of
from specs import InputError, Spec, Table
from specs.arrays import Bools, Floats, Ints
from specs.spec import MEASURED, SLOT
from specs.tables import fold
from specs.tables.table import line_numbers

_STATES = {
    **tools.STATES,
    **dict.fromkeys(("", "open", "succeeded", *tools.NOT_OVER.split()), State.OPEN),
    **dict.fromkeys(("abandoned", "lost"), State.ABANDONED),
    "failed": State.FAILED,
}
_NOT_FINITE = ("nan", "inf", "infinity")
_SAME = 1e-6  # a spreadsheet drops the last digits
_log = logging.getLogger(__name__)


class Told(NamedTuple):
    outcomes: Outcomes
    waiting: int  # rows that are not filled in yet


def result_columns(spec: Spec) -> list[str]:
    """Those that must be filled in."""
    return [*(metric.name for metric in spec.reported_metrics), *spec.needed_times]


def sheet_columns(spec: Spec) -> list[str]:
    ours = [own_column(spec, name) for name in ("job", "seed", "command")]
    given = [ours[0], *spec.space.names, *case_columns(spec).values(), ours[1]]
    return [*given, *ours[2:] * bool(spec.command), *result_columns(spec)]


def open_jobs(stored: StudyReader, fleet: str) -> list[int]:
    ids: list[int] = stored.jobs(jobs.c.fleet == fleet, jobs.c.state == State.OPEN).ids.tolist()
    return ids


def sheet_rows(stored: StudyReader, ids: Sequence[int]) -> Iterator[list[Any]]:
    spec = stored.spec
    exported, columns = export_columns(spec), sheet_columns(spec)
    blank, command = dict.fromkeys(result_columns(spec)), own_column(spec, "command")
    for chunk in in_chunks(sorted(ids)):
        commands = _commands(spec, stored.jobs(jobs.c.id.in_(chunk)))
        for row in export_rows(stored, jobs.c.id.in_(chunk)):
            cells = {command: next(commands), **dict(zip(exported, row, strict=True)), **blank}
            yield [cells[column] for column in columns]


def _commands(spec: Spec, batch: Jobs) -> Iterator[str]:
    names = {field.name for word in spec.command for field in word.fields}
    spec = with_job_forecasts(spec, names)
    for values in spec.job_values(batch.params, batch.cases, batch.seeds, names):
        yield shlex.join(spec.words(spec.command, {SLOT: 0, **values}))


def read_sheet(stored: StudyReader, table: Table, fleet: str) -> Told:
    """Refuses the whole table if any row is wrong."""
    spec, key = stored.spec, own_column(stored.spec, "job")
    if not table.find(key):
        raise InputError(f"{no_column(table, key)}; other results go to kotree import")
    columns = match_columns(spec, table, {key: table.find(key) or key})
    columns |= {n: c for n in MEASURED if n not in spec.metric_names and (c := table.find(n))}
    needed = result_columns(spec)
    states, is_filled = _states(spec, table), _is_filled(table, columns, needed)
    is_result = (states == State.OPEN) & (is_filled.any(axis=1) | (not needed))
    for row, index in np.argwhere(is_result[:, None] & ~is_filled)[:1].tolist():
        if needed[index] not in columns:
            raise InputError(no_column(table, needed[index], columns.values()))
        advice = "if the job failed, write failed under a column 'state'"
        raise table.error(row, columns[needed[index]], f"it has no value; {advice}")
    if needed and columns.keys().isdisjoint(needed) and (states == State.OPEN).any():
        raise InputError(no_column(table, needed[0], columns.values()))
    has_ended = is_result | (states != State.OPEN)
    table, states = table.where(has_ended), np.where(is_result, State.SUCCEEDED, states)[has_ended]

    def numbers(name: str) -> Floats:
        if name not in columns:
            return np.full(len(table), np.nan)
        scale = scale_of(spec, table, name, columns[name], is_given=False)
        return scale * table.numbers(columns[name], allow_missing=True)

    ids = table.numbers(columns[key])
    table.refuse(columns[key], (ids != np.rint(ids)) | (abs(ids) > 2**53), "is not a job's number")
    metrics = np.array([*map(numbers, spec.metric_names)]).reshape(len(spec.metrics), len(table)).T
    known = {name: numbers(name) for name in MEASURED} | {"metrics": metrics, "states": states}
    outcomes = Outcomes.of(ids, State.OPEN, len(spec.metrics), **known)
    outcomes.reasons[states == State.FAILED] = "told as a failure"
    _check_repeats(table, columns[key], outcomes)
    _check_against_store(stored, table, columns, outcomes, fleet)
    return Told(outcomes, int((~has_ended).sum()))


def _states(spec: Spec, table: Table) -> Ints:
    """OPEN where the metrics are to decide."""
    column = table.find(own_column(spec, "state"))
    if not column or column in case_columns(spec).values():
        return np.full(len(table), State.OPEN)
    words = [fold(cell) for cell in table.text(column)]
    unknown = np.array([word not in _STATES for word in words], dtype=bool)
    table.refuse(column, unknown, "is not a state, such as succeeded, failed or lost")
    return np.array([_STATES[word] for word in words], dtype=np.int64)


def _is_filled(table: Table, columns: Mapping[str, str], names: Sequence[str]) -> Bools:
    """NaN is a result, which failed. NA and the like are not."""
    is_filled = np.zeros((len(table), len(names)), dtype=bool)
    for index, name in enumerate(names):
        if column := columns.get(name):
            is_spelled = [cell.lower().lstrip("+-") in _NOT_FINITE for cell in table.text(column)]
            is_number = ~np.isnan(table.numbers(column, allow_missing=True))
            is_filled[:, index] = is_number | np.array(is_spelled, dtype=bool)
    return is_filled


def _differ(one: Floats, other: Floats) -> Bools:
    return np.asarray(~np.isclose(one, other, _SAME, 0, equal_nan=True).all(axis=-1))


def _check_repeats(table: Table, column: str, outcomes: Outcomes) -> None:
    rows = np.flatnonzero(np.isfinite(outcomes.metrics).any(axis=1))
    _, firsts, own = np.unique(outcomes.ids[rows], return_index=True, return_inverse=True)
    earlier = rows[firsts][own]
    for index in np.flatnonzero(_differ(outcomes.metrics[rows], outcomes.metrics[earlier]))[:1]:
        reason = f"line {table.lines[earlier[index]]} has another result for this job"
        raise table.error(rows[index], column, reason)


def _check_against_store(
    stored: StudyReader, table: Table, columns: Mapping[str, str], told: Outcomes, fleet: str
) -> None:
    spec, found = stored.spec, {}
    for chunk in in_chunks(np.unique(told.ids)):
        for page in job_pages(stored, jobs.c.id.in_(chunk), jobs.c.fleet == fleet):
            for job, *values in zip(page, *page_values(stored, page), strict=True):
                found[job.id] = job.state, *values
    is_unknown = ~np.isin(told.ids, list(found))
    reason = f"is no job that kotree ask gave out for the study '{stored.name}'"
    table.refuse(columns[own_column(spec, "job")], is_unknown, reason)
    if not len(told):
        return
    states, params, metrics = map(np.array, zip(*map(found.get, told.ids.tolist()), strict=True))
    _check_settings(spec, table, columns, params)
    reported = [not metric.formula for metric in spec.metrics]
    is_other = _differ(metrics[:, reported], told.metrics[:, reported])
    if lines := table.lines[(states == State.SUCCEEDED) & is_other].tolist():
        _log.warning(
            "%s, %s: another result was told before, and stands", table.source, line_numbers(lines)
        )


def _check_settings(spec: Spec, table: Table, columns: Mapping[str, str], params: Floats) -> None:
    """A setting that was changed by hand, or a table of another study, must not be learned."""
    for parameter, sent, active in zip(spec.space, params.T, spec.active(params).T, strict=True):
        if not (column := columns.get(parameter.name)):
            continue
        told = table.values_of(parameter, column, allow_missing=True)
        for row in np.flatnonzero(active & ~np.isnan(told) & (told != sent)).tolist():
            is_real = parameter.kind == "real"
            if not (is_real and is_same_value(parameter, repr(float(told[row])), sent[row])):
                reason = f"the job had {parameter.value(sent[row])}"
                advice = "a result at another setting goes to kotree import"
                raise table.error(row, column, f"{reason}; {advice}")
