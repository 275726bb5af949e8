"""Sets rows aside, so that those of one group stay together."""

import numpy as np

from specs.arrays import Bools, Floats, Ints


def held_out(groups: Ints, share: float, seed: int) -> Bools:
    """The rows of a random share of the groups, which are numbered from 0."""
    count = int(groups.max()) + 1
    places = np.random.default_rng(seed).permutation(count)
    return places[groups] < min(max(round(share * count), 1), count - 1)


def row_groups(rows: Floats) -> Ints:
    """A number from 0 for each row, shared by equal rows. NaN equals NaN."""
    if not rows.shape[1]:
        return np.zeros(len(rows), np.int64)
    return np.unique(np.nan_to_num(rows, nan=np.inf), axis=0, return_inverse=True)[1].ravel()


def folds(groups: Ints, count: int, seed: int) -> list[Bools]:
    """The rows of each of up to `count` parts, among which the groups are dealt at random."""
    parts = np.random.default_rng(seed).permutation(int(groups.max()) + 1)[groups] % count
    return [parts == part for part in np.unique(parts)]
