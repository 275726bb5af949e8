"""Ticking a group of studies on a timer."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from generator.loop.group import Group

_POLL_SECONDS = 0.2
_CLOCK_STEP_SECONDS = 30
_log = logging.getLogger(__name__)


class Timer:
    """Has a group tick every `interval` seconds, and at once while there is a backlog."""

    def __init__(self, group: Group, should_stop: Callable[[], bool]) -> None:
        self._group, self._should_stop = group, should_stop
        self._due = threading.Event()
        self._offset = time.time() - time.monotonic()

    def run(self, interval: float) -> None:
        scheduler = BackgroundScheduler(timezone=UTC)
        self._alarm = scheduler.add_job(
            self._due.set, "interval", seconds=interval, coalesce=True, misfire_grace_time=None
        )
        scheduler.start()
        try:
            while not self._should_stop():
                self._group.tick(self._should_stop)
                if self._group.is_done:
                    break
                self._wait()
        finally:
            scheduler.shutdown()
        self._group.finish()

    def run_once(self) -> None:
        """Ticks until there is no backlog."""
        while not self._should_stop():
            self._group.tick(self._should_stop)
            if not self._group.has_backlog:
                break
        self._group.finish()

    def _wait(self) -> None:
        self._due.clear()
        self._follow_clock()
        if not self._group.has_backlog:
            while not self._should_stop() and not self._due.wait(_POLL_SECONDS):
                self._follow_clock()

    def _follow_clock(self) -> None:
        step = time.time() - time.monotonic() - self._offset
        self._offset += step
        if abs(step) > _CLOCK_STEP_SECONDS:
            _log.warning("the clock moved by %+.0f seconds; measuring the fleet afresh", step)
            self._group.close()
            # The alarm follows the wall clock, and would sit out the whole of a step back.
            self._alarm.modify(next_run_time=datetime.now(UTC))
