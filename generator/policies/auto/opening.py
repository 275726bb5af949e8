"""The jobs that go out before there are results to go by."""

import numpy as np

from generator.model.model import Model
from generator.policies.auto.discrete import Discrete
from specs.arrays import Floats, Ints

FIRST_STEP = 0.3  # of a range
_JOBS_PER_DIMENSION_TO_FILL = 40  # the draws reach the faces of the cube by then


def opening(model: Model, discrete: Discrete, ids: Ints, rng: np.random.Generator) -> Floats:
    """The default or the centre, a step each way along each side, and then ever wider draws."""
    space, size = model.spec.space, len(model.spec.space)
    start = space.to_unit(space.resting[None])[0]
    points = model.ranges.uniform(len(ids), rng)
    if model.goal.illegality(model.spec.settings(start[None]))[0]:
        return points
    reach = (ids[:, None] / (_JOBS_PER_DIMENSION_TO_FILL * size)) ** 0.25
    # Where a job has failed, the start is no sign of where the good settings are.
    reach += bool(model.evidence.failures)
    points = start + np.clip(reach, 2 * discrete.resolution, 1) * (points - start)
    # Two jobs on different cases do not show what one step changes.
    if len(rows := np.flatnonzero(ids <= 2 * size * (not model.spec.cases))):
        ahead = np.where(start > 0.5, -FIRST_STEP, FIRST_STEP)
        # Near an end of the range, the second step goes further the same way.
        behind = np.where(np.abs(start - 0.5) > 0.35, 2 * ahead, -ahead)
        steps = np.vstack([0 * start, np.diag(ahead), np.diag(behind)])
        points[rows] = (start + steps[ids[rows]]).clip(0, 1)
    return np.where(ids[:, None] > 0, discrete.redrawn(points, 1, rng), points)
