"""What a running loop and the people around it tell each other, through the study's row."""

import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from generator.store import notes
from generator.store.notes import Note
from generator.store.reader import StudyReader
from generator.store.schema import studies
from specs import InputError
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

    def seconds_overdue(self) -> float:
        """How long ago the daemon should have reported again, or 0."""
        return max(time.time() - self.heartbeat_due, 0) if self.heartbeat_due else 0


def read(stored: StudyReader) -> Controls:
    query = sa.select(*studies.c[Controls._fields]).where(studies.c.id == stored.id)
    with stored.database.transaction() as connection:
        return Controls(*connection.execute(query).one())


def write(stored: StudyReader, **values: object) -> None:
    safe = {key: printable(v) if isinstance(v, str) else v for key, v in values.items()}
    with stored.database.transaction(write=True) as connection:
        connection.execute(studies.update().where(studies.c.id == stored.id), safe)


def next_epoch(connection: sa.Connection, study: int) -> None:
    """Tells the loop and the caches that other results count now."""
    connection.execute(
        studies.update().where(studies.c.id == study).values(epoch=studies.c.epoch + 1)
    )


def pause(stored: StudyReader) -> None:
    write(stored, paused=True)


def resume(stored: StudyReader) -> None:
    write(stored, paused=False, alarm=None)


def close(stored: StudyReader) -> None:
    """Ends the study for good. It lifts any pause, since checks must still go out."""
    resume(stored)
    with stored.database.transaction(write=True) as connection:
        notes.write(connection, stored.id, Note.CLOSED, [time.time()])


def is_closed(stored: StudyReader) -> bool:
    with stored.database.transaction() as connection:
        return bool(notes.read(connection, stored.id, Note.CLOSED))


def refuse_if_closed(stored: StudyReader) -> None:
    if is_closed(stored):
        raise InputError(
            f"the study '{stored.name}' is closed for good; start another with --study NAME"
        )


def why_unsent(stored: StudyReader) -> str | None:
    with stored.database.transaction() as connection:
        return next(iter(notes.read(connection, stored.id, Note.UNSENT)), None)


def set_why_unsent(stored: StudyReader, problem: str | None) -> None:
    with stored.database.transaction(write=True) as connection:
        notes.write(connection, stored.id, Note.UNSENT, [printable(problem)] if problem else [])
