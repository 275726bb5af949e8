"""A Gaussian process that learns which directions matter, a few steps with each fit.

Its kernel is a Matérn 5/2 plus a quadratic, so it is exact on a bowl and still follows a bend.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from generator.model.fitting import term_count
from generator.stateful import Stateful
from specs.arrays import Floats

# Of the Matérn, slopes, all products, each parameter's own square, their sum, and the noise.
_FIRST_WEIGHTS = 1.0, 1.0, 0.3, 0.3, 0.3, 1e-4
_LEAST_WEIGHTS = 1e-7, 1e-4, 1e-7, 1e-7, 1e-7, 1e-12
_WEIGHTS_INERTIA = 0.5  # in results
_LENGTHS, _FIRST_LENGTH, _LENGTH_RATE = (0.15, 8.0), 1.5, 0.3
_LARGEST_STEP, _MOST_STRETCH = 0.3, 10.0  # as logarithms
_JITTER = 1e-11
RESULTS_PER_TERM = 2.5
_KNEES = np.array([1, 0.1, 0.01])  # where a logarithm sets in, as shares of the median rise


class Features(NamedTuple):
    offsets: Floats  # from the centre, in the learned metric
    squares: Floats  # of the offsets along the cube's own sides


@dataclass(frozen=True)
class Kernel:
    centre: Floats
    metric: Floats
    widths: Floats
    weights: Floats
    length: float

    def features(self, points: Floats) -> Features:
        offsets = points - self.centre
        return Features(offsets @ self.metric, np.square(offsets / self.widths))

    def between(self, one: Features, other: Features) -> Floats:
        """Without the noise."""
        rough, slopes, products, squares, sums, _ = self.weights
        gaps, dots, size = self.gaps(one, other), one.offsets @ other.offsets.T, len(self.centre)
        own = one.squares * (squares / size) + one.squares.sum(1, keepdims=True) * (sums / size**2)
        covariance: Floats = rough * _matern(gaps) + dots * (slopes + products * dots)
        covariance += own @ other.squares.T + self._level
        return covariance

    def variance(self, at: Features) -> Floats:
        rough, slopes, products, squares, sums, _ = self.weights
        dots = np.square(at.offsets).sum(axis=1)
        own = squares * np.square(at.squares).mean(axis=1) + sums * at.squares.mean(axis=1) ** 2
        variance: Floats = rough + dots * (slopes + products * dots) + own + self._level
        return variance

    def noise(self, variance: Floats) -> Floats:
        noise: Floats = self.weights[-1] + _JITTER * variance
        return noise

    def gaps(self, one: Features, other: Features) -> Floats:
        gaps: Floats = scipy.spatial.distance.cdist(one.offsets, other.offsets)
        return gaps * (5**0.5 / self.length)

    @property
    def _level(self) -> float:
        return 3 * float(self.weights.sum())


@dataclass(frozen=True)
class Posterior:
    kernel: Kernel
    known: Features
    root: Floats  # the inverse of the covariance's Cholesky factor
    coefficients: Floats  # [results, columns]
    scales: Floats  # of each column, as a standard deviation
    form: int = 0  # of a goal's `Warp`

    def mean(self, points: Floats) -> Floats:
        return self.kernel.between(self.kernel.features(points), self.known) @ self.coefficients


class Warp(NamedTuple):
    """The forms that a goal may be fitted in: its rises above the least loss, or logarithms."""

    least: float
    unit: float

    @classmethod
    def of(cls, losses: Floats) -> "Warp":
        rises = losses - losses.min()
        return cls(float(losses.min()), float(np.median(rises) or rises.max() or 1))

    def forms(self, losses: Floats) -> tuple[Floats, Floats]:
        """A column for each form, and the logarithm of each one's Jacobian."""
        rises = np.minimum((losses[:, None] - self.least) / self.unit, 1e30)
        jacobians = np.append(0, -np.log(rises + _KNEES).sum(0))
        return np.hstack([rises, np.log1p(rises / _KNEES)]), jacobians

    def losses(self, values: Floats, form: int) -> Floats:
        rises = _KNEES[form - 1] * np.expm1(np.minimum(values, 100)) if form else values
        return np.asarray(self.least + self.unit * rises)


class Belief:
    """The posterior at some points, as it would be once the results at a few of them are in."""

    def __init__(self, posterior: Posterior, points: Floats) -> None:
        self._kernel, self._scales = (kernel := posterior.kernel), posterior.scales
        self._at = kernel.features(points)
        covariances = kernel.between(self._at, posterior.known)
        self.mean = covariances @ posterior.coefficients
        self._explained = covariances @ posterior.root.T
        prior = kernel.variance(self._at)
        self._noise = kernel.noise(prior)
        self._variance = prior - np.square(self._explained).sum(axis=1)

    @property
    def deviation(self) -> Floats:
        return np.outer(np.sqrt(np.maximum(self._variance, 1e-30)), self._scales)

    def expect(self, rows: slice) -> None:
        """Takes the results at these points to be just what it predicts."""
        at, explained = self._at, self._explained
        left = self._kernel.between(Features(at.offsets[rows], at.squares[rows]), at)
        left -= explained[rows] @ explained.T
        news = _inverse_root(left[:, rows] + np.diag(self._noise[rows])) @ left
        self._explained = np.hstack([explained, news.T])
        self._variance = self._variance - np.square(news).sum(axis=0)


