"""The one loop, whichever fleet runs the jobs."""

import logging
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from generator.batches import Jobs, Outcomes, Purpose, State
from generator.fleet import Fleet
from generator.staleness import Staleness
from generator.stopping import Stop, Stopper
from generator.store.ledger import Ledger
from generator.store.status import read_status
from generator.study import Study
from generator.supply import Supply
from generator.sweep import Sweep
from specs import Floats, InputError, Ints

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    unsent: int | None = None  # jobs to keep waiting for a host; by default, CPU_t decides
    jobs: int | None = None  # where the search ends, counting this fleet's earlier runs
    each_case: bool = False  # after the search, run every case at the best settings
    canary: int = 0  # send only this many until one gives a readable result
    seconds: float | None = None  # how long the run will last, for policies that cool over it
    max_deadline: float = math.inf  # seconds
    hold_back_long_jobs: bool = True  # obey the assessment's longest sensible job
    most_per_tick: float = math.inf
    stop: Stop = field(default_factory=Stop)


class Tick(NamedTuple):
    outcomes: Outcomes
    losses: Floats  # the goal of each, lower being better; infinite for a failure, else NaN
    submitted: int


class Loop:
    """After a `FleetError`, tick again. After a `StoreError`, start over from the store."""

    def __init__(
        self, study: Study, fleet: Fleet, plan: Plan, ledger: Ledger | None = None
    ) -> None:
        if plan.each_case and not study.spec.cases:
            raise InputError("--each-case needs a spec with @cases")
        self._study, self._fleet, self._plan, self._ledger = study, fleet, plan, ledger
        self.supply = Supply(study, fleet, plan.unsent)
        self._started = ledger.first_job_time(fleet.name) if ledger else None
        self._outbox: Jobs | None = None
        self._sweep: Sweep | None = None
        self._searched = 0
        self.used_up = self._holding_back = False
        self.held_back = 0  # jobs that were moved because they would have been too long
        self._canaries_left = plan.canary if plan.canary else None
        # Jobs that other fleets hold are theirs to finish.
        self._open_elsewhere = study.open_jobs
        self._staleness = Staleness(study)
        self._stopper = Stopper(plan.stop, study)
        self.stopped_because: str | None = None
        self._queue_cleared = False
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
        self._set_clock()
        delivered = fleet.collect()
        outcomes = self._study.screen(delivered)
        if ledger and len(outcomes):
            ledger.record_outcomes(outcomes, fleet.now())
        try:
            fleet.acknowledge(delivered.ids)
        finally:
            # What is recorded must be learned, or its next delivery would be recorded again.
            losses = self._learn(outcomes)
        submitted = self._submit()
        wanted = self.supply.wanted(self.open_jobs)
        self._check_stop()
        if len(unwanted := self._unwanted(surplus=-wanted)):
            fleet.withdraw(unwanted)
        self._queue_cleared = self.stopped_because is not None
        jobs, purpose = self._next_jobs(max(wanted, 0))
        if len(jobs):
            jobs = self.supply.finish(jobs, self._plan.max_deadline)
            if ledger:
                ledger.record_jobs(jobs, fleet.name, purpose, fleet.now())
            self._outbox = jobs
            submitted += self._submit()
        if ledger:
            ledger.snapshot_if_due(self._study)
        return Tick(outcomes, losses, submitted)

    def _resume(self, ledger: Ledger) -> None:
        fleet, plan = self._fleet, self._plan
        in_flight = ledger.open_jobs(fleet.name, submitted=True)
        self._outbox = ledger.open_jobs(fleet.name, submitted=False)
        self._open_elsewhere -= len(in_flight) + len(self._outbox)
        fleet.resume(in_flight)
        if plan.jobs:
            self._searched = ledger.count(fleet.name, Purpose.SEARCH)
        if plan.stop.cpu_hours is not None:
            status = read_status(ledger)
            ended = status.succeeded + status.failed + status.set_aside
            self._stopper = Stopper(plan.stop, self._study, status.cpu_hours, ended)
        self._check_stop()
        if plan.each_case and self._to_search() == 0:
            self._sweep = Sweep.resumed(self._study, ledger, fleet.name)
        if plan.canary:
            proven = ledger.count(fleet.name, state=State.SUCCEEDED)
            self._canaries_left = None if proven else max(plan.canary - self.open_jobs, 0)

    def _check_stop(self) -> None:
        if not self.stopped_because and (reason := self._stopper.reason(self._fleet.now())):
            _log.info("the search ends, since %s; jobs that hosts hold may still finish", reason)
            self.stopped_because = reason

    def _unwanted(self, surplus: int) -> Ints:
        """The jobs to withdraw, if no host has them yet."""
        study = self._study
        if self.stopped_because and not self._sweep and not self._queue_cleared:
            return study.newest_open(study.open_jobs)
        # Withdrawn jobs would count toward a plan's total without ever running.
        if self._to_search() is None:
            if surplus > 0:
                return study.newest_open(surplus)
            if study.goes_stale:
                return self._staleness.newly_stale(self._fleet.now())
        return np.empty(0, np.int64)

    def _set_clock(self) -> None:
        now, plan, clock = self._fleet.now(), self._plan, self._study.clock
        self._started = now if self._started is None else self._started
        clock.seconds = now - self._started
        shares = ((clock.seconds, plan.seconds), (self._searched, plan.jobs))
        clock.share = max((done / whole for done, whole in shares if whole), default=None)

    def _learn(self, outcomes: Outcomes) -> Floats:
        if not len(outcomes):
            return np.empty(0)
        losses = self._study.learn(outcomes)
        self._stopper.learn(outcomes)
        self.used_up = False  # a lost job frees its point, and a repeat may show noise
        if self._sweep:
            self._sweep.settle(outcomes)
        if self._canaries_left is not None and State.SUCCEEDED in outcomes.states:
            _log.info("a canary gave a readable result; sending at full rate")
            self._canaries_left = None
        return losses

    def _to_search(self) -> int | None:
        plan = self._plan
        only_sweeps = plan.each_case and plan.jobs is None and not plan.stop
        if self.used_up or self.stopped_because or only_sweeps:
            return 0
        return None if plan.jobs is None else max(plan.jobs - self._searched, 0)

    def _next_jobs(self, wanted: int) -> tuple[Jobs, Purpose]:
        canaries = math.inf if self._canaries_left is None else self._canaries_left
        wanted = int(min(wanted, self._plan.most_per_tick, canaries))
        to_search = self._to_search()
        if self._plan.each_case and not self._sweep and to_search == 0 and not self.open_jobs:
            self._sweep = Sweep.at_best(self._study)
        if self._sweep:
            jobs, purpose = self._sweep.take(wanted), Purpose.EACH_CASE
        else:
            wanted = wanted if to_search is None else min(wanted, to_search)
            wanted = int(min(wanted, self._stopper.affordable(self.open_jobs)))
            jobs, purpose = self._ask(wanted), Purpose.SEARCH
            self._searched += len(jobs)
            self.used_up |= len(jobs) < wanted
        if self._canaries_left is not None:
            self._canaries_left -= len(jobs)
        return jobs, purpose

    def _ask(self, wanted: int) -> Jobs:
        assessment = self.supply.assessment if self._plan.hold_back_long_jobs else None
        longest = assessment.max_job_flops if assessment else None
        jobs = self._study.ask(wanted, longest)
        if wanted:
            holding_back = self._study.held_back > 0
            if holding_back and not self._holding_back:
                _log.warning(
                    "jobs over %.3g flops time out, so the search is kept from some regions",
                    longest,
                )
            self._holding_back = holding_back
            self.held_back += self._study.held_back
        return jobs

    def _submit(self) -> int:
        jobs = self._outbox
        if not jobs:
            return 0
        self._fleet.submit(jobs)
        if self._ledger:
            self._ledger.mark_submitted(jobs.ids)
        self._outbox = None
        return len(jobs)
