"""Where a loop's jobs come from: checks, given settings, repeats, the search and the sweep."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from generator import given
from generator.batches import Jobs, Outcomes, Purpose, Settings, State
from generator.engine import StudyEngine
from generator.given import SettingQueue
from generator.loop.plan import Plan
from generator.loop.stopping import Stopper
from generator.loop.trust import Trust
from generator.store import requests
from generator.store.writer import Store, StudyWriter
from specs import InputError
from specs.arrays import Bools, Floats, Ints

# So many requested jobs may be out however full the queue is. Any more wait for room.
_REQUESTS_AT_ONCE = 100
_JOBS_PER_DEFAULT = 4  # the default setting gets at most one in so many of a plan's jobs
# Where jobs are bundled, confirmations' own units may cost this share, beyond the first few.
_CONFIRMING_OVERHEAD, _FIRST_CONFIRMING_UNITS = 0.02, 6
_log = logging.getLogger(__name__)


class Room(NamedTuple):
    """How many jobs a source may make now."""

    wanted: int  # that would fill the fleet's queue, within what is allowed
    allowed: float  # by the guards
    open_jobs: int
    longest: float | None  # in flops
    unit_cost: float = 0  # a bundle's overhead on a host, counted in jobs


class NewJobs(NamedTuple):
    jobs: Jobs
    originals: Ints | None = None  # the jobs that checks repeat
    requests: Ints | None = None  # the numbers of the stored requests that they serve


class JobSource(ABC):
    """Makes the jobs of one purpose. At each tick, the sources are asked in order of urgency."""

    purpose: Purpose

    @property
    def to_make(self) -> int | None:
        """How many jobs it will still add to the plan, or None if it has no end."""
        return 0

    @property
    def awaited(self) -> Collection[int]:
        """Its jobs that must not be withdrawn."""
        return ()

    @abstractmethod
    def take(self, room: Room) -> NewJobs | None:
        """Its next jobs, which the engine has taken on."""

    def resume(self, store: StudyWriter, fleet: str) -> None:
        """Reads how far it has come: at the start, and whenever other results count."""
        return

    def settle(self, outcomes: Outcomes, ignored: Bools) -> None:
        """Sees every outcome, its own or not."""
        return


class Checks(JobSource):
    """Repeats of held results. They go out however full the queue is, since the search waits."""

    purpose = Purpose.CHECK

    def __init__(self, engine: StudyEngine, trust: Trust) -> None:
        self._model, self._trust = engine.model, trust

    @property
    def awaited(self) -> Collection[int]:
        return self._trust.checks_out

    def take(self, room: Room) -> NewJobs | None:
        checks = self._trust.checks(int(min(room.allowed, self._model.jobs.open + 1)))
        return NewJobs(*checks) if checks else None


class Search(JobSource):
    """The policy's jobs, until the plan's total is made or one of its stops is met."""

    purpose = Purpose.SEARCH

    def __init__(self, engine: StudyEngine, plan: Plan) -> None:
        self._engine, self._plan = engine, plan
        self.stopper = Stopper(plan.stop, engine)
        self.made = 0  # toward the plan's total
        self.is_closed = plan.each_case and plan.jobs is None and not plan.stop
        self.held_back = 0  # jobs that were moved because they would have been too long
        self._ran_dry = self._holding_back = False

    @property
    def to_make(self) -> int | None:
        if self._ran_dry or self.is_closed or self.stopper.stopped_because:
            return 0
        return None if self._plan.jobs is None else max(self._plan.jobs - self.made, 0)

    @property
    def used_up(self) -> bool:
        """Whether it ended because every setting has run."""
        return self._ran_dry and self._engine.objective.used_up

    def left(self, room: Room) -> float:
        """How many more jobs the plan's total and its CPU budget allow."""
        left = math.inf if self.to_make is None else self.to_make
        return min(left, self.stopper.affordable(room.open_jobs))

    def within_budget(self, room: Room) -> int:
        return int(min(room.wanted, self.left(room)))

    def take(self, room: Room) -> NewJobs | None:
        engine = self._engine
        if not (wanted := self.within_budget(room)):
            return None
        jobs = engine.search(wanted, room.longest)
        self.made += len(jobs)
        self._ran_dry = len(jobs) < wanted
        holding_back = engine.objective.held_back > 0
        if holding_back and not self._holding_back:
            _log.warning(
                "jobs over %.3g flops time out, so the search is kept from some regions",
                room.longest,
            )
        self._holding_back = holding_back
        self.held_back += engine.objective.held_back
        return NewJobs(jobs)

    def resume(self, store: StudyWriter, fleet: str) -> None:
        self._ran_dry = False
        if self._plan.jobs:
            self.made = store.count_searched(fleet)
        self.stopper.resume(store)

    def settle(self, outcomes: Outcomes, ignored: Bools) -> None:
        self.stopper.spend(outcomes)
        self._ran_dry = False  # a lost job frees its point, and a repeat may show noise


