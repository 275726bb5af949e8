"""What the runs of many settings say of each, with the luck of single runs taken out."""

from dataclasses import dataclass, replace

import numpy as np

from generator.model.levels import scatters_by_size
from generator.model.model import Model
from generator.model.runs import Runs, digest
from kotree import Summary
from specs.arrays import Batch, Bools, Floats, Ints

_OWN_RUNS_FOR_A_SPREAD = 8
_NEIGHBOURS_PER_TERM, _MOST_NEIGHBOURS, _MOST_FITTED = 3, 150, 1500
_RIDGE = 0.05
_LEAST_DETAIL = 0.05  # that a fit misses, as a share of the noise's variance
_LIMIT_ERRORS = 2.0
_TRIES = 2  # of a case that fails


@dataclass(frozen=True, eq=False)
class Estimates(Batch):
    """A row for each setting. Its losses are infinite if it has no value."""

    params: Floats
    runs: Ints
    counts: Ints  # of the runs that gave values
    failures: Ints
    unsolved: Ints  # the most tries that it has had of a case which only others have solved
    means: Floats  # of the goal's columns
    errors: Floats  # the standard errors of those
    losses: Floats  # a column for each goal
    doubts: Floats  # the standard errors of those
    violations: Floats  # above 0 if it breaks a constraint, or fails where it should not

    @property
    def is_valued(self) -> Bools:
        return np.asarray((self.losses < np.inf).all(axis=1))

    @property
    def is_acceptable(self) -> Bools:
        return np.asarray(self.is_valued & (self.violations == 0))


