"""Running a service on a timer, with a line in the log for each tick."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from generator.batches import State
from generator.loop.loop import Loop, Tick
from generator.loop.service import Service

_POLL_SECONDS = 0.2
_CLOCK_STEP_SECONDS = 30
# After a tick that moved this many jobs, more are likely waiting.
_BACKLOG = 1000
_REASONS_LOGGED = 3
_log = logging.getLogger(__name__)


class Timer:
    """Has a service tick every `interval` seconds, and at once while there is a backlog."""

    def __init__(self, service: Service, should_stop: Callable[[], bool]) -> None:
        self._service, self._should_stop = service, should_stop
        self._due, self._has_backlog = threading.Event(), False
        self._offset = time.time() - time.monotonic()

    def run(self, interval: float) -> None:
        scheduler = BackgroundScheduler(timezone=UTC)
        self._alarm = scheduler.add_job(
            self._due.set, "interval", seconds=interval, coalesce=True, misfire_grace_time=None
        )
        scheduler.start()
        try:
            self._service.run(self._wait, self._should_stop, self._on_tick)
        finally:
            scheduler.shutdown()

    def run_once(self) -> None:
        """Ticks until there is no backlog."""
        self._has_backlog = True
        self._service.run(
            lambda: None, lambda: not self._has_backlog or self._should_stop(), self._on_tick
        )

    def _wait(self) -> None:
        self._due.clear()
        self._follow_clock()
        if not self._has_backlog:
            while not self._should_stop() and not self._due.wait(_POLL_SECONDS):
                self._follow_clock()
        self._has_backlog = False

    def _follow_clock(self) -> None:
        step = time.time() - time.monotonic() - self._offset
        self._offset += step
        if abs(step) > _CLOCK_STEP_SECONDS:
            _log.warning("the clock moved by %+.0f seconds; measuring the fleet afresh", step)
            self._service.close()
            # The alarm follows the wall clock, and would sit out the whole of a step back.
            self._alarm.modify(next_run_time=datetime.now(UTC))

    def _on_tick(self, tick: Tick, loop: Loop) -> None:
        self._has_backlog = max(len(tick.outcomes), tick.submitted) >= _BACKLOG
        if len(tick.outcomes) or tick.submitted:
            _log_tick(tick, loop)


def _log_tick(tick: Tick, loop: Loop) -> None:
    states = Counter(State(state).name.lower().replace("_", " ") for state in tick.outcomes.states)
    counts = "".join(f"{count} {state}, " for state, count in states.most_common())
    held = len(loop.trust.held)
    waiting = f", {held} held for checks" if held else ""
    assessment = loop.supply.assessment
    cpu_t = assessment.cpu_t if assessment else 0  # until hosts have asked for work
    sizing = f", CPU_t {cpu_t / 3600:.3g} hours" if cpu_t else ""
    _log.info("%s%d submitted, %d out%s%s", counts, tick.submitted, loop.in_flight, waiting, sizing)
    for reason, count in Counter(filter(None, tick.outcomes.reasons)).most_common(_REASONS_LOGGED):
        _log.warning("%d of those: %s", count, reason)
