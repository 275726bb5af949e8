"""How long a job takes: a trend, a level for each case, and a tree of what is left."""

import numpy as np
import scipy

from generator.lengths.residuals import Residuals
from generator.lengths.trend import Trend
from generator.model.evidence import EarlyResults
from generator.model.levels import CaseLevels
from generator.stateful import Stateful
from specs import Spec
from specs.arrays import Bools, Floats, Ints

_EARLY_RESULTS = 16_384
# The variance of a log length before any result: the guess may well be ten times too low.
_PRIOR_VARIANCE = 2.0
_BACKFITS, _CENSORED_BACKFITS = 3, 8
_EARLY_END, _COMMON, _SKEW = 1.5, 0.02, 0.2
_SCORING_STEPS, _LONGEST_STEP = 3, 1.2
_PLAUSIBLE_FLOPS = 1e22


class LengthModel(Stateful):
    """The trend reaches where no job has come back from yet, as long jobs do last.

    It is fitted to the early results, which are the most widely spread, and then stands. The tree
    goes on learning each cell's departure from it.
    """

    saved = ("count", "_trend", "_levels", "_early", "_residuals")

    def __init__(self, spec: Spec, max_bytes: int) -> None:
        self._spec = spec
        self.count = 0
        self._trend = Trend(spec.space)
        self._levels = CaseLevels(len(spec.cases or ()), 1)
        self._early = EarlyResults(len(spec.space), 2, _EARLY_RESULTS)
        self._residuals = Residuals(spec, max_bytes)

    def learn(self, params: Floats, cases: Ints, flops: Floats, stopped: Bools) -> None:
        """The length of a job that was `stopped` is a lower bound."""
        known = (flops > 0) & (flops < _PLAUSIBLE_FLOPS)
        params, cases, stopped = params[known], cases[known], stopped[known]
        logs = np.log(flops[known])
        self.count += len(logs)
        if relearned := self._early.keep(params, cases, np.column_stack([logs, stopped])):
            self._refit()
        if relearned < len(logs):
            rest = slice(relearned, None)
            self._add(params[rest], cases[rest], logs[rest], stopped[rest])

    def predict(self, params: Floats, cases: Ints) -> tuple[Floats, Floats]:
        """The mean length and its 95% quantile, in flops. NaN before any result."""
        if not self.count:
            return np.full(len(params), np.nan), np.full(len(params), np.nan)
        mean, upper = self._residuals.predict(self._spec.space.to_unit(params), self._doubt)
        scale = np.exp(self._trend(params) + self._level(cases))
        return scale * mean, scale * np.maximum(upper, mean)

    @property
    def _doubt(self) -> float:
        """The variance that stands for what the first few results cannot show."""
        return _PRIOR_VARIANCE / (1 + max(self.count - self._trend.slope_count, 0))

    def _level(self, cases: Ints) -> Floats | float:
        return self._levels.of(cases)[:, 0] if self._spec.cases else 0.0

    def _add(self, params: Floats, cases: Ints, logs: Floats, stopped: Bools) -> None:
        unit, level = self._spec.space.to_unit(params), self._level(cases)
        residuals = logs - self._trend(params) - level
        if stopped.any():
            mean, variance = self._residuals.spread(unit[stopped])
            variance = np.nan_to_num(variance) + self._doubt
            residuals[stopped] = _mean_above(residuals[stopped], mean, variance)
        self._residuals.learn(unit, residuals)
        if self._spec.cases:
            own = residuals + level - self._residuals.spread(unit)[0]
            self._levels.add(cases, own[:, None], np.ones((len(own), 1)))

    def _refit(self) -> None:
        """In turns: the trend, the cases' levels, and how long the stopped jobs would have run."""
        params, cases = self._early.points, self._early.cases
        seen, stopped = self._early.values[:, 0], self._early.values[:, 1] > 0
        logs, levels = seen.copy(), np.zeros(len(seen))
        turns = _CENSORED_BACKFITS if stopped.any() else _BACKFITS if self._spec.cases else 1
        for turn in range(turns, 0, -1):
            # Curves would bend to meet the lower bounds, so slopes alone carry the trend past them.
            self._trend.fit(params, logs - levels, curved=turn <= (2 if self._spec.cases else 1))
            trend = self._trend(params)
            left = (logs - trend)[:, None]
            levels = self._levels.refit(cases, left, np.ones_like(left))[:, 0]
            fitted = trend + levels
            finished = (logs - fitted)[~stopped]
            variance = (finished @ finished + _PRIOR_VARIANCE) / (len(finished) + 1)
            logs[stopped] = _mean_above(seen[stopped], fitted[stopped], variance)
        residuals = self._aim_at_the_mean(params, logs - levels)
        self._residuals.relearn(self._spec.space.to_unit(params), residuals)

    def _aim_at_the_mean(self, params: Floats, logs: Floats) -> Floats:
        """Jobs that end early sway a mean of logarithms far more than they do the mean itself.

        Where they are common, Fisher scoring moves the trend there. Returns the residuals.
        """
        residuals = logs - self._trend(params)
        skewed = np.mean(residuals**3) < -_SKEW * np.mean(residuals**2) ** 1.5
        if not skewed or np.mean(residuals < -_EARLY_END) < _COMMON:
            return residuals
        for _ in range(_SCORING_STEPS):
            steps = np.expm1(np.minimum(residuals, _LONGEST_STEP))
            self._trend.fit(params, logs - residuals + steps, curved=True)
            residuals = logs - self._trend(params)
        return residuals


def _mean_above(bounds: Floats, means: Floats, variances: Floats | float) -> Floats:
    """The mean of a normal variable that is known to lie above its bound."""
    scale = np.sqrt(2 * variances)
    above: Floats = means + scale / np.sqrt(np.pi) / scipy.special.erfcx((bounds - means) / scale)
    return above
