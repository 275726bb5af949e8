"""A study's jobs as the rows of a table, and a table's rows as results."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from generator.batches import NO_HOST, Outcomes, Purpose, State
from generator.screening import plausible_seconds
from generator.store.ledger import Ledger
from generator.store.schema import jobs, outcomes
from generator.store.stored import StoredStudy
from specs import InputError, Spec, Table
from specs.arrays import Batch, Floats, Ints
from specs.errors import suggest
from specs.space import Value
from specs.spec import MEASURED, NO_CASE, Metric

_PAGE = 10_000
_WITHDRAWN = "withdrawn"
# Column to field.
_TIMINGS = {**{name: name for name in MEASURED}, "host_speed": "host_speeds"}
_DETAILS = ("host", "host_speed", "seed", "expected_flops", "purpose", "reason")


def _own_column(spec: Spec, name: str) -> str:
    """The name of one of our columns, which gives way to the spec's names."""
    taken = {declared.casefold() for declared in (*spec.space.names, *spec.metric_names)}
    return f"kotree_{name}" if name.casefold() in taken else name


def export_columns(spec: Spec) -> list[str]:
    return [*_job_columns(spec), *_case_columns(spec).values()]


def _job_columns(spec: Spec) -> list[str]:
    before = ["job", "state", *(["case"] if spec.cases else [])]
    after = [*MEASURED, *_DETAILS]
    return [
        *(_own_column(spec, name) for name in before),
        *spec.space.names,
        *spec.metric_names,
        *(_own_column(spec, name) for name in after),
    ]


def _case_columns(spec: Spec) -> dict[str, str]:
    """What an export calls each column of the cases, which gives way to all others."""
    taken = {column.casefold() for column in _job_columns(spec)}
    of_cases = spec.cases.table.columns if spec.cases else ()
    return {name: f"case_{name}" if name.casefold() in taken else name for name in of_cases}


def export_rows(stored: StoredStudy) -> Iterator[list[Value | None]]:
    """Every job with its latest outcome, under `export_columns`."""
    spec = stored.spec
    case_columns = (
        [spec.cases.table.text(c) for c in spec.cases.table.columns] if spec.cases else []
    )
    for page in _pages(stored):
        values = _values(stored, page)
        verdicts = _verdicts(stored, page, *values) if stored.revisions.changed else {}
        for row, params, metrics in zip(page, *values, strict=True):
            has_case = row.case_row != NO_CASE
            state, reason = verdicts.get(row.id, (row.state, row.reason))
            host = None if row.host == NO_HOST else row.host
            details = {**row._asdict(), "host": host, "reason": reason}
            yield [
                row.id,
                _WITHDRAWN if row.withdrawn else State(state).name.lower(),
                *([row.case_row + 1 if has_case else None] if spec.cases else []),
                *spec.space.describe(params).values(),
                *map(_metric_value, spec.metrics, metrics.tolist()),
                *(details[name] for name in (*MEASURED, *_DETAILS)),
                *(column[row.case_row] if has_case else None for column in case_columns),
            ]


def _pages(stored: StoredStudy, *conditions: sa.ColumnElement[bool]) -> Iterator[Sequence[Any]]:
    """Jobs in order, each with its latest outcome."""
    latest = sa.and_(
        outcomes.c.study_id == jobs.c.study_id,
        outcomes.c.job_id == jobs.c.id,
        outcomes.c.state == jobs.c.state,
    )
    query = (
        sa.select(
            *jobs.c["id", "state", "case_row", "params", "seed", "expected_flops", "purpose"],
            *outcomes.c["metrics", "cpu_time", "elapsed", "host", "host_speed", "reason"],
            jobs.c.fleet,
            stored.is_withdrawn().label("withdrawn"),
        )
        .select_from(jobs.outerjoin(outcomes, latest))
        .where(jobs.c.study_id == stored.id, *conditions)
        .order_by(jobs.c.id)
        .execution_options(yield_per=_PAGE)
    )
    with stored.database.transaction() as connection:
        yield from connection.execute(query).partitions()


