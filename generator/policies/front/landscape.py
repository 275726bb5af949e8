"""The settings that the front search goes by, on the front's scale."""

from functools import cached_property

import numpy as np

from generator.model.front.estimates import Estimates
from generator.model.front.front import Front
from generator.model.front.geometry import Scale, leads, thinned, unbeaten
from generator.model.goal import with_violation
from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.frame import to_nearest_better
from generator.policies.auto.niche import Niche
from generator.policies.front.moves import Parents
from specs.arrays import Floats, Ints

_PARENTS_PER_DIMENSION, _MOST_HELD_PARENTS = 3, 300
_WIDEST_GAP = 0.9  # as a quantile of the gaps
_LEAST_TRADE, _POWER = 0.02, 1
_EVEN = 8
_NEAR = 6
_BP = 0
_TILT = 0.01  # the least weight of a goal, or a niche would drift where the others are flat


class Landscape:
    """`held` settings are not learned yet, and stand beside the front's own."""

    def __init__(self, model: Model, front: Front, discrete: Discrete, held: Estimates | None):
        self._discrete, self.source = discrete, front.known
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
        rows, gaps = self.front, np.minimum(self._gaps, 1)
        if len(rows):
            scaled = self.losses[rows]
            proper = unbeaten(scaled + _LEAST_TRADE * scaled.sum(axis=1, keepdims=True))
            rows, gaps = rows[proper], gaps[proper]
        chances = (
            (np.minimum(gaps, np.quantile(gaps, _WIDEST_GAP)) + 1e-12) ** _POWER
            if len(rows)
            else gaps
        )
        if (lacking := _PARENTS_PER_DIMENSION * (self.points.shape[1] + 1) - len(rows)) > 0:
            others = self._by_merit(np.setdiff1d(self.valued, rows))[:lacking]
            rows = np.concatenate([rows, others])
            usual = chances.mean() if len(chances) else 1
            chances = np.concatenate([chances, usual / (2 + np.arange(len(others)))])
        order = np.random.default_rng(len(self.points)).permutation(len(rows))
        rows = rows[order]
        return Parents(self.points[rows], self.losses[rows], chances[order], self._discrete)

    def niche(self, kind: str, elite: int, rng: np.random.Generator) -> Niche:
        """The best settings for one goal, for a weighted sum, or for passing one parent."""
        losses, goals = self.losses[self.valued], self.losses.shape[1]
        if kind == "basin" and len(self.front):
            seed = rng.choice(self._outsiders)
            near = self.valued[
                np.argsort(np.square(self.points[self.valued] - self.points[seed]).sum(1))[
                    : _NEAR * (self.points.shape[1] + 1)
                ]
            ]
            ahead = self.losses[near] - self.losses[seed]
            merits = with_violation(
                ahead.max(axis=1) + ahead.mean(axis=1), self.known.violations[near]
            )
            return Niche.of(self._discrete, self.points[near], merits)
        if kind == "parent" or (kind == "broad" and rng.random() < _BP):
            ahead = losses - self.parents.losses[self.parents.draw(1, rng)]
            merits = ahead.max(axis=1) + 0.3 * ahead.mean(axis=1)
        elif kind == "end":
            merits = losses @ (np.eye(goals)[rng.integers(goals)] + _TILT * rng.random() ** 2)
        else:
            merits = losses @ rng.dirichlet(
                np.full(goals, 1 if kind in ("sum", "broad") else _EVEN)
            )
        merits = with_violation(merits, self.known.violations[self.valued])
        return Niche.of(self._discrete, self.points[self.valued], merits, elite)

    @cached_property
    def _outsiders(self) -> Ints:
        rows = self._by_merit(self.valued)[: len(self.front) + 300]
        rows = np.concatenate(
            [self.parents_rows, np.setdiff1d(rows, self.front, assume_unique=True)]
        )
        gaps = to_nearest_better(self.points[rows])
        gaps[0] = 0
        return rows[np.argsort(-gaps)[:20]]

    @property
    def parents_rows(self):
        return self.front[:: 1 + len(self.front) // 150]

    def _by_merit(self, rows: Ints) -> Ints:
        behind: Floats = self.losses[rows].sum(axis=1)
        if len(self.front):
            behind = -leads(self.losses[rows], self.losses[self.front]) + _TILT * behind
        return rows[np.lexsort((behind, self.known.violations[rows]))]
