"""A few jobs first, and the rest only once one of them has worked."""

import logging
import math

from generator.batches import Outcomes, State

_log = logging.getLogger(__name__)


class Canaries:
    def __init__(self, left: float = math.inf) -> None:
        self.left = left

    def watch(self, outcomes: Outcomes) -> None:
        if self.left < math.inf and State.SUCCEEDED in outcomes.states:
            _log.info("a canary gave a readable result; sending at full rate")
            self.left = math.inf
