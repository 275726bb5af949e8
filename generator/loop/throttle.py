"""Keeping a forecast under its cap, by keeping fewer jobs out."""

import logging
import math
from collections import deque

_AIM, _NEAR = 0.97, 0.8
# Hosts hold jobs for many hours, so tonight's jobs must allow for tomorrow's peak.
_MEMORY_SECONDS = 26 * 3600
_MOST_GROWTH, _FEWEST_JOBS = 2, 10
_DRAINED = 0.1
_log = logging.getLogger(__name__)


class Throttle:
    """Limits the jobs out, so that the load stays just under 1, which is the cap.

    It assumes that our part of the load is proportional to our jobs on hosts. From that it works
    out how many jobs would fit, and keeps to the lowest such number of the last day.
    """

    def __init__(self) -> None:
        self._near_the_cap: deque[tuple[float, float, int]] = deque()  # time, jobs allowed, held
        self._most_in_flight = math.inf
        self._others = 0.0  # the least load since we last had no job on a host
        self._is_over = False

    def room(self, load: float | None, unsent: int, in_flight: int, now: float) -> float:
        """How many jobs may be added. While the load is unknown, the last limit stands."""
        if load is not None:
            self._most_in_flight = self._limit(load, max(in_flight - unsent, 0), now)
        is_over = load is not None and load >= 1
        if is_over and not self._is_over:
            _log.info("the forecast is at its cap, so no jobs are made for now")
        self._is_over = is_over
        return 0 if is_over else max(self._most_in_flight - in_flight, 0)

    def _limit(self, load: float, on_hosts: int, now: float) -> float:
        recent = self._near_the_cap
        while recent and abs(now - recent[0][0]) > _MEMORY_SECONDS:
            recent.popleft()
        self._others = min(max(load, 0), self._others if on_hosts else _AIM)
        ours = (load - self._others) / (1 - self._others)  # of the room that other work leaves
        allowed = on_hosts * _AIM / max(ours, 1 / _MOST_GROWTH)
        if load >= 1 and on_hosts <= _DRAINED * max((held for *_, held in recent), default=0):
            # Our jobs have gone and the load has stayed, so it is someone else's.
            recent.clear()
        elif ours >= _NEAR and on_hosts > _FEWEST_JOBS:
            recent.append((now, allowed, on_hosts))
        return min([allowed, *(limit for _, limit, _ in recent)]) + _FEWEST_JOBS
