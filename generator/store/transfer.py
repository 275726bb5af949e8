"""A study's jobs as the rows of a table, and a table's rows as results."""

import hashlib
import json
from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa

from generator.batches import Outcomes, State
from generator.store.ledger import Ledger
from generator.store.schema import jobs, outcomes
from generator.store.stored import StoredStudy
from specs import (
    MEASURED,
    NO_CASE,
    InputError,
    Ints,
    Spec,
    Table,
    Value,
    suggest,
)

_PAGE = 10_000
_DETAILS = ("host", "host_speed", "seed", "expected_flops", "purpose", "reason")


def _own_column(spec: Spec, name: str) -> str:
    """The name of one of our columns, which gives way to the spec's names."""
    taken = {declared.casefold() for declared in (*spec.space.names, *spec.metric_names)}
    return f"kotree_{name}" if name.casefold() in taken else name


def export_columns(spec: Spec) -> list[str]:
    before = ["job", "state", *(["case"] if spec.cases else [])]
    after = [*MEASURED, *_DETAILS]
    columns = [
        *(_own_column(spec, name) for name in before),
        *spec.space.names,
        *spec.metric_names,
        *(_own_column(spec, name) for name in after),
    ]
    taken = {column.casefold() for column in columns}
    of_cases = spec.cases.table.columns if spec.cases else ()
    return columns + [f"case_{name}" if name.casefold() in taken else name for name in of_cases]


def export_rows(stored: StoredStudy) -> Iterator[list[Value | None]]:
    """Every job with its latest outcome, under `export_columns`."""
    spec = stored.spec
    case_columns = (
        [spec.cases.table.text(c) for c in spec.cases.table.columns] if spec.cases else []
    )
    latest = sa.and_(
        outcomes.c.study_id == jobs.c.study_id,
        outcomes.c.job_id == jobs.c.id,
        outcomes.c.state == jobs.c.state,
    )
    query = (
        sa.select(
            *jobs.c["id", "state", "case_row", "params", "seed", "expected_flops", "purpose"],
            *outcomes.c["metrics", "cpu_time", "elapsed", "host", "host_speed", "reason"],
        )
        .select_from(jobs.outerjoin(outcomes, latest))
        .where(jobs.c.study_id == stored.id)
        .order_by(jobs.c.id)
        .execution_options(yield_per=_PAGE)
    )
    with stored.database.transaction() as connection:
        for row in connection.execute(query):
            has_case = row.case_row != NO_CASE
            metrics = json.loads(row.metrics) if row.metrics else [None] * len(spec.metrics)
            details = {**row._asdict(), "host": row.host if (row.host or 0) > 0 else None}
            yield [
                row.id,
                State(row.state).name.lower(),
                *([row.case_row + 1 if has_case else None] if spec.cases else []),
                *spec.space.describe(json.loads(row.params)).values(),
                *(
                    int(value) if metric.integer and value is not None and value % 1 == 0 else value
                    for metric, value in zip(spec.metrics, metrics, strict=True)
                ),
                *(details[name] for name in (*MEASURED, *_DETAILS)),
                *(column[row.case_row] if has_case else None for column in case_columns),
            ]


def import_table(ledger: Ledger, table: Table) -> Outcomes:
    """Stores and learns a table's results, all or none. A row without its metrics is a failure."""
    spec = ledger.spec
    states = _states(spec, table)
    params = np.column_stack([table.values_of(parameter) for parameter in spec.space])
    cases = _cases(spec, table)
    metrics = np.empty((len(table), len(spec.metrics)))
    for index, name in enumerate(spec.metric_names):
        metrics[:, index] = table.numbers(name, allow_missing=True)
    goal_names = {reference.name for reference in spec.goal.references}
    measured = {
        field: table.numbers(column, allow_missing=True)
        for name, field in (*((m, m) for m in MEASURED), ("host_speed", "host_speeds"))
        if table.find(column := _own_column(spec, name)) or column in goal_names
    }
    told = states >= State.FAILED
    if not told.any():
        raise InputError(f"{table.source} holds no results")
    content = np.column_stack([params, cases, metrics, *measured.values()])[told]
    source = f"import {hashlib.sha256(content.tobytes()).hexdigest()[:16]}"
    if ledger.count(source):
        raise InputError(f"the study already has the results in {table.source}")
    study = ledger.load()
    batch = study.assign(params[told], cases[told])
    known = {name: values[told] for name, values in {"metrics": metrics, **measured}.items()}
    results = Outcomes.of(batch.ids, State.SUCCEEDED, len(spec.metrics), **known)
    results.mark(states[told] == State.FAILED, State.FAILED, "imported as a failure")
    results = study.screen(results)
    ledger.record_import(batch, results, source)
    study.learn(results)
    ledger.snapshot_if_due(study)
    return results


def _states(spec: Spec, table: Table) -> Ints:
    """From the column of that name if it is the one that we export."""
    column = _own_column(spec, "state")
    words = [word.upper() for word in table.text(column)] if table.find(column) else []
    if not words or not set(words) <= State.__members__.keys():
        return np.full(len(table), State.SUCCEEDED)
    return np.array([State[word] for word in words])


def _cases(spec: Spec, table: Table) -> Ints:
    """By the first column that tells the cases apart, or else by their exported numbers."""
    if not spec.cases:
        return np.full(len(table), NO_CASE)
    own = spec.cases.table
    keys = [c for c in own.columns if len(set(own.text(c))) == len(own)]
    column = next((c for c in keys if table.find(c)), None)
    if column:
        names = own.text(column)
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
