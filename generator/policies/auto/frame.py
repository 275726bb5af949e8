"""Coordinates in which a cloud of points is round."""

from typing import NamedTuple

import numpy as np
import scipy

from specs.arrays import Floats


class Frame(NamedTuple):
    """`steps @ axes` is in the unit cube's terms, and `offsets @ inverse` is in the frame's."""

    centre: Floats
    axes: Floats
    inverse: Floats
    widths: Floats  # the standard deviation along each side of the cube

    @classmethod
    def around(
        cls, centre: Floats, points: Floats, weights: Floats, padding: Floats | float
    ) -> "Frame":
        """`padding` is added to the variance on each side of the cube."""
        offsets = points - centre
        covariance = (offsets.T * weights) @ offsets
        diagonal = covariance.diagonal() * (1 + 1e-12) + padding + 1e-30
        covariance.flat[:: len(centre) + 1] = diagonal
        axes = np.linalg.cholesky(covariance).T.astype(np.float64)
        return cls(centre, axes, np.linalg.inv(axes).astype(np.float64), np.sqrt(diagonal))

    @classmethod
    def of(cls, points: Floats, padding: Floats | float = 0.0) -> "Frame":
        weights = np.full(len(points), 1 / len(points))
        return cls.around(weights @ points, points, weights, padding)

    def distances(self, points: Floats, origin: Floats) -> Floats:
        """Squared and per dimension, so about 1 within the cloud."""
        steps = (points - origin) @ self.inverse
        squares: Floats = np.einsum("ij,ij->i", steps, steps)
        return squares / len(origin)


def to_nearest_better(ranked: Floats) -> Floats:
    """Each point's distance from the nearest one before it, which for the first is infinite."""
    distances = scipy.spatial.distance.cdist(ranked, ranked)
    nearest: Floats = np.where(np.tri(len(ranked), k=-1), distances, np.inf).min(axis=1)
    return nearest


def rank_weights(count: int) -> Floats:
    weights = np.log((count + 0.5) / np.arange(1, count + 1))
    return weights / float(weights.sum())
