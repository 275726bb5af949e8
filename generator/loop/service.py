"""Keeping a loop alive in real time, for `kotree run`, `kotree daemon` and `run_loop`."""

import logging
import math
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import Any

from generator.engine import StudyEngine
from generator.fleet import FleetError, ManagedFleet
from generator.loop.loop import Loop, Tick
from generator.loop.plan import Plan
from generator.store import controls
from generator.store.database import StoreError
from generator.store.writer import NO_STORE, Store, StudyWriter
from specs import InputError

_MOST_INTERVALS, _LONGEST_WAIT = 30, 300
_BEAT_SECONDS = 60
# Long enough for a full replay, and for cron to revive a daemon that died.
_GRACE_SECONDS = 900
_log = logging.getLogger(__name__)


class Service:
    """Opens a store and a fleet, ticks a loop between them, and opens them again when needed.

    `open_store(create=...)` may create the study only the first time. The store is loaded into
    `engine` if one is given. Without `health`, a person is watching, and any error ends the run.
    Call `close` at the end.
    """

    def __init__(
        self,
        open_store: Callable[..., Store],
        open_fleet: Callable[[Any], ManagedFleet],
        plan: Plan,
        *,
        engine: StudyEngine | None = None,
        health: "Health | None" = None,
    ) -> None:
        self._open_store, self._open_fleet, self._plan = open_store, open_fleet, plan
        self._engine, self._health = engine, health
        self.store: Store = NO_STORE
        self.fleet: ManagedFleet | None = None
        self._loop: Loop | None = None
        self._resources = ExitStack()
        self._has_claimed = self.is_done = False

    def open(self) -> Loop:
        """The loop, which is made from the store unless it is open already."""
        if self._loop:
            return self._loop
        with ExitStack() as resources:
            store = self._claim()
            resources.callback(store.close)
            fleet = self._open_fleet(store)
            resources.callback(fleet.close)
            # Asked before the model is loaded, which may take long and then be for nothing.
            first_unused = fleet.first_unused_job()
            engine = store.load(self._engine)
            _skip_unknown_jobs(engine, first_unused)
            self._loop = Loop(engine, fleet, self._plan, store)
            self.store, self.fleet, self._resources = store, fleet, resources.pop_all()
        if store and self._health and not self._health.is_troubled:
            _log.info("running the study '%s', with %d jobs out", store.name, self._loop.in_flight)
        self._end_if_closed(self._loop)
        return self._loop

    def close(self) -> None:
        """Lets go of the fleet and the store. The next `step` opens them again."""
        self._loop, self.store, self.fleet = None, NO_STORE, None
        with suppress(OSError):
            self._resources.close()

    def run(
        self,
        wait: Callable[[], object],
        should_stop: Callable[[], bool] = lambda: False,
        on_tick: Callable[[Tick, Loop], None] = lambda tick, loop: None,
    ) -> None:
        """Ticks and waits in turn, until the plan is done or it should stop."""
        while not should_stop():
            self.step(lambda loop: on_tick(loop.tick(), loop))
            if self.is_done:
                break
            wait()
        self.finish()

    def wait(self, seconds: float) -> None:
        """Returns sooner if the fleet has news."""
        (self.fleet.wait if self.fleet else time.sleep)(seconds)

    def step(self, tick: Callable[[Loop], None]) -> None:
        """Calls `tick`, unless it is waiting out an outage. Raises what a retry cannot mend."""
        health = self._health
        if health and health.is_backing_off:
            return
        try:
            loop = self.open()
            self._end_if_closed(loop)
            tick(loop)
            assert self.fleet
            self.fleet.clean_up(for_good=loop.remaining == 0)
            if health:
                health.report(loop, self.store)
            self.is_done = loop.remaining == 0
        except Exception as error:
            if not (health and self._retries):
                raise
            if isinstance(error, StoreError):
                self.close()
            elif not isinstance(error, FleetError):
                health.die(str(error), self.store)
                raise
            elif self._loop:
                # The tick may have learned results before the fleet failed it.
                self.store.finish(self._loop.engine, snapshot=False)
            health.fail(str(error), self.store)

    def finish(self) -> None:
        """Saves what spares the next start, and other commands, a replay."""
        if self._loop:
            self.store.finish(self._loop.engine, snapshot=self._retries)

    @property
    def _retries(self) -> bool:
        return self._health is not None and self._health.interval is not None

    def _end_if_closed(self, loop: Loop) -> None:
        if self.store and not loop.schedule.has_ended and controls.is_closed(self.store):
            loop.end()
            _log.info(
                "the study '%s' is closed, so it makes no more jobs; %d are still out",
                self.store.name,
                loop.in_flight,
            )

    def _claim(self) -> Store:
        try:
            store = self._open_store(create=not self._has_claimed)
        except InputError as error:
            if not self._has_claimed:
                raise
            # Its disk may come back, and PostgreSQL may hold a lost connection's lock for a while.
            raise StoreError(str(error)) from error
        self._has_claimed = True
        return store


