"""Picking each point by the hypervolume that Gaussian processes expect it to add."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from generator.model.front.geometry import leads, unbeaten
from generator.model.goal import NO_MARGIN
from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.gaussian_process import Belief, GaussianProcess, Posterior, Warp
from generator.policies.auto.view import chances_of_success, new_and_legal
from generator.policies.front.landscape import Landscape
from generator.policies.front.moves import MOVES, Parents, nudge, to_the_edge
from generator.stateful import Stateful
from specs.arrays import Batch, Floats

_MOST_FITTED, _MOST_STEPS, _MOST_OUT = 150, 2, 32
_RAYS, _DRAWS = 256, 6
_PER_MOVE, _ROUNDS, _SURVIVORS = 16, 4, 24
_BREEDING = *MOVES, nudge, to_the_edge
_CORNERS = 1.03, 1.3
_BOLDNESS = 0.85  # a share of the fits' standard deviations
_FURTHEST_AHEAD = -0.5  # that a fit is believed, on the front's scale
_END_SHARE, _TILT = 0.15, 0.003


@dataclass(frozen=True, eq=False)
class _Outlook(Batch):
    """What the fits expect at some points, on the front's scale."""

    points: Floats
    means: Floats  # [points, goals]
    draws: Floats  # [points, draws, goals]
    odds: Floats  # the logarithm of the chance of an acceptable result


