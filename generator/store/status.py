"""How a stored study stands."""

from dataclasses import dataclass

import sqlalchemy as sa

from generator.batches import State
from generator.store import controls, history
from generator.store.accuracy import LengthAccuracy, read_length_accuracy
from generator.store.problems import read_problems
from generator.store.schema import jobs, outcomes, votes
from generator.store.stored import StoredStudy
from generator.trust.inquiry import Verdict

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
    checked: int  # repeats of other jobs
    held: int  # open jobs whose results wait for a check
    withdrawn: int  # outcomes from hosts that do not count
    cpu_hours: float  # as the hosts reported them
    last_outcome: float | None  # Unix time, or seconds into an emulation
    reasons: dict[str, int]  # the commonest among recent outcomes that did not succeed
    lengths: LengthAccuracy | None
    past_deadline: float | None  # the share of copies, in the daemon's latest assessment
    paused: bool  # by a person
    spec_changes: list[str]  # in its latest edit
    problems: list[str]  # that need a person


def count_held(stored: StoredStudy) -> int:
    query = sa.select(sa.func.count()).where(
        votes.c.study_id == stored.id,
        votes.c.verdict == Verdict.PENDING.value,
        votes.c.job_id == votes.c.original,
    )
    with stored.database.transaction() as connection:
        return connection.execute(query).scalar_one()


def read_status(stored: StoredStudy) -> Status:
    ours = outcomes.c.study_id == stored.id
    count = sa.func.count()
    by_state = sa.select(jobs.c.state, count).where(jobs.c.study_id == stored.id)
    totals = sa.select(
        count,
        sa.func.sum(outcomes.c.cpu_time),
        sa.func.max(outcomes.c.received),
        count.filter(stored.is_withdrawn()),
    )
    orders, problems, held = controls.read(stored), read_problems(stored), count_held(stored)
    lengths, fleet = read_length_accuracy(stored), orders.assessment
    ended = fleet["timed_out"] + fleet["returned"] if fleet else 0
    with stored.database.transaction() as connection:
        states = dict(connection.execute(by_state.group_by(jobs.c.state)).all())
        received, cpu_time, last, withdrawn = connection.execute(totals.where(ours)).one()
        reasons = connection.execute(
            sa.select(outcomes.c.reason, count)
            .where(ours, outcomes.c.number >= received - _RECENT_OUTCOMES, outcomes.c.reason != "")
            .group_by(outcomes.c.reason)
            .order_by(count.desc(), outcomes.c.reason)
            .limit(_REASONS_SHOWN)
        ).all()
        return Status(
            study=stored.name,
            policy=stored.policy,
            jobs=sum(states.values()),
            **{state.name.lower(): states.get(state, 0) for state in State},
            cpu_hours=(cpu_time or 0) / 3600,
            last_outcome=last,
            reasons=dict(reasons),
            held=held,
            withdrawn=withdrawn,
            lengths=lengths,
            past_deadline=fleet["timed_out"] / ended if fleet and ended else None,
            paused=orders.paused,
            spec_changes=history.latest_changes(connection, stored.id),
            problems=problems,
        )
