"""The tree's Numba kernels. They share a file because Numba's cache does not follow imports."""

import numpy as np
from numpy.typing import NDArray

from kotree.compiling import cached_njit, compiled_helper
from kotree.nodes import (
    COUNT,
    FLAGGED,
    MAX,
    MEAN,
    MIN,
    NONE,
    ROOT,
    SIZE,
    SQUARES,
    Floats,
    Grid,
    Ints,
    Nodes,
)


@compiled_helper
def _quantise(grid: Grid, point: Floats, out: Ints) -> None:
    side = 1 << grid.height
    for d in range(len(out)):
        # The upper bound belongs to the last cell.
        cell = side - 1 if point[d] == 1.0 else np.int64(np.floor(point[d] * side))
        out[d] = (cell & grid.mask[d]) - grid.corner[d]


@compiled_helper
def _encode(coordinates: Ints, bit: int, code: NDArray[np.uint64]) -> None:
    for word in range(len(code)):
        bits = np.uint64(0)
        for d in range(64 * word, min(64 * word + 64, len(coordinates))):
            bits |= np.uint64((coordinates[d] >> bit) & 1) << np.uint64(d & 63)
        code[word] = bits


@compiled_helper
def _find_slot(nodes: Nodes, parent: int, code: NDArray[np.uint64]) -> int:
    """The slot that holds this child, or else the empty one where it belongs."""
    mixed = np.uint64(parent) * np.uint64(0x9E3779B97F4A7C15)
    for word in range(len(code)):
        mixed = (mixed ^ code[word]) * np.uint64(0xBF58476D1CE4E5B9)
        mixed ^= mixed >> np.uint64(32)
    last = len(nodes.slots) - 1
    slot = np.int64(mixed & np.uint64(last))
    while nodes.slots[slot] != NONE:
        node = nodes.slots[slot]
        same = nodes.parent[node] == parent
        for word in range(len(code)):
            same &= nodes.code[node, word] == code[word]
        if same:
            break
        slot = (slot + 1) & last
    return slot  # type: ignore[return-value]


@compiled_helper
def _flag(nodes: Nodes, node: int) -> None:
    if not nodes.is_flagged[node]:
        nodes.is_flagged[node] = True
        nodes.flagged[nodes.header[FLAGGED]] = node
        nodes.header[FLAGGED] += 1


@compiled_helper
def _child(nodes: Nodes, parent: int, code: NDArray[np.uint64]) -> int:
    """The child with this code, made empty if it is new."""
    slot = _find_slot(nodes, parent, code)
    if nodes.slots[slot] == NONE:
        node = nodes.header[SIZE]
        nodes.header[SIZE] += 1
        nodes.slots[slot] = node
        nodes.parent[node] = parent
        nodes.level[node] = nodes.level[parent] + 1
        nodes.results[node] = 0
        for word in range(len(code)):
            nodes.code[node, word] = code[word]
        for column in range(nodes.stats.shape[1]):
            nodes.stats[node, column, COUNT] = 0
    return nodes.slots[slot]  # type: ignore[no-any-return]


@compiled_helper
def _add(nodes: Nodes, node: int, point: Floats, values: Floats, loss: float) -> None:
    if nodes.results[node] == 0 or loss < nodes.loss[node]:
        nodes.loss[node] = loss
        for d in range(len(point)):
            nodes.point[node, d] = point[d]
    nodes.results[node] += 1
    stats = nodes.stats
    for column in range(len(values)):
        value = values[column]
        if not np.isfinite(value):
            continue
        count = stats[node, column, COUNT] + 1
        stats[node, column, COUNT] = count
        if count == 1:
            stats[node, column, MEAN] = stats[node, column, MIN] = stats[node, column, MAX] = value
            stats[node, column, SQUARES] = 0
            continue
        deviation = value - stats[node, column, MEAN]
        stats[node, column, MEAN] += deviation / count
        stats[node, column, SQUARES] += deviation * (value - stats[node, column, MEAN])
        stats[node, column, MIN] = min(stats[node, column, MIN], value)
        stats[node, column, MAX] = max(stats[node, column, MAX], value)
    _flag(nodes, node)