class Health:
    """How an unattended loop is doing: said once in the log, and stored for `status --check`.

    `interval` is the time between ticks in seconds. With None there is one go, and no second try.
    `why_unsent(waiting)` says why the jobs that wait do not leave, if they do not.
    """

    def __init__(
        self,
        interval: float | None,
        why_unsent: Callable[[int], str | None] = lambda waiting: None,
    ) -> None:
        self.interval, self._why_unsent = interval, why_unsent
        self._unsent: str | None = None
        self._looked_at = -math.inf
        self._said: set[str] = set()
        self._wait, self._retry_at = 0.0, -math.inf
        self._beaten_at = -math.inf
        self._stored_trouble: str | None = None
        self._assessment: dict[str, Any] | None = None

    @property
    def is_troubled(self) -> bool:
        return bool(self._said)

    @property
    def is_backing_off(self) -> bool:
        return time.monotonic() < self._retry_at

    def report(self, loop: Loop, store: Store) -> None:
        """Called after a tick that went through."""
        is_done = loop.remaining == 0
        if store and (
            is_done or self._unsent or time.monotonic() >= self._looked_at + _BEAT_SECONDS
        ):
            self._watch_queue(0 if is_done else loop.supply.queue.jobs, store)
        if loop.canaries_died:
            self._complain("no canary gave a readable result; fix the cause and restart", store)
        else:
            if self._said:
                _log.info("working again")
            self._said, self._wait = set(), 0.0
            self._assessment = asdict(loop.supply.assessment) if loop.supply.assessment else None
            if is_done:
                store.set_controls(heartbeat_due=None, trouble=None, assessment=self._assessment)
            else:
                self._beat(store, None)
        if is_done and not loop.schedule.has_ended:
            _log.info("every job is done")

    def fail(self, trouble: str, store: Store) -> None:
        """Notes an outage, and puts off the next try."""
        interval = self.interval or 0
        self._wait = min(2 * self._wait or interval / 2, _MOST_INTERVALS * interval, _LONGEST_WAIT)
        self._retry_at = time.monotonic() + self._wait
        self._complain(trouble, store, "; trying again, less and less often")

    def die(self, cause: str, store: Store) -> None:
        with suppress(StoreError):
            self._beat(store, f"it stopped, since {cause}")

    def _watch_queue(self, waiting: int, store: StudyWriter) -> None:
        problem, now = self._why_unsent(waiting), time.monotonic()
        if bool(problem) == bool(self._unsent) and now < self._looked_at + _BEAT_SECONDS:
            return
        if problem != controls.why_unsent(store):
            controls.set_why_unsent(store, problem)
        if problem and not self._unsent:
            _log.warning("jobs stay unsent: %s", problem)
        elif self._unsent and not problem:
            _log.info("jobs are no longer stuck in the queue")
        self._unsent, self._looked_at = problem, now

    def _complain(self, trouble: str, store: Store, advice: str = "") -> None:
        # Counts and ids vary from one try to the next.
        if (kind := re.sub(r"\d+", "", trouble)) not in self._said:
            self._said.add(kind)
            _log.error("%s%s", trouble, advice)
        with suppress(StoreError):
            self._beat(store, trouble)

    def _beat(self, store: Store, trouble: str | None) -> None:
        """Says that the loop lives, and by when it will say so again."""
        now = time.monotonic()
        if store and (trouble != self._stored_trouble or now >= self._beaten_at + _BEAT_SECONDS):
            due = self.interval and time.time() + 2 * self.interval + _GRACE_SECONDS
            store.set_controls(heartbeat_due=due, trouble=trouble, assessment=self._assessment)
            self._beaten_at, self._stored_trouble = now, trouble


def _skip_unknown_jobs(engine: StudyEngine, first_unused: int) -> None:
    jobs = engine.model.jobs
    if first_unused > jobs.next_id:
        _log.warning(
            "the project has jobs %d to %d, which our database lacks, so it must be an older "
            "copy; their outputs are archived but not learned",
            jobs.next_id,
            first_unused - 1,
        )
        jobs.next_id = first_unused
