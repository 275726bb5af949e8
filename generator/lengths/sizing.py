"""Each job's estimate, upper length, bound and deadline, from `@predict` or from results."""

import math
from typing import NamedTuple

import numpy as np

from generator.batches import Outcomes, State
from generator.lengths.builds import NO_BUILD, BuildLevels
from generator.lengths.devices import Devices, Timings, near_median
from generator.lengths.length import PLAUSIBLE_FLOPS, LengthModel
from generator.model.evidence import Evidence
from generator.model.goal import Goal
from generator.model.model import Results, Sizer
from specs import Spec
from specs.arrays import Bools, Floats, Ints
from specs.spec import MEASURED

_DEFAULT_GUESS_SECONDS = 3600
_GUESS_ERROR = 10
_FORMULA_ERROR = 2
_MARGIN, _COLD_MARGIN, _RESULTS_TO_HALVE = 15, 100, 20
# A BOINC client replaces a limit under two minutes by twelve hours, and hosts can be fast.
_MIN_BOUND_SECONDS = 600
_MIN_FLOPS, _MAX_FLOPS = 1.0, 1e24
# Hosts buffer most of a day's work. The scheduler refuses a job that a host could not finish in
# time, and a host of under half the reference speed that is on a tenth of the time is common.
_DEADLINE_SLACK_SECONDS, _DEADLINE_FACTOR, _MAX_DEADLINE_SECONDS = 2 * 86400, 24, 365 * 86400
# Each copy that is stopped too soon doubles the bounds, and so many results halve them again.
_MOST_DOUBLINGS, _RESULTS_PER_HALVING = 4, 100
# Later results come from where the search has gone, which a guess for all jobs does not describe.
_RESULTS_LIKE_THE_GUESS = 100
# As factors: how far one build may pull the length of a plain core, or the fleet's speed.
_PLAIN_REACH, _SPEED_REACH = 3, 300
_RARE = 1e-3  # a build with this share of the commonest one's latest results


class BuildSpeed(NamedTuple):
    """What a study has learned of one build."""

    factor: float  # its elapsed time x peak speed, over the job's length
    guessed_factor: float  # what that would be, if a server without results guessed its speed
    weight: float  # among the latest results


class ConstantLength(Sizer):
    """One estimate for every job, as most projects have it. BOINC's default `limit` is 24."""

    evidence = math.inf
    flops_per_second = Spec.reference_speed

    def __init__(self, flops: float, limit: float = 24, deadline: float = 7 * 86400) -> None:
        self._flops, self._limit, self._deadline = flops, limit, deadline

    def lengths(self, params: Floats, cases: Ints) -> tuple[Floats, Floats]:
        return np.full(len(params), self._flops), np.full(len(params), self._flops)

    def limits(self, upper: Floats) -> tuple[Floats, Floats]:
        return self._limit * upper, np.full(len(upper), self._deadline, dtype=np.float64)


