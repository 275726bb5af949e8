"""What jobs of each size usually ask for, and how long they wait."""

import numpy as np

from assessment.forecast.wait.log import REQUEST, UNKNOWN, Records
from specs.arrays import Floats, Ints

_SIZES = 24  # powers of two
_LEAST_JOBS = _LEAST_USERS = 20


class Usual:
    def __init__(self, table: Floats) -> None:
        """`table` has a row for each size: a request, and then its mean wait."""
        if table.shape != (_SIZES, len(REQUEST) + 1) or not np.isfinite(table).all():
            raise ValueError("its usual requests have the wrong shape")
        self.table = table

    def completed(self, requests: Floats) -> Floats:
        """With the usual value in place of each NaN."""
        return np.where(np.isnan(requests), self.table[_size(requests[:, 0]), :-1], requests)

    def waits(self, requests: Floats) -> Floats:
        return self.table[:, -1][_size(requests[:, 0])]


def usual_of(jobs: Records) -> Usual:
    """A size that few jobs had borrows from the nearest ones."""
    import pandas as pd  # slow to import, and every study imports this module

    frame = pd.DataFrame(jobs[jobs["cores"] > 0] if (jobs["cores"] > 0).any() else jobs)
    sizes, rows = _size(frame["cores"].to_numpy()), []
    # Whoever does not say who they are is a newcomer, if there were enough of those to learn from.
    owners = frame[["user", "group"]].value_counts()
    owner = (UNKNOWN, UNKNOWN) if frame["user"].nunique() >= _LEAST_USERS else owners.index[0]
    for size in range(_SIZES):
        distances = np.abs(sizes - size)
        alike = frame[distances <= np.sort(distances)[:_LEAST_JOBS].max()]
        there = max((jobs for _, jobs in alike.groupby(["queue", "partition"])), key=len)
        request = there[list(REQUEST)].quantile(0.5, interpolation="lower")
        request[["user", "group"]] = owner
        rows.append([*request, (alike["start"] - alike["submit"]).mean()])
    return Usual(np.array(rows))


def _size(cores: Floats) -> Ints:
    powers = np.log2(np.fmin(np.fmax(cores, 1), 2 ** (_SIZES - 1)))
    return np.asarray(powers.round(), np.int64)
