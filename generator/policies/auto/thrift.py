"""Leaning toward short jobs, as far as the goal does not mind."""

import numpy as np

from generator.policies.auto.frame import Frame
from generator.policies.base import Knowledge
from specs.arrays import Floats
from specs.spec import NO_CASE

_THRIFT, _MOST_DEVIATIONS = 1.0, 0.8


def toward_short_jobs(frame: Frame, knowledge: Knowledge) -> Floats:
    """The shift that weights a Gaussian by 1 / length.

    It shrinks with the square of the cloud, so it moves a parameter that the goal leaves free, and
    not one that the goal has pinned down.
    """
    params = knowledge.spec.space.from_unit(frame.centre + np.vstack([frame.axes, -frame.axes]))
    lengths = knowledge.sizer.lengths(params, np.full(len(params), NO_CASE))[0]
    ahead, behind = np.log(lengths).reshape(2, -1)
    steps = np.clip(_THRIFT * (behind - ahead) / 2, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    shift: Floats = steps @ frame.axes
    return shift
