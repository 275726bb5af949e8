"""Small facts about a study, each stored as JSON under a name."""

import json
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from generator.store.database import has_table
from generator.store.schema import notes


class Note(StrEnum):
    FORGOTTEN = "forgotten"  # each `Forgetting` that is in force
    VERSIONS = "versions"  # each former version of the program: its name, first job and end
    HISTORY = "history"  # the scale of our estimates, and then each build's `Rating`
    CLOSED = "closed"  # when `kotree close` ended the study
    SPEC_FILE = "spec file"  # the app and the file that a study with a default name is run from
    UNSENT = "unsent"  # since when its queue has not moved, and the likely cause
    RERUNS = "reruns"  # each version that gave a result, and the best setting when it first did
    UNITS = "units"  # each metric's name, how it was read, and the unit that followed it


def read(connection: sa.Connection, study: int, note: Note) -> list[Any]:
    if not has_table(connection, notes):
        return []
    query = sa.select(notes.c.content).where(notes.c.study_id == study, notes.c.name == note.value)
    entries: list[Any] = json.loads(connection.scalar(query) or "[]")
    return entries


def write(connection: sa.Connection, study: int, note: Note, entries: list[Any]) -> None:
    connection.execute(notes.delete().where(notes.c.study_id == study, notes.c.name == note.value))
    row = {"study_id": study, "name": note.value, "content": json.dumps(entries)}
    connection.execute(notes.insert(), row)
