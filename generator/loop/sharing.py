"""Dividing one fleet's time among several studies, by their shares.

This is weighted fair queueing, applied where jobs are made, since a server sends whatever waits.
A study's *position* is the hosts' time that it has used or ordered, divided by its share. Its
*reach* is where it would be if it made all the jobs that it wants. No study makes jobs beyond the
least reach among the others, unless that would leave hosts without work.
"""

import math
from typing import NamedTuple

import numpy as np

from generator.batches import State
from generator.loop.loop import Loop, Tick
from generator.loop.sharing_signs import Dryness, Movement

# A study may always have this many out until one has shown what they cost.
_FIRST_JOBS = 4
_JOBS_REMEMBERED = 200
_TOLERATED_LEAD = 0.25  # in the time used, as a part of the study's own work that is out
_LEAST_OWED = 1800  # seconds of the whole fleet
_UNEQUAL_ORDERS, _ORDERS_PER_LAG = 2, 4


class Sharing:
    """Ticks the loops of studies that share a fleet. Tick each once a round, in any order.

    A loop that misses a round is forgotten, and later starts level with the others.
    """

    def __init__(self) -> None:
        self._accounts: dict[Loop, _Account] = {}  # in the order of their last ticks

    def __contains__(self, loop: Loop) -> bool:
        return loop in self._accounts

    def tick(self, loop: Loop, share: float, now: float, *, is_alone: bool = False) -> Tick:
        """One tick of the loop, which makes no more jobs than its share allows.

        `now` is on the fleet's clock. A first tick makes few jobs, unless the loop `is_alone`.
        """
        account = self._take(loop)
        others = list(self._accounts.values())
        pacers = [other for other in others if other.sets_pace(now)]
        is_first = account is None
        level, due, needed = _Level.of(pacers or others), math.inf, 0.0
        if account:
            account.set_share(share, level)
            due = account.jobs_up_to(account.limit(pacers, now))
            # Those that are held back keep their shares among themselves as they feed idle hosts.
            held = min((other.reach for other in pacers if other.is_held), default=math.inf)
            needed = min(account.dryness.least_out(now) - loop.in_flight, account.jobs_up_to(held))
            loop.supply.most_jobs = max(due, needed)
        else:
            account = _Account(loop, share, level, now)
            loop.supply.most_jobs = math.inf if is_alone else _FIRST_JOBS
        tick = loop.tick()
        account.update(tick, now)
        account.movement.watch_for_stall([other.movement for other in others], now)
        if not is_first and account.dryness.has_run_dry(loop, now):
            for other in pacers:
                other.movement.note_idle_hosts(now)
        self._accounts[loop] = account
        # A study that is not waited for falls behind, and must not take over the fleet later.
        if needed > due and tick.submitted:
            for other in pacers:
                other.move_up_to(_Level.of([account]), owed=self._most_owed())
        if pacers and not account.sets_pace(now):
            account.move_up_to(level, owed=self._most_owed() if account.is_willing else 0)
        return tick

    def _take(self, loop: Loop) -> "_Account | None":
        """Takes out its account, and drops those that have had no tick since its last."""
        while loop in self._accounts:
            first = next(iter(self._accounts))
            account = self._accounts.pop(first)
            if first is loop:
                return account
        return None

    def _most_owed(self) -> float:
        """The work that is out, or more where that is done within minutes."""
        accounts = self._accounts.values()
        seconds = (each.seconds_out * each.movement.rounds_in(_LEAST_OWED) for each in accounts)
        return sum(seconds) / sum(each.share for each in accounts)


class _Level(NamedTuple):
    """The least position and use among some studies. Jobs of unmeasured cost are left out."""

    position: float
    used: float

    @classmethod
    def of(cls, accounts: "list[_Account]") -> "_Level":
        return cls(
            min((account.known_position for account in accounts), default=0),
            min((account.used for account in accounts), default=0),
        )


