"""Leaning toward jobs that are short and that do not crash, without closing any region."""

import numpy as np

from generator.model.model import Model
from generator.policies.auto.frame import Frame
from specs.arrays import Floats

_TRIES = 4
_SHORT_JOB_WEIGHT, _MOST_DEVIATIONS = 1.0, 0.8
_STEEP = 0.3  # a shift of so many deviations shows that lengths differ enough to choose by


def anywhere(model: Model, count: int, rng: np.random.Generator) -> Floats:
    """Points from the whole space, more often where a result is likely and cheap."""
    if not count or not (model.evidence.failures or model.sizer.evidence):
        return model.ranges.uniform(count, rng)
    tries = model.ranges.uniform(count * _TRIES, rng).reshape(count, _TRIES, -1)
    return one_of_each(model, tries, rng)


def one_of_each(model: Model, tries: Floats, rng: np.random.Generator) -> Floats:
    """Draws one of each job's tries, by its cell's success rate over its length."""
    if tries.shape[1] == 1:
        return tries[:, 0]
    points = tries.reshape(-1, tries.shape[2])
    lengths = model.lengths(model.spec.space.from_unit(points))[0]
    worth = np.log(1.01 - model.evidence.failure_rate(points)) - _SHORT_JOB_WEIGHT * np.log(lengths)
    keys = (worth + rng.gumbel(size=len(worth))).reshape(tries.shape[:2])
    chosen: Floats = tries[np.arange(len(tries)), keys.argmax(axis=1)]
    return chosen


def toward_short_jobs(frame: Frame, model: Model) -> tuple[Floats, int]:
    """The shift that weights a Gaussian by 1 / length, and how many tries each job should get.

    It shrinks with the square of the cloud, so it moves a parameter that the goal leaves free, and
    not one that the goal has pinned down.
    """
    params = model.spec.space.from_unit(frame.centre + np.vstack([frame.axes, -frame.axes]))
    lengths = model.lengths(params)[0]
    ahead, behind = np.log(lengths).reshape(2, -1)
    steps = np.clip(_SHORT_JOB_WEIGHT * (behind - ahead) / 2, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    shift: Floats = steps @ frame.axes
    return shift, _TRIES if model.evidence.failures or np.abs(steps).max() > _STEEP else 1
