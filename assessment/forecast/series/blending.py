"""The weights of a blend: from rolling splits at first, and then from outcomes as they arrive."""

import numpy as np

from specs.arrays import Floats, Ints

# Far ahead, neighbouring forecasts err alike and their outcomes come late, so they teach less.
_LEAST_MEMORY, _MEMORY_A_STEP = 20, 10  # in forecasts
_TRAINING_WEIGHT_A_STEP = 0.05  # beside 1 for a full memory of outcomes
_TINY = 1e-12


def best_shares(errors: Floats) -> Floats:
    """The shares, adding up to 1, in which these methods err least. `errors` is [methods, ...]."""
    from scipy.optimize import nnls  # slow to import, and only training needs it

    columns = errors.reshape(len(errors), -1).T
    products = np.linalg.qr(columns / (np.linalg.norm(columns) + _TINY), mode="r")
    # The last row asks for a sum of 1. Falling short of it scales all the shares alike.
    wanted = np.append(np.zeros(len(products)), 1)
    shares = nnls(np.vstack([products, np.ones(len(errors))]), wanted)[0]
    return np.asarray(shares / shares.sum())


def best_trust(changes: Floats, actual: Floats) -> Floats:
    """[steps]: the share of the forecast changes from the last reading that came true."""
    return np.asarray((changes * actual).sum(axis=0) / ((changes**2).sum(axis=0) + _TINY)).clip(
        0, 1
    )


def live_trust(trained: Floats, changes: Floats, actual: Floats, known: Ints) -> Floats:
    """[forecasts, steps]: the same over recent forecasts, drawn toward the share in training.

    `actual` has the first forecasts' outcomes, and `known` is how many each forecast has heard of.
    """
    leads = np.arange(1, len(trained) + 1)
    kept, made = 1 - 1 / (_LEAST_MEMORY + _MEMORY_A_STEP * leads), changes[: len(actual)]
    # Sums of products and of squares, in which old terms fade, by the number of known outcomes.
    sums = np.zeros((len(actual) + 1, 2, len(leads)))
    for row, terms in enumerate(np.stack([made * actual, made**2], axis=1)):
        sums[row + 1] = kept * sums[row] + terms
    recent = sums[known, 0, leads - 1] / (sums[known, 1, leads - 1] + _TINY)
    weight = 1 - kept**known
    share = weight / (weight + _TRAINING_WEIGHT_A_STEP * leads)
    return np.asarray(trained + share * (recent.clip(0, 1) - trained))
