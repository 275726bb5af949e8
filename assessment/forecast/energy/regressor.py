"""The ways of fitting a forest to runs, their scores, and the choice among them."""

from collections.abc import Sequence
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
_SHUFFLES, _ROWS_SHUFFLED = 3, 5000
_FOLDS, _TREES_IN_TRIALS, _ROWS_IN_TRIALS = 4, 10, 10_000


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


class Choice(NamedTuple):
    recipe: Recipe
    scores: dict[str, Score]  # by recipe, out of fold


def choose(runs: Runs, seed: int, recipes: Sequence[Recipe] = RECIPES) -> Choice:
    """The first recipe whose error is within one standard error of the least."""
    recipes = [recipe for recipe in recipes if recipe.suits(runs.energy)]
    runs = runs.rows(np.random.default_rng(seed).permutation(len(runs))[:_ROWS_IN_TRIALS])
    predicted = {recipe: _out_of_fold(runs, recipe, seed) for recipe in recipes}
    squares = {recipe: (values - runs.energy) ** 2 for recipe, values in predicted.items()}
    least = min(squares.values(), key=np.sum)
    excesses = {recipe: errors - least for recipe, errors in squares.items()}
    chosen = next(r for r, e in excesses.items() if e.mean() <= e.std() / np.sqrt(len(e)))
    return Choice(chosen, {r.name: score(runs.energy, values) for r, values in predicted.items()})


def _out_of_fold(runs: Runs, recipe: Recipe, seed: int) -> Floats:
    folds, predicted = np.arange(len(runs)) % _FOLDS, np.empty(len(runs))
    for fold in np.unique(folds):
        fitted = fit(runs.rows(folds != fold), recipe._replace(tree_count=_TREES_IN_TRIALS), seed)
        predicted[folds == fold] = fitted.predict(runs.inputs[folds == fold])
    return predicted