# Of some candidates and a front: each one's expected gain, and how near it comes to having one.
_Gains = Callable[[_Outlook, Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class _Fits:
    landscape: Landscape
    discrete: Discrete
    goals: list[tuple[Posterior, Warp]]
    margins: Posterior | None
    normals: Floats  # [draws, goals]

    def at(self, points: Floats) -> _Outlook:
        landscape, code = self.landscape, self.discrete.coded
        losses, coded = np.empty((len(points), 1 + _DRAWS, len(self.goals))), code(points)
        for goal, (posterior, warp) in enumerate(self.goals):
            belief, normals = Belief(posterior, coded), np.append(0, self.normals[:, goal])
            values = belief.mean + _BOLDNESS * belief.deviation * normals
            losses[:, :, goal] = warp.losses(values, posterior.form)
        worked = landscape.known.is_valued & (landscape.known.unsolved == 0)
        odds = 2 * np.log(chances_of_success(coded, code(landscape.points), worked) + 1e-9)
        if self.margins:
            belief = Belief(self.margins, coded)
            odds += scipy.special.log_ndtr(-belief.mean / belief.deviation).sum(axis=1)
        losses = landscape.scale(losses)
        return _Outlook(points, losses[:, 0], losses[:, 1:], odds)


class VolumeSearch(Stateful):
    """Each goal has a fit of its own, to the results nearest one point of the front."""

    saved = ("_goals", "_margins", "_seen")

    def __init__(self, model: Model, discrete: Discrete) -> None:
        self._model, self._discrete = model, discrete
        self._goals = [GaussianProcess(discrete.coded_size) for _ in model.spec.goals]
        self._margins, self._seen = GaussianProcess(discrete.coded_size), 0

    def propose(self, count: int, landscape: Landscape, rng: np.random.Generator) -> Floats:
        """Fewer if too few candidates are new. A few seek one goal alone, to extend the front."""
        model, parents, goals = self._model, landscape.parents, len(self._goals)
        out = model.points_out(_MOST_OUT)
        picks = out[:0]
        if at_end := rng.binomial(count, _END_SHARE):
            goal = rng.integers(goals)
            fits = self._fit(landscape, parents.points[parents.losses[:, goal].argmin()], rng)
            weights = np.eye(goals)[goal] + _TILT
            picks = self._pick(at_end, fits, partial(_gains_in_sum, weights), out, rng)
        if count > at_end:
            fits = self._fit(landscape, parents.points[parents.draw(1, rng)[0]], rng)
            rays = np.abs(rng.standard_normal((goals, _RAYS)))
            rays = np.linalg.norm(rays, axis=0) / rays
            gains = partial(_gains_in_volume, rays, rng.uniform(*_CORNERS))
            more = self._pick(count - at_end, fits, gains, np.vstack([out, picks]), rng)
            picks = np.vstack([picks, more])
        return picks

    def _fit(self, landscape: Landscape, centre: Floats, rng: np.random.Generator) -> _Fits:
        results, code = self._model.evidence.count, self._discrete.coded
        steps, self._seen = min(results - self._seen, _MOST_STEPS), results
        known, origin = landscape.known[landscape.valued], code(centre[None])[0]
        coded, goals = code(landscape.points[landscape.valued]), []
        for process, losses in zip(self._goals, known.losses.T, strict=True):
            rows = np.argsort(np.square((coded - origin) @ process.axes).sum(1))[:_MOST_FITTED]
            posterior = process.fit_goal(coded[rows], losses[rows], origin, steps)
            goals.append((posterior, Warp.of(losses[rows])))
        rows = np.argsort(np.square(coded - origin).sum(axis=1))[:_MOST_FITTED]
        margins = self._model.goal.with_margins(known.params[rows], known.means[rows])[1]
        margins = margins[:, (np.ptp(margins, axis=0) > 0) & (np.abs(margins) < NO_MARGIN).all(0)]
        limits = self._margins.fit(coded[rows], margins, origin, steps) if margins.size else None
        quantiles = scipy.special.ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS)
        normals = np.column_stack([rng.permutation(quantiles) for _ in goals])
        return _Fits(landscape, self._discrete, goals, limits, normals)

    def _pick(
        self, count: int, fits: _Fits, gains: _Gains, out: Floats, rng: np.random.Generator
    ) -> Floats:
        """Breeds candidates on the fits. The jobs that are `out` count as the fits expect."""
        landscape, ranges, expected = fits.landscape, self._model.ranges, fits.at(out)
        front = expected.means[expected.odds > np.log(0.5)]
        front = np.vstack([landscape.losses[landscape.front], front])
        parents, found = landscape.parents, expected[:0]
        for _ in range(_ROUNDS):
            drawn = np.vstack([move(parents, _PER_MOVE + count, rng) for move in _BREEDING])
            taken = np.vstack([landscape.points, out, found.points])
            new = new_and_legal(self._model, drawn.clip(ranges.low, ranges.high), taken)
            found = _Outlook.join([found, fits.at(new)])
            order = np.argsort(-_worth(found, front, gains), kind="stable")
            if found := found[order[: _SURVIVORS + 3 * count]]:
                chances = 1 / (1.0 + np.arange(len(found)))
                parents = Parents(found.points, found.means, chances, self._discrete)
        picks: list[int] = []
        for _ in range(min(count, len(found))):
            worth = _worth(found, front, gains)
            worth[picks] = -np.inf
            picks.append(int(worth.argmax()))
            front = np.vstack([front, found.means[picks[-1]]])
        return found.points[picks]


def _worth(found: _Outlook, front: Floats, gains_of: _Gains) -> Floats:
    """The logarithm of the expected gain. Where none is seen, nearness to the front ranks."""
    if not len(front) or not found:
        return found.odds.copy()
    gains, ahead = gains_of(found, front)
    return np.asarray(np.log(gains + 1e-12) + np.minimum(ahead, 0) * (gains == 0) + found.odds)


def _gains_in_sum(weights: Floats, found: _Outlook, front: Floats) -> tuple[Floats, Floats]:
    ahead = (front @ weights).min() - found.draws @ weights
    return ahead.clip(0).mean(axis=1), ahead.max(axis=1)


def _gains_in_volume(
    rays: Floats, corner: float, found: _Outlook, front: Floats
) -> tuple[Floats, Floats]:
    from generator.policies.front import kernels

    front = np.maximum(front[unbeaten(front)], _FURTHEST_AHEAD)
    draws = np.maximum(found.draws, _FURTHEST_AHEAD).reshape(-1, front.shape[1])
    gains = kernels.volume_gains(corner - draws, rays, kernels.reaches(corner - front, rays))
    return gains.reshape(-1, _DRAWS).mean(axis=1), leads(found.means, front)
