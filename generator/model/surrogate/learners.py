"""The two ways to fit a value over the space: a Gaussian process, and a forest.

Each is fitted `FOLDS` times, leaving out one fold of the points. That gives every point a
prediction that did not see it, and every answer replicates that show how sure it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy
from numpy.typing import NDArray

from specs.arrays import Bools, Floats, Ints

FOLDS = 8
_RANDOM_TREES, _GREEDY_TREES = 12, 3  # for each fold
_POINTS_FOR_FEWER_TREES = 2500
_LEAF_PER_NOISE, _FEWEST_LEAVES = 6, 30
_MOST_POINTS, _SPREAD_SHARE = 1200, 0.75
_TUNING_POINTS, _TUNING_POINTS_PER_INPUT, _MOST_TUNING_POINTS = 100, 50, 500
_TUNING_STEPS = 50
_POOLED = 0.1  # of the noise
_CHUNK, _NEIGHBOURS = 512, 5
_CLAIM_OF_SMOOTH_PLACES = 0.05
# The logarithms of the tuned values: a prior's mean and deviation, and the bounds.
_SCALE = (0.0, 3.0, -9.0, 5.0)  # one over a length scale
_LEVEL = (-3.0, 5.0, -20.0, 7.0)  # the variance that a choice's words add
_NOISE = (-5.0, 10.0, -21.0, 7.0)


@dataclass(frozen=True, eq=False)
class Points:
    """Distinct inputs: places in the unit cube, but for a choice or a case its index."""

    inputs: Floats
    is_choice: Bools  # for each column
    counts: Floats  # how many noisy results each value is the mean of
    folds: Ints


class Learner(Protocol):
    held_out: tuple[Floats, Floats]  # as `predict` gives for the points, without each one's fold

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The mean, and a rough variance of one result."""

    def replicates(self, inputs: Floats) -> Floats:
        """[folds, inputs]: the mean without each fold."""


def squared_distances(one: Floats, other: Floats, scales: Floats, is_choice: Bools) -> Floats:
    """[one, other]. Two words of a choice are as far apart as the ends of a range."""
    a, b = (each[:, ~is_choice] * scales[~is_choice] for each in (one, other))
    squares: Floats = scipy.spatial.distance.cdist(a, b, "sqeuclidean")
    for column in np.flatnonzero(is_choice):
        squares += scales[column] ** 2 * (one[:, column, None] != other[:, column])
    return squares


def spread_out(points: Points, count: int, scales: Floats, claims: Floats | float = 1) -> Ints:
    """So many rows: most of them each as far as can be from those before, and the rest at random.

    The random ones fall where points are crowded, and show the noise and the fine detail there.
    A point's squared distance is multiplied by its claim.
    """
    inputs = points.inputs
    if len(inputs) <= count:
        return np.arange(len(inputs))
    room, row = np.full(len(inputs), np.inf), 0
    for _ in range(int(_SPREAD_SHARE * count)):
        room = np.minimum(
            room, squared_distances(inputs[[row]], inputs, scales, points.is_choice)[0]
        )
        room[row] = -1
        row = int((room * claims).argmax())
    taken, others = np.flatnonzero(room < 0), np.flatnonzero(room >= 0)
    return np.union1d(taken, np.random.default_rng(0).permutation(others)[: count - len(taken)])


def in_chunks(function: Callable[[Floats], Floats], rows: Floats) -> Floats:
    """Keeps the matrices of distances small. The function gives a column for each row."""
    starts = range(0, max(len(rows), 1), _CHUNK)
    return np.hstack([function(rows[at : at + _CHUNK]) for at in starts])


