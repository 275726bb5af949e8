"""From a classifier's odds to probabilities that come true as often as they say.

A calibration is a factor for the odds' logarithms, and then an offset for each class.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from assessment.forecast.wait.log import Records
from assessment.forecast.wait.scores import CLASSES, class_of
from specs.arrays import Bools, Floats, Ints

_MEMORY = 1000  # jobs, over which an outcome's weight falls to 1/e
MOST_REMEMBERED = 3 * _MEMORY
_LEAST_ODDS = 1e-9
_PRIOR_JOBS = 20  # the pull toward the calibration that a fit starts from


def fit_calibration(odds: Floats, classes: Ints, shares: Floats) -> Floats:
    """It starts from no correction but the classes' `shares` in training."""
    start = np.append(1, np.log(shares + _LEAST_ODDS))
    return _likeliest(odds, classes[:, None] == np.arange(CLASSES), np.ones(len(odds)), start)


def recalibration(trained: Floats, odds: Floats, jobs: Records, moment: float) -> Floats:
    """The calibration after what is known of these jobs at `moment`, oldest first.

    Short waits are known sooner. So a job that is waiting still counts too, for every class that
    it may yet reach.
    """
    reached = class_of(np.minimum(jobs["start"], moment) - jobs["submit"])[:, None]
    is_waiting, classes = jobs["start"][:, None] >= moment, np.arange(CLASSES)
    possible = (classes == reached) | (is_waiting & (classes > reached))
    return _likeliest(odds, possible, np.exp(-np.arange(len(jobs))[::-1] / _MEMORY), trained)


def calibrated(odds: Floats, calibration: Floats) -> Floats:
    logits: Floats = calibration[0] * np.log(odds + _LEAST_ODDS) + calibration[1:]
    return softmax(logits, axis=1)


def _likeliest(odds: Floats, possible: Bools, weights: Floats, start: Floats) -> Floats:
    def loss_and_slopes(calibration: Floats) -> tuple[float, Floats]:
        stated = calibrated(odds, calibration)
        likelihoods = (stated * possible).sum(axis=1) + 1e-300
        misses = weights[:, None] * stated * (1 - possible / likelihoods[:, None])
        slopes = np.append((misses * np.log(odds + _LEAST_ODDS)).sum(), misses.sum(axis=0))
        change = calibration - start
        loss = _PRIOR_JOBS * change @ change - weights @ np.log(likelihoods)
        return float(loss), slopes + 2 * _PRIOR_JOBS * change

    bounds = [(0.1, 10), *[(None, None)] * CLASSES]
    return np.asarray(minimize(loss_and_slopes, start, jac=True, bounds=bounds).x)
