"""What each host has given a study, and how it has fared in checks."""

from dataclasses import dataclass

import sqlalchemy as sa

from generator.batches import NO_HOST, State
from generator.store import trust
from generator.store.reader import StudyReader
from generator.store.schema import outcomes
from generator.store.trust import Ruling


@dataclass(frozen=True)
class HostReport:
    host: int
    user: int | None
    succeeded: int
    failed: int  # unreadable results too
    agreed: int
    outvoted: int
    standing: str  # a `Ruling`, or else suspect, confirmed or unchecked
    rejected: int  # copies, by the project's validator

    @property
    def stands_out(self) -> bool:
        return bool(self.outvoted or self.rejected) or self.standing in tuple(Ruling)


def read_hosts(stored: StudyReader) -> list[HostReport]:
    """Those that disagree most come first."""
    succeeded = sa.func.count().filter(outcomes.c.state == State.SUCCEEDED.value)
    failed = sa.func.count().filter(outcomes.c.state.in_([State.FAILED, State.SET_ASIDE]))
    totals = sa.select(outcomes.c.host, sa.func.max(outcomes.c.owner), succeeded, failed)
    tallies = {tally.host: tally for tally in trust.tallies(stored)}
    given = {host: (tally.owner, 0, 0) for host, tally in tallies.items()}
    with stored.database.transaction() as connection:
        rows = connection.execute(
            totals.where(outcomes.c.study_id == stored.id).group_by(outcomes.c.host)
        )
        given |= {host: (user, good, bad) for host, user, good, bad in rows}
    given.pop(NO_HOST, None)
    ruled = trust.read_rulings(stored)
    reports = []
    for host, (user, good, bad) in given.items():
        _, agreed, outvoted, suspicion, rejected, _ = tallies.get(host, (0,) * 6)
        standing = "suspect" if suspicion else "confirmed" if agreed else "unchecked"
        owner, standing = None if user == NO_HOST else user, str(ruled.get(host, standing))
        reports.append(HostReport(host, owner, good, bad, agreed, outvoted, standing, rejected))
    return sorted(
        reports, key=lambda r: (not r.stands_out, -r.outvoted, -r.rejected, -r.failed, r.host)
    )
