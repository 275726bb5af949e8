"""The model's view at one scale: the results that it is fitted to, and its candidates."""

from dataclasses import dataclass

import numpy as np
import scipy

from generator.model.fitting import term_count
from generator.model.model import Model
from generator.policies.auto.acquisition import Fits
from generator.policies.auto.branches import Branches
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.frame import to_nearest_better
from generator.policies.auto.gaussian_process import RESULTS_PER_TERM, GaussianProcess
from generator.policies.auto.moves import hop, scales
from generator.policies.auto.recent import fingerprints
from generator.stateful import Stateful
from specs.arrays import Batch, Bools, Floats, Ints

_FEWEST_NEAR, _MOST_NEAR, _MOST_WIDE = 30, 200, 100  # results in a fit
_MOST_STEPS = 3  # up the likelihood, in one fit
_RADIUS_SPREAD = 0.7  # of its logarithm, from job to job
_LEAST_OF_NEIGHBOURS, _WIDE_RADIUS = 0.3, 0.15
_CANDIDATES, _CANDIDATES_PER_JOB, _FEWEST_LEGAL = 100, 4, 0.05
_OUT_WITHIN = 5  # radii
# A power of the length that divides a candidate's worth, and the least chance of a result.
_THRIFT, _LEAST_CHANCE = 0.25, 0.6
_RESULTS_FOR_CHANCES = 1000


@dataclass(frozen=True, eq=False)
class Sample(Batch):
    """Results, oldest first. A failure's loss and merit are infinite."""

    points: Floats
    coded: Floats
    losses: Floats  # whether or not the constraints hold
    margins: Floats
    merits: Floats  # lower is better, constraints and all


