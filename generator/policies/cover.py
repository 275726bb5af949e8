"""`@goal cover METRIC`: jobs go where the surrogate misses the metric most."""

import numpy as np
import scipy

from generator.model.model import Model
from generator.policies.base import Policy
from generator.stateful import Arrays
from specs.arrays import Floats, Ints

_CANDIDATES, _NEIGHBOURS = 16, 5
# Detail that no result has touched yet shows no miss, so every place keeps a claim.
_CLAIM_OF_FLAT_PLACES, _CLAIM_OF_FAILURES = 0.05, 0.05
_GREED, _GAP_POWER = 2, 3
_GROWTH = 1.3  # in the number of results, from one fit to the next


class Cover(Policy):
    """Candidates come from an evenly spread sequence, and are drawn by how much each would tell."""

    saved = ("_fitted_at", "_scales", "_places", "_misses")
    resized = ("_places", "_misses")

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        # Multiples of the generalised golden ratio's powers need no state to go on from.
        size = self.dimensions
        ratio = scipy.optimize.brentq(lambda x: x ** (size + 1) - x - 1, 1, 2)
        self._stride = ratio ** -np.arange(1.0, size + 1)
        self._shift = np.random.default_rng([model.seed, 3]).random(size)
        self._latest, self._fitted_at = -1, 0
        # Of the latest fit: how much each parameter counts in a distance, the results' places on
        # those scales, and the square of each one's miss, or NaN for a failure.
        self._scales, self._places, self._misses = np.ones(size), np.empty((0, size)), np.empty(0)
        self._index: scipy.spatial.KDTree | None = None

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        model, known = self.model, self.model.evidence.count
        if known > _GROWTH * self._fitted_at:
            self._fit()
        if not (self._misses > 0).any():
            # An id comes again when its point was refused, and must then get another.
            again = ids <= self._latest
            self._latest = max(self._latest, int(ids.max()))
            return self._sequence(np.where(again, rng.integers(2**31, size=len(ids)), ids))
        candidates = self._sequence(rng.integers(2**31) + np.arange(_CANDIDATES * len(ids)))
        params = model.spec.settings(candidates)
        # Jobs that are out together must not all go to the one worst place.
        greed = _GREED * known / (known + len(ids) + model.jobs.open)
        keys = greed * self._worth(model.spec.space.to_unit(params)) + rng.gumbel(size=len(params))
        keys[model.goal.illegality(params) > 0] = -np.inf
        return candidates[np.argpartition(-keys, len(ids) - 1)[: len(ids)]]

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self._index = None

    def _worth(self, points: Floats) -> Floats:
        """The logarithm of the misses nearby, the room in the tree, and the gap to any result."""
        self._index = self._index or scipy.spatial.KDTree(self._places)
        gaps, neighbours = self._index.query(points * self._scales, _NEIGHBOURS, eps=1)
        misses = np.nan_to_num(self._misses[neighbours]).mean(axis=1)
        worth = np.log(misses + _CLAIM_OF_FLAT_PLACES * misses.mean() + 1e-300)
        worth += np.log(np.isfinite(self._misses[neighbours]).mean(axis=1) + _CLAIM_OF_FAILURES)
        tree = self.model.evidence.tree
        cells = tree.locate(points)
        low, high = tree.box(cells)
        worth += np.log(high - low).sum(axis=1) - np.log(tree.summary(cells).n[:, -1].clip(1))
        # A gap in a sample is less and less a gap in the results, as they outgrow it.
        power = _GAP_POWER * len(self._places) / self._fitted_at
        return np.asarray(worth + power * np.log(np.min(gaps, axis=1) + 1e-12))

    def _fit(self) -> None:
        model, results = self.model, self.model.surrogate.results
        self._fitted_at, values = model.evidence.count, results.values[:, model.goal.main_column]
        self._misses, surface = np.full(len(results), np.nan), model.surrogate.surface(values)
        if surface and np.isfinite(surface.explained):
            self._scales, misses = surface.scales, surface.misses()
            self._misses[np.isfinite(values)] = (misses / (np.abs(misses).max() or 1)) ** 2
        self._places, self._index = model.spec.space.to_unit(results.params) * self._scales, None

    def _sequence(self, numbers: Ints) -> Floats:
        points: Floats = (self._shift + numbers[:, None] * self._stride) % 1
        return points
