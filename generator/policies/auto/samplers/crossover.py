"""A leading point with some values from other good ones, which joins gains made apart."""

import numpy as np

from generator.policies.auto.niche import Niche
from generator.policies.auto.samplers.base import leading
from specs.arrays import Floats

_TAKEN = 0.4


def crossover(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    shape = (count, niche.dimensions)
    donors = niche.points[rng.integers(len(niche.losses), size=shape), np.arange(shape[1])]
    return np.where(rng.random(shape) < _TAKEN, donors, leading(niche, 3, count, rng))
