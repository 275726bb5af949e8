"""How long a job takes: a log-linear trend, a level for each case, and a tree of what is left."""

import numpy as np

from generator.model.early import EarlyResults
from generator.model.levels import CaseLevels
from generator.stateful import Stateful
from kotree import KOTree
from specs import Floats, Ints, Spec

_ENOUGH = 12
_Z_UPPER = 1.645
# The variance of a log length before any result: the guess may well be ten times too low.
_PRIOR_VARIANCE = 2.0
_RIDGE = 0.01
_BACKFITS = 3
# A length may come from a stranger. One that is absurd must not inflate every mean.
_MOST_SURPRISE = np.log(1000)
_PLAUSIBLE_FLOPS = 1e22
_LOG, _RATIO = range(2)


class LengthModel(Stateful):
    """The trend reaches where no job has come back from yet, as long jobs do last.

    It is fitted to the early results, which are the most widely spread, and then stands. The tree
    goes on learning each cell's departure from it.
    """

    saved = ("count", "_coefficients", "_levels", "_early", "_tree")

    def __init__(self, spec: Spec, max_bytes: int) -> None:
        self._spec, self._max_bytes = spec, max_bytes
        self.count = 0
        self._coefficients: Floats = np.zeros(
            self._features(np.empty((0, len(spec.space)))).shape[1]
        )
        self._levels = CaseLevels(len(spec.cases or ()), 1)
        self._early = EarlyResults(len(spec.space), 1)
        self._tree = self._new_tree()

    def learn(self, params: Floats, cases: Ints, flops: Floats) -> None:
        known = (flops > 0) & (flops < _PLAUSIBLE_FLOPS)
        params, cases, logs = params[known], cases[known], np.log(flops[known, None])
        self.count += len(logs)
        relearned = self._early.keep(params, cases, logs)
        if relearned:
            self._refit()
        params, cases, logs = params[relearned:], cases[relearned:], logs[relearned:]
        if not len(logs):
            return
        residuals = logs - self._trend(params)
        self._insert(params, residuals - self._levels.of(cases))
        if self._spec.cases:
            local = self._tree.predict(self._spec.space.to_unit(params), evidence=_ENOUGH)
            self._levels.add(cases, residuals - local.mean[:, [_LOG]], np.ones_like(logs))

    def predict(self, params: Floats, cases: Ints) -> tuple[Floats, Floats]:
        """The mean length and its 95% quantile, in flops. NaN before any result."""
        cells = self._tree.locate(self._spec.space.to_unit(params))
        local = self._tree.summary(cells, evidence=_ENOUGH)
        scale = np.exp(self._trend(params) + self._levels.of(cases))[:, 0]
        mean = scale * local.mean[:, _RATIO]
        spare_results = max(self.count - len(self._coefficients), 0)
        variance = np.nan_to_num(local.variance[:, _LOG]) + _PRIOR_VARIANCE / (1 + spare_results)
        upper = scale * np.exp(local.mean[:, _LOG] + _Z_UPPER * np.sqrt(variance))
        return mean, np.maximum(upper, mean)

    def _new_tree(self) -> KOTree:
        space = self._spec.space
        height, resolution = self._spec.height, space.resolution
        return KOTree(
            len(space), 2, height=height, resolution=resolution, max_bytes=self._max_bytes
        )

    def _features(self, params: Floats) -> Floats:
        space = self._spec.space
        choices = [
            np.eye(len(parameter.choices))[params[:, index].astype(np.int64)]
            for index, parameter in enumerate(space)
            if parameter.choices
        ]
        return np.hstack(
            [np.ones((len(params), 1)), space.to_unit(params).clip(-1, 2) - 0.5, *choices]
        )

    def _trend(self, params: Floats) -> Floats:
        return self._features(params) @ self._coefficients[:, None]

    def _insert(self, params: Floats, residuals: Floats) -> None:
        values = np.hstack([residuals, np.exp(np.minimum(residuals, _MOST_SURPRISE))])
        self._tree.learn(self._spec.space.to_unit(params), values)

    def _refit(self) -> None:
        params, cases, logs = self._early.points, self._early.cases, self._early.values
        features = self._features(params)
        penalty = np.diag([0.0] + [_RIDGE] * (features.shape[1] - 1))
        normal = features.T @ features + penalty
        levels = np.zeros_like(logs)
        for _ in range(_BACKFITS if self._spec.cases else 1):
            self._coefficients[:] = np.linalg.solve(normal, features.T @ (logs - levels)[:, 0])
            residuals = logs - features @ self._coefficients[:, None]
            levels = self._levels.refit(cases, residuals, np.ones_like(logs))
        self._tree = self._new_tree()
        self._insert(params, residuals - levels)
