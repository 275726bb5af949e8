"""Which parameters move the goal, and how."""

from dataclasses import dataclass

import numpy as np

from generator.model.goal import uses_spread
from generator.views.additive import Additive, Fit, Term, evening_weights, term
from generator.views.sample import Sample
from kotree import Summary
from specs.arrays import Floats, Ints
from specs.space import Parameter

_Z_95 = 1.96
_FEWEST, _FEWEST_PER_PARAMETER = 10, 2
# A logarithm is harder to read, so it must explain this much more.
_GAIN_FOR_LOGS = 0.02


@dataclass(frozen=True, eq=False)
class Effect:
    """The goal along one parameter, averaged over the others' ranges, with a 95% band."""

    parameter: Parameter
    values: Floats
    goal: Floats
    low: Floats
    high: Floats
    share: float  # of the goal's variance
    share_interval: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Effects:
    each: list[Effect]  # the largest share first
    explained: float  # the share of the variance in results that the fit did not see
    logarithmic: bool  # whether the effects multiply
    numbers: Ints  # of the outcomes that were fitted
    goals: Floats  # and the goal of each


def fit_effects(sample: Sample) -> Effects | None:
    """None while the successes are too few, or all alike."""
    goal, space = sample.goal, sample.goal.spec.space
    usable = np.isfinite(sample.values[:, goal.scored_columns]).all(axis=1)
    usable &= sample.succeeded | goal.spec.is_penalized
    params, values, numbers = sample.params[usable], sample.values[usable], sample.numbers[usable]
    variances = np.ones_like(values)
    if uses_spread(goal.spec.goal) and (first := _model(sample, params)):
        for column in goal.scored_columns:
            variances[:, column] = first[1].fit(values[:, column]).residuals ** 2
    one_each = Summary(np.ones_like(values), values, variances, values, values)
    goals = goal.spec.goal.evaluate(goal.cell_lookup(params, one_each), len(params))
    defined = np.abs(goals) < 1e150
    goals, found = goals[defined], _model(sample, params[defined])
    if not found or not np.ptp(goals):
        return None
    terms, model = found
    fit, logarithmic = model.fit(goals), False
    # One result's squared residual is unbiased, but its logarithm is not.
    if goals.min() > 0 and not uses_spread(goal.spec.goal):
        of_logs = model.fit(np.log(goals))
        if of_logs.explained > fit.explained + _GAIN_FOR_LOGS:
            fit, logarithmic = of_logs, True
    effects = _effects(terms, fit, logarithmic)
    effects.sort(key=lambda effect: (-effect.share, space.names.index(effect.parameter.name)))
    return Effects(effects, fit.explained, logarithmic, numbers[defined], goals)


def _model(sample: Sample, params: Floats) -> tuple[list[Term], Additive] | None:
    space = sample.goal.spec.space
    if len(params) < _FEWEST + _FEWEST_PER_PARAMETER * len(space):
        return None
    unit = space.to_unit(params)
    varied = np.flatnonzero(np.ptp(unit, axis=0) > 1e-9).tolist()
    terms = [term(space.parameters[index], params[:, index], len(varied)) for index in varied]
    return (terms, Additive(terms, evening_weights(unit[:, varied]))) if terms else None


def _effects(terms: list[Term], fit: Fit, logarithmic: bool) -> list[Effect]:
    parts = list(zip(terms, fit.coefficients, fit.covariances, strict=True))
    variances = [_variance(*part) for part in parts]
    total = sum(variance for variance, _ in variances)
    scale = fit.explained / total if total else 0
    effects = []
    for (each, coefficients, covariance), (variance, error) in zip(parts, variances, strict=True):
        curve = fit.level + each.at_grid @ coefficients
        errors = np.sqrt(((each.at_grid @ covariance) * each.at_grid).sum(axis=1).clip(0))
        band = np.array([curve, curve - _Z_95 * errors, curve + _Z_95 * errors])
        middle, low, high = np.exp(band.clip(-700, 700)) if logarithmic else band
        share, margin = scale * variance, scale * _Z_95 * error
        interval = max(share - margin, 0), min(share + margin, 1)
        effects.append(Effect(each.parameter, each.grid, middle, low, high, share, interval))
    return effects


def _variance(each: Term, coefficients: Floats, covariance: Floats) -> tuple[float, float]:
    """Of a curve over its range, less what noise alone would give it, and the error of that."""
    square = each.at_grid.T @ each.at_grid / len(each.grid)
    noise, slope = square @ covariance, square @ coefficients
    size = max(float(np.abs(coefficients).max()), 1e-150)  # keeps fourth powers in range
    relative = 2 * np.trace((noise / size**2) @ (noise / size**2))
    relative += 4 * (slope / size) @ (covariance / size**2) @ (slope / size)
    variance = float(coefficients @ slope - np.trace(noise))
    return max(variance, 0), size**2 * float(np.sqrt(max(relative, 0)))
