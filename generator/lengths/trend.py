"""The logarithm of a job's length over the whole space: slopes, curves, and pairs' products."""

from itertools import combinations

import numpy as np
import scipy

from generator.model.fitting import group_means
from generator.stateful import Stateful
from specs.arrays import Floats, Ints
from specs.space import Space

_SLOPE_RIDGE = 0.01
_CLEARLY_BETTER = 0.85  # as a share of the squared error
_MOST_DENSE_SLOPES, _SPARSE_STEPS = 300, 500
_STEPS = 512  # of each parameter's curve
_FINE_BINS = (64, 512)
_RESULTS_PER_KNOT, _MOST_KNOTS = 10, 17
_MOST_PAIRED, _ENOUGH_FOR_EFFECTS = 8, 4000
_GRID_SIDES, _GRIDDED = (4, 8, 16, 32, 64), 4
_RIDGES = np.logspace(-6, 2, 17)


class Trend(Stateful):
    """A regression of log lengths on the parameters.

    Only the slopes extrapolate. Curves, products and grids are added as far as the results support
    them.
    """

    saved = (
        "_slopes",
        "_curves",
        "_effects",
        "_paired",
        "_products",
        "_product_range",
        "_grids",
        "_grid_axes",
    )
    resized = ("_paired", "_products", "_grids", "_grid_axes")

    def __init__(self, space: Space) -> None:
        self._space, self._axes = space, np.arange(len(space))
        # The slopes are a constant, one for each parameter, and then one for each choice.
        counts = np.array([len(parameter.choices) for parameter in space])
        self._slopes: Floats = np.zeros(1 + len(space) + counts.sum())
        self._choosers = np.flatnonzero(counts)
        self._first_choices = (1 + len(space) + np.cumsum(counts) - counts)[self._choosers]
        self._forget_all_but_slopes()

    @property
    def slope_count(self) -> int:
        return len(self._slopes)

    def __call__(self, params: Floats) -> Floats:
        from generator.lengths.kernels import trend_at

        logs = trend_at(
            np.ascontiguousarray(self._space.to_unit(params)),
            *(self._slopes, self._curves, self._effects, self._paired, self._products),
            *(self._product_range, self._grids, self._grid_axes),
        )
        if len(self._choosers):
            logs += self._slopes[self._chosen(params)].sum(axis=1)
        return logs

    def fit(self, params: Floats, logs: Floats, *, curved: bool) -> None:
        unit = self._space.to_unit(params)
        steps = self._steps(unit)
        self._fit_slopes(params, unit, logs)
        self._forget_all_but_slopes()
        knots = min(len(logs) // (_RESULTS_PER_KNOT * len(self._axes)), _MOST_KNOTS)
        if knots < 3 or not curved:
            return
        self._fit_curves(steps, logs - self(params), knots)
        left = logs - self(params)
        self._fit_wiggles(steps, left)
        self._fit_grids(steps, left)

    def _fit_slopes(self, params: Floats, unit: Floats, logs: Floats) -> None:
        """Ridge regression. With many choices it is sparse, so its cost follows their number."""
        numeric = np.hstack([np.ones((len(unit), 1)), unit.clip(-1, 2) - 0.5])
        chosen = self._chosen(params)
        if self.slope_count <= _MOST_DENSE_SLOPES:
            design = np.pad(numeric, ((0, 0), (0, self.slope_count - numeric.shape[1])))
            np.put_along_axis(design, chosen, 1.0, axis=1)
            penalty = np.diag([0.0] + [_SLOPE_RIDGE] * (self.slope_count - 1))
            self._slopes[:] = _slopes_or_constant(design, penalty, logs)
            return
        values = np.hstack([numeric, np.ones(chosen.shape)])
        columns = np.hstack([np.broadcast_to(np.arange(numeric.shape[1]), numeric.shape), chosen])
        rows = (values.ravel(), columns.ravel(), values.shape[1] * np.arange(len(logs) + 1))
        sparse = scipy.sparse.csr_array(rows, shape=(len(logs), self.slope_count))
        # This penalty reaches the constant too, so the mean is kept out of it.
        self._slopes[:] = scipy.sparse.linalg.lsqr(
            sparse, logs - logs.mean(), _SLOPE_RIDGE**0.5, iter_lim=_SPARSE_STEPS
        )[0]
        self._slopes[0] += logs.mean()

    def _forget_all_but_slopes(self) -> None:
        self._grids: Floats = np.empty((0, _GRID_SIDES[-1], _GRID_SIDES[-1]))
        self._grid_axes: Ints = np.empty((0, 2), np.int64)
        self._curves = np.zeros((len(self._axes), _STEPS))
        self._effects = np.zeros_like(self._curves)
        self._paired: Ints = np.empty(0, np.int64)
        self._products, self._product_range = np.zeros((0, 0)), np.zeros(2)

    def _fit_curves(self, steps: Ints, residuals: Floats, knots: int) -> None:
        """Curves alone first, since the products are of what each parameter does by itself."""
        positions = (np.arange(_STEPS) + 0.5) / _STEPS
        hats = np.maximum(1 - np.abs(positions[:, None] * (knots - 1) - np.arange(knots)), 0)
        design = hats[steps.T % _STEPS].reshape(len(residuals), -1)
        few = slice(None, None, 1 + len(residuals) // _ENOUGH_FOR_EFFECTS)
        effects = _ridge(design[few], residuals[few]).reshape(-1, knots) @ hats.T
        effects += self._slopes[1 : 1 + len(self._axes), None] * positions
        seen = effects.take(steps)
        sizes = seen.std(axis=1)
        self._effects = (effects - seen.mean(axis=1)[:, None]) / (3 * sizes[:, None] + 1e-9)
        self._paired = np.argsort(-sizes)[: min(_MOST_PAIRED, knots)]
        factors, count = self._factors(steps), len(self._paired)
        first, second = np.triu_indices(2 * count, 1)
        apart = first % count != second % count
        first, second = first[apart], second[apart]
        products = (factors[first] * factors[second]).T
        weights = _ridge(np.hstack([design, products]), residuals)
        curve_weights, product_weights = np.split(weights, [design.shape[1]])
        self._curves = curve_weights.reshape(-1, knots) @ hats.T
        self._products = np.zeros((2 * count, 2 * count))
        self._products[first, second] = product_weights
        fitted = products @ product_weights
        self._product_range = np.array([fitted.min(), fitted.max()])

    def _fit_wiggles(self, steps: Ints, left: Floats) -> None:
        """Detail too fine for the knots. It is taken out of `left`."""
        for bins in (bins for bins in _FINE_BINS if bins <= len(left)):
            for axis, own_steps in enumerate(steps % _STEPS):
                groups = own_steps // (_STEPS // bins)
                means = group_means(left, groups, bins)[0]
                left -= means[groups]
                self._curves[axis] += np.repeat(means, _STEPS // bins)

    def _fit_grids(self, steps: Ints, left: Floats) -> None:
        """What two parameters do together that no product describes, such as a slanting edge."""
        finest = _GRID_SIDES[-1]
        for axes in combinations(self._paired[:_GRIDDED].tolist(), 2):
            grid = np.zeros((finest, finest))
            for side in (side for side in _GRID_SIDES if side**2 <= len(left)):
                groups = _squares(steps[list(axes)], side)
                means = group_means(left, groups, side**2)[0]
                left -= means[groups]
                grid += np.kron(means.reshape(side, side), np.ones((finest // side,) * 2))
            if grid.any():
                self._grids = np.concatenate([self._grids, [grid]])
                self._grid_axes = np.vstack([self._grid_axes, axes])

    def _factors(self, steps: Ints) -> Floats:
        """[factors, points]: each paired parameter's own effect, and its position."""
        paired = steps[self._paired]
        return np.vstack([self._effects.take(paired), paired % _STEPS / _STEPS - 0.5])

    def _steps(self, unit: Floats) -> Ints:
        """[parameters, points]: places in the flattened tables."""
        steps = (unit.T * _STEPS).clip(0, _STEPS - 1).astype(np.int64, order="C")
        return steps + _STEPS * self._axes[:, None]

    def _chosen(self, params: Floats) -> Ints:
        """[points, parameters with choices]: the places of their choices among the slopes."""
        places: Ints = self._first_choices + params[:, self._choosers].astype(np.int64)
        return places


def _slopes_or_constant(design: Floats, penalty: Floats, logs: Floats) -> Floats:
    """No slopes, if a constant predicts each result from all the others clearly better."""
    inverse = np.linalg.inv(design.T @ design + penalty)
    slopes: Floats = inverse @ (design.T @ logs)
    leverages = (design @ inverse * design).sum(axis=1)
    errors = (logs - design @ slopes) / np.maximum(1 - leverages, 1e-9)
    constant_errors = (logs - logs.mean()) * len(logs) / max(len(logs) - 1, 1)
    if constant_errors @ constant_errors < _CLEARLY_BETTER * (errors @ errors):
        slopes[0], slopes[1:] = logs.mean(), 0
    return slopes


def _squares(steps: Ints, side: int) -> Ints:
    """Where in a flattened grid each point lies, given its steps on two parameters."""
    rows, columns = steps % _STEPS // (_STEPS // side)
    squares: Ints = rows * side + columns
    return squares


def _ridge(design: Floats, targets: Floats) -> Floats:
    """With the penalty that generalised cross-validation prefers."""
    strengths, directions = np.linalg.eigh(design.T @ design)
    strengths, pulls = strengths.clip(0), targets @ design @ directions
    damped = strengths + _RIDGES[:, None] * len(targets)
    squares = targets @ targets - (pulls**2 * (2 * damped - strengths) / damped**2).sum(axis=1)
    # Counting each degree of freedom 1.4 times is the usual guard against too small a penalty.
    spare = np.maximum(len(targets) - 1.4 * (strengths / damped).sum(axis=1), 1e-9)
    weights: Floats = directions @ (pulls / damped[np.argmin(squares.clip(1e-12) / spare**2)])
    return weights