class LearnedLength(Sizer):
    """Sizes jobs from the results so far, and from `@predict` or `@initial_length` if given.

    Lengths are in the flops of one plain core, whichever devices the results came from.
    """

    saved = ("_model", "_devices", "_over_given", "_plain_level", "_doublings")

    def __init__(self, goal: Goal, evidence: Evidence, max_bytes: int) -> None:
        spec = self._spec = goal.spec
        self._goal, self._evidence = goal, evidence
        self._model, self._devices = LengthModel(spec, max_bytes), Devices()
        # Each build's flops over those that `@predict` or `@initial_length` gave.
        self._over_given = BuildLevels()
        self._plain_level = self._doublings = 0.0
        references = spec.predict.expression.references if spec.predict else []
        metrics = [reference for reference in references if spec.is_metric(reference.name)]
        # A formula of means gives every single result a length, from which the model can learn.
        of_means = spec.predict if {r.statistic or "exp" for r in metrics} == {"exp"} else None
        # A formula of times depends on the device, so it serves only where none is named.
        times = set(MEASURED) - {metric.name for metric in spec.reported_metrics}
        self._timed = of_means if {r.name for r in metrics} <= times else None
        self._reported = None if self._timed else of_means
        self._formula = None if of_means else spec.predict

    @property
    def evidence(self) -> float:
        predict = self._spec.predict
        needs_none = predict and not self._spec.uses_metrics(predict.expression)
        return math.inf if needs_none else self._model.count

    @property
    def flops_per_second(self) -> float:
        if not len(self._devices.ids):
            return self._spec.reference_speed
        return float(1 / np.average(self._paces(), weights=self._devices.weights))

    def slowest_speed(self, *, has_plain_build: bool) -> float:
        devices, reference = self._devices, self._spec.reference_speed
        if not len(devices.ids):
            return reference
        slowest = float(1 / self._paces()[devices.weights >= _RARE * devices.weights.max()].max())
        # A GPU reports long before the first core does.
        is_awaited = has_plain_build and not devices.plain_weights.any()
        return min(slowest, reference) if is_awaited else slowest

    def builds(self) -> dict[int, BuildSpeed]:
        """Those that have finished a job, by id."""
        devices = self._devices
        columns = self._factors(devices.ids), devices.peaks / devices.guesses, devices.weights
        rows = np.column_stack(columns).tolist()
        return {id: BuildSpeed(*row) for id, row in zip(devices.ids.tolist(), rows, strict=True)}

    def learn(self, results: Results, outcomes: Outcomes) -> Floats:
        spec, params, cases = self._spec, results.params, results.cases
        succeeded = outcomes.states == State.SUCCEEDED
        flops = told = results.costs * spec.reference_speed
        if of_means := self._timed or self._reported:
            lookup = self._goal.result_lookup(params, cases, results.values)
            told = spec.flops(of_means, lookup, len(params))
        runs = Timings.of(outcomes, told if self._timed else flops, spec.reference_speed)
        at_least = self._learn_stops(results, outcomes)
        at_least[self._devices.is_too_fast(runs) & (runs.builds != NO_BUILD)] = np.nan
        stopped, builds = at_least > 0, runs.builds
        if self._reported:
            at_least, builds = at_least / self._factors(builds), np.full(len(runs), NO_BUILD)
        lengths = np.where(succeeded, told if self._reported else runs.flops, np.nan)
        lengths = np.where(stopped, at_least, lengths)
        believed = self._model.learn(params, cases, lengths, stopped, builds, runs.hosts)
        timed = succeeded & ~stopped & (runs.flops > 0) & (runs.flops < PLAUSIBLE_FLOPS)
        believed &= self._compare_with_given(results, runs, told, timed & believed)
        self._devices.learn(runs[timed & believed])
        self._plain_level = self._find_plain_level()
        costs = runs.flops / self._factors(runs.builds) / spec.reference_speed
        costs[succeeded & ~believed] = np.nan
        return np.where(runs.builds == NO_BUILD, results.costs, costs)

    def lengths(self, params: Floats, cases: Ints) -> tuple[Floats, Floats]:
        expected, upper = np.exp(self._plain_level) * np.array(self._model.predict(params, cases))
        if self._formula:
            given = self._by_formula(params, cases)
            expected = np.where(np.isnan(given), expected, given)
            upper = np.fmax(_FORMULA_ERROR * given, upper)
        if (unknown := np.isnan(expected)).any():
            expected[unknown] = self._guess(params[unknown], cases[unknown])
            upper[unknown] = _GUESS_ERROR * expected[unknown]
        return expected.clip(_MIN_FLOPS, _MAX_FLOPS), upper.clip(_MIN_FLOPS, _MAX_FLOPS)

    def limits(self, upper: Floats) -> tuple[Floats, Floats]:
        coldness = _RESULTS_TO_HALVE / (_RESULTS_TO_HALVE + self._model.count)
        margin = _MARGIN + (_COLD_MARGIN - _MARGIN) * coldness
        bounds = np.maximum(margin * upper, _MIN_BOUND_SECONDS * self._spec.reference_speed)
        seconds = _DEADLINE_SLACK_SECONDS + _DEADLINE_FACTOR * upper / self._spec.reference_speed
        return bounds * 2**self._doublings, np.ceil(np.minimum(seconds, _MAX_DEADLINE_SECONDS))

    def _find_plain_level(self) -> float:
        """The level that a plain core has in the model.

        Until one has reported, the spec's lengths are taken to be right. If it gives none, the
        devices are taken to run at their peak speeds.
        """
        model, devices, over_given = self._model, self._devices, self._over_given
        if self._reported:
            return 0.0
        if (weights := devices.plain_weights).any():
            levels = model.build_levels(devices.ids)
        elif (weights := over_given.counts).any():
            levels = model.build_levels(over_given.ids) - over_given.of(over_given.ids)
        elif (weights := devices.weights).any():
            levels = model.build_levels(devices.ids)
        else:
            return 0.0
        return float(near_median(levels, weights, _PLAIN_REACH) @ weights / weights.sum())

    def _paces(self) -> Floats:
        """Each build's seconds for one flop."""
        devices = self._devices
        logs = np.log(self._factors(devices.ids) / devices.peaks)
        return np.exp(near_median(logs, devices.weights, _SPEED_REACH))

    def _factors(self, builds: Ints) -> Floats:
        """Each build's elapsed time x peak speed, over the length that `lengths` gives."""
        if self._formula or self._reported:
            return np.exp(self._over_given.of(builds))
        return np.exp(self._model.build_levels(builds) - self._plain_level)

    def _compare_with_given(
        self, results: Results, runs: Timings, told: Floats, timed: Bools
    ) -> Bools:
        """Learns how the builds stand to the spec's lengths. Says which results are believed."""
        believed = np.ones(len(runs), dtype=bool)
        if self._formula:
            given = self._by_formula(results.params, results.cases)
        elif self._reported:
            given = told
        elif self._spec.initial_length:
            room = _RESULTS_LIKE_THE_GUESS - self._over_given.counts.sum()
            if not (timed := timed & (np.cumsum(timed) <= room)).any():
                return believed
            given = self._guess(results.params, results.cases)
        else:
            return believed
        rows = timed & (given > 0)
        excess = np.log(runs.flops[rows]) - np.log(given[rows])
        believed[rows] = self._over_given.learn(runs.builds[rows], runs.hosts[rows], excess)
        return believed

    def _learn_stops(self, results: Results, outcomes: Outcomes) -> Floats:
        """Widens the bounds if copies were stopped too soon. Gives the lower bounds to learn."""
        at_least, too_soon = outcomes.at_least_flops.copy(), outcomes.stops.copy()
        if (failed := (at_least > 0) & (outcomes.builds != NO_BUILD)).any():
            upper = self.lengths(results.params[failed], results.cases[failed])[1]
            upper *= self._factors(outcomes.builds[failed])
            # A job that used up its margin was too long, and a wider bound would only waste more.
            too_soon[failed] *= at_least[failed] < _MARGIN / 2 * upper
            # The host's word, which can hardly be more than the job was allowed.
            allowed = np.maximum(_COLD_MARGIN * upper, self.limits(upper)[0])
            at_least[failed] = np.minimum(at_least[failed], allowed)
        done = 0
        for row in [*np.flatnonzero(too_soon > 0).tolist(), len(too_soon)]:
            doublings = max(self._doublings - (row - done) / _RESULTS_PER_HALVING, 0)
            self._doublings = float(min(doublings + too_soon[row : row + 1].sum(), _MOST_DOUBLINGS))
            done = row
        return at_least

    def _by_formula(self, params: Floats, cases: Ints) -> Floats:
        """NaN where `@predict` gives no usable length."""
        assert self._formula
        lookup = self._spec.lookup(params, cases)
        if self._spec.uses_metrics(self._formula.expression):
            summary = self._evidence.for_cases(params, cases)
            lookup = self._goal.cell_lookup(params, summary, cases)
        given = self._spec.flops(self._formula, lookup, len(params))
        return np.where(np.isfinite(given) & (given > 0), given, np.nan)

    def _guess(self, params: Floats, cases: Ints) -> Floats:
        spec = self._spec
        default = _DEFAULT_GUESS_SECONDS * spec.reference_speed
        if not spec.initial_length:
            return np.full(len(params), default)
        guess = spec.flops(spec.initial_length, spec.lookup(params, cases), len(params))
        return np.where(np.isfinite(guess) & (guess > 0), guess, default)
