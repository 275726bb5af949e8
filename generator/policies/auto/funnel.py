"""A search that takes small dips for noise, and follows the bowl that they lie in."""

import numpy as np

from generator.model.fitting import fit_quadratic, term_count
from generator.model.goal import INFEASIBLE
from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.recent import are_among
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

_WIDEST, _LATER_WIDTHS, _NARROWEST, _LEAST_WHOLE_SPREAD = 0.18, (0.002, 0.05), 1e-9, 0.3
# One that ends while it is wide has found a bowl, so the next may start narrower at its centre.
_STILL_WIDE, _GOES_ON, _NARROWING = 0.01, 0.6, 0.15
_MOST_CROSSED, _MOST_KEPT, _NEWS_PER_TERM = 8, 3000, 0.7
_REACH, _LEAST_WEIGHT = 3.0, 1e-3  # the first is squared and per dimension
_STEP, _BENDING, _FLATTEST, _SQUASHING = 0.65, 0.125, 0.08, 0.15
# Its width follows so many standard errors of the minimum's place, or this share of the way there.
_ERRORS, _OF_WAY, _RESIZING = 1.5, 0.77, (0.6, 1.2)
_SMOOTH = 0.08  # scatter around the fit, as a share of the mean rise
_HOPE, _CLOSE, _PATIENCE, _PROGRESS = 5, 0.3, 12, 0.7


