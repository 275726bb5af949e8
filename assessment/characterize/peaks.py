"""The moments at which a column rose well above its surroundings."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import signal

from assessment.characterize.grid import Grid

_LISTED = 10
_DEVIATIONS = 2
# Without a limit, the search for each peak's foot takes quadratic time on a rising series.
_WINDOW = 10_001


@dataclass(frozen=True)
class Peak:
    time: float
    value: float
    prominence: float  # its height over the higher of its two feet
    seconds: float  # its width at half that height, gaps aside


@dataclass(frozen=True)
class Peaks:
    count: int
    least_prominence: float
    highest: list[Peak]


def peaks(grid: Grid) -> Peaks:
    times, values = grid.measured_at[grid.known], grid.values[grid.known]
    least = _DEVIATIONS * float(values.std())
    # Of equal heights, each would count as a whole peak, however slight the dip between them.
    untied = values + np.linspace(0, -1e-9 * least, len(values))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        tops, shapes = signal.find_peaks(untied, prominence=least, width=0, wlen=_WINDOW)
    highest = [
        Peak(
            time=float(times[tops[peak]]),
            value=float(values[tops[peak]]),
            prominence=float(shapes["prominences"][peak]),
            seconds=float(shapes["widths"][peak] * grid.step),
        )
        for peak in np.argsort(-untied[tops])[:_LISTED]
    ]
    return Peaks(len(tops), least, highest)