@cached_njit(nogil=True)
def learn(nodes: Nodes, grid: Grid, points: Floats, values: Floats, losses: Floats) -> int:
    """Adds rows until the arrays might run out, and returns how many it added."""
    coordinates = np.empty(points.shape[1], np.int64)
    earlier_coordinates = np.empty_like(coordinates)
    earlier_values = np.empty(values.shape[1])
    code = np.empty(nodes.code.shape[1], np.uint64)
    root = nodes.header[ROOT]
    depth = grid.height - nodes.level[root]
    for row in range(len(points)):
        if nodes.header[SIZE] + depth + 1 > len(nodes.parent):
            return row
        point, value = points[row], values[row]
        _quantise(grid, point, coordinates)
        node = root
        for bit in range(depth - 1, -1, -1):
            if nodes.results[node] == 0:
                break
            if nodes.results[node] == 1:
                # Its one result moves down a level, to make way for the second.
                for column in range(len(value)):
                    known = nodes.stats[node, column, COUNT] > 0
                    earlier_values[column] = nodes.stats[node, column, MEAN] if known else np.nan
                _quantise(grid, nodes.point[node], earlier_coordinates)
                _encode(earlier_coordinates, bit, code)
                below = _child(nodes, node, code)
                _add(nodes, below, nodes.point[node], earlier_values, nodes.loss[node])
            _add(nodes, node, point, value, losses[row])
            _encode(coordinates, bit, code)
            node = _child(nodes, node, code)
        _add(nodes, node, point, value, losses[row])
    return len(points)


@cached_njit(nogil=True)
def locate(nodes: Nodes, grid: Grid, points: Floats, column: int, evidence: int) -> Ints:
    """The deepest node around each point with `evidence` values in `column`, or else the root."""
    found = np.empty(len(points), np.int64)
    coordinates = np.empty(points.shape[1], np.int64)
    code = np.empty(nodes.code.shape[1], np.uint64)
    root = nodes.header[ROOT]
    depth = grid.height - nodes.level[root]
    for row in range(len(points)):
        _quantise(grid, points[row], coordinates)
        node = root
        for bit in range(depth - 1, -1, -1):
            _encode(coordinates, bit, code)
            child = nodes.slots[_find_slot(nodes, node, code)]
            if child == NONE or nodes.stats[child, column, COUNT] < evidence:
                break
            node = child
        found[row] = node
    return found


@cached_njit(nogil=True)
def summarise(nodes: Nodes, cells: Ints, evidence: int) -> Floats:
    """[5, cells, columns], with the variance in place of SQUARES, and NaN for what is unknown.

    A cell with n < evidence values takes the share n / evidence from itself, and the rest from
    its parent, which does the same.
    """
    stats = nodes.stats
    out = np.empty((5, len(cells), stats.shape[1]))
    for row in range(len(cells)):
        for column in range(stats.shape[1]):
            node = cells[row]
            out[COUNT, row, column] = stats[node, column, COUNT]
            mean = low = high = variance = 0.0
            wanted = wanted_variance = 1.0
            while node != NONE and wanted + wanted_variance > 0:
                count = stats[node, column, COUNT]
                enough = count >= evidence or nodes.parent[node] == NONE
                if count > 0:
                    share = wanted if enough else wanted * count / evidence
                    mean += share * stats[node, column, MEAN]
                    low += share * stats[node, column, MIN]
                    high += share * stats[node, column, MAX]
                    wanted -= share
                if count > 1:
                    share = wanted_variance * (1 if enough else (count - 1) / (evidence - 1))
                    variance += share * stats[node, column, SQUARES] / (count - 1)
                    wanted_variance -= share
                node = nodes.parent[node]
            out[MEAN, row, column] = np.nan if wanted else mean
            out[MIN, row, column] = np.nan if wanted else low
            out[MAX, row, column] = np.nan if wanted else high
            out[SQUARES, row, column] = np.nan if wanted_variance else variance
    return out


@cached_njit()
def flag(nodes: Nodes, cells: Ints) -> None:
    for cell in cells:
        _flag(nodes, cell)


@cached_njit(nogil=True)
def index(nodes: Nodes) -> None:
    """Fills the slots afresh."""
    nodes.slots[:] = NONE
    for node in range(nodes.header[SIZE]):
        if nodes.parent[node] != NONE:
            nodes.slots[_find_slot(nodes, nodes.parent[node], nodes.code[node])] = node
