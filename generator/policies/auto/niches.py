"""The leading niche, and the scouts that look for a better basin where results need averaging."""

from copy import copy

import numpy as np
import scipy

from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.estimates import NoisyGoal
from generator.policies.auto.niche import Niche
from generator.policies.auto.recent import are_among
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

_FIRST_ARCHIVED, _MOST_ARCHIVED = 256, 2048
_GOLDEN_RATIO = (1 + 5**0.5) / 2
MOST_SCOUTS = 11
_CELL_RADIUS, _STARTS_REMEMBERED = 0.1, 3
# A search seldom gains more than a few times its elite's spread before it settles.
_HOPE = 5
_SETTLED_SHARE_OF_RADIUS = 0.1
PATIENCE = 20  # results without a gain, for each member of the elite
_PATIENCE_UNDER_NOISE = 4
_ELSEWHERE = 25  # as a frame's distance


class Archive(Stateful):
    """The first results, which cover the space, and an even sample of the rest.

    That sample holds each place where the search has stayed for a while.
    """

    saved = resized = ("points", "values", "_ranks")

    def __init__(self, dimensions: int, columns: int) -> None:
        self.points, self.values = np.empty((0, dimensions)), np.empty((0, columns))
        self._ranks = np.empty(0)

    def keep(self, ids: Ints, points: Floats, values: Floats) -> None:
        is_early = len(self._ranks) + np.arange(len(ids)) < _FIRST_ARCHIVED
        ranks = np.concatenate([self._ranks, np.where(is_early, 0, ids * _GOLDEN_RATIO % 1)])
        kept = np.argsort(ranks, kind="stable")[:_MOST_ARCHIVED]
        self._ranks = ranks[kept]
        self.points = np.concatenate([self.points, points])[kept]
        self.values = np.concatenate([self.values, values])[kept]