class View(Stateful):
    """Fitted to the results nearest the best one, and picks within a radius of it."""

    saved = ("_goal", "_margins", "_seen")

    def __init__(self, model: Model, discrete: Discrete) -> None:
        self._model, self._spec, self._discrete = model, model.spec, discrete
        self._goal, self._margins = (GaussianProcess(discrete.coded_size) for _ in range(2))
        self._seen = 0

    def distances(self, coded: Floats, origin: Floats) -> Floats:
        """In the metric that it has learned."""
        distances: Floats = np.linalg.norm((coded - origin) @ self._goal.axes, axis=-1)
        return distances

    def pick(
        self,
        count: int,
        sample: Sample,
        out: Floats,
        radius: float,
        effort: float,
        rng: np.random.Generator,
    ) -> Floats:
        """`out` are the points of the jobs that are still out."""
        valued, code = sample[sample.merits < np.inf], self._discrete.coded
        tied = np.flatnonzero(valued.merits == valued.merits.min())[::-1]
        best = tied[self._log_lengths(valued.points[tied]).argmin() if len(tied) > 1 else 0]
        centre, origin = valued.points[best], valued.coded[best]
        rows, radius = self._focus(valued, origin, radius)
        fits = self._fit(fitted := valued[rows], origin)
        radii = radius * np.exp(_RADIUS_SPREAD * rng.standard_normal(count))
        tried = int(_CANDIDATES * effort) + _CANDIDATES_PER_JOB * count
        candidates = self._candidates(fits, centre, radii, tried, rng)
        candidates = new_and_legal(self._model, candidates, np.vstack([sample.points, out]))
        chances = chances_of_success(
            coded := code(candidates), sample.coded, sample.losses < np.inf
        )
        allowed = self.distances(coded, origin) <= self._reach(radii)[:, None]
        allowed &= chances > min(_LEAST_CHANCE, 0.9 * chances.max(initial=0))
        odds = np.log(chances + 1e-9) - _THRIFT * self._log_lengths(candidates)
        out = out[self.distances(code(out), origin) < _OUT_WITHIN * radius]
        feasible = np.flatnonzero((fitted.margins <= 0).all(axis=1))
        incumbent = fitted.points[feasible[np.argsort(fitted.losses[feasible])[:1]]]
        return fits.pick(candidates, allowed[: len(candidates)], odds, out, incumbent)

    def _focus(self, valued: Sample, origin: Floats, radius: float) -> tuple[Ints, float]:
        """The rows to fit to, and the radius, which is never far within the nearest results."""
        distances = self.distances(valued.coded, origin)
        wanted = RESULTS_PER_TERM * term_count(len(origin))
        rows = np.argsort(distances)[: int(np.clip(wanted, _FEWEST_NEAR, _MOST_NEAR))]
        neighbour = rows[: len(self._spec.space) + 1][-1]
        return rows, max(radius, _LEAST_OF_NEIGHBOURS * distances[neighbour])

    def _reach(self, radii: Floats) -> Floats:
        return 1.01 * radii

    def _fit(self, sample: Sample, origin: Floats) -> Fits:
        results = self._model.evidence.count
        steps, self._seen = min(results - self._seen, _MOST_STEPS), results
        goal = self._goal.fit_goal(sample.coded, sample.losses, origin, steps)
        # Only a margin that varies can be fitted, and one far below zero does not matter.
        spreads = np.ptp(sample.margins, axis=0)
        margins = sample.margins[:, (spreads > 0) & (sample.margins.max(axis=0) > -3 * spreads)]
        fit = self._margins.fit(sample.coded, margins, origin, steps) if margins.size else None
        return Fits(goal, fit, self._discrete, is_grid=bool(self._spec.space.shape))

    def _candidates(
        self, fits: Fits, centre: Floats, radii: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """The centre, the fits' minima within the least and the largest radius, and points near."""
        discrete, ranges, size = self._discrete, self._model.ranges, len(centre)
        numeric, box = self._goal.axes[: discrete.numbers], (ranges.low, ranges.high)
        steps = np.zeros((discrete.numbers, size))
        steps[:, ~discrete.is_choice] = np.linalg.inv(np.linalg.cholesky(numeric @ numeric.T))
        ends = np.unique([radii.min(), radii.max()]) if len(steps) else ()
        minima = np.vstack([centre, *(fits.descend(centre, end * steps, box) for end in ends)])
        lengths = rng.choice(radii, (count, 1)) * scales(0.05, 1, count, rng) / size**0.5
        offsets = lengths * rng.standard_normal((count, len(steps))) @ steps
        # Some move one parameter alone, which turns down one that only costs time.
        offsets[: count // 4] *= 2 * size**0.5 * np.eye(size)[rng.integers(size, size=count // 4)]
        points = discrete.nudged(rng.choice(minima, count) + offsets, rng)
        return np.vstack([minima, points]).clip(*box)

    def _log_lengths(self, points: Floats) -> Floats:
        return np.log(self._model.lengths(self._spec.space.from_unit(points))[0])


class WideView(View):
    """Fitted to results from all over the space, and picks anywhere."""

    def __init__(self, model: Model, discrete: Discrete, branches: Branches) -> None:
        super().__init__(model, discrete)
        self._branches = branches

    def _focus(self, valued: Sample, origin: Floats, radius: float) -> tuple[Ints, float]:
        """The results that lie furthest from any better one, which leaves one of each cluster."""
        order = np.argsort(valued.merits, kind="stable")
        order = order[np.unique(np.linspace(0, len(order) - 1, 4 * _MOST_WIDE).astype(np.int64))]
        rows = order[
            np.argsort(-to_nearest_better(valued.coded[order]), kind="stable")[:_MOST_WIDE]
        ]
        return rows, _WIDE_RADIUS * len(self._spec.space) ** 0.5

    def _reach(self, radii: Floats) -> Floats:
        return np.full(len(radii), np.inf)

    def _candidates(
        self, fits: Fits, centre: Floats, radii: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Also as many with one parameter moved far, and with any share of them drawn anew."""
        near, ranges = super()._candidates(fits, centre, radii, count, rng), self._model.ranges
        far = hop(near[-count:], self._discrete, rng)
        is_anew = rng.random(far.shape) < rng.random((count, 1)) ** 2
        far = self._branches.vary(np.where(is_anew, ranges.uniform(count, rng), far), centre, rng)
        return np.vstack([near, far.clip(ranges.low, ranges.high)])


def chances_of_success(coded: Floats, known: Floats, succeeded: Bools) -> Floats:
    """At each point, by how the nearest of the latest jobs ended."""
    known, succeeded = known[-_RESULTS_FOR_CHANCES:], succeeded[-_RESULTS_FOR_CHANCES:]
    if not len(coded) or succeeded.all():
        return np.ones(len(coded))
    squares = scipy.spatial.distance.cdist(coded, known, "sqeuclidean") + 1e-100
    weights = (squares.min(axis=1, keepdims=True) / squares) ** 3
    chances: Floats = weights @ succeeded / weights.sum(axis=1)
    return chances


def new_and_legal(model: Model, points: Floats, known: Floats) -> Floats:
    """The points as they would run, without copies, `known` ones and those that break a rule.

    If hardly any keep the rules, as with an equality, the illegal ones stay, and the `Proposer`
    will repair them.
    """
    params = model.spec.settings(points)
    is_legal = model.goal.illegality(params) == 0
    points = model.spec.space.to_unit(params[is_legal | (is_legal.mean() <= _FEWEST_LEGAL)])
    marks, rows = np.unique(fingerprints(points), return_index=True)
    return points[rows[~np.isin(marks, fingerprints(known))]]
