"""Pearson's and Spearman's correlations, each pair on the rows where both are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

STRONG = 0.8
# Ranking each pair anew around its missing cells is what takes the time.
_MOST_ROWS_TIMES_PAIRS = 50_000_000
_FEWEST_ROWS = 3


@dataclass(frozen=True)
class Correlations:
    columns: list[str]
    rows: int  # a sample, in a table that is both long and wide
    pearson: list[list[float]]
    spearman: list[list[float]]


@dataclass(frozen=True)
class Correlate:
    column: str
    pearson: float
    spearman: float
    pearson_p: float
    spearman_p: float


def correlations(frame: pd.DataFrame) -> Correlations:
    most = 2 * _MOST_ROWS_TIMES_PAIRS // max(1, frame.shape[1]) ** 2
    if len(frame) > most:
        frame = frame.sample(most, random_state=0)
    return Correlations(
        columns=list(frame.columns),
        rows=len(frame),
        pearson=frame.corr("pearson", _FEWEST_ROWS).to_numpy().tolist(),
        spearman=frame.corr("spearman", _FEWEST_ROWS).to_numpy().tolist(),
    )


def correlates(target: str, found: Correlations, in_time: pd.DataFrame) -> list[Correlate]:
    """The other columns, closest first. `in_time` has a row for each time, in order."""
    own, result = found.columns.index(target), []
    for name, *pair in zip(found.columns, found.pearson[own], found.spearman[own], strict=True):
        if name != target and np.isfinite(pair).all():
            rows = min(found.rows, _independent_rows(in_time[target], in_time[name]))
            result.append(Correlate(name, *pair, *(_p_value(r, rows) for r in pair)))
    return sorted(result, key=lambda other: -max(abs(other.pearson), abs(other.spearman)))


def _independent_rows(one: "pd.Series[float]", other: "pd.Series[float]") -> float:
    """The effective number of rows, which is lower if each row resembles the one before."""
    both = np.column_stack([one, other])
    both = both[~np.isnan(both).any(axis=1)]
    if len(both) < _FEWEST_ROWS or not np.ptp(both, axis=0).all():
        return 0.0
    both = (both - both.mean(axis=0)) / both.std(axis=0)
    persistence = max(0.0, float(np.prod((both[1:] * both[:-1]).sum(axis=0) / len(both))))
    return len(both) * (1 - persistence) / (1 + persistence)


def _p_value(correlation: float, rows: float) -> float:
    """The p-value of Student's two-sided test."""
    if rows < _FEWEST_ROWS:
        return np.nan
    return float(special.betainc((rows - 2) / 2, 0.5, max(0.0, 1 - correlation**2)))
