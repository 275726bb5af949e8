"""How good a model's predictions are, and which inputs they rest on."""

from dataclasses import dataclass

import numpy as np

from assessment.forecast.energy.regressor import Regressor
from assessment.forecast.energy.runs import Runs
from specs.arrays import Floats

_SHUFFLES, _ROWS_SHUFFLED = 3, 5000


@dataclass(frozen=True)
class Score:
    r2: float
    rmse: float
    mae: float
    median_relative_error: float


def score(actual: Floats, predicted: Floats) -> Score:
    errors = np.abs(predicted - actual)
    squared, variance = float(np.mean(errors**2)), float(actual.var())
    relative = errors[actual != 0] / np.abs(actual[actual != 0])
    return Score(
        r2=1 - squared / variance if variance else np.nan,
        rmse=squared**0.5,
        mae=float(errors.mean()),
        median_relative_error=float(np.median(relative)) if len(relative) else np.nan,
    )


def importances(regressor: Regressor, unseen: Runs, seed: int) -> dict[str, float]:
    """Each input's share of the absolute error that shuffling it adds, largest first."""
    random = np.random.default_rng(seed)
    unseen = unseen.rows(random.permutation(len(unseen))[:_ROWS_SHUFFLED])
    usual = np.abs(regressor.predict(unseen.inputs) - unseen.energy).mean()
    energy, added = np.tile(unseen.energy, _SHUFFLES), {}
    for place, name in enumerate(unseen.names):
        shuffled = np.tile(unseen.inputs, (_SHUFFLES, 1))
        shuffled[:, place] = random.permutation(shuffled[:, place])
        added[name] = max(0.0, float(np.abs(regressor.predict(shuffled) - energy).mean() - usual))
    total = sum(added.values()) or 1.0
    return {name: added[name] / total for name in sorted(added, key=lambda name: -added[name])}
