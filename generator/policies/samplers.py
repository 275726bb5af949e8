"""The three published ways to pick a point for a cell. Each row is one cell."""

from collections.abc import Callable

import numpy as np

from generator.ranges import reflect
from specs.arrays import Floats

Sampler = Callable[[Floats, Floats, Floats, np.random.Generator], Floats]


def top(low: Floats, high: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    """Near the cell's best point, by steps from a thirtieth of its side to a whole one.

    A step may leave the cell, or a search could never follow a slope across the cell's edge.
    """
    steps = (high - low) * 10 ** rng.uniform(-1.5, 0, (len(low), 1))
    return reflect(best + steps * rng.standard_normal(low.shape))


def uniform(low: Floats, high: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    return low + (high - low) * rng.random(low.shape)


def chebyshev(low: Floats, high: Floats, best: Floats, rng: np.random.Generator) -> Floats:
    """With the density of Chebyshev nodes, which crowd toward the edges."""
    position: Floats = (1 - np.cos(np.pi * rng.random(low.shape))) / 2
    return low + (high - low) * position


SAMPLERS: dict[str, Sampler] = {"top": top, "uniform": uniform, "chebyshev": chebyshev}
