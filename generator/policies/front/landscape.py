"""The settings that the front search goes by, on the front's scale."""

from functools import cached_property

import numpy as np

from generator.model.front.estimates import Estimates
from generator.model.front.front import Front
from generator.model.front.geometry import Scale, leads, thinned, unbeaten
from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.frame import to_nearest_better
from generator.policies.front.moves import Parents
from specs.arrays import Floats, Ints

_PARENTS_PER_DIMENSION, _MOST_HELD_PARENTS = 3, 300
_WIDEST_GAP = 0.9  # as a quantile of the gaps
_LEAST_TRADE = 0.005  # that a parent gains in one goal for each unit that it loses in others
_LONERS, _LONERS_FROM_FRONT, _LONERS_FROM_REST = 20, 150, 300
TILT = 0.01  # the least weight of a goal, or a search would drift where the others are flat


class Landscape:
    """The front and the settings behind it, as points and scaled losses.

    `held` settings are not learned yet, and stand beside the front's own.
    """

    def __init__(self, model: Model, front: Front, discrete: Discrete, held: Estimates | None):
        self.discrete, self.source = discrete, front.known
        known, rows = front.known, np.union1d(front.members, front.hopefuls)
        self.scale, self._gaps = front.scale, front.gaps
        if held:
            rows = np.concatenate([rows, len(known) + np.flatnonzero(held.is_acceptable)])
            known = Estimates.join([known, held])
        self.known, self.points = known, model.spec.space.to_unit(known.params)
        self.valued = np.flatnonzero(known.is_valued)
        rows = rows[known.is_acceptable[rows]]
        if held and len(rows):
            self.scale = Scale.of(known.losses[rows])
            rows = rows[unbeaten(known.losses[rows])]
        self.losses = self.scale(known.losses)
        if held or front.is_estimated:
            kept, self._gaps = thinned(self.losses[rows], _MOST_HELD_PARENTS)
            rows = rows[kept]
        self.front = rows

    @cached_property
    def parents(self) -> Parents:
        """The front, with the next best while it is small. A wide gap raises a point's chance."""
        rows, chances = self.front, np.minimum(self._gaps, 1)
        if len(rows):
            scaled = self.losses[rows]
            proper = unbeaten(scaled + _LEAST_TRADE * scaled.sum(axis=1, keepdims=True))
            rows, gaps = rows[proper], chances[proper]
            chances = np.minimum(gaps, np.quantile(gaps, _WIDEST_GAP)) + 1e-12
        if (lacking := _PARENTS_PER_DIMENSION * (self.points.shape[1] + 1) - len(rows)) > 0:
            others = self._by_merit(np.setdiff1d(self.valued, rows))[:lacking]
            rows = np.concatenate([rows, others])
            usual = chances.mean() if len(chances) else 1
            chances = np.concatenate([chances, usual / (2 + np.arange(len(others)))])
        order = np.random.default_rng(len(self.points)).permutation(len(rows))
        rows = rows[order]
        return Parents(self.points[rows], self.losses[rows], chances[order], self.discrete)

    @cached_property
    def loners(self) -> Ints:
        """Good results that lie furthest from any better one."""
        rest = self._by_merit(np.setdiff1d(self.valued, self.front))[:_LONERS_FROM_REST]
        rows = np.append(self.front[:: 1 + len(self.front) // _LONERS_FROM_FRONT], rest)
        distances = to_nearest_better(self.points[rows])
        distances[0] = 0
        return rows[np.argsort(-distances)[:_LONERS]]

    def _by_merit(self, rows: Ints) -> Ints:
        behind: Floats = self.losses[rows].sum(axis=1)
        if len(self.front):
            behind = -leads(self.losses[rows], self.losses[self.front]) + TILT * behind
        return rows[np.lexsort((behind, self.known.violations[rows]))]
