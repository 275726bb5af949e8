"""A value as a sum of smooth curves, one for each parameter: penalised splines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag, eigh

from specs.arrays import Floats
from specs.space import Parameter, Space

_GRID, _MOST_CHOICES = 41, 30
_MOST_COLUMNS, _MOST_SPLINES = 500, 14
_SMOOTHINGS = np.logspace(-3, 4, 15)
# Beside the penalty on bends, so that fewer results than coefficients still give one answer.
_SHRINKAGE = 0.003
_RESULTS_PER_REGION = 4


@dataclass(frozen=True, eq=False)
class Term:
    """One parameter's columns. Each averages zero over `grid`, the values that it is shown at."""

    parameter: Parameter
    grid: Floats
    at_grid: Floats
    at_results: Floats
    penalty: Floats


@dataclass(frozen=True, eq=False)
class Fit:
    level: float  # the average over all ranges
    coefficients: list[Floats]  # for each term
    covariances: list[Floats]
    residuals: Floats  # each from a fit without that result
    explained: float  # the share of the variance, by those residuals


def term(parameter: Parameter, values: Floats, among: int) -> Term:
    """The values must not all be the same."""
    if parameter.kind == "choice":
        tried, counts = np.unique(values, return_counts=True)
        grid = np.sort(tried[np.argsort(-counts, kind="stable")[:_MOST_CHOICES]])
        at_grid, at_results = np.eye(len(grid)), 1.0 * (values[:, None] == grid)
        # A choice too rare to be shown counts as the average one.
        at_results[~at_results.any(axis=1)] = 1 / len(grid)
        penalty = 10 * _SHRINKAGE * np.eye(len(grid))
    else:
        space = Space([parameter])
        unit = space.to_unit(values[:, None])[:, 0]
        grid = np.unique(space.from_unit(np.linspace(unit.min(), unit.max(), _GRID)[:, None]))
        size = int(np.clip(_MOST_COLUMNS // among, 4, _MOST_SPLINES))
        knots = unit.min() + np.ptp(unit) * np.arange(-3, size + 1) / (size - 3)
        at_grid, at_results = (
            BSpline.design_matrix(x, knots, 3, extrapolate=True).toarray()
            for x in (space.to_unit(grid[:, None])[:, 0], unit)
        )
        bends = np.diff(np.eye(size), 2, axis=0)
        penalty = bends.T @ bends + _SHRINKAGE * np.eye(size)
    mean = at_grid.mean(axis=0)
    return Term(parameter, grid, at_grid - mean, at_results - mean, penalty)


def evening_weights(unit: Floats) -> Floats:
    """A search crowds around its best point. Under these, each region weighs the same."""
    side = max(int((len(unit) / _RESULTS_PER_REGION) ** (1 / unit.shape[1])), 2)
    corners = np.floor(np.where(unit == 1, side - 1, unit * side))
    _, regions, counts = np.unique(corners, axis=0, return_inverse=True, return_counts=True)
    weights: Floats = 1 / np.maximum(counts[regions.reshape(-1)], _RESULTS_PER_REGION)
    return weights / float(weights.max())


class Additive:
    """One decomposition serves every smoothing and every value that is fitted."""

    def __init__(self, terms: Sequence[Term], weights: Floats) -> None:
        self._weights = weights
        self._ends = np.cumsum([1, *(each.at_grid.shape[1] for each in terms)])
        design = np.column_stack([np.ones(len(weights)), *(each.at_results for each in terms)])
        penalty = block_diag(np.zeros((1, 1)), *(each.penalty for each in terms))
        self._roughness, self._basis = eigh(penalty, (design.T * weights) @ design + penalty)
        self._design = design @ self._basis

    def fit(self, values: Floats) -> Fit:
        """With the smoothing that best predicts each result from the others."""
        design, weights = self._design, self._weights
        mean = np.average(values, weights=weights)
        values = values - mean
        gains = 1 / (1 + np.outer(self._roughness, _SMOOTHINGS - 1))
        solutions = gains * (design.T @ (weights * values))[:, None]
        leverages = weights[:, None] * (design**2 @ gains)
        residuals = (values[:, None] - design @ solutions) / np.maximum(1 - leverages, 1e-9)
        errors = weights @ residuals**2
        best = int(errors.argmin())
        coefficients = self._basis @ solutions[:, best]
        # The sandwich estimate, since noise is seldom the same everywhere.
        scores = design * (weights * residuals[:, best])[:, None]
        gain, variance = gains[:, best], errors[best] / weights.sum()
        spread = gain[:, None] * (scores.T @ scores) * gain
        # What smoothing may have hidden.
        spread += np.diag(variance * gain**2 * self._roughness * _SMOOTHINGS[best])
        parts = [slice(*ends) for ends in zip(self._ends[:-1], self._ends[1:], strict=True)]
        return Fit(
            float(mean + coefficients[0]),
            [coefficients[part] for part in parts],
            [self._basis[part] @ spread @ self._basis[part].T for part in parts],
            residuals[:, best],
            max(1 - float(errors[best] / max(weights @ values**2, 1e-300)), 0),
        )
