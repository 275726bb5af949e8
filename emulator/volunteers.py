"""The hosts of one run, and when each is on. They depend on the seed, and never on the policy."""

from dataclasses import dataclass, field

import numpy as np

from emulator import availability
from emulator.availability import HISTORY, Sessions
from emulator.hosts import HostKinds, published_hosts
from specs.arrays import Floats, Ints

HONEST, TOO_GOOD, TOO_BAD, RANDOM = range(4)


@dataclass(frozen=True, eq=False)
class Volunteers:
    speeds: Floats
    cores: Ints
    on_fractions: Floats  # as they report them at the start
    error_rates: Floats
    honesty: Ints
    sessions: Sessions  # merged, from time 0 on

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

    def draw(self, seconds: float, seed: int) -> Volunteers:
        # Separate streams, so that turning one option on leaves the rest as it was.
        hosts, periods, nights, lies, stays = np.random.default_rng(seed).spawn(5)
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
        )
