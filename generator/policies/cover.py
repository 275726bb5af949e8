"""`@goal cover METRIC`: jobs go where the metric varies most between the results so far."""

import numpy as np
import scipy

from generator.model.evidence import ENOUGH
from generator.model.model import Model
from generator.policies.base import Policy
from specs.arrays import Floats, Ints

_CANDIDATES = 16
# Detail that no result has touched yet shows no variance, so every place keeps a claim.
_CLAIM_OF_FLAT_PLACES = 0.05
_GREED = 2


class Cover(Policy):
    """Candidates come from an evenly spread sequence, and are drawn by how much each would tell."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        # Multiples of the generalised golden ratio's powers need no state to go on from.
        size = self.dimensions
        ratio = scipy.optimize.brentq(lambda x: x ** (size + 1) - x - 1, 1, 2)
        self._stride = ratio ** -np.arange(1.0, size + 1)
        self._shift = np.random.default_rng([model.seed, 3]).random(size)
        self._latest = -1

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        tree, column = self.model.evidence.tree, self.model.goal.main_column
        if not tree.summary([tree.root]).variance[0, column] > 0:
            # An id comes again when its point was refused, and must then get another.
            again = ids <= self._latest
            self._latest = max(self._latest, int(ids.max()))
            return self._sequence(np.where(again, rng.integers(2**31, size=len(ids)), ids))
        candidates = self._sequence(rng.integers(2**31) + np.arange(_CANDIDATES * len(ids)))
        variances = tree.summary(tree.locate(candidates, evidence=ENOUGH, column=column)).variance
        variances = np.nan_to_num(variances[:, column])
        nearest = tree.locate(candidates)
        low, high = tree.box(nearest)
        # Failures fill a place too, or the search would never stop trying to map them.
        room = np.log(high - low).sum(axis=1) - np.log(tree.summary(nearest).n[:, -1].clip(1))
        worth = room + np.log(variances + _CLAIM_OF_FLAT_PLACES * variances.mean() + 1e-300)
        # Jobs that are out together must not all go to the one worst place.
        known = self.model.evidence.count
        greed = _GREED * known / (known + len(ids) + self.model.jobs.open)
        keys = greed * worth + rng.gumbel(size=len(worth))
        return candidates[np.argpartition(-keys, len(ids) - 1)[: len(ids)]]

    def _sequence(self, numbers: Ints) -> Floats:
        points: Floats = (self._shift + numbers[:, None] * self._stride) % 1
        return points
