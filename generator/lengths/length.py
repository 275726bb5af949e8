"""How long a job takes: a trend, levels for cases and builds, and a tree of what is left."""

import numpy as np
import scipy

from generator.lengths.builds import BuildLevels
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
_BACKFITS, _SLOW_BACKFITS = 3, 8
_EARLY_END, _COMMON, _SKEW = 1.5, 0.02, 0.2
_SCORING_STEPS, _LONGEST_STEP = 3, 1.2
PLAUSIBLE_FLOPS = 1e22
# With fewer results for each slope, the trend may have bent to meet an absurd one.
_RESULTS_TO_JUDGE = 5


class LengthModel(Stateful):
    """Predicts log lengths as a trend, plus levels for cases and builds, plus a local residual.

    Long jobs come back last, so the trend must reach places that have no result yet. It is fitted
    to the early results, which are the most widely spread, and is then fixed. The tree goes on
    learning each cell's departure from it. Lengths are those of the average build.
    """

    saved = ("count", "_trend", "_levels", "_builds", "_early", "_residuals")

    def __init__(self, spec: Spec, max_bytes: int) -> None:
        self._spec = spec
        self.count = 0
        self._trend = Trend(spec.space)
        self._levels = CaseLevels(len(spec.cases or ()), 1)
        self._builds = BuildLevels()
        self._early = EarlyResults(len(spec.space), 4, _EARLY_RESULTS)
        self._residuals = Residuals(spec, max_bytes)

    def learn(
        self, params: Floats, cases: Ints, flops: Floats, stopped: Bools, builds: Ints, hosts: Ints
    ) -> Bools:
        """The length of a job that was `stopped` is a lower bound. Says which are believed."""
        believed = (flops > 0) & (flops < PLAUSIBLE_FLOPS)
        rows = np.flatnonzero(believed)
        params, cases = params[rows], cases[rows]
        values = np.column_stack([np.log(flops[rows]), stopped[rows], builds[rows], hosts[rows]])
        self.count += len(rows)
        if relearned := self._early.keep(params, cases, values):
            believed[rows[:relearned]] = self._refit()[-relearned:]
        if relearned < len(rows):
            rest = slice(relearned, None)
            believed[rows[rest]] = self._add(params[rest], cases[rest], values[rest])
        return believed

    def build_levels(self, builds: Ints) -> Floats:
        """The logarithm of how many times longer each takes. 0 for one that has no result."""
        if len(self._builds.ids) < 2:
            return np.zeros(len(builds))
        return self._builds.of(builds)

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

    def _add(self, params: Floats, cases: Ints, values: Floats) -> Bools:
        logs, stopped, builds, _ = _columns(values)
        unit = self._spec.space.to_unit(params)
        residuals = logs - self._trend(params) - self._level(cases)
        mean, variance = self._residuals.spread(unit)
        believed = self._learn_builds(values, residuals - np.nan_to_num(mean))
        residuals -= self.build_levels(builds)
        if stopped.any():
            variance = np.nan_to_num(variance[stopped]) + self._doubt
            residuals[stopped] = _mean_above(residuals[stopped], mean[stopped], variance)
        unit, cases, residuals = unit[believed], cases[believed], residuals[believed]
        if len(residuals):
            self._residuals.learn(unit, residuals)
            if self._spec.cases:
                own = residuals + self._level(cases) - self._residuals.spread(unit)[0]
                self._levels.add(cases, own[:, None], np.ones((len(own), 1)))
        return believed

    def _learn_builds(self, values: Floats, residuals: Floats) -> Bools:
        """Only finished jobs tell a build's level. Says which results are believed."""
        _, stopped, builds, hosts = _columns(values)
        believed, done = stopped.copy(), ~stopped
        believed[done] = self._builds.learn(builds[done], hosts[done], residuals[done])
        return believed

    def _refit(self) -> Bools:
        """Learns all the early results again. Says which are believed."""
        params, cases, values = self._early.points, self._early.cases, self._early.values
        logs, stopped, _, _ = _columns(values)
        self._builds.forget()
        judged = self._learn_builds(values, logs)
        # Against the trend, a host stands out that the spread of all lengths had hidden.
        for _ in range(2 if len(logs) >= _RESULTS_TO_JUDGE * self._trend.slope_count else 1):
            believed = judged
            residuals = self._backfit(params[believed], cases[believed], values[believed])
            left, done = logs - self._trend(params) - self._level(cases), believed & ~stopped
            self._builds.forget()
            judged = self._learn_builds(values, left - (left[done].mean() if done.any() else 0))
            if (judged == believed).all():
                break
        self._residuals.relearn(self._spec.space.to_unit(params[believed]), residuals)
        return believed

    def _backfit(self, params: Floats, cases: Ints, values: Floats) -> Floats:
        """In turns: the trend, the levels, and how long the stopped jobs would have run.

        Returns the residuals.
        """
        seen, stopped, builds, _ = _columns(values)
        groups = np.unique(builds, return_inverse=True)[1]
        is_mixed = len(self._builds.ids) > 1
        logs, levels, own = seen.copy(), np.zeros(len(seen)), np.zeros(len(seen))
        has_levels = bool(self._spec.cases) or is_mixed
        turns = _SLOW_BACKFITS if stopped.any() or is_mixed else _BACKFITS if has_levels else 1
        if is_mixed:
            own = _centred_means(self.build_levels(builds), groups, ~stopped)
        for turn in range(turns, 0, -1):
            # Curves would bend to meet the lower bounds, so slopes alone carry the trend past them.
            self._trend.fit(params, logs - levels - own, curved=turn <= (2 if has_levels else 1))
            trend = self._trend(params)
            left = (logs - trend - own)[:, None]
            levels = self._levels.refit(cases, left, np.ones_like(left))[:, 0]
            if is_mixed:
                own = _centred_means(logs - trend - levels, groups, ~stopped)
            fitted = trend + levels + own
            finished = (logs - fitted)[~stopped]
            variance = (finished @ finished + _PRIOR_VARIANCE) / (len(finished) + 1)
            logs[stopped] = _mean_above(seen[stopped], fitted[stopped], variance)
        return self._aim_at_the_mean(params, logs - levels - own)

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


def _columns(values: Floats) -> tuple[Floats, Bools, Ints, Ints]:
    """The log lengths, whether each job was stopped, the builds and the hosts."""
    builds, hosts = values[:, 2:].T.astype(np.int64)
    return values[:, 0], values[:, 1] > 0, builds, hosts


def _centred_means(values: Floats, groups: Ints, counted: Bools) -> Floats:
    """For each row, how far its group's mean is from the mean of all."""
    totals = np.bincount(groups, np.where(counted, values - values[counted].mean(), 0))
    means: Floats = totals / np.maximum(np.bincount(groups, counted), 1)
    return means[groups]


def _mean_above(bounds: Floats, means: Floats, variances: Floats | float) -> Floats:
    """The mean of a normal variable that is known to lie above its bound."""
    scale = np.sqrt(2 * variances)
    above: Floats = means + scale / np.sqrt(np.pi) / scipy.special.erfcx((bounds - means) / scale)
    return above
