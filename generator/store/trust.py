"""Trust in the database: held results and their checks, and whose results count."""

from enum import StrEnum
from typing import Any

import numpy as np
import sqlalchemy as sa

from generator.batches import State
from generator.store import controls
from generator.store.codec import VOTE_COLUMNS, in_chunks
from generator.store.reader import StudyReader
from generator.store.schema import jobs, outcomes, rulings, votes
from generator.trust.checks import Verdict
from generator.trust.held import Ballots, Review
from specs import InputError

_RECENT_VOTES = 1000


def record(connection: sa.Connection, stored: StudyReader, review: Review, now: float) -> None:
    ours = votes.c.study_id == stored.id
    if review.ballots and len(review.ballots.outcomes):
        outcomes, originals, causes = review.ballots
        rows = stored.codec.outcome_rows(
            outcomes, study_id=stored.id, received=now, verdict=Verdict.PENDING.value, suspicion=0
        )
        for row, original, cause in zip(rows, originals.tolist(), causes.tolist(), strict=True):
            row |= {"original": original, "cause": cause}
        connection.execute(votes.insert(), rows)
    for chunk in in_chunks(review.released):
        connection.execute(votes.delete().where(ours, votes.c.job_id.in_(chunk)))
    if review.verdicts:
        connection.execute(
            votes.update().where(ours, votes.c.job_id == sa.bindparam("job")),
            [{"job": job, "verdict": v.value, "suspicion": s} for job, v, s in review.verdicts],
        )


def tallies(stored: StudyReader) -> list[tuple[int, int, int, int]]:
    """Each checked host, the times it agreed and was outvoted, and its suspicion."""
    agreed, outvoted = (
        sa.func.count().filter(votes.c.verdict == verdict.value)
        for verdict in (Verdict.AGREED, Verdict.OUTVOTED)
    )
    query = sa.select(votes.c.host, agreed, outvoted, sa.func.sum(votes.c.suspicion))
    with stored.database.transaction() as connection:
        rows = connection.execute(query.where(votes.c.study_id == stored.id).group_by(votes.c.host))
        return [(host, agreed, outvoted, total) for host, agreed, outvoted, total in rows]


def open_checks(stored: StudyReader, fleet: str) -> tuple[Ballots, Ballots, dict[int, int]]:
    """The fleet's pending votes, the latest settled ones, and the checks that are out."""
    query = (
        sa.select(*VOTE_COLUMNS, votes.c.original, votes.c.cause)
        .join(jobs, sa.and_(jobs.c.study_id == votes.c.study_id, jobs.c.id == votes.c.job_id))
        .where(votes.c.study_id == stored.id, jobs.c.fleet == fleet)
    )
    is_pending = votes.c.verdict == Verdict.PENDING.value
    latest = query.where(~is_pending).order_by(votes.c.job_id.desc()).limit(_RECENT_VOTES)
    checks = sa.select(jobs.c.id, jobs.c.original).where(
        jobs.c.study_id == stored.id,
        jobs.c.state == State.OPEN.value,
        jobs.c.fleet == fleet,
        jobs.c.original.is_not(None),
    )
    with stored.database.transaction() as connection:
        pending = _ballots(stored, list(connection.execute(query.where(is_pending))))
        settled = _ballots(stored, list(connection.execute(latest)))
        return pending, settled, dict(connection.execute(checks).all())


def _ballots(stored: StudyReader, rows: list[sa.Row[Any]]) -> Ballots:
    rows.sort(key=lambda row: row.job_id)
    originals, causes = np.array([row[-2:] for row in rows], dtype=np.int64).reshape(-1, 2).T
    return Ballots(stored.codec.outcomes(rows), originals, causes)


class Ruling(StrEnum):
    DOUBTED = "doubted"  # by the daemon
    DISTRUSTED = "distrusted"  # by a person
    VOUCHED = "vouched"  # a person has overruled the daemon's doubt


def read_rulings(stored: StudyReader) -> dict[int, Ruling]:
    query = sa.select(rulings.c.host, rulings.c.ruling).where(rulings.c.study_id == stored.id)
    with stored.database.transaction() as connection:
        return {host: Ruling(ruling) for host, ruling in connection.execute(query)}


def vouched(stored: StudyReader) -> set[int]:
    return {host for host, ruling in read_rulings(stored).items() if ruling == Ruling.VOUCHED}


def doubt(connection: sa.Connection, study: int, hosts: list[int], first_outcome: int) -> None:
    """Their outcomes stop counting from that one on. A person's ruling stands."""
    ruled = sa.select(rulings.c.host).where(rulings.c.study_id == study, rulings.c.host.in_(hosts))
    for host in sorted(set(hosts) - set(connection.scalars(ruled))):
        _rule(connection, study, host, Ruling.DOUBTED, first_outcome)


def withdraw_doubted(stored: StudyReader) -> None:
    with stored.database.transaction(write=True) as connection:
        late = (rulings.c.study_id == stored.id, rulings.c.ignored_from > 0)
        connection.execute(rulings.update().where(*late), {"ignored_from": 0})
        controls.next_epoch(connection, stored.id)


def distrust(stored: StudyReader, host: int) -> int:
    """Withdraws all that the host has reported or will. Returns how many outcomes that is now."""

    def count(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> int:
        its = table.c.study_id == stored.id, table.c.host == host, *conditions
        with stored.database.transaction() as connection:
            return connection.execute(sa.select(sa.func.count()).where(*its)).scalar_one()

    if not count(outcomes) and not count(votes):
        raise InputError(f"host {host} has reported nothing to the study '{stored.name}'")
    with stored.database.transaction(write=True) as connection:
        _rule(connection, stored.id, host, Ruling.DISTRUSTED, 0)
        controls.next_epoch(connection, stored.id)
    return count(outcomes, stored.is_from_bad_host())


def trust_again(stored: StudyReader, host: int) -> None:
    ruling = read_rulings(stored).get(host)
    if ruling in (None, Ruling.VOUCHED):
        raise InputError(f"host {host} is neither distrusted nor doubted")
    with stored.database.transaction(write=True) as connection:
        _rule(connection, stored.id, host, Ruling.VOUCHED if ruling == Ruling.DOUBTED else None)
        controls.next_epoch(connection, stored.id)


def _rule(
    connection: sa.Connection,
    study: int,
    host: int,
    ruling: Ruling | None,
    ignored_from: int | None = None,
) -> None:
    connection.execute(rulings.delete().where(rulings.c.study_id == study, rulings.c.host == host))
    if ruling:
        row = {"study_id": study, "host": host, "ruling": ruling.value}
        connection.execute(rulings.insert(), row | {"ignored_from": ignored_from})
