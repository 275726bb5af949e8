"""How the jobs are shared between the leader and the searches for a better valley."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from generator.model.fitting import term_count
from generator.model.model import Model
from generator.policies.auto.niche import Niche
from generator.policies.auto.niches import MOST_SCOUTS, PATIENCE

# The leader learns no faster from more jobs at once than this, for each term of its quadratic.
_USEFUL_PER_TERM = 15
_LEADERS_SHARE, _LEAST_WHEN_IDLE, _ROUNDING = (0.4, 0.85), 0.02, 1e-11
# Where one result tells a setting's goal: a share of all jobs, and a part of what is left.
SHARES = {
    "hops": (0.03, 0.03),
    "uniform": (0.0, 0.1),
    "evolution": (0.0, 0.3),
    "sweep": (0.07, 0.12),
}
# Where it does not.
_MOST_HOPS, _HOPS_OF_REST, _UNIFORM_OF_REST = 0.15, 0.6, 0.1
_MOST_PER_SCOUTS_ELITE, _RESULTS_PER_DIMENSION_TO_HALVE = 20, 2000
_FAILURES_TO_HALVE = 50


class Allotment(NamedTuple):
    """Shares that add up to 1."""

    leader: float
    hops: float
    uniform: float
    scouts: float = 0.0
    evolution: float = 0.0
    sweep: float = 0.0


def for_exact_results(leader: Niche, jobs_out: int, promises: Mapping[str, float]) -> Allotment:
    """`promises` multiply some of the searches' shares."""
    sure, parts = np.transpose([*SHARES.values()]) * [promises.get(name, 1) for name in SHARES]
    # Whatever promises, nothing else can find a narrow basin.
    parts[[*SHARES].index("uniform")] *= parts.sum()
    own = _while_it_gains(leader, jobs_out, _useful_share(leader, jobs_out))
    shares = sure + (1 - sure.sum()) * (1 - own) * parts / parts.sum()
    return Allotment(1 - shares.sum(), **dict(zip(SHARES, shares.tolist(), strict=True)))


def for_estimates(leader: Niche, jobs_out: int, results: int) -> Allotment:
    # On a vast fleet the leader takes what the scouts cannot use.
    room = _MOST_PER_SCOUTS_ELITE * MOST_SCOUTS * leader.least_elite
    share = max(_useful_share(leader, jobs_out), 1 - room / jobs_out)
    if leader.noise_sd:
        # Under noise the leader never runs out of things to learn, and the rest slowly does.
        rest = (1 - share) / (1 + results / (_RESULTS_PER_DIMENSION_TO_HALVE * leader.dimensions))
    else:
        rest = 1 - _while_it_gains(leader, jobs_out, share)
    hops, uniform = min(_MOST_HOPS, _HOPS_OF_REST * rest), _UNIFORM_OF_REST * rest
    return Allotment(1 - rest, hops, uniform, scouts=rest - hops - uniform)


def unsolved_share(model: Model) -> float:
    """The share of jobs that go anywhere, since nothing says where a case that always fails works.

    It fades, as some cases are hopeless.
    """
    if not model.spec.cases or not (failures := model.evidence.failures):
        return 0.0
    runs = model.recent.runs
    is_unsolved = ~np.isin(runs.cases, runs.cases[~runs.failed])
    return float(is_unsolved.mean() / (1 + failures / _FAILURES_TO_HALVE))


def _useful_share(leader: Niche, jobs_out: int) -> float:
    """Jobs that are still out count, so a wider fleet gives more to the other searches."""
    useful = _USEFUL_PER_TERM * term_count(leader.dimensions)
    return min(max(useful / jobs_out, _LEADERS_SHARE[0]), _LEADERS_SHARE[1])


def _while_it_gains(leader: Niche, jobs_out: int, share: float) -> float:
    idleness = leader.idle / max(PATIENCE * leader.elite, jobs_out)
    is_busy = not 0 < leader.spread < _ROUNDING * abs(leader.best)
    return share * max(is_busy / (1 + idleness**2), _LEAST_WHEN_IDLE)
