"""What every policy does: propose points of the unit cube."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from generator.model.best import Best
from generator.model.model import Model, Results
from generator.model.race import Race
from generator.model.runs import Repeats
from generator.stateful import Stateful
from specs.arrays import Bools, Floats, Ints


class Policy(Stateful, ABC):
    """Proposes points, and reads the model to do so.

    The `Proposer` sees to constraints, repeats and job lengths, so it may ask again for a job.
    """

    uses_ranking: ClassVar[bool] = False
    optimistic: ClassVar[bool] = False  # whether cells are ranked by their favourable extremes
    confirms: ClassVar[bool] = False  # whether a share of its jobs run its best setting again
    expands_ranges: ClassVar[bool] = False
    goes_stale: ClassVar[bool] = False  # whether a job that waited long is worse than a new one

    def __init__(self, model: Model) -> None:
        self.model = model
        self.dimensions = len(model.spec.space)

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

    def suppose(self, results: Results | None) -> None:
        """Unconfirmed results, which `propose` may go by until the next call. Keep none of them."""

    def learn_confirmations(self, results: Results, race: Race) -> None:
        """Results of the jobs that were made to confirm a setting. `learn` does not get these."""

    def review(self, race: Race) -> None:
        """Called after each batch of results, for a policy that `confirms`."""

    def challenger(self, repeats: Repeats) -> Floats | None:
        """The setting that it would bet on, in the parameters' own units."""
        return None

    def rescore(self) -> tuple[Floats, Floats, Floats] | None:
        """Scores what it remembers again, since a forecast has moved.

        If it now knows of an exact best result, it gives that one's parameters, values and loss.
        """
        return None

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

    def best(self, repeats: Repeats) -> Best | None:
        """Its challenger with an estimate, if it can tell better than the tree's cells do."""
        return None
