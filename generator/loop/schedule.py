"""Which jobs come next in a plan: the search until it stops, and then a sweep over the cases."""

import logging
import math

import numpy as np

from generator.batches import Jobs, Outcomes, Purpose, State
from generator.engine import StudyEngine
from generator.loop.plan import Plan, Stop
from generator.store.writer import StudyWriter
from specs import InputError
from specs.arrays import Bools, Floats

_log = logging.getLogger(__name__)


class Schedule:
    """The search proper, and then the sweep over all cases if the plan has one."""

    def __init__(self, engine: StudyEngine, plan: Plan) -> None:
        if plan.each_case and not engine.spec.cases:
            raise InputError("--each-case needs a spec with @cases")
        self._engine, self._plan = engine, plan
        self._stopper = Stopper(plan.stop, engine)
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
        to_search, cases = self._to_search(), len(self._engine.spec.cases or ())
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

    def resume(self, store: StudyWriter, fleet: str, now: float) -> None:
        plan = self._plan
        self._started = store.first_job_time(fleet)
        if plan.jobs:
            self._searched = store.count(fleet, Purpose.SEARCH)
        if plan.stop.cpu_hours is not None:
            self._stopper.spend(*store.cpu_seconds())
        self.check_stop(now)
        if plan.each_case and self._to_search() == 0:
            self._sweep = Sweep.resumed(self._engine, store, fleet)

    def set_clock(self, now: float) -> None:
        plan, clock = self._plan, self._engine.model.clock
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
            self._sweep = Sweep.at_best(self._engine)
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
        jobs = self._engine.ask(wanted, longest)
        if wanted:
            holding_back = self._engine.proposer.held_back > 0
            if holding_back and not self._holding_back:
                _log.warning(
                    "jobs over %.3g flops time out, so the search is kept from some regions",
                    longest,
                )
            self._holding_back = holding_back
            self.held_back += self._engine.proposer.held_back
        return jobs


class Stopper:
    """Says when a `Stop` is met."""

    def __init__(self, stop: Stop, engine: StudyEngine) -> None:
        self._stop, self._engine = stop, engine
        self._cpu_hours, self._jobs = 0.0, 0

    def spend(self, cpu_seconds: float, jobs: int) -> None:
        self._cpu_hours += cpu_seconds / 3600
        self._jobs += jobs

    def reason(self, now: float) -> str | None:
        stop, engine = self._stop, self._engine
        if stop.time is not None and now >= stop.time:
            return "the time is up"
        if stop.cpu_hours is not None and self._cpu_hours >= stop.cpu_hours:
            return f"{stop.cpu_hours:g} CPU hours are spent"
        if stop.patience is not None and engine.model.incumbent.age >= stop.patience:
            return f"{stop.patience:,} results in a row brought no progress"
        if stop.goal is not None and engine.has_reached(stop.goal):
            return f"the goal has reached {stop.goal:g}"
        return None

    def affordable(self, open_jobs: int) -> float:
        """How many more jobs the CPU budget allows, counting those that are out."""
        if self._stop.cpu_hours is None:
            return math.inf
        if self._cpu_hours:
            job_hours = self._cpu_hours / self._jobs
        else:
            spec = self._engine.spec
            middle = spec.space.from_unit(np.full((1, len(spec.space)), 0.5))
            job_hours = self._engine.model.lengths(middle)[0][0] / spec.reference_speed / 3600
        return max(math.ceil((self._stop.cpu_hours - self._cpu_hours) / job_hours) - open_jobs, 0)


class Sweep:
    """Runs every case once at one setting. A lost job goes out again, and a failed one does not."""

    def __init__(self, engine: StudyEngine, params: Floats) -> None:
        self._engine, self._params = engine, params
        cases = np.arange(len(engine.spec.cases or ()))
        legal = engine.model.goal.illegality(np.tile(params, (len(cases), 1)), cases) == 0
        if not legal.all():
            _log.warning(
                "skipping %d cases at which the best settings break a constraint", (~legal).sum()
            )
        self._waiting: list[int] = cases[legal].tolist()
        self._out: dict[int, int] = {}

    @classmethod
    def at_best(cls, engine: StudyEngine) -> "Sweep":
        return cls(engine, engine.spec.space.row(engine.best().params))

    @classmethod
    def resumed(cls, engine: StudyEngine, store: StudyWriter, fleet: str) -> "Sweep | None":
        """The sweep that the fleet's latest jobs belong to, at the settings it began with."""
        begun = store.latest_sweep(fleet, *State)
        if not len(begun):
            return None
        sweep = cls(engine, begun.params[0])
        covered = store.latest_sweep(fleet, *(set(State) - {State.ABANDONED}))
        covered = covered[~np.isin(covered.ids, store.withdrawn(covered.ids))]
        sweep._waiting = np.setdiff1d(sweep._waiting, covered.cases).tolist()
        sweep._track(store.latest_sweep(fleet, State.OPEN))
        return sweep

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def take(self, most: int) -> Jobs:
        cases, self._waiting = self._waiting[:most], self._waiting[most:]
        jobs = self._engine.assign(np.tile(self._params, (len(cases), 1)), cases)
        self._track(jobs)
        return jobs

    def settle(self, outcomes: Outcomes, ignored: Bools) -> None:
        lost = ignored | (outcomes.states == State.ABANDONED)
        for job, is_lost in zip(outcomes.ids.tolist(), lost.tolist(), strict=True):
            case = self._out.pop(job, None)
            if case is not None and is_lost:
                self._waiting.append(case)

    def _track(self, jobs: Jobs) -> None:
        self._out.update(zip(jobs.ids.tolist(), jobs.cases.tolist(), strict=True))
