"""The program's versions. A result has its own in hundredths, so 102 is shown as 1.02."""

import re
from typing import NamedTuple

import sqlalchemy as sa

from generator.store import notes
from generator.store.notes import Note
from generator.store.reader import StudyReader
from generator.store.schema import outcomes
from specs.space import Value

UNKNOWN = -1


class Rerun(NamedTuple):
    """A version that gave results, and the best setting until then if that was run again."""

    version: int
    setting: dict[str, Value] | None


def name(version: int) -> str:
    return f"{version // 100}.{version % 100:02}"


def number(text: str | None) -> int:
    """`UNKNOWN` for any name but one like 1.02."""
    match = re.fullmatch(r"(0|[1-9][0-9]{0,6})\.([0-9]{2})", text or "")
    return int(match[1] + match[2]) if match else UNKNOWN


def of_results(stored: StudyReader) -> list[int]:
    """Those that stored outcomes name, in order."""
    query = sa.select(outcomes.c.version).distinct().where(outcomes.c.study_id == stored.id)
    with stored.database.transaction() as connection:
        return sorted(set(connection.scalars(query)) - {UNKNOWN})


def reruns(stored: StudyReader) -> list[Rerun]:
    with stored.database.transaction() as connection:
        return [Rerun(*each) for each in notes.read(connection, stored.id, Note.RERUNS)]


def add_rerun(stored: StudyReader, rerun: Rerun) -> None:
    with stored.database.transaction(write=True) as connection:
        earlier = notes.read(connection, stored.id, Note.RERUNS)
        notes.write(connection, stored.id, Note.RERUNS, [*earlier, rerun])