class Niches(Stateful):
    """The leader, which comes first, and the scouts. A scout's number is 0 while it is unused."""

    saved = ("_all", "_begun", "_starts")
    resized = ("_starts",)

    def __init__(self, model: Model, discrete: Discrete, noisy_goal: NoisyGoal) -> None:
        self._model, self._noisy_goal = model, noisy_goal
        space, columns = model.spec.space, len(model.goal.columns) + 1
        self._all = [Niche(discrete, columns) for _ in range(1 + MOST_SCOUTS)]
        self.leader.number = self._begun = 1
        self._starts = np.empty((0, len(space)))

    @property
    def leader(self) -> Niche:
        return self._all[0]

    @property
    def scouts(self) -> list[Niche]:
        return [niche for niche in self._all[1:] if niche.number]

    def take_over(self, earlier: "Niches", withdrawn: Floats) -> None:
        """The leader keeps its jobs and its drift, and the scouts go on."""
        self._begun, self._starts = earlier._begun, earlier._starts
        self.leader.number, self.leader.trail = earlier.leader.number, earlier.leader.trail
        self._all[1:] = earlier._all[1:]
        for scout in self.scouts:
            scout.drop(are_among(scout.points, withdrawn))

    def send_scouts(self, count: int, rng: np.random.Generator) -> None:
        free = [niche for niche in self._all[1:] if not niche.number]
        for scout in free[: max(count - len(self.scouts), 0)]:
            self._begun += 1
            scout.begin(self._begun, self._promising_point(rng), _CELL_RADIUS)

    def is_elsewhere(self, point: Floats) -> bool:
        leader = self.leader
        return bool(leader.frame.distances(point[None], leader.points[0])[0] > _ELSEWHERE)

    def move_leader(self, to: Floats, result: Floats) -> None:
        """It starts again, with this result and the recent ones that are nearest to it."""
        leader, self._begun = self.leader, self._begun + 1
        points, values = self._noisy_goal.recent()
        if not are_among(to[None], points)[0]:
            points, values = np.vstack([points, to]), np.vstack([values, result])
        near = np.argsort(np.square(points - to).sum(axis=1))[: 2 * leader.least_elite]
        losses = self._noisy_goal.own_losses(points[near], values[near])
        leader.begin(self._begun, to, leader.radius)
        leader.take(points[near], values[near], losses, self._noisy_goal)

    def learn(self, numbers: Ints, points: Floats, values: Floats, losses: Floats) -> None:
        """Scouts hear only of their own jobs, or all would follow the leader. It gets the rest."""
        unclaimed = np.ones(len(numbers), dtype=bool)
        heard = []
        for scout in self.scouts:
            if len(rows := np.flatnonzero(numbers == scout.number)):
                scout.take(points[rows], values[rows], losses[rows], self._noisy_goal)
                unclaimed[rows] = False
                heard.append(scout)
        self.leader.take(points[unclaimed], values[unclaimed], losses[unclaimed], self._noisy_goal)
        if self.leader.noise_sd and unclaimed.any():
            self._verify(points[unclaimed], losses[unclaimed])
        for scout in heard:
            if scout.formed and scout.best + scout.doubt < self.leader.best:
                self._all[self._all.index(scout)], self._all[0] = self.leader, scout
            elif self._is_spent(scout):
                scout.begin(0, scout.start, scout.radius)

    def supposing(
        self, numbers: Ints, points: Floats, values: Floats, losses: Floats
    ) -> dict[int, Niche]:
        """By number, a copy of each niche as it would be after these results.

        A noisy niche is left as it is, since a few lucky results would only mislead it.
        """
        is_scouts = np.isin(numbers, [scout.number for scout in self.scouts])
        numbers, copies = np.where(is_scouts, numbers, self.leader.number), {}
        for niche in (self.leader, *self.scouts):
            if not niche.noise_sd and (own := numbers == niche.number).any():
                # A niche replaces its arrays and never writes to them, so a shallow copy will do.
                copies[niche.number] = supposed = copy(niche)
                supposed.take(points[own], values[own], losses[own], self._noisy_goal)
        return copies

    def forget(self, points: Floats) -> None:
        """Drops the results at these points from each niche that takes results as they are."""
        for niche in (self.leader, *self.scouts):
            if not niche.noise_sd:
                niche.drop(are_among(niche.points, points))

    def rescore(self, other_points: Floats, other_values: Floats) -> None:
        """The goal has moved. If it now favours a place that the leader left, it goes back."""
        leader, noisy_goal = self.leader, self._noisy_goal
        for niche in (leader, *self.scouts):
            niche.rescore(noisy_goal)
        others = ~are_among(other_points, leader.points)
        if not others.any():
            return
        points = np.vstack([other_points[others], leader.points])
        values = np.vstack([other_values[others], leader.values])
        losses = noisy_goal.own_losses(points, values)
        rival = Niche(leader.discrete, values.shape[1])
        rival.begin(leader.number, points[losses.argmin()], leader.radius)
        rival.take(points, values, losses, noisy_goal)
        if rival.best + rival.doubt < leader.best:
            self._all[0] = rival

    def _verify(self, points: Floats, losses: Floats) -> None:
        """A fine result far from a noisy leader may be a noisier place's luck. A scout checks."""
        leader, row = self.leader, losses.argmin()
        free = [niche for niche in self._all[1:] if not niche.number]
        if not free or not leader.is_beaten_by(losses[row]) or leader.reaches(points[[row]])[0]:
            return
        if all(np.abs(scout.start - points[row]).max() > _CELL_RADIUS for scout in self.scouts):
            self._begun += 1
            free[0].begin(self._begun, points[row].copy(), float(leader.frame.widths.mean()))

    def _promising_point(self, rng: np.random.Generator) -> Floats:
        """The best point of the tree's best cell that is neither the leader's nor lately tried."""
        model = self._model
        tree, cells = model.evidence.tree, model.probed_cells(rng)
        points, losses = tree.best(cells)[0], model.ranking.score(cells, optimistic=False)
        tried = scipy.spatial.distance.cdist(points, self._starts) < _CELL_RADIUS
        known = tried.any(axis=1) | self.leader.reaches(points)
        point: Floats = points[np.lexsort((losses, known))[0]]
        self._starts = np.vstack([self._starts, point])[-_STARTS_REMEMBERED:]
        return point

    def _is_spent(self, scout: Niche) -> bool:
        """Whether it has stalled, cannot catch up, or has only found the leader's basin again."""
        leader = self.leader
        if scout.idle > PATIENCE * scout.least_elite * (
            _PATIENCE_UNDER_NOISE if scout.noise_sd else 1
        ):
            return True
        if len(scout.losses) < 2 * scout.least_elite:
            return False
        hope = scout.doubt + leader.doubt + (0 if scout.noise_sd else _HOPE * scout.spread)
        if scout.best - leader.best >= hope:
            return True
        frame = scout.frame
        if scout.noise_sd and leader.noise_sd:
            return bool(leader.frame.distances(frame.centre[None], leader.frame.centre)[0] < 2)
        settled = np.sqrt(np.square(frame.widths).mean()) < _SETTLED_SHARE_OF_RADIUS * scout.radius
        return bool(settled and frame.distances(leader.points[:1], frame.centre)[0] < 1)
