"""Jobs that a person has asked for. Any process adds them, and the study's loop makes them."""

import json
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from generator.batches import Settings, State
from generator.store.codec import in_chunks
from generator.store.database import has_table
from generator.store.reader import LATEST_OUTCOME, StudyReader
from generator.store.schema import jobs, outcomes, requests, studies
from specs.arrays import Ints
from specs.space import Value

_PASSED_OVER = -1
_WITH_JOBS = requests.outerjoin(
    jobs, sa.and_(jobs.c.study_id == requests.c.study_id, jobs.c.id == requests.c.job_id)
).outerjoin(outcomes, LATEST_OUTCOME)


class Request(NamedTuple):
    number: int
    setting: dict[str, Value]
    case: int
    job: int | None  # the one that is out for it


def add(stored: StudyReader, settings: Settings) -> range:
    """Stores a request for each setting, and returns their numbers."""
    ours, keys = requests.c.study_id == stored.id, _keys(stored, settings)
    with stored.database.transaction(write=True) as connection:
        # The lock makes the numbers appear in order, and a loop looks only for higher ones.
        connection.execute(studies.select().where(studies.c.id == stored.id).with_for_update())
        last = connection.scalar(sa.select(sa.func.max(requests.c.number)).where(ours))
        first = 0 if last is None else last + 1
        rows = [
            {"study_id": stored.id, "number": number, "setting": setting, "case_row": case}
            for number, (setting, case) in enumerate(keys, start=first)
        ]
        if rows:
            connection.execute(requests.insert(), rows)
    return range(first, first + len(rows))


def add_or_resume(stored: StudyReader, settings: Settings) -> range:
    """As `add`, unless the latest requests are these very ones and were left unfinished."""
    latest = _newest(stored, len(settings))
    if [(row.setting, row.case_row) for row in latest] == _keys(stored, settings):
        numbers = range(latest[0].number, latest[-1].number + 1)
        if _count(stored, _is_unfinished(stored), requests.c.number >= numbers.start):
            return numbers
    return add(stored, settings)


def add_missing(stored: StudyReader, settings: Settings) -> None:
    """Leaves out each one that was asked for before, as often as it was."""
    known = Counter((row.setting, row.case_row) for row in _newest(stored, None))
    missing = []
    for key in _keys(stored, settings):
        known[key] -= 1
        missing.append(known[key] < 0)
    add(stored, settings[np.array(missing, dtype=bool)])


def unfinished(stored: StudyReader, fleet: str, first: int) -> tuple[list[Request], int]:
    """From the number `first` on, those that need a job or have one out on this fleet.

    It also gives the number to look from next time.
    """
    is_open = sa.and_(jobs.c.state == State.OPEN.value, jobs.c.fleet == fleet)
    theirs = requests.c.study_id == stored.id, requests.c.number >= first
    with stored.database.transaction() as connection:
        last = connection.scalar(sa.select(sa.func.max(requests.c.number)).where(*theirs))
        if last is None:
            return [], first
        rows = connection.execute(
            sa.select(requests, sa.case((is_open, jobs.c.id)).label("job"))
            .select_from(_WITH_JOBS)
            .where(*theirs, requests.c.number <= last, is_open | _needs_job(stored))
            .order_by(requests.c.number)
        )
        found = [Request(r.number, json.loads(r.setting), r.case_row, r.job) for r in rows]
    return found, last + 1


def count_waiting(stored: StudyReader) -> int:
    return _count(stored, _needs_job(stored))


def made_for(stored: StudyReader, numbers: range) -> sa.ColumnElement[bool]:
    """Of a row of `jobs`: whether it is the latest job of one of these requests."""
    theirs = requests.c.study_id == stored.id, requests.c.number.between(numbers[0], numbers[-1])
    return jobs.c.id.in_(sa.select(requests.c.job_id).where(*theirs))


def link(connection: sa.Connection, study: int, numbers: Ints, ids: Ints) -> None:
    """Says which job was made for each. It belongs in the transaction that stores the jobs."""
    connection.execute(
        requests.update().where(
            requests.c.study_id == study, requests.c.number == sa.bindparam("request")
        ),
        [{"request": n, "job_id": j} for n, j in zip(numbers.tolist(), ids.tolist(), strict=True)],
    )


def pass_over(stored: StudyReader, numbers: list[int]) -> None:
    update = requests.update().where(requests.c.study_id == stored.id).values(job_id=_PASSED_OVER)
    with stored.database.transaction(write=True) as connection:
        for chunk in in_chunks(numbers):
            connection.execute(update.where(requests.c.number.in_(chunk)))


def _keys(stored: StudyReader, settings: Settings) -> list[tuple[str, int]]:
    """The columns `setting` and `case_row`."""
    space = stored.spec.space
    return [
        (json.dumps(space.describe(row)), case)
        for row, case in zip(settings.params.tolist(), settings.cases.tolist(), strict=True)
    ]


def _newest(stored: StudyReader, most: int | None) -> list[sa.Row[Any]]:
    """The study's newest requests, with the oldest of them first."""
    query = requests.select().where(requests.c.study_id == stored.id)
    with stored.database.transaction() as connection:
        return list(connection.execute(query.order_by(requests.c.number.desc()).limit(most)))[::-1]


def _needs_job(stored: StudyReader) -> sa.ColumnElement[bool]:
    is_lost = sa.or_(jobs.c.state == State.ABANDONED.value, stored.is_from_bad_host())
    return requests.c.job_id.is_(None) | is_lost


def _is_unfinished(stored: StudyReader) -> sa.ColumnElement[bool]:
    return _needs_job(stored) | (jobs.c.state == State.OPEN.value)


def _count(stored: StudyReader, *conditions: sa.ColumnElement[bool]) -> int:
    query = sa.select(sa.func.count()).select_from(_WITH_JOBS)
    with stored.database.transaction() as connection:
        if not has_table(connection, requests):
            return 0
        ours = requests.c.study_id == stored.id
        return connection.execute(query.where(ours, *conditions)).scalar_one()
