"""Trust in the database: held results and their checks, and whose results count."""

from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from generator.batches import Purpose, State
from generator.store import controls
from generator.store.codec import VOTE_COLUMNS, in_chunks
from generator.store.database import has_table
from generator.store.reader import JOB_OF_VOTE, StudyReader
from generator.store.schema import jobs, outcomes, replica_tallies, rulings, votes
from generator.trust.checks import Verdict
from generator.trust.held import Ballots, Review
from specs import InputError
from specs.arrays import Bools, Ints

_RECENT_VOTES = 1000
_COUNTS = ("agreed", "outvoted", "suspicion", "rejected")
_INSERTS: dict[str, Any] = {"postgresql": postgresql.insert, "sqlite": sqlite.insert}


class HostTally(NamedTuple):
    """How a host has fared, in checks and among replicas."""

    host: int
    agreed: int
    outvoted: int
    suspicion: int
    rejected: int  # by the project's validator
    owner: int


def record(connection: sa.Connection, stored: StudyReader, review: Review, now: float) -> None:
    ours = votes.c.study_id == stored.id
    for chunk in in_chunks(review.released):
        connection.execute(votes.delete().where(ours, votes.c.job_id.in_(chunk)))
    for reported, originals, causes in (each for each in review.ballots if len(each.outcomes)):
        rows = stored.codec.outcome_rows(
            reported, study_id=stored.id, received=now, verdict=Verdict.PENDING.value, suspicion=0
        )
        for row, original, cause in zip(rows, originals.tolist(), causes.tolist(), strict=True):
            row |= {"original": original, "cause": cause}
        connection.execute(votes.insert(), rows)
    if review.verdicts:
        this = votes.c.job_id == sa.bindparam("job"), votes.c.host == sa.bindparam("voter")
        connection.execute(
            votes.update().where(ours, *this),
            [
                {"job": vote.job, "voter": vote.host, "verdict": found.value, "suspicion": step}
                for vote, found, step in review.verdicts
            ],
        )
    if review.tallies:
        insert = _INSERTS[connection.dialect.name](replica_tallies)
        sums = {name: replica_tallies.c[name] + insert.excluded[name] for name in _COUNTS}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["study_id", "host"], set_=sums),
            [
                {"study_id": stored.id, "host": host, **vars(t)}
                for host, t in review.tallies.items()
            ],
        )


def tallies(stored: StudyReader) -> list[HostTally]:
    """Of each host that has been held, checked or compared."""
    agreed, outvoted = (
        sa.func.count().filter(votes.c.verdict == verdict.value)
        for verdict in (Verdict.AGREED, Verdict.OUTVOTED)
    )
    columns = agreed, outvoted, sa.func.sum(votes.c.suspicion), sa.literal(0)
    of_votes = sa.select(votes.c.host, *columns, sa.func.max(votes.c.owner)).group_by(votes.c.host)
    of_replicas = sa.select(*replica_tallies.c[HostTally._fields])
    with stored.database.transaction() as connection:
        rows = [*connection.execute(of_votes.where(votes.c.study_id == stored.id))]
        if has_table(connection, replica_tallies):
            rows += connection.execute(of_replicas.where(replica_tallies.c.study_id == stored.id))
    found: dict[int, HostTally] = {}
    for host, *counts, owner in rows:
        earlier = found[host][1:-1] if host in found else 0
        found[host] = HostTally._make([host, *np.add(counts, earlier).tolist(), owner])
    return list(found.values())


def is_held(stored: StudyReader) -> sa.ColumnElement[bool]:
    """Of a row of `votes`: whether it is a held result, or one of its replicas."""
    is_pending = votes.c.verdict == Verdict.PENDING.value
    return sa.and_(votes.c.study_id == stored.id, is_pending, votes.c.job_id == votes.c.original)


def count_held(stored: StudyReader) -> int:
    query = sa.select(sa.func.count(votes.c.job_id.distinct())).where(is_held(stored))
    with stored.database.transaction() as connection:
        return connection.execute(query).scalar_one()


def requested(stored: StudyReader, ids: Ints) -> Bools:
    """Which of these jobs `kotree try` or `Study.enqueue` asked for."""
    query = sa.select(jobs.c.id).where(jobs.c.study_id == stored.id, jobs.c.purpose == Purpose.TRY)
    with stored.database.transaction() as connection:
        chunks = (connection.scalars(query.where(jobs.c.id.in_(part))) for part in in_chunks(ids))
        return np.isin(ids, [job for chunk in chunks for job in chunk])


def open_checks(stored: StudyReader, fleet: str) -> tuple[Ballots, Ballots, dict[int, int]]:
    """The fleet's pending votes, the latest settled ones, and the checks that are out."""
    query = (
        sa.select(*VOTE_COLUMNS, votes.c.original, votes.c.cause)
        .join(jobs, JOB_OF_VOTE)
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

    if not any(map(count, (outcomes, votes, replica_tallies))):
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
