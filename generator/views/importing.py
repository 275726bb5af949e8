"""A table's rows as results."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from generator.batches import Outcomes, Purpose, State
from generator.model.screening import plausible_seconds
from generator.store.reader import StudyReader
from generator.store.schema import jobs
from generator.store.writer import StudyWriter
from generator.views.export import (
    TIMINGS,
    WITHDRAWN,
    case_columns,
    job_pages,
    own_column,
    page_values,
)
from specs import InputError, Spec, Table
from specs.arrays import Batch, Floats, Ints
from specs.errors import suggest
from specs.spec import MEASURED, NO_CASE


@dataclass(frozen=True, eq=False)
class Imported(Batch):
    params: Floats
    cases: Ints
    seeds: Floats  # NaN unless the table is an export
    states: Ints  # OPEN where the table does not say
    metrics: Floats
    timings: Floats  # the columns of `TIMINGS`


def read_results(spec: Spec, table: Table) -> Imported:
    """Needs no store, so that a refused table changes none."""

    def optional(name: str) -> Floats:
        if table.find(column := own_column(spec, name)) or column in goal_names:
            return table.numbers(column, allow_missing=True)
        return np.full(len(table), np.nan)

    goal_names = {reference.name for reference in spec.goal.references} & set(MEASURED)
    states = _states(spec, table)
    params = np.column_stack([table.values_of(parameter) for parameter in spec.space])
    cases = _cases(spec, table)
    metrics = np.empty((len(table), len(spec.metrics)))
    for index, name in enumerate(spec.metric_names):
        metrics[:, index] = table.numbers(name, allow_missing=True)
    timings = np.column_stack([optional(name) for name in TIMINGS])
    is_export = states is not None and table.find(own_column(spec, "purpose"))
    seeds = optional("seed") if is_export else np.full(len(table), np.nan)
    if states is None:
        rows = Imported(params, cases, seeds, np.full(len(table), State.OPEN), metrics, timings)
    else:
        told = (states == State.FAILED) | (states == State.SUCCEEDED)
        rows = Imported(params, cases, seeds, states, metrics, timings)[told]
    if not len(rows):
        raise InputError(f"{table.source} holds no results")
    return rows


def without_known(stored: StudyReader, rows: Imported) -> Imported:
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


def _stored_results(stored: StudyReader, *, only_imported: bool) -> Iterator[tuple[Any, bytes]]:
    wanted = jobs.c.state.in_([State.FAILED.value, State.SUCCEEDED.value])
    for page in job_pages(stored, jobs.c.purpose == Purpose.IMPORT if only_imported else wanted):
        params, metrics = page_values(stored, page)
        cases = np.array([row.case_row for row in page])
        seconds = np.array([(row.cpu_time, row.elapsed) for row in page], dtype=np.float64)
        yield from zip(page, _keys(params, cases, metrics, seconds), strict=True)


def _keys(params: Floats, cases: Ints, metrics: Floats, seconds: Floats) -> list[bytes]:
    """In single precision, since a spreadsheet drops the last digits."""
    values = np.column_stack([params, cases, metrics, plausible_seconds(seconds)])
    mantissas, exponents = np.frexp(np.where(np.isfinite(values), values + 0.0, np.inf))
    return [row.tobytes() for row in np.hstack([mantissas, exponents]).astype(np.float32)]


def import_results(store: StudyWriter, rows: Imported) -> Outcomes:
    """Stores and learns them, all or none.

    A row without its metrics is a failure, unless it is marked as a success and has some of them.
    """
    engine = store.load()
    batch = engine.assign(rows.params, rows.cases)
    known = dict(zip(TIMINGS.values(), rows.timings.T, strict=True), metrics=rows.metrics)
    results = Outcomes.of(batch.ids, State.SUCCEEDED, len(store.spec.metrics), **known)
    results.mark(rows.states == State.FAILED, State.FAILED, "imported as a failure")
    accepted = (rows.states == State.SUCCEEDED) & ~np.isnan(rows.metrics).all(axis=1)
    results = Outcomes.join(
        [
            engine.model.screen(results[accepted], accepted=True),
            engine.model.screen(results[~accepted]),
        ]
    )
    results = results[np.argsort(results.ids)]
    store.record_import(batch, results, f"import {batch.ids[0]}")
    losses = engine.learn(results)
    store.progress.add(
        results, np.zeros(len(results), dtype=bool), losses, engine.model.incumbent.loss
    )
    store.snapshot_if_due(engine)
    store.finish(engine, snapshot=False)
    return results


def _states(spec: Spec, table: Table) -> Ints | None:
    """From the column of that name if it is the one that we export."""
    column = own_column(spec, "state")
    words = [word.upper() for word in table.text(column)] if table.find(column) else []
    words = [State.ABANDONED.name if word == WITHDRAWN.upper() else word for word in words]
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
    exported = case_columns(spec)
    found = ((key, column) for key in keys if (column := table.find(exported[key], key)))
    key, column = next(found, ("", ""))
    if key:
        names = own.text(key)
    elif table.find(column := own_column(spec, "case")):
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
