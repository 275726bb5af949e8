"""Conditional parameters: keeping up a small search in each branch that the leader is not in."""

import numpy as np

from generator.model.rules import names_behind
from generator.policies.auto.moves import scales
from generator.stateful import Stateful
from specs import Spec
from specs.arrays import Floats

_KEPT = 6
_SWITCHED_SHARE = 0.3
_SIZES = 0.3, 1.5


class Branches(Stateful):
    """Remembers each conditional parameter's values in the best results where it was active.

    A niche cannot, since a parameter that is inactive in all its results has one value there.
    """

    saved = ("_values", "_losses")

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        names = np.array(spec.space.names)
        parents = {
            n for condition in spec.conditions.values() for n in names_behind(spec, condition)
        }
        self._parents = np.flatnonzero(np.isin(names, list(parents)))
        self._columns = np.flatnonzero(np.isin(names, list(spec.conditions)))
        self._values = np.zeros((_KEPT, len(self._columns)))
        self._losses = np.full((_KEPT, len(self._columns)), np.inf)

    def learn(self, params: Floats, points: Floats, losses: Floats) -> None:
        active = self._spec.active(params)[:, self._columns]
        losses = np.vstack([self._losses, np.where(active, losses[:, None], np.inf)])
        best = np.argsort(losses, axis=0, kind="stable")[:_KEPT]
        values = np.vstack([self._values, points[:, self._columns]])
        self._values = np.take_along_axis(values, best, axis=0)
        self._losses = np.take_along_axis(losses, best, axis=0)

    def vary(self, points: Floats, leader: Floats, rng: np.random.Generator) -> Floats:
        """Sends some of the leader's points to other branches, with values that did well there."""
        count, points = len(points), points.copy()
        rows = np.flatnonzero(rng.random(count) < _SWITCHED_SHARE)
        if len(self._parents):
            points[rows, rng.choice(self._parents, len(rows))] = rng.random(len(rows))
        # One rank for a whole row, so that a branch's values come from one result.
        ranks = (_KEPT * rng.random(count) ** 3).astype(np.int64)
        steps = scales(*_SIZES, count, rng) * rng.standard_normal((count, len(self._columns)))
        spread = np.maximum(self._values.std(axis=0), self._spec.resolution[self._columns] / 2)
        drawn = np.where(
            np.isfinite(self._losses[-1]),
            self._values[ranks] + spread * steps,
            rng.random(steps.shape),
        )
        dormant = ~self._spec.active(self._spec.space.from_unit(leader[None]))[0, self._columns]
        points[:, self._columns[dormant]] = drawn[:, dormant]
        return points
