"""What the runs of one setting say of it: its metrics and its goal, with their intervals."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy

from generator.model.goal import Goal
from generator.model.levels import Hardness
from generator.model.runs import Repeats, Runs
from kotree import Summary
from specs.arrays import Floats, Ints

Interval = tuple[float, float]
Z_95 = 1.96
_BORROWED = 100  # degrees of freedom
_NOISIER = 4  # a setting whose usual scatter is this many times as wide tells nothing of ours
_MOST_LEAN = 0.6


class Measurement:
    """The means, the loss and the intervals that one setting's runs give.

    Each case that gave a value counts the same, however often it ran.

    A few runs cannot show how noisy a program is, since they may all miss a rare spike. So the
    noise is also taken from the `neighbours`, and the larger of the two counts.
    """

    def __init__(
        self,
        goal: Goal,
        runs: Runs,
        hardness: Hardness,
        repeats: Repeats,
        case_count: int,  # that the mean is over, whether they have run or not
    ) -> None:
        self._goal, self.runs, self._repeats = goal, runs, repeats
        self._hardness, self.params = hardness, runs.params[:1]
        self.neighbours: Sequence[Measurement] = ()  # the nearest first
        valued = goal.has_values(runs.values)
        valued &= ~runs.failed | goal.spec.is_penalized
        self.cases, self._case_of, self._counts = np.unique(
            runs.cases[valued], return_inverse=True, return_counts=True
        )
        self.unsolved = np.setdiff1d(runs.cases, self.cases)
        self.count, self.left_out = int(valued.sum()), int((~valued).sum())
        self._case_count = case_count
        self._values = runs.values[valued]
        self._average = np.where(repeats.varies, hardness.remove(runs.values), runs.values)[valued]
        self._scales = np.where(repeats.varies, hardness.scale[valued, : len(goal.columns)], 1)
        self._case_means = self._by_case(self._values)

    @cached_property
    def summary(self) -> Summary:
        """One row. Spreads and extremes are the average case's."""
        average = self._average
        variance = average.var(axis=0, ddof=1) if self.count > 1 else average[0] * np.nan
        mean = _mean(self._case_means)
        fields = np.full_like(mean, self.count), mean, variance, average.min(0), average.max(0)
        return Summary(*(field[None] for field in fields))

    @cached_property
    def loss(self) -> float:
        """Whether or not it keeps the constraints."""
        return float(self._goal.unconstrained(self.params, self.summary)[0])

    @cached_property
    def violation(self) -> float:
        return float(self._goal.violation(self.params, self.summary)[0])

    @cached_property
    def may_break(self) -> bool:
        """Whether the interval of some metric reaches past a constraint."""
        for column in self._goal.limited_columns:
            for end in self.interval(column) or ():
                mean = np.where(
                    np.arange(len(self._goal.columns)) == column, end, self.summary.mean
                )
                if self._goal.violation(self.params, self.summary._replace(mean=mean))[0]:
                    return True
        return False

    def goal_interval(self) -> Interval | None:
        goal, value = self._goal, self._goal.sign * self.loss
        statistics = {reference.statistic for reference in goal.spec.goal.references}
        if statistics & {"min", "max"}:
            return None  # the next run may always be further out
        if statistics & {"var", "std"}:
            error = goal.standard_error(self.params, self.summary)[0]
            return _around(value, *[_quantile(self.count - 1) * error] * 2)
        slopes = goal.sign * self._slopes
        if (only := np.flatnonzero(slopes)).size == 1 and value == self.summary.mean[0, only[0]]:
            return self.interval(int(only[0]))
        return _around(value, *self._margins(slopes))

    def interval(self, column: int) -> Interval | None:
        """Of one column's mean. It stays above zero, or below one, if all its values do."""
        weights = 1.0 * (np.arange(len(self._goal.columns)) == column)
        ends = _around(float(self.summary.mean[0, column]), *self._margins(weights))
        seen = np.concatenate([each._values[:, column] for each in (self, *self.neighbours)])
        if not ends or (seen < 0).any():
            return ends
        return max(ends[0], 0.0), min(ends[1], 1.0) if np.isin(seen, [0, 1]).all() else ends[1]

    def lead_over(self, other: "Measurement") -> tuple[float, float] | None:
        """How much less its loss is on the cases that both solved, and the 95% margin of that."""
        if not len(shared := np.intersect1d(self.cases, other.cases)):
            return None
        ours, theirs = self._on(shared), other._on(shared)
        if self._goal.needs_cells:
            ends = [each.goal_interval() or (0, 0) for each in (ours, theirs)]
            return theirs.loss - ours.loss, math.hypot(*np.diff(ends)[:, 0] / 2)
        noise = [max(each._noise_margins(each._slopes)) for each in (ours, theirs)]
        gaps = _weighed(theirs._case_means, theirs._slopes) - _weighed(
            ours._case_means, ours._slopes
        )
        return theirs.loss - ours.loss, max(ours._with_unrun_cases(gaps, [math.hypot(*noise)] * 2))

    def _on(self, cases: Ints) -> "Measurement":
        if len(cases) == len(self.cases):
            return self
        rows = np.isin(self.runs.cases, cases)
        hardness = Hardness(*(part[rows] for part in self._hardness))
        case_count = self._case_count - len(self.unsolved)
        part = Measurement(self._goal, self.runs[rows], hardness, self._repeats, case_count)
        part.neighbours = self.neighbours
        return part

    def _by_case(self, values: Floats) -> Floats:
        """Means that are exact where a case's runs agree."""
        first = values[np.unique(self._case_of, return_index=True)[1]]
        sums = np.zeros_like(first)
        np.add.at(sums, self._case_of, values - first[self._case_of])
        means: Floats = first + sums / self._counts[:, None]
        return means

    @cached_property
    def _slopes(self) -> Floats:
        """How the loss changes with each column's mean."""
        goal, columns = self._goal, len(self._goal.columns)
        mean = self.summary.mean[0]
        steps = np.nan_to_num(1e-3 * self._values.std(axis=0) + 1e-6 * np.abs(mean)) + 1e-200
        moved = Summary(*(field.repeat(columns, axis=0) for field in self.summary))
        moved = moved._replace(mean=mean + np.diag(steps))
        losses = goal.unconstrained(self.params.repeat(columns, axis=0), moved)
        slopes: Floats = (losses - self.loss) / steps
        return slopes

    @cached_property
    def _deviations(self) -> tuple[Floats, int]:
        """Of each run, as on the average case, with their degrees of freedom.

        Until cases have run again, what a setting does to each case counts as noise too.
        """
        if 2 * (repeated := self.count - len(self.cases)) >= len(self.cases):
            return self._average - self._by_case(self._average)[self._case_of], repeated
        return self._average - _mean(self._average), self.count - 1

    def _margins(self, weights: Floats) -> Sequence[float]:
        """Below and above a weighted sum of the means."""
        by_case = _weighed(self._case_means, weights)
        return self._with_unrun_cases(by_case, self._noise_margins(weights))

    def _with_unrun_cases(self, by_case: Floats, margins: Sequence[float]) -> Sequence[float]:
        share = len(by_case) / max(self._case_count - len(self.unsolved), len(by_case))
        if share == 1:
            return margins
        if len(by_case) < 2:
            return np.inf, np.inf
        margin = _quantile(len(by_case) - 1) * by_case.std(ddof=1) / np.sqrt(len(by_case))
        leaning = _leaning(margin, by_case - by_case.mean(), len(by_case))
        return [
            float(np.sqrt(share * noise**2 + (1 - share) * cases**2))
            for noise, cases in zip(margins, leaning, strict=True)
        ]

    def _noise_margins(self, weights: Floats) -> Sequence[float]:
        weights = np.where(self._repeats.exact, 0, weights)
        if not weights.any():
            return 0.0, 0.0
        own, own_freedom = _weighed(self._deviations[0], weights), self._deviations[1]
        pooled, freedom, usual = [own], own_freedom, np.median(np.abs(own - np.median(own)))
        for other in self.neighbours:
            if freedom > _BORROWED:
                break
            theirs = _weighed(other._deviations[0], weights)
            is_noisier = np.median(np.abs(theirs - np.median(theirs))) > _NOISIER * usual > 0
            if np.isfinite(theirs).all() and not (is_noisier and own_freedom > 2):
                pooled.append(theirs)
                freedom += other._deviations[1]
        if not freedom:
            return np.inf, np.inf
        deviations = np.concatenate(pooled)
        # If these runs all agree, the difference that showed the noise must stand in for it.
        size = (
            scipy.linalg.norm(deviations, check_finite=False)
            or np.abs(weights * self._repeats.jumps).max()
        )
        margin = max(
            _quantile(freedom) * size / np.sqrt(freedom),
            Z_95 * scipy.linalg.norm(own, check_finite=False) / np.sqrt(max(own_freedom, 1)),
        )
        shares = self._scales[:, weights != 0].mean(axis=1) / self._counts[self._case_of]
        margin *= np.sqrt(shares @ shares) / len(self.cases)
        return _leaning(margin, deviations, shares.sum() ** 2 / (shares @ shares))


def _mean(rows: Floats) -> Floats:
    """Exact where the rows agree."""
    mean: Floats = rows[0] + (rows - rows[0]).mean(axis=0)
    return mean


def _weighed(rows: Floats, weights: Floats) -> Floats:
    """Each row's weighted sum. A column that has no weight may hold NaN."""
    sums: Floats = rows[:, weights != 0] @ weights[weights != 0]
    return sums


def _quantile(freedom: int) -> float:
    return float(scipy.special.stdtrit(freedom, 0.975))


def _leaning(margin: float, deviations: Floats, count: float) -> Sequence[float]:
    """Widens the side of the long tail, by the first term of Cornish and Fisher's expansion."""
    if not (size := np.abs(deviations).max()) > 0:
        return margin, margin
    skew = np.mean((deviations / size) ** 3) / np.mean((deviations / size) ** 2) ** 1.5
    lean = skew * (2 * Z_95**2 + 1) / (6 * Z_95 * np.sqrt(count))
    return [margin * (1 + float(np.clip(side * lean, 0, _MOST_LEAN))) for side in (-1, 1)]


def _around(value: float, below: float, above: float) -> Interval | None:
    return (float(value - below), float(value + above)) if np.isfinite(below + above) else None