class Funnel(Stateful):
    """A Gaussian that moves to the minimum of a quadratic through all of its results.

    The other searches keep only their best results, and so end in whichever dip had them.
    """

    saved = (
        *("_centre", "_axes", "_points", "_losses", "_born", "_news", "_idle"),
        *("_least_width", "_misses", "_is_close"),
    )
    resized = ("_points", "_losses")

    def __init__(self, model: Model, discrete: Discrete) -> None:
        self._model, self._numeric, size = model, ~discrete.is_choice, discrete.numbers
        self._padding = np.diag(_LEAST_WHOLE_SPREAD * discrete.resolution[self._numeric]) ** 2
        self._crossed = size <= _MOST_CROSSED
        self._terms = term_count(size) if self._crossed else 2 * size + 1
        self._centre, self._axes = np.full(len(self._numeric), 0.5), np.zeros((size, size))
        self._points, self._losses = np.empty((0, len(self._numeric))), np.empty(0)
        self._born = -1  # the id of its first job, while it lives
        self._news = self._idle = 0  # results since it last moved, and since it last narrowed
        self._least_width = 0.0
        self._misses = 0  # how many have ended since one of them set a record
        self._is_close = False  # to the record, for the spread of its results

    @property
    def promise(self) -> float:
        """A factor for its share of the jobs."""
        return float((len(self._axes) > 0) * (1 + self._is_close) / np.sqrt(1 + self._misses))

    def propose(self, count: int, leader: Floats, rng: np.random.Generator) -> Floats:
        if self._born < 0:
            self._begin(leader, rng)
        points = np.tile(self._centre, (count, 1))
        points[:, self._numeric] += rng.standard_normal((count, len(self._axes))) @ self._padded()
        return points

    def learn(self, ids: Ints, points: Floats, losses: Floats, least: float) -> None:
        """It ends once it has stalled, or is sure to end above the `least` loss."""
        if self._born < 0 or not len(own := np.flatnonzero(ids >= self._born)):
            return
        self._points = np.vstack([self._points, points[own]])[-_MOST_KEPT:]
        self._losses = np.append(self._losses, losses[own])[-_MOST_KEPT:]
        self._news, self._idle = self._news + len(own), self._idle + len(own)
        if self._news < _NEWS_PER_TERM * self._terms or len(self._losses) < 2 * self._terms:
            return
        best, spread, is_rough = self._move()
        self._news, self._is_close = 0, is_rough and best - least < _CLOSE * spread
        if is_rough and best <= least:
            self._misses = 0
        if self._width < _PROGRESS * self._least_width:
            self._idle, self._least_width = 0, self._width
        is_stalled = self._idle > _PATIENCE * self._terms + self._model.jobs.open / 2
        # Where there are no dips, the leader does the same faster.
        is_hopeless = not best - least < _HOPE * spread * is_rough
        if is_stalled or is_hopeless or self._width < _NARROWEST:
            self._born, self._misses, self._is_close = -1, self._misses + 1, False
            self._points, self._losses = self._points[:0], self._losses[:0]

    def withdraw(self, points: Floats) -> None:
        kept = ~are_among(self._points, points)
        self._points, self._losses = self._points[kept], self._losses[kept]

    @property
    def _width(self) -> float:
        return float(np.linalg.norm(self._axes) / np.sqrt(len(self._axes)))

    def _padded(self) -> Floats:
        """Its axes, widened so that integers still vary."""
        covariance = self._axes.T @ self._axes
        covariance += self._padding + 1e-12 * np.diag(covariance.diagonal())
        return np.linalg.cholesky(covariance).T.astype(np.float64)

    def _begin(self, leader: Floats, rng: np.random.Generator) -> None:
        """The first spans the ranges. Later ones surround the leader, at any scale."""
        if not self._least_width:
            self._centre, width = np.where(self._numeric, 0.5, leader), _WIDEST
        elif self._least_width > _STILL_WIDE and rng.random() < _GOES_ON:
            width = _NARROWING * self._least_width
        else:
            self._centre, width = leader.copy(), np.exp(rng.uniform(*np.log(_LATER_WIDTHS)))
        self._axes, self._least_width = width * np.eye(len(self._axes)), float(width)
        self._born, self._idle = self._model.jobs.next_id, 0

    def _move(self) -> tuple[float, float, bool]:
        """Gives the best loss near it, the mean rise from that, and whether the fit left much."""
        axes = self._padded()
        steps = (self._points - self._centre)[:, self._numeric] @ np.linalg.inv(axes)
        weights = (1 + (np.square(steps).mean(axis=1) / _REACH) ** 2) ** -3
        weights /= weights.max()
        rows = weights >= min(_LEAST_WEIGHT, np.sort(weights)[-2 * self._terms])
        steps, weights, losses = steps[rows], weights[rows], self._losses[rows]
        if (best := float(losses.min())) >= INFEASIBLE:
            return best, 0.0, False
        # A crash or a broken constraint counts as the worst result.
        rises = np.minimum(losses, losses[losses < INFEASIBLE].max()) - best
        if not (spread := float(np.average(rises, weights=weights))):
            return best, 0.0, False
        rises = np.log1p(_SQUASHING * rises / spread)
        slope, curvature, error = fit_quadratic(steps, rises, weights**0.5, crossed=self._crossed)
        self._follow(slope, curvature, error, axes)
        return best, spread, error * np.sqrt(weights.sum()) > _SMOOTH * _SQUASHING

    def _follow(self, slope: Floats, curvature: Floats, error: float, axes: Floats) -> None:
        bends, directions = np.linalg.eigh(curvature)
        # Bends differ by chance too, so they are drawn toward their mean.
        trust = max(1 - (len(axes) + 1) * error**2 / (bends.var() + 1e-30), 0)
        usual = max(bends.mean(), error, 1e-12)
        bends = np.maximum(usual + trust * (bends - bends.mean()), _FLATTEST * usual)
        way, axes, ranges = -(slope @ directions) / bends, directions.T @ axes, self._model.ranges
        length = np.sqrt(np.mean(way**2))
        self._centre[self._numeric] += _STEP * way / max(length, 1) @ axes
        self._centre = self._centre.clip(ranges.low, ranges.high)
        wanted = max(_ERRORS * error * np.sqrt(np.mean(bends**-2.0)), _OF_WAY * length)
        shape = np.exp(_BENDING * (np.log(bends).mean() - np.log(bends)))
        self._axes = np.clip(np.sqrt(wanted), *_RESIZING) * shape[:, None] * axes
        self._axes *= min(_WIDEST / self._width, 1)
