"""A copy of each forecast's model file, so that a study opens wherever its database goes."""

from dataclasses import replace

import sqlalchemy as sa

from generator.store.schema import models
from specs import Spec


def save(connection: sa.Connection, study: int, spec: Spec) -> list[str]:
    """Returns what changed, in words."""
    before = _read(connection, study)
    now = {
        f.name: (f.content, f.follow and str((spec.directory / f.follow).absolute()))
        for f in spec.forecasts
    }
    if now != before:
        connection.execute(models.delete().where(models.c.study_id == study))
        for name, (content, follow) in now.items():
            row = {"study_id": study, "name": name, "content": content, "follow": follow}
            connection.execute(models.insert(), row)
    retrained = (name for name in now if name in before and now[name][0] != before[name][0])
    return [f"@forecast {name} has another model" for name in retrained]


def restore(connection: sa.Connection, study: int, spec: Spec) -> Spec:
    stored = _read(connection, study)
    forecasts = (
        replace(f, content=stored[f.name][0], follow=stored[f.name][1]) for f in spec.forecasts
    )
    return replace(spec, forecasts=tuple(forecasts))


def _read(connection: sa.Connection, study: int) -> dict[str, tuple[bytes | None, str | None]]:
    query = sa.select(*models.c["name", "content", "follow"]).where(models.c.study_id == study)
    return {row.name: (row.content, row.follow) for row in connection.execute(query)}
