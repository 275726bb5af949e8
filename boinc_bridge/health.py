"""How the daemon is doing: said once in its log, and kept in the store for `status --check`."""

import logging
import math
import re
import time
from contextlib import suppress

from assessment import Assessment
from generator.store import controls
from generator.store.database import StoreError
from generator.store.ledger import Ledger

_MOST_INTERVALS, _LONGEST_WAIT = 30, 300
_BEAT_SECONDS = 60
# Long enough for a full replay, and for cron to revive a daemon that died.
_GRACE_SECONDS = 900
_log = logging.getLogger(__name__)


class Health:
    """`interval` is the time between ticks, or None for a single one."""

    def __init__(self, interval: float | None) -> None:
        self._interval = interval
        self._said: set[str] = set()
        self._wait, self._retry_at = 0.0, -math.inf
        self._beaten_at = -math.inf
        self._stored_trouble: str | None = None
        self._assessment: Assessment | None = None

    @property
    def is_troubled(self) -> bool:
        return bool(self._said)

    @property
    def is_backing_off(self) -> bool:
        return time.monotonic() < self._retry_at

    def succeed(self, ledger: Ledger, assessment: Assessment | None, *, done: bool) -> None:
        if self._said:
            _log.info("working again")
        self._said, self._wait = set(), 0.0
        self._assessment = assessment
        if done:
            controls.beat(ledger, None, None, assessment)
        else:
            self._beat(ledger, None)

    def complain(self, trouble: str, ledger: Ledger | None, advice: str = "") -> None:
        # Counts and ids vary from one try to the next.
        if (kind := re.sub(r"\d+", "", trouble)) not in self._said:
            self._said.add(kind)
            _log.error("%s%s", trouble, advice)
        if ledger:
            with suppress(StoreError):
                self._beat(ledger, trouble)

    def fail(self, trouble: str, ledger: Ledger | None) -> None:
        interval = self._interval or 0
        self._wait = min(2 * self._wait or interval / 2, _MOST_INTERVALS * interval, _LONGEST_WAIT)
        self._retry_at = time.monotonic() + self._wait
        self.complain(trouble, ledger, "; trying again, less and less often")

    def die(self, cause: str, ledger: Ledger | None) -> None:
        if ledger:
            with suppress(StoreError):
                self._beat(ledger, f"it stopped, since {cause}")

    def _beat(self, ledger: Ledger, trouble: str | None) -> None:
        now = time.monotonic()
        if trouble != self._stored_trouble or now >= self._beaten_at + _BEAT_SECONDS:
            due = self._interval and time.time() + 2 * self._interval + _GRACE_SECONDS
            controls.beat(ledger, due, trouble, self._assessment)
            self._beaten_at, self._stored_trouble = now, trouble
