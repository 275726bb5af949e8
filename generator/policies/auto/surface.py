"""A response surface: the mean of one metric around the search's leader, with its uncertainty.

It is a Bayesian linear regression. Each kind of term gets a prior of its own, whose width is fitted
as in MacKay's evidence framework, so the kinds that the results do not call for drop out.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy

from generator.model import fitting
from generator.policies.auto.frame import Frame
from specs.arrays import Bools, Floats, Ints

_MOST_CROSSED, _MOST_HINGED, _MOST_CHOICES = 10, 30, 32
_HINGES, _BUMPS = 5, 32
# How much each of `Basis._parts` counts in a fit to rare events. So few results can place only
# the slopes, each parameter's bend and the choices.
# A bend that took a slope's place would make the middle of the results look safest.
_RARE_SCALES = (1.0, 0.0, 0.1, 0.0, 0.0, 0.0, 0.0, 1.0)
_ROUNDS, _LOGISTIC_ROUNDS, _PRIOR_ROUNDS = 3, 8, 6
_STEP_SHARES = 0.5 ** np.arange(10)
_HUBER = 1.35  # standard deviations
_FEWEST_IN_A_SHELL, _RESULTS_PER_CASE = 12, 4
_CLEAR = 0.005  # the chance of seeing such a trend in noise
_NARROWEST_LOGIT = 0.003
_WIDEST_LOGIT = 100.0  # as a variance; an edge that no result crosses would make it infinite


class Basis:
    """Slopes, bends, hinges, bumps at the scale of the cube and of the leader, and choices."""

    def __init__(self, points: Floats, is_choice: Bools, frame: Frame) -> None:
        self._numeric, self._frame = ~is_choice & (np.ptp(points, axis=0) > 0), frame
        numbers = points[:, self._numeric]
        self._centre, self._widths = numbers.mean(axis=0), numbers.std(axis=0)
        self.slopes = len(self._centre)
        shares = np.linspace(0, 1, _HINGES + 2)[1:-1][: _HINGES * (self.slopes <= _MOST_HINGED)]
        self._hinges = np.quantile(self._steps(points), shares, axis=0)
        self._bumps = points[np.linspace(0, len(points) - 1, _BUMPS).astype(np.int64)]
        levels = [
            (int(count), int(index), float(place))
            for index in np.flatnonzero(is_choice)
            for place, count in zip(*np.unique(points[:, index], return_counts=True), strict=True)
        ]
        self._choices = [level[1:] for level in sorted(levels, reverse=True)[:_MOST_CHOICES]]
        sizes = [part.shape[1] for part in self._parts(points[:1])]
        self.kinds = np.repeat(np.arange(len(sizes)), sizes)
        self.rare_scales = np.repeat(_RARE_SCALES, sizes)

    def __call__(self, points: Floats) -> Floats:
        """[points, terms], starting with the slopes and their one common bend."""
        return np.hstack(self._parts(points))

    def _steps(self, points: Floats) -> Floats:
        steps: Floats = (points[:, self._numeric] - self._centre) / self._widths
        return steps

    def _parts(self, points: Floats) -> list[Floats]:
        steps, size, inverse = self._steps(points), self.slopes, self._frame.inverse
        first, second = np.triu_indices(size * (size <= _MOST_CROSSED), 1)
        squares = scipy.spatial.distance.cdist
        levels = [points[:, index] == place for index, place in self._choices]
        return [
            steps,
            np.square(steps).sum(axis=1, keepdims=True),
            np.square(steps),
            steps[:, first] * steps[:, second],
            np.abs(steps[:, None, :] - self._hinges).reshape(len(points), -1),
            np.sqrt(squares(steps, self._steps(self._bumps), "sqeuclidean") + 0.1 * size),
            np.sqrt(squares(points @ inverse, self._bumps @ inverse, "sqeuclidean") + 0.3 * size),
            np.reshape(levels, (-1, len(points))).T.astype(np.float64),
        ]


class _Posterior(NamedTuple):
    centre: Floats  # of the terms
    level: float  # the value there
    level_variance: float
    coefficients: Floats
    root: Floats  # of their covariance

    def mean(self, terms: Floats) -> Floats:
        return self.level + (terms - self.centre) @ self.coefficients


@dataclass(frozen=True)
class Surface:
    """Its methods take the basis's terms at some points."""

    posterior: _Posterior
    link: Literal["plain", "log", "logit"]
    origin: float = 0.0
    unit: float = 1.0
    scatter: float = 0.0  # of the nearest results around it, leaving out the wild ones
    variance: float = 0.0  # of one of those

    def band(self, terms: Floats, errors: float) -> tuple[Floats, Floats]:
        """The middle of the band that reaches so many errors each way, and one error."""
        posterior = self.posterior
        offsets = terms - posterior.centre
        variance = np.square(offsets @ posterior.root).sum(axis=1)
        reach = errors * np.sqrt(variance + posterior.level_variance)
        low, high = self._values(posterior.mean(terms) + np.array([-reach, reach]))
        return (low + high) / 2, (high - low) / (2 * errors)

    def draw(self, terms: Floats, normals: Floats) -> Floats:
        """[points, draws]: surfaces that the results allow, from normals of [terms, draws]."""
        posterior = self.posterior
        changes = posterior.root @ normals
        return self._values(posterior.mean(terms)[:, None] + (terms - posterior.centre) @ changes)

    def _values(self, linear: Floats) -> Floats:
        if self.link == "logit":
            return np.asarray(scipy.special.expit(linear), dtype=np.float64)
        linear = self.origin + self.unit * linear
        return np.exp(linear.clip(-700, 700)) if self.link == "log" else linear


