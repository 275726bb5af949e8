"""A study's spec in the database: its revisions, and a copy of each forecast's model file."""

import json
import math
import time
from dataclasses import asdict, replace
from typing import Any

import sqlalchemy as sa

from generator.model.revisions import Revision, Revisions
from generator.store.schema import jobs, models, revisions
from specs import Spec
from specs.errors import Place
from specs.expression import Expression
from specs.markers import Marker
from specs.space import Parameter
from specs.spec import Forecast, Metric


def add(connection: sa.Connection, study: int, spec: Spec, changes: list[str]) -> None:
    ours = revisions.c.study_id == study
    first_job = next_job(connection, study)
    if not first_job:
        connection.execute(revisions.delete().where(ours))
    layout = {
        "parameters": [asdict(parameter) for parameter in spec.space],
        "metrics": [[m.name, m.marker and asdict(m.marker)] for m in spec.metrics],
        "integers": [m.name for m in spec.metrics if m.integer],
        "units": {m.name: m.unit for m in spec.metrics if m.unit},
        "derived": {m.name: m.formula.text for m in spec.metrics if m.formula},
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
    # An old formula only marks its metric as not read. Values always come from today's.
    derived = {
        name: Expression(text, (math.nan,), Place("the spec", 1, 1, text))
        for name, text in layout.get("derived", {}).items()
    }
    units, integers = layout.get("units", {}), layout.get("integers", [])
    metrics = (
        Metric(
            name,
            name in integers,
            where and Marker(**where),
            None,
            units.get(name),
            derived.get(name),
        )
        for name, where in layout["metrics"]
    )
    return Revision(first_job, tuple(parameters), tuple(metrics))


def save_models(connection: sa.Connection, study: int, spec: Spec) -> list[str]:
    """Returns what changed, in words."""
    before = _read_models(connection, study)
    now = {f.name: (f.content, _followed(spec, f)) for f in spec.forecasts}
    if now != before:
        connection.execute(models.delete().where(models.c.study_id == study))
        for name, (content, follow) in now.items():
            row = {"study_id": study, "name": name, "content": content, "follow": follow}
            connection.execute(models.insert(), row)
    retrained = (name for name in now if name in before and now[name][0] != before[name][0])
    return [f"@forecast {name} has another model" for name in retrained]


def _followed(spec: Spec, forecast: Forecast) -> str | None:
    if not forecast.follow or spec.follows_slurm(forecast):
        return forecast.follow
    return str((spec.directory / forecast.follow).absolute())


def with_models(connection: sa.Connection, study: int, spec: Spec) -> Spec:
    stored = _read_models(connection, study)
    forecasts = (
        replace(f, content=stored[f.name][0], follow=stored[f.name][1]) for f in spec.forecasts
    )
    return replace(spec, forecasts=tuple(forecasts))


def _read_models(
    connection: sa.Connection, study: int
) -> dict[str, tuple[bytes | None, str | None]]:
    query = sa.select(*models.c["name", "content", "follow"]).where(models.c.study_id == study)
    return {row.name: (row.content, row.follow) for row in connection.execute(query)}
