"""What a study remembers of how the server rated its app's builds."""

from typing import NamedTuple

import sqlalchemy as sa

from generator.store import notes
from generator.store.notes import Note
from generator.store.reader import StudyReader
from generator.store.schema import notes as note_rows


class Rating(NamedTuple):
    """The server's ratio for a build is its elapsed time x peak speed / the estimate."""

    build: int
    version: int
    results: int  # that the server had of it
    aim: float | None  # the ratio that our estimates are to keep it at
    lowest: float | None  # the lowest ratio that hosts may still go by


class History(NamedTuple):
    scale: float | None
    ratings: list[Rating]


def read(stored: StudyReader) -> History:
    with stored.database.transaction() as connection:
        return _history(connection, stored.id)


def write(stored: StudyReader, history: History) -> None:
    with stored.database.transaction(write=True) as connection:
        notes.write(connection, stored.id, Note.HISTORY, [history.scale, *history.ratings])


def of_other_studies(stored: StudyReader) -> list[Rating]:
    """The ratings that the other studies in the same database have saved."""
    query = sa.select(note_rows.c.study_id).order_by(note_rows.c.study_id)
    query = query.where(note_rows.c.name == Note.HISTORY.value, note_rows.c.study_id != stored.id)
    with stored.database.transaction() as connection:
        others = connection.scalars(query).all()
        return [rating for study in others for rating in _history(connection, study).ratings]


def _history(connection: sa.Connection, study: int) -> History:
    scale, *ratings = notes.read(connection, study, Note.HISTORY) or [None]
    return History(scale, [Rating(*rating) for rating in ratings])