def fit_for_goal(
    basis: Basis, terms: Floats, values: Floats, sizes: Floats, cases: Ints
) -> Surface:
    """The results come nearest first. `sizes` says how much each one's case counts in the mean.

    Logarithms, Huber's weights and weighing the cases alike all steady a fit, but they do not aim
    at the mean. If what such a fit leaves over has a trend, plain least squares takes its place.
    """
    if 2 * len(np.unique(values)) > len(values):
        link: Literal["plain", "log"] = "log" if _suits_logs(values) else "plain"
        surface, weights = _fit(basis.kinds, terms, values, cases, link, robust=True)
        expected = surface.band(terms, 1e-9)[0]
        left = values / expected - 1 if link == "log" else values - expected
        if not _has_trend(terms[:, : 2 * basis.slopes + 1], left, weights * sizes):
            return surface
    return _fit(basis.kinds, terms, values, cases, "plain", sizes=sizes)[0]


def fit_for_limit(
    basis: Basis, terms: Floats, values: Floats, sizes: Floats, cases: Ints
) -> Surface:
    """As `fit_for_goal`. A limit often turns on few parameters, so each slope has its own prior."""
    kinds = basis.kinds + basis.slopes
    kinds[: basis.slopes] = np.arange(basis.slopes)
    if not np.isin(values, [0, 1]).all():
        return _fit(kinds, terms, values, cases, "plain", sizes=sizes)[0]
    places = np.diag(basis.rare_scales)[:, basis.rare_scales > 0]
    kinds, plain = kinds[basis.rare_scales > 0], terms @ places
    # Half a result of each kind keeps the fit finite.
    targets = (values * len(values) + 0.5) / (len(values) + 1)
    logits = np.full(len(values), scipy.special.logit(targets.mean()))
    coefficients = np.zeros(len(kinds))
    for _ in range(_LOGISTIC_ROUNDS):
        chances = scipy.special.expit(logits)
        weights = chances * (1 - chances) + 1e-9
        newton = _regress(kinds, plain, logits + (targets - chances) / weights, weights, 1.0)
        # Newton's whole step may overshoot.
        tries = logits + np.outer(_STEP_SHARES, newton.mean(plain) - logits)
        best = (np.logaddexp(0, tries) - targets * tries).sum(axis=1).argmin()
        logits = tries[best]
        coefficients += _STEP_SHARES[best] * (newton.coefficients - coefficients)
    level = float(np.average(logits, weights=weights))
    posterior = _Posterior(
        np.average(terms, axis=0, weights=weights),
        level,
        newton.level_variance,
        places @ coefficients,
        places @ newton.root,
    )
    return Surface(posterior, "logit", variance=float(np.mean((values - chances) ** 2)))


