"""The trend's loop over jobs. It imports this late: Numba loads slowly."""

import numpy as np

from kotree.compiling import cached_njit
from specs.arrays import Floats, Ints


@cached_njit()
def trend_at(
    unit: Floats,
    slopes: Floats,
    curves: Floats,
    effects: Floats,
    paired: Ints,
    products: Floats,
    product_range: Floats,
    grids: Floats,
    grid_axes: Ints,
) -> Floats:
    """All of the trend but the choices' own levels."""
    (size, table), count = curves.shape, len(paired)
    logs, steps, factors = np.empty(len(unit)), np.empty(size, np.int64), np.empty(2 * count)
    squares = np.empty(size, np.int64)
    for row in range(len(unit)):
        log = slopes[0]
        for axis in range(size):
            place = unit[row, axis]
            steps[axis] = min(place * table, table - 1) if place > 0 else 0
            squares[axis] = steps[axis] * (grids.shape[1] / table)
            log += slopes[1 + axis] * (min(max(place, -1), 2) - 0.5) + curves[axis, steps[axis]]
        for index, axis in enumerate(paired):
            factors[index] = effects[axis, steps[axis]]
            factors[count + index] = steps[axis] / table - 0.5
        product = 0.0
        for first in range(2 * count):
            pull = 0.0
            for second in range(first + 1, 2 * count):
                pull += products[first, second] * factors[second]
            product += pull * factors[first]
        log += min(max(product, product_range[0]), product_range[1])
        for grid in range(len(grids)):
            log += grids[grid, squares[grid_axes[grid, 0]], squares[grid_axes[grid, 1]]]
        logs[row] = log
    return logs
