"""The hosts of one run, and when each is on. They depend on the seed, and never on the policy."""

import os
import resource
from dataclasses import dataclass, field

import numpy as np

from emulator import availability
from emulator.availability import HISTORY, Sessions
from emulator.hosts import HostKinds, published_hosts
from specs import InputError
from specs.arrays import Floats, Ints

HONEST, TOO_GOOD, TOO_BAD, RANDOM = range(4)
MOST_HOSTS, MOST_HOURS = 10_000_000, 1_000_000
_BYTES_A_SESSION = 64  # at the least, while they are drawn


@dataclass(frozen=True, eq=False)
class Volunteers:
    speeds: Floats
    cores: Ints
    on_fractions: Floats  # as they report them at the start
    error_rates: Floats
    honesty: Ints
    sessions: Sessions  # merged, from time 0 on
    gpus: Ints

    def __len__(self) -> int:
        return len(self.speeds)


@dataclass(frozen=True, eq=False)
class Population:
    count: int
    kinds: HostKinds = field(default_factory=published_hosts)
    trace: Sessions | None = None  # None for the published fits
    daily_cycle: float = 0  # the share of hosts that are off every night
    error_rate: float = 0  # the share of copies that a host spoils, whatever the job
    liars: float = 0  # the share of hosts whose results are false
    mean_stay: float | None = None  # seconds until a host leaves for good
    gpus: float = 0  # the share of hosts that have one

    def draw(self, seconds: float, seed: int) -> Volunteers:
        self._check_size(seconds)
        # Separate streams, so that turning one option on leaves the rest as it was.
        hosts, periods, nights, lies, stays, gpus = np.random.default_rng(seed).spawn(6)
        speeds, cores, fractions = self.kinds.draw(self.count, hosts)
        if self.trace is None:
            sessions = availability.drawn(fractions, seconds, periods)
        else:
            sessions = availability.replayed(self.trace, self.count, seconds, periods)
        sessions = sessions.within(-HISTORY, seconds)
        if self.daily_cycle:
            sessions = availability.off_at_night(sessions, self.count, self.daily_cycle, nights)
        leaves = (
            stays.exponential(self.mean_stay, self.count)[sessions.hosts]
            if self.mean_stay
            else np.inf
        )
        honesty = (lies.random(self.count) < self.liars) * lies.integers(
            TOO_GOOD, RANDOM + 1, self.count
        )
        return Volunteers(
            speeds,
            cores,
            sessions.on_fractions(self.count),
            np.full(self.count, self.error_rate),
            honesty,
            sessions.within(0, leaves).merged(),
            (gpus.random(self.count) < self.gpus).astype(np.int64),
        )

    def _check_size(self, seconds: float) -> None:
        hours = seconds / availability.HOUR
        if self.count > MOST_HOSTS or hours > MOST_HOURS:
            raise InputError(f"the limits are {MOST_HOSTS:,} hosts and {MOST_HOURS:,} hours")
        past, cycle = HISTORY, availability.MEAN_ON + availability.MEAN_OFF
        if trace := self.trace:
            period, traced = trace.ends.max() - trace.starts.min(), int(trace.hosts.max()) + 1
            past, cycle = min(HISTORY, period), period * traced / len(trace)
        needed = _BYTES_A_SESSION * self.count * (past + seconds) / cycle
        if needed > (memory := _memory_bytes()):
            raise InputError(
                f"{self.count:,} hosts for {hours:g} hours need over {needed / 1e9:,.1f} GB of "
                f"memory, and there are {memory / 1e9:,.1f}; emulate fewer hosts or hours"
            )


def _memory_bytes() -> int:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return installed if allowed == resource.RLIM_INFINITY else min(installed, allowed)
