"""Picking each point with a model, for as long as results are few or jobs are dear."""

from dataclasses import dataclass

import numpy as np
import scipy

from generator.model.fitting import term_count
from generator.model.model import Model
from generator.model.runs import Runs
from generator.policies.auto.acquisition import Fits
from generator.policies.auto.branches import Branches
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.gaussian_process import RESULTS_PER_TERM, GaussianProcess
from generator.policies.auto.moves import hop, scales
from generator.policies.auto.recent import fingerprints
from generator.stateful import Stateful
from specs.arrays import Batch, Bools, Floats, Ints
from specs.spec import NO_CASE

_FIRST_RADIUS, _RADII = 0.3, (1e-10, 1.0)
_GROWTH, _KEPT_ON_SUCCESS, _RADIUS_SPREAD = 2.0, 0.7, 0.7
_LEAST_OF_NEIGHBOURS = 0.3
_FEWEST_FITTED, _MOST_FITTED, _FITTED_WIDE = 30, 200, 100
_MOST_STEPS, _MOST_OUT, _MOST_NEWS = 3, 32, 100
_CANDIDATES, _CANDIDATES_PER_JOB, _LOT = 100, 4, 32
_PENALTY, _THRIFT, _LEAST_CHANCE = 30, 0.25, 0.6
# The wide view's share rises to the second while no result is a record.
_WIDE_SHARES, _PATIENCE = (0.15, 0.7), 8
_MOST_SIZE = 100
# Half of the jobs are the model's with this many out, or with this many results of quick jobs.
_WIDE_FLEET, _MANY_RESULTS, _LEAST_SHARE = 90, 1200, 0.1
_SHARE_WHEN_STALLED = 0.25
_QUICK_SECONDS, _MOST_EFFORT = 10.0, 16.0


@dataclass(frozen=True, eq=False)
class _Sample(Batch):
    points: Floats
    coded: Floats
    losses: Floats  # whether or not the constraints hold; infinite for a failure
    margins: Floats


class _View(Stateful):
    """The processes for one scale of the search, and how many results they have learned from."""

    saved = ("goal", "_margins", "_seen")

    def __init__(self, discrete: Discrete, *, is_grid: bool) -> None:
        self._discrete, self._is_grid, self._seen = discrete, is_grid, 0
        self.goal, self._margins = (GaussianProcess(discrete.coded_size) for _ in range(2))

    def fit(self, sample: _Sample, centre: Floats, results: int) -> Fits:
        steps, self._seen = int(np.clip(results - self._seen, 0, _MOST_STEPS)), results
        goal = self.goal.fit_goal(sample.coded, sample.losses, centre, steps)
        # Only a margin that varies can be fitted, and one far below zero does not matter.
        spreads = np.ptp(sample.margins, axis=0)
        margins = sample.margins[:, (spreads > 0) & (sample.margins.max(axis=0) > -3 * spreads)]
        fit = self._margins.fit(sample.coded, margins, centre, steps) if margins.size else None
        return Fits(goal, fit, self._discrete, self._is_grid)


