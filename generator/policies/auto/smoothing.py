"""What noisy results say together: a quadratic, each parameter's own wiggles, and repeats."""

from typing import NamedTuple

import numpy as np

from generator.model import quadratics
from generator.model.groups import group_means
from generator.policies.auto.frame import Frame
from generator.policies.auto.recent import fingerprints
from specs.arrays import Floats, Ints

_BINS = (16, 128)
_RESULTS_PER_TERM = 3
_RESULTS_PER_BIN = 3
_MOST_DEVIATIONS = 4


class Smoothed(NamedTuple):
    means: Floats  # [points, columns]
    errors: Floats  # the variances of those
    rough: bool  # whether the quadratic missed something


def smooth(points: Floats, values: Floats, noise: Floats, pairs: int) -> Smoothed:
    """`noise` is each column's variance, measured on `pairs` twins.

    What the fit misses by more than that is put back, so as the noise vanishes the estimates
    become the results themselves.
    """
    count, dimensions = points.shape
    frame = Frame.of(points)
    crossed = count >= _RESULTS_PER_TERM * quadratics.term_count(dimensions)
    offsets = points - frame.centre
    scaled = offsets @ frame.inverse if crossed else offsets / frame.widths
    design = quadratics.terms(scaled, crossed=crossed)
    design = design if count >= _RESULTS_PER_TERM * len(design) else design[:1]
    residuals = values - values[0]
    residuals -= design.T @ quadratics.solve(design, residuals)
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
            means, variances = group_means(left, groups, 0, *known)
            if variances.any():
                left -= means[groups]
                errors[:, column] += variances[groups]
                rough = True
        residuals[:, column] = left
    most = _MOST_DEVIATIONS * np.sqrt(noise)
    return Smoothed(values - residuals.clip(-most, most), errors, rough)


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
