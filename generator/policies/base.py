"""What every policy does: propose points of the unit cube."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from generator.book import JobBook
from generator.model.best import Best
from generator.model.evidence import Evidence
from generator.model.goal import Goal
from generator.model.ranking import Ranking
from generator.model.sizing import Sizer
from generator.ranges import Ranges
from generator.stateful import Stateful
from generator.visited import Visited
from specs import Spec
from specs.arrays import Batch, Bools, Floats, Ints


@dataclass
class Clock:
    """How far the run has come. The loop sets it; a study on its own has no clock."""

    seconds: float | None = None
    share: float | None = None  # of a run that has an end


@dataclass(frozen=True)
class Knowledge:
    """What a policy may draw on. The study keeps it up to date."""

    spec: Spec
    goal: Goal
    book: JobBook
    sizer: Sizer
    evidence: Evidence
    ranking: Ranking
    ranges: Ranges
    visited: Visited
    sampler: str | None
    seed: int
    clock: Clock


@dataclass(frozen=True, eq=False)
class Results(Batch):
    """Jobs that succeeded or failed."""

    ids: Ints
    params: Floats
    losses: Floats  # infinite for a failure
    values: Floats  # the goal's columns
    cases: Ints
    costs: Floats  # seconds on the reference core, or NaN
    hosts: Ints


class Policy(Stateful, ABC):
    """Constraints, repeats and job lengths are the study's concern, so it may ask again."""

    uses_ranking: ClassVar[bool] = False
    optimistic: ClassVar[bool] = False  # whether cells are ranked by their favourable extremes
    measures_noise: ClassVar[bool] = False
    expands_ranges: ClassVar[bool] = False
    goes_stale: ClassVar[bool] = False  # whether a job that waited long is worse than a new one

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        self.dimensions = len(knowledge.spec.space)

    @property
    def takes_leaders_as_exact(self) -> bool:
        """Whether one false value among the best results would mislead it."""
        return False

    @abstractmethod
    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        """A point for each of these jobs."""

    def adopt(self, params: Floats) -> None:
        """Jobs that it did not propose, or did in an earlier life."""

    def learn(self, results: Results) -> None:
        """For a policy with a memory of its own."""

    def rescore(self) -> None:
        """A forecast has moved, so the losses that it remembers are out of date."""

    def take_over(self, earlier: Self, withdrawn: Floats) -> None:
        """After a replay, takes from the policy that made the jobs what results do not tell.

        The results at the `withdrawn` points no longer count.
        """

    def repeats(self, ids: Ints) -> Bools:
        """Which of these jobs would repeat a point on purpose."""
        return np.zeros(len(ids), dtype=bool)

    def leaders(self) -> Floats | None:
        """The best few points, for a policy that keeps them."""
        return None

    def best(self) -> Best | None:
        """For a policy that can tell better than the tree's cells do."""
        return None
