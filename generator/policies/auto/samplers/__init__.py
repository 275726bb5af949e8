"""The samplers, and the parts that they take of each kind of niche's jobs."""

from collections.abc import Mapping

import numpy as np

from generator.policies.auto.samplers.base import Sampler
from generator.policies.auto.samplers.coordinate import coordinate
from generator.policies.auto.samplers.crossover import crossover
from generator.policies.auto.samplers.difference import difference
from generator.policies.auto.samplers.gaussian import gaussian
from generator.policies.auto.samplers.nearby import nearby
from generator.policies.auto.samplers.newton import newton
from specs.arrays import Floats

SAMPLERS: tuple[Sampler, ...] = (newton, gaussian, difference, nearby, crossover, coordinate)
# These work by leaving good values exactly as they are.
KEEPS_VALUES = np.array([sampler in (crossover, coordinate) for sampler in SAMPLERS])
MIXES: dict[str, Mapping[Sampler, float]] = {
    "leader": {newton: 5, gaussian: 2, difference: 1, crossover: 1},
    "hops": {coordinate: 1},
    "scout": {newton: 2, gaussian: 2, difference: 1},
    "wide": {gaussian: 1},
    "blurred": {newton: 1, gaussian: 1, nearby: 4},
}


def mix(kind: str) -> Floats:
    parts: Floats = np.array([MIXES[kind].get(sampler, 0.0) for sampler in SAMPLERS])
    return parts / float(parts.sum())
