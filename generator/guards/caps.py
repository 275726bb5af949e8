"""Hard limits on how many jobs are made."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

DAY = 86400


@dataclass(frozen=True)
class Caps:
    unsent: int | None = None
    in_flight: int | None = None  # unsent, on hosts, or waiting for the validator
    daily: int | None = None  # in any 24 hours
    per_tick: int | None = None


class Allowance:
    def __init__(self, caps: Caps, made: Iterable[tuple[float, int]] = ()) -> None:
        """`made` has the time and the size of recent batches, oldest first."""
        self._caps = caps
        self._batches = deque(made)
        self._today = sum(count for _, count in self._batches)

    def spend(self, count: int, now: float) -> None:
        if self._caps.daily:
            self._batches.append((now, count))
            self._today += count

    def left(self, unsent: int, in_flight: int, now: float) -> float:
        caps, batches = self._caps, self._batches
        if batches and batches[-1][0] > now:
            # The clock was set back. Jobs from its future would count for more than a day.
            batches = self._batches = deque((min(time, now), count) for time, count in batches)
        while batches and batches[0][0] <= now - DAY:
            self._today -= batches.popleft()[1]
        limits = caps.unsent, caps.in_flight, caps.daily, caps.per_tick
        used = zip(limits, (unsent, in_flight, self._today, 0), strict=True)
        return min((max(cap - count, 0) for cap, count in used if cap), default=math.inf)
