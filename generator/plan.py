"""What a run of the loop is to do."""

import math
from dataclasses import dataclass, field

from generator.guards.caps import Caps
from generator.stopping import Stop


@dataclass(frozen=True)
class Plan:
    unsent: int | None = None  # jobs to keep waiting for a host; by default, CPU_t decides
    jobs: int | None = None  # where the search ends, counting this fleet's earlier runs
    each_case: bool = False  # after the search, run every case at the best settings
    canary: int = 0  # send only this many until one gives a readable result
    seconds: float | None = None  # how long the run will last, for policies that cool over it
    max_deadline: float = math.inf  # seconds
    hold_back_long_jobs: bool = True  # obey the assessment's longest sensible job
    stop: Stop = field(default_factory=Stop)
    caps: Caps = field(default_factory=Caps)
    ahead_of: str | None = None  # a forecast of CPU use, whose coming rise enlarges CPU_t
    confirm: bool = False  # at quorum 1, run doubtful results again on other users' hosts
    auto_pause: bool = False  # when jobs abort, fail or vanish in bulk
