"""Wider time limits after a new version of the program."""

from dataclasses import dataclass

import numpy as np

from generator.batches import Outcomes, State

# BOINC learns hosts' speeds anew for each version, and until it has, a limit can come to minutes.
_WIDENING = 10
SETTLING_RESULTS = 1000


@dataclass
class Version:
    name: str | None = None
    first_job: int = 0  # the first that was made after it came out; 0 for the study's first
    results: int = 0  # of such jobs

    @property
    def widening(self) -> float:
        """What the jobs' bounds are multiplied by. A new study's are wide already."""
        unsettled = max(1 - self.results / SETTLING_RESULTS, 0) if self.first_job else 0
        return float(_WIDENING**unsettled)

    def watch(self, outcomes: Outcomes) -> None:
        if self.widening > 1:
            new = (outcomes.ids >= self.first_job) & (outcomes.states == State.SUCCEEDED)
            self.results += int(np.count_nonzero(new))
