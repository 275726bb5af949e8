"""A policy that exists to test the test: it settles early and searches no further."""

import numpy as np

from generator.model.model import Model, Results
from generator.policies import POLICIES
from generator.policies.base import Policy
from specs.arrays import Floats, Ints

_RESULTS = 5000


class RepeatBest(Policy):
    """Uniform until it has 5,000 results, and then the best of those for ever."""

    saved = ("_point", "_loss", "_results")

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._point, self._loss, self._results = np.zeros(self.dimensions), np.inf, 0

    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        if self._results < _RESULTS:
            return rng.random((len(ids), self.dimensions))
        return np.tile(self._point, (len(ids), 1))

    def learn(self, results: Results) -> None:
        params, losses = results.params, results.losses
        counted = losses[: max(_RESULTS - self._results, 0)]
        self._results += len(losses)
        if len(counted) and counted.min() < self._loss:
            self._loss = counted.min()
            self._point = self.model.spec.space.to_unit(params)[counted.argmin()]


CAMPAIGN_POLICIES: dict[str, type[Policy]] = {**POLICIES, "repeat-best": RepeatBest}
