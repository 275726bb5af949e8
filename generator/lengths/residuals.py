"""How log lengths depart from the trend, cell by cell: their mean and their 95% quantile."""

import numpy as np
import scipy

from generator.stateful import Stateful
from kotree import KOTree
from specs import Spec
from specs.arrays import Floats

_MISSED = 0.05
# The results that a cell needs in order to answer. New results show which of these predicts best.
_EVIDENCES = np.array([12, 50, 200, 1000, 10**9])
_ENOUGH_FOR_A_TAIL = 100
_CHUNK, _CHECKED, _REMEMBERED = 1024, 256, 3000
_SETTLED, _BETWEEN_CHECKS = 30_000, 4000
_CORRECTION_PER_MISS, _MOST_CORRECTION = 20, 1.5
# A length may come from a stranger. One that is absurd must not inflate every mean.
_LEAST_CAP, _CAP_IN_DEVIATIONS = np.log(30), 4
_LOG, _RATIO, _LONG = range(3)


class Residuals(Stateful):
    """A tree of the residuals, which gives the mean and the 95% quantile around a point.

    The quantile rests on the results above the trend, so a mode of short jobs cannot skew it.
    """

    saved = ("_tree", "_errors", "_compared", "_correction", "_tested")

    def __init__(self, spec: Spec, max_bytes: int) -> None:
        self._spec, self._max_bytes = spec, max_bytes
        self._correction = 0.0  # standard deviations added to the quantile, to make it cover
        self._tested = 0
        self._forget()

    def learn(self, unit: Floats, residuals: Floats) -> None:
        self._insert(unit, residuals, unseen=True)

    def relearn(self, unit: Floats, residuals: Floats) -> None:
        """Starts again from the results that a new trend was fitted to, which flatter it."""
        self._forget()
        self._insert(unit, residuals, unseen=False)

    def predict(self, unit: Floats, extra_variance: float = 0.0) -> tuple[Floats, Floats]:
        """The mean and the quantile, as multiples of the trend. NaN before any result."""
        tree, evidence = self._tree, int(_EVIDENCES[self._errors.argmin()])
        cells, rows = np.unique(tree.locate(unit, evidence=evidence), return_inverse=True)
        local = tree.summary(cells)
        # A tail takes more results than a mean, so a small cell keeps its own only in part.
        wide = tree.summary(cells, evidence=_ENOUGH_FOR_A_TAIL)
        variances = np.nan_to_num(wide.variance)
        long_share = local.n[:, _LONG] / np.maximum(local.n[:, _LOG], 1)
        halved = (long_share > 2 * _MISSED) & (local.n[:, _LOG] >= _ENOUGH_FOR_A_TAIL)
        centre = np.where(halved, local.mean[:, _LONG], local.mean[:, _LOG])
        variance = np.where(halved, local.variance[:, _LONG], variances[:, _LOG])
        z = scipy.special.ndtri(1 - _MISSED / np.where(halved, long_share, 1)) + self._correction
        upper = np.exp(centre + z * np.sqrt(variance + extra_variance))
        return local.mean[rows, _RATIO], upper[rows]

    def spread(self, unit: Floats) -> tuple[Floats, Floats]:
        """The local mean and variance of the residuals themselves."""
        local = self._tree.predict(unit, evidence=int(_EVIDENCES[0]))
        return local.mean[:, _LOG], local.variance[:, _LOG]

    def _forget(self) -> None:
        space, height = self._spec.space, self._spec.height
        self._tree = KOTree(
            len(space), 3, height=height, resolution=space.resolution, max_bytes=self._max_bytes
        )
        self._errors, self._compared = np.zeros(len(_EVIDENCES)), 0

    def _insert(self, unit: Floats, residuals: Floats, *, unseen: bool) -> None:
        root = self._tree.summary([self._tree.root])
        count, known = root.n[0, _LOG], root.variance[0, _LOG]
        # Once settled, an occasional check is enough to follow a change.
        due = count < _SETTLED or count % _BETWEEN_CHECKS + len(unit) >= _BETWEEN_CHECKS
        cap = _CAP_IN_DEVIATIONS * np.sqrt(np.var(residuals) if np.isnan(known) else known)
        ratios = np.exp(np.minimum(residuals, max(cap, _LEAST_CAP)))
        values = np.column_stack([residuals, ratios, np.where(residuals > 0, residuals, np.nan)])
        for start in range(0, len(unit), _CHUNK):
            rows, checked = slice(start, start + _CHUNK), slice(start, start + _CHECKED)
            if due and len(self._tree) > 1:
                self._compare_depths(unit[checked], ratios[checked])
                if unseen:
                    self._correct(unit[checked], ratios[checked])
            self._tree.learn(unit[rows], values[rows])

    def _correct(self, unit: Floats, ratios: Floats) -> None:
        self._tested = min(self._tested + len(unit), _REMEMBERED)
        excess = np.mean(ratios > self.predict(unit)[1]) - _MISSED
        step = _CORRECTION_PER_MISS * len(unit) / (self._tested + _CHECKED) * excess
        self._correction = float(np.clip(self._correction + step, -1, _MOST_CORRECTION))

    def _compare_depths(self, unit: Floats, ratios: Floats) -> None:
        self._compared = min(self._compared + len(unit), _REMEMBERED)
        cells = np.concatenate([self._tree.locate(unit, evidence=n) for n in _EVIDENCES.tolist()])
        means = self._tree.summary(cells).mean[:, _RATIO].reshape(len(_EVIDENCES), -1)
        # The gamma deviance, which is least at the true mean, whatever the scale.
        errors = (ratios / means + np.log(means)).mean(axis=1)
        self._errors += len(unit) / self._compared * (errors - self._errors)
