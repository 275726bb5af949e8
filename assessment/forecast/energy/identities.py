"""Finds the columns that a target was computed from, as energy is from power and time."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from specs.arrays import Floats

_ROWS_SAMPLED, _FEWEST_ROWS = 200, 8
# Rounded cells stay within this in nine rows of ten, and separate measurements do not.
_TOLERANCE = 0.002


class Identity(NamedTuple):
    columns: tuple[str, ...]
    formula: str


def find_identities(target: Floats, columns: Mapping[str, Floats]) -> list[Identity]:
    """A multiple of one column, or of the product, ratio, sum or difference of two."""
    rows = np.flatnonzero(target)
    rows = rows[:: max(1, len(rows) // _ROWS_SAMPLED)]
    target = target[rows]
    if len(np.unique(target)) < _FEWEST_ROWS:
        return []
    sampled = {name: values[rows] for name, values in columns.items()}
    with np.errstate(all="ignore"):
        copies = [name for name, values in sampled.items() if _is_multiple(target, values)]
        found = [Identity((name,), name) for name in copies]
        for pair in combinations([name for name in sampled if name not in copies], 2):
            for formula, values in _formulas(*pair, sampled):
                if _is_multiple(target, values):
                    found.append(Identity(pair, formula))
                    break
    return found


def _formulas(a: str, b: str, columns: Mapping[str, Floats]) -> Iterator[tuple[str, Floats]]:
    yield f"{a} * {b}", columns[a] * columns[b]
    yield f"{a} / {b}", columns[a] / columns[b]
    yield f"{b} / {a}", columns[b] / columns[a]
    yield f"{a} + {b}", columns[a] + columns[b]
    yield f"{a} - {b}", columns[a] - columns[b]


def _is_multiple(target: Floats, values: Floats) -> bool:
    known = ~np.isnan(values)
    if known.sum() < _FEWEST_ROWS:
        return False
    target = target[known]
    ratios = values[known] / target
    middle = np.sort(ratios)[len(ratios) // 2]
    # A target that hardly varies is nearly a multiple of any steady column.
    tolerance = min(_TOLERANCE, 0.02 * target.std() / np.abs(target).mean())
    return bool(np.mean(np.abs(ratios / middle - 1) < tolerance) >= 0.9)
