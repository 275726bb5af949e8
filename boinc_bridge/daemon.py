"""The loop beside a BOINC server, on a timer, until it is told to stop."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from boinc_bridge.fleet import BoincFleet
from boinc_bridge.health import Health
from boinc_bridge.names import Names
from boinc_bridge.options import Options
from boinc_bridge.preflight import preflight
from boinc_bridge.project import Project
from boinc_bridge.workspace import has_run_in
from generator import FleetError, State
from generator.engine import StudyEngine
from generator.loop import Loop, Tick
from generator.plan import Plan
from generator.store.database import StoreError
from generator.store.ledger import Ledger
from specs import InputError, Spec

_STOP_POLL_SECONDS = 0.2
_CLOCK_STEP_SECONDS = 30
# After a tick that moved this many jobs, more are likely waiting.
_BACKLOG = 1000
_REASONS_LOGGED = 3
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Run:
    """All that is made anew from the store."""

    ledger: Ledger
    study: StudyEngine
    fleet: BoincFleet
    loop: Loop


class Daemon:
    """`claim(create=...)` opens the ledger, at the start and whenever our database was lost."""

    def __init__(
        self,
        spec: Spec,
        claim: Callable[..., Ledger],
        project: Project,
        options: Options,
        plan: Plan,
    ) -> None:
        self._spec, self._has_opened = spec, False
        self._claim, self._project, self._options, self._plan = claim, project, options, plan
        self._resources = ExitStack()
        self._run: _Run | None = None
        self._health = Health(interval=None)
        self._clock_stepped = threading.Event()
        self._crash: BaseException | None = None

    def run(self, stop: threading.Event, interval: float) -> None:
        """Ticks until `stop` is set, the project is stopped, or the plan is done."""
        self._health = Health(interval)
        scheduler = BackgroundScheduler(timezone=UTC)
        ticking = scheduler.add_job(
            self._scheduled,
            "interval",
            args=[stop],
            seconds=interval,
            next_run_time=datetime.now(UTC),
            coalesce=True,
            misfire_grace_time=None,
        )
        try:
            self._start()
            scheduler.start()
            self._wait(stop, lambda: ticking.modify(next_run_time=datetime.now(UTC)))
            scheduler.shutdown()
            if self._crash:
                raise self._crash
            if self._run:
                self._run.ledger.snapshot_if_behind(self._run.study)
        finally:
            self._close()
        _log.info("stopped")

    def run_once(self) -> None:
        try:
            self._work(threading.Event())
        finally:
            self._close()

    @property
    def _ledger(self) -> Ledger | None:
        return self._run.ledger if self._run else None

    def _start(self) -> None:
        """In a new set-up, a database out of reach is a mistake. Later it is an outage."""
        try:
            self._open()
        except (FleetError, StoreError) as error:
            if not has_run_in(self._project):
                raise
            self._health.fail(str(error), None)

    def _wait(self, stop: threading.Event, tick_now: Callable[[], object]) -> None:
        offset = time.time() - time.monotonic()
        while not stop.wait(_STOP_POLL_SECONDS):
            if self._project.stopped:
                _log.info("the project is stopped")
                stop.set()
            step = time.time() - time.monotonic() - offset
            offset += step
            if abs(step) > _CLOCK_STEP_SECONDS:
                _log.warning("the clock moved by %+.0f seconds; measuring the fleet afresh", step)
                self._clock_stepped.set()
                # The timer follows the wall clock, and would sit out the whole of a step back.
                tick_now()

    def _scheduled(self, stop: threading.Event) -> None:
        if self._health.is_backing_off:
            return
        if self._clock_stepped.is_set():
            self._clock_stepped.clear()
            self._close()
        try:
            self._work(stop)
        except StoreError as error:
            self._close()
            self._health.fail(str(error), None)
        except FleetError as error:
            self._health.fail(str(error), self._ledger)
        except Exception as error:  # noqa: BLE001 (the scheduler would log it and carry on)
            self._health.die(str(error), self._ledger)
            self._crash = error
            stop.set()

    def _work(self, stop: threading.Event) -> None:
        """Ticks until there is no backlog."""
        run = self._run or self._open()
        loop = run.loop
        while not stop.is_set() and not self._project.stopped:
            tick = loop.tick()
            _log_tick(tick, loop)
            done = loop.remaining == 0
            run.fleet.clean_up(for_good=done)
            if loop.canaries_died:
                message = "no canary gave a readable result; fix the cause and restart"
                self._health.complain(message, run.ledger)
            else:
                self._health.succeed(run.ledger, loop.supply.assessment, done=done)
            if done:
                _log.info("every job is done")
                stop.set()
            if max(len(tick.outcomes), tick.submitted) < _BACKLOG:
                return

    def _open(self) -> _Run:
        with ExitStack() as resources:
            ledger = resources.enter_context(self._claim_ledger())
            self._has_opened = True
            names = self._names(ledger)
            fleet = BoincFleet(ledger.spec, self._project, self._options, names, ledger.revisions)
            resources.callback(fleet.close)
            # Asked before the model is loaded, which may take long and then be for nothing.
            first_unused = fleet.first_unused_job()
            study = ledger.load()
            _skip_unknown_jobs(study, first_unused)
            self._run = _Run(ledger, study, fleet, Loop(study, fleet, self._plan, ledger))
            self._resources = resources.pop_all()
        if not self._health.is_troubled:
            jobs = self._run.loop.in_flight
            _log.info("running the study '%s', with %d jobs out", ledger.name, jobs)
        return self._run

    def _claim_ledger(self) -> Ledger:
        if not self._has_opened:
            preflight(self._spec, self._project, self._options)
            return self._claim(create=True)
        try:
            return self._claim(create=False)
        except InputError as error:
            # Its disk may come back, and PostgreSQL may hold a lost connection's lock for a while.
            raise StoreError(str(error)) from error

    def _close(self) -> None:
        self._run = None
        with suppress(OSError):
            self._resources.close()

    def _names(self, ledger: Ledger) -> Names:
        names = Names(
            self._options.name_prefix or ledger.name_prefix or ledger.spec.application, ledger.token
        )
        if names.prefix != ledger.name_prefix:
            if ledger.name_prefix and ledger.count(BoincFleet.name, state=State.OPEN):
                raise InputError(
                    f"jobs named '{ledger.name_prefix}...' are still out, "
                    "so keep that --name-prefix"
                )
            ledger.set_name_prefix(names.prefix)
        return names


def _skip_unknown_jobs(study: StudyEngine, first_unused: int) -> None:
    if first_unused > study.next_id:
        _log.warning(
            "the project has jobs %d to %d, which our database lacks, so it must be an older "
            "copy; their outputs are archived but not learned",
            study.next_id,
            first_unused - 1,
        )
        study.skip_to(first_unused)


def _log_tick(tick: Tick, loop: Loop) -> None:
    if not len(tick.outcomes) and not tick.submitted:
        return
    states = Counter(State(state).name.lower().replace("_", " ") for state in tick.outcomes.states)
    counts = "".join(f"{count} {state}, " for state, count in states.most_common())
    held = len(loop.warden.gate.held)
    waiting = f", {held} held for checks" if held else ""
    assessment = loop.supply.assessment
    cpu_t = assessment.cpu_t if assessment else 0  # until hosts have asked for work
    sizing = f", CPU_t {cpu_t / 3600:.3g} hours" if cpu_t else ""
    _log.info("%s%d submitted, %d out%s%s", counts, tick.submitted, loop.in_flight, waiting, sizing)
    for reason, count in Counter(filter(None, tick.outcomes.reasons)).most_common(_REASONS_LOGGED):
        _log.warning("%d of those: %s", count, reason)
