"""What every policy does: propose points of the unit cube."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from generator.model.evidence import Evidence
from generator.model.ranking import Ranking
from generator.stateful import Stateful
from specs import Floats, Ints, Spec


@dataclass(frozen=True)
class Knowledge:
    """What a policy may draw on. The study keeps it up to date."""

    spec: Spec
    evidence: Evidence
    ranking: Ranking
    sampler: str | None


class Policy(Stateful, ABC):
    """Constraints, repeats and job lengths are the study's concern, so it may ask again."""

    optimistic: ClassVar[bool] = False  # whether cells are ranked by their favourable extremes

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        self.dimensions = len(knowledge.spec.space)

    @abstractmethod
    def propose(self, ids: Ints, rng: np.random.Generator) -> Floats:
        """A point for each of these jobs."""
