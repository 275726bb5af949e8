"""Picking each point by the hypervolume that Gaussian processes expect it to add."""

from typing import NamedTuple

import numpy as np
import scipy

from generator.model.front.geometry import leads, unbeaten
from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.gaussian_process import Belief, GaussianProcess, Posterior, Warp
from generator.policies.auto.recent import are_among
from generator.policies.auto.view import chances_of_success
from generator.policies.front.landscape import Landscape
from generator.policies.front.moves import MOVES, Parents, nudge
from generator.stateful import Stateful
from specs.arrays import Floats
from specs.spec import NO_CASE

_MOST_FITTED, _MOST_STEPS, _MOST_OUT = 150, 2, 32
_RAYS, _DRAWS = 256, 6
_PER_MOVE, _ROUNDS, _SURVIVORS = 16, 4, 24
_CORNERS = 1.03, 1.3
_BOLDNESS = 0.85  # a share of the fits' standard deviations
_FURTHEST_AHEAD = -0.5
_FEWEST_LEGAL = 0.05
_END_SHARE = 0.2


class _Fit(NamedTuple):
    posterior: Posterior
    warp: Warp


class _Outlook(NamedTuple):
    """What the fits expect at some points."""

    points: Floats
    means: Floats  # [points, goals], on the front's scale
    draws: Floats  # [draws, points, goals]
    odds: Floats  # the logarithm of the chance of an acceptable result


