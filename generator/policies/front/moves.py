"""The moves that make new points from those on and near the front."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from generator.policies.auto.discrete import Discrete
from generator.policies.auto.moves import hop, scales
from specs.arrays import Floats, Ints

_MOST_DRAWN = 300
_STEPS = 0.15, 3  # as shares of a difference; those above 1 are cut to it
_MOST_CROSSED = 0.8  # of the parameters
_END_SHARE = 0.2


@dataclass(frozen=True)
class Parents:
    """Points in no order, with their losses on the front's scale and each one's chance."""

    points: Floats
    losses: Floats
    chances: Floats
    discrete: Discrete

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """The ends of the front get a share of their own, since only they can extend it."""
        rows = np.searchsorted(np.cumsum(self.chances), rng.random(count) * self.chances.sum())
        ends = rng.choice(self.losses.argmin(axis=0), count)
        return np.where(rng.random(count) < _END_SHARE, ends, rows.clip(0, len(self.points) - 1))

    def near(self, rows: Ints, fewest: float, rng: np.random.Generator) -> Floats:
        """Points with about the same goals: each the nearest of a few others, or of many."""
        from generator.policies.front import kernels

        most = max(min(len(self.points), _MOST_DRAWN), fewest)
        draws = scales(fewest, most + 1, len(rows), rng)[:, 0].astype(np.int64)
        return self.points[kernels.nearest_drawn(self.losses, rows, draws, rng)]


Move = Callable[[Parents, int, np.random.Generator], Floats]


def between(parents: Parents, count: int, rng: np.random.Generator) -> Floats:
    """On the line through two neighbours, which fills the gap between them or goes on beyond."""
    own = parents.points[rows := parents.draw(count, rng)]
    other = parents.near(rows, 3, rng)
    points = own + rng.uniform(-0.8, 0.8, (count, 1)) * (other - own)
    return np.where(parents.discrete.is_choice, own, points)


def difference(parents: Parents, count: int, rng: np.random.Generator) -> Floats:
    """Differential evolution's step among neighbours, in all parameters or in a few."""
    own = parents.points[rows := parents.draw(count, rng)]
    one, other = parents.near(rows, 1, rng), parents.near(rows, 1, rng)
    moved = own + np.minimum(scales(*_STEPS, count, rng), 1) * (one - other)
    moved = np.where(parents.discrete.is_choice, one, moved)
    return np.where(_some(own.shape, rng.choice([0.15, 1], (count, 1)), rng), moved, own)


def crossover(parents: Parents, count: int, rng: np.random.Generator) -> Floats:
    """With some values from anywhere on the front, which joins gains made apart."""
    own = parents.points[parents.draw(count, rng)]
    other = parents.points[parents.draw(count, rng)]
    return np.where(_some(own.shape, rng.uniform(0, _MOST_CROSSED, (count, 1)), rng), other, own)


def coordinate(parents: Parents, count: int, rng: np.random.Generator) -> Floats:
    """With one parameter moved far."""
    return hop(parents.points[parents.draw(count, rng)], parents.discrete, rng)


def nudge(parents: Parents, count: int, rng: np.random.Generator) -> Floats:
    """A step of any size in a few parameters, about as long as the way to a neighbour or less."""
    own = parents.points[rows := parents.draw(count, rng)]
    way = np.abs(parents.near(rows, 1, rng) - own).mean(axis=1, keepdims=True)
    steps = (way + 0.01) * scales(0.02, 1.5, count, rng) * rng.standard_normal(own.shape)
    steps *= _some(own.shape, rng.random((count, 1)) ** 2, rng) & ~parents.discrete.is_choice
    return parents.discrete.nudged(own + steps, rng)


def to_the_edge(parents: Parents, count: int, rng: np.random.Generator) -> Floats:
    """With some of the values that are near an end of their range put right at it."""
    own = parents.points[parents.draw(count, rng)]
    ends = own.clip(0, 1).round()
    is_near = np.abs(own - ends) < scales(0.02, 0.5, count, rng)
    is_moved = is_near & _some(own.shape, rng.uniform(0, 1.5, (count, 1)), rng)
    return np.where(is_moved & ~parents.discrete.is_choice, ends, own)


def _some(shape: tuple[int, ...], chances: Floats, rng: np.random.Generator) -> Floats:
    """Which parameters of each row move. One always does."""
    surely = rng.integers(shape[1], size=(shape[0], 1)) == np.arange(shape[1])
    return np.asarray(surely | (rng.random(shape) < chances))


# Each with its share of the jobs.
MOVES: dict[Move, float] = {between: 1, difference: 2, crossover: 2, coordinate: 3, nudge: 1}
