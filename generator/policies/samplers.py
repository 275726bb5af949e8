"""The three published ways to pick a point inside a cell. Each row is one cell."""

from collections.abc import Callable

import numpy as np

from specs import Floats

Sampler = Callable[[Floats, Floats, Floats, np.random.Generator], Floats]


def reflect(unit: Floats) -> Floats:
    """Folds points back into the unit cube. Clipping would pile them up on its faces."""
    folded: Floats = np.abs(unit - 2 * np.rint(unit / 2))
    return folded


def top(low: Floats, high: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    """Near the cell's best point, by steps from a thirtieth to a third of its side."""
    side = high - low
    step = 10 ** rng.uniform(-1.5, -0.5, (len(low), 1))
    position = (best - low) / side + step * rng.standard_normal(low.shape)
    return low + side * reflect(position)


def uniform(low: Floats, high: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    return low + (high - low) * rng.random(low.shape)


def chebyshev(low: Floats, high: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    """With the density of Chebyshev nodes, which crowd toward the edges."""
    position: Floats = (1 - np.cos(np.pi * rng.random(low.shape))) / 2
    return low + (high - low) * position


SAMPLERS: dict[str, Sampler] = {"top": top, "uniform": uniform, "chebyshev": chebyshev}