class GaussianProcess:
    """A Matérn 5/2 kernel with a length scale for each input, and a level for each word.

    Its cost is cubic in the points, so it takes a well-spread part of them. Each of the others is
    pooled with the nearest of those, if the two differ by less than the noise.
    """

    def __init__(
        self, points: Points, values: Floats, *, logarithmic: bool = False, focus: int | None = None
    ) -> None:
        """With a `focus`, it is tuned to the fine detail around the point in that row."""
        self._is_choice, self._logarithmic = points.is_choice, logarithmic
        targets = np.log(values) if logarithmic else values
        self._find_scales(points, targets, focus)
        claims = self._roughness(points, targets) if len(targets) > _MOST_POINTS else 1
        owners = self._owners(points, spread_out(points, _MOST_POINTS, self.scales, claims))
        pools, pooled = _pools(points, targets, owners)
        self._inputs = pools.inputs
        covariance = self._kernel(self._inputs) + np.diag(self._noise / pools.counts)
        self._factor = scipy.linalg.cholesky(covariance, lower=True, check_finite=False)
        self._centre, self._weights = _solve(self._factor, pooled)
        self._variance = float(self._weights @ (pooled - self._centre)) / len(pooled)
        self._limits = targets.min() - np.ptp(targets), targets.max() + min(np.ptp(targets), 2)
        self._smearing = 1.0
        means, variances = self._hold_out(points, owners, pools, pooled)
        if logarithmic:
            # Duan's smearing: the mean of a noisy value lies above the exponential of its mean log.
            fitted = pooled - self._weights * self._noise / pools.counts
            self._smearing = float(np.exp(targets - fitted[owners])[owners >= 0].mean())
        self.held_out = self._in_own_units(means, variances)

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        return self._in_own_units(*self._posterior(inputs))

    def replicates(self, inputs: Floats) -> Floats:
        return self._in_own_units(self._without_folds(inputs), np.zeros(1))[0]

    @property
    def noise(self) -> float:
        """Its variance, on the scale that was fitted."""
        return float(self._variance * self._noise)

    def _without_folds(self, inputs: Floats) -> Floats:
        return np.asarray(self._centre + self._fold_weights @ self._kernel(inputs).T)

    def _posterior(self, inputs: Floats) -> Floats:
        kernel = self._kernel(inputs)
        solved = scipy.linalg.solve_triangular(
            self._factor, kernel.T, lower=True, check_finite=False
        )
        doubt = 1 + self._levels.sum() - np.einsum("ij,ij->j", solved, solved)
        return np.array([self._centre + kernel @ self._weights, doubt.clip(0) + self._noise])

    def _in_own_units(self, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
        variances = self._variance * variances
        if not self._logarithmic:
            return means, variances
        means = self._smearing * np.exp(means.clip(*self._limits))
        return means, means**2 * np.expm1(variances.clip(max=2))

    def _find_scales(self, points: Points, targets: Floats, focus: int | None) -> None:
        inputs, alike = points.inputs, np.ones(len(self._is_choice))
        count = min(_TUNING_POINTS + _TUNING_POINTS_PER_INPUT * len(alike), _MOST_TUNING_POINTS)
        if focus is not None:
            squares = squared_distances(inputs[[focus]], inputs, alike, self._is_choice)[0]
            rows = np.argsort(squares)[:count]
            # Start where a point is still much like its few nearest neighbours.
            reach = np.sqrt(squares[rows[: _NEIGHBOURS + 1]].max())
            self._tune(inputs[rows], targets[rows], points.counts[rows], 1 / max(reach, 0.01))
            return
        rows = spread_out(points, count, alike)
        self._tune(inputs[rows], targets[rows], points.counts[rows])
        if np.sum((owners := self._owners(points, rows)) >= 0) > 2 * count:
            # Under much noise, a few results say little of the scales, but pools of them do.
            pools, pooled = _pools(points, targets, owners)
            self._tune(pools.inputs, pooled, pools.counts)

    def _roughness(self, points: Points, targets: Floats) -> Floats:
        """For each point, how much a fit to a few well-spread ones misses those near it."""
        rows = spread_out(points, _MOST_TUNING_POINTS, self.scales)
        few = points.inputs[rows]
        covariance = self._kernel(few, few) + np.diag(self._noise / points.counts[rows])
        factor = scipy.linalg.cholesky(covariance, lower=True, check_finite=False)
        misses = (_solve(factor, targets[rows])[1] / _inverse(factor).diagonal()) ** 2

        def nearby(inputs: Floats) -> Floats:
            squares = squared_distances(inputs, few, self.scales, self._is_choice)
            return np.asarray(misses[np.argpartition(squares, 3)[:, :3]].mean(axis=1))

        least = _CLAIM_OF_SMOOTH_PLACES * misses.mean() + 1e-300
        return np.asarray(np.sqrt(in_chunks(nearby, points.inputs) + least))

    def _owners(self, points: Points, rows: Ints) -> Ints:
        """For each point, which of these rows it is pooled with, or -1. Folds do not mix."""
        owners = np.full(len(points.inputs), -1)
        for fold in np.unique(points.folds[rows]):
            own, others = np.flatnonzero(points.folds[rows] == fold), points.folds == fold
            kernel = self._kernel(points.inputs[others], points.inputs[rows[own]])
            is_near = 1 + self._levels.sum() - kernel.max(axis=1) < _POOLED * self._noise
            owners[others] = np.where(is_near, own[kernel.argmax(axis=1)], -1)
        owners[rows] = np.arange(len(rows))
        return owners

    def _hold_out(self, points: Points, owners: Ints, pools: Points, pooled: Floats) -> Floats:
        """Leaving out a fold needs no new fit, since it follows from the inverse covariance."""
        inverse, of_pools = _inverse(self._factor), np.empty((2, len(pooled)))
        self._fold_weights = np.tile(self._weights, (FOLDS, 1))
        for fold, weights in enumerate(self._fold_weights):
            out = np.flatnonzero(pools.folds == fold)
            covariance = np.linalg.inv(inverse[np.ix_(out, out)])
            misses = covariance @ self._weights[out]
            weights -= inverse[:, out] @ misses
            averaged_away = self._noise * (1 - 1 / pools.counts[out])
            of_pools[:, out] = pooled[out] - misses, covariance.diagonal().clip(0) + averaged_away
        held_out = of_pools[:, owners]
        held_out[:, owners < 0] = in_chunks(self._posterior, points.inputs[owners < 0])
        moved = np.flatnonzero((owners >= 0) & (points.counts < pools.counts[owners]))
        means = in_chunks(self._without_folds, points.inputs[moved])
        held_out[0, moved] = means[points.folds[moved], np.arange(len(moved))]
        return held_out

    def _kernel(self, inputs: Floats, others: Floats | None = None) -> Floats:
        others = self._inputs if others is None else others
        kernel, _ = _matern(squared_distances(inputs, others, self.scales, self._is_choice))
        for level, column in zip(self._levels, np.flatnonzero(self._is_choice), strict=True):
            kernel += level * (inputs[:, column, None] == others[:, column])
        return kernel

    def _tune(self, inputs: Floats, targets: Floats, counts: Floats, scale: float = 0) -> None:
        """Finds the most probable scales, levels and noise, starting from any `scale` given."""
        is_choice, size = self._is_choice, len(self._is_choice)
        targets = (targets - targets.mean()) / (targets.std() or 1)
        alike = [
            inputs[:, column, None] == inputs[:, column] for column in np.flatnonzero(is_choice)
        ]
        usual, deviation, *bounds = np.transpose([*[_SCALE] * size, *[_LEVEL] * len(alike), _NOISE])
        usual[:size] -= np.log(size) / 2  # with many inputs, each matters less
        start = usual.copy()
        if scale:
            start[:size] = np.log(scale)

        def cost(logs: Floats) -> tuple[float, Floats]:
            scales, levels, noise = np.split(np.exp(logs), [size, -1])
            covariance, slope = _matern(squared_distances(inputs, inputs, scales, is_choice))
            covariance += np.diag(noise / counts)
            for level, same in zip(levels, alike, strict=True):
                covariance += level * same
            factor = scipy.linalg.cholesky(covariance, lower=True, check_finite=False)
            inverse = _inverse(factor)
            weights = _solve(factor, targets)[1]
            variance = max(weights @ targets / len(targets), 1e-300)
            pull = (inverse - np.outer(weights, weights / variance)) / 2  # by each covariance
            slope *= pull
            by_input = 2 * (slope.sum(axis=0) @ inputs**2 - (inputs * (slope @ inputs)).sum(axis=0))
            by_input[is_choice] = [slope.sum() - slope[same].sum() for same in alike]
            by_level = levels * [pull[same].sum() for same in alike]
            by_noise = noise * (pull.diagonal() @ (1 / counts))
            surprise = (logs - usual) / deviation
            gradient = np.concatenate([2 * scales**2 * by_input, by_level, by_noise])
            value = len(targets) * np.log(variance) / 2 + np.log(factor.diagonal()).sum()
            value += surprise @ surprise / 2
            return value / len(targets), (gradient + surprise / deviation) / len(targets)

        found = scipy.optimize.minimize(
            cost,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=scipy.optimize.Bounds(*bounds),
            options={"maxfun": _TUNING_STEPS, "ftol": 1e-4},
        )
        self.scales, self._levels, (self._noise,) = np.split(np.exp(found.x), [size, -1])


def _pools(points: Points, targets: Floats, owners: Ints) -> tuple[Points, Floats]:
    """Each pool's mean place and target. It has the words of its first point."""
    rows = np.flatnonzero(owners >= 0)
    owners, first = owners[rows], rows[np.unique(owners[rows], return_index=True)[1]]
    counts = np.bincount(owners, points.counts[rows]).astype(np.float64)
    shares = points.counts[rows] / counts[owners]
    *places, means = (
        np.bincount(owners, shares * column[rows]) for column in (*points.inputs.T, targets)
    )
    inputs = np.where(points.is_choice, points.inputs[first], np.transpose(places))
    return Points(inputs, points.is_choice, counts, points.folds[first]), means.astype(np.float64)


def _solve(factor: Floats, targets: Floats) -> tuple[float, Floats]:
    """The constant, and the kernel's weights. The inverse would lose too many digits here."""
    sides = np.column_stack([np.ones(len(targets)), targets - targets.mean()])
    of_ones, of_targets = scipy.linalg.cho_solve((factor, True), sides, check_finite=False).T
    shift = of_targets.sum() / of_ones.sum()
    return float(targets.mean() + shift), of_targets - shift * of_ones


def _matern(squares: Floats) -> tuple[Floats, Floats]:
    """The kernel at these squared distances, and its derivative by them."""
    distances = np.sqrt(5 * squares)
    decay = np.exp(-distances.clip(max=200))  # smaller floats are very slow
    linear = (1 + distances) * decay
    return linear + 5 / 3 * squares * decay, -5 / 6 * linear


def _inverse(factor: Floats) -> Floats:
    """Of the matrix with this lower Cholesky factor."""
    lower = scipy.linalg.lapack.dpotri(factor, lower=True)[0]
    return np.asarray(lower + np.tril(lower, -1).T)


class Forest:
    """Trees, which follow steps and take every point. Greedy ones find a sharp step sooner."""

    def __init__(self, points: Points, values: Floats, noise: float, *, greedy: bool) -> None:
        """The more of the values' variance is `noise`, the more of them a leaf averages."""
        self._points, self._values, self._greedy = points, values, greedy
        noise *= float(np.mean(1 / points.counts))
        wanted = _LEAF_PER_NOISE * noise / max(values.var() - noise, 1e-9 * values.var())
        self._leaf = max(int(min(wanted, len(values) / _FEWEST_LEAVES)), 1)
        most = _GREEDY_TREES if greedy else _RANDOM_TREES
        self._count = int(np.clip(most * _POINTS_FOR_FEWER_TREES / len(values), 1, most))
        self._folds = [self._grow(fold, self._count) for fold in range(FOLDS)]
        self.held_out = np.empty(len(values)), np.empty(len(values))
        for fold, trees in enumerate(self._folds):
            out = points.folds == fold
            self.held_out[0][out], self.held_out[1][out] = trees.predict(points.inputs[out])

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        return self._whole.predict(inputs)

    def replicates(self, inputs: Floats) -> Floats:
        return np.array([trees.predict(inputs)[0] for trees in self._folds])

    @cached_property
    def _whole(self) -> "_Trees":
        return self._grow(FOLDS, FOLDS * self._count)

    def _grow(self, without: int, count: int) -> "_Trees":
        points, rows = self._points, self._points.folds != without
        inputs, values = points.inputs[rows], self._values[rows]
        return _Trees(inputs, points.is_choice, values, count, without, self._leaf, self._greedy)


class _Trees:
    """A choice's words are put in order of their means, so that a cut can part good from bad."""

    def __init__(
        self,
        inputs: Floats,
        is_choice: Bools,
        values: Floats,
        count: int,
        seed: int,
        leaf: int,
        greedy: bool,
    ) -> None:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        self._centre = float(np.median(values))
        targets, rng = values - self._centre, np.random.RandomState(seed)
        self._orders = {c: _order(inputs[:, c], targets) for c in np.flatnonzero(is_choice)}
        coded, splitter = self._coded(inputs), "best" if greedy else "random"
        self._trees = []
        with config_context(skip_parameter_validation=True):
            for _ in range(count):
                weights = rng.exponential(size=len(targets)) if greedy else None
                tree = DecisionTreeRegressor(
                    splitter=splitter, min_samples_leaf=leaf, random_state=rng
                )
                self._trees.append(tree.fit(coded, targets, weights, check_input=False).tree_)

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        coded = self._coded(inputs)
        guesses = np.array([tree.predict(coded)[:, 0] for tree in self._trees])
        return self._centre + guesses.mean(axis=0), guesses.var(axis=0)

    def _coded(self, inputs: Floats) -> NDArray[np.float32]:
        coded = inputs.astype(np.float32, order="C")
        for column, order in self._orders.items():
            coded[:, column] = order[np.minimum(inputs[:, column].astype(np.int64), len(order) - 1)]
        return coded


def _order(words: Floats, targets: Floats) -> Floats:
    """Each word's rank by its mean. One with no results, as the last is, counts as average."""
    indices = words.astype(np.int64)
    counts = np.bincount(indices, minlength=indices.max() + 2)
    means = np.bincount(indices, targets - targets.mean(), len(counts)) / (counts + 1)
    return np.unique(means, return_inverse=True)[1].astype(np.float64)
