"""How far each case lies above or below the others, whatever the parameters."""

import numpy as np

from generator.stateful import Stateful
from specs.arrays import Floats, Ints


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
        others: Floats = 1 - 1 / np.maximum(self._counts[cases], 1) ** 2
        return self.of(cases) * others[:, None]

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

    def _centred(self, cases: Ints, totals: Floats, weights: Floats) -> Floats:
        seen = self._weights > 0
        levels = self._totals / np.where(seen, self._weights, 1)
        centre = levels.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        known = weights > 1e-9 * self._weights[cases]
        return np.where(known, totals / np.where(known, weights, 1) - centre, 0)


def _weigh(cases: Ints, residuals: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """A residual from a quiet cell says more about its case than one from a varied cell."""
    usable = np.isfinite(residuals) & (variances > 0) & (cases >= 0)[:, None]
    weights = np.where(usable, 1 / np.where(usable, variances, 1), 0)
    return weights, np.where(usable, residuals, 0) * weights
