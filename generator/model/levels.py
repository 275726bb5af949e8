"""How much harder each case is than the others, whatever the parameters."""

from typing import NamedTuple

import numpy as np

from generator.stateful import Stateful
from specs.arrays import Bools, Floats, Ints

_LEAST_FACTOR = 1e-9


class Hardness(NamedTuple):
    """A value on a case is `shift + scale * value on the average case`. By row and column."""

    shift: Floats
    scale: Floats

    @classmethod
    def none(cls, values: Floats) -> "Hardness":
        return cls(np.zeros_like(values), np.ones_like(values))

    def remove(self, values: Floats) -> Floats:
        """The values may lack the last columns."""
        columns = slice(values.shape[1])
        return (values - self.shift[:, columns]) / self.scale[:, columns]

    def restore(self, values: Floats) -> Floats:
        return self.shift + self.scale * values


class CaseLevels(Stateful):
    """Weighted means of each case's residuals, centred so that the average case is at zero."""

    saved = ("_weights", "_totals", "_counts")

    def __init__(self, cases: int, columns: int) -> None:
        # The last row, index -1, takes results that have no case.
        self._weights = np.zeros((cases + 1, columns))
        self._totals = np.zeros((cases + 1, columns))
        self._counts = np.zeros(cases + 1)

    def of(self, cases: Ints) -> Floats:
        return self._centred(cases, self._totals[cases], self._weights[cases])

    def of_learned(self, cases: Ints) -> Floats:
        """For results that went into the levels: a case's only result must not cancel itself."""
        return np.where(self._counts[cases, None] > 1, self.of(cases), 0)

    def add(self, cases: Ints, residuals: Floats, variances: Floats) -> None:
        weights, totals = _weigh(cases, residuals, variances)
        np.add.at(self._weights, cases, weights)
        np.add.at(self._totals, cases, totals)
        np.add.at(self._counts, cases, 1)

    def refit(self, cases: Ints, residuals: Floats, variances: Floats) -> Floats:
        """Starts again from these rows, and returns each one's level as the other rows tell it.

        A level that included the row itself would cancel all that a case's only result says.
        """
        self._weights[:] = self._totals[:] = self._counts[:] = 0
        self.add(cases, residuals, variances)
        weights, totals = _weigh(cases, residuals, variances)
        return self._centred(cases, self._totals[cases] - totals, self._weights[cases] - weights)

    @property
    def centre(self) -> Floats:
        """The average case's mean residual."""
        seen = self._weights > 0
        levels = self._totals / np.where(seen, self._weights, 1)
        centre: Floats = levels.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        return centre

    def _centred(self, cases: Ints, totals: Floats, weights: Floats) -> Floats:
        known = weights > 1e-9 * self._weights[cases]
        return np.where(known, totals / np.where(known, weights, 1) - self.centre, 0)


class CaseHardness(Stateful):
    """In each column, hardness either adds or multiplies, whichever fits the results better."""

    saved = ("_levels", "_multiplies", "_typical")

    def __init__(self, cases: int, columns: int) -> None:
        self._levels = CaseLevels(cases, columns)  # of the ratios, where hardness multiplies
        self._multiplies = np.zeros(columns, dtype=bool)
        self._typical = np.zeros(columns)

    def of(self, cases: Ints) -> Hardness:
        return self._hardness(self._levels.of(cases))

    def of_learned(self, cases: Ints) -> Hardness:
        return self._hardness(self._levels.of_learned(cases))

    def choose_form(self, cases: Ints, values: Floats) -> None:
        self._multiplies = scatters_by_size(values, cases)
        known = np.isfinite(values)
        self._typical = np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)

    def add(self, cases: Ints, values: Floats, expected: Floats, variances: Floats) -> None:
        """`expected` and `variances` are the average case's, at each result's parameters."""
        self._levels.add(cases, *self._residuals(values, expected, variances))

    def refit(self, cases: Ints, values: Floats, expected: Floats, variances: Floats) -> Hardness:
        """As `CaseLevels.refit`."""
        residuals = self._residuals(values, expected, variances)
        return self._hardness(self._levels.refit(cases, *residuals))

    def first_guess(self, values: Floats) -> tuple[Floats, Floats]:
        """What to expect, and its variance, before the parameters' part is known."""
        expected = np.where(self._multiplies, self._typical, 0.0) * np.ones_like(values)
        return expected, np.ones_like(values)

    def _residuals(
        self, values: Floats, expected: Floats, variances: Floats
    ) -> tuple[Floats, Floats]:
        sizes = np.where(self._multiplies, np.where(expected == 0, np.nan, expected), 1)
        with np.errstate(all="ignore"):
            return (values - expected) / sizes, variances / sizes**2

    def _hardness(self, levels: Floats) -> Hardness:
        if not self._multiplies.any():
            return Hardness(levels, np.ones_like(levels))
        factors = 1 + levels / np.where(self._multiplies, 1 + self._levels.centre, 1).clip(1e-300)
        # A case that always gives zero tells nothing, so it counts as a typical result.
        is_trivial = factors < _LEAST_FACTOR
        factors = np.where(is_trivial, 1, factors)
        shifts = np.where(self._multiplies, -self._typical * is_trivial, levels)
        return Hardness(shifts, np.where(self._multiplies, factors, 1))


def scatters_by_size(values: Floats, groups: Ints) -> Bools:
    """For each column, whether a group scatters in proportion to its mean, more than all alike."""
    groups = np.unique(groups, return_inverse=True)[1]
    found = np.zeros(values.shape[1], dtype=bool)
    for index, column in enumerate(values.T):
        own, column = groups[np.isfinite(column)], column[np.isfinite(column)]
        if (column < 0).any() and (column > 0).any():
            continue
        counts = np.bincount(own)[own]
        means = np.bincount(own, column)[own] / counts
        gaps = np.abs(column - means)[(rows := (counts > 1) & (means != 0))]
        if gaps.any():
            # The two likelihoods, under Laplace's distribution, which outliers sway little.
            sizes = np.abs(means[rows])
            found[index] = np.log(np.mean(gaps / sizes)) + np.log(sizes).mean() < np.log(
                gaps.mean()
            )
    return found


def _weigh(cases: Ints, residuals: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """A residual from a quiet cell says more about its case than one from a varied cell."""
    usable = np.isfinite(residuals) & (variances > 0) & (cases >= 0)[:, None]
    weights = np.where(usable, 1 / np.where(usable, variances, 1), 0)
    return weights, np.where(usable, residuals, 0) * weights
