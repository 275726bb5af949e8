"""What every sampler is: a function from a niche to new points, which may lie outside the cube."""

from collections.abc import Callable

import numpy as np

from generator.policies.auto.niche import Niche
from specs.arrays import Floats

Sampler = Callable[[Niche, int, np.random.Generator], Floats]


def scales(low: float, high: float, count: int, rng: np.random.Generator) -> Floats:
    """A column of log-uniform sizes, since nobody knows which will suit when the job returns."""
    return np.exp(rng.uniform(np.log(low), np.log(high), (count, 1)))


def leading(niche: Niche, most: int, count: int, rng: np.random.Generator) -> Floats:
    """Some of the `most` best points, the better ones more often."""
    return niche.points[(min(most, len(niche.losses)) * rng.random(count) ** 2).astype(np.int64)]
