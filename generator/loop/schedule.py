"""A plan's sources of jobs, in order of urgency, and how far the plan has come."""

import numpy as np

from generator.batches import Outcomes
from generator.engine import StudyEngine
from generator.loop.plan import Plan
from generator.loop.sources import (
    Checks,
    Confirmations,
    Defaults,
    JobSource,
    Promotions,
    Requests,
    Search,
    Sweep,
)
from generator.loop.stopping import BrokenSetUp
from generator.loop.trust import Trust
from generator.store.writer import Store, StudyWriter
from specs.arrays import Bools, Ints


class Schedule:
    """Holds the sources, and answers for all of them together."""

    def __init__(
        self, engine: StudyEngine, plan: Plan, trust: Trust, store: Store, fleet: str
    ) -> None:
        self._engine, self._plan, self._fleet = engine, plan, fleet
        self.search = search = Search(engine, plan)
        self.requests = Requests(engine, store, fleet)
        self._given = self.requests, Defaults(engine, plan, search)
        self._sweep = Sweep(engine, search) if plan.each_case else None
        self._sources: list[JobSource] = [Checks(engine, trust), *self._given]
        self._sources += Confirmations(engine, plan, search), Promotions(engine, search), search
        if self._sweep:
            self._sources.append(self._sweep)
        self._set_up = BrokenSetUp(engine.spec) if plan.give_up else None
        self._started: float | None = None
        self.has_ended = False  # by hand; only checks of held results still go out

    @property
    def sources(self) -> list[JobSource]:
        """Those that may make jobs now."""
        if self.has_ended:
            return self._sources[:1]
        return [self.requests] if self.gave_up_because else self._sources

    @property
    def to_make(self) -> int | None:
        """How many jobs are still to be made, or None if the plan has no end."""
        counts = [source.to_make for source in self.sources]
        return None if None in counts else sum(filter(None, counts))

    @property
    def is_sweeping(self) -> bool:
        return self._sweep is not None and self._sweep.has_begun

    @property
    def counts_jobs(self) -> bool:
        return self.search.to_make is not None and not self.is_sweeping

    @property
    def stopped_because(self) -> str | None:
        return self.search.stopper.stopped_because

    @property
    def has_stopped(self) -> bool:
        return self.stopped_because is not None and not self.is_sweeping

    @property
    def held_back(self) -> int:
        return self.search.held_back

    @property
    def gave_up_because(self) -> str | None:
        """Why the set-up must be broken, if the plan asks for that. A late success undoes it."""
        return self._set_up.verdict if self._set_up else None

    def withdrawable(self, ids: Ints) -> Ints:
        sources = self.sources if self.has_ended else self._sources
        return ids[~np.isin(ids, [job for source in sources for job in source.awaited])]

    def resume(self, store: StudyWriter, now: float) -> None:
        """Called at the start, and whenever the results that count have changed."""
        self._started = store.first_job_time(self._fleet)
        for source in self._sources:
            source.resume(store, self._fleet)
            if source is self.search:
                # Whether the search has ended matters to the sources after it.
                self.search.stopper.check(now)
        if self._set_up:
            self._set_up.resume(store)

    def set_clock(self, now: float) -> None:
        plan, clock = self._plan, self._engine.model.clock
        self._started = now if self._started is None else min(self._started, now)
        clock.seconds = now - self._started
        shares = ((clock.seconds, plan.seconds), (self.search.made, plan.jobs))
        clock.share = max((done / whole for done, whole in shares if whole), default=None)

    def learn(self, outcomes: Outcomes, ignored: Bools) -> None:
        if self._set_up:
            given = [job for source in self._given for job in source.out]
            self._set_up.watch(outcomes[~ignored], given)
        for source in self._sources:
            source.settle(outcomes, ignored)
