"""A study's results beside its front."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from generator.model.best import Best
from generator.model.front.choosing import losses_of
from generator.model.front.geometry import Scale, unbeaten, volume
from generator.model.goal import INFEASIBLE
from generator.views.sample import Sample
from specs.arrays import Floats, Ints

_STEPS = 40


class FrontResults(NamedTuple):
    """The sampled results that keep the constraints, at full fidelity."""

    numbers: Ints  # among all outcomes
    goals: Floats  # a column for each, for the average case
    scaled: Floats  # their losses, on the front's scale

    @classmethod
    def of(cls, sample: Sample, front: Sequence[Best]) -> Self:
        goal, params = sample.goal, sample.params
        losses = goal.each_of_results(params, sample.values)
        rows = (losses < np.inf).all(axis=1) & goal.spec.space.is_full(params)
        rows &= goal.of_average(params, sample.values) < INFEASIBLE
        scale = Scale.of(losses_of(front, goal.spec))
        return cls(sample.numbers[rows], goal.signs * losses[rows], scale(losses[rows]))

    def volumes(self) -> tuple[Ints, Floats]:
        """Numbers of outcomes, and the hypervolume of the results among so many."""
        ends = np.unique(np.linspace(0, len(self.numbers), _STEPS + 1).astype(np.int64))
        front, volumes = self.scaled[:0], []
        for start, end in pairwise(ends):
            front = np.vstack([front, self.scaled[start:end].clip(0)])
            volumes.append(volume(front := front[unbeaten(front)]))
        return self.numbers[ends[1:] - 1] + 1, np.array(volumes)
