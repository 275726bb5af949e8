"""Many small searches that look for a better valley, and are dropped unless they do well."""

import numpy as np
import scipy

from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.frame import rank_weights, to_nearest_better
from generator.policies.auto.leaning import anywhere
from generator.policies.auto.recent import are_among
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

MOST_ISLANDS = 24
_MEMBERS_PER_DIMENSION, _JOBS_PER_MEMBER = 1.7, 1.8
# An island starts anywhere, or in a good cell of the tree that is far from better ones, or at the
# leader with a few parameters drawn anew, or a short way from it.
KINDS = {"fresh": 0.2, "cell": 0.2, "hop": 0.45, "shake": 0.15}
_LAST_DISCOUNT, _STARTS_REMEMBERED = 0.5, 200
_RADII, _SHAKES, _LOOSENESS = (0.055, 0.2), (0.01, 0.2), (0.003, 0.03)
_HOPPED, _MOST_IN_A_ROW = 2, 4
# After this many results for each member, and at each doubling, the worse half of a kind ends.
_FIRST_RUNG, _RUNGS, _REMEMBERED = 5, 8, 20
# A search seldom gains more than a few times its members' spread before it settles.
_HOPE, _PATIENCE = 5, 20
_SAME_VALLEY, _NARROWEST = 0.003, 1e-7
_TRAIL_RATE, _LEAST_WHOLE_SPREAD = 0.6, 0.18


