"""A study's jobs as the rows of a table."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from generator.batches import NO_HOST, Outcomes, State
from generator.store import versions
from generator.store.reader import LATEST_OUTCOME, StudyReader
from generator.store.schema import jobs, outcomes
from specs import Spec
from specs.arrays import Floats
from specs.space import Value
from specs.spec import MEASURED, NO_CASE, Metric

_PAGE = 10_000
WITHDRAWN, FORGOTTEN = "withdrawn", "forgotten"
# Column to field.
TIMINGS = {**{name: name for name in MEASURED}, "host_speed": "host_speeds"}
_DETAILS = ("host", "host_speed", "seed", "expected_flops", "purpose", "reason", "version")


def own_column(spec: Spec, name: str) -> str:
    """The name of one of our columns, which gives way to the spec's names."""
    taken = {declared.casefold() for declared in (*spec.space.names, *spec.metric_names)}
    if name == "version" and spec.cases:  # a column of the cases has always kept this name
        taken |= {column.casefold() for column in spec.cases.table.columns}
    return f"kotree_{name}" if name.casefold() in taken else name


def export_columns(spec: Spec) -> list[str]:
    return [*_job_columns(spec), *case_columns(spec).values()]


def _job_columns(spec: Spec) -> list[str]:
    before = ["job", "state", *(["case"] if spec.cases else [])]
    after = [*MEASURED, *_DETAILS]
    return [
        *(own_column(spec, name) for name in before),
        *spec.space.names,
        *spec.metric_names,
        *(own_column(spec, name) for name in after),
    ]


def case_columns(spec: Spec) -> dict[str, str]:
    """What an export calls each column of the cases, which gives way to all others."""
    taken = {column.casefold() for column in _job_columns(spec)}
    of_cases = spec.cases.table.columns if spec.cases else ()
    return {name: f"case_{name}" if name.casefold() in taken else name for name in of_cases}


def export_rows(
    stored: StudyReader, *conditions: sa.ColumnElement[bool]
) -> Iterator[list[Value | None]]:
    """Every job with its latest outcome, under `export_columns`."""
    spec = stored.spec
    case_cells = [spec.cases.table.text(c) for c in spec.cases.table.columns] if spec.cases else []
    for page in job_pages(stored, *conditions):
        values = page_values(stored, page)
        verdicts = _verdicts(stored, page, *values) if stored.revisions.changed else {}
        for row, params, metrics in zip(page, _settings(spec, values[0]), values[1], strict=True):
            has_case = row.case_row != NO_CASE
            state, reason = verdicts.get(row.id, (row.state, row.reason))
            host = None if row.host == NO_HOST else row.host
            version = (
                None if row.version in (None, versions.UNKNOWN) else versions.name(row.version)
            )
            details = {**row._asdict(), "host": host, "reason": reason, "version": version}
            yield [
                row.id,
                _state_name(row, state),
                *([row.case_row + 1 if has_case else None] if spec.cases else []),
                *params,
                *map(_metric_value, spec.metrics, metrics.tolist()),
                *(details[name] for name in (*MEASURED, *_DETAILS)),
                *(column[row.case_row] if has_case else None for column in case_cells),
            ]


def job_pages(stored: StudyReader, *conditions: sa.ColumnElement[bool]) -> Iterator[Sequence[Any]]:
    """Jobs in order, each with its latest outcome."""
    query = (
        sa.select(
            *jobs.c["id", "state", "case_row", "params", "seed", "expected_flops", "purpose"],
            *outcomes.c["metrics", "cpu_time", "elapsed", "host", "host_speed", "reason"],
            outcomes.c.version,
            jobs.c.fleet,
            stored.is_withdrawn().label("withdrawn"),
            stored.is_forgotten().label("forgotten"),
        )
        .select_from(jobs.outerjoin(outcomes, LATEST_OUTCOME))
        .where(jobs.c.study_id == stored.id, *conditions)
        .order_by(jobs.c.id)
        .execution_options(yield_per=_PAGE)
    )
    with stored.database.transaction() as connection:
        yield from connection.execute(query).partitions()


def page_values(stored: StudyReader, page: Sequence[Any]) -> tuple[Floats, Floats]:
    """The parameters and the metrics."""
    ids = np.array([row.id for row in page])
    params, texts = np.array([(row.params, row.metrics) for row in page], dtype=object).T
    metrics = np.full((len(page), len(stored.spec.metrics)), np.nan)
    ended = np.flatnonzero(texts)
    metrics[ended] = stored.codec.metrics(ids[ended], texts[ended])
    return stored.codec.params(ids, params), metrics


def _verdicts(
    stored: StudyReader, page: Sequence[Any], params: Floats, metrics: Floats
) -> dict[int, tuple[int, str]]:
    """The state and the reason of each job that has ended, under today's `@fail` rules.

    It also brings the derived `metrics` up to date.
    """

    def column(name: str) -> list[Any]:
        return [getattr(row, name) for row in page]

    known = {field: column(name) for name, field in TIMINGS.items()}
    known |= {"states": column("state"), "reasons": column("reason")}
    batch = Outcomes.of(column("id"), State.OPEN, metrics.shape[1], metrics=metrics, **known)
    ended = stored.judged(batch, params, np.array(column("case_row")))
    if stored.spec.derived:
        metrics[np.searchsorted(batch.ids, ended.ids)] = ended.metrics
    verdicts = zip(ended.states.tolist(), ended.reasons, strict=True)
    return dict(zip(ended.ids.tolist(), verdicts, strict=True))


def _settings(spec: Spec, params: Floats) -> Iterator[list[Value | None]]:
    """Each job's values, with None for a parameter that the job did not have."""
    is_optional = [bool(spec.may_lack(name)) for name in spec.space.names]
    # Before an edit of its `if`, a job may have been given a value.
    is_absent = ~spec.active(params) & is_optional & (params == spec.canonical(params))
    for row, absent in zip(params, is_absent, strict=True):
        values = spec.space.describe(row).values()
        yield [None if lacks else value for value, lacks in zip(values, absent, strict=True)]


def _state_name(row: Any, state: int) -> str:
    if row.forgotten:
        return FORGOTTEN
    return WITHDRAWN if row.withdrawn else State(state).name.lower()


def _metric_value(metric: Metric, value: float) -> Value | None:
    if math.isnan(value):
        return None
    return int(value) if metric.integer and value.is_integer() else value