class GaussianProcess(Stateful):
    """`axes` is the shape of the metric: `offsets @ axes` are lengths that matter alike."""

    saved = ("axes", "_weights", "_length")

    def __init__(self, dimensions: int) -> None:
        self.axes = np.eye(dimensions)
        self._weights, self._length = np.array(_FIRST_WEIGHTS), _FIRST_LENGTH

    def fit(self, points: Floats, targets: Floats, centre: Floats, steps: int) -> Posterior:
        """The columns of `targets` share one kernel, and each has its own scale."""
        return self._fit(points, targets, None, centre, steps)

    def fit_goal(self, points: Floats, losses: Floats, centre: Floats, steps: int) -> Posterior:
        """Fits the losses or a logarithm of them, whichever is likelier, in units of its own."""
        return self._fit(points, *Warp.of(losses).forms(losses), centre, steps)

    def _fit(
        self, points: Floats, targets: Floats, jacobians: Floats | None, centre: Floats, steps: int
    ) -> Posterior:
        offsets, count = points - centre, len(points)
        widths = np.sqrt(np.square(offsets).mean(axis=0))
        widths[widths == 0] = 1
        for step in range(steps + 1):
            radius = np.sqrt(np.square(offsets @ self.axes).sum() / count) or 1
            kernel = Kernel(centre, self.axes / radius, widths, self._weights, self._length)
            known = kernel.features(points)
            covariance = kernel.between(known, known)
            covariance.flat[:: count + 1] += kernel.noise(covariance.diagonal())
            root = _inverse_root(covariance)
            whitened = root @ targets
            scales = np.sqrt(np.square(whitened).mean(axis=0)) + 1e-100
            form = [0]
            if jacobians is not None:
                form = [int(np.argmax(jacobians - count * np.log(scales)))]
                whitened, scales = whitened[:, form], scales[form]
            posterior = Posterior(kernel, known, root, root.T @ whitened, scales, form[0])
            if step < steps:
                self._climb(posterior)
        return posterior

    def _climb(self, posterior: Posterior) -> None:
        """One step up the marginal likelihood. The weights take MacKay's fixed-point step."""
        kernel, known, weights = posterior.kernel, posterior.known, self._weights
        (offsets, squares), (count, size) = known, known.offsets.shape
        coefficients = posterior.coefficients / posterior.scales
        fitted = coefficients @ coefficients.T / coefficients.shape[1]
        precision = posterior.root.T @ posterior.root
        gaps, dots, sums = kernel.gaps(known, known), offsets @ offsets.T, squares.mean(axis=1)
        parts = _matern(gaps), dots, dots**2, squares @ squares.T / size, np.outer(sums, sums)
        wanted, used = (
            weights * np.array([*(np.vdot(each, part) for part in parts), each.trace()]).clip(0)
            for each in (fitted, precision)
        )
        misfit = fitted - precision
        pulls = misfit * (1 + gaps) * np.exp(-gaps) * (-5 / 6 * weights[0] / self._length**2)
        slope = (offsets.T * pulls.sum(axis=1) - offsets.T @ pulls) @ offsets
        shortening = _bounded(2 * _LENGTH_RATE * slope.trace() / max(used[0], 2))
        self._length = float(np.clip(self._length * np.exp(-shortening), *_LENGTHS))
        slope += offsets.T @ (misfit * (weights[1] / 2 + weights[2] * dots)) @ offsets
        # A few results cannot tell a whole metric.
        trust = min(count / (RESULTS_PER_TERM * term_count(size)), 1) ** 1.5
        self._reshape((slope - np.eye(size) * slope.trace() / size) * (trust / count))
        weights = weights * ((wanted + _WEIGHTS_INERTIA) / (used + _WEIGHTS_INERTIA)).clip(0.1, 10)
        self._weights = np.maximum(weights / weights.max(), _LEAST_WEIGHTS)

    def _reshape(self, slope: Floats) -> None:
        """Stretches each side of the cube, which takes fewer results, and then any direction."""
        axes, size = self.axes, len(slope)
        tilt = np.linalg.cond(axes / np.linalg.norm(axes, axis=1, keepdims=True))
        sides = _bounded(np.diagonal(axes @ slope @ np.linalg.inv(axes)) * size / tilt**2)
        stretches, directions = np.linalg.eigh(slope)
        axes = axes @ directions * np.exp(_bounded(stretches * 5 / size) / 2)
        directions, lengths, _ = np.linalg.svd(axes * np.exp(sides / 2)[:, None])
        logs = np.maximum(np.log(lengths / lengths[0]), -_MOST_STRETCH)
        self.axes = directions * np.exp(logs - logs.mean())


def _matern(gaps: Floats) -> Floats:
    return (1 + gaps * (1 + gaps / 3)) * np.exp(-gaps)


def _bounded(step: Floats) -> Floats:
    return np.clip(step, -_LARGEST_STEP, _LARGEST_STEP)


def _inverse_root(covariance: Floats) -> Floats:
    lapack = scipy.linalg.lapack
    factor, failed = lapack.dpotrf(covariance, lower=True)
    if failed:
        # Rounding has outweighed the jitter.
        excess = 1e-6 * np.abs(covariance).max() - 2 * np.linalg.eigvalsh(covariance)[0].clip(
            None, 0
        )
        factor = np.linalg.cholesky(covariance + excess * np.eye(len(covariance)))
    root: Floats = lapack.dtrtri(factor, lower=True)[0]
    return root
