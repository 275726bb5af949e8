"""Choosing from a front: its knee, a few points that stand for it, and those that meet a wish."""

from collections.abc import Sequence

import numpy as np

from generator.forecasts.bound import Forecasts
from generator.model.best import Best, NoBestError
from generator.model.front.geometry import Scale, knee, unbeaten
from specs import InputError, Spec
from specs.arrays import Floats
from specs.conditions import Condition
from specs.expression import Reference
from specs.spec import NO_CASE


def losses_of(points: Sequence[Best], spec: Spec) -> Floats:
    """[points, goals], lower being better."""
    return np.multiply([point.goals for point in points], spec.goal_signs)


def overview(points: Sequence[Best], spec: Spec, most: int) -> list[Best]:
    """The knee, the best in each goal, and then each time the point furthest from all those."""
    losses = losses_of(points, spec)
    scaled = Scale.of(losses)(losses).clip(0, 1)
    rows = list(dict.fromkeys([knee(losses), *losses.argmin(axis=0).tolist()]))[:most]
    gaps = np.min([np.linalg.norm(scaled - scaled[row], axis=1) for row in rows], axis=0)
    while len(rows) < min(most, len(points)):
        gaps[rows] = -1
        rows.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(scaled - scaled[rows[-1]], axis=1))
    return [points[row] for row in rows]


def meeting(points: Sequence[Best], spec: Spec, condition: Condition) -> list[Best]:
    """A metric stands for its mean at each point. Raises `NoBestError` if none meets it."""
    for reference in condition.references:
        is_mean = reference.statistic in (None, "exp") and reference.name in points[0].metrics
        if not is_mean and (reference.formula or spec.is_metric(reference.name)):
            known = ", ".join(points[0].metrics)
            raise InputError(f"of results, the condition can only use the means of {known}")

    def mean(reference: Reference) -> Floats:
        return np.array([point.metrics[reference.name] for point in points], dtype=np.float64)

    params = np.array([spec.space.row(point.params) for point in points])
    lookup = Forecasts(spec, {}).spec.lookup(params, np.full(len(points), NO_CASE), mean)
    if not len(rows := np.flatnonzero(condition.holds(lookup, len(points)))):
        raise NoBestError(f"none of the front's {len(points):,} points has {condition.text}")
    return [points[row] for row in rows.tolist()]


def chosen(points: Sequence[Best], spec: Spec, condition: Condition) -> Best:
    """The best in the goal that the condition leaves free. If it leaves several, their knee."""
    named = {reference.name for reference in condition.references}
    is_free = [named.isdisjoint(r.name for r in goal.references) for goal in spec.goal_formulas]
    losses = losses_of(points, spec)[:, is_free if any(is_free) else slice(None)]
    if losses.shape[1] == 1:
        return points[int(losses.argmin())]
    rows = unbeaten(losses)
    return points[int(rows[knee(losses[rows])])]
