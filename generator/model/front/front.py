"""A study's front: its settings, the runs that they rest on, and when it last improved."""

from copy import copy
from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from generator.model.front.estimates import Estimates, Estimator
from generator.model.front.geometry import Scale, leads, thinned, unbeaten, volume
from generator.model.goal import INFEASIBLE
from generator.model.model import Model
from generator.model.runs import RECENT, KeptRuns, Repeats, Runs, digest
from generator.stateful import Arrays, Stateful
from specs.arrays import Floats, Ints

MOST_POINTS = 1000
# Under noise each point needs runs of its own, so there are fewer.
_NOISY_POINTS, _POINTS_PER_ROOT = (10, 100), 3
_NEWCOMERS, _CONTENDERS_PER_POINT = 128, 2
MOST_RUNS, FEWEST_RUNS = 48, 3  # of one setting
_MEMBERS_RUNS = 5000  # are kept in all, if that leaves each member more
_CAUTION = 2  # standard errors that count against a setting's only run, beyond the one for all
# The best of more results is luckier, so a member should have runs in step with their root. Up to
# this many standard deviations of one run count against a setting that has fewer.
_RUNS_PER_ROOT, _LEAST_OF_ENOUGH, _UNTRIED = 0.1, 0.2, 3
_REVIEW_GROWTH, _LARGE, _LATER_GROWTH = 0.005, 20_000, 0.1
_MOST_JOINING = 300
_PROGRESS = 1e-3  # of the hypervolume