class Confirmations(JobSource):
    """Fresh runs of the settings that may be the best. The search pays for these jobs."""

    purpose = Purpose.CONFIRM

    def __init__(self, engine: StudyEngine, plan: Plan, search: Search) -> None:
        self._engine, self._goal, self._search = engine, plan.stop.goal, search
        self._spare_units = float(_FIRST_CONFIRMING_UNITS)

    @property
    def awaited(self) -> Collection[int]:
        return self._engine.objective.confirming.tolist() if self._search.to_make != 0 else ()

    def take(self, room: Room) -> NewJobs | None:
        most, left = self._search.within_budget(room), self._search.left(room)
        per_unit = len(self._engine.spec.cases or [None])
        if room.unit_cost:
            # Repeats cannot share a unit, and each unit costs a host the time of many jobs.
            earned = _CONFIRMING_OVERHEAD * most / room.unit_cost
            self._spare_units = min(self._spare_units, _FIRST_CONFIRMING_UNITS) + earned
            most = min(most, int(self._spare_units) * per_unit)
        if not (jobs := self._engine.confirm(most, room.longest, left, self._goal)):
            return None
        self._spare_units = max(self._spare_units - math.ceil(len(jobs) / per_unit), 0)
        self._search.made += len(jobs)
        return NewJobs(jobs)


class Promotions(JobSource):
    """Settings that have run at one fidelity, at another. The search pays for these jobs."""

    purpose = Purpose.PROMOTE

    def __init__(self, engine: StudyEngine, search: Search) -> None:
        self._engine, self._search = engine, search

    def take(self, room: Room) -> NewJobs | None:
        if not (jobs := self._engine.promote(self._search.within_budget(room), room.longest)):
            return None
        self._search.made += len(jobs)
        return NewJobs(jobs)


class _Listed(JobSource):
    """Runs each setting of a queue once. A lost job goes out again, and a failed one does not."""

    def __init__(self, engine: StudyEngine, queue: SettingQueue) -> None:
        self._engine, self._queue = engine, queue
        self.out: dict[int, Settings] = {}  # one row each, by job

    def settle(self, outcomes: Outcomes, ignored: Bools) -> None:
        if not self.out:
            return
        is_lost = ignored | (outcomes.states == State.ABANDONED)
        ended = zip(outcomes.ids.tolist(), is_lost.tolist(), strict=True)
        own = [(self.out.pop(job), lost) for job, lost in ended if job in self.out]
        if again := [setting for setting, lost in own if lost]:
            self._queue.add(Settings.join(again))

    def _make(self, settings: Settings) -> Jobs:
        jobs = self._engine.assign(settings.params, settings.cases)
        self._track(jobs.ids, settings)
        return jobs

    def _track(self, ids: Ints, settings: Settings) -> None:
        self.out |= {job: settings[row : row + 1] for row, job in enumerate(ids.tolist())}

    def _resume_from(self, every: Settings, done: Jobs, out: Jobs) -> None:
        """Queues the cases in `every` that are not `done`. `done` includes the jobs `out`."""
        self._queue.settings, self.out = every[~np.isin(every.cases, done.cases)], {}
        self._track(out.ids, Settings.of(out.params, out.cases))


