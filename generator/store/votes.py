"""Held results and their checks in the database, so that a restart takes them up again."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from generator.batches import State
from generator.store.rows import VOTE_COLUMNS, in_chunks
from generator.store.schema import jobs, votes
from generator.store.stored import StoredStudy
from generator.trust.gate import Ballots, Review
from generator.trust.inquiry import Verdict
from generator.trust.standings import Standings

_RECENT_VOTES = 1000


def record(connection: sa.Connection, stored: StoredStudy, review: Review, now: float) -> None:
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


def tallies(stored: StoredStudy) -> list[tuple[int, int, int, int]]:
    """Each checked host, the times it agreed and was outvoted, and its suspicion."""
    agreed, outvoted = (
        sa.func.count().filter(votes.c.verdict == verdict.value)
        for verdict in (Verdict.AGREED, Verdict.OUTVOTED)
    )
    query = sa.select(votes.c.host, agreed, outvoted, sa.func.sum(votes.c.suspicion))
    with stored.database.transaction() as connection:
        rows = connection.execute(query.where(votes.c.study_id == stored.id).group_by(votes.c.host))
        return [(host, agreed, outvoted, total) for host, agreed, outvoted, total in rows]


def standings(stored: StoredStudy) -> Standings:
    return Standings.of(tallies(stored))


def open_inquiries(stored: StoredStudy, fleet: str) -> tuple[Ballots, Ballots, dict[int, int]]:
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


def _ballots(stored: StoredStudy, rows: list[sa.Row[Any]]) -> Ballots:
    rows.sort(key=lambda row: row.job_id)
    originals, causes = np.array([row[-2:] for row in rows], dtype=np.int64).reshape(-1, 2).T
    return Ballots(stored.codec.outcomes(rows), originals, causes)