class VolumeSearch(Stateful):
    """Each goal has a fit of its own, to the results nearest one point of the front."""

    saved = ("_goals", "_margins", "_seen")

    def __init__(self, model: Model, discrete: Discrete) -> None:
        self._model, self._spec, self._discrete = model, model.spec, discrete
        self._goals = [GaussianProcess(discrete.coded_size) for _ in model.spec.goals]
        self._margins, self._seen = GaussianProcess(discrete.coded_size), 0

    def propose(self, count: int, landscape: Landscape, rng: np.random.Generator) -> Floats:
        """Fewer if too few candidates are new. Jobs that are out count as the fits expect."""
        model, parents = self._model, landscape.parents
        self._landscape, goals = landscape, len(self._goals)
        rows = parents.draw(1, rng)
        self._end = rng.integers(goals) if rng.random() < _END_SHARE and count < 3 else None
        if self._end is not None:
            rows = parents.losses.argmin(axis=0)[[self._end]]
        self._fit(parents.points[rows])
        self._normals = np.column_stack(
            [
                rng.permutation(scipy.special.ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS))
                for _ in range(goals)
            ]
        )
        rays = np.abs(rng.standard_normal((goals, _RAYS)))
        self._rays, self._corner = np.linalg.norm(rays, axis=0) / rays, rng.uniform(*_CORNERS)
        out = self._spec.space.to_unit(model.jobs.settings(model.jobs.newest_open(_MOST_OUT))[0])
        front, taken = landscape.losses[landscape.front], np.vstack([landscape.points, out])
        expected = self._outlook(out)
        front = np.vstack([front, expected.means[expected.odds > np.log(0.5)]])
        found = self._outlook(out[:0])
        for _ in range(_ROUNDS):
            drawn = np.vstack([move(parents, _PER_MOVE + count, rng) for move in (*MOVES, nudge)])
            new = self._outlook(self._new_and_legal(drawn, np.vstack([taken, found.points])))
            found = _joined(found, new)
            worth = self._worth(found, front)
            best = np.argsort(-worth, kind="stable")[: _SURVIVORS + 3 * count]
            found = _rows(found, best)
            if len(best):
                chances = 1 / (1.0 + np.arange(len(best)))
                parents = Parents(found.points, found.means, chances, self._discrete)
        picks: list[int] = []
        for _ in range(min(count, len(found.points))):
            worth = self._worth(found, front)
            worth[picks] = -np.inf
            picks.append(int(worth.argmax()))
            front = np.vstack([front, found.means[picks[-1]]])
        return found.points[picks]

    def _fit(self, centre: Floats) -> None:
        landscape, code = self._landscape, self._discrete.coded
        results = self._model.evidence.count
        steps, self._seen = min(results - self._seen, _MOST_STEPS), results
        known, origin = landscape.known[landscape.valued], code(centre)[0]
        coded = code(landscape.points[landscape.valued])
        self._fits = []
        for process, losses in zip(self._goals, known.losses.T, strict=True):
            rows = np.argsort(np.square((coded - origin) @ process.axes).sum(1))[:_MOST_FITTED]
            posterior = process.fit_goal(coded[rows], losses[rows], origin, steps)
            self._fits.append(_Fit(posterior, Warp.of(losses[rows])))
        rows = np.argsort(np.square(coded - origin).sum(axis=1))[:_MOST_FITTED]
        margins = self._model.goal.with_margins(known.params[rows], known.means[rows])[1]
        margins = margins[:, (np.ptp(margins, axis=0) > 0) & (np.abs(margins).max(axis=0) < 1e100)]
        self._limits = (
            self._margins.fit(coded[rows], margins, origin, steps) if margins.size else None
        )

    def _outlook(self, points: Floats) -> _Outlook:
        landscape, coded = self._landscape, self._discrete.coded(points)
        losses = np.empty((1 + _DRAWS, len(points), len(self._fits)))
        for goal, (posterior, warp) in enumerate(self._fits):
            belief, normals = Belief(posterior, coded), np.append(0, self._normals[:, goal])
            values = belief.mean[:, 0] + _BOLDNESS * np.outer(normals, belief.deviation)
            losses[:, :, goal] = warp.losses(values, posterior.form)
        losses = np.maximum(landscape.scale(losses), _FURTHEST_AHEAD if self._end is None else -9)
        known = landscape.known
        worked = known.is_valued & (known.unsolved == 0)
        odds = (
            np.log(chances_of_success(coded, self._discrete.coded(landscape.points), worked) + 1e-9)
            * 2
        )
        if self._limits:
            belief = Belief(self._limits, coded)
            odds += scipy.special.log_ndtr(-belief.mean / belief.deviation).sum(axis=1)
        return _Outlook(points, losses[0], losses[1:], odds)

    def _worth(self, found: _Outlook, front: Floats) -> Floats:
        """The logarithm of the expected gain. Where none is seen, nearness to the front ranks."""
        from generator.policies.front import kernels

        if not len(front):
            return found.odds
        if self._end is not None:
            weights = np.eye(front.shape[1])[self._end] + 0.003
            ahead = (front @ weights).min() - found.draws @ weights
            gains, best = ahead.clip(0).mean(axis=0), ahead.max(axis=0)
        else:
            front = front[unbeaten(front)]
            draws = found.draws.reshape(-1, front.shape[1])
            reached = kernels.reaches(self._corner - front, self._rays)
            gains = kernels.volume_gains(self._corner - draws, self._rays, reached)
            gains = gains.reshape(_DRAWS, -1).mean(axis=0)
            best = leads(found.means, front)
        return np.asarray(np.log(gains + 1e-12) + np.minimum(best, 0) * (gains == 0) + found.odds)

    def _new_and_legal(self, points: Floats, known: Floats) -> Floats:
        """If hardly any keep the rules, as with an equality, the `Proposer` will repair them."""
        ranges = self._model.ranges
        params = self._spec.settings(points.clip(ranges.low, ranges.high))
        is_legal = self._model.goal.illegality(params, np.full(len(params), NO_CASE)) == 0
        points = self._spec.space.to_unit(params[is_legal | (is_legal.mean() <= _FEWEST_LEGAL)])
        points = np.unique(points, axis=0)
        return points[~are_among(points, known)]


def _joined(one: _Outlook, other: _Outlook) -> _Outlook:
    return _Outlook(
        *(np.concatenate(pair, axis=int(pair[0].ndim == 3)) for pair in zip(one, other))
    )


def _rows(found: _Outlook, rows: Floats) -> _Outlook:
    return _Outlook(*(part[:, rows] if part.ndim == 3 else part[rows] for part in found))