def _values(stored: StoredStudy, page: Sequence[Any]) -> tuple[Floats, Floats]:
    """The parameters and the metrics."""
    ids = np.array([row.id for row in page])
    params, texts = np.array([(row.params, row.metrics) for row in page], dtype=object).T
    metrics = np.full((len(page), len(stored.spec.metrics)), np.nan)
    ended = np.flatnonzero(texts)
    metrics[ended] = stored.codec.metrics(ids[ended], texts[ended])
    return stored.codec.params(ids, params), metrics


def _verdicts(
    stored: StoredStudy, page: Sequence[Any], params: Floats, metrics: Floats
) -> dict[int, tuple[int, str]]:
    """The state and the reason of each job that has ended, under today's `@fail` rules."""

    def column(name: str) -> list[Any]:
        return [getattr(row, name) for row in page]

    known = {field: column(name) for name, field in _TIMINGS.items()}
    known |= {"states": column("state"), "reasons": column("reason")}
    batch = Outcomes.of(column("id"), State.OPEN, metrics.shape[1], metrics=metrics, **known)
    ended = stored.judged(batch, params, np.array(column("case_row")))
    verdicts = zip(ended.states.tolist(), ended.reasons, strict=True)
    return dict(zip(ended.ids.tolist(), verdicts, strict=True))


def _metric_value(metric: Metric, value: float) -> Value | None:
    if math.isnan(value):
        return None
    return int(value) if metric.integer and value.is_integer() else value


@dataclass(frozen=True, eq=False)
class Imported(Batch):
    params: Floats
    cases: Ints
    seeds: Floats  # NaN unless the table is an export
    states: Ints  # OPEN where the table does not say
    metrics: Floats
    timings: Floats  # the columns of `_TIMINGS`


def read_results(spec: Spec, table: Table) -> Imported:
    """Needs no store, so that a refused table changes none."""

    def optional(name: str) -> Floats:
        if table.find(column := _own_column(spec, name)) or column in goal_names:
            return table.numbers(column, allow_missing=True)
        return np.full(len(table), np.nan)

    goal_names = {reference.name for reference in spec.goal.references} & set(MEASURED)
    states = _states(spec, table)
    params = np.column_stack([table.values_of(parameter) for parameter in spec.space])
    cases = _cases(spec, table)
    metrics = np.empty((len(table), len(spec.metrics)))
    for index, name in enumerate(spec.metric_names):
        metrics[:, index] = table.numbers(name, allow_missing=True)
    timings = np.column_stack([optional(name) for name in _TIMINGS])
    is_export = states is not None and table.find(_own_column(spec, "purpose"))
    seeds = optional("seed") if is_export else np.full(len(table), np.nan)
    if states is None:
        rows = Imported(params, cases, seeds, np.full(len(table), State.OPEN), metrics, timings)
    else:
        told = (states == State.FAILED) | (states == State.SUCCEEDED)
        rows = Imported(params, cases, seeds, states, metrics, timings)[told]
    if not len(rows):
        raise InputError(f"{table.source} holds no results")
    return rows


