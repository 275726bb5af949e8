"""Which hosts' results count. The results themselves are never deleted."""

from enum import StrEnum

import sqlalchemy as sa

from generator.store.schema import outcomes, rulings, studies, votes
from generator.store.stored import StoredStudy
from specs import InputError


class Ruling(StrEnum):
    DOUBTED = "doubted"  # by the daemon
    DISTRUSTED = "distrusted"  # by a person
    VOUCHED = "vouched"  # a person has overruled the daemon's doubt


def read(stored: StoredStudy) -> dict[int, Ruling]:
    query = sa.select(rulings.c.host, rulings.c.ruling).where(rulings.c.study_id == stored.id)
    with stored.database.transaction() as connection:
        return {host: Ruling(ruling) for host, ruling in connection.execute(query)}


def vouched(stored: StoredStudy) -> set[int]:
    return {host for host, ruling in read(stored).items() if ruling == Ruling.VOUCHED}


def doubt(connection: sa.Connection, study: int, hosts: list[int], first_outcome: int) -> None:
    """Their outcomes stop counting from that one on. A person's ruling stands."""
    ruled = sa.select(rulings.c.host).where(rulings.c.study_id == study, rulings.c.host.in_(hosts))
    for host in sorted(set(hosts) - set(connection.scalars(ruled))):
        _rule(connection, study, host, Ruling.DOUBTED, first_outcome)


def withdraw_doubted(stored: StoredStudy) -> None:
    with stored.database.transaction(write=True) as connection:
        late = (rulings.c.study_id == stored.id, rulings.c.ignored_from > 0)
        connection.execute(rulings.update().where(*late), {"ignored_from": 0})
        _next_epoch(connection, stored.id)


def distrust(stored: StoredStudy, host: int) -> int:
    """Withdraws all that the host has reported or will. Returns how many outcomes that is now."""

    def count(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> int:
        its = table.c.study_id == stored.id, table.c.host == host, *conditions
        with stored.database.transaction() as connection:
            return connection.execute(sa.select(sa.func.count()).where(*its)).scalar_one()

    if not count(outcomes) and not count(votes):
        raise InputError(f"host {host} has reported nothing to the study '{stored.name}'")
    with stored.database.transaction(write=True) as connection:
        _rule(connection, stored.id, host, Ruling.DISTRUSTED, 0)
        _next_epoch(connection, stored.id)
    return count(outcomes, stored.is_withdrawn())


def trust_again(stored: StoredStudy, host: int) -> None:
    ruling = read(stored).get(host)
    if ruling in (None, Ruling.VOUCHED):
        raise InputError(f"host {host} is neither distrusted nor doubted")
    with stored.database.transaction(write=True) as connection:
        _rule(connection, stored.id, host, Ruling.VOUCHED if ruling == Ruling.DOUBTED else None)
        _next_epoch(connection, stored.id)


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


def _next_epoch(connection: sa.Connection, study: int) -> None:
    connection.execute(
        studies.update().where(studies.c.id == study).values(epoch=studies.c.epoch + 1)
    )
