"""A column at even steps in time, which autocorrelation and the FFT need."""

from dataclasses import dataclass

import numpy as np

from specs.arrays import Bools, Floats

_MOST_STEPS, _POINTS_IN_OUTLINE = 1_000_000, 1000


@dataclass(frozen=True, eq=False)
class Grid:
    start: float
    step: float
    values: Floats  # the mean of each step's rows; NaN in a gap
    measured_at: Floats  # the mean of their times, which may lie half a step off the grid

    @property
    def known(self) -> Bools:
        return ~np.isnan(self.values)


@dataclass(frozen=True)
class Outline:
    """Few enough points to draw, with no extreme lost."""

    times: list[float]
    mean: list[float]
    low: list[float]
    high: list[float]


def on_grid(times: Floats, values: Floats, step: float) -> Grid:
    times, values = times[~np.isnan(values)], values[~np.isnan(values)]
    step *= max(1.0, float(np.ceil(np.ptp(times) / step / _MOST_STEPS)))
    places = np.floor((times - times.min()) / step + 0.5).astype(np.int64)
    counts = np.bincount(places)
    start, divisors = float(times.min()), np.where(counts > 0, counts, np.nan)
    means, since_start = (np.bincount(places, v) / divisors for v in (values, times - start))
    return Grid(start, step, means, start + since_start)


def outline(grid: Grid) -> Outline:
    starts = np.arange(0, len(grid.values), 1 + len(grid.values) // _POINTS_IN_OUTLINE)
    counts = np.add.reduceat(grid.known.astype(np.int64), starts)
    sums = np.add.reduceat(np.nan_to_num(grid.values), starts)
    return Outline(
        times=(grid.start + grid.step * starts).tolist(),
        mean=(sums / np.where(counts > 0, counts, np.nan)).tolist(),
        low=np.fmin.reduceat(grid.values, starts).tolist(),
        high=np.fmax.reduceat(grid.values, starts).tolist(),
    )
