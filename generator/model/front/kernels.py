"""The front's loops over pairs of points. They are imported late, since Numba loads slowly.

Losses are [points, goals], on one scale, and lower is better.
"""

import numpy as np

from kotree.compiling import cached_njit
from specs.arrays import Bools, Floats, Ints


@cached_njit()
def leads(losses: Floats, front: Floats) -> Floats:
    """How much worse each could be in all goals before some point of the front is as good."""
    found, columns = np.full(len(losses), np.inf), losses.T.copy()
    gaps = np.empty(len(losses))
    for point in front:
        gaps[:] = -np.inf
        for goal in range(len(point)):
            for row in range(len(losses)):
                gaps[row] = max(gaps[row], point[goal] - columns[goal, row])
        for row in range(len(losses)):
            found[row] = min(found[row], gaps[row])
    return found


@cached_njit()
def thin(losses: Floats, is_fixed: Bools, most: int) -> tuple[Ints, Floats]:
    """Drops the point that another stands in for best, until `most` are left.

    Gives the rows that stay, and for each how much would be lost if it went too.
    """
    columns, worth = losses.T.copy(), np.empty(len(losses))
    stand_ins, gaps = np.empty(len(losses), np.int64), np.empty(len(losses))
    for row in range(len(losses)):
        stand_ins[row], worth[row] = _stand_in(columns, row, gaps)
    for _ in range(len(losses) - most):
        gone = np.where(is_fixed, np.inf, worth).argmin()
        columns[0, gone] = worth[gone] = np.inf
        for left in np.flatnonzero((stand_ins == gone) & (worth < np.inf)):
            stand_ins[left], worth[left] = _stand_in(columns, int(left), gaps)
    rows = np.flatnonzero(columns[0] < np.inf)
    return rows, np.sqrt(worth[rows])


@cached_njit()
def _stand_in(columns: Floats, row: int, gaps: Floats) -> tuple[int, float]:
    """The point that falls least short of this one, and the square of that distance."""
    gaps[:] = 0
    for column in columns:
        own = column[row]
        for other in range(len(gaps)):
            gaps[other] += max(column[other] - own, 0) ** 2
    gaps[row] = np.inf
    nearest, least = row, np.inf
    for other in range(len(gaps)):
        if gaps[other] < least:
            nearest, least = other, gaps[other]
    return nearest, least


@cached_njit()
def neighbours(points: Floats, rows: Ints, others: Ints, count: int) -> Ints:
    """For each of `rows`, the nearest `count` of `others` but itself, the nearest first."""
    found, columns = np.empty((len(rows), count), np.int64), points[others].T.copy()
    distances, least = np.empty(len(others)), np.empty(count)
    for place, row in enumerate(rows):
        distances[:], least[:] = 0, np.inf
        for axis in range(len(columns)):
            own = points[row, axis]
            for other in range(len(others)):
                distances[other] += (columns[axis, other] - own) ** 2
        for other, distance in enumerate(distances):
            if distance < least[-1] and others[other] != row:
                rank = count - 1
                while rank and least[rank - 1] > distance:
                    least[rank], found[place, rank] = least[rank - 1], found[place, rank - 1]
                    rank -= 1
                least[rank], found[place, rank] = distance, others[other]
    return found
