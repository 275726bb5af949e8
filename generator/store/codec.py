"""Batches to table rows, and back. A row holds its values as its job's revision lists them."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from generator.batches import Jobs, Outcomes, Purpose, State
from generator.model.revisions import Revision, Revisions, rearranged
from generator.store import schema
from specs import Spec
from specs.arrays import Floats, Ints
from specs.errors import printable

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
    "owner": "users",
    "host_speed": "host_speeds",
    "at_least_flops": "at_least_flops",
    "reason": "reasons",
    "version": "versions",
    "build": "builds",
    "peak_speed": "peak_speeds",
    "stops": "stops",
}
_IS_URGENT = schema.jobs.c.original.is_not(None) | schema.jobs.c.purpose.in_(
    [Purpose.TRY.value, Purpose.CONFIRM.value, Purpose.PROMOTE.value]
)
JOB_COLUMNS = [*(schema.jobs.c[name] for name in _JOB_FIELDS), _IS_URGENT]
OUTCOME_COLUMNS = [schema.outcomes.c[name] for name in _OUTCOME_FIELDS]
VOTE_COLUMNS = [schema.votes.c[name] for name in _OUTCOME_FIELDS]
_IDS_PER_STATEMENT = 5000
_LONGEST_REASON = 500

Rows = list[dict[str, Any]]


def in_chunks(ids: Sequence[int] | Ints) -> list[list[int]]:
    """The ids in lists that are each short enough for one statement."""
    listed = np.asarray(ids, dtype=np.int64).tolist()
    return [listed[i : i + _IDS_PER_STATEMENT] for i in range(0, len(listed), _IDS_PER_STATEMENT)]


class Codec:
    def __init__(self, spec: Spec, revisions: Revisions) -> None:
        self._spec, self._revisions = spec, revisions

    def job_rows(self, batch: Jobs, **constants: object) -> Rows:
        """New jobs, which are of the current revision."""
        return _rows({**vars(batch), "params": _json(batch.params)}, _JOB_FIELDS, constants)

    def outcome_rows(self, batch: Outcomes, **constants: object) -> Rows:
        metrics = np.empty(len(batch), dtype=object)
        for revision, rows in self._revisions.groups(batch.ids):
            names = self._spec.metric_names
            metrics[rows] = _json(rearranged(batch.metrics[rows], names, revision.metric_names))
        # PostgreSQL refuses a NUL, and no database takes half a surrogate pair.
        reasons = [text and printable(text[:_LONGEST_REASON]) for text in batch.reasons]
        arrays = {**vars(batch), "metrics": metrics, "reasons": np.array(reasons, dtype=object)}
        return _rows(arrays, _OUTCOME_FIELDS, constants)

    def jobs(self, rows: Sequence[Sequence[Any]]) -> Jobs:
        arrays = _arrays(rows, JOB_COLUMNS, [*_JOB_FIELDS.values(), "urgent"])
        arrays["params"] = self.params(arrays["ids"], arrays["params"])
        return Jobs(**arrays)

    def outcomes(self, rows: Sequence[Sequence[Any]]) -> Outcomes:
        arrays = _arrays(rows, OUTCOME_COLUMNS, [*_OUTCOME_FIELDS.values()])
        arrays["metrics"] = self.metrics(arrays["ids"], arrays["metrics"])
        return Outcomes.of(arrays.pop("ids"), State.OPEN, len(self._spec.metrics), **arrays)

    def params(self, ids: Ints, texts: Any) -> Floats:
        return self._matrix(ids, texts, len(self._spec.space), self._revisions.current_params)

    def metrics(self, ids: Ints, texts: Any) -> Floats:
        def current(revision: Revision, values: Floats) -> Floats:
            return rearranged(values, revision.metric_names, self._spec.metric_names)

        return self._matrix(ids, texts, len(self._spec.metrics), current)

    def _matrix(
        self, ids: Ints, texts: Any, width: int, current: Callable[[Revision, Floats], Floats]
    ) -> Floats:
        matrix = np.empty((len(ids), width))
        for revision, rows in self._revisions.groups(ids):
            stored = np.array(json.loads(f"[{','.join(texts[rows])}]"), dtype=np.float64)
            matrix[rows] = current(revision, stored)
        return matrix


def _nullable(array: Any) -> Any:
    if array.dtype == np.float64 and not np.isfinite(array).all():
        return np.where(np.isfinite(array), array, None)
    return array


def _json(matrix: Floats) -> Any:
    return np.array([json.dumps(row) for row in _nullable(matrix).tolist()], dtype=object)


def _rows(arrays: dict[str, Any], fields: dict[str, str], constants: dict[str, object]) -> Rows:
    columns = [_nullable(arrays[field]).tolist() for field in fields.values()]
    return [dict(zip(fields, row, strict=True), **constants) for row in zip(*columns, strict=True)]


def _arrays(
    rows: Sequence[Sequence[Any]], columns: Sequence[sa.ColumnElement[Any]], fields: list[str]
) -> dict[str, Any]:
    """Rows may have further columns after these."""
    kinds = [object if c.type.python_type is str else c.type.python_type for c in columns]
    values = zip(*rows, strict=True) if rows else [()] * len(columns)
    return {
        field: np.array(column, dtype=kind)
        for field, kind, column in zip(fields, kinds, values, strict=False)
    }
