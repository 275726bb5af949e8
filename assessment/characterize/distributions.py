"""How a column's values are spread, overall and in each group of rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from specs.arrays import Floats

_BINS = 40


@dataclass(frozen=True)
class Distribution:
    count: int
    missing: int
    mean: float
    std: float
    min: float
    p5: float
    p25: float
    median: float
    p75: float
    p95: float
    max: float


@dataclass(frozen=True)
class Histogram:
    edges: list[float]
    counts: list[int]


def distribution(values: Floats) -> Distribution:
    known = values[~np.isnan(values)]
    if not len(known):
        return Distribution(0, len(values), *[np.nan] * 9)
    quantiles = np.percentile(known, [0, 5, 25, 50, 75, 95, 100]).tolist()
    std = float(known.std(ddof=1)) if np.ptp(known) else 0.0
    return Distribution(len(known), len(values) - len(known), float(known.mean()), std, *quantiles)


def by_group(frame: pd.DataFrame, groups: list[str]) -> dict[str, dict[str, Distribution]]:
    """By group, then by column."""
    return {
        str(group): dict(zip(frame.columns, map(distribution, rows.to_numpy().T), strict=True))
        for group, rows in frame.groupby(np.array(groups, dtype=object))
    }


def histogram(values: Floats) -> Histogram:
    known = values[~np.isnan(values)]
    low, high = known.min(), known.max()
    if high - low < 1000 and (known == known.round()).all() and abs(low) < 1e12:
        # Bins that hold unequal counts of whole numbers would draw a comb.
        width = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(low - 0.5, high + width, width)
    else:
        edges = np.linspace(low, high, _BINS + 1)
    return Histogram(edges.tolist(), np.histogram(known, edges)[0].tolist())
