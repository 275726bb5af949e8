"""The evolution's loops over jobs. It imports them late, since Numba loads slowly."""

import numpy as np

from kotree.compiling import cached_njit
from specs.arrays import Bools, Floats, Ints

_SPREAD_OF_RATES, _REDRAWN_IN_TRIALS = 0.1, 0.02


@cached_njit()
def draw_trials(
    points: Floats,
    leading: Ints,
    memory: Floats,
    low: Floats,
    high: Floats,
    is_choice: Bools,
    count: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Points, and each one's parent, scaling and crossover rate."""
    members, size = len(points) // 2, points.shape[1]
    drawn, trials = np.empty((count, size)), np.empty((count, 3))
    for row in range(count):
        parent, good = int(rng.random() * members), leading[int(rng.random() * len(leading))]
        one = int(rng.random() * members)
        other = (one + 1 + int(rng.random() * (2 * members - 1))) % (2 * members)
        means, scaling = memory[int(rng.random() * len(memory))], 0.0
        while scaling <= 0:
            scaling = min(means[0] + _SPREAD_OF_RATES * np.tan(np.pi * rng.random()), 1)
        rate = min(max(means[1] + _SPREAD_OF_RATES * rng.standard_normal(), 0), 1)
        surely = int(rng.random() * size)
        for axis in range(size):
            value = own = points[parent, axis]
            if axis == surely or rng.random() < rate:
                if is_choice[axis]:
                    word = points[good if rng.random() < scaling else other, axis]
                    value = rng.random() if rng.random() < _REDRAWN_IN_TRIALS else word
                else:
                    way = points[good, axis] - own + points[one, axis] - points[other, axis]
                    value = own + scaling * way
                    if not low[axis] <= value <= high[axis]:
                        value = (own + min(max(value, low[axis]), high[axis])) / 2
            drawn[row, axis] = value
        trials[row, 0], trials[row, 1], trials[row, 2] = parent, scaling, rate
    return drawn, trials


@cached_njit()
def take_trials(
    points: Floats,
    losses: Floats,
    memory: Floats,
    sums: Floats,
    trials: Floats,
    new_points: Floats,
    new_losses: Floats,
) -> None:
    """A result that is as good replaces its parent. The rates that gained go into the memory."""
    members = len(losses)
    for row, loss in enumerate(new_losses):
        parent = int(trials[row, 1])
        if loss <= losses[parent] and loss < np.inf:
            gain = losses[parent] - loss if losses[parent] < np.inf else 0.0
            for index in range(2):
                sums[index] += gain * trials[row, 2 + index] ** 2
                sums[2 + index] += gain * trials[row, 2 + index]
            for axis in range(points.shape[1]):
                points[members + parent, axis] = points[parent, axis]
                points[parent, axis] = new_points[row, axis]
            losses[parent] = loss
        sums[4] += 1
        if sums[4] >= members and sums[2] > 0:
            for index in range(2):
                for place in range(len(memory) - 1):
                    memory[place, index] = memory[place + 1, index]
                memory[-1, index] = sums[index] / (sums[2 + index] + 1e-300)
            sums[:] = 0
