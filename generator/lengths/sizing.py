"""Each job's estimate, upper length, bound and deadline, from `@predict` or from CPU time."""

import math

import numpy as np

from generator.batches import Outcomes
from generator.lengths.length import LengthModel
from generator.model.evidence import Evidence
from generator.model.goal import Goal
from generator.model.model import Results, Sizer
from specs import Spec
from specs.arrays import Floats, Ints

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
    saved = ("_model", "_speed")

    def __init__(self, goal: Goal, evidence: Evidence, max_bytes: int) -> None:
        self._spec, self._goal, self._evidence = goal.spec, goal, evidence
        self._model = LengthModel(goal.spec, max_bytes)
        self._speed = goal.spec.reference_speed
        predict = goal.spec.predict
        references = predict.expression.references if predict else []
        statistics = {r.statistic or "exp" for r in references if goal.spec.is_metric(r.name)}
        # A formula of means gives every single result a length, from which the model can learn.
        self._reported = predict if statistics == {"exp"} else None
        self._formula = None if self._reported else predict

    @property
    def evidence(self) -> float:
        predict = self._spec.predict
        needs_none = predict and not self._spec.uses_metrics(predict.expression)
        return math.inf if needs_none else self._model.count

    @property
    def flops_per_second(self) -> float:
        return self._speed

    def learn(self, results: Results, outcomes: Outcomes) -> None:
        at_least_flops = outcomes.at_least_flops
        params, cases = results.params, results.cases
        flops = results.costs * self._spec.reference_speed
        if self._reported:
            lookup = self._goal.result_lookup(params, cases, results.values)
            flops = self._spec.flops(self._reported, lookup, len(params))
        if (timed := (flops > 0) & (outcomes.elapsed > 0)).any():
            speed = np.median(flops[timed] / outcomes.elapsed[timed])
            self._speed *= float(speed / self._speed) ** min(timed.sum() / 20, 1)
        stopped = at_least_flops > 0
        self._model.learn(params, cases, np.where(stopped, at_least_flops, flops), stopped)

    def lengths(self, params: Floats, cases: Ints) -> tuple[Floats, Floats]:
        expected, upper = self._model.predict(params, cases)
        if self._formula:
            lookup = self._spec.lookup(params, cases)
            if self._spec.uses_metrics(self._formula.expression):
                summary = self._evidence.for_cases(params, cases)
                lookup = self._goal.cell_lookup(params, summary, cases)
            given = self._spec.flops(self._formula, lookup, len(params))
            usable = np.isfinite(given) & (given > 0)
            expected = np.where(usable, given, expected)
            upper = np.where(usable, np.fmax(_FORMULA_ERROR * given, upper), upper)
        if (unknown := np.isnan(expected)).any():
            expected[unknown] = self._guess(params[unknown], cases[unknown])
            upper[unknown] = _GUESS_ERROR * expected[unknown]
        return expected.clip(_MIN_FLOPS, _MAX_FLOPS), upper.clip(_MIN_FLOPS, _MAX_FLOPS)

    def limits(self, upper: Floats) -> tuple[Floats, Floats]:
        coldness = _RESULTS_TO_HALVE / (_RESULTS_TO_HALVE + self._model.count)
        margin = _MARGIN + (_COLD_MARGIN - _MARGIN) * coldness
        bounds = np.maximum(margin * upper, _MIN_BOUND_SECONDS * self._spec.reference_speed)
        seconds = _DEADLINE_SLACK_SECONDS + _DEADLINE_FACTOR * upper / self._spec.reference_speed
        return bounds, np.ceil(np.minimum(seconds, _MAX_DEADLINE_SECONDS))

    def _guess(self, params: Floats, cases: Ints) -> Floats:
        spec = self._spec
        default = _DEFAULT_GUESS_SECONDS * spec.reference_speed
        if not spec.initial_length:
            return np.full(len(params), default)
        guess = spec.flops(spec.initial_length, spec.lookup(params, cases), len(params))
        return np.where(np.isfinite(guess) & (guess > 0), guess, default)
