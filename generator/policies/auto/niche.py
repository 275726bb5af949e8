"""One local search: the best results of one basin, and the shape that they make."""

import numpy as np

from generator.model.fitting import term_count
from generator.model.goal import INFEASIBLE
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.estimates import CASE, NoisyGoal
from generator.policies.auto.frame import Frame, rank_weights
from generator.stateful import Arrays, Stateful
from specs.arrays import Bools, Floats

_ELITE_PER_DIMENSION = 4
_KEPT_PER_TERM, _MOST_KEPT = 3, 4096
_TRAIL_MEMORY = 0.7
# Of the step between two integers. With no spread at all, none would ever change again.
_LEAST_WHOLE_SPREAD, _WHOLE_REACH = 0.25, 0.5
# In standard deviations of one result: how far above the best a newcomer, or an estimate, may be.
_ADMITTED, _KEPT = 6, 3
_LUCK = 3
_REFIT_GROWTH, _KEPT_IF_ROUGH = 1.5, 0.6
_REACH, _REACH_IN_ONE = 4, 12


class Niche(Stateful):
    """The best results of one basin, from which moves make new points.

    `points` is best first, as far as `losses` reaches. Any after those await the next fit.

    The losses are the results' own while noise is small beside their differences. From then on the
    niche is noisy: they are estimates, and all that are about as good as the best form the elite.
    """

    saved = (
        "number",
        "start",
        "radius",
        "points",
        "values",
        "losses",
        "elite",
        "noise_sd",
        "doubt",
        "trail",
        "idle",
    )
    resized = ("points", "values", "losses")

    def __init__(self, discrete: Discrete, columns: int) -> None:
        self.dimensions, self._columns = len(discrete.resolution), columns
        self.discrete = discrete
        self._padding = (_LEAST_WHOLE_SPREAD * discrete.resolution) ** 2
        self.begin(0, np.full(self.dimensions, 0.5), 0.3)

    def begin(self, number: int, start: Floats, radius: float) -> None:
        """Forgets everything."""
        self.number, self.start, self.radius = number, start, radius
        self.points, self.values = np.empty((0, self.dimensions)), np.empty((0, self._columns))
        self.losses = np.empty(0)
        self.elite = self.least_elite
        self.noise_sd = 0.0  # the noise in one result's loss, once the niche is noisy
        self.doubt = 0.0  # how much too good `best` may be
        self.trail = start  # follows the elite's centre at a distance
        self.idle = 0  # results since the best last improved
        self._frame: Frame | None = None
        self._extent: Frame | None = None

    @classmethod
    def of(cls, discrete: Discrete, points: Floats, losses: Floats, elite: int = 0) -> "Niche":
        """One that only serves moves. It holds the best of these points, and does not drift."""
        niche = cls(discrete, 0)
        order = np.argsort(losses)[: max(niche._capacity, elite)]
        niche.elite = max(min(elite, len(order)), niche.elite)
        niche.points, niche.losses = points[order], losses[order]
        niche.trail = niche._centre()
        return niche

    @property
    def least_elite(self) -> int:
        return _ELITE_PER_DIMENSION * (self.dimensions + 1)

    @property
    def formed(self) -> bool:
        return len(self.losses) >= self.least_elite

    @property
    def best(self) -> float:
        return float(self.losses[0]) if len(self.losses) else np.inf

    @property
    def spread(self) -> float:
        """Of the elite's losses."""
        return float(self.losses[: self.elite][-1]) - self.best

    @property
    def frame(self) -> Frame:
        if self._frame is None:
            if self.elite > self.least_elite:
                self._frame = Frame.of(self.points[: self.elite], self._padding)
            else:
                points = self.points[: min(2 * self.elite, len(self.losses))]
                weights = rank_weights(len(points))
                self._frame = Frame.around(self._centre(), points, weights, self._padding)
        return self._frame

    def take(self, points: Floats, values: Floats, losses: Floats, noisy_goal: NoisyGoal) -> None:
        self.idle += len(losses)
        if not self.noise_sd and not noisy_goal.revises:
            self._rank(points, values, losses, noisy_goal)
            if not self.noise_sd:
                return
        else:
            self._admit(points, values, losses, noisy_goal)
        growth = _REFIT_GROWTH if len(self.losses) > self._capacity else 1
        if len(self.points) > growth * len(self.losses):
            self._refit(noisy_goal)

    def rescore(self, noisy_goal: NoisyGoal) -> None:
        if not len(self.losses):
            return
        if self.noise_sd or noisy_goal.revises:
            self._refit(noisy_goal)
        elif np.isfinite(losses := noisy_goal.own_losses(self.points, self.values)).any():
            self._keep(losses, self._capacity)

    def drop(self, rows: Bools) -> None:
        self.losses = self.losses[~rows[: len(self.losses)]]
        self.points, self.values = self.points[~rows], self.values[~rows]
        self._frame = self._extent = None

    def reaches(self, points: Floats) -> Bools:
        """Which of these points lie in or near its cloud.

        Results from further off would bend a noisy niche's fit, and may be far noisier.
        """
        if self._extent is None:
            padding = (_WHOLE_REACH * self.discrete.resolution) ** 2
            self._extent = Frame.of(self.points[: len(self.losses)], padding)
        distances = self._extent.distances(points, self._extent.centre)
        return distances < _REACH + _REACH_IN_ONE / self.dimensions

    def is_beaten_by(self, loss: float) -> bool:
        return loss < self.best - _ADMITTED * self.noise_sd

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self._frame = self._extent = None

    @property
    def _capacity(self) -> int:
        wanted = min(_KEPT_PER_TERM * term_count(self.dimensions), _MOST_KEPT // 2)
        return max(wanted, 4 * self.least_elite)

    @property
    def _bar(self) -> float:
        return float(self.losses[-1]) if len(self.losses) >= self._capacity else np.inf

    def _centre(self) -> Floats:
        elite = self.points[: min(self.elite, len(self.losses))]
        return rank_weights(len(elite)) @ elite

    def _rank(self, points: Floats, values: Floats, losses: Floats, noisy_goal: NoisyGoal) -> None:
        better = (losses <= self._bar) & (losses < np.inf)
        if not better.any():
            return
        # Newcomers win ties, so that the search drifts across a plateau.
        self.points = np.concatenate([points[better], self.points])
        self.values = np.concatenate([values[better], self.values])
        merged = np.concatenate([losses[better], self.losses])
        dropped = np.argsort(merged, kind="stable")[self._capacity :]
        rest = self.points[dropped], self.values[dropped], merged[dropped]
        self._keep(merged, self._capacity)
        noise_sd = noisy_goal.noise_sd(self.points[0], self.values[0, :CASE])
        self.doubt = _LUCK * noise_sd
        feasible = self.losses[: np.searchsorted(self.losses[: self.elite], INFEASIBLE)]
        if len(feasible) and feasible[-1] - self.best < _ADMITTED * noise_sd:
            # The kept results were picked for their luck, so the others must count too.
            self.noise_sd = noise_sd
            self._admit(*rest, noisy_goal)
            self._admit(points[~better], values[~better], losses[~better], noisy_goal)

    def _admit(self, points: Floats, values: Floats, losses: Floats, noisy_goal: NoisyGoal) -> None:
        # One result cannot show that the mean breaks a constraint, nor what the spread is.
        unsure = (losses >= INFEASIBLE) | noisy_goal.needs_cells
        near = losses <= max(self._bar, self.best + self.doubt + _ADMITTED * self.noise_sd)
        admitted = (near | unsure) & (losses < np.inf)
        if self.noise_sd and self.formed:
            admitted &= self.reaches(points)
        self.points = np.concatenate([self.points, points[admitted]])
        self.values = np.concatenate([self.values, values[admitted]])

    def _refit(self, noisy_goal: NoisyGoal) -> None:
        summary, rough = noisy_goal.statistics(self.points, self.values)
        losses = noisy_goal.losses(self.points, summary)
        row = int(losses.argmin())
        if (best := losses[row]) == np.inf:
            self.points, self.values, self.losses = self.points[:0], self.values[:0], losses[:0]
            self.noise_sd = 0.0
            return
        self.noise_sd = noisy_goal.noise_sd(self.points[row], summary.mean[row])
        self.doubt = noisy_goal.tie(summary, self.noise_sd)
        in_band = losses <= best + self.doubt + _KEPT * self.noise_sd
        kept = max(int(in_band.sum()), self._capacity)
        if rough and kept > self._capacity:
            # The niche draws in around its best point until a quadratic describes it.
            distances = Frame.of(self.points, self._padding).distances(
                self.points, self.points[row]
            )
            kept = max(int(_KEPT_IF_ROUGH * kept), self._capacity)
            losses[np.argsort(np.where(in_band, distances, np.inf), kind="stable")[kept:]] = np.inf
        elif kept > _MOST_KEPT:
            # Old results give way evenly. The worse ones are the slopes that place the optimum.
            old = np.flatnonzero(in_band[: len(self.losses)])[self.least_elite :]
            dropped = min(kept - _MOST_KEPT, len(old))
            losses[old[np.linspace(0, len(old) - 1, dropped).astype(np.int64)]] = np.inf
        losses[row] = best
        self._keep(losses, min(kept, _MOST_KEPT))
        if len(self.losses) <= self._capacity:
            # So few are all picked for their luck, which no fit can take out.
            self.doubt = max(self.doubt, _LUCK * self.noise_sd)
        tie = noisy_goal.signal * self.noise_sd
        self.elite = max(self.least_elite, int(np.searchsorted(self.losses, best + tie)))

    def _keep(self, losses: Floats, most: int) -> None:
        order = np.argsort(losses, kind="stable")[:most]
        order = order[losses[order] < np.inf]
        if losses[order[0]] < self.best:
            self.idle = 0
        self.points, self.values, self.losses = (
            self.points[order],
            self.values[order],
            losses[order],
        )
        self._frame = self._extent = None
        self.trail = _TRAIL_MEMORY * self.trail + (1 - _TRAIL_MEMORY) * self._centre()
