"""One study on one emulated project, under the loop that the daemon runs."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from emulator.application import Application
from emulator.fleet import EmulatedFleet, Totals
from generator import Ledger, Loop, Plan, State, Study
from specs import NO_CASE, Floats, Reference, Spec, Value

TICK = 600.0
# Supply is judged after this, when the hosts have filled their buffers.
WARM_UP = 12 * 3600.0
_SAMPLE = 20_000


@dataclass(frozen=True, eq=False)
class Emulation:
    totals: Totals
    # Each validated job's goal, lower being better; infinite for one stopped at its limit.
    losses: Floats
    held_back_jobs: int
    median_limit_ratio: float  # of a job's bound to its estimate
    supply: Floats  # a row after each tick: the time, and then `EmulatedFleet.supply`

    @property
    def starved_share(self) -> float:
        """Of the requests after the warm-up, those that got no work."""
        warm = self._warm()
        requests, starved = warm[-1, 1:3] - warm[0, 1:3]
        return float(starved / requests) if requests else math.nan

    @property
    def queue_hours(self) -> float:
        """The mean of the queue just after each tick, in hours of the fleet's work."""
        warm = self._warm()
        seconds, sent_flops = warm[-1, [0, 4]] - warm[0, [0, 4]]
        return float(warm[:, 3].mean() * seconds / sent_flops / 3600) if sent_flops else math.nan

    def summary(self) -> dict[str, float]:
        return asdict(self.totals) | {
            "starved_share": self.starved_share,
            "queue_hours": self.queue_hours,
            "median_limit_ratio": self.median_limit_ratio,
            "held_back_jobs": self.held_back_jobs,
        }

    def _warm(self) -> Floats:
        times = self.supply[:, 0]
        return self.supply[times >= min(WARM_UP, times[-1] / 2)]


def emulate(
    study: Study,
    fleet: EmulatedFleet,
    seconds: float,
    plan: Plan,
    *,
    ledger: Ledger | None = None,
    tick: float = TICK,
    on_tick: Callable[[float], None] | None = None,
) -> Emulation:
    """Runs for `seconds`, or until the plan is done."""
    loop = Loop(study, fleet, replace(plan, seconds=seconds), ledger)
    losses, supply = [], []
    while True:
        result = loop.tick()
        outcomes = result.outcomes
        losses.append(
            result.losses[(outcomes.states == State.SUCCEEDED) | (outcomes.at_least_flops > 0)]
        )
        supply.append((fleet.now(), *fleet.supply()))
        if on_tick:
            on_tick(fleet.now())
        if fleet.now() >= seconds or loop.remaining == 0:
            break
        fleet.advance(min(tick, seconds - fleet.now()))
    return Emulation(
        fleet.totals(),
        np.concatenate(losses),
        loop.held_back,
        fleet.median_limit_ratio(),
        np.array(supply),
    )


def mean_flops(spec: Spec, application: Application) -> float:
    """The true mean length over the space: the best that one constant estimate can be."""
    jobs = Study(spec, "rnd").ask(_SAMPLE)
    return (
        float(application(jobs.params, jobs.cases, jobs.seeds).seconds.mean())
        * spec.reference_speed
    )


def true_goal(spec: Spec, application: Application, params: dict[str, Value]) -> float:
    """The goal at these settings, from many runs with other seeds."""
    points = np.tile(spec.space.row(params), (_SAMPLE, 1))
    cases = np.arange(_SAMPLE) % len(spec.cases) if spec.cases else np.full(_SAMPLE, NO_CASE)
    runs = application(points, cases, 1 + np.arange(_SAMPLE))
    if runs.crashes.all():
        return math.nan

    def statistic(reference: Reference) -> Floats:
        declared = reference.name in spec.metric_names
        values = (
            runs.metrics[:, spec.metric_names.index(reference.name)] if declared else runs.seconds
        )
        name = reference.statistic or "exp"
        return np.atleast_1d(getattr(values[~runs.crashes], "mean" if name == "exp" else name)())

    return float(spec.goal.evaluate(spec.lookup(points[:1], np.array([NO_CASE]), statistic), 1)[0])
