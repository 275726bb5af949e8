"""Picking points by their expected improvement, and their chance of keeping the constraints."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from generator.policies.auto.discrete import Discrete
from generator.policies.auto.gaussian_process import Belief, Posterior
from specs.arrays import Bools, Floats

_DIFFERENCE = 1e-3  # of the radius
_ITERATIONS = 12
# On a grid, a good point that has not been run may be the optimum, however near to another it is.
# So its candidates need only beat this share of themselves, which makes the search greedier.
_GRID_BAR = 0.1
_SAFETY = 1.0  # in standard deviations of a margin


@dataclass(frozen=True)
class Fits:
    """Of the goal, and of the constraints' margins, which should be at most 0."""

    goal: Posterior
    margins: Posterior | None
    discrete: Discrete
    is_grid: bool

    def descend(self, start: Floats, steps: Floats, box: tuple[Floats, Floats]) -> Floats:
        """The best predicted points among `start + v @ steps`, where `v` is at most 1 long.

        With constraints there are two: one on their edges, and one that allows for the fit's error.
        """
        size, moving = len(steps), steps.any(axis=0)
        probes = start + _DIFFERENCE * np.vstack([np.zeros_like(start), steps, -steps])

        @lru_cache(maxsize=1)
        def at(place: bytes) -> tuple[Floats, Floats]:
            coded = self.discrete.coded(probes + np.frombuffer(place) @ steps)
            means = np.hstack([fit.mean(coded) for fit in (self.goal, self.margins) if fit])
            return means[0], (means[1 : size + 1] - means[size + 1 :]).T / (2 * _DIFFERENCE)

        # SLSQP's tolerances are absolute, so everything is scaled to a slope of 1.
        levels, slopes = at(np.zeros(size).tobytes())
        units = np.linalg.norm(slopes, axis=1) + 1e-9 * np.abs(levels) + 1e-100
        reach = np.tile(np.linalg.norm(steps[:, moving], axis=0), 2)
        walls = np.hstack([steps[:, moving], -steps[:, moving]]).T / reach[:, None]
        room = np.concatenate([(start - box[0])[moving], (box[1] - start)[moving]]) / reach
        walls, room = walls[room < 1], room[room < 1]

        def solve(first: Floats, safety: Floats) -> Floats:
            def slack(v: Floats) -> Floats:
                margins = (at(v.tobytes())[0][1:] + safety) / units[1:]
                return np.concatenate([-margins, room + walls @ v, [1 - v @ v]])

            def slack_slopes(v: Floats) -> Floats:
                return np.vstack([-at(v.tobytes())[1][1:] / units[1:, None], walls, -2 * v])

            found = scipy.optimize.minimize(  # type: ignore[call-overload]
                lambda v: (at(v.tobytes())[0][0] - levels[0]) / units[0],
                first,
                method="SLSQP",
                jac=lambda v: at(v.tobytes())[1][0] / units[0],
                constraints={"type": "ineq", "fun": slack, "jac": slack_slopes},
                options={"maxiter": _ITERATIONS, "ftol": 1e-7},
            )
            place: Floats = np.nan_to_num(found.x)
            return place / max(float(np.linalg.norm(place)), 1)

        places = [solve(np.zeros(size), np.zeros(len(levels) - 1))]
        if self.margins:
            on_edge = self.discrete.coded((start + places[0] @ steps)[None])
            places.append(solve(places[0], _SAFETY * Belief(self.margins, on_edge).deviation[0]))
        points: Floats = start + np.array(places) @ steps
        return points

    def pick(
        self, candidates: Floats, allowed: Bools, odds: Floats, out: Floats, incumbent: Floats
    ) -> Floats:
        """A candidate for each row of `allowed`, given the jobs that are `out` and those picked.

        `odds` are the logarithms of their chances of a result. `incumbent` has a row, unless no
        result has kept the constraints yet, and then keeping them is all that counts.
        """
        coded = self.discrete.coded(np.vstack([incumbent, out, candidates]))
        first = len(coded) - len(candidates)
        goal, keeping = Belief(self.goal, coded), np.zeros(len(coded))
        if self.margins:
            margins = Belief(self.margins, coded)
            keeping = scipy.special.log_ndtr(-margins.mean / margins.deviation).sum(axis=1)
        means = goal.mean[:, 0]
        expected = np.where(keeping > np.log(0.5), means, np.inf)
        bar = np.append(expected[:first], means[: len(incumbent)]).min(initial=np.inf)
        if len(out):
            goal.expect(slice(len(incumbent), first))
        rows: list[int] = []
        least_bar = np.quantile(means[first:], _GRID_BAR) if len(candidates) else 0
        for mask in allowed:
            if rows:
                goal.expect(slice(first + rows[-1], first + rows[-1] + 1))
                bar = min(bar, expected[first + rows[-1]])
            if self.is_grid:
                bar = max(bar, least_bar)
            deviations = goal.deviation[first:, 0]
            gains = _log_improvement(bar - means[first:], deviations) if bar < np.inf else 0
            worth = gains + keeping[first:] + odds
            worth[rows] = -np.inf
            rows.append(int(np.lexsort((worth, mask & (worth > -np.inf)))[-1]))
        return candidates[rows]


def _log_improvement(leads: Floats, deviations: Floats) -> Floats:
    """Of the expected improvement. Far into the tail, where that underflows, of its asymptote."""
    scores = leads / deviations
    near = np.maximum(scores, -6)
    gains = near * scipy.special.ndtr(near) + np.exp(-(near**2) / 2) / (2 * np.pi) ** 0.5
    logs: Floats = np.log(deviations * gains) - (scores**2 - near**2) / 2
    return logs
