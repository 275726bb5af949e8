"""The cycles in a column, by FFT."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from assessment.characterize.grid import Grid
from specs.arrays import Floats

_PADDING = 8  # places a period between the record's own harmonics
_FEWEST_CYCLES = 2.5
_LISTED, _EXAMINED, _POINTS = 3, 300, 1000
_DISTINCT = 5.0
_MAIN_LOBE = 2  # of Hann's window, in harmonics to either side
_NEGLIGIBLE = 0.03  # of the largest amplitude: no more than the window's own side lobes


@dataclass(frozen=True)
class Period:
    seconds: float
    amplitude: float  # half the swing, in the column's unit
    contrast: float  # the amplitude over the median of those around it


@dataclass(frozen=True)
class Spectrum:
    periods: list[Period]  # the strongest, and those that stand out most; strongest first
    seconds: list[float]
    amplitudes: list[float]


def spectrum(grid: Grid) -> Spectrum:
    places = np.flatnonzero(grid.known)
    trend = np.polynomial.Polynomial.fit(places, grid.values[places], 1)
    rest = np.nan_to_num(grid.values - trend(np.arange(len(grid.values))))
    # A gap has no weight, so it neither adds a cycle nor weakens one.
    weights = signal.windows.hann(len(rest) + 2)[1:-1] * grid.known
    length = _PADDING * len(rest)
    amplitudes = 2 * np.abs(fft.rfft(rest * weights, length)) / weights.sum()
    first = int(_FEWEST_CYCLES * _PADDING)

    floor = max(_NEGLIGIBLE * amplitudes[first:].max(), 1e-9 * np.nanstd(grid.values))
    tops = signal.find_peaks(amplitudes, height=floor, distance=_MAIN_LOBE * _PADDING)[0]
    tops = tops[tops >= first]
    found = [
        Period(
            length * grid.step / _vertex(amplitudes, top),
            float(amplitudes[top]),
            _contrast(amplitudes, top),
        )
        for top in tops[np.argsort(-amplitudes[tops])][:_EXAMINED].tolist()
    ]
    distinct = [period for period in found[_LISTED:] if period.contrast >= _DISTINCT]

    edges = np.unique(np.geomspace(first, len(amplitudes), _POINTS).round().astype(np.int64))[:-1]
    return Spectrum(
        periods=found[:_LISTED] + distinct[:_LISTED],
        seconds=(length * grid.step / edges).tolist(),
        amplitudes=np.maximum.reduceat(amplitudes, edges).tolist(),
    )


def _vertex(amplitudes: Floats, top: int) -> float:
    """The place of the vertex of the parabola through a top and its two neighbours."""
    before, own, after = amplitudes[top - 1 : top + 2]
    return float(top + (after - before) / (2 * (2 * own - before - after) or 1))


def _contrast(amplitudes: Floats, top: int) -> float:
    """A top's amplitude over the median around it. That tells a cycle from slow drift."""
    lobe = _MAIN_LOBE * _PADDING
    reach = min(max(top // 2, 3 * lobe), 25 * lobe)
    below, above = (
        amplitudes[max(0, top - reach) : top - lobe],
        amplitudes[top + lobe : top + reach],
    )
    return float(amplitudes[top] / max(np.median(np.append(below, above)), 1e-6 * amplitudes[top]))
