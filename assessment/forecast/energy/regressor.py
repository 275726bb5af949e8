"""The ways of fitting a forest to runs, and the fitted result."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from assessment.forecast.encoding import Encoding
from assessment.forecast.energy.runs import Runs
from assessment.forecast.forest import Forest, Trees, grow
from assessment.forecast.models import require
from specs.arrays import Floats

_RIDGE = 0.1
_LARGEST_EXPONENT = 200


class Recipe(NamedTuple):
    name: str
    trees: Trees
    # What the trees learn: the energy, its logarithm, or either one relative to a log-linear trend.
    learns: Literal["energy", "log", "ratio", "log ratio"]
    tree_count: int = 48
    tried: int | None = None

    def suits(self, energy: Floats) -> bool:
        """A meter may read 0 for a short run, which has a ratio but no logarithm."""
        if self.learns == "ratio":
            return bool(energy.min() >= 0 and np.median(energy) > 0)
        return self.learns == "energy" or bool(energy.min() > 0)


PLAIN = Recipe("plain forest", "random", "energy", tree_count=100)
# In order of preference, where validation cannot tell them apart.
RECIPES = (
    Recipe("trend times forest", "mixed", "ratio"),
    Recipe("log trend plus forest", "mixed", "log ratio"),
    Recipe("forest", "random", "energy"),
    Recipe("extra trees", "extra", "energy"),
    Recipe("log forest", "mixed", "log"),
)


@dataclass(frozen=True, eq=False)
class Regressor:
    encoding: Encoding
    trend: Floats  # of the logarithm: a slope for each encoded column, then the intercept
    forest: Forest
    forest_is_log: bool

    def predict(self, inputs: Floats) -> Floats:
        columns = self.encoding.encode(inputs)
        trend, forest = _follow(self.trend, columns), self.forest.predict(columns)
        return _exp(trend + forest) if self.forest_is_log else _exp(trend) * forest


def fit(runs: Runs, recipe: Recipe, seed: int) -> Regressor:
    require("sklearn")
    word_counts = [len(runs.levels.get(name, ())) for name in runs.names]
    encoding = Encoding.fit(runs.inputs, word_counts, logs=recipe.learns != "energy")
    columns = encoding.encode(runs.inputs)
    trend = np.zeros(encoding.columns + 1)
    positive = runs.energy > 0
    if recipe.learns in ("ratio", "log ratio") and positive.any():
        trend = _fit_trend(columns[positive], np.log(runs.energy[positive]))
    rest = runs.energy / _exp(_follow(trend, columns))
    is_log = recipe.learns in ("log", "log ratio")
    forest = grow(
        columns,
        np.log(rest) if is_log else rest,
        trees=recipe.trees,
        count=recipe.tree_count,
        tried=recipe.tried,
        seed=seed,
    )
    return Regressor(encoding, trend, forest, is_log)


def _fit_trend(columns: Floats, logs: Floats) -> Floats:
    from sklearn.linear_model import Ridge

    spread = np.maximum(columns.std(axis=0), 0.01)
    ridge = Ridge(_RIDGE).fit(columns / spread, logs)
    return np.append(ridge.coef_ / spread, ridge.intercept_)


def _follow(trend: Floats, columns: Floats) -> Floats:
    logs: Floats = columns @ trend[:-1] + trend[-1]
    return logs


def _exp(logs: Floats) -> Floats:
    powers: Floats = np.exp(logs.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT))
    return powers
