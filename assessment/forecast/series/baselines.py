"""Persistence, least squares and ridge. Each is a linear map from a scaled window."""

from typing import NamedTuple

import numpy as np

from assessment.forecast.series.task import Scaler, Task
from specs.arrays import Floats

_PENALTIES = 10.0 ** np.arange(-6, 1.1, 0.5)
_NEXT_TO_NO_PENALTY = 1e-9


class Samples(NamedTuple):
    windows: Floats  # [samples, window, columns], scaled
    labels: Floats  # [samples, steps], in the target's unit


class Linear(NamedTuple):
    weights: Floats  # [window, columns, steps]
    bias: Floats  # [steps]

    def __call__(self, windows: Floats) -> Floats:
        return np.tensordot(windows, self.weights) + self.bias

    def unexplained(self, samples: Samples) -> Samples:
        return Samples(samples.windows, samples.labels - self(samples.windows))


def persistence(task: Task, scaler: Scaler) -> Linear:
    """The target stays as it last was. An estimate has no such reading, so its map is zero."""
    weights, bias = np.zeros((task.window, task.width, task.steps)), np.zeros(task.steps)
    if not task.estimate:
        weights[-1, 0], bias[:] = scaler.spread[0], scaler.centre[0]
    return Linear(weights, bias)


def least_squares(samples: Samples, start: Linear) -> Linear:
    """From the newest row alone."""
    return _ridges(samples, start, rows=1, penalties=np.array([_NEXT_TO_NO_PENALTY]))[0]


def ridge(samples: Samples, start: Linear, penalty: float) -> Linear:
    """From the whole window. The penalty draws it towards `start`."""
    return _ridges(samples, start, len(start.weights), np.array([penalty]))[0]


def best_penalty(samples: Samples, validation: Samples, start: Linear) -> float:
    fits = _ridges(samples, start, len(start.weights), _PENALTIES)
    errors = [np.mean(fit.unexplained(validation).labels ** 2) for fit in fits]
    return float(_PENALTIES[np.argmin(errors)])


def _ridges(samples: Samples, start: Linear, rows: int, penalties: Floats) -> list[Linear]:
    """One decomposition serves every penalty."""
    inputs = samples.windows[:, -rows:].reshape(len(samples.windows), -1)
    left = start.unexplained(samples).labels
    centre = inputs.mean(axis=0)
    inputs = inputs - centre
    variances, axes = np.linalg.eigh(inputs.T @ inputs / len(inputs))
    projected = axes.T @ (inputs.T @ left) / len(inputs)
    fits = []
    for penalty in penalties:
        solution = axes @ (projected / (variances + penalty)[:, None])
        weights = start.weights.copy()
        weights[-rows:] += solution.reshape(weights[-rows:].shape)
        fits.append(Linear(weights, start.bias + left.mean(axis=0) - centre @ solution))
    return fits
