"""From a classifier's odds to probabilities that come true as often as they say."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from assessment.forecast.wait.classes import CLASSES
from specs.arrays import Floats, Ints

_LEAST_ODDS = 1e-9
# The pull towards no correction but the classes' shares in training, as a number of jobs.
_PRIOR_JOBS = 20


def fit_calibration(odds: Floats, classes: Ints, shares: Floats) -> Floats:
    """A factor for the logarithms, and then an offset for each class, by maximum likelihood."""
    start = np.append(1, np.log(shares + _LEAST_ODDS))

    def loss(calibration: Floats) -> float:
        logs = log_softmax(_logits(odds, calibration), axis=1)[np.arange(len(classes)), classes]
        return float(_PRIOR_JOBS * ((calibration - start) ** 2).sum() - logs.sum()) / len(classes)

    bounds = [(0.1, 10), *[(None, None)] * CLASSES]
    return np.asarray(minimize(loss, start, bounds=bounds).x)


def calibrated(odds: Floats, calibration: Floats) -> Floats:
    return softmax(_logits(odds, calibration), axis=1)


def _logits(odds: Floats, calibration: Floats) -> Floats:
    logits: Floats = calibration[0] * np.log(odds + _LEAST_ODDS) + calibration[1:]
    return logits
