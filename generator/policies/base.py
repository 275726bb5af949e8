"""What every policy does: propose points of the unit cube."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from generator.model.evidence import Evidence
from generator.model.ranking import Ranking
from generator.stateful import Stateful
from specs import Floats, Ints, Spec


@dataclass
class Clock:
    """How far the run has come. The loop sets it; a study on its own has no clock."""

    seconds: float | None = None
    share: float | None = None  # of a run that has an end


@dataclass(frozen=True)
class Knowledge:
    """What a policy may draw on. The study keeps it up to date."""

    spec: Spec
    evidence: Evidence
    ranking: Ranking
    sampler: str | None
    seed: int
    clock: Clock


class Policy(Stateful, ABC):
    """Constraints, repeats and job lengths are the study's concern, so it may ask again."""

    uses_ranking: ClassVar[bool] = False
    optimistic: ClassVar[bool] = False  # whether cells are ranked by their favourable extremes

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        self.dimensions = len(knowledge.spec.space)

    @abstractmethod
    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        """A point for each of these jobs."""

    def learn(self, ids: Ints, params: Floats, losses: Floats) -> None:
        """For a policy with a memory of its own. A failure's loss is infinite."""
