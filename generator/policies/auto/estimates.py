"""The goal at a niche's points, when one result alone does not tell it."""

from typing import NamedTuple

import numpy as np

from generator.model import fitting
from generator.model.goal import with_violation
from generator.model.model import Model, Results
from generator.model.runs import Runs
from generator.policies.auto.challenger import Surroundings
from generator.policies.auto.frame import Frame
from generator.policies.auto.noise import Noise
from generator.policies.auto.recent import fingerprints
from kotree import Summary
from specs.arrays import Floats, Ints

# A niche keeps each result's values as they came, and its case after them.
CASE = -1
_TIED_ERRORS = 3
_RESULTS_PER_DIMENSION_AT_FULL_SIGNAL = 1000
_BINS = (16, 128)
_RESULTS_PER_TERM = 3
_RESULTS_PER_BIN = 3
_MOST_DEVIATIONS = 4


class NoisyGoal:
    """Estimates the goal from many results, where noise or cases hide it in each."""

    def __init__(self, model: Model, noise: Noise) -> None:
        self._goal, self._evidence, self._noise = model.goal, model.evidence, noise
        self._space, self._recent = model.spec.space, model.recent
        self.needs_cells = model.goal.needs_cells
        # Whether a result's loss changes as more is learned, even without noise.
        self.revises = self.needs_cells or model.spec.cases is not None
        self.limits: Surroundings | None = None  # where one result cannot show a setting's fault

    @property
    def signal(self) -> float:
        """How much worse than the best a job should be, in standard deviations of the noise.

        Jobs that all sit at the optimum cannot show where it is. Jobs far from it are wasted. The
        balance moves inward with the square root of the results.
        """
        enough = _RESULTS_PER_DIMENSION_AT_FULL_SIGNAL * len(self._space)
        return float(np.sqrt(enough / max(self._evidence.count, enough)))

    def with_cases(self, results: Results | Runs) -> Floats:
        """Each result's values, and then its case.

        Columns that neither the goal nor a constraint uses are zeroed, so their noise is ignored.
        """
        return np.column_stack([np.where(self._goal.is_scored, results.values, 0), results.cases])

    def recent(self) -> tuple[Floats, Floats]:
        """The points and values of the latest results that have them."""
        runs = self._recent.runs
        values = self.with_cases(runs)
        usable = np.isfinite(values).all(axis=1) & self._space.contains(runs.params)
        return self._space.to_unit(runs.params[usable]), values[usable]

    def tie(self, summary: Summary, noise_sd: float) -> float:
        """The difference between two estimates that may be no more than their errors."""
        return (
            _TIED_ERRORS
            * noise_sd
            / float(np.sqrt(np.median(summary.n[:, self._goal.main_column])))
        )

    def noise_sd(self, point: Floats, values: Floats) -> float:
        """The standard deviation of one result's loss, where the metrics are about `values`."""
        if not self._noise.present:
            return 0.0
        variances = self._noise.near(point)[0][None]
        summary = self._summary(point[None], values[None], variances, variances)
        error = self._goal.standard_error(self._space.from_unit(point[None]), summary)
        return float(np.nan_to_num(error[0], posinf=0))

    def statistics(self, points: Floats, values: Floats) -> tuple[Summary, bool]:
        """Estimates, with the number of results that each is worth, and whether they are rough."""
        noise, pairs = self._noise.near(points[0])
        average = np.nan_to_num(self.for_average_case(values))
        means, errors, rough = smooth(points, average, noise, max(pairs, 1))
        return self._summary(points, means, np.broadcast_to(noise, means.shape), errors), rough

    def losses(self, points: Floats, summary: Summary) -> Floats:
        if self.limits:
            return self._limited(points, summary)
        params = self._space.from_unit(points) if self._goal.uses_parameters else points[:, :0]
        return self._goal.of_cells(params, summary)

    def own_losses(self, points: Floats, values: Floats) -> Floats:
        average = self.for_average_case(values)
        if self.limits:
            ones = np.ones_like(average)
            return self._limited(points, Summary(ones, average, ones, average, average))
        return self._goal.of_average(self._space.from_unit(points), average)

    def for_average_case(self, values: Floats) -> Floats:
        return self._evidence.for_average_case(values[:, :CASE], values[:, CASE].astype(np.int64))

    def _summary(self, points: Floats, means: Floats, noise: Floats, errors: Floats) -> Summary:
        counts = np.divide(noise, errors, out=np.ones_like(means), where=errors > 0)
        if not self.needs_cells:
            return Summary(counts, means, noise, means, means)
        # Spreads and extremes belong to a hypercube, so the tree gives those.
        return self._evidence.for_spreads(points)._replace(mean=means)

    def best_bet(self, points: Floats, values: Floats) -> tuple[Floats, Summary]:
        """The point whose estimate is best even if it errs, so that luck does not choose."""
        summary = self.statistics(points, values)[0]
        params = self._space.from_unit(points)
        if self.limits:
            errors = np.nan_to_num(self._goal.standard_error(params, summary))
            losses = self._goal.unconstrained(params, summary) + 2 * errors
            losses = with_violation(losses, self.limits.violation(points, summary, searching=False))
        else:
            losses = self._goal.at_worst(params, summary)
        row = [int(losses.argmin())]
        return points[row], Summary(*(field[row] for field in summary))

    def _limited(self, points: Floats, summary: Summary) -> Floats:
        assert self.limits
        losses = self._goal.unconstrained(self._space.from_unit(points), summary)
        return with_violation(losses, self.limits.violation(points, summary))


