"""Sums and samples over a moving window, in fixed memory."""

import math

import numpy as np

from specs.arrays import Bools, Floats, Ints

_BUCKET_SECONDS = 60
_MOST_BUCKETS = 100_000
_BINS_PER_DOUBLING, _SIZE_BINS = 4, 320


class MovingSums:
    """Several sums over the last `seconds`, by the minute."""

    def __init__(self, seconds: float, channels: int) -> None:
        self._width = max(_BUCKET_SECONDS, seconds / _MOST_BUCKETS)
        self._sums = np.zeros((channels, math.ceil(seconds / self._width) + 1))  # newest first
        self._newest: int | None = None

    def advance(self, now: float) -> None:
        bucket = math.floor(now / self._width)
        if self._newest is not None and bucket > self._newest:
            shift = min(bucket - self._newest, self._sums.shape[1])
            self._sums[:, shift:] = self._sums[:, :-shift]
            self._sums[:, :shift] = 0
        # When the clock steps back, the window simply goes on from there.
        self._newest = bucket

    def add(self, first_channel: int, times: Floats, *amounts: Floats | Bools) -> None:
        """Adds to consecutive channels. A time ahead of the clock counts as now."""
        if self._newest is None or not len(times):
            return
        ages = np.clip(self._newest - np.floor(times / self._width), 0, self._sums.shape[1])
        buckets = ages.astype(np.int64)
        for channel, weights in enumerate(amounts, start=first_channel):
            sums = np.bincount(buckets, weights)[: self._sums.shape[1]]
            self._sums[channel, : len(sums)] += sums

    def total(self, seconds: float = math.inf) -> list[float]:
        buckets = math.ceil(min(seconds / self._width, self._sums.shape[1])) + 1
        totals: list[float] = self._sums[:, :buckets].sum(axis=1).tolist()
        return totals


class MovingSample:
    """The latest values of the last `seconds`, and at most `size` of them."""

    def __init__(self, seconds: float, size: int | None) -> None:
        self._seconds, self._size = seconds, size
        self._times = self.values = np.empty(0)

    def add(self, times: Floats, values: Floats, now: float) -> None:
        times, values = np.concatenate([self._times, times]), np.concatenate([self.values, values])
        kept = np.flatnonzero(times >= now - self._seconds)[-self._size if self._size else 0 :]
        self._times, self.values = times[kept], values[kept]

    def percentile(self, percent: int) -> float | None:
        """The percentile by nearest rank, or None if there are no values."""
        if not len(self.values):
            return None
        rank = -(-percent * len(self.values) // 100) - 1
        return float(np.partition(self.values, rank)[rank])


class FadingCounts:
    """How many jobs there were of each size, with older ones counting less."""

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._counts = np.zeros(_SIZE_BINS)
        self._updated = -math.inf

    def add(self, flops: Floats, now: float) -> None:
        self._counts *= math.exp(min(self._updated - now, 0) / self._memory)
        self._counts += np.bincount(_size_bins(flops), minlength=_SIZE_BINS)
        self._updated = now

    def at_least(self, flops: float) -> float:
        return float(self._counts[_size_bins(np.array([flops]))[0] :].sum())


def _size_bins(flops: Floats) -> Ints:
    bins: Ints = np.minimum(_BINS_PER_DOUBLING * np.log2(np.fmax(flops, 1)), _SIZE_BINS - 1).astype(
        np.int64
    )
    return bins