def without_known(stored: StoredStudy, rows: Imported) -> Imported:
    """Leaves out the study's own jobs, and each earlier import that is there in full.

    A row that merely equals a stored one stays, since a repeat may well give the same result.
    """
    is_new = np.ones(len(rows), dtype=bool)
    keys = _keys(rows.params, rows.cases, rows.metrics, rows.timings[:, : len(MEASURED)])
    places: defaultdict[bytes, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        places[key].append(row)
    own = {pair: row for row, pair in enumerate(zip(keys, rows.seeds.tolist(), strict=True))}
    imports: defaultdict[str, Counter[bytes]] = defaultdict(Counter)
    for job, key in _stored_results(stored, only_imported=bool(np.isnan(rows.seeds).all())):
        if job.purpose == Purpose.IMPORT:
            # One key stands for all that the table lacks, so that memory does not grow.
            imports[job.fleet][key if key in places else b""] += 1
        elif (key, job.seed) in own:
            is_new[own[key, job.seed]] = False
    for counts in imports.values():
        if all(len(places[key]) >= count for key, count in counts.items()):
            for key in counts.elements():
                is_new[places[key].pop()] = False
    return rows[is_new]


def _stored_results(stored: StoredStudy, *, only_imported: bool) -> Iterator[tuple[Any, bytes]]:
    wanted = jobs.c.state.in_([State.FAILED.value, State.SUCCEEDED.value])
    for page in _pages(stored, jobs.c.purpose == Purpose.IMPORT if only_imported else wanted):
        params, metrics = _values(stored, page)
        cases = np.array([row.case_row for row in page])
        seconds = np.array([(row.cpu_time, row.elapsed) for row in page], dtype=np.float64)
        yield from zip(page, _keys(params, cases, metrics, seconds), strict=True)


def _keys(params: Floats, cases: Ints, metrics: Floats, seconds: Floats) -> list[bytes]:
    """In single precision, since a spreadsheet drops the last digits."""
    values = np.column_stack([params, cases, metrics, plausible_seconds(seconds)])
    mantissas, exponents = np.frexp(np.where(np.isfinite(values), values + 0.0, np.inf))
    return [row.tobytes() for row in np.hstack([mantissas, exponents]).astype(np.float32)]


def import_results(ledger: Ledger, rows: Imported) -> Outcomes:
    """Stores and learns them, all or none.

    A row without its metrics is a failure, unless it is marked as a success and has some of them.
    """
    study = ledger.load()
    batch = study.assign(rows.params, rows.cases)
    known = dict(zip(_TIMINGS.values(), rows.timings.T, strict=True), metrics=rows.metrics)
    results = Outcomes.of(batch.ids, State.SUCCEEDED, len(ledger.spec.metrics), **known)
    results.mark(rows.states == State.FAILED, State.FAILED, "imported as a failure")
    accepted = (rows.states == State.SUCCEEDED) & ~np.isnan(rows.metrics).all(axis=1)
    results = Outcomes.join(
        [study.screen(results[accepted], accepted=True), study.screen(results[~accepted])]
    )
    results = results[np.argsort(results.ids)]
    ledger.record_import(batch, results, f"import {batch.ids[0]}")
    losses = study.learn(results)
    ledger.progress.add(results, np.zeros(len(results), dtype=bool), losses, study.record_loss)
    with ledger.database.transaction(write=True) as connection:
        ledger.save_digest(connection, study)
    ledger.snapshot_if_due(study)
    return results


def _states(spec: Spec, table: Table) -> Ints | None:
    """From the column of that name if it is the one that we export."""
    column = _own_column(spec, "state")
    words = [word.upper() for word in table.text(column)] if table.find(column) else []
    words = [State.ABANDONED.name if word == _WITHDRAWN.upper() else word for word in words]
    known = np.isin(words, list(State.__members__))
    if not known.any():
        return None
    table.refuse(column, ~known, "is not a state, such as succeeded or failed")
    return np.array([State[word] for word in words])


def _cases(spec: Spec, table: Table) -> Ints:
    """By the first column that tells the cases apart, or else by their exported numbers."""
    if not spec.cases:
        return np.full(len(table), NO_CASE)
    own = spec.cases.table
    keys = [c for c in own.columns if len(set(own.text(c))) == len(own)]
    exported = _case_columns(spec)
    found = ((key, column) for key in keys if (column := table.find(exported[key], key)))
    key, column = next(found, ("", ""))
    if key:
        names = own.text(key)
    elif table.find(column := _own_column(spec, "case")):
        names = [str(number) for number in range(1, len(own) + 1)]
    else:
        wanted = keys[0] if keys else column
        raise InputError(f"{table.source} needs a column '{wanted}' that says which case a row is")
    rows = {name: row for row, name in enumerate(names)}
    cells = [cell if cell in rows else cell.removeprefix("'") for cell in table.text(column)]
    for row, cell in enumerate(cells):
        if cell not in rows:
            raise table.error(row, column, f"there is no case {cell!r}{suggest(cell, names)}")
    return np.array([rows[cell] for cell in cells], dtype=np.int64)