class TrustRegion(Stateful):
    """Most jobs stay within a radius of the best result, and are picked by a fit to those nearby.

    The others go wherever a fit to results from all over the space expects most.
    """

    saved = ("_near", "_wide", "_radius", "_seen", "_cost")

    def __init__(self, model: Model, discrete: Discrete, branches: Branches) -> None:
        self._model, self._spec, self._discrete = model, model.spec, discrete
        self._branches = branches
        self._near, self._wide = (
            _View(discrete, is_grid=bool(model.spec.space.shape)) for _ in "nw"
        )
        self._radius, self._seen, self._cost = _FIRST_RADIUS, 0, 0.0

    def note_costs(self, costs: Floats) -> None:
        if len(costs := costs[costs > 0]):
            weight = min(len(costs) / 20, 1) if self._cost else 1
            self._cost += weight * (float(costs.mean()) - self._cost)

    @property
    def _effort(self) -> float:
        return float(np.clip(np.sqrt(self._cost / _QUICK_SECONDS), 1, _MOST_EFFORT))

    @property
    def _idleness(self) -> float:
        """About 1 when a record is overdue."""
        model = self._model
        return model.record.age / (_PATIENCE * (len(self._spec.space) + 1) + 2 * model.jobs.open)

    def share(self, jobs_out: int) -> float:
        """Of the jobs. On a wide fleet most of what a fit could tell is already under way."""
        if self._discrete.coded_size > _MOST_SIZE or self._model.goal.needs_cells:
            return 0.0
        results = self._model.evidence.count / (_MANY_RESULTS * self._effort)
        share = 1 / (1 + (jobs_out / _WIDE_FLEET) ** 4) / (1 + results**4)
        share *= max(1 / (1 + (self._idleness / 4) ** 2), _SHARE_WHEN_STALLED)
        return share if share > _LEAST_SHARE else 0.0

    def opening(self, ids: Ints, rng: np.random.Generator) -> Floats:
        """The default or the centre, a step each way along each side, and then ever wider draws."""
        space, size = self._spec.space, len(self._spec.space)
        start = space.to_unit(space.resting[None])[0]
        reach = np.minimum(ids / (40 * size), 1)[:, None] ** 0.25
        points: Floats = start + reach * (self._model.ranges.uniform(len(ids), rng) - start)
        if len(rows := np.flatnonzero(ids <= 2 * size)):
            ahead = np.where(start > 0.5, -_FIRST_RADIUS, _FIRST_RADIUS)
            # Near an end of the range, the second step goes further the same way.
            behind = np.where(np.abs(start - 0.5) > 0.35, 2 * ahead, -ahead)
            steps = np.vstack([0 * start, np.diag(ahead), np.diag(behind)])
            points[rows] = (start + steps[ids[rows]]).clip(0, 1)
        return np.where(ids[:, None] > 0, self._discrete.redrawn(points, 1, rng), points)

    def propose(self, count: int, held: Runs | None, rng: np.random.Generator) -> Floats:
        """Fewer if there is too little to fit, or too few new points. `held` are unconfirmed."""
        model, size = self._model, len(self._spec.space)
        runs = model.recent.runs
        sample = self._sample(Runs.join([runs, held]) if held else runs)
        if (valued := np.sum(sample.losses < np.inf)) <= min(size, 4):
            return np.empty((0, size))
        merits, results = _merits(sample), model.evidence.count + len(held or ())
        self._adjust_radius(sample.coded, merits, min(results - self._seen, _MOST_NEWS))
        self._seen = results
        out = self._spec.space.to_unit(model.jobs.settings(model.jobs.newest_open(_MOST_OUT))[0])
        wide = _WIDE_SHARES[1] - np.ptp(_WIDE_SHARES) / (1 + self._idleness**2)
        # A fit costs more than a few picks, so a view serves whole lots.
        lots = rng.random(1 + count // _LOT) < wide * (valued > 4 * size)
        wide_jobs, picks = round(count * lots.mean()), np.empty((0, size))
        for view, jobs in (self._near, count - wide_jobs), (self._wide, wide_jobs):
            if jobs:
                new = self._pick(view, jobs, sample, merits, np.vstack([out, picks]), rng)
                picks = np.vstack([picks, new])
        return picks

    def _sample(self, runs: Runs) -> _Sample:
        model, space = self._model, self._spec.space
        runs = runs[space.contains(runs.params)]
        values = model.evidence.for_average_case(runs.values, runs.cases)
        losses, margins = model.goal.with_margins(runs.params, values)
        if not self._spec.is_penalized:
            losses[runs.failed] = np.inf
        points = space.to_unit(runs.params)
        return _Sample(points, self._discrete.coded(points), losses, margins)

    def _adjust_radius(self, coded: Floats, merits: Floats, news: int) -> None:
        """It follows the length of the steps that gain, and shrinks with those that do not."""
        size = len(self._spec.space)
        shrinking = 0.5 ** (1 / (size + min(self._model.jobs.open, _WIDE_FLEET)))
        for row in range(max(len(merits) - news, 2 * size + 1), len(merits)):
            best, radius = merits[:row].argmin(), self._radius
            step = np.linalg.norm((coded[row] - coded[best]) @ self._near.goal.axes)
            if merits[row] < merits[best]:
                radius = max(_KEPT_ON_SUCCESS * radius, _GROWTH * min(float(step), radius))
                radius = max(radius, float(step) / 10)
            elif step < 3 * radius:
                radius *= shrinking
            self._radius = min(max(radius, _RADII[0]), _RADII[1])

    def _pick(
        self,
        view: _View,
        count: int,
        sample: _Sample,
        merits: Floats,
        out: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        discrete, size = self._discrete, len(self._spec.space)
        valued, merits = sample[merits < np.inf], merits[merits < np.inf]
        tied = np.flatnonzero(merits == merits.min())[::-1]
        best = tied[self._log_lengths(valued.points[tied]).argmin() if len(tied) > 1 else 0]
        centre, coded_centre = valued.points[best], valued.coded[best]
        if view is self._wide:
            rows, radius = _spread_out(valued.coded, merits), _FIRST_RADIUS * size**0.5 / 2
        else:
            distances = np.linalg.norm((valued.coded - coded_centre) @ view.goal.axes, axis=1)
            wanted = RESULTS_PER_TERM * term_count(discrete.coded_size)
            rows = np.argsort(distances)[: int(np.clip(wanted, _FEWEST_FITTED, _MOST_FITTED))]
            radius = max(self._radius, _LEAST_OF_NEIGHBOURS * distances[rows[: size + 1][-1]])
        fitted = valued[rows]
        fits = view.fit(fitted, coded_centre, self._seen)
        radii = radius * np.exp(_RADIUS_SPREAD * rng.standard_normal(count))
        candidates = self._candidates(fits, view, centre, radii, rng)
        candidates = self._new_and_legal(candidates, np.vstack([sample.points, out]))
        coded = discrete.coded(candidates)
        distances = np.linalg.norm((coded - coded_centre) @ view.goal.axes, axis=1)
        allowed: Bools = (distances <= 1.01 * radii[:, None]) | (view is self._wide)
        feasible = np.flatnonzero((fitted.margins <= 0).all(axis=1))
        incumbent = fitted.points[feasible[np.argsort(fitted.losses[feasible])[:1]]]
        out = out[
            np.linalg.norm((discrete.coded(out) - coded_centre) @ view.goal.axes, axis=1)
            < 5 * radius
        ]
        chances = _chances(coded, sample)
        allowed &= chances > min(_LEAST_CHANCE, 0.9 * chances.max(initial=0))
        odds = np.log(chances + 1e-9) - _THRIFT * self._log_lengths(candidates)
        return fits.pick(candidates, allowed[: len(candidates)], odds, out, incumbent)

    def _candidates(
        self, fits: Fits, view: _View, centre: Floats, radii: Floats, rng: np.random.Generator
    ) -> Floats:
        """The fits' minima within a few of the radii, and points around those and the centre."""
        discrete, ranges = self._discrete, self._model.ranges
        count = int(_CANDIDATES * self._effort) + _CANDIDATES_PER_JOB * len(radii)
        numeric = view.goal.axes[: discrete.numbers]
        steps = np.zeros((discrete.numbers, len(centre)))
        steps[:, ~discrete.is_choice] = np.linalg.inv(np.linalg.cholesky(numeric @ numeric.T))
        ends = np.unique([radii.min(), radii.max()]) if len(steps) else ()
        box = ranges.low, ranges.high
        minima = np.vstack([centre, *(fits.descend(centre, end * steps, box) for end in ends)])
        sizes = rng.choice(radii, (count, 1)) * scales(0.05, 1, count, rng) / len(centre) ** 0.5
        offsets = sizes * rng.standard_normal((count, len(steps))) @ steps
        # Some move one parameter alone, which turns down one that only costs time.
        alone = offsets[: count // 4]
        alone *= (
            2 * len(centre) ** 0.5 * np.eye(len(centre))[rng.integers(len(centre), size=len(alone))]
        )
        points = rng.choice(minima, count) + offsets
        if discrete.resolution.any():
            # A grid's step may be longer than the radius.
            is_moved = rng.random(points.shape) < 1 / (1 + np.count_nonzero(discrete.resolution))
            points += (
                is_moved
                * ~discrete.is_choice
                * discrete.resolution
                * rng.choice([-1, 1], points.shape)
            )
            points = discrete.redrawn(points, 0.5 / max(len(discrete.choices), 1), rng)
        if view is self._wide:
            far = hop(points, discrete, rng)
            far = np.where(
                rng.random(far.shape) < rng.random((count, 1)) ** 2, ranges.uniform(count, rng), far
            )
            points = np.vstack([points, self._branches.vary(far, centre, rng)])
        return np.vstack([minima, points]).clip(*box)

    def _log_lengths(self, points: Floats) -> Floats:
        return np.log(self._model.lengths(self._spec.space.from_unit(points))[0])

    def _new_and_legal(self, points: Floats, known: Floats) -> Floats:
        """If hardly any keep the rules, as with an equality, the `Proposer` will repair them."""
        spec, goal = self._spec, self._model.goal
        params = spec.settings(points)
        if (
            goal.rules
            and (legal := goal.illegality(params, np.full(len(params), NO_CASE)) == 0).mean() > 0.05
        ):
            params = params[legal]
        points = spec.space.to_unit(params)
        marks, rows = np.unique(fingerprints(points), return_index=True)
        return points[rows[~np.isin(marks, fingerprints(known))]]


def _merits(sample: _Sample) -> Floats:
    """Losses with a penalty, so that a result just beyond an edge may still be the centre."""
    rises: Floats = sample.losses - sample.losses.min()
    if not sample.margins.size:
        return rises
    latest = np.column_stack([rises, sample.margins])[rises < np.inf][-_FEWEST_FITTED:]
    spreads = np.abs(latest - np.median(latest, axis=0))
    spreads = np.median(spreads, axis=0) + 0.01 * spreads.mean(axis=0)
    spreads[spreads == 0] = 1
    penalties: Floats = sample.margins.clip(0) @ (_PENALTY * spreads[0] / spreads[1:])
    return rises + penalties


def _spread_out(points: Floats, merits: Floats) -> Ints:
    """The results that lie furthest from any better one, which leaves one of each cluster."""
    order = np.argsort(merits, kind="stable")
    order = order[np.unique(np.linspace(0, len(order) - 1, 4 * _FITTED_WIDE).astype(np.int64))]
    distances = scipy.spatial.distance.cdist(points[order], points[order])
    isolation = np.where(np.tri(len(order), k=-1, dtype=bool), distances, np.inf).min(axis=1)
    return order[np.argsort(-isolation, kind="stable")[:_FITTED_WIDE]]


def _chances(coded: Floats, sample: _Sample) -> Floats:
    """Of a result at each point, by how the nearest jobs ended."""
    latest = sample[-5 * _MOST_FITTED :]
    if not len(coded) or (succeeded := latest.losses < np.inf).all():
        return np.ones(len(coded))
    squares = scipy.spatial.distance.cdist(coded, latest.coded, "sqeuclidean") + 1e-100
    weights = (squares.min(axis=1, keepdims=True) / squares) ** 3
    chances: Floats = weights @ succeeded / weights.sum(axis=1)
    return chances
