"""Differential evolution's step: a leading point, plus the way from a good point to a better."""

import numpy as np

from generator.policies.auto.niche import Niche
from generator.policies.auto.samplers.base import leading
from specs.arrays import Floats


def difference(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    ranks = np.sort(rng.integers(min(2 * niche.elite, len(niche.losses)), size=(2, count)), axis=0)
    way: Floats = niche.points[ranks[0]] - niche.points[ranks[1]]
    return leading(niche, niche.elite // 2, count, rng) + rng.uniform(0.4, 1, (count, 1)) * way
