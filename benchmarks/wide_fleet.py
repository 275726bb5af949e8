"""A wide, slow, lossy fleet: many jobs are always out, and they come back late or never."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from specs import Spec, parse_spec
from specs.arrays import Floats, Ints

TICK, GIVE_UP, LOST_SHARE = 0.2, 7.0, 0.05
_JOBS_PER_PLACE = 0.6  # in a unit of time


class Problem(NamedTuple):
    """With `limits`, the function gives rows: the goal, and that many values to keep at most 0."""

    domains: list[str]
    function: Callable[[Floats], Floats]
    optimum: float
    limits: int = 0

    @property
    def spec(self) -> Spec:
        lines = [f"@parameter x{index} {domain}" for index, domain in enumerate(self.domains)]
        lines += ["@metric f", "@goal f"]
        lines += [f"@metric g{index}\n@constraint g{index} <= 0" for index in range(self.limits)]
        return parse_spec("\n".join(lines))


class Searcher(Protocol):
    """Ids count the points asked for, from 0. A cost is NaN unless it depends on the point."""

    def ask(self, count: int, share_of_run: float) -> Floats: ...

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None: ...

    def abandon(self, ids: Ints) -> None: ...

    def recommend(self) -> Floats | None: ...


@dataclass(frozen=True)
class Conditions:
    in_flight: int = 1000
    noise: float = 0.0
    slowness: Callable[[Floats], Floats] | None = None  # scales each point's latency
    duration: float = 30.0
    budget: int | None = None  # of a run that ends by its jobs, and not by its duration

    @property
    def jobs(self) -> int:
        """About how many a run makes."""
        return self.budget or round(_JOBS_PER_PLACE * self.in_flight * self.duration)


def run(
    searcher: Searcher,
    function: Callable[[Floats], Floats],
    conditions: Conditions,
    seed: int,
    enough: float = -np.inf,
) -> float:
    """The best value returned, which ends the run once it is `enough`.

    Under noise it is the true value of the point that is recommended at the end.
    """
    rng = np.random.default_rng([seed, 7])
    points = searcher.ask(conditions.in_flight, 0.0)
    ids, made, best = np.arange(len(points)), len(points), np.inf
    latencies, lost = _fates(points, conditions, rng)
    due = latencies.copy()
    for now in np.arange(1, round(conditions.duration / TICK) + 1) * TICK:
        ended = due <= now + 1e-9
        back = np.flatnonzero(ended & ~lost)
        back = back[np.argsort(due[back])]
        if len(back):
            values = function(points[back])
            if (best := min(best, values.min())) < enough and not conditions.noise:
                break
            values += conditions.noise * rng.standard_normal(values.shape)
            costs = latencies[back] if conditions.slowness else np.full(len(back), np.nan)
            searcher.tell(ids[back], points[back], values, costs)
        if (ended & lost).any():
            searcher.abandon(ids[ended & lost])
        if count := int(ended.sum()):
            points[ended] = searcher.ask(count, now / conditions.duration)
            ids[ended], made = made + np.arange(count), made + count
            latencies[ended], lost[ended] = _fates(points[ended], conditions, rng)
            due[ended] = now + latencies[ended]
    return float(function(searcher.recommend()[None])[0] if conditions.noise else best)


def score(gap: float) -> float:
    """From 0, at 100 above the optimum, to 1, within 1e-8 of it."""
    return float(2 - np.log10(np.clip(gap, 1e-8, 100))) / 10


def _fates(points: Floats, conditions: Conditions, rng: np.random.Generator) -> tuple[Floats, Ints]:
    latencies = rng.lognormal(0, 1, len(points))
    if conditions.slowness:
        latencies *= conditions.slowness(points)
    lost = rng.random(len(points)) < LOST_SHARE
    return np.where(lost, GIVE_UP, np.minimum(latencies, GIVE_UP)), lost
