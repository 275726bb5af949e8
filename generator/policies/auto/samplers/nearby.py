"""A step from any member of the elite. Under noise, this keeps the cloud from collapsing."""

import numpy as np

from generator.policies.auto.niche import Niche
from generator.policies.auto.samplers.base import scales
from specs.arrays import Floats

_SIZES = 0.2, 1.5


def nearby(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    steps = scales(*_SIZES, count, rng) * rng.standard_normal((count, niche.dimensions))
    points: Floats = niche.points[rng.integers(niche.elite, size=count)] + steps @ niche.frame.axes
    return points
