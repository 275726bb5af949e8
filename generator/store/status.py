"""How a stored study stands."""

from dataclasses import dataclass

import sqlalchemy as sa

from generator.batches import State
from generator.store.schema import jobs, outcomes
from generator.store.stored import StoredStudy

_RECENT_OUTCOMES = 10_000
_REASONS_SHOWN = 5


@dataclass(frozen=True)
class Status:
    study: str
    policy: str
    jobs: int
    open: int
    succeeded: int
    failed: int
    set_aside: int
    abandoned: int
    cpu_hours: float  # as the hosts reported them
    last_outcome: float | None  # Unix time
    reasons: dict[str, int]  # the commonest among recent outcomes that did not succeed


def read_status(stored: StoredStudy) -> Status:
    ours = outcomes.c.study_id == stored.id
    count = sa.func.count()
    by_state = sa.select(jobs.c.state, count).where(jobs.c.study_id == stored.id)
    totals = sa.select(count, sa.func.sum(outcomes.c.cpu_time), sa.func.max(outcomes.c.received))
    with stored.database.transaction() as connection:
        states = dict(connection.execute(by_state.group_by(jobs.c.state)).all())
        received, cpu_time, last = connection.execute(totals.where(ours)).one()
        reasons = connection.execute(
            sa.select(outcomes.c.reason, count)
            .where(ours, outcomes.c.number >= received - _RECENT_OUTCOMES, outcomes.c.reason != "")
            .group_by(outcomes.c.reason)
            .order_by(count.desc(), outcomes.c.reason)
            .limit(_REASONS_SHOWN)
        )
        return Status(
            study=stored.name,
            policy=stored.policy,
            jobs=sum(states.values()),
            **{state.name.lower(): states.get(state, 0) for state in State},
            cpu_hours=(cpu_time or 0) / 3600,
            last_outcome=last,
            reasons=dict(reasons.all()),
        )
