"""When hosts are on: replayed from a trace, or drawn from the published fits."""

import math
from dataclasses import dataclass

import numpy as np

from specs.arrays import Batch, Floats, Ints

HOUR, DAY = 3600.0, 86400.0
# SETI@home's hosts in hours, as the ComBoS simulator publishes them: Weibull on, log-normal off.
_ON_SHAPE, _ON_SCALE = 0.393, 2.964
_OFF_MU, _OFF_SIGMA = -0.586, 2.844
MEAN_ON = _ON_SCALE * math.gamma(1 + 1 / _ON_SHAPE) * HOUR
MEAN_OFF = math.exp(_OFF_MU + _OFF_SIGMA**2 / 2) * HOUR
# A client's on-fraction remembers about ten days, so the history starts well before the run.
HISTORY, _MEMORY = 30 * DAY, 10 * DAY
_WAKES_AT, _WAKING_SPREAD, _AWAKE = 8 * HOUR, 1.5 * HOUR, 14 * HOUR


@dataclass(frozen=True, eq=False)
class Sessions(Batch):
    """Periods in which a host is on."""

    hosts: Ints
    starts: Floats
    ends: Floats

    def merged(self) -> "Sessions":
        """In order of host and time, with none empty, touching or overlapping."""
        own = self[self.ends > self.starts]
        own = own[np.lexsort((own.starts, own.hosts))]
        if not len(own):
            return own
        # Ranks let one running maximum serve all hosts, without the rounding of added offsets.
        by_end = np.lexsort((own.ends, own.hosts))
        ranks = np.empty_like(by_end)
        ranks[by_end] = np.arange(len(own))
        reach = own.ends[by_end[np.maximum.accumulate(ranks)]]
        first = np.append(True, (own.hosts[1:] != own.hosts[:-1]) | (own.starts[1:] > reach[:-1]))
        return Sessions(own.hosts[first], own.starts[first], reach[np.append(first[1:], True)])

    def within(self, start: Floats | float, end: Floats | float) -> "Sessions":
        cut = Sessions(self.hosts, np.maximum(self.starts, start), np.minimum(self.ends, end))
        return cut[cut.ends > cut.starts]

    def on_fractions(self, count: int) -> Floats:
        """The share of time that each host is on, as its client would report it at time 0."""
        past = self.within(-HISTORY, 0)
        weights = np.exp(past.ends / _MEMORY) - np.exp(past.starts / _MEMORY)
        return np.bincount(past.hosts, weights, count) / -math.expm1(-HISTORY / _MEMORY)


def drawn(on_fractions: Floats, seconds: float, rng: np.random.Generator) -> Sessions:
    """Sessions from the fits, in steady state. A known on-fraction scales a host's off periods."""
    count = len(on_fractions)
    stretch = np.nan_to_num(MEAN_ON * (1 / on_fractions - 1) / MEAN_OFF, nan=1)
    on = rng.random(count) < MEAN_ON / (MEAN_ON + stretch * MEAN_OFF)
    # A random moment falls in a long period more often, and anywhere within it.
    long_on = _ON_SCALE * rng.gamma(1 + 1 / _ON_SHAPE, size=count) ** (1 / _ON_SHAPE)
    long_off = stretch * rng.lognormal(_OFF_MU + _OFF_SIGMA**2, _OFF_SIGMA, count)
    times = -HISTORY + HOUR * rng.random(count) * np.where(on, long_on, long_off)
    hosts = np.arange(count)
    parts = [Sessions(hosts[on], np.full(on.sum(), -HISTORY), times[on])]
    times[on] += HOUR * stretch[on] * rng.lognormal(_OFF_MU, _OFF_SIGMA, on.sum())
    while (unfinished := times < seconds).any():
        hosts, times = hosts[unfinished], times[unfinished]
        ends = times + HOUR * _ON_SCALE * rng.weibull(_ON_SHAPE, len(hosts))
        parts.append(Sessions(hosts, times, ends))
        times = ends + HOUR * stretch[hosts] * rng.lognormal(_OFF_MU, _OFF_SIGMA, len(hosts))
    return Sessions.join(parts)


def replayed(trace: Sessions, count: int, seconds: float, rng: np.random.Generator) -> Sessions:
    """Each host follows one traced host, from a whole number of days in, going round at the end."""
    start, period = trace.starts.min(), trace.ends.max() - trace.starts.min()
    traced = int(trace.hosts.max()) + 1
    followed = rng.permutation(traced)[np.arange(count) % traced]
    shifts = start + DAY * rng.integers(max(int(period / DAY), 1), size=count) * (
        np.arange(count) >= traced
    )
    first_rows = np.searchsorted(trace.hosts, np.arange(traced + 1))
    hosts, rows = _spread(first_rows[followed], np.diff(first_rows)[followed])
    once = Sessions(hosts, trace.starts[rows] - shifts[hosts], trace.ends[rows] - shifts[hosts])
    laps = range(-math.ceil(min(HISTORY / period, 30)), math.ceil(seconds / period) + 1)
    return Sessions.join(
        [
            Sessions(hosts, once.starts + lap * period, once.ends + lap * period).within(
                -HISTORY, seconds
            )
            for lap in laps
        ]
    )


def off_at_night(
    sessions: Sessions, count: int, share: float, rng: np.random.Generator
) -> Sessions:
    """That share of the hosts is also off from about 22:00 to 08:00. Time 0 is midnight."""
    sleeps = (rng.random(count) < share)[sessions.hosts]
    wakes = rng.normal(_WAKES_AT, _WAKING_SPREAD, count)
    own = sessions[sleeps]
    first_day, last_day = (
        np.floor((t - wakes[own.hosts]) / DAY).astype(np.int64) for t in (own.starts, own.ends)
    )
    rows, days = _spread(first_day, last_day - first_day + 1)
    mornings = days * DAY + wakes[own.hosts[rows]]
    return Sessions.join([sessions[~sleeps], own[rows].within(mornings, mornings + _AWAKE)])


def _spread(firsts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Every (i, firsts[i] + k) with k below lengths[i]."""
    owners = np.repeat(np.arange(len(firsts)), lengths)
    return owners, firsts[owners] + np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
