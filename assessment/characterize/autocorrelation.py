"""How long a column resembles its own past. A pair with one end in a gap is not counted."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from assessment.characterize.grid import Grid
from assessment.characterize.profiles import DAY, HOUR, WEEK
from specs.arrays import Floats

_FEWEST_PAIRS, _POINTS = 4, 1000


@dataclass(frozen=True)
class Autocorrelation:
    lags: list[float]  # seconds
    values: list[float]
    band: list[float]  # Bartlett's: chance stays within it 95% of the time
    memory: float | None  # the first lag inside the band, if one is
    at: dict[str, float]  # a step, an hour, a day and a week, where the data reach


def autocorrelation(grid: Grid) -> Autocorrelation:
    count = min(len(grid.values) // 2, max(200, int(15 * DAY / grid.step))) + 1
    known = grid.known.astype(np.float64)
    centred = np.nan_to_num((grid.values - np.nanmean(grid.values)) / np.nanstd(grid.values))

    def lagged_sums(later: Floats, earlier: Floats) -> Floats:
        return signal.correlate(later, earlier, method="fft")[len(later) - 1 :][:count]

    pairs = lagged_sums(known, known).round()
    squares = lagged_sums(centred**2, known) * lagged_sums(known, centred**2)
    usable = (pairs >= _FEWEST_PAIRS) & (squares > 1e-6)
    values = lagged_sums(centred, centred) / np.sqrt(np.where(usable, squares, np.nan))
    values = values.clip(-1, 1)
    shorter = np.append([0, 0], np.nancumsum(values[1:-1] ** 2))
    band = 1.96 * np.sqrt((1 + 2 * shorter) / known.sum())
    inside = np.flatnonzero(np.abs(values[1:]) < band[1:]) + 1
    named = {"step": grid.step, "hour": HOUR, "day": DAY, "week": WEEK}
    shown = np.arange(0, count, 1 + count // _POINTS)
    return Autocorrelation(
        lags=(shown * grid.step).tolist(),
        values=values[shown].tolist(),
        band=band[shown].tolist(),
        memory=float(inside[0] * grid.step) if len(inside) else None,
        at={
            name: float(values[round(lag / grid.step)])
            for name, lag in named.items()
            if lag >= grid.step and round(lag / grid.step) < count
        },
    )