class Islands(Stateful):
    """Each keeps its best results, best first, and draws from a Gaussian that follows them."""

    saved = (
        *("_points", "_losses", "_means", "_trails", "_roots", "_born"),
        *("_kinds", "_rungs", "_results", "_entered", "_idle", "_earlier", "_starts"),
    )
    resized = ("_starts",)

    def __init__(self, model: Model, discrete: Discrete) -> None:
        self._model, self._discrete, size = model, discrete, len(model.spec.space)
        self._jitter = _LEAST_WHOLE_SPREAD * discrete.resolution * ~discrete.is_choice
        self._members = int(_MEMBERS_PER_DIMENSION * (size + 1)) + 4
        self._points = np.zeros((MOST_ISLANDS, self._members, size))
        self._losses = np.full((MOST_ISLANDS, self._members), np.inf)
        self._means, self._trails = np.zeros((2, MOST_ISLANDS, size))
        self._roots = np.zeros((MOST_ISLANDS, size, size))  # of the covariances
        self._born = np.full(MOST_ISLANDS, -1)  # the id of its first job, while it lives
        counts = np.zeros((5, MOST_ISLANDS), np.int64)
        self._kinds, self._rungs, self._results, self._entered, self._idle = counts
        self._earlier = np.full((len(KINDS), _RUNGS, _REMEMBERED), np.nan)  # best losses at rungs
        self._starts = np.empty((0, size))  # of those that began in a cell

    def propose(
        self, count: int, tries: int, jobs_out: float, leader: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Each job's `tries` and island. The islands' own `jobs_out` set how many there are."""
        from generator.policies.auto import kernels

        used = int(np.clip(jobs_out / (_JOBS_PER_MEMBER * self._members) + 1.5, 1, MOST_ISLANDS))
        for island in np.flatnonzero(self._born[:used] < 0).tolist():
            self._begin(island, leader, rng)
        hunger = np.cumsum(1 + self._rungs[:used])
        islands = np.searchsorted(hunger, hunger[-1] * rng.random(count))
        state = self._points, self._losses, self._means, self._trails, self._roots
        points = kernels.draw_on_islands(
            *state, self._jitter, self._discrete.is_choice, islands.repeat(tries), rng
        )
        return points.reshape(count, tries, -1), islands

    def learn(self, islands: Ints, ids: Ints, points: Floats, losses: Floats) -> None:
        from generator.policies.auto import kernels

        own = (ids >= self._born[islands]) & (self._born[islands] >= 0)
        self._results += np.bincount(islands[own], minlength=MOST_ISLANDS)
        state = self._points, self._losses, self._entered, self._idle
        kernels.take_on_islands(*state, islands[own], points[own], losses[own])
        _follow(self._points, self._losses, self._entered, self._means, self._trails, self._roots)

    def prune(self, leader: Floats, least: float) -> None:
        """Ends those that have stalled, cannot reach the `least` loss, or are with the leader."""
        is_full = self._losses[:, -1] < np.inf
        best, worst = np.where(is_full, self._losses[:, [0, -1]].T, least)
        widths = np.sqrt(np.square(self._roots).sum(axis=2).mean(axis=1))
        distances = np.sqrt(np.square(self._means - leader).mean(axis=1))
        is_spent = (best - least > _HOPE * (worst - best)) | (widths < _NARROWEST)
        is_spent |= (distances < widths) & (widths < _SAME_VALLEY)
        self._born[is_spent | (self._idle > _PATIENCE * self._members)] = -1
        is_due = self._results >= _FIRST_RUNG * self._members << self._rungs
        for island in np.flatnonzero(is_due & (self._born >= 0)).tolist():
            earlier = self._earlier[self._kinds[island], self._rungs[island]]
            earlier[:] = np.append(earlier[1:], own := self._losses[island, 0])
            self._rungs[island] += 1
            if (
                np.sum(earlier < own) > max(np.sum(earlier > own), 1)
                or self._rungs[island] == _RUNGS
            ):
                self._born[island] = -1

    def withdraw(self, points: Floats) -> None:
        """Ends those that have followed a result at one of these points."""
        members = self._points.reshape(-1, points.shape[1])
        self._born[are_among(members, points).reshape(self._losses.shape).any(axis=1)] = -1

    def _begin(self, island: int, leader: Floats, rng: np.random.Generator) -> None:
        size, kind = len(leader), rng.choice(list(KINDS), p=list(KINDS.values()))
        radius, shake, looseness = np.exp(rng.uniform(*np.log([_RADII, _SHAKES, _LOOSENESS]).T))
        anew = np.full(size, kind == "fresh")
        if kind == "hop" and rng.random() < 0.5:
            anew = rng.random(size) < _HOPPED / size
            anew[rng.integers(size)] = True
        elif kind == "hop":
            # Parameters that belong together are mostly declared together.
            count = rng.integers(min(_MOST_IN_A_ROW, size)) + 1
            anew[rng.integers(size - count + 1) + np.arange(count)] = True
        widths = np.where(anew | (kind == "cell"), radius, shake if kind == "shake" else looseness)
        if kind == "cell":
            leader = self._isolated_point(leader, rng)
        near = leader + (kind == "shake") * ~self._discrete.is_choice * rng.normal(0, shake, size)
        starts = np.where(anew, anywhere(self._model, self._members, rng), near)
        self._points[island], self._losses[island] = starts, np.inf
        self._means[island] = self._trails[island] = starts[0]
        self._roots[island] = np.diag(widths)
        self._born[island], self._kinds[island] = self._model.jobs.next_id, [*KINDS].index(kind)
        self._rungs[island] = self._results[island] = self._entered[island] = self._idle[island] = 0

    def _isolated_point(self, leader: Floats, rng: np.random.Generator) -> Floats:
        """A good point that is far from every better one is likely to have a valley of its own."""
        points, losses = self._model.evidence.tree.best(self._model.probed_cells(rng))
        good = points[np.argsort(losses, kind="stable")[: len(losses) // 2 + 1]]
        taken = np.vstack([self._starts, leader])
        to_taken = scipy.spatial.distance.cdist(good, taken).min(axis=1)
        isolation = np.minimum(to_nearest_better(good), to_taken)
        isolation *= np.linspace(1, _LAST_DISCOUNT, len(good))
        point: Floats = good[isolation.argmax()]
        self._starts = np.vstack([self._starts, point])[-_STARTS_REMEMBERED:]
        return point


def _follow(
    points: Floats, losses: Floats, entered: Ints, means: Floats, trails: Floats, roots: Floats
) -> None:
    """Moves each Gaussian whose members have changed: its size at once, and its shape slowly."""
    members, size = points.shape[1:]
    if not len(due := np.flatnonzero((4 * entered >= members) & (losses[:, -1] < np.inf))):
        return
    weights, own, root = rank_weights(members), points[due], roots[due]
    mean, news = weights @ own, np.minimum(entered[due] / members, 1)[:, None]
    # Measured from a point behind the mean, the shape stretches along the way that it moves.
    around, behind = own - mean[:, None], own - (mean + trails[due])[:, None] / 2
    inverse = np.linalg.inv(root).mT
    spread, stretch = (
        np.square(each @ inverse).mean(axis=2) @ weights for each in (around, behind)
    )
    shape = (behind.mT * weights) @ behind / (stretch[:, None, None] + 1e-300)
    rate = (news * members / (size**2 + members))[:, None]
    covariance = (1 - rate) * root @ root.mT + rate * shape
    covariance *= (spread / (1 - weights @ weights))[:, None, None]
    roots[due] = np.linalg.cholesky(covariance + np.eye(size) * (1e-10 * covariance + 1e-26))
    trails[due] += _TRAIL_RATE * news * (means[due] - trails[due])
    means[due], entered[due] = mean, 0
