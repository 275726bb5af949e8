"""The moves that make new points from a niche, and the part of its jobs that each gets."""

from collections.abc import Callable, Mapping

import numpy as np

from generator.model.fitting import fit_quadratic, term_count
from generator.model.goal import INFEASIBLE
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.niche import Niche
from specs.arrays import Floats

# From a niche to that many new points, which may lie outside the cube.
Move = Callable[[Niche, int, np.random.Generator], Floats]
_POINTS_PER_TERM, _MOST_PER_TERM = (1.4, 2.6), 12
_REACH = 0.2, 7.0
# Narrower clouds hug a curved valley's floor, and then the fit can only crawl along it.
_NEWTON_SIZES, _SIZE_OF_STEP = (0.4, 0.85), 0.3
# Under noise, the other moves keep the cloud wide, and this one marks its centre.
_NOISY_SIZES = 0.03, 1.0
_DAMPINGS = np.logspace(1, -7, 33)
_FLATTEST = 0.003
_MOST_CROSSED = 30
_FURTHEST_PUSH = 3
_GAUSSIAN_SIZES = 0.5, 1.5
_NEARBY_SIZES = 0.2, 1.5
_TAKEN = 0.4
_COORDINATE_SIZES = 0.02, 0.5


def scales(low: float, high: float, count: int, rng: np.random.Generator) -> Floats:
    """A column of log-uniform sizes, since nobody knows which will suit when the job returns."""
    return np.exp(rng.uniform(np.log(low), np.log(high), (count, 1)))


def leading(niche: Niche, most: int, count: int, rng: np.random.Generator) -> Floats:
    """Some of the `most` best points, the better ones more often."""
    return niche.points[(min(most, len(niche.losses)) * rng.random(count) ** 2).astype(np.int64)]


def newton(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    """Around the minimum of a quadratic that is fitted to the best results."""
    size, frame = niche.dimensions, niche.frame
    # Losses that break a constraint are on another scale.
    usable = int(np.searchsorted(niche.losses, INFEASIBLE)) or len(niche.losses)
    crossed = size <= _MOST_CROSSED and usable > 1.2 * term_count(size)
    terms = term_count(size) if crossed else 2 * size + 1
    wanted = max(terms * scales(*_POINTS_PER_TERM, 1, rng).item(), niche.elite)
    used = min(int(wanted), usable)
    # A noisy niche's losses are smooth already, so some of its thousands tell the same.
    rows = slice(0, used, 1 + used // (_MOST_PER_TERM * terms))
    rises = niche.losses[rows] - niche.best
    if used < terms + 2 or rises[-1] == 0:
        return gaussian(niche, count, rng)
    widths = frame.widths
    axes, inverse = (
        (frame.axes, frame.inverse) if crossed else (np.diag(widths), np.diag(1 / widths))
    )
    offsets, words = niche.points[rows] - niche.points[0], niche.discrete.choices
    offsets[:, words] = (offsets[:, words] != 0) * widths[words]
    offsets = offsets @ inverse
    weights = (1 + np.square(offsets).mean(axis=1)) ** -1.5
    slope, curvature = fit_quadratic(offsets, rises / rises[-1], weights, crossed=crossed)
    bends, directions = np.linalg.eigh(curvature)
    sharpest = np.abs(bends).max() + 1e-30
    # Less and less damping traces a path from the best point to the fit's minimum.
    path = -(slope @ directions) / (bends - min(bends[0], 0) + sharpest * _DAMPINGS[:, None])
    reaches = np.sqrt(size) * scales(*_REACH, count, rng)[:, 0]
    stops = np.maximum(np.searchsorted(np.linalg.norm(path, axis=1), reaches) - 1, 0)
    shape = np.maximum(np.abs(bends) / sharpest, _FLATTEST) ** -0.5
    shape /= np.exp(np.log(shape).mean())
    sizes = scales(*(_NOISY_SIZES if niche.noise_sd else _NEWTON_SIZES), count, rng)
    if not niche.noise_sd:
        lengths = np.sqrt(np.square(path / shape).mean(axis=1, keepdims=True))
        sizes = np.maximum(sizes, _SIZE_OF_STEP * lengths[stops])
    steps = path[stops] + shape * sizes * rng.standard_normal((count, size))
    axes = directions.T @ axes
    valley = np.maximum(np.abs(bends) / sharpest, _FLATTEST**2)[:, None] ** -0.5 * axes
    return niche.discrete.rounded(niche.points[0] + steps @ axes, valley)


def gaussian(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    """The elite's own Gaussian, pushed along the way that its centre has been moving."""
    frame = niche.frame
    push = rng.uniform(0, _FURTHEST_PUSH, (count, 1)) * (frame.centre - niche.trail)
    steps = scales(*_GAUSSIAN_SIZES, count, rng) * rng.standard_normal((count, niche.dimensions))
    return niche.discrete.rounded(frame.centre + push + steps @ frame.axes, frame.axes)


def difference(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    """Differential evolution's step: a leading point, plus the way from a good one to a better."""
    ranks = np.sort(rng.integers(min(2 * niche.elite, len(niche.losses)), size=(2, count)), axis=0)
    way: Floats = niche.points[ranks[0]] - niche.points[ranks[1]]
    return leading(niche, niche.elite // 2, count, rng) + rng.uniform(0.4, 1, (count, 1)) * way


def nearby(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    """A step from any member of the elite. Under noise, this keeps the cloud from collapsing."""
    steps = scales(*_NEARBY_SIZES, count, rng) * rng.standard_normal((count, niche.dimensions))
    points: Floats = niche.points[rng.integers(niche.elite, size=count)] + steps @ niche.frame.axes
    return points


def crossover(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    """A leading point with some values from other good ones, which joins gains made apart."""
    shape = (count, niche.dimensions)
    donors = niche.points[rng.integers(len(niche.losses), size=shape), np.arange(shape[1])]
    return np.where(rng.random(shape) < _TAKEN, donors, leading(niche, 3, count, rng))


def coordinate(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    """The best point with one parameter moved far. It hops between basins, integers and choices."""
    return hop(np.tile(niche.points[0], (count, 1)), niche.discrete, rng)


def hop(points: Floats, discrete: Discrete, rng: np.random.Generator) -> Floats:
    count, dimensions = points.shape
    steps = scales(*_COORDINATE_SIZES, count, rng) * rng.standard_normal((count, 1))
    moved = rng.integers(dimensions, size=(count, 1)) == np.arange(dimensions)
    steps = np.copysign(np.maximum(np.abs(steps), discrete.resolution), steps)
    return np.where(moved, discrete.redrawn(points + steps, 1, rng), points)


MOVES: tuple[Move, ...] = (newton, gaussian, difference, nearby, crossover, coordinate)
# These work by leaving good values exactly as they are.
KEEPS_VALUES = np.array([move in (crossover, coordinate) for move in MOVES])
MIXES: dict[str, Mapping[Move, float]] = {
    "leader": {newton: 8, gaussian: 3, difference: 1, crossover: 2},
    "hops": {coordinate: 1},
    "scout": {newton: 2, gaussian: 2, difference: 1},
    "noisy": {newton: 1, gaussian: 1, nearby: 4},
}


def mix(kind: str) -> Floats:
    parts: Floats = np.array([MIXES[kind].get(move, 0.0) for move in MOVES])
    return parts / float(parts.sum())
