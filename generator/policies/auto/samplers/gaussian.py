"""The elite's own Gaussian, pushed along the way that its centre has been moving."""

import numpy as np

from generator.policies.auto.niche import Niche
from generator.policies.auto.samplers.base import scales
from specs.arrays import Floats

_FURTHEST_PUSH = 3
_SIZES = 0.5, 1.5


def gaussian(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    frame = niche.frame
    push = rng.uniform(0, _FURTHEST_PUSH, (count, 1)) * (frame.centre - niche.trail)
    steps = scales(*_SIZES, count, rng) * rng.standard_normal((count, niche.dimensions))
    return frame.centre + push + steps @ frame.axes
