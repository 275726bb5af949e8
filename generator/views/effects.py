"""Which parameters move the goal, and how."""

from dataclasses import dataclass

import numpy as np

from generator.model.surrogate.reservoir import Observations
from generator.model.surrogate.sensitivity import Interval, Sensitivity
from generator.model.surrogate.surrogate import Surrogate
from generator.views.sample import Sample
from specs.arrays import Floats, Ints
from specs.space import Parameter, Space
from specs.spec import NO_CASE

MOST_SHOWN = 40
_GRID, _MOST_WORDS, _LINES = 33, 30, 4


@dataclass(frozen=True, eq=False)
class Effect:
    """The goal along one parameter, averaged over the others' ranges, with a 95% band."""

    parameter: Parameter
    values: Floats
    goal: Floats
    low: Floats
    high: Floats
    share: float  # of the goal's variance, alone or with others
    share_interval: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Pair:
    """The goal along one parameter, at a few values of another."""

    along: Effect
    other: Parameter
    other_values: Floats
    goal: Floats  # [the other's values, those of `along`]
    share: float  # of the variance, that the two cause only together
    share_interval: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Effects:
    each: list[Effect]  # of the leading parameters, the largest share first; none if unclear
    varied: int  # how many parameters had more than one value
    pair: Pair | None
    explained: float  # the share of the variance in results that the fit did not see
    numbers: Ints  # of the outcomes that were fitted
    goals: Floats  # and the goal of each, for the average case


def fit_effects(sample: Sample) -> Effects | None:
    """None while the successes are too few, or all alike."""
    space, no_losses = sample.goal.spec.space, np.full(len(sample), np.inf)
    results = sample.numbers, sample.params, sample.cases, sample.measured, ~sample.succeeded
    surrogate = Surrogate(sample.goal, Observations(*results, no_losses))
    surface = surrogate.goal_surface()
    if not surface or (np.isnan(surface.explained) and not surface.is_informative):
        return None
    goals = surrogate.goals(sample.values, np.full(len(sample), NO_CASE))
    if not (fitted := np.isfinite(goals)).any():
        return None
    grids = [_grid(*each) for each in zip(space, sample.params[fitted].T, strict=True)]
    varied = [index for index, grid in enumerate(grids) if len(grid) > 1]
    each, pair = {}, None
    if surface.is_informative:
        sensitivity = Sensitivity(surrogate, surface)
        shares = sensitivity.total_effects()
        ranked = sorted(varied, key=lambda index: -shares.value[index])[:MOST_SHOWN]
        for index in ranked:
            curve = sensitivity.means([index], grids[index][:, None])
            share = _share(Interval(*(part[index] for part in shares)))
            each[index] = Effect(space.parameters[index], grids[index], *curve, *share)
        pair = _pair(sensitivity, each) if len(each) > 1 else None
    numbers = sample.numbers[fitted]
    return Effects([*each.values()], len(varied), pair, surface.explained, numbers, goals[fitted])


def _grid(parameter: Parameter, tried: Floats) -> Floats:
    """The values to show: a choice's commonest, or else some over the range that was tried."""
    values, counts = np.unique(tried, return_counts=True)
    if parameter.kind == "choice":
        return np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_WORDS]])
    space = Space([parameter])
    ends = space.to_unit(values[[0, -1], None])
    return np.unique(space.from_unit(np.linspace(ends[0], ends[1], _GRID)))


def _pair(sensitivity: Sensitivity, effects: dict[int, Effect]) -> Pair:
    indices, share = sensitivity.strongest_pair([*effects])
    first, second = sorted(indices, key=lambda index: -len(effects[index].values))
    along, other = effects[first], effects[second]
    lines = other.values
    if len(lines) > _LINES:
        # A choice's words have no order, so those are taken from the best to the worst.
        order = np.argsort(other.goal if other.parameter.kind == "choice" else lines)
        lines = lines[order[np.linspace(0, len(lines) - 1, _LINES).round().astype(np.int64)]]
    values = np.column_stack([each.ravel() for each in np.meshgrid(along.values, lines)])
    goal = sensitivity.means([first, second], values).value.reshape(len(lines), -1)
    return Pair(along, other.parameter, lines, goal, *_share(share))


def _share(share: Interval) -> tuple[float, tuple[float, float]]:
    return float(share.value), (float(share.low), float(share.high))
