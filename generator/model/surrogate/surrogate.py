"""What a study's results say of any setting: its metrics, its chance of failure, and its goal."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy

from generator.batches import Prediction
from generator.model.goal import INFEASIBLE, Goal, uses_spread, with_log_of_zero
from generator.model.surrogate.reservoir import Observations
from generator.model.surrogate.surface import Surface
from kotree import Summary
from specs.arrays import Bools, Floats, Ints
from specs.spec import NO_CASE

_PROBES, _FEWEST_PROBES = 256, 32
_NEAR_AN_END = 0.2  # of the range


class Surrogate:
    """Each surface is fitted when it is first needed, and then kept."""

    def __init__(self, goal: Goal, results: Observations) -> None:
        self._goal, self.spec, self.results = goal, goal.spec, results
        self._surfaces: dict[bytes, Surface] = {}
        inside = self.spec.space.contains(results.params)
        self._tried = results.params[inside] if inside.any() else results.params

    def predict(self, params: Floats) -> Prediction:
        shape = len(params), len(self.spec.metrics)
        mean, std, known = np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, bool)
        surfaces = [self.surface(values) for values in self.results.values.T[: shape[1]]]
        for column, surface in enumerate(surfaces):
            if surface and len(params):
                mean[:, column], std[:, column], known[:, column] = surface.predict(params)
        count = surfaces[0].count if surfaces and surfaces[0] else 0
        prediction = Prediction(mean, std, np.full(len(params), count))
        prediction.known, prediction.failure_rate = known, self.failure_rate(params)
        prediction.explained = np.array([s.explained if s else np.nan for s in surfaces])
        forecasts, cases = self.spec.forecast_values, np.full(len(params), NO_CASE)
        prediction.forecasts = {name: value(params, cases) for name, value in forecasts.items()}
        return prediction

    def failure_rate(self, params: Floats) -> Floats:
        if not len(self.results) or not len(params):
            return np.full(len(params), np.nan)
        return self._failures.predict(params).mean.clip(0, 1)

    def surface(self, values: Floats) -> Surface | None:
        """Of a value for each result. None if they are all NaN."""
        rows, key = np.isfinite(values), values.tobytes()
        if rows.any() and key not in self._surfaces:
            own = self.results[rows]
            probes = self._probes(self.is_runnable)
            self._surfaces[key] = Surface(
                self.spec.space, own.params, own.cases, values[rows], probes
            )
        return self._surfaces.get(key)

    def goal_surface(self) -> Surface | None:
        goals = self.goals(self.results.values, self.results.cases)
        # The logarithm of a perfect result would dwarf all others, so it counts as the next best.
        plain = self.spec.goal.evaluate(
            self._goal.result_lookup(self.results.params, self.results.cases, self.results.values),
            len(goals),
        )
        if len(usual := goals[np.isfinite(goals) & np.isfinite(plain)]):
            goals = goals.clip(usual.min(), usual.max())
        return self.surface(goals)

    def goals(self, values: Floats, cases: Ints) -> Floats:
        """The goal of each result if it had these values, or NaN where it has none.

        In a goal with a spread, a result's squared miss stands in for the variance.
        """
        goal, results, variances = self._goal, self.results, np.ones_like(values)
        for column in goal.scored_columns if uses_spread(self.spec.goal) else ():
            if surface := self.surface(measured := results.values[:, column]):
                variances[np.isfinite(measured), column] = surface.misses() ** 2
        one_each = Summary(np.ones_like(values), values, variances, values, values)
        lookup = goal.cell_lookup(results.params, one_each, cases)
        goals = self.spec.goal.evaluate(lookup, len(results), with_log_of_zero)
        counts = goal.has_values(values)
        counts &= (np.abs(goals) < INFEASIBLE) & (~results.failed | self.spec.is_penalized)
        return np.where(counts, goals, np.nan)

    def spread_over_tried(self, unit: Floats) -> Floats:
        """Lays points of the unit cube over the ranges and the words that have been tried."""
        space, tried = self.spec.space, self._tried
        least, most = tried.min(axis=0), tried.max(axis=0)
        # A few results never reach the very ends, so an end that they come near counts as tried.
        gaps = np.abs(space.to_unit(np.array([least, most])) - [[0], [1]])
        is_near = (gaps < _NEAR_AN_END) & (least < most)
        least = np.where(is_near[0], np.minimum(least, space.low), least)
        most = np.where(is_near[1], np.maximum(most, space.high), most)
        low, high = space.to_unit(np.array([space.below(least), space.above(most)]))
        params = space.from_unit(low + unit * (high - low)).clip(least, most)
        for index, words in self._words.items():
            params[:, index] = words[(unit[:, index] * len(words)).astype(np.int64)]
        return params

    def is_runnable(self, params: Floats) -> Bools:
        """Which of these keep the constraints on parameters, and are expected to give a goal."""
        legal = self._is_legal(params)
        if self.spec.is_penalized or not self.results.failed.any():
            return legal
        # Where most jobs fail wherever they are, only a place that is worse than usual is out.
        limit = (1 + self._usual_failure_rate) / 2
        return np.asarray(legal & (self._failures.replicates(params).mean(axis=0) < limit))

    def _is_legal(self, params: Floats) -> Bools:
        return np.asarray(self._goal.illegality(params) == 0)

    def _probes(self, is_wanted: Callable[[Floats], Bools]) -> Floats:
        """Settings from all over the space, or the results' own if few of those are wanted."""
        unit = scipy.stats.qmc.Sobol(len(self.spec.space), seed=0).random(_PROBES)
        probes = self.spec.as_run(self.spread_over_tried(unit))
        probes = probes[is_wanted(probes)]
        return probes if len(probes) >= _FEWEST_PROBES else self._tried[:_PROBES]

    @cached_property
    def _words(self) -> dict[int, Floats]:
        choices = (i for i, parameter in enumerate(self.spec.space) if parameter.kind == "choice")
        return {index: np.unique(self._tried[:, index]) for index in choices}

    @cached_property
    def _failures(self) -> Surface:
        results, probes = self.results, self._probes(self._is_legal)
        failed = results.failed.astype(np.float64)
        return Surface(self.spec.space, results.params, results.cases, failed, probes)

    @cached_property
    def _usual_failure_rate(self) -> float:
        return float(self._failures.replicates(self._probes(self._is_legal)).clip(0, 1).mean())
