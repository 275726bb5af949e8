"""How good a fit is, which inputs it rests on, and the choice of a recipe by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from assessment.forecast.energy.regressor import RECIPES, Recipe, Regressor, fit
from assessment.forecast.energy.runs import Runs
from specs.arrays import Floats

_SHUFFLES, _ROWS_SHUFFLED = 3, 5000
_FOLDS, _TREES_IN_TRIALS, _ROWS_IN_TRIALS = 4, 10, 10_000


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
