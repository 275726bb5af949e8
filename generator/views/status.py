"""How a stored study stands: its counts, its problems, and how well its jobs were sized."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from generator.batches import State
from generator.store import controls, requests, spec_history, ticks, trust
from generator.store.controls import Controls
from generator.store.reader import LATEST_OUTCOME, StudyReader
from generator.store.schema import ASK_FLEET, jobs, outcomes
from generator.store.summaries import StudySummary
from generator.store.ticks import TickSample
from generator.views.lengths import (
    LengthAccuracy,
    count_stops,
    length_accuracy,
    read_recent_lengths,
)

_RECENT_OUTCOMES = 10_000
_REASONS_SHOWN = 5
_LATEST_OUTCOMES, _FEW = 500, 5
_TOLERATED_SET_ASIDE = 0.2
# Up to this many outcomes, a replay is quick.
_SMALL_STUDY = 5000
_log = logging.getLogger(__name__)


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
    forgotten: int  # jobs that are counted under no state
    requested: int  # by `kotree try`, and not yet made
    version: str | None  # of the program, as the fleet names it
    cpu_hours: float  # as the hosts reported them
    last_outcome: float | None  # Unix time, or seconds into an emulation
    reasons: dict[str, int]  # the commonest among recent outcomes that did not succeed
    lengths: LengthAccuracy | None
    stops: int  # copies that hosts stopped at their time limit, also of jobs that then succeeded
    past_deadline: float | None  # the share of copies, in the daemon's latest assessment
    paused: bool  # by a person
    closed: bool
    spec_changes: list[str]  # in its latest edit
    problems: list[str]  # that need a person


def read_status(stored: StudyReader) -> Status:
    ours = outcomes.c.study_id == stored.id
    count = sa.func.count()
    by_state = sa.select(jobs.c.state, count).where(jobs.c.study_id == stored.id)
    if stored.forgettings:
        by_state = by_state.outerjoin(outcomes, LATEST_OUTCOME).where(~stored.is_forgotten())
    forgotten = stored.count_jobs(stored.is_forgotten()) if stored.forgettings else 0
    requested = requests.count_waiting(stored)
    totals = sa.select(
        count,
        sa.func.sum(outcomes.c.cpu_time),
        sa.func.max(outcomes.c.received),
        count.filter(stored.is_from_bad_host()),
    )
    orders, problems, held = controls.read(stored), read_problems(stored), trust.count_held(stored)
    closed = controls.is_closed(stored)
    lengths, fleet = length_accuracy(read_recent_lengths(stored)), orders.assessment
    stops = count_stops(stored)
    ended = fleet["timed_out"] + fleet["returned"] if fleet else 0
    with stored.database.transaction() as connection:
        states = dict(connection.execute(by_state.group_by(jobs.c.state)).all())
        received, cpu_time, last, withdrawn = connection.execute(totals.where(ours)).one()
        reasons = connection.execute(
            sa.select(outcomes.c.reason, count)
            .where(ours, outcomes.c.number >= received - _RECENT_OUTCOMES, outcomes.c.reason != "")
            .where(~stored.is_forgotten(job=outcomes.c.job_id))
            .group_by(outcomes.c.reason)
            .order_by(count.desc(), outcomes.c.reason)
            .limit(_REASONS_SHOWN)
        ).all()
        return Status(
            study=stored.name,
            policy=stored.policy,
            jobs=sum(states.values()) + forgotten,
            **{state.name.lower(): states.get(state, 0) for state in State},
            cpu_hours=(cpu_time or 0) / 3600,
            last_outcome=last,
            reasons=dict(reasons),
            held=held,
            withdrawn=withdrawn,
            forgotten=forgotten,
            requested=requested,
            version=orders.app_version,
            lengths=lengths,
            stops=stops,
            past_deadline=fleet["timed_out"] / ended if fleet and ended else None,
            paused=orders.paused,
            closed=closed,
            spec_changes=spec_history.latest_changes(connection, stored.id),
            problems=problems,
        )


def read_problems(stored: StudyReader) -> list[str]:
    """What needs a person, in sentences. A closed study has no problems."""
    if controls.is_closed(stored):
        return []
    orders, unsent = controls.read(stored), controls.why_unsent(stored)
    problems = [*_of_daemon(orders), *_of_results(stored)]
    # A daemon that is stopped or in trouble has not looked lately.
    if unsent and not (orders.paused or orders.trouble or orders.seconds_overdue()):
        problems.append(f"its jobs stay unsent: {unsent}")
    return problems


def _of_daemon(orders: Controls) -> Iterator[str]:
    if orders.alarm:
        yield f"it paused itself, since {orders.alarm}"
    if orders.trouble:
        yield f"its daemon cannot work: {orders.trouble}"
    if (late := orders.seconds_overdue()) and not orders.paused:
        minutes = math.ceil(late / 60)
        overdue = f"{minutes:,} minute{'s' * (minutes > 1)} overdue"
        yield f"its daemon is not running, or is stuck: it is {overdue}"


def _of_results(stored: StudyReader) -> Iterator[str]:
    forgotten = stored.is_forgotten(job=outcomes.c.job_id).label("forgotten")
    query = sa.select(outcomes.c.state, outcomes.c.reason, forgotten)
    query = query.where(outcomes.c.study_id == stored.id)
    with stored.database.transaction() as connection:
        latest = connection.execute(
            query.order_by(outcomes.c.number.desc()).limit(_LATEST_OUTCOMES)
        ).all()
    back = [
        row for row in latest if State.ABANDONED < row.state < State.CHECKED and not row.forgotten
    ]
    aside = [row for row in back if row.state == State.SET_ASIDE]
    if len(aside) > max(_TOLERATED_SET_ASIDE * len(back), _FEW):
        yield f"{len(aside)} of the last {len(back)} results were set aside: {aside[0].reason}"
    elif len(back) > _FEW and all(row.state < State.SUCCEEDED for row in back):
        yield f"none of the last {len(back)} jobs succeeded: {back[0].reason}"


@dataclass(frozen=True)
class StudyState:
    """The few rows that say how a study stands. They change whenever its report would."""

    outcomes: int
    held: int  # results that wait for a check, and are not among the outcomes
    saved_summary: StudySummary | None
    orders: Controls
    latest: TickSample | None
    problems: list[str]
    spec_changes: list[str]
    is_running: bool  # a process holds its lock
    is_overdue: bool  # its daemon has not reported when it said that it would
    open_jobs: int
    awaits_tell: bool  # it has open jobs, and `kotree ask` gave out all of them
    last_result: float | None  # Unix time, or seconds into an emulation
    doubted_hosts: list[int]

    @property
    def is_small(self) -> bool:
        return self.outcomes <= _SMALL_STUDY

    @property
    def fresh_summary(self) -> StudySummary | None:
        """The saved one if it is whole, or if a running loop will add what it lacks in a moment."""
        saved, is_ticking = self.saved_summary, self.is_running and not self.is_overdue
        return saved if saved and (saved.progress.outcomes >= self.outcomes or is_ticking) else None

    def summary(self, stored: StudyReader) -> StudySummary:
        """The saved one while it is fresh, or else one from the model."""
        if fresh := self.fresh_summary:
            return fresh
        if not self.is_small:
            _log.info("the summary of '%s' is out of date, so results are replayed", stored.name)
        return StudySummary.of(stored.load(), stored.progress)


class RuledHost(NamedTuple):
    host: int
    ruling: str
    outvoted: int


def read_state(stored: StudyReader) -> StudyState:
    # First, so that a run which ends meanwhile is not taken for one that was killed.
    is_running = stored.database.is_locked(stored.name)
    count_open = sa.select(sa.func.count()).where(
        jobs.c.study_id == stored.id, jobs.c.state == State.OPEN
    )
    received = sa.select(outcomes.c.received).where(
        outcomes.c.study_id == stored.id, outcomes.c.state != State.ABANDONED
    )
    with stored.database.transaction() as connection:
        changes = spec_history.latest_changes(connection, stored.id)
        open_jobs = connection.execute(count_open).scalar_one()
        last_result = connection.scalar(received.order_by(outcomes.c.number.desc()).limit(1))
    summary, orders = stored.saved_summary(), controls.read(stored)
    rulings = trust.read_rulings(stored)
    on_a_fleet = jobs.c.state == State.OPEN, jobs.c.fleet != ASK_FLEET
    return StudyState(
        outcomes=stored.outcome_count(),
        held=trust.count_held(stored),
        saved_summary=summary,
        orders=orders,
        latest=ticks.latest(stored),
        problems=read_problems(stored),
        spec_changes=changes,
        is_running=is_running,
        is_overdue=orders.seconds_overdue() > 0,
        open_jobs=open_jobs,
        awaits_tell=open_jobs > 0 and not stored.count_jobs(*on_a_fleet, most=1),
        last_result=last_result,
        doubted_hosts=sorted(host for host in rulings if rulings[host] == trust.Ruling.DOUBTED),
    )


def read_ruled_hosts(stored: StudyReader) -> list[RuledHost]:
    """Those outvoted most come first."""
    ruled = trust.read_rulings(stored)
    if not ruled:
        return []
    outvoted = {tally.host: tally.outvoted for tally in trust.tallies(stored)}
    hosts = (RuledHost(host, str(ruling), outvoted.get(host, 0)) for host, ruling in ruled.items())
    return sorted(hosts, key=lambda each: (-each.outvoted, each.host))
