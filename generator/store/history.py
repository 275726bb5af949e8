"""The revisions of a study's spec, in the database."""

import json
import time
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from generator.revisions import Revision, Revisions
from generator.store.schema import jobs, revisions
from specs import Spec
from specs.space import Parameter
from specs.spec import Marker, Metric


def add(connection: sa.Connection, study: int, spec: Spec, changes: list[str]) -> None:
    ours = revisions.c.study_id == study
    first_job = next_job(connection, study)
    if not first_job:
        connection.execute(revisions.delete().where(ours))
    layout = {
        "parameters": [asdict(parameter) for parameter in spec.space],
        "metrics": [[m.name, m.marker and asdict(m.marker)] for m in spec.metrics],
    }
    row = {
        "study_id": study,
        "number": connection.scalar(sa.select(sa.func.count()).where(ours)),
        "first_job": first_job,
        "spec": spec.text,
        "layout": json.dumps(layout),
        "changes": "\n".join(changes),
        "created": time.time(),
    }
    connection.execute(revisions.insert(), row)


def read(connection: sa.Connection, study: int, spec: Spec) -> Revisions:
    query = sa.select(revisions.c.first_job, revisions.c.layout).order_by(revisions.c.number)
    rows = connection.execute(query.where(revisions.c.study_id == study))
    return Revisions(spec, [_revision(job, json.loads(layout)) for job, layout in rows])


def latest_changes(connection: sa.Connection, study: int) -> list[str]:
    query = sa.select(revisions.c.changes).where(revisions.c.study_id == study)
    text: str = connection.execute(query.order_by(revisions.c.number.desc()).limit(1)).scalar_one()
    return text.splitlines()


def next_job(connection: sa.Connection, study: int) -> int:
    last = connection.scalar(sa.select(sa.func.max(jobs.c.id)).where(jobs.c.study_id == study))
    return 0 if last is None else int(last) + 1


def _revision(first_job: int, layout: dict[str, Any]) -> Revision:
    parameters = (Parameter(**p | {"choices": tuple(p["choices"])}) for p in layout["parameters"])
    metrics = (Metric(name, marker=where and Marker(**where)) for name, where in layout["metrics"])
    return Revision(first_job, tuple(parameters), tuple(metrics))
