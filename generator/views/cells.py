"""The tree's cells as they lie over two parameters, with all the others pooled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from generator.model.goal import INFEASIBLE, with_log_of_zero
from generator.views.sample import Sample
from kotree import Summary
from specs.arrays import Bools, Floats, Ints
from specs.space import Parameter, Space

_DEEPEST = 7  # finer cells would be a pixel or two
_FEWEST_TO_SPLIT = 12
_CELLS_IN_ALL, _CELLS_A_PAIR = 33_000, 1200
_FAVOURED = 4


@dataclass(frozen=True, eq=False)
class Cells:
    """Those that hold a result. They do not overlap."""

    edges: Floats  # [cells, 2 parameters, low and high]; a whole number owns half a step each way
    area: Floats  # as a share of the plane
    count: Floats
    goal: Floats  # on the cell's statistics
    breaks_constraint: Bools
    seconds: Floats  # the mean, on the reference core
    failure_rate: Floats


def cells_over_pairs(sample: Sample, shown: Sequence[int]) -> dict[tuple[int, int], Cells]:
    """For each pair of these parameters, the lower index first, and for each with itself.

    The number of cells is bounded, and pairs of the first few parameters get the most.
    """
    spec = sample.goal.spec
    height = min(spec.height, _DEEPEST)
    sides = {i: _Side(spec.space.parameters[i], sample.params[:, i], height) for i in sorted(shown)}
    pairs = list(combinations_with_replacement(sides, 2))
    favoured = set(combinations_with_replacement(sorted(shown[:_FAVOURED]), 2))
    usual = min(_CELLS_IN_ALL // len(pairs), _CELLS_A_PAIR)
    unit = spec.space.to_unit(sample.params)
    splits = {pair: (_CELLS_A_PAIR if pair in favoured else usual) // 3 for pair in pairs}
    return {(a, b): _cells(sample, unit, sides[a], sides[b], splits[a, b]) for a, b in pairs}


class _Side:
    """One parameter's range, halved again and again as in the tree."""

    def __init__(self, parameter: Parameter, values: Floats, height: int) -> None:
        self._space = Space([parameter])
        unit = self._space.to_unit(values[:, None])[:, 0]
        unit[unit == 1] = np.nextafter(1, 0)
        # A range that has expanded reaches beyond the unit interval.
        self._origin = min(math.floor(unit.min()), 0)
        self._size = 2.0 ** math.ceil(math.log2(max(math.floor(unit.max()), 0) + 1 - self._origin))
        finest = max(self._space.resolution[0] / self._size, 2.0**-height)
        splits = max(math.ceil(-math.log2(finest) - 1e-9), 0)
        self.parts = 2 ** np.minimum(np.arange(height + 1), splits)  # at each level
        places = np.outer(self.parts, (unit - self._origin) / self._size).astype(np.int64)
        self.places = np.minimum(places, self.parts[:, None] - 1)  # [levels, results]
        outermost = self._uncut_edges(np.full(2, height), np.array([unit.argmin(), unit.argmax()]))
        low, high = self._space.below(self._space.low)[0], self._space.above(self._space.high)[0]
        self._extent = min(low, outermost.min()), max(high, outermost.max())

    def edges(self, levels: Ints, rows: Ints) -> Floats:
        """Of the cells that hold these results at these levels, as far as any result reaches."""
        return self._uncut_edges(levels, rows).clip(*self._extent)

    def _uncut_edges(self, levels: Ints, rows: Ints) -> Floats:
        ends = (self.places[levels, rows][:, None] + [0, 1]) / self.parts[levels][:, None]
        unit = (self._origin + self._size * ends).reshape(-1, 1)
        values = self._space.from_unit(unit)
        is_short = self._space.to_unit(values) < unit - 1e-12
        return np.where(is_short, self._space.above(values), self._space.below(values)).reshape(
            -1, 2
        )

    def widths(self, edges: Floats) -> Floats:
        return np.diff(self._space.to_unit(edges.reshape(-1, 1)).reshape(-1, 2))[:, 0]


def _cells(sample: Sample, unit: Floats, one: _Side, other: _Side, most_splits: int) -> Cells:
    cell, levels, rows = _partition(one, other, most_splits)
    edges = one.edges(levels, rows), other.edges(levels, rows)
    area = one.widths(edges[0]) * (1 if other is one else other.widths(edges[1]))
    goal, size = sample.goal, len(rows)
    statistics = np.full((len(Summary._fields), size, len(goal.columns)), np.nan)
    for column in goal.scored_columns:
        statistics[:, :, column] = _summary(cell, sample.values[:, column], size)
    summary, params = Summary(*statistics), np.empty((size, 0))
    if goal.uses_parameters:
        centres = np.column_stack([_mean(cell, column, size) for column in unit.T])
        params = goal.spec.space.from_unit(centres)
    losses = goal.of_cells(params, summary)
    failure_rate = _mean(cell, np.where(sample.succeeded, 0.0, 1.0), size)
    goals = goal.spec.goal.evaluate(goal.cell_lookup(params, summary), size, with_log_of_zero)
    return Cells(
        np.stack(edges, axis=1),
        area,
        _sum(cell, sample.weights, size),
        np.where(failure_rate < 1, goals, np.nan),
        (losses >= INFEASIBLE) & (losses < np.inf),
        _mean(cell, sample.seconds, size),
        failure_rate,
    )


def _partition(one: _Side, other: _Side, most_splits: int) -> tuple[Ints, Ints, Ints]:
    """Splits the fullest cells. Gives each result's cell, and each cell's level and one result."""
    firsts = np.cumsum([0, *(one.parts * other.parts)])
    nodes = firsts[:-1, None] + one.places * other.parts[:, None] + other.places
    counts = np.bincount(nodes[:-1].ravel(), minlength=firsts[-1])
    fullest = np.sort(counts[counts >= _FEWEST_TO_SPLIT])[::-1]
    least = fullest[most_splits] + 1 if len(fullest) > most_splits else _FEWEST_TO_SPLIT
    levels = (counts[nodes[:-1]] >= least).sum(axis=0)
    results = np.arange(len(levels))
    leaves = nodes[levels, results]
    member = np.full(firsts[-1], -1)
    member[leaves] = results
    rows = member[member >= 0]
    return (np.cumsum(member >= 0) - 1)[leaves], levels[rows], rows


def _sum(cell: Ints, values: Floats | Bools, size: int) -> Floats:
    return np.asarray(np.bincount(cell, values, size), dtype=np.float64)


def _mean(cell: Ints, values: Floats, size: int) -> Floats:
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return _sum(cell, np.where(known, values, 0), size) / _sum(cell, known, size)


def _summary(cell: Ints, values: Floats, size: int) -> Summary:
    count, mean = _sum(cell, np.isfinite(values), size), _mean(cell, values, size)
    squares = _mean(cell, (values - mean[cell]) ** 2, size)
    least, greatest = np.full((2, size), np.nan)
    np.fmin.at(least, cell, values)
    np.fmax.at(greatest, cell, values)
    variance = np.where(count > 1, squares * count / np.maximum(count - 1, 1), np.nan)
    return Summary(count, mean, variance, least, greatest)
