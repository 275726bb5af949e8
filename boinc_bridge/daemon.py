"""The loop beside a BOINC server, on a timer, until it is told to stop."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from boinc_bridge.doctor import Severity, examine
from boinc_bridge.fleet import BoincFleet
from boinc_bridge.names import Names
from boinc_bridge.options import Options
from boinc_bridge.project import Project
from boinc_bridge.submission import Submitter
from generator import FleetError, Jobs, Ledger, Loop, Plan, State, StoreError, Tick
from specs import InputError, Spec

_STOP_POLL_SECONDS = 0.2
# After a tick that moved this many jobs, more are likely waiting.
_BACKLOG = 1000
_REASONS_LOGGED = 3
_log = logging.getLogger(__name__)


def preflight(spec: Spec, project: Project, options: Options) -> None:
    """Refuses a set-up that cannot work or would do harm, and logs what else is amiss."""
    for finding in examine(spec, project, options):
        if finding.severity == Severity.FATAL:
            raise InputError(f"{finding.problem}\nfix: {finding.fix}")
        _log.warning("%s; %s", finding.problem, finding.fix)


def dry_run(spec: Spec, project: Project, options: Options, jobs: Jobs) -> str:
    """What would be run to create these jobs. Nothing is written anywhere."""
    names = Names(options.name_prefix or spec.application, "TOKEN")
    return Submitter(spec, project, options, names).rehearse(jobs)


class Daemon:
    """`claim` opens the study's ledger, at the start and again whenever our database was lost."""

    def __init__(
        self, claim: Callable[[], Ledger], project: Project, options: Options, plan: Plan
    ) -> None:
        self._claim, self._project, self._options, self._plan = claim, project, options, plan
        self._resources = ExitStack()
        self._loop: Loop | None = None
        self._trouble = ""
        self._crash: BaseException | None = None

    def run(self, stop: threading.Event, interval: float) -> None:
        """Ticks until `stop` is set, the project is stopped, or the plan is done."""
        scheduler = BackgroundScheduler(timezone=UTC)
        scheduler.add_job(
            self._scheduled,
            "interval",
            args=[stop],
            seconds=interval,
            next_run_time=datetime.now(UTC),
            coalesce=True,
            misfire_grace_time=None,
        )
        try:
            self._open()
            scheduler.start()
            while not stop.wait(_STOP_POLL_SECONDS):
                if self._project.stopped:
                    _log.info("the project is stopped")
                    stop.set()
            scheduler.shutdown()
        finally:
            self._close()
        if self._crash:
            raise self._crash
        _log.info("stopped")

    def run_once(self) -> None:
        try:
            self._work(threading.Event())
        finally:
            self._close()

    def _scheduled(self, stop: threading.Event) -> None:
        try:
            self._work(stop)
        except (FleetError, StoreError) as error:
            self._report_trouble(f"{error}; trying again at every tick")
            if isinstance(error, StoreError):
                self._close()
        except Exception as error:  # noqa: BLE001 (the scheduler would log it and carry on)
            self._crash = error
            stop.set()

    def _work(self, stop: threading.Event) -> None:
        """Ticks until there is no backlog."""
        loop = self._loop or self._open()
        while not stop.is_set() and not self._project.stopped:
            tick = loop.tick()
            _log_tick(tick, loop)
            if loop.canaries_died:
                self._report_trouble("no canary gave a readable result; fix the cause and restart")
            elif self._trouble:
                _log.info("working again")
                self._trouble = ""
            if loop.remaining == 0:
                _log.info("every job is done")
                stop.set()
            if max(len(tick.outcomes), tick.submitted) < _BACKLOG:
                return

    def _open(self) -> Loop:
        with ExitStack() as resources:
            ledger = resources.enter_context(self._claim())
            fleet = BoincFleet(ledger.spec, self._project, self._options, self._names(ledger))
            resources.callback(fleet.close)
            self._loop = Loop(ledger.load(), fleet, self._plan, ledger)
            self._resources = resources.pop_all()
        _log.info("running the study '%s', with %d jobs out", ledger.name, self._loop.open_jobs)
        return self._loop

    def _close(self) -> None:
        self._loop = None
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

    def _report_trouble(self, message: str) -> None:
        if message != self._trouble:
            _log.error("%s", message)
        self._trouble = message


def _log_tick(tick: Tick, loop: Loop) -> None:
    if not len(tick.outcomes) and not tick.submitted:
        return
    states = Counter(State(state).name.lower().replace("_", " ") for state in tick.outcomes.states)
    counts = "".join(f"{count} {state}, " for state, count in states.most_common())
    assessment = loop.supply.assessment
    sizing = f", CPU_t {assessment.cpu_t / 3600:.3g} hours" if assessment else ""
    _log.info("%s%d submitted, %d out%s", counts, tick.submitted, loop.open_jobs, sizing)
    for reason, count in Counter(filter(None, tick.outcomes.reasons)).most_common(_REASONS_LOGGED):
        _log.warning("%d of those: %s", count, reason)
