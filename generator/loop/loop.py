"""One tick of the one loop, whichever fleet runs the jobs."""

import logging
from typing import NamedTuple

import numpy as np

from generator.batches import Jobs, Outcomes, Purpose, State
from generator.engine import StudyEngine
from generator.fleet import Conditions, Fleet, ManagedFleet, VolunteerFleet
from generator.loop.guards import Guards
from generator.loop.plan import Plan
from generator.loop.schedule import Schedule
from generator.loop.sources import NewJobs, Room
from generator.loop.summaries import SummaryWriter
from generator.loop.supply import Staleness, Supply
from generator.loop.trust import Trust
from generator.store import controls
from generator.store.writer import NO_STORE, Store, StudyWriter
from specs.arrays import Bools, Floats

_log = logging.getLogger(__name__)


class Tick(NamedTuple):
    outcomes: Outcomes  # as they were learned
    losses: Floats  # the goal of each, lower being better; infinite for a failure, else NaN
    submitted: int


class Loop:
    """Takes a fleet's outcomes into a study, and gives the fleet new jobs, one `tick` at a time.

    After a `FleetError`, tick again. After a `StoreError`, make a new loop from the store.
    """

    def __init__(
        self, engine: StudyEngine, fleet: Fleet, plan: Plan, store: Store = NO_STORE
    ) -> None:
        self.engine, self._model = engine, engine.model
        self._fleet, self._plan, self._store = fleet, plan, store
        self.supply = Supply(engine.model, fleet, plan)
        self.guards = Guards(engine.model, plan, store, fleet)
        # Jobs that other fleets hold are theirs to finish.
        own = store.count(fleet.name, State.OPEN) if store else 0
        self._open_elsewhere = engine.model.jobs.open - own
        self.trust = Trust(engine, store, fleet, self._open_elsewhere, confirm=plan.confirm)
        self.schedule = Schedule(engine, plan, self.trust, store, fleet.name)
        self._staleness = Staleness(engine.model)
        self._summaries: SummaryWriter | None = None
        self._outbox: list[Jobs] = []
        self._queue_is_outdated = self._was_halted = False
        self._constant_metrics: set[str] = set()
        self._results_at_last_look = 0
        if store:
            self._resume(store)

    @property
    def open_jobs(self) -> int:
        """The fleet's jobs that have no outcome yet, with those whose results are held."""
        return self._model.jobs.open - self._open_elsewhere

    @property
    def in_flight(self) -> int:
        """The jobs that the fleet has yet to return."""
        return self.open_jobs - int(self._model.jobs.is_open(self.trust.held).sum())

    @property
    def remaining(self) -> int | None:
        """Jobs that are out, held or still to be made, or None if the plan has no end."""
        to_make = self.schedule.to_make
        return None if to_make is None else to_make + self.in_flight + len(self.trust.held)

    @property
    def canaries_died(self) -> bool:
        return self.guards.canaries_left == 0 and not self.open_jobs

    @property
    def _units(self) -> dict[str, str]:
        """The fleet's own dict of the unit of each metric. It is empty if it reads no outputs."""
        return getattr(self._fleet, "units", {}) if isinstance(self._fleet, ManagedFleet) else {}

    def end(self) -> None:
        """Makes no more jobs, and withdraws those that no host has. The rest still come in."""
        self.schedule.has_ended = True

    def tick(self) -> Tick:
        """collect -> record -> acknowledge -> learn -> assess -> ask -> record -> submit"""
        # Both may fail, so they are asked before any job is made.
        now, conditions = self._fleet.now(), self._fleet.conditions()
        self._obey(now)
        self.engine.objective.follow_forecasts()
        self.schedule.set_clock(now)
        outcomes, losses = self._collect(conditions, now)
        self.trust.take_back_if_due(now, at_once=self.remaining == 0)
        submitted = self._submit()
        self._make_jobs(conditions, now)
        submitted += self._submit()
        if self._summaries:
            self._summaries.write_if_due(now, self.in_flight, done=self.remaining == 0)
        self._store.snapshot_if_due(self.engine)
        return Tick(outcomes, losses, submitted)

    def _resume(self, store: StudyWriter) -> None:
        fleet, now = self._fleet, self._fleet.now()
        self._summaries = SummaryWriter(self.engine, store, self.schedule, self.supply)
        self._epoch, self._forgettings = store.epoch, store.forgettings
        self._stored_units = store.units()
        self._units.update(self._stored_units)
        unsent, sent = (store.open_jobs(fleet.name, submitted=done) for done in (False, True))
        # The fleet may have some of the unsent ones, so it is for the fleet to end those too.
        is_barred = self._is_barred(unsent)
        self._outbox, sent = [unsent[~is_barred]], Jobs.join([sent, unsent[is_barred]])
        sent = sent[~np.isin(sent.ids, self.trust.held)]
        if len(barred := sent.ids[self._is_barred(sent)]):
            fleet.withdraw(barred)
        fleet.resume(sent)
        self.schedule.resume(store, now)
        self.guards.resume(store, fleet.name, self.in_flight, len(self.trust.held), now)

    def _is_barred(self, jobs: Jobs) -> Bools:
        """Whether an edit of the spec has ruled them out. A check's result is still awaited."""
        return ~self._model.can_repeat(jobs.ids) & ~np.isin(jobs.ids, self.trust.checks_out)

    def _obey(self, now: float) -> None:
        """Follows what a person has told the database since the last tick."""
        if store := self._store:
            orders = controls.read(store)
            self.guards.obey(orders)
            if orders.epoch != store.epoch:
                self.trust.replay(store, now)
            if self._epoch != store.epoch:
                if self._forgettings != store.forgettings:
                    self._units.clear()
                    self._stored_units = {}
                self._epoch, self._forgettings = store.epoch, store.forgettings
                self.schedule.resume(store, now)

    def _collect(self, conditions: Conditions, now: float) -> tuple[Outcomes, Floats]:
        trust, guards = self.trust, self.guards
        self._queue_is_outdated |= guards.watch_version(conditions.version)
        delivered = self._fleet.collect()
        if self._store and (units := self._units.copy()) != self._stored_units:
            self._store.set_units(units)
            self._stored_units = units
        news = trust.excuse(self._model.screen(delivered))
        if self.supply.pace:
            self._model.note_times(news[~trust.ignores(news)])
        comparable = max(guards.version.first_job, self._model.revisions.first_current_job)
        review = trust.review(news, comparable, several_users=conditions.several_users)
        self._store.record_review(review, now)
        try:
            self._fleet.acknowledge(delivered.ids)
        finally:
            # What is recorded must be learned, or its next delivery would be recorded again.
            losses = self._learn(review.outcomes)
            guards.watch_outcomes(news[~trust.ignores(news)])
        return review.outcomes, losses

    def _learn(self, outcomes: Outcomes) -> Floats:
        if not len(outcomes):
            return np.empty(0)
        ignored = self.trust.ignores(outcomes)
        self.schedule.learn(outcomes, ignored)
        losses = self.engine.learn(outcomes, ignored)
        if self._store:
            self._store.progress.add(outcomes, ignored, losses)
        self._warn_of_constant_metrics()
        return losses

    def _warn_of_constant_metrics(self) -> None:
        """Warns once of each metric that never varies. It looks when the results have doubled."""
        if (results := self._model.evidence.count) < 2 * self._results_at_last_look:
            return
        self._results_at_last_look = results
        for name, value in self.engine.constant_metrics().items():
            if name not in self._constant_metrics:
                self._constant_metrics.add(name)
                _log.warning("%s has been %g at every setting; is it read rightly?", name, value)

    def _make_jobs(self, conditions: Conditions, now: float) -> None:
        guards, supply = self.guards, self.supply
        wanted = supply.wanted(self.open_jobs, self.in_flight, conditions.capacity, now)
        if self._summaries:
            self._summaries.count_copies(supply.records)
        guards.watch_traffic(supply.records, now)
        self.schedule.search.stopper.check(now)
        self._withdraw(-wanted, now)
        allowed = guards.allowance(supply.queue.jobs, self.in_flight, now)
        assessment = supply.assessment if self._plan.hold_back_long_jobs else None
        longest = assessment.max_job_flops if assessment else None
        bundle = supply.jobs_per_unit
        unit_cost = supply.unit_cost if bundle > 1 else 0
        for source in self.schedule.sources:
            room = Room(
                int(min(max(wanted, 0), allowed)), allowed, self.open_jobs, longest, unit_cost
            )
            if (made := source.take(room)) and len(made.jobs):
                self._post(made, source.purpose, now)
                # A few jobs of another purpose leave the search's bundles whole.
                wanted -= len(made.jobs) // bundle * bundle
                allowed -= len(made.jobs)

    def _withdraw(self, surplus: int, now: float) -> None:
        """Cancels jobs that are no longer wanted, if no host has them yet."""
        jobs, schedule = self._model.jobs, self.schedule
        # Withdrawn jobs would count toward a plan's total without ever running.
        replaceable = not schedule.counts_jobs
        halted = schedule.has_stopped or schedule.has_ended or (self.guards.paused and replaceable)
        if (halted and not self._was_halted) or (self._queue_is_outdated and replaceable):
            ids = jobs.newest_open()
        elif surplus > 0 and replaceable:
            ids = jobs.newest_open(surplus)
        elif self.engine.policy.goes_stale and replaceable and not schedule.is_sweeping:
            ids = self._staleness.newly_stale(now)
        else:
            ids = np.empty(0, np.int64)
        if self.supply.pace and replaceable:
            ids = np.union1d(ids, self.supply.pace.first_guess.outdated(now))
        if len(ids):
            self._fleet.withdraw(schedule.withdrawable(ids))
        self._was_halted, self._queue_is_outdated = halted, False

    def _post(self, made: NewJobs, purpose: Purpose, now: float) -> None:
        jobs = self.guards.widened(
            self.supply.finish(made.jobs, are_checks=purpose == Purpose.CHECK)
        )
        self._store.record_jobs(jobs, self._fleet.name, purpose, now, made.originals, made.requests)
        self.guards.spend(len(jobs), now)
        self._outbox.append(jobs)

    def _submit(self) -> int:
        batches = [jobs for jobs in self._outbox if len(jobs)]
        if not batches or self.guards.paused_by_hand:
            return 0
        jobs = Jobs.join(batches) if len(batches) > 1 else batches[0]
        # After an interrupted submission, some may have run, and the fleet may have forgotten them.
        due = jobs[self._model.jobs.is_open(jobs.ids) & ~np.isin(jobs.ids, self.trust.held)]
        if isinstance(self._fleet, VolunteerFleet):
            self._fleet.avoid(self.trust.users_to_avoid)
        self._fleet.submit(due)
        self._store.mark_submitted(jobs.ids)
        self._outbox = []
        return len(due)
