"""Where a plan stands, and the jobs that come next in it."""

import logging

from generator.batches import Jobs, Outcomes, Purpose
from generator.engine import StudyEngine
from generator.plan import Plan
from generator.stopping import Stopper
from generator.store.ledger import Ledger
from generator.sweep import Sweep
from specs import InputError
from specs.arrays import Bools

_log = logging.getLogger(__name__)


class Search:
    """The search proper, and then the sweep over all cases if the plan has one."""

    def __init__(self, study: StudyEngine, plan: Plan) -> None:
        if plan.each_case and not study.spec.cases:
            raise InputError("--each-case needs a spec with @cases")
        self._study, self._plan = study, plan
        self._stopper = Stopper(plan.stop, study)
        self._sweep: Sweep | None = None
        self._started: float | None = None
        self._searched = 0
        self.stopped_because: str | None = None
        self.used_up = self._holding_back = False
        self.held_back = 0  # jobs that were moved because they would have been too long

    @property
    def to_make(self) -> int | None:
        """How many jobs are still to be made, or None if the plan has no end."""
        if self._sweep:
            return self._sweep.waiting
        to_search, cases = self._to_search(), len(self._study.spec.cases or ())
        return None if to_search is None else to_search + self._plan.each_case * cases

    @property
    def is_sweeping(self) -> bool:
        return self._sweep is not None

    @property
    def counts_jobs(self) -> bool:
        return self._to_search() is not None and not self._sweep

    @property
    def has_stopped(self) -> bool:
        return self.stopped_because is not None and not self._sweep

    def resume(self, ledger: Ledger, fleet: str, now: float) -> None:
        plan = self._plan
        self._started = ledger.first_job_time(fleet)
        if plan.jobs:
            self._searched = ledger.count(fleet, Purpose.SEARCH)
        if plan.stop.cpu_hours is not None:
            self._stopper.spend(*ledger.cpu_seconds())
        self.check_stop(now)
        if plan.each_case and self._to_search() == 0:
            self._sweep = Sweep.resumed(self._study, ledger, fleet)

    def set_clock(self, now: float) -> None:
        plan, clock = self._plan, self._study.clock
        self._started = now if self._started is None else min(self._started, now)
        clock.seconds = now - self._started
        shares = ((clock.seconds, plan.seconds), (self._searched, plan.jobs))
        clock.share = max((done / whole for done, whole in shares if whole), default=None)

    def learn(self, outcomes: Outcomes, ignored: Bools) -> None:
        timed = outcomes.cpu_time[outcomes.cpu_time > 0]
        self._stopper.spend(float(timed.sum()), len(timed))
        self.used_up = False  # a lost job frees its point, and a repeat may show noise
        if self._sweep:
            self._sweep.settle(outcomes, ignored)

    def check_stop(self, now: float) -> None:
        if not self.stopped_because and (reason := self._stopper.reason(now)):
            _log.info("the search ends, since %s; jobs that hosts hold may still finish", reason)
            self.stopped_because = reason

    def take(self, wanted: int, open_jobs: int, longest: float | None) -> tuple[Jobs, Purpose]:
        to_search = self._to_search()
        if self._plan.each_case and not self._sweep and to_search == 0 and not open_jobs:
            self._sweep = Sweep.at_best(self._study)
        if self._sweep:
            return self._sweep.take(wanted), Purpose.EACH_CASE
        wanted = wanted if to_search is None else min(wanted, to_search)
        wanted = int(min(wanted, self._stopper.affordable(open_jobs)))
        jobs = self._ask(wanted, longest)
        self._searched += len(jobs)
        self.used_up |= len(jobs) < wanted
        return jobs, Purpose.SEARCH

    def _to_search(self) -> int | None:
        plan = self._plan
        only_sweeps = plan.each_case and plan.jobs is None and not plan.stop
        if self.used_up or self.stopped_because or only_sweeps:
            return 0
        return None if plan.jobs is None else max(plan.jobs - self._searched, 0)

    def _ask(self, wanted: int, longest: float | None) -> Jobs:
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
