"""How the fleet is divided among the leader, the scouts and the whole space."""

from typing import NamedTuple

import numpy as np

from generator.model.quadratics import term_count
from generator.policies.auto.niche import Niche
from generator.policies.auto.niches import MOST_SCOUTS, PATIENCE

# The leader learns no faster from more jobs at once than this, for each term of its quadratic.
_USEFUL_PER_TERM = 15
_LEADERS_SHARE = 0.3, 0.85
_LEAST_WHEN_IDLE = 0.02
_MOST_HOPS, _HOPS_OF_REST, _UNIFORM_OF_REST = 0.15, 0.6, 0.1
_JOBS_PER_SCOUTS_ELITE, _MOST_PER_SCOUTS_ELITE = 4, 20
_RESULTS_PER_DIMENSION_TO_HALVE = 2000


class Allotment(NamedTuple):
    """Shares that add up to 1, and how many scouts theirs will feed."""

    leader: float
    hops: float
    scouts: float
    uniform: float
    scout_count: int


def allot(leader: Niche, jobs_out: int, results: int) -> Allotment:
    """Jobs that are still out count, so a wider fleet opens more niches."""
    useful = _USEFUL_PER_TERM * term_count(leader.dimensions)
    share = float(np.clip(useful / jobs_out, *_LEADERS_SHARE))
    # Nor do the scouts, so on a vast fleet the leader takes what they cannot use.
    share = max(share, 1 - _MOST_PER_SCOUTS_ELITE * MOST_SCOUTS * leader.least_elite / jobs_out)
    if leader.blur:
        # Under noise the leader never runs out of things to learn, and the rest slowly does.
        rest = (1 - share) / (1 + results / (_RESULTS_PER_DIMENSION_TO_HALVE * leader.dimensions))
    else:
        idleness = leader.idle / max(PATIENCE * leader.elite, jobs_out)
        rest = 1 - share * max(1 / (1 + idleness**2), _LEAST_WHEN_IDLE)
    hops, uniform = min(_MOST_HOPS, _HOPS_OF_REST * rest), _UNIFORM_OF_REST * rest
    scouts = rest - hops - uniform
    count = round(scouts * jobs_out / (_JOBS_PER_SCOUTS_ELITE * leader.least_elite))
    # A narrow fleet affords a scout only once the leader has stalled, or is down to the noise.
    least = int(scouts > 0.25 or leader.blur > 0)
    return Allotment(1 - rest, hops, scouts, uniform, min(max(count, least), MOST_SCOUTS))