class Front(Stateful):
    """The settings that no other beats, reviewed after every few results.

    A large study reviews it only every few thousand. `known` has the latest settings and those that
    are kept. `members` are the rows of the front. Under noise, `hopefuls` are those that would be
    on it if their estimates held.
    """

    resized = ("members", "hopefuls", "gaps", "_milestone")
    saved = (
        *resized,
        *("_kept", "varies", "noisy", "lacking", "idle", "_unseen", "_ideal", "_spans"),
    )

    def __init__(self, model: Model) -> None:
        self._model, goal, goals = model, model.goal, len(model.spec.goals)
        self._scored = goal.is_scored
        self._kept = KeptRuns(len(model.spec.space), len(goal.columns))
        self.varies, self.noisy = self._scored & bool(model.spec.cases), self._scored & False
        self.lacking = 1  # how many more repeats must agree before the program counts as exact
        self.known = Estimator(model, self.runs, self.varies, self.noisy).own()
        self.members = self.hopefuls = np.empty(0, np.int64)
        self.gaps = np.empty(0)  # around each member
        self._ideal, self._spans = np.zeros(goals), np.ones(goals)
        self._milestone = np.empty((0, goals))  # its losses when it last made progress
        self.idle = self._unseen = 0  # results since then, and since the last review

    @property
    def runs(self) -> Runs:
        return self._kept.runs

    @property
    def scale(self) -> Scale:
        return Scale(self._ideal, self._spans)

    @property
    def is_estimated(self) -> bool:
        """Whether one run cannot tell a setting's goals."""
        return bool(self.varies.any())

    def state(self) -> dict[str, NDArray[Any]]:
        return super().state() | {f"known.{key}": array for key, array in vars(self.known).items()}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.known = Estimates(*(state[f"known.{field.name}"] for field in fields(Estimates)))

    def make_room(self, coming: int) -> None:
        """Reviews now if the `coming` results would push unreviewed ones out of the recent runs.

        Call it before the model learns them.
        """
        if self._unseen and self._unseen + coming > RECENT:
            self.review()

    def learn(self, runs: Runs) -> None:
        """Results that the model has just learned."""
        self._unseen += len(runs)
        count = self._model.evidence.count
        gap = max(_REVIEW_GROWTH * count, _LATER_GROWTH * (count - _LARGE))
        if self._unseen > min(gap, RECENT - 1):
            self.review(runs[:-RECENT])

    def current(self) -> Self:
        """The front after a review, made on a copy so that asking does not change later jobs."""
        if not self._unseen:
            return self
        other = copy(self)
        other._kept = copy(self._kept)
        other.review()
        return other

    def stated(self) -> Estimates:
        """The members, with figures that their luck in being chosen does not flatter."""
        members = self.known[self.members]
        if not self.noisy.any() or not len(members):
            return members
        estimator = Estimator(self._model, self._all_runs(), self.varies, self.noisy)
        own = estimator.own()
        rows = np.flatnonzero(np.isin(digest(own.params), digest(members.params)) & own.is_valued)
        found = estimator.for_stating(own, rows)
        # Where the two halves of its runs disagree on whether a setting is beaten, all decide.
        is_clear = np.isin(np.arange(len(rows)), unbeaten(np.nan_to_num(found.losses)))
        if not is_clear.all():
            found = Estimates.join([found[is_clear], estimator.by_all_runs(own, rows[~is_clear])])
        means = found.params, found.means
        found = found[found.is_valued & (self._model.goal.of_average(*means) < INFEASIBLE)]
        return found[unbeaten(found.losses)]

    def rescore(self) -> None:
        """Reviews after a forecast has moved. What that changes does not count as progress."""
        self.review()
        self._milestone = self.known.losses[self.members]

    def leads(self, losses: Floats) -> Floats:
        """How far each is ahead of the front, on its scale."""
        return leads(self.scale(losses), self.scale(self.known.losses[self.members]))

    def review(self, *earlier: Runs) -> None:
        model, runs = self._model, self._all_runs(*earlier)
        self._watch_repeats(runs)
        estimator = Estimator(model, runs, self.varies, self.noisy)
        known = estimator.own()
        if self.is_estimated and known.is_valued.any():
            kept = self._choose_by_estimates(estimator, known)
        else:
            kept = self._choose_by_results(known)
        self.known = known
        self._keep(runs, estimator.setting_of, kept)
        self._note_progress()

    def _all_runs(self, *earlier: Runs) -> Runs:
        runs = Runs.join([self.runs, *earlier, self._model.recent.runs]).latest_of_each()
        return runs[self._model.spec.space.contains(runs.params)]

    def _watch_repeats(self, runs: Runs) -> None:
        """A program that has shown itself exact stays so, though no repeat is left to show it."""
        repeats = Repeats.among(runs)
        if self.lacking:
            self.lacking = int(repeats.lacking[self._scored].max(initial=0))
        self.noisy = repeats.noisy & self._scored
        self.varies = (repeats.varies | bool(self._model.spec.cases)) & self._scored

    def _choose_by_results(self, known: Estimates) -> Ints:
        """Gives the rows whose runs are kept. Until one is acceptable, those that come nearest."""
        acceptable = np.flatnonzero(known.is_acceptable)
        self._set_scale(known)
        rows = acceptable[unbeaten(known.losses[acceptable])]
        if len(self.members) == MOST_POINTS and len(rows) > MOST_POINTS + _MOST_JOINING:
            # Thinning costs the square of the points, so only the furthest ahead are tried.
            ahead = self.leads(known.losses[rows])
            ahead[known.losses[rows].argmin(axis=0)] = np.inf
            bar = np.sort(ahead)[-_MOST_JOINING]
            rows = rows[(ahead <= 0) | (ahead >= bar)]
        self.members, self.gaps = self._spread(known.losses, rows, MOST_POINTS)
        self.hopefuls = self.members
        return self.members if len(acceptable) else _nearest_misses(known)

    def _choose_by_estimates(self, estimator: Estimator, known: Estimates) -> Ints:
        """A member must hold its place though its estimates err, which favours the well run."""
        rows = self._contenders(known)
        shrunk, self.known = estimator.for_choosing(known, rows), known
        for name, array in vars(known).items():
            array[rows] = getattr(shrunk, name)
        self._set_scale(shrunk)
        root = np.sqrt(self._model.evidence.count)
        most = int(np.clip(_POINTS_PER_ROOT * root, *_NOISY_POINTS))
        acceptable = rows[shrunk.is_acceptable]
        # Lucky single runs would leave no room for the settings that have passed a second.
        tried = acceptable[known.counts[acceptable] > 1]
        self.hopefuls = np.union1d(
            self._spread(known.losses, acceptable, most // 2)[0],
            self._spread(known.losses + known.doubts, tried, most // 2)[0],
        )
        ready = acceptable[known.unsolved[acceptable] == 0]
        enough = min(_RUNS_PER_ROOT * root, MOST_RUNS)
        fewest = _LEAST_OF_ENOUGH * enough
        if self._model.spec.cases and self._model.evidence.failures:
            fewest = max(fewest, FEWEST_RUNS)  # its first repeats go to the cases that fail most
        ready = ready[known.counts[ready] >= min(known.counts[ready].max(initial=0), fewest)]
        counts = known.counts[ready, None]
        lacking = (1 - counts / enough).clip(0) ** 2
        caution = 1 + _CAUTION / counts + _UNTRIED * lacking * np.sqrt(counts)
        ready = ready[unbeaten(known.losses[ready] + caution * known.doubts[ready])]
        self.members, self.gaps = self._spread(known.losses, ready, most)
        if not len(acceptable):
            self.hopefuls = rows[_nearest_misses(shrunk)][: _NOISY_POINTS[0]]
        repeated = rows[shrunk.runs > 1]
        behind = shrunk.violations[shrunk.runs > 1], -self.leads(known.losses[repeated])
        next_best = repeated[np.lexsort(behind[::-1])[: _CONTENDERS_PER_POINT * most]]
        return np.unique(np.concatenate([self.members, self.hopefuls, next_best]))

    def _contenders(self, known: Estimates) -> Ints:
        """The settings that look best as they came, among those with one run and with more."""
        valued = np.flatnonzero(known.is_valued)
        if not len(self.members):
            self._set_scale(known)
        scaled = self.scale(known.losses[valued])
        front = self.scale(self.known.losses[self.members])
        ahead = leads(scaled, front if len(front) else scaled[unbeaten(scaled)])
        order = valued[np.lexsort((-ahead, known.violations[valued]))]
        repeated = order[known.runs[order] > 1][: (_CONTENDERS_PER_POINT + 2) * _NOISY_POINTS[1]]
        return np.sort(np.concatenate([repeated, order[known.runs[order] == 1][:_NEWCOMERS]]))

    def _set_scale(self, found: Estimates) -> None:
        rows = found.is_acceptable if found.is_acceptable.any() else found.is_valued
        if rows.any():
            self._ideal, self._spans = Scale.of(found.losses[rows])

    def _spread(self, losses: Floats, rows: Ints, most: int) -> tuple[Ints, Floats]:
        rows = rows[unbeaten(losses[rows])]
        kept, gaps = thinned(self.scale(losses[rows]), most)
        return rows[kept], gaps

    def _keep(self, runs: Runs, setting_of: Ints, settings: Ints) -> None:
        """The latest runs of each."""
        rows = np.flatnonzero(np.isin(setting_of, settings))
        rows = rows[np.argsort(setting_of[rows], kind="stable")]
        later = np.searchsorted(setting_of[rows], setting_of[rows], "right") - np.arange(len(rows))
        more = max(_MEMBERS_RUNS // max(len(self.members), _NOISY_POINTS[0]), MOST_RUNS)
        most = np.where(np.isin(setting_of[rows], self.members), more, MOST_RUNS)
        self._kept.runs = runs[np.sort(rows[later <= most])]

    def _note_progress(self) -> None:
        losses = self.known.losses[self.members]
        self.idle, self._unseen = self.idle + self._unseen, 0
        if volume(self.scale(losses)) > (1 + _PROGRESS) * volume(self.scale(self._milestone)):
            self._milestone, self.idle = losses, 0


def _nearest_misses(found: Estimates) -> Ints:
    rows = np.flatnonzero(found.is_valued)
    return rows[np.argsort(found.violations[rows], kind="stable")[:_NEWCOMERS]]
