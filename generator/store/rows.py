"""Batches to table rows, and back."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from generator.batches import Jobs, Outcomes, State
from generator.store import schema
from specs import Floats, Ints

# Column to field.
_JOB_FIELDS = {
    "id": "ids",
    "params": "params",
    "seed": "seeds",
    "case_row": "cases",
    "expected_flops": "expected_flops",
    "upper_flops": "upper_flops",
    "bound_flops": "bound_flops",
    "deadline": "deadlines",
    "quorum": "quorums",
}
_OUTCOME_FIELDS = {
    "job_id": "ids",
    "state": "states",
    "metrics": "metrics",
    "cpu_time": "cpu_time",
    "elapsed": "elapsed",
    "host": "hosts",
    "host_speed": "host_speeds",
    "at_least_flops": "at_least_flops",
    "reason": "reasons",
}
JOB_COLUMNS = [schema.jobs.c[name] for name in _JOB_FIELDS]
OUTCOME_COLUMNS = [schema.outcomes.c[name] for name in _OUTCOME_FIELDS]


def to_rows(batch: Jobs | Outcomes, **constants: object) -> list[dict[str, object]]:
    fields = _JOB_FIELDS if isinstance(batch, Jobs) else _OUTCOME_FIELDS
    columns = []
    for field in fields.values():
        array = getattr(batch, field)
        if array.dtype == np.float64 and not np.isfinite(array).all():
            array = np.where(np.isfinite(array), array, None)
        columns.append(map(json.dumps, array.tolist()) if array.ndim == 2 else array.tolist())
    return [dict(zip(fields, row, strict=True), **constants) for row in zip(*columns, strict=True)]


def to_jobs(rows: Sequence[Sequence[Any]], parameters: int) -> Jobs:
    return Jobs(**_arrays(rows, JOB_COLUMNS, _JOB_FIELDS, parameters))


def to_outcomes(rows: Sequence[Sequence[Any]], metrics: int) -> Outcomes:
    arrays = _arrays(rows, OUTCOME_COLUMNS, _OUTCOME_FIELDS, metrics)
    return Outcomes.of(arrays.pop("ids"), State.OPEN, metrics, **arrays)


def _arrays(
    rows: Sequence[Sequence[Any]],
    columns: Sequence[sa.ColumnElement[Any]],
    fields: dict[str, str],
    width: int,
) -> dict[str, Any]:
    arrays: dict[str, Floats | Ints] = {}
    for position, (column, field) in enumerate(zip(columns, fields.values(), strict=True)):
        values = [row[position] for row in rows]
        if field in ("params", "metrics"):
            matrix = np.array(json.loads(f"[{','.join(values)}]"), dtype=np.float64)
            arrays[field] = matrix.reshape(len(rows), width)
        else:
            kind = column.type.python_type
            arrays[field] = np.array(values, dtype=object if kind is str else kind)
    return arrays