class Smoothed(NamedTuple):
    means: Floats  # [points, columns]
    errors: Floats  # the variances of those
    rough: bool  # whether the quadratic missed something


def smooth(points: Floats, values: Floats, noise: Floats, pairs: int) -> Smoothed:
    """Estimates each point's true values, by a quadratic fit and the means of groups.

    `noise` is each column's variance, measured on `pairs` twins. What the fit misses by more than
    that is put back, so as the noise vanishes the estimates become the results themselves.
    """
    count, dimensions = points.shape
    frame = Frame.of(points)
    crossed = count >= _RESULTS_PER_TERM * fitting.term_count(dimensions)
    offsets = points - frame.centre
    scaled = offsets @ frame.inverse if crossed else offsets / frame.widths
    design = fitting.terms(scaled, crossed=crossed)
    design = design if count >= _RESULTS_PER_TERM * len(design) else design[:1]
    residuals = values - values[0]
    residuals -= design.T @ fitting.solve(design, residuals)
    # About what each point's leverage would be in a Gaussian cloud.
    distances = np.einsum("ij,ij->i", scaled, scaled)
    leverages = (1 + (dimensions + distances**2) / 2 * (len(design) > 1)) / count
    errors = np.minimum(leverages, 1)[:, None] * noise
    binnings = _binnings(points)
    repeats = np.unique(fingerprints(points), return_inverse=True)[1]
    rough = False
    for column in np.flatnonzero(noise).tolist():
        left = residuals[:, column].copy()
        for groups in (*binnings, repeats):
            known = (noise[column], pairs) if groups is repeats else (None, 0)
            means, variances = fitting.group_means(left, groups, 0, *known)
            if variances.any():
                left -= means[groups]
                errors[:, column] += variances[groups]
                rough = True
        residuals[:, column] = left
    most = _MOST_DEVIATIONS * np.sqrt(noise)
    # Where the rest fit, a wild result is the noise's long tail, and is not put back.
    is_tail = np.median(np.abs(residuals), axis=0) < most / _MOST_DEVIATIONS
    return Smoothed(
        values - np.where(is_tail, residuals, residuals.clip(-most, most)), errors, rough
    )


def _binnings(points: Floats) -> list[Ints]:
    columns = points.T.copy()
    columns -= columns.min(axis=1, keepdims=True)
    columns /= columns.max(axis=1, keepdims=True) * (1 + 1e-9) + 1e-300
    return [
        row
        for bins in _BINS
        if len(points) >= _RESULTS_PER_BIN * bins
        for row in (columns * bins).astype(np.int64)
    ]
