"""The slides' five classes of wait, and how good a forecast of them was."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specs.arrays import Floats, Ints

CLASS_NAMES = ("under 1 min", "1 to 10 min", "10 min to 1 h", "1 to 10 h", "10 h or more")
CLASSES = len(CLASS_NAMES)
EDGES = (60.0, 600.0, 3600.0, 36000.0)
_BINS = 10


def class_of(waits: Floats) -> Ints:
    """From 0. Users see them from 1."""
    return np.digitize(waits, EDGES)


class Waits(NamedTuple):
    """A forecast for each of some jobs."""

    classes: Ints  # from 0; chosen for balanced accuracy, so a rare class is named more readily
    probabilities: Floats  # [jobs, classes], calibrated
    expected: Floats  # seconds


@dataclass(frozen=True)
class Score:
    balanced_accuracy: float  # the mean recall of the classes that occur
    accuracy: float
    log_loss: float
    calibration_error: float
    mean_absolute_error: float  # of the expected wait, in seconds
    rmse: float


def score(waits: Floats, forecast: Waits) -> Score:
    actual = class_of(waits)
    counts = confusion(actual, forecast.classes)
    totals = counts.sum(axis=1)
    stated, found, shares = reliability(actual, forecast.probabilities)
    given = forecast.probabilities[np.arange(len(actual)), actual]
    return Score(
        balanced_accuracy=float(np.mean(counts.diagonal()[totals > 0] / totals[totals > 0])),
        accuracy=float(counts.trace() / len(actual)),
        log_loss=float(-np.log(np.maximum(given, 1e-12)).mean()),
        calibration_error=float(np.abs(stated - found) @ shares),
        mean_absolute_error=float(np.abs(forecast.expected - waits).mean()),
        rmse=float(np.sqrt(np.mean((forecast.expected - waits) ** 2))),
    )


def confusion(actual: Ints, predicted: Ints) -> Ints:
    """[actual, predicted]"""
    return np.bincount(CLASSES * actual + predicted, minlength=CLASSES**2).reshape(CLASSES, -1)


def reliability(actual: Ints, probabilities: Floats) -> tuple[Floats, Floats, Floats]:
    """For each tenth of probability in use: its mean, how often it came true, and its share."""
    stated, came_true = probabilities.ravel(), np.eye(CLASSES)[actual].ravel()
    _, bins = np.unique(np.minimum(stated * _BINS, _BINS - 1).astype(np.int64), return_inverse=True)
    counts = np.bincount(bins)
    means = (np.bincount(bins, values) / counts for values in (stated, came_true))
    return next(means), next(means), counts / len(stated)
