"""One build of a page for all who watch it, and a rest between builds."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from kotree_cli.pages import Page, render_content

# Builds of a page take at most a tenth of the time, however fast its results come.
_LEAST_REST, _REST_PER_SECOND_WORKED = 1.0, 9


class Built(NamedTuple):
    page: Page
    content: str
    version: object  # of what it was built from


class CachedPage:
    """`build` is given the last version, and returns None if that still holds."""

    def __init__(
        self,
        build: Callable[[object], tuple[Page, object] | None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._build, self._clock = build, clock
        self._lock = threading.Lock()
        self._built: Built | None = None
        self._fresh_until = 0.0

    def get(self) -> Built:
        # While one viewer's request builds, the others get the last build and hold no thread.
        if not self._lock.acquire(blocking=self._built is None):
            assert self._built
            return self._built
        try:
            if self._built is None or self._clock() >= self._fresh_until:
                self._refresh()
            assert self._built
            return self._built
        finally:
            self._lock.release()

    def _refresh(self) -> None:
        started, is_first = self._clock(), self._built is None
        if news := self._build(self._built and self._built.version):
            self._built = Built(news[0], render_content(news[0]), news[1])
        # The first build also loads libraries and models.
        worked = 0 if is_first else self._clock() - started
        self._fresh_until = self._clock() + max(_LEAST_REST, _REST_PER_SECOND_WORKED * worked)
