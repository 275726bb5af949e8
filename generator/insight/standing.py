"""How a stored study stands, from a few rows."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from generator.store import controls, history, readings, rulings
from generator.store.controls import Controls
from generator.store.digests import Digest
from generator.store.problems import read_problems
from generator.store.readings import Reading
from generator.store.schema import votes
from generator.store.status import count_held
from generator.store.stored import StoredStudy
from generator.trust.inquiry import Verdict

# Up to this size, a study whose digest is a tick behind is replayed, which is quick.
_SMALL_STUDY = 5000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Standing:
    """Cheap to read, and it changes whenever a report would."""

    outcomes: int
    held: int  # results that wait for a check, and are not among the outcomes
    saved_digest: Digest | None
    orders: Controls
    latest: Reading | None
    problems: list[str]
    spec_changes: list[str]

    def digest(self, stored: StoredStudy) -> Digest:
        """The saved one, which may lack the last moments, or else one from the model."""
        saved = self.saved_digest
        if saved and (saved.progress.outcomes >= self.outcomes or self.outcomes > _SMALL_STUDY):
            return saved
        if self.outcomes > _SMALL_STUDY:
            _log.info("the spec or the hosts that count have changed, so results are learned again")
        study = stored.load()
        return Digest.of(study, stored.progress)


class RuledHost(NamedTuple):
    host: int
    ruling: str
    outvoted: int


def read_standing(stored: StoredStudy) -> Standing:
    with stored.database.transaction() as connection:
        changes = history.latest_changes(connection, stored.id)
    digest, latest = stored.saved_digest(), readings.latest(stored)
    orders, problems = controls.read(stored), read_problems(stored)
    outcomes, held = stored.outcome_count(), count_held(stored)
    return Standing(outcomes, held, digest, orders, latest, problems, changes)


def read_ruled_hosts(stored: StoredStudy) -> list[RuledHost]:
    """Those outvoted most come first."""
    ruled = rulings.read(stored)
    if not ruled:
        return []
    lost = votes.c.study_id == stored.id, votes.c.verdict == Verdict.OUTVOTED.value
    query = sa.select(votes.c.host, sa.func.count()).where(*lost).group_by(votes.c.host)
    with stored.database.transaction() as connection:
        outvoted = dict(connection.execute(query).all())
    hosts = (RuledHost(host, str(ruling), outvoted.get(host, 0)) for host, ruling in ruled.items())
    return sorted(hosts, key=lambda each: (-each.outvoted, each.host))