class Estimator:
    """Groups runs by setting, and estimates each setting's means and losses.

    `varies` says which columns differ among the runs of one setting, and `noisy` which do so even
    on one case.
    """

    def __init__(self, model: Model, runs: Runs, varies: Bools, noisy: Bools) -> None:
        self._model, self._goal, self._spec, self._runs = model, model.goal, model.spec, runs
        self._varies, self._noisy = varies, noisy
        # Settings are in the order of their first runs.
        _, firsts, groups = np.unique(digest(runs.params), return_index=True, return_inverse=True)
        self.setting_of = np.argsort(np.argsort(firsts))[groups]
        self._firsts = np.sort(firsts)
        self._valued = self._goal.has_values(runs.values)
        self._valued &= ~runs.failed | self._spec.is_penalized
        self._groups = self.setting_of[self._valued]
        self._values = runs.values[self._valued]
        if self._spec.cases:
            average = model.evidence.for_average_case(self._values, runs.cases[self._valued])
            self._values = np.where(varies, average, self._values)
        self._counts = self._sum(self._groups)
        self._means = self._mean(self._values)
        self._unrun = np.ones(len(firsts))  # the share of the cases that each has yet to solve
        if self._spec.cases:
            self._weigh_cases_alike()

    def own(self) -> Estimates:
        """By each setting's own runs, as if they were exact."""
        runs, sizes = self._runs, self._sum(self.setting_of)
        none = np.empty((len(sizes), 0))
        counts = sizes, self._counts, self._sum(self.setting_of[runs.failed]), self._unsolved()
        figures = self._means, 0 * self._means, none, none, np.zeros(len(sizes))
        found = Estimates(runs.params[self._firsts], *counts, *figures)
        return self._judged(found, np.arange(len(sizes)))

    def for_choosing(self, own: Estimates, rows: Ints) -> Estimates:
        """Of these valued settings, by the runs that are not held out."""
        return self._shrunk(own, rows, ~self._held_out())

    def for_stating(self, own: Estimates, rows: Ints) -> Estimates:
        """By the runs that played no part in choosing them, where there are any."""
        held_out = self._held_out()
        has_none = self._sum(self._groups[held_out]) == 0
        return self._shrunk(own, rows, held_out | has_none[self._groups])

    def by_all_runs(self, own: Estimates, rows: Ints) -> Estimates:
        return self._shrunk(own, rows, np.ones(len(self._groups), dtype=bool))

    def _held_out(self) -> Bools:
        """Under noise: each setting's third run, and half of those after it."""
        if not self._noisy.any():
            return np.zeros(len(self._groups), dtype=bool)
        order = np.argsort(self._groups, kind="stable")
        turns, starts = np.empty_like(order), np.cumsum(self._counts) - self._counts
        turns[order] = np.arange(len(order)) - starts.repeat(self._counts)
        lots = digest(self._runs.ids[self._valued, None].astype(np.float64)) % 2 == 0
        return np.asarray((turns == 2) | ((turns > 2) & lots))

    def _shrunk(self, own: Estimates, rows: Ints, used: Bools) -> Estimates:
        """Each mean is drawn toward what a fit to the setting's neighbours expects.

        The more of the neighbours' scatter is noise, and the fewer its runs, the further it goes.
        """
        found, columns = own[rows], np.flatnonzero(self._varies)
        if not used.all():
            found.means[:, columns] = self._mean(self._values[:, columns], used)[rows]
        noise = self._noise(columns) * np.where(self._noisy[columns], 1, self._unrun[:, None])
        of_means = noise / own.counts.clip(1)[:, None]
        expected, doubt = self._by_neighbours(own, rows, columns, of_means)
        variances = noise[rows] / self._sum(self._groups[used])[rows, None]
        with np.errstate(invalid="ignore"):
            pull = np.nan_to_num(variances / (variances + doubt))
        found.means[:, columns] += pull * np.nan_to_num(expected - found.means[:, columns])
        found.errors[:, columns] = np.sqrt((1 - pull) * variances)
        return self._judged(found, rows)

    def _sum(self, groups: Ints) -> Ints:
        return np.bincount(groups, minlength=len(self._firsts))

    def _mean(self, values: Floats, weights: Floats | Bools | float = 1.0) -> Floats:
        """Each setting's weighted mean, which is exact where its runs agree."""
        groups, size = self._groups, len(self._firsts)
        means = np.full((size, values.shape[1]), np.nan)
        means[groups] = values
        weights = np.full(len(groups), weights, np.float64)
        totals = np.bincount(groups, weights, size).clip(1e-300)
        for column, gaps in zip(means.T, (values - means[groups]).T, strict=True):
            column += np.bincount(groups, weights * gaps, size) / totals
        return means

    def _weigh_cases_alike(self) -> None:
        """A setting that has solved every case gets their plain mean, which needs no hardness."""
        runs, count = self._runs, len(self._spec.cases or ())
        pairs = self._groups * (count + 1) + runs.cases[self._valued] % (count + 1)
        solved, pair_of, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
        self._unrun = (1 - self._sum(solved // (count + 1)) / count).clip(0)
        plain = self._mean(runs.values[self._valued], 1 / repeats[pair_of])
        self._means = np.where(self._unrun[:, None] == 0, plain, self._means)

    def _unsolved(self) -> Ints:
        runs, tries = self._runs, np.zeros(len(self._firsts), np.int64)
        if self._spec.cases and not self._valued.all():
            count = len(self._spec.cases) + 1
            pairs = self.setting_of * count + runs.cases % count
            lost = np.isin(runs.cases, runs.cases[self._valued])
            lost &= ~np.isin(pairs, pairs[self._valued])
            pairs, counts = np.unique(pairs[lost], return_counts=True)
            np.maximum.at(tries, pairs // count, counts)
        return tries

    def _noise(self, columns: Ints) -> Floats:
        """[settings, columns]: one run's variance, from its own repeats and all the others'."""
        repeated = self._counts[self._groups] > 1
        groups, values = self._groups[repeated], self._values[repeated][:, columns]
        means, freedom = self._means[:, columns], (self._counts - 1).clip(0)
        sizes = np.where(scatters_by_size(values, groups), np.square(means), 1)
        squares = np.square(values - means[groups])
        sums = np.column_stack([np.bincount(groups, each, len(means)) for each in squares.T])
        ratios = np.divide(sums, sizes, out=np.zeros(sums.shape), where=sizes > 0)
        pooled = sizes * np.nansum(ratios, axis=0) / max(freedom.sum(), 1)
        own: Floats = (sums + _OWN_RUNS_FOR_A_SPREAD * pooled) / (
            freedom[:, None] + _OWN_RUNS_FOR_A_SPREAD
        )
        return own

    def _by_neighbours(
        self, own: Estimates, rows: Ints, columns: Ints, variances: Floats
    ) -> tuple[Floats, Floats]:
        """A fit with a slope and a bend for each parameter, and the variance of its miss."""
        from generator.model.front import kernels

        space = self._spec.space
        # The settings that were kept for their results are luckier than the latest are.
        others = np.flatnonzero(own.is_valued)[-_MOST_FITTED:]
        points, terms = space.to_unit(own.params), 2 * len(space) + 1
        count = min(_NEIGHBOURS_PER_TERM * terms, _MOST_NEIGHBOURS, len(others) - 1)
        if count < terms + 4:
            return own.means[rows][:, columns], np.full((len(rows), len(columns)), np.inf)
        near = kernels.neighbours(np.ascontiguousarray(points), rows, others, count)
        offsets = points[near] - points[rows, None]
        offsets /= np.sqrt(np.square(offsets).mean(axis=1, keepdims=True)) + 1e-300
        design = np.concatenate([np.ones((*near.shape, 1)), offsets, np.square(offsets)], axis=2)
        ridge = np.diag(_RIDGE * (np.arange(terms) > 0))
        hat = np.linalg.solve(design.mT @ design + ridge, design.mT)
        targets = own.means[:, columns][near]
        coefficients = hat @ targets
        scatter = np.square(targets - design @ coefficients).sum(axis=1) / (count - terms)
        noise = variances[near].mean(axis=1)
        detail = np.maximum(scatter - noise, _LEAST_DETAIL * noise)
        leverage = np.square(hat[:, 0]).sum(axis=1, keepdims=True)
        return coefficients[:, 0], detail + leverage * (detail + noise)

    def _judged(self, found: Estimates, rows: Ints) -> Estimates:
        """With the losses, doubts and violations that its means and errors give."""
        goal, params, summary = self._goal, found.params, self._summary(found, rows)
        losses = goal.of_each_goal(params, summary)
        losses[found.counts == 0] = np.inf
        squares = np.zeros_like(losses)
        is_unsure = bool(np.nan_to_num(found.errors).any())
        for column in goal.scored_columns if is_unsure else ():
            means = found.means.copy()
            means[:, column] += found.errors[:, column]
            with np.errstate(all="ignore"):
                squares += (goal.of_each_goal(params, summary._replace(mean=means)) - losses) ** 2
        violations = np.nan_to_num(goal.violation(params, summary, _LIMIT_ERRORS * is_unsure))
        violations += goal.illegality(params, self._runs.cases[self._firsts[rows]])
        violations += (found.unsolved >= _TRIES) | self._mostly_fails(found)
        doubts = np.sqrt(np.nan_to_num(squares))
        return replace(found, losses=losses, doubts=doubts, violations=violations)

    def _mostly_fails(self, found: Estimates) -> Bools:
        """Never with cases, since those that nothing solves must not be held against a setting."""
        return np.asarray((found.runs > 2 * found.counts + 1) & (not self._spec.cases))

    def _summary(self, found: Estimates, rows: Ints) -> Summary:
        """Spreads and extremes are those of the tree's cell, until a setting has a few runs."""
        means, squares = found.means, np.square(found.errors)
        if not self._goal.needs_cells:
            return Summary(np.ones_like(means), means, squares, means, means)
        cells = self._model.evidence.for_spreads(self._spec.space.to_unit(found.params))
        counts = self._counts[:, None]
        low, high = np.full((2, *self._means.shape), np.nan)
        np.fmin.at(low, self._groups, self._values)
        np.fmax.at(high, self._groups, self._values)
        variance = self._mean(np.square(self._values - self._means[self._groups]))
        own = variance * counts / (counts - 1).clip(1), low, high
        is_own = (counts[rows] >= _OWN_RUNS_FOR_A_SPREAD) & self._noisy
        spread, low, high = (
            np.where(is_own, ours[rows], theirs)
            for ours, theirs in zip(own, cells[2:], strict=True)
        )
        worth = np.divide(spread, squares, out=np.full_like(means, 1e9), where=squares > 0)
        return Summary(worth, means, spread, low, high)
