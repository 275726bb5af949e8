"""Small fits: least-squares quadratics, and the means of groups of noisy values."""

from functools import cache

import numpy as np
import scipy

from specs.arrays import Floats, Ints

_RIDGE = 1e-11
# Differences count only when an F test is this sure of them.
_CONFIDENCE = 0.998


def term_count(dimensions: int) -> int:
    return (dimensions + 1) * (dimensions + 2) // 2


def terms(points: Floats, *, crossed: bool) -> Floats:
    """[terms, points]: 1, the coordinates, and their products, or only their squares."""
    size = points.shape[1]
    first, second = _pairs(size, crossed)
    design = np.empty((1 + size + len(first), len(points)))
    design[0], design[1 : 1 + size] = 1, points.T
    np.multiply(design[1 + first], design[1 + second], out=design[1 + size :])
    return design


def solve(design: Floats, targets: Floats) -> Floats:
    """The coefficients. A term that never varies gets none."""
    normal = design @ design.T
    normal.flat[:: len(normal) + 1] = normal.diagonal() * (1 + _RIDGE) + _RIDGE
    return np.linalg.solve(normal, design @ targets).astype(np.float64, copy=False)


def fit_quadratic(
    points: Floats, targets: Floats, weights: Floats, *, crossed: bool
) -> tuple[Floats, Floats]:
    """The gradient at the origin, and the Hessian. The weights multiply the residuals."""
    size = points.shape[1]
    coefficients = solve(terms(points, crossed=crossed) * weights, targets * weights)
    half = np.zeros((size, size))
    half[_pairs(size, crossed)] = coefficients[size + 1 :]
    return coefficients[1 : size + 1], half + half.T


@cache
def _pairs(dimensions: int, crossed: bool) -> tuple[Ints, Ints]:
    first, second = np.triu_indices(dimensions) if crossed else np.diag_indices(dimensions)
    return first, second


def group_means(
    values: Floats, groups: Ints, size: int, noise: float | None = None, noise_samples: int = 0
) -> tuple[Floats, Floats]:
    """Each group's mean, and that estimate's variance. `values` should average about zero.

    The noise's variance is taken from within the groups, unless `noise` rests on more samples.
    """
    counts, sums = np.bincount(groups, minlength=size), np.bincount(groups, values, size)
    used = int(np.count_nonzero(counts))
    between = float(sums @ (sums / np.maximum(counts, 1)))
    if (spare := len(groups) - used) > noise_samples:
        noise, noise_samples = max(float(values @ values) - between, 0) / spare, spare
    if noise is None or between <= used * noise * scipy.special.fdtri(
        used, noise_samples, _CONFIDENCE
    ):
        return np.zeros(len(sums)), np.zeros(len(sums))
    signal = (between - used * noise) / len(groups)
    shares = signal / (np.maximum(counts, 1) * signal + noise)
    return shares * sums, shares * noise