class Requests(_Listed):
    """What `kotree try` and `Study.enqueue` ask for. They come on top of the plan's total."""

    purpose = Purpose.TRY

    def __init__(self, engine: StudyEngine, store: Store, fleet: str) -> None:
        queue = SettingQueue(Settings.none(engine.spec.space)) if store else engine.enqueued
        super().__init__(engine, queue)
        self._store, self._fleet = store, fleet
        self._next_number = 0

    @property
    def to_make(self) -> int:
        return len(self._queue)

    @property
    def awaited(self) -> Collection[int]:
        return self.out.keys()

    def take(self, room: Room) -> NewJobs | None:
        self.read()
        most = min(max(room.wanted, _REQUESTS_AT_ONCE - len(self.out)), room.allowed)
        if not (settings := self._queue.take(int(most))):
            return None
        jobs = replace(self._make(settings), urgent=np.ones(len(settings), dtype=bool))
        return NewJobs(jobs, requests=settings.requests)

    def resume(self, store: StudyWriter, fleet: str) -> None:
        self._queue.take(len(self._queue))
        self.out, self._next_number = {}, 0
        self.read()

    def read(self) -> None:
        """Takes up what has been requested since the last look."""
        if not (store := self._store):
            return
        if enqueued := self._engine.enqueued:
            requests.add_missing(store, enqueued.settings)
            enqueued.take(len(enqueued))
        found, self._next_number = requests.unfinished(store, self._fleet, self._next_number)
        if not found:
            return
        settings = self._still_possible(store, found)
        job_of = {request.number: request.job for request in found if request.job is not None}
        is_out = np.isin(settings.requests, list(job_of))
        out = settings[is_out]
        self._track(np.array([job_of[number] for number in out.requests.tolist()]), out)
        self._queue.add(settings[~is_out])

    def _still_possible(self, store: StudyWriter, found: list[requests.Request]) -> Settings:
        """Passes over those that an edit of the spec has ruled out."""
        spec, goal = self._engine.spec, self._engine.model.goal
        numbers = np.array([request.number for request in found])
        try:
            params = given.runnable(
                spec, given.named_values(spec.space, [request.setting for request in found])
            )
        except InputError as error:
            if len(found) > 1:
                halves = found[: len(found) // 2], found[len(found) // 2 :]
                return Settings.join([self._still_possible(store, half) for half in halves])
            _log.warning("a requested setting is passed over: %s", error)
            possible = Settings.none(spec.space)
        else:
            settings = Settings(params, np.array([request.case for request in found]), numbers)
            possible = given.without_illegal(goal, settings, "a requested setting")
        if len(possible) < len(found):
            requests.pass_over(store, np.setdiff1d(numbers, possible.requests).tolist())
        return possible


class Defaults(_Listed):
    """The spec's default setting, once on each sample case. The search pays for these jobs."""

    purpose = Purpose.DEFAULT

    def __init__(self, engine: StudyEngine, plan: Plan, search: Search) -> None:
        super().__init__(engine, engine.defaults)
        self._search, self._every = search, engine.default_settings
        share = len(self._every) if plan.jobs is None else max(plan.jobs // _JOBS_PER_DEFAULT, 1)
        self._beyond_share = max(len(self._every) - share, 0)

    @property
    def awaited(self) -> Collection[int]:
        return self.out.keys() if self._search.to_make != 0 else ()

    def take(self, room: Room) -> NewJobs | None:
        due = len(self._queue) - self._beyond_share
        if due <= 0 or not (count := min(due, self._search.within_budget(room))):
            return None
        self._search.made += count
        return NewJobs(self._make(self._queue.take(count)))

    def resume(self, store: StudyWriter, fleet: str) -> None:
        if self._every:
            self._resume_from(self._every, *store.default_jobs(self._every.params[0], fleet))


class Sweep(_Listed):
    """Every case at the best setting, once the search has ended and all its jobs are back."""

    purpose = Purpose.EACH_CASE

    def __init__(self, engine: StudyEngine, search: Search) -> None:
        if not engine.spec.cases:
            raise InputError("--each-case needs a spec with @cases")
        super().__init__(engine, SettingQueue(Settings.none(engine.spec.space)))
        self._search, self._cases = search, np.arange(len(engine.spec.cases))
        self.has_begun = False

    @property
    def to_make(self) -> int:
        return len(self._queue if self.has_begun else self._cases)

    def take(self, room: Room) -> NewJobs | None:
        if not self.has_begun and self._search.to_make == 0 and not room.open_jobs:
            best = self._engine.spec.space.row(self._engine.best().params)
            self._queue.add(self._begin(self._engine.spec.as_run(best[None])))
        if not (settings := self._queue.take(room.wanted)):
            return None
        self._engine.objective.adopt_sweep(jobs := self._make(settings))
        return NewJobs(jobs)

    def settle(self, outcomes: Outcomes, ignored: Bools) -> None:
        was_running = bool(self.out)
        super().settle(outcomes, ignored)
        if was_running and not self.out and not self._queue:
            _log.info("every case has run at the best settings; kotree best has the summary")

    def resume(self, store: StudyWriter, fleet: str) -> None:
        """Takes up the sweep that the fleet's latest jobs belong to, at the setting it had."""
        if self._search.to_make == 0 and (begun := store.latest_sweep(fleet, *State)):
            done = store.latest_sweep(fleet, *(set(State) - {State.ABANDONED}))
            done = done[~np.isin(done.ids, store.withdrawn(done.ids))]
            out = store.latest_sweep(fleet, State.OPEN)
            self._resume_from(self._begin(begun.params[:1]), done, out)

    def _begin(self, params: Floats) -> Settings:
        self.has_begun = self._search.is_closed = True
        every = Settings.on_cases(params, self._cases)
        return given.without_illegal(self._engine.model.goal, every, "the best setting")
