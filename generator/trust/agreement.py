"""How far two honest runs of one job may differ."""

from itertools import combinations

import numpy as np

from generator.model.goal import Goal
from specs.arrays import Bools, Floats
from specs.spec import MEASURED, Tolerance

_KEPT, _NEAREST = 512, 32
# Gaps are allowed this many times their upper quartile: 6.5 standard deviations of normal noise.
_QUARTILES = 4
_INQUIRIES_TO_KNOW_NOISE = 20


class Agreement:
    """Each column's tolerance is the spec's, or the noise that replicas have shown if that is more.

    Noise is measured by the closest two of a job's results, which one liar cannot widen, and among
    jobs with similar values, since it often grows with them.
    """

    def __init__(self, goal: Goal) -> None:
        declared = {metric.name: metric.tolerance for metric in goal.spec.metrics}
        tolerances = [declared.get(name) or Tolerance() for name in goal.columns]
        self._absolute = np.array([tolerance.absolute for tolerance in tolerances])
        self._relative = np.array([tolerance.relative for tolerance in tolerances])
        # Times differ with the host, and a slow one is no liar.
        self._computed = ~np.isin(goal.columns, MEASURED)
        self._values = self._gaps = np.empty((0, len(goal.columns)))

    def agree(self, one: Floats, other: Floats) -> bool:
        return not self._beyond(one, other, self._noise(one)).any()

    def refutes(self, agreed: Floats, other: Floats) -> bool:
        """Whether `other` is wrong, and not just unlucky or measured on another host."""
        noise = self._noise(agreed)
        known = (noise == 0) | (len(self._gaps) >= _INQUIRIES_TO_KNOW_NOISE)
        return bool((self._beyond(agreed, other, noise) & known & self._computed).any())

    def learn(self, replicas: list[Floats]) -> None:
        pairs = np.array(list(combinations(replicas, 2)))
        gaps = np.nan_to_num(np.abs(pairs[:, 0] - pairs[:, 1]))
        values = np.nan_to_num(pairs[gaps.argmin(axis=0), 0, np.arange(gaps.shape[1])])
        self._values = np.vstack([values, self._values[: _KEPT - 1]])
        self._gaps = np.vstack([gaps.min(axis=0), self._gaps[: _KEPT - 1]])

    def _beyond(self, one: Floats, other: Floats, noise: Floats) -> Bools:
        stated = np.fmax(self._absolute, self._relative * np.fmax(np.abs(one), np.abs(other)))
        beyond: Bools = np.abs(one - other) > np.fmax(stated, noise)
        return beyond

    def _noise(self, values: Floats) -> Floats:
        if not self._gaps.any():
            return np.zeros(len(values))
        nearest = np.argsort(np.abs(self._values - values), axis=0, kind="stable")[:_NEAREST]
        gaps = np.sort(np.take_along_axis(self._gaps, nearest, axis=0), axis=0)
        noise: Floats = _QUARTILES * gaps[3 * (len(gaps) - 1) // 4]
        return noise
