"""What is not a plain number: choices, which have no order, and values on a grid."""

import numpy as np

from specs import Spec
from specs.arrays import Floats

_APART = 0.5  # two words of a choice, as a share of a range
_LONGEST_CODE = 16


class Discrete:
    """Codes, redraws and rounds the parameters that are choices or lie on a grid.

    A choice of two words is left as a number, since two values have no order to get wrong.
    """

    def __init__(self, spec: Spec) -> None:
        space, self.resolution = spec.space, spec.resolution
        self.is_choice = np.array([len(parameter.choices) > 2 for parameter in space])
        self.choices = np.flatnonzero(self.is_choice)
        self._codes = [_codes(len(p.choices)) for p in space if len(p.choices) > 2]
        self.numbers = len(space) - len(self._codes)
        self.coded_size = self.numbers + sum(codes.shape[1] for codes in self._codes)
        is_even = (space.steps > 0) & ~self.is_choice & [not p.log for p in space]
        self._steps = np.where(is_even, self.resolution, 0)

    def coded(self, points: Floats) -> Floats:
        """The numbers, and then for each choice coordinates that set its words equally apart."""
        if not self._codes:
            return points
        words = (
            codes[(points[:, column] * len(codes)).astype(np.int64).clip(0, len(codes) - 1)]
            for column, codes in zip(self.choices, self._codes, strict=True)
        )
        return np.hstack([points[:, ~self.is_choice], *words])

    def redrawn(self, points: Floats, chance: float, rng: np.random.Generator) -> Floats:
        """Each choice is drawn anew with that chance."""
        if not self._codes:
            return points
        is_redrawn = self.is_choice & (rng.random(points.shape) < chance)
        return np.where(is_redrawn, rng.random(points.shape), points)

    def nudged(self, points: Floats, rng: np.random.Generator) -> Floats:
        """With a value or two moved to a neighbour on its grid, or to another word."""
        if not (count := np.count_nonzero(self.resolution)):
            return points
        is_moved = (rng.random(points.shape) < 1 / (1 + count)) & ~self.is_choice
        points = points + is_moved * self.resolution * rng.choice([-1, 1], points.shape)
        return self.redrawn(points, 0.5 / max(len(self.choices), 1), rng)

    def rounded(self, points: Floats, axes: Floats) -> Floats:
        """Onto the grids, the coarsest first, as in Babai's nearest plane.

        The parameters that are left follow each rounding as they would in a Gaussian with these
        `axes`. Rounding each alone would leave a narrow valley that runs across the grid.
        """
        if not (count := np.count_nonzero(self._steps)):
            return points
        order = np.argsort(-self._steps, kind="stable")
        triangle, points = np.linalg.qr(axes[:, order]).R, points[:, order]
        for index, step in enumerate(self._steps[order[:count]]):
            nearest = (np.floor(points[:, index] / step) + 0.5) * step
            points += np.outer(nearest - points[:, index], triangle[index] / triangle[index, index])
        return points[:, np.argsort(order)]


def _codes(words: int) -> Floats:
    if words <= _LONGEST_CODE:
        return np.eye(words) * _APART / 2**0.5
    # Random points in many dimensions are all about equally far apart.
    codes = np.random.default_rng(words).standard_normal((words, _LONGEST_CODE))
    codes *= _APART / 2**0.5 / np.linalg.norm(codes, axis=1, keepdims=True)
    return codes
