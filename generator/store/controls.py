"""What a running loop and the people around it tell each other, through the study's row."""

from dataclasses import asdict
from typing import Any, NamedTuple

import sqlalchemy as sa

from assessment import Assessment
from generator.store.schema import studies
from generator.store.stored import StoredStudy
from specs.errors import printable


class Controls(NamedTuple):
    paused: bool
    alarm: str | None
    epoch: int
    app_version: str | None
    version_first_job: int
    trouble: str | None
    heartbeat_due: float | None
    assessment: dict[str, Any] | None


def read(stored: StoredStudy) -> Controls:
    query = sa.select(*studies.c[Controls._fields]).where(studies.c.id == stored.id)
    with stored.database.transaction() as connection:
        return Controls(*connection.execute(query).one())


def write(stored: StoredStudy, **values: object) -> None:
    safe = {key: printable(v) if isinstance(v, str) else v for key, v in values.items()}
    with stored.database.transaction(write=True) as connection:
        connection.execute(studies.update().where(studies.c.id == stored.id), safe)


def pause(stored: StoredStudy) -> None:
    write(stored, paused=True)


def resume(stored: StoredStudy) -> None:
    write(stored, paused=False, alarm=None)


def beat(
    stored: StoredStudy, due: float | None, trouble: str | None, assessment: Assessment | None
) -> None:
    """A daemon says that it lives, and by when it will say so again: never, if it is done."""
    write(stored, heartbeat_due=due, trouble=trouble, assessment=assessment and asdict(assessment))
