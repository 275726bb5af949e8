"""What a run of the loop is to do."""

import math
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Stop:
    """The first of these to be met ends the search."""

    goal: float | None = None
    cpu_hours: float | None = None  # as the hosts report them, over the study's whole life
    time: float | None = None  # on the fleet's clock
    patience: int | None = None  # results in a row that bring no progress

    def __bool__(self) -> bool:
        return any(limit is not None for limit in vars(self).values())


@dataclass(frozen=True)
class Caps:
    """Hard limits on how many jobs are made."""

    unsent: int | None = None
    in_flight: int | None = None  # unsent, on hosts, or waiting for the validator
    daily: int | None = None  # in any 24 hours
    per_tick: int | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    unsent: int | None = None  # jobs to keep waiting for a host; by default, `Supply` decides
    jobs: int | None = None  # where the search ends, counting this fleet's earlier runs
    each_case: bool = False  # after the search, run every case at the best settings
    canary: int = 0  # send only this many until one gives a readable result
    seconds: float | None = None  # how long the run will last, for policies that cool over it
    max_deadline: float = math.inf  # seconds
    hold_back_long_jobs: bool = True  # obey the assessment's longest sensible job
    stop: Stop = field(default_factory=Stop)
    caps: Caps = field(default_factory=Caps)
    ahead_of: str | None = None  # a forecast of CPU use, whose coming rise enlarges CPU_t
    confirm: bool = False  # run doubtful results again on other users' hosts
    auto_pause: bool = False  # when jobs abort, fail or vanish in bulk
    give_up: bool = False  # when a few dozen jobs all fail alike, and none has worked
