"""Leaning toward jobs that are short and that do not crash, without closing any region."""

import numpy as np

from generator.model.model import Model
from generator.policies.auto.frame import Frame
from specs.arrays import Floats

TRIES = 4
_SHORT_JOB_WEIGHT, _MOST_DEVIATIONS = 1.0, 0.8


def anywhere(model: Model, count: int, rng: np.random.Generator) -> Floats:
    """Points from the whole space, more often where a result is likely and cheap."""
    if not count or not (model.evidence.failures or model.sizer.evidence):
        return model.ranges.uniform(count, rng)
    points = model.ranges.uniform(count * TRIES, rng)
    lengths = model.lengths(model.spec.space.from_unit(points))[0]
    worth = _log_success(model, points) - _SHORT_JOB_WEIGHT * np.log(lengths)
    return _one_of_each(points.reshape(count, TRIES, -1), worth, rng)


def safest(model: Model, tries: Floats, rng: np.random.Generator) -> Floats:
    """One of each job's tries, drawn by their cells' success rates."""
    if tries.shape[1] == 1:
        return tries[:, 0]
    return _one_of_each(tries, _log_success(model, tries.reshape(-1, tries.shape[2])), rng)


def toward_short_jobs(frame: Frame, model: Model) -> Floats:
    """The shift that weights a Gaussian by 1 / length.

    It shrinks with the square of the cloud, so it moves a parameter that the goal leaves free, and
    not one that the goal has pinned down.
    """
    params = model.spec.space.from_unit(frame.centre + np.vstack([frame.axes, -frame.axes]))
    lengths = model.lengths(params)[0]
    ahead, behind = np.log(lengths).reshape(2, -1)
    steps = np.clip(_SHORT_JOB_WEIGHT * (behind - ahead) / 2, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    shift: Floats = steps @ frame.axes
    return shift


def _log_success(model: Model, points: Floats) -> Floats:
    return np.log(1.01 - model.evidence.failure_rate(points))


def _one_of_each(tries: Floats, worth: Floats, rng: np.random.Generator) -> Floats:
    keys = (worth + rng.gumbel(size=len(worth))).reshape(tries.shape[:2])
    chosen: Floats = tries[np.arange(len(tries)), keys.argmax(axis=1)]
    return chosen
