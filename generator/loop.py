"""The one loop, whichever fleet runs the jobs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from generator.batches import Jobs, Outcomes, Purpose, State
from generator.chronicle import Chronicle
from generator.engine import StudyEngine
from generator.fleet import Fleet
from generator.guards.guards import Guards
from generator.plan import Plan
from generator.search import Search
from generator.staleness import Staleness
from generator.store import controls
from generator.store.ledger import Ledger
from generator.supply import Supply
from generator.trust.warden import Warden
from specs.arrays import Bools, Floats, Ints


class Tick(NamedTuple):
    outcomes: Outcomes  # as they were learned
    losses: Floats  # the goal of each, lower being better; infinite for a failure, else NaN
    submitted: int


class Loop:
    """After a `FleetError`, tick again. After a `StoreError`, start over from the store."""

    def __init__(
        self, study: StudyEngine, fleet: Fleet, plan: Plan, ledger: Ledger | None = None
    ) -> None:
        self._study, self._fleet, self._plan, self._ledger = study, fleet, plan, ledger
        self.search = Search(study, plan)
        self.supply = Supply(study, fleet, plan.unsent, plan.ahead_of)
        self.guards = Guards(study, plan)
        self.warden = Warden(study, ledger, fleet.name, confirm=plan.confirm)
        self._staleness = Staleness(study)
        self._chronicle = Chronicle(study, ledger, self.search, self.supply) if ledger else None
        self._outbox: list[Jobs] = []
        # Jobs that other fleets hold are theirs to finish.
        self._open_elsewhere = study.open_jobs
        self._queue_is_outdated = self._was_halted = False
        if ledger:
            self._resume(ledger)

    @property
    def open_jobs(self) -> int:
        """Those whose results are held for a check are among them."""
        return self._study.open_jobs - self._open_elsewhere

    @property
    def in_flight(self) -> int:
        return self.open_jobs - int(self._study.is_open(self.warden.gate.held).sum())

    @property
    def remaining(self) -> int | None:
        """Jobs that are out, held or still to be made, or None if the plan has no end."""
        to_make = self.search.to_make
        return None if to_make is None else to_make + self.in_flight + len(self.warden.gate.held)

    @property
    def canaries_died(self) -> bool:
        return self.guards.canaries.left == 0 and not self.open_jobs

    def tick(self) -> Tick:
        """collect -> record -> acknowledge -> learn -> assess -> ask -> record -> submit"""
        self._obey()
        self._study.follow_forecasts()
        self.search.set_clock(self._fleet.now())
        outcomes, losses = self._collect()
        self.warden.take_back_if_due(self._fleet.now(), at_once=self.remaining == 0)
        submitted = self._submit()
        self._make_jobs()
        submitted += self._submit()
        if self._ledger and self._chronicle:
            done = self.remaining == 0
            self._chronicle.write_if_due(self._fleet.now(), self.in_flight, done=done)
            self._ledger.snapshot_if_due(self._study)
        return Tick(outcomes, losses, submitted)

    def _resume(self, ledger: Ledger) -> None:
        fleet = self._fleet
        self._open_elsewhere -= ledger.count(fleet.name, state=State.OPEN)
        unsent, sent = (ledger.open_jobs(fleet.name, submitted=done) for done in (False, True))
        # The fleet may have some of the unsent ones, so it is for the fleet to end those too.
        is_barred = self._is_barred(unsent)
        self._outbox, sent = [unsent[~is_barred]], Jobs.join([sent, unsent[is_barred]])
        sent = sent[~np.isin(sent.ids, self.warden.gate.held)]
        if len(barred := sent.ids[self._is_barred(sent)]):
            fleet.withdraw(barred)
        fleet.resume(sent)
        self.search.resume(ledger, fleet.name, fleet.now())
        held = len(self.warden.gate.held)
        self.guards.resume(ledger, fleet.name, self.in_flight, held, fleet.now())

    def _is_barred(self, jobs: Jobs) -> Bools:
        """Whether an edit of the spec has ruled them out. A check's result is still awaited."""
        return ~self._study.can_repeat(jobs.ids) & ~jobs.urgent

    def _obey(self) -> None:
        """Follows what a person has told the database since the last tick."""
        if self._ledger:
            orders = controls.read(self._ledger)
            self.guards.obey(orders)
            if orders.epoch != self._ledger.epoch:
                self.warden.replay(self._ledger, self._fleet.now())

    def _collect(self) -> tuple[Outcomes, Floats]:
        fleet, warden = self._fleet, self.warden
        conditions = fleet.conditions()
        self._queue_is_outdated |= self.guards.watch_version(conditions.version)
        warden.gate.first_comparable_job = max(
            self.guards.version.first_job, self._study.revisions.first_current_job
        )
        delivered = fleet.collect()
        news = warden.excuse(self._study.screen(delivered))
        review = warden.review(news, several_users=conditions.several_users)
        if self._ledger:
            self._ledger.record_review(review, fleet.now())
        try:
            fleet.acknowledge(delivered.ids)
        finally:
            # What is recorded must be learned, or its next delivery would be recorded again.
            losses = self._learn(review.outcomes)
            self.guards.watch_outcomes(news[~warden.ignores(news)])
        return review.outcomes, losses

    def _learn(self, outcomes: Outcomes) -> Floats:
        if not len(outcomes):
            return np.empty(0)
        ignored = self.warden.ignores(outcomes)
        self.search.learn(outcomes, ignored)
        losses = self._study.learn(outcomes, ignored)
        if self._ledger:
            self._ledger.progress.add(outcomes, ignored, losses, self._study.record_loss)
        return losses

    def _make_jobs(self) -> None:
        fleet, guards, supply = self._fleet, self.guards, self.supply
        wanted = supply.wanted(self.open_jobs)
        if self._chronicle:
            self._chronicle.count_copies(supply.records)
        guards.watch_traffic(supply.records, fleet.now())
        self.search.check_stop(fleet.now())
        self._withdraw(surplus=-wanted)
        allowed = guards.allowance(supply.queue.jobs, self.in_flight, fleet.now())
        # Checks go out however full the queue is, since the search is waiting for them.
        if checks := self.warden.checks(int(min(allowed, self._study.open_jobs + 1))):
            jobs, originals = checks
            self._post(jobs, Purpose.CHECK, originals)
            wanted, allowed = wanted - len(jobs), allowed - len(jobs)
        assessment = supply.assessment if self._plan.hold_back_long_jobs else None
        longest = assessment.max_job_flops if assessment else None
        self._post(*self.search.take(int(min(max(wanted, 0), allowed)), self.open_jobs, longest))

    def _withdraw(self, surplus: int) -> None:
        """Cancels jobs that are no longer wanted, if no host has them yet."""
        study, search = self._study, self.search
        # Withdrawn jobs would count toward a plan's total without ever running.
        replaceable = not search.counts_jobs
        halted = search.has_stopped or (self.guards.paused and replaceable)
        if (halted and not self._was_halted) or (self._queue_is_outdated and replaceable):
            ids = study.newest_open(study.open_jobs)
        elif surplus > 0 and replaceable:
            ids = study.newest_open(surplus)
        elif study.goes_stale and replaceable and not search.is_sweeping:
            ids = self._staleness.newly_stale(self._fleet.now())
        else:
            ids = np.empty(0, np.int64)
        if len(ids):
            self._fleet.withdraw(ids[~np.isin(ids, list(self.warden.gate.checks))])
        self._was_halted, self._queue_is_outdated = halted, False

    def _post(self, jobs: Jobs, purpose: Purpose, originals: Ints | None = None) -> None:
        if not len(jobs):
            return
        now = self._fleet.now()
        jobs = self.supply.finish(jobs, self._plan.max_deadline)
        jobs = replace(jobs, bound_flops=jobs.bound_flops * self.guards.version.widening)
        if self._ledger:
            self._ledger.record_jobs(jobs, self._fleet.name, purpose, now, originals)
        self.guards.spend(len(jobs), now)
        self._outbox.append(jobs)

    def _submit(self) -> int:
        batches = [jobs for jobs in self._outbox if len(jobs)]
        if not batches or self.guards.paused_by_hand:
            return 0
        jobs = Jobs.join(batches) if len(batches) > 1 else batches[0]
        # After an interrupted submission, some may have run, and the fleet may have forgotten them.
        due = jobs[self._study.is_open(jobs.ids) & ~np.isin(jobs.ids, self.warden.gate.held)]
        self._fleet.submit(due)
        if self._ledger:
            self._ledger.mark_submitted(jobs.ids)
        self._outbox = []
        return len(due)
