"""The best point with one parameter moved far. This hops between basins, integers and choices."""

import numpy as np

from generator.policies.auto.niche import Niche
from generator.policies.auto.samplers.base import scales
from specs.arrays import Floats

_SIZES = 0.02, 0.5


def coordinate(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    return hop(np.tile(niche.points[0], (count, 1)), rng)


def hop(points: Floats, rng: np.random.Generator) -> Floats:
    count, dimensions = points.shape
    steps = scales(*_SIZES, count, rng) * rng.standard_normal((count, 1))
    moved = rng.integers(dimensions, size=(count, 1)) == np.arange(dimensions)
    return np.where(moved, points + steps, points)
