"""RND: the baseline that learns nothing."""

import numpy as np

from generator.policies.base import Policy
from specs.arrays import Floats, Ints


class Random(Policy):
    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        return rng.random((len(ids), self.dimensions))
