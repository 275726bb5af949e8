"""The signs that holding a study to its share does harm: hosts run dry, or want no other's jobs."""

import math

import numpy as np

from assessment import Records
from generator.loop.loop import Loop

_STALL_SECONDS, _STALL_SECONDS_BESIDE_IDLE_HOSTS, _RETRY_SECONDS = 300, 60, 86400
# Jobs that are due within a client's least buffer make it refuse others that are due sooner.
_LEAST_BUFFER_SECONDS = 0.1 * 86400
_GROWTH, _FEWEST_JOBS = 1.5, 8
_FIRST_HALF_LIFE, _LONGEST_HALF_LIFE = 150, 6 * 3600
_REQUESTS_REMEMBERED, _MOST_DOUBT = 2000, 10


class Movement:
    """Whether hosts take a study's jobs. A stall lasts until one leaves, or for a day."""

    def __init__(self, now: float) -> None:
        self._moved_at = self._last_round = now
        self._stalled_until = -math.inf
        self._in_the_way_until = now  # its jobs may keep others' from hosts until then
        self._turnaround = 0.0

    def is_stalled(self, now: float) -> bool:
        return now < self._stalled_until

    def rounds_in(self, seconds: float) -> float:
        """How often its jobs go out and come back in that time, and at least once."""
        return max(seconds / self._turnaround, 1) if self._turnaround > 0 else 1

    def add(self, records: Records, now: float, *, is_first: bool) -> None:
        """The first records are those of the time before."""
        sent, returned = records.sent, records.returned
        if len(returned):
            self._turnaround = float(np.median(returned.collected - returned.sent))
        last_sent = sent.sent.max(initial=-math.inf) if is_first or not len(sent) else now
        if len(sent):
            is_urgent = self._turnaround < _LEAST_BUFFER_SECONDS
            self._in_the_way_until = max(last_sent + is_urgent * self._turnaround, now)
        if last_sent > now - _STALL_SECONDS or not (records.queue and records.queue.jobs):
            self._moved_at, self._stalled_until = now, -math.inf
        elif is_first:
            self._stalled_until = now + _RETRY_SECONDS

    def watch_for_stall(self, others: "list[Movement]", now: float) -> None:
        """Its jobs are unwanted if they stay while no other study's are in their way."""
        in_the_way_until = max((other._in_the_way_until for other in others), default=now)
        # What is known of the others may be a round old.
        waited = self._last_round - max(self._moved_at, in_the_way_until, self._stalled_until)
        if waited >= _STALL_SECONDS:
            self._stalled_until = now + _RETRY_SECONDS
        self._last_round = now

    def note_idle_hosts(self, now: float) -> None:
        if self._last_round - self._moved_at >= _STALL_SECONDS_BESIDE_IDLE_HOSTS:
            self._stalled_until = now + _RETRY_SECONDS


class Dryness:
    """How many jobs a study must have out, whatever its share, to keep hosts from going idle.

    The number rises each time that idle hosts go away empty while the study is held back. Then it
    fades, and the more slowly the more often that has happened.
    """

    def __init__(self) -> None:
        self._usual_idle = self._usual_requests = self._excess = 0.0
        self._jobs, self._half_life, self._dry_at = 0.0, float(_FIRST_HALF_LIFE), -math.inf

    def least_out(self, now: float) -> int:
        return int(self._jobs * 0.5 ** ((now - self._dry_at) / self._half_life))

    def has_run_dry(self, loop: Loop, now: float) -> bool:
        """Call it after each tick."""
        self._count_idle_hosts(loop)
        if self._excess <= min(0.5 + self._usual_idle, _MOST_DOUBT):
            return False
        recency = 0.5 ** ((now - self._dry_at) / (2 * _LONGEST_HALF_LIFE))
        half_life = max(2 * recency * self._half_life, _FIRST_HALF_LIFE)
        self._jobs = max(_GROWTH * loop.in_flight, _FEWEST_JOBS)
        self._half_life, self._dry_at, self._excess = min(half_life, _LONGEST_HALF_LIFE), now, 0
        return True

    def _count_idle_hosts(self, loop: Loop) -> None:
        """Some never get work, whatever waits. A cumulative sum finds those beyond the usual."""
        supply = loop.supply
        requests, idle = supply.records.requests, supply.records.idle_requests
        refused = int(requests.unsatisfied.sum())
        idle = refused if idle is None else idle
        count = refused + int(requests.satisfied.sum())
        if supply.queue.jobs:
            kept = math.exp(-count / _REQUESTS_REMEMBERED)
            self._usual_idle = kept * self._usual_idle + idle
            self._usual_requests = kept * self._usual_requests + count
        usual = self._usual_idle / max(self._usual_requests, 1)
        tolerated = min(2 * usual, (1 + usual) / 2) * count
        is_held_empty = supply.most_jobs < supply.lacking and not supply.queue.jobs
        self._excess = max(self._excess + idle - tolerated, 0) if is_held_empty else 0
