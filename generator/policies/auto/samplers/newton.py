"""Around the minimum of a quadratic that is fitted to the best results."""

import numpy as np

from generator.model.goal import INFEASIBLE
from generator.model.quadratics import slope_and_curvature, term_count
from generator.policies.auto.niche import Niche
from generator.policies.auto.samplers.base import scales
from generator.policies.auto.samplers.gaussian import gaussian
from specs.arrays import Floats

_POINTS_PER_TERM = 1.3, 3.0
_REACH = 0.5, 10.0
# Narrower clouds hug a curved valley's floor, and then the fit can only crawl along it.
_SIZES = 0.3, 1.0
# Under noise, the other samplers keep the cloud wide, and this one marks its centre.
_BLURRED_SIZES = 0.03, 1.0
_DAMPINGS = np.logspace(1, -7, 33)
_FLATTEST = 0.03
_MOST_CROSSED = 30


def newton(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    size, frame = niche.dimensions, niche.frame
    # Losses that break a constraint are on another scale.
    usable = int(np.searchsorted(niche.losses, INFEASIBLE)) or len(niche.losses)
    crossed = size <= _MOST_CROSSED and usable > 1.2 * term_count(size)
    terms = term_count(size) if crossed else 2 * size + 1
    wanted = max(terms * scales(*_POINTS_PER_TERM, 1, rng).item(), niche.elite)
    used = min(int(wanted), usable)
    rises = niche.losses[:used] - niche.best
    if used < terms + 2 or rises[-1] == 0:
        return gaussian(niche, count, rng)
    widths = frame.widths
    axes, inverse = (
        (frame.axes, frame.inverse) if crossed else (np.diag(widths), np.diag(1 / widths))
    )
    offsets = (niche.points[:used] - niche.points[0]) @ inverse
    weights = (1 + np.square(offsets).mean(axis=1)) ** -2
    slope, curvature = slope_and_curvature(offsets, rises / rises[-1], weights, crossed=crossed)
    bends, directions = np.linalg.eigh(curvature)
    sharpest = np.abs(bends).max() + 1e-30
    # Less and less damping traces a path from the best point to the fit's minimum.
    path = -(slope @ directions) / (bends - min(bends[0], 0) + sharpest * _DAMPINGS[:, None])
    reaches = np.sqrt(size) * scales(*_REACH, count, rng)[:, 0]
    stops = np.maximum(np.searchsorted(np.linalg.norm(path, axis=1), reaches) - 1, 0)
    shape = np.maximum(np.abs(bends) / sharpest, _FLATTEST) ** -0.5
    shape /= np.exp(np.log(shape).mean())
    sizes = scales(*(_BLURRED_SIZES if niche.blur else _SIZES), count, rng)
    steps = path[stops] + shape * sizes * rng.standard_normal((count, size))
    points: Floats = niche.points[0] + steps @ (directions.T @ axes)
    return points
