"""The means of groups of noisy values, each shrunk by how much of it may be chance."""

import numpy as np
from scipy.special import fdtri

from specs.arrays import Floats, Ints

# Differences count only when an F test is this sure of them.
_CONFIDENCE = 0.998


def group_means(
    values: Floats, groups: Ints, size: int, noise: float | None = None, noise_samples: int = 0
) -> tuple[Floats, Floats]:
    """Each group's mean, and that estimate's variance. `values` should average about zero.

    The noise's variance is taken from within the groups, unless `noise` rests on more samples.
    """
    counts, sums = np.bincount(groups, minlength=size), np.bincount(groups, values, size)
    used = int(np.count_nonzero(counts))
    between = float(sums @ (sums / np.maximum(counts, 1)))
    if (spare := len(groups) - used) > noise_samples:
        noise, noise_samples = max(float(values @ values) - between, 0) / spare, spare
    if noise is None or between <= used * noise * fdtri(used, noise_samples, _CONFIDENCE):
        return np.zeros(len(sums)), np.zeros(len(sums))
    signal = (between - used * noise) / len(groups)
    shares = signal / (np.maximum(counts, 1) * signal + noise)
    return shares * sums, shares * noise