class _Account:
    """How one study stands."""

    def __init__(self, loop: Loop, share: float, level: _Level, now: float) -> None:
        self._loop, self.share = loop, share
        self.position = self.reach = level.position
        self.used = level.used  # like its position, but only the time that hosts have reported
        self.is_willing = True  # it makes the jobs that it may
        self.movement, self.dryness = Movement(now), Dryness()
        self._in_flight = self._inherited = loop.in_flight
        self._reported = self._ordered = 0.0  # hosts' seconds: used, and with the jobs out too
        self._recent_seconds = self._recent_jobs = 0.0
        self._window, self._level_at = math.inf, now
        self._is_new = True

    @property
    def cost(self) -> float:
        """The hosts' seconds that a job takes. Estimates serve only until some have come back."""
        if self._is_measured:
            return self._recent_seconds / self._recent_jobs
        return self._loop.supply.job_flops / self._loop.engine.spec.reference_speed

    @property
    def known_position(self) -> float:
        return self.position - (0 if self._is_measured else self._ordered / self.share)

    @property
    def seconds_out(self) -> float:
        return self._in_flight * self.cost * self._is_measured

    @property
    def orders_out(self) -> float:
        return self._in_flight * self.cost / self.share

    @property
    def is_held(self) -> bool:
        return self._loop.supply.most_jobs < self._loop.supply.lacking

    @property
    def _is_measured(self) -> bool:
        return bool(self._recent_jobs and self._recent_seconds)

    def sets_pace(self, now: float) -> bool:
        return self.is_willing and not self.movement.is_stalled(now)

    def set_share(self, share: float, level: _Level) -> None:
        """It stays as many of the hosts' seconds ahead of `level`, or behind it."""
        stretch, self.share = self.share / share - 1, share
        self.position += stretch * (self.position - level.position)
        self.used += stretch * (self.used - level.used)
        self._window = math.inf if stretch else self._window

    def limit(self, pacers: "list[_Account]", now: float) -> float:
        """The position that it may go to: the least reach, or less if hosts favour its jobs.

        Hosts run first what is due first, so the others' orders may lie in their buffers. A study
        that has got well ahead in the time used then keeps pace with the others' use.
        """
        if not pacers:
            self._level_at = now
            return math.inf
        last, out = min(pacers, key=lambda each: each.used), self.orders_out
        used = last.used
        if last.orders_out <= _UNEQUAL_ORDERS * out:
            # Hosts take both in turn, so a lead is left from before the other joined or grew.
            self.used = min(self.used, used)
        if self.used - used <= _TOLERATED_LEAD * out:
            self._level_at = now
        # Work shows only when it is reported, which takes as long as a job.
        if now - self._level_at <= max(each.cost for each in pacers):
            self._window = math.inf
        elif self._window == math.inf:
            self._window = self.position - used
        return min(used + self._window, *(each.reach_for(self) for each in pacers))

    def reach_for(self, other: "_Account") -> float:
        """A study that hosts put last must order further ahead, or few of them hold its jobs."""
        is_favoured = self._window < math.inf
        return self.reach + is_favoured * _ORDERS_PER_LAG * max(self.used - other.used, 0)

    def jobs_up_to(self, position: float) -> float:
        least = 0 if self._is_measured else max(_FIRST_JOBS - self._in_flight, 0)
        if position == math.inf or not self.cost:
            return math.inf if position == math.inf else least
        return max(math.ceil(round((position - self.position) * self.share / self.cost, 6)), least)

    def update(self, tick: Tick, now: float) -> None:
        loop, supply = self._loop, self._loop.supply
        self.movement.add(supply.records, now, is_first=self._is_new)
        if self._is_new:
            # A first tick tells of the time before, and takes in what ended then.
            self._inherited, self._is_new = loop.in_flight - tick.submitted, False
        else:
            self._measure(tick)
        self._in_flight = loop.in_flight
        ordered = self._reported + (self._in_flight - self._inherited) * self.cost
        self.position += (ordered - self._ordered) / self.share
        self._ordered = ordered
        unmade = max(supply.lacking - tick.submitted, 0)
        self.reach = self.position + unmade * self.cost / self.share
        falls_short = tick.submitted < min(supply.lacking, supply.most_jobs)
        has_ended = loop.guards.paused or loop.schedule.to_make == 0
        self.is_willing = not has_ended and not (falls_short and not supply.queue.jobs)

    def move_up_to(self, level: _Level, *, owed: float) -> None:
        step = max(level.position - owed - self.known_position, 0)
        self.position, self.reach = self.position + step, self.reach + step
        self.used = max(self.used, level.used - owed)

    def _measure(self, tick: Tick) -> None:
        records = self._loop.supply.records
        seconds = records.host_seconds
        if seconds is None:
            seconds = float(np.nansum(records.returned.cpu_time))
        # Results that are held for checks have come back too, though they are no outcomes yet.
        ended = self._in_flight + tick.submitted - self._loop.in_flight
        jobs = max(ended - int(np.count_nonzero(tick.outcomes.states == State.ABANDONED)), 0)
        kept = math.exp(-jobs / max(_JOBS_REMEMBERED, self._in_flight))
        self._recent_seconds = kept * self._recent_seconds + seconds
        self._recent_jobs = kept * self._recent_jobs + jobs
        self._reported += seconds
        self.used += seconds / self.share
