"""The leading niche, scouts that look for a better basin, and each one's share of the fleet."""

from copy import copy
from typing import NamedTuple

import numpy as np
import scipy

from generator.model.fitting import term_count
from generator.model.model import Model
from generator.policies.auto.estimates import NoisyGoal
from generator.policies.auto.niche import Niche
from generator.policies.auto.recent import fingerprints
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

_FIRST_ARCHIVED, _MOST_ARCHIVED = 256, 2048
_GOLDEN_RATIO = (1 + 5**0.5) / 2
MOST_SCOUTS = 11
# A scout starts in a good cell of the tree, or a short hop from the leader, or wide around it.
_KINDS = {"cell": 0.4, "hop": 0.4, "wide": 0.2}
_KINDS_UNDER_NOISE = {"cell": 0.8, "hop": 0.2}
_PROBES, _LAST_DISCOUNT, _CELL_RADIUS = 768, 0.5, 0.1
_STARTS_REMEMBERED, _STARTS_UNDER_NOISE = 200, 3
_HOP_RADII, _WIDE_RADII, _WIDE_BREADTH = (0.01, 0.15), (0.05, 0.3), 5
# A search seldom gains more than a few times its elite's spread before it settles.
_HOPE = 5
_SETTLED_SHARE_OF_RADIUS = 0.1
PATIENCE = 20  # results without a gain, for each member of the elite
_PATIENCE_UNDER_NOISE = 4
# The leader learns no faster from more jobs at once than this, for each term of its quadratic.
_USEFUL_PER_TERM = 15
_LEADERS_SHARE = 0.3, 0.85
_LEAST_WHEN_IDLE = 0.02
_MOST_HOPS, _HOPS_OF_REST, _UNIFORM_OF_REST = 0.15, 0.6, 0.1
_JOBS_PER_SCOUTS_ELITE, _MOST_PER_SCOUTS_ELITE = 4, 20
_RESULTS_PER_DIMENSION_TO_HALVE = 2000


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
    """The first leads. A scout's number is 0 while its place is free."""

    saved = ("_all", "_begun", "_starts")
    resized = ("_starts",)

    def __init__(self, model: Model, noisy_goal: NoisyGoal) -> None:
        self._model, self._noisy_goal = model, noisy_goal
        space, columns = model.spec.space, len(model.goal.columns) + 1
        self._all = [Niche(model.spec.resolution, columns) for _ in range(1 + MOST_SCOUTS)]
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
        false = fingerprints(withdrawn)
        for scout in self.scouts:
            scout.drop(np.isin(fingerprints(scout.points), false))

    def send_scouts(self, count: int, rng: np.random.Generator) -> None:
        free = [niche for niche in self._all[1:] if not niche.number]
        for scout in free[: max(count - len(self.scouts), 0)]:
            self._begun += 1
            kinds = _KINDS_UNDER_NOISE if self.leader.noise_sd else _KINDS
            kind = rng.choice(list(kinds), p=list(kinds.values()))
            best = self.leader.points[0]
            radii = _HOP_RADII if kind == "hop" else _WIDE_RADII
            radius = float(np.exp(rng.uniform(*np.log(radii))))
            if kind == "cell":
                scout.begin(self._begun, self._promising_point(rng), _CELL_RADIUS)
            elif kind == "hop":
                start = self._model.ranges.reflect(rng.normal(best, radius))
                scout.begin(self._begun, start, radius)
            else:
                scout.begin(self._begun, best, radius, _WIDE_BREADTH)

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
                self._promote(scout)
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
                niche.drop(np.isin(fingerprints(niche.points), fingerprints(points)))

    def rescore(self, other_points: Floats, other_values: Floats) -> None:
        """The goal has moved. If it now favours a place that the leader left, it goes back."""
        leader, noisy_goal = self.leader, self._noisy_goal
        for niche in (leader, *self.scouts):
            niche.rescore(noisy_goal)
        others = ~np.isin(fingerprints(other_points), fingerprints(leader.points))
        if not others.any():
            return
        points = np.vstack([other_points[others], leader.points])
        values = np.vstack([other_values[others], leader.values])
        losses = noisy_goal.own_losses(points, values)
        rival = Niche(self._model.spec.resolution, values.shape[1])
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
        """The best point of one of the tree's good cells."""
        model = self._model
        tree = model.evidence.tree
        cells = np.unique(tree.locate(model.ranges.uniform(_PROBES, rng)))
        points, losses = tree.best(cells)
        if self.leader.noise_sd:
            # Noise hides the basins' outlines, and the best of the means elsewhere is all we have.
            losses = model.ranking.score(cells, optimistic=False)
            tried = (
                scipy.spatial.distance.cdist(points, self._starts[-_STARTS_UNDER_NOISE:])
                < _CELL_RADIUS
            )
            known = tried.any(axis=1) | self.leader.reaches(points)
            point: Floats = points[np.lexsort((losses, known))[0]]
        else:
            good = points[np.argsort(losses, kind="stable")[: len(cells) // 2 + 1]]
            point = _most_isolated(good, np.vstack([self._starts, self.leader.points[0]]))
        self._starts = np.vstack([self._starts, point])[-_STARTS_REMEMBERED:]
        return point

    def _promote(self, scout: Niche) -> None:
        place = self._all.index(scout)
        if scout.breadth == 1:
            self._all[0], self._all[place] = scout, self.leader
            return
        # A wide scout goes on narrowing at its own pace, while the leader follows up its find.
        leader = self.leader
        number = leader.number
        leader.restore(scout.state())
        leader.number, leader.breadth = number, 1
        leader.elite = scout.elite if scout.noise_sd else leader.least_elite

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


def _most_isolated(ranked: Floats, taken: Floats) -> Floats:
    """A point that is far from every better one is likely to lie in a basin of its own."""
    to_better = np.where(
        np.tri(len(ranked), k=-1), scipy.spatial.distance.cdist(ranked, ranked), np.inf
    )
    isolation = np.minimum(
        to_better.min(axis=1), scipy.spatial.distance.cdist(ranked, taken).min(axis=1)
    )
    point: Floats = ranked[np.argmax(isolation * np.linspace(1, _LAST_DISCOUNT, len(ranked)))]
    return point


class Allotment(NamedTuple):
    """Shares that add up to 1, and how many scouts theirs will feed."""

    leader: float
    hops: float
    scouts: float
    uniform: float
    scout_count: int


def allot(leader: Niche, jobs_out: int, results: int) -> Allotment:
    """Jobs that are still out count, so a wider fleet opens more niches."""
    useful = _USEFUL_PER_TERM * term_count(leader.dimensions)
    share = float(np.clip(useful / jobs_out, *_LEADERS_SHARE))
    # Nor do the scouts, so on a vast fleet the leader takes what they cannot use.
    share = max(share, 1 - _MOST_PER_SCOUTS_ELITE * MOST_SCOUTS * leader.least_elite / jobs_out)
    if leader.noise_sd:
        # Under noise the leader never runs out of things to learn, and the rest slowly does.
        rest = (1 - share) / (1 + results / (_RESULTS_PER_DIMENSION_TO_HALVE * leader.dimensions))
    else:
        idleness = leader.idle / max(PATIENCE * leader.elite, jobs_out)
        rest = 1 - share * max(1 / (1 + idleness**2), _LEAST_WHEN_IDLE)
    hops, uniform = min(_MOST_HOPS, _HOPS_OF_REST * rest), _UNIFORM_OF_REST * rest
    scouts = rest - hops - uniform
    count = round(scouts * jobs_out / (_JOBS_PER_SCOUTS_ELITE * leader.least_elite))
    # A narrow fleet affords a scout only once the leader has stalled, or is down to the noise.
    least = int(scouts > 0.25 or leader.noise_sd > 0)
    return Allotment(1 - rest, hops, scouts, uniform, min(max(count, least), MOST_SCOUTS))
