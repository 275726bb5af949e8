"""One build of a page for all who watch it, and a rest between builds."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import NamedTuple

from kotree_cli.dashboard.background import in_background
from kotree_cli.pages import Page, render_content

# Builds of a page take at most a tenth of a core, however fast its results come.
_LEAST_REST, _REST_PER_SECOND_WORKED = 1.0, 9
# How long a request waits for a refresh, and how long one may be due before its page is late.
_WAIT_SECONDS, _LATE_SECONDS = 4, 10


class Built(NamedTuple):
    page: Page
    content: str
    version: object  # of what it was built from


class CachedPage:
    """Refreshes a page when it is asked for, and has rested.

    `build` is given the last version, and returns None if that still holds. `glance` is quick, and
    a change in what it returns cuts the rest short.
    """

    def __init__(
        self,
        build: Callable[[object], tuple[Page, object] | None],
        glance: Callable[[], object] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
        cpu_clock: Callable[[], float] = time.thread_time,
    ) -> None:
        self._build, self._glance, self._clock, self._cpu_clock = build, glance, clock, cpu_clock
        self._lock = threading.Lock()
        self._refreshing: Future[Built] | None = None
        self._built: Built | None = None
        self._seen: object = None
        self._wait_until = self._next_glance = self._next_build = -math.inf

    def get(self) -> tuple[Built, bool]:
        """The latest build, and whether it is late. Raises what the latest refresh raised."""
        with self._lock:
            refresh, now = self._refreshing, self._clock()
            is_due = refresh is None or (refresh.done() and now >= self._next_glance)
            if refresh is None or is_due:
                refresh = self._refreshing = in_background(self._refresh)
                self._wait_until = now + _WAIT_SECONDS
        # One viewer waits for a refresh. The others get the last build, and hold no thread.
        patience = max(self._wait_until - now, 0) if is_due or self._is_late() else 0
        if self._built is None or wait([refresh], patience).done:
            return refresh.result(), False
        return self._built, self._is_late()

    def _is_late(self) -> bool:
        return self._clock() > self._next_glance + _LATE_SECONDS

    def _refresh(self) -> Built:
        started = self._cpu_clock()
        seen = self._glance()
        glanced = self._cpu_clock()
        if not self._built or seen != self._seen or self._clock() >= self._next_build:
            is_first = self._built is None
            if news := self._build(self._built and self._built.version):
                self._built = Built(news[0], render_content(news[0]), news[1])
            if is_first:  # which also loads libraries and models
                started = glanced = self._cpu_clock()
            self._next_build = self._after_rest(self._cpu_clock() - glanced)
        self._seen, self._next_glance = seen, self._after_rest(glanced - started)
        assert self._built
        return self._built

    def _after_rest(self, worked: float) -> float:
        return self._clock() + max(_LEAST_REST, _REST_PER_SECOND_WORKED * worked)
