"""The one loop, whichever fleet runs the jobs."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from generator.batches import Jobs, Outcomes, Purpose, State
from generator.fleet import Fleet
from generator.store.ledger import Ledger
from generator.study import Study
from generator.sweep import Sweep
from specs import InputError

_MOST_JOBS_PER_TICK = 5000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    unsent: int  # jobs to keep waiting for a host
    jobs: int | None = None  # where the search ends, counting this fleet's earlier runs
    each_case: bool = False  # after the search, run every case at the best settings
    canary: int = 0  # send only this many until one gives a readable result


class Tick(NamedTuple):
    outcomes: Outcomes
    submitted: int


class Loop:
    """After a `FleetError`, tick again. After a `StoreError`, start over from the store."""

    def __init__(
        self, study: Study, fleet: Fleet, plan: Plan, ledger: Ledger | None = None
    ) -> None:
        if plan.each_case and not study.spec.cases:
            raise InputError("--each-case needs a spec with @cases")
        self._study, self._fleet, self._plan, self._ledger = study, fleet, plan, ledger
        self._outbox: Jobs | None = None
        self._sweep: Sweep | None = None
        self._searched = 0
        self._used_up = False
        self._canaries_left = plan.canary if plan.canary else None
        # Jobs that other fleets hold are theirs to finish.
        self._open_elsewhere = study.open_jobs
        if ledger:
            self._resume(ledger)

    @property
    def open_jobs(self) -> int:
        return self._study.open_jobs - self._open_elsewhere

    @property
    def remaining(self) -> int | None:
        """Jobs that are open or still to be made, or None if the plan has no end."""
        if self._sweep:
            return self.open_jobs + self._sweep.waiting
        to_search = self._to_search()
        if to_search is None:
            return None
        return self.open_jobs + to_search + self._plan.each_case * len(self._study.spec.cases or ())

    @property
    def canaries_died(self) -> bool:
        return self._canaries_left == 0 and not self.open_jobs

    def tick(self) -> Tick:
        """collect -> record -> acknowledge -> learn -> assess -> ask -> record -> submit"""
        fleet, ledger = self._fleet, self._ledger
        delivered = fleet.collect()
        outcomes = self._study.screen(delivered)
        if ledger and len(outcomes):
            ledger.record_outcomes(outcomes, fleet.now())
        try:
            fleet.acknowledge(delivered.ids)
        finally:
            # What is recorded must be learned, or its next delivery would be recorded again.
            self._learn(outcomes)
        submitted = self._submit()
        jobs, purpose = self._next_jobs(self._plan.unsent - fleet.unsent())
        if len(jobs):
            if ledger:
                ledger.record_jobs(jobs, fleet.name, purpose, fleet.now())
            self._outbox = jobs
            submitted += self._submit()
        if ledger:
            ledger.snapshot_if_due(self._study)
        return Tick(outcomes, submitted)

    def _resume(self, ledger: Ledger) -> None:
        fleet, plan = self._fleet, self._plan
        in_flight = ledger.open_jobs(fleet.name, submitted=True)
        self._outbox = ledger.open_jobs(fleet.name, submitted=False)
        self._open_elsewhere -= len(in_flight) + len(self._outbox)
        fleet.resume(in_flight)
        if plan.jobs:
            self._searched = ledger.count(fleet.name, Purpose.SEARCH)
        if plan.each_case and not self._to_search():
            self._sweep = Sweep.resumed(self._study, ledger, fleet.name)
        if plan.canary:
            proven = ledger.count(fleet.name, state=State.SUCCEEDED)
            self._canaries_left = None if proven else max(plan.canary - self.open_jobs, 0)

    def _learn(self, outcomes: Outcomes) -> None:
        if not len(outcomes):
            return
        self._study.learn(outcomes)
        self._used_up = False  # a lost job frees its point, and a repeat may show noise
        if self._sweep:
            self._sweep.settle(outcomes)
        if self._canaries_left is not None and State.SUCCEEDED in outcomes.states:
            _log.info("a canary gave a readable result; sending at full rate")
            self._canaries_left = None

    def _to_search(self) -> int | None:
        if self._used_up or (self._plan.each_case and self._plan.jobs is None):
            return 0
        return None if self._plan.jobs is None else max(self._plan.jobs - self._searched, 0)

    def _next_jobs(self, wanted: int) -> tuple[Jobs, Purpose]:
        limits = (_MOST_JOBS_PER_TICK, self._canaries_left)
        wanted = max(min(wanted, *(limit for limit in limits if limit is not None)), 0)
        to_search = self._to_search()
        if self._plan.each_case and not self._sweep and to_search == 0 and not self.open_jobs:
            self._sweep = Sweep.at_best(self._study)
        if self._sweep:
            jobs, purpose = self._sweep.take(wanted), Purpose.EACH_CASE
        else:
            wanted = wanted if to_search is None else min(wanted, to_search)
            jobs, purpose = self._study.ask(wanted), Purpose.SEARCH
            self._searched += len(jobs)
            self._used_up |= len(jobs) < wanted
        if self._canaries_left is not None:
            self._canaries_left -= len(jobs)
        return jobs, purpose

    def _submit(self) -> int:
        jobs = self._outbox
        if not jobs:
            return 0
        self._fleet.submit(jobs)
        if self._ledger:
            self._ledger.mark_submitted(jobs.ids)
        self._outbox = None
        return len(jobs)
