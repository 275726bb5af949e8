"""Local searches: each ranks the results by one blend of the goals, and makes one goal's moves."""

from collections.abc import Callable

import numpy as np

from generator.model.goal import with_violation
from generator.policies.auto.moves import gaussian, newton, scales
from generator.policies.auto.niche import Niche
from generator.policies.front.landscape import TILT, Landscape
from specs.arrays import Floats, Ints

_NEWTON_SHARE = 0.7
_BROAD_ELITES, _BROAD_STEPS, _FEWEST_FOR_A_CENTRE = (100, 2000), (0.05, 0.6), 8
_VALLEY_PER_DIMENSION = 6  # results
_MEAN_WEIGHT = 0.3  # of all the goals, beside the one that lags most

Search = Callable[[Landscape, int, np.random.Generator], Floats]


def toward_an_end(landscape: Landscape, count: int, rng: np.random.Generator) -> Floats:
    """For one goal, all but alone."""
    rows, goals = landscape.valued, landscape.losses.shape[1]
    weights = np.eye(goals)[rng.integers(goals)] + TILT * rng.random() ** 2
    return _moved(_niche(landscape, rows, landscape.losses[rows] @ weights), count, rng)


def past_a_parent(landscape: Landscape, count: int, rng: np.random.Generator) -> Floats:
    """For beating one point of the front in every goal, which also works where it is concave."""
    rows, parents = landscape.valued, landscape.parents
    lags = landscape.losses[rows] - parents.losses[parents.draw(1, rng)]
    merits = lags.max(axis=1) + _MEAN_WEIGHT * lags.mean(axis=1)
    return _moved(_niche(landscape, rows, merits), count, rng)


def down_the_trend(landscape: Landscape, count: int, rng: np.random.Generator) -> Floats:
    """For a weighted sum, by so many results that small dips average out."""
    rows, weights = landscape.valued, rng.dirichlet(np.ones(landscape.losses.shape[1]))
    elite = int(scales(*_BROAD_ELITES, 1, rng).item())
    niche = _niche(landscape, rows, landscape.losses[rows] @ weights, elite)
    points = _moved(niche, max(count, _FEWEST_FOR_A_CENTRE), rng)
    centre, points = np.median(points, axis=0), points[:count]
    drawn_in = centre + scales(*_BROAD_STEPS, count, rng) * (points - centre)
    return np.where(landscape.discrete.is_choice, points, drawn_in)


def in_another_valley(landscape: Landscape, count: int, rng: np.random.Generator) -> Floats:
    """For beating a good result that lies far from any better one, by its neighbours alone."""
    points, rows, start = landscape.points, landscape.valued, rng.choice(landscape.loners)
    nearest = np.argsort(np.square(points[rows] - points[start]).sum(axis=1))
    rows = rows[nearest[: _VALLEY_PER_DIMENSION * (points.shape[1] + 1)]]
    lags = landscape.losses[rows] - landscape.losses[start]
    return _moved(_niche(landscape, rows, lags.max(axis=1) + lags.mean(axis=1)), count, rng)


def _niche(landscape: Landscape, rows: Ints, merits: Floats, elite: int = 0) -> Niche:
    merits = with_violation(merits, landscape.known.violations[rows])
    return Niche.of(landscape.discrete, landscape.points[rows], merits, elite)


def _moved(niche: Niche, count: int, rng: np.random.Generator) -> Floats:
    """Choices have no order to move along, so they come from the niche's best points."""
    points = (newton if rng.random() < _NEWTON_SHARE else gaussian)(niche, count, rng)
    choices = niche.discrete.choices
    points[:, choices] = rng.choice(niche.points[: niche.elite // 2], count)[:, choices]
    return points


# Each with its share of the jobs, on the same scale as the moves'.
SEARCHES: dict[Search, float] = {
    toward_an_end: 4,
    past_a_parent: 5.5,
    down_the_trend: 4.5,
    in_another_valley: 2.5,
}
