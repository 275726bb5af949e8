"""The box that is searched: the unit cube, until parameters marked `expand` outgrow it."""

import logging
from itertools import compress

import numpy as np

from generator.stateful import Stateful
from specs import Spec
from specs.arrays import Bools, Floats
from specs.space import Parameter, Value

_EDGE = 0.02
_FURTHEST = 1e6
_FEWEST_VALUES = 4
_log = logging.getLogger(__name__)


class Ranges(Stateful):
    """`low` and `high` are in the unit cube's coordinates."""

    saved = ("low", "high")

    def __init__(self, spec: Spec) -> None:
        self._spec, self._space = spec, (space := spec.space)
        self.low, self.high = np.zeros(len(space)), np.ones(len(space))
        self._floor, self._ceiling = np.clip(space.unit_limits, -_FURTHEST, _FURTHEST)
        self._has_edges = np.array([_has_edges(parameter) for parameter in space])

    def uniform(self, count: int, rng: np.random.Generator) -> Floats:
        return self.low + (self.high - self.low) * rng.random((count, len(self.low)))

    def reflect(self, points: Floats) -> Floats:
        if not self._space.expands:
            return reflect(points)
        sides = self.high - self.low
        return self.low + sides * reflect((points - self.low) / sides)

    def bring_inside(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Clips or reflects each point, at random.

        Clipping finds an optimum on a face, and reflecting keeps a cloud of points from flattening.
        """
        is_clipped = rng.random((*points.shape[:-1], 1)) < 0.5
        return np.where(is_clipped, points.clip(self.low, self.high), self.reflect(points))

    def pressed_ends(self, leaders: Floats) -> dict[str, Value]:
        low, high = self._pressed(leaders)
        ends = self._space.describe(self._space.from_unit(np.where(low, self.low, self.high)))
        return dict(compress(ends.items(), low | high))

    def grow(self, leaders: Floats) -> None:
        """Doubles each range that the leaders press against, as far as its limits allow."""
        low, high = self._pressed(leaders)
        sides = self.high - self.low
        before = self.low, self.high
        self.hold(np.array([self.low - low * sides, self.high + high * sides]))
        ends = self._space.from_unit(np.array([self.low, self.high]))
        for index in np.flatnonzero((self.low < before[0]) | (self.high > before[1])).tolist():
            _log.info("%s now ranges from %g to %g", self._space.names[index], *ends[:, index])

    def hold(self, points: Floats) -> None:
        """Widens the box around these points, which lets a replay find it again."""
        self.low = np.maximum(np.minimum(self.low, points.min(axis=0, initial=0)), self._floor)
        self.high = np.minimum(np.maximum(self.high, points.max(axis=0, initial=1)), self._ceiling)

    def _pressed(self, leaders: Floats) -> tuple[Bools, Bools]:
        """The low and the high edges that most of these points lie at."""
        near = _EDGE * (self.high - self.low)
        inner = self._space.from_unit(np.array([self.low + near, self.high - near]))
        inner_low, inner_high = self._space.to_unit(inner)
        active = self._spec.active(self._space.from_unit(leaders))
        at_edge = [
            (at & active).mean(axis=0) for at in (leaders <= inner_low, leaders >= inner_high)
        ]
        return self._has_edges & (at_edge[0] > 0.5), self._has_edges & (at_edge[1] > 0.5)


def _has_edges(parameter: Parameter) -> bool:
    """A parameter with very few values is at an end of its range about as often as not."""
    least_span = (_FEWEST_VALUES - 1.5) * (parameter.step or parameter.kind == "integer")
    span = parameter.high - parameter.low
    return bool(parameter.limits) or (
        parameter.kind != "choice" and span > 0 and span >= least_span
    )


def reflect(unit: Floats) -> Floats:
    """Folds points back into the unit cube. Clipping would pile them up on its faces."""
    folded: Floats = np.abs(unit - 2 * np.rint(unit / 2))
    return folded
