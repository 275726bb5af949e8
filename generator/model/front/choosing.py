"""Choosing from a front: its knee, a few points that stand for it, and those that meet a wish."""

from collections.abc import Sequence

import numpy as np

from generator.forecasts.bound import Forecasts
from generator.model.best import Best
from generator.model.front.geometry import Scale, knee
from specs import InputError, Spec
from specs.arrays import Floats
from specs.conditions import Condition
from specs.expression import Reference
from specs.spec import NO_CASE


def losses_of(points: Sequence[Best], spec: Spec) -> Floats:
    """[points, goals], lower being better."""
    signs = [-1.0 if goal.maximize else 1.0 for goal in spec.goals]
    return np.array([point.goals for point in points]) * signs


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
    """A metric stands for its mean at each point."""
    for reference in condition.references:
        if spec.is_metric(reference.name) and reference.name not in points[0].metrics:
            known = ", ".join(points[0].metrics)
            raise InputError(f"the condition can only use these metrics: {known}")

    def mean(reference: Reference) -> Floats:
        return np.array([point.metrics[reference.name] for point in points], dtype=np.float64)

    params = np.array([spec.space.row(point.params) for point in points])
    lookup = Forecasts(spec, {}).spec.lookup(params, np.full(len(points), NO_CASE), mean)
    return [points[row] for row in np.flatnonzero(condition.holds(lookup, len(points)))]
