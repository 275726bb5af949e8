"""One goal's sweep along each parameter, for beating one point of the front in every goal."""

import numpy as np

from generator.model.goal import INFEASIBLE
from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.sweep import Sweep
from generator.policies.front.landscape import Landscape
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

_ROOM, _BOOST = 0.02, 15  # what is taken to be left to gain, on the front's scale


class FrontSweep(Stateful):
    """A `Sweep` that starts from one point of the front.

    A result's loss is how far it trails that point in its worst goal, on the scale that the front
    had when the sweep began.
    """

    saved = ("_sweep", "_base", "_losses", "_spans")

    def __init__(self, model: Model, discrete: Discrete) -> None:
        self._sweep, self._base = Sweep(model, discrete), np.zeros(len(model.spec.space))
        self._losses, self._spans = np.ones((2, len(model.spec.goals)))

    @property
    def promise(self) -> float:
        """A factor for its share, which is high while its gains add up."""
        return _BOOST if self._sweep.promise(-_ROOM) > 1 else 1

    def propose(self, count: int, landscape: Landscape, rng: np.random.Generator) -> Floats:
        if not self._sweep.is_alive:
            rows = landscape.front if len(landscape.front) else landscape.valued
            row = rows[landscape.losses[rows].max(axis=1).argmin()]
            self._base, self._losses = landscape.points[row], landscape.known.losses[row]
            self._spans = landscape.scale.spans
        return self._sweep.propose(count, self._base, 0.0, rng)

    def learn(self, ids: Ints, points: Floats, losses: Floats) -> None:
        """A front always moves on, so a sweep whose gains do not add up ends at once."""
        lags = ((losses - self._losses) / self._spans).max(axis=1)
        self._sweep.learn(ids, points, np.minimum(lags, INFEASIBLE), self._base + 1)
