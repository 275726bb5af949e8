"""Studies on one emulated project, under the loop that the daemon runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from emulator.fleet import EmulatedFleet, SupplyLog, Totals
from generator import State
from generator.engine import StudyEngine
from generator.loop.loop import Loop, Tick
from generator.loop.plan import Plan
from generator.loop.sharing import Sharing
from generator.store.writer import NO_STORE, Store
from specs.arrays import Floats

TICK = 600.0
# Supply is judged after this, when the hosts have filled their buffers.
WARM_UP = 12 * 3600.0


@dataclass(frozen=True)
class TrustTotals:
    checks: int  # jobs that repeated another
    check_cpu_hours: float
    liars: int
    doubted_liars: int
    doubted_honest_hosts: int


@dataclass(frozen=True, eq=False)
class Emulation:
    totals: Totals
    trust: TrustTotals
    # Each validated job's goal, lower being better; infinite for one stopped at its limit.
    losses: Floats
    held_back_jobs: int
    median_limit_ratio: float  # of a job's bound to its estimate
    supply: SupplyLog  # a row after each tick

    @property
    def starved_share(self) -> float:
        """Of the requests after the warm-up, those that got no work."""
        warm = self._warm()
        requests, starved = np.ptp(warm.requests), np.ptp(warm.requests_without_work)
        return float(starved / requests) if requests else math.nan

    @property
    def queue_hours(self) -> float:
        """The mean of the queue just after each tick, in hours of the fleet's work."""
        warm = self._warm()
        queued, seconds, sent = (
            warm.queued_flops.mean(),
            np.ptp(warm.times),
            np.ptp(warm.sent_flops),
        )
        return float(queued * seconds / sent / 3600) if sent else math.nan

    def summary(self) -> dict[str, float]:
        return (
            asdict(self.totals)
            | asdict(self.trust)
            | {
                "starved_share": self.starved_share,
                "queue_hours": self.queue_hours,
                "median_limit_ratio": self.median_limit_ratio,
                "held_back_jobs": self.held_back_jobs,
            }
        )

    def _warm(self) -> SupplyLog:
        times = self.supply.times
        return self.supply[times >= min(WARM_UP, times[-1] / 2)]


class Run:
    """A study's loop on its fleet, and what the ticks have shown."""

    def __init__(
        self, study: StudyEngine, fleet: EmulatedFleet, plan: Plan, store: Store = NO_STORE
    ) -> None:
        self.fleet, self.loop = fleet, Loop(study, fleet, plan, store)
        self._losses: list[Floats] = []
        self._checks: list[Floats] = []
        self._supply: list[SupplyLog] = []

    def note(self, tick: Tick) -> None:
        outcomes = tick.outcomes
        scored = (outcomes.states == State.SUCCEEDED) | (outcomes.at_least_flops > 0)
        self._losses.append(tick.losses[scored & ~np.isnan(tick.losses)])
        self._checks.append(outcomes.cpu_time[outcomes.states == State.CHECKED])
        self._supply.append(self.fleet.supply())

    def result(self) -> Emulation:
        return Emulation(
            self.fleet.totals(),
            _trust(
                np.concatenate(self._checks), self.fleet.liars(), self.loop.trust.scores.ignored
            ),
            np.concatenate(self._losses),
            self.loop.schedule.held_back,
            self.fleet.median_limit_ratio(),
            SupplyLog.join(self._supply),
        )


def emulate(
    study: StudyEngine,
    fleet: EmulatedFleet,
    seconds: float,
    plan: Plan,
    *,
    store: Store = NO_STORE,
    tick: float = TICK,
    on_tick: Callable[[float], None] | None = None,
) -> Emulation:
    """Runs for `seconds`, or until the plan is done."""
    run = Run(study, fleet, replace(plan, seconds=seconds), store)
    return emulate_together([run], seconds, tick=tick, on_tick=on_tick)[0]


def emulate_together(
    runs: Sequence[Run],
    seconds: float,
    *,
    tick: float = TICK,
    on_tick: Callable[[float], None] | None = None,
) -> list[Emulation]:
    """The studies are on one project, and divide it by their shares as under one daemon."""
    project, sharing, going = runs[0].fleet.project, Sharing(), list(runs)
    while True:
        now = project.now()
        # As in the daemon, a second round follows the first at once.
        for run in going * (1 if len(runs) == 1 or going[0].loop in sharing else 2):
            loop, share = run.loop, run.loop.engine.spec.share
            run.note(loop.tick() if len(runs) == 1 else sharing.tick(loop, share, now))
        if on_tick:
            on_tick(now)
        going = [run for run in going if run.loop.remaining != 0]
        if now >= seconds or not going:
            return [run.result() for run in runs]
        project.advance(min(tick, seconds - now))


def _trust(check_seconds: Floats, liars: set[int], doubted: set[int]) -> TrustTotals:
    hours = float(np.nansum(check_seconds)) / 3600
    return TrustTotals(
        len(check_seconds), hours, len(liars), len(doubted & liars), len(doubted - liars)
    )
