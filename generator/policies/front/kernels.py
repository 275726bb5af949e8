"""The front search's loops. They are imported late, since Numba loads slowly."""

import numpy as np

from kotree.compiling import cached_njit
from specs.arrays import Floats, Ints


@cached_njit()
def nearest_drawn(losses: Floats, rows: Ints, draws: Ints, rng: np.random.Generator) -> Ints:
    """For each of `rows`, the nearest other point among so many, from a random place on."""
    found = rows.copy()
    for job, row in enumerate(rows):
        least, other = np.inf, int(rng.random() * len(losses))
        for _ in range(draws[job]):
            other = other + 1 if other + 1 < len(losses) else 0
            distance = 0.0
            for goal in range(losses.shape[1]):
                distance += (losses[other, goal] - losses[row, goal]) ** 2
            if other != row and distance < least:
                least, found[job] = distance, other
    return found


@cached_njit()
def reaches(rooms: Floats, rays: Floats) -> Floats:
    """How far along each ray from the corner some point dominates.

    `rooms` is [points, goals], the distances from the corner. `rays` is [goals, rays], inverted.
    """
    found, own = np.zeros(rays.shape[1]), np.empty(rays.shape[1])
    for room in rooms:
        _along(room, rays, own)
        for ray in range(len(own)):
            found[ray] = max(found[ray], own[ray])
    return found


@cached_njit()
def volume_gains(rooms: Floats, rays: Floats, reached: Floats) -> Floats:
    """In proportion to the hypervolume that each point would add to what is `reached`."""
    gains, own, power = np.zeros(len(rooms)), np.empty(len(reached)), rooms.shape[1]
    for row, room in enumerate(rooms):
        if room.min() > 0:
            _along(room, rays, own)
            for ray in range(len(own)):
                if own[ray] > reached[ray]:
                    gains[row] += own[ray] ** power - reached[ray] ** power
    return gains


@cached_njit()
def _along(room: Floats, rays: Floats, own: Floats) -> None:
    own[:] = np.inf
    for goal in range(len(room)):
        for ray in range(len(own)):
            own[ray] = min(own[ray], room[goal] * rays[goal, ray])