def _fit(
    kinds: Ints,
    terms: Floats,
    values: Floats,
    cases: Ints,
    link: Literal["plain", "log"],
    *,
    robust: bool = False,
    sizes: Floats | float = 1.0,
) -> tuple[Surface, Floats]:
    """Results count less in each shell further out that fits worse. Gives those weights too."""
    count, linked = len(values), np.log(values) if link == "log" else values
    origin = float(np.median(linked[: count // 2]))
    unit = float(np.abs(linked[: count // 2] - origin).mean()) or 1.0
    targets = ((linked - origin) / unit).clip(-1e50, 1e50)
    # The nearer half is one shell, half of the rest the next, and so on.
    shells = np.log2(count / np.arange(count, 0, -1)).astype(np.int64)
    shells = shells.clip(0, max(int(np.log2(count / _FEWEST_IN_A_SHELL)), 0))
    residuals, levels = targets, np.zeros(count)
    for turn in range(_ROUNDS):
        deviations = _deviations(residuals, shells, robust=robust or not turn)
        weights = (deviations[0] / deviations) ** 2
        trust = _HUBER / np.maximum(np.abs(residuals) / deviations, _HUBER) if robust else 1
        posterior = _regress(kinds, terms, targets - levels, weights * trust * sizes)
        residuals = targets - posterior.mean(terms)
        if count >= _RESULTS_PER_CASE * (cases.max() + 1) > 0:
            # What the study's own measure of hardness has left of each case's level.
            totals, mass = (np.bincount(cases + 1, weights * trust * x) for x in (residuals, 1))
            levels = (totals / (mass + 1))[cases + 1]
            levels -= levels.mean()
        residuals -= levels
    near = shells == 0
    scatter, expected = (
        _deviations(residuals, shells, robust=True)[0] * unit,
        linked - unit * residuals,
    )
    if link == "log":
        origin += np.log(np.mean(np.exp(unit * residuals[near])))
        expected = np.exp(expected)
        scatter *= expected[near].mean()
    else:
        origin += unit * residuals[near].mean() * robust
    variance = float(np.var((values - expected)[near]))
    return Surface(posterior, link, origin, unit, scatter, variance), weights


def _deviations(residuals: Floats, shells: Ints, *, robust: bool) -> Floats:
    """Of each result's shell, or of a nearer shell if that is more."""
    sizes = np.split(np.abs(residuals), np.flatnonzero(np.diff(shells)) + 1)
    plain = np.array([np.sqrt(np.mean(each**2)) for each in sizes])
    if robust:
        medians = np.array([1.48 * np.median(each) for each in sizes])
        plain = np.where(medians > 0, medians, plain)
    deviations: Floats = np.maximum.accumulate(plain)[shells] + 1e-9
    return deviations


def _regress(
    kinds: Ints, terms: Floats, targets: Floats, weights: Floats, known_noise: float | None = None
) -> _Posterior:
    """The noise is the variance of a result whose weight is 1."""
    count, mass = len(targets), weights.sum()
    centre, level = weights @ terms / mass, float(weights @ targets / mass)
    design, targets = (
        (terms - centre) * np.sqrt(weights)[:, None],
        (targets - level) * np.sqrt(weights),
    )
    # Terms on one scale keep the normal equations well conditioned.
    scales = np.sqrt(np.bincount(kinds, np.square(design).sum(axis=0)) / mass)[kinds] + 1e-150
    scales = np.ones(len(kinds)) if known_noise else scales
    design /= scales
    normal, projections, total = design.T @ design, design.T @ targets, targets @ targets + 1e-30
    widest = _WIDEST_LOGIT if known_noise else 1e6 * total / mass
    noise, priors = (
        known_noise or total / count / 2,
        np.full(len(kinds), known_noise or total / mass),
    )
    for _ in range(_PRIOR_ROUNDS):
        precision = normal / noise + np.diag(1 / priors)
        precision.flat[:: len(kinds) + 1] *= 1 + 1e-11
        root = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(precision), lower=True)[0].T
        coefficients = root @ (projections @ root) / noise
        # How far the results, and not the prior, have settled each coefficient.
        settled = (1 - np.square(root).sum(axis=1) / priors).clip(1e-9)
        priors = np.bincount(kinds, coefficients**2)[kinds] / np.bincount(kinds, settled)[kinds]
        priors = priors.clip(_NARROWEST_LOGIT if known_noise else 1e-18 * widest, widest)
        left = total - 2 * coefficients @ projections + coefficients @ normal @ coefficients
        noise = known_noise or max(left, 1e-8 * total) / max(count - settled.sum() - 1, 1)
    return _Posterior(centre, level, noise / mass, coefficients / scales, root / scales[:, None])


def _suits_logs(values: Floats) -> bool:
    """Whether the nearer values are likelier as a normal sample in their logarithms."""
    near = values[: len(values) // 2]
    if values.min() <= 0 or not np.ptp(near):
        return False
    return bool(np.log(np.log(near).std() + 1e-300) + np.log(near).mean() < np.log(near.std()))


def _has_trend(terms: Floats, residuals: Floats, weights: Floats) -> bool:
    """A score test that allows for noise of any shape."""
    weights = weights / weights.sum()
    scores = (terms - weights @ terms) * (weights * (residuals - weights @ residuals))[:, None]
    scores /= np.abs(scores).max() + 1e-300
    ones = np.ones(len(scores))
    explained = ones @ scores @ fitting.solve(scores.T, ones)
    return bool(scipy.special.chdtrc(terms.shape[1], max(explained, 0)) < _CLEAR)
