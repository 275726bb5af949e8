"""Splits runs, and chooses a recipe by cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from assessment.forecast.energy.regressor import RECIPES, Recipe, fit
from assessment.forecast.energy.runs import Runs
from assessment.forecast.energy.scores import Score, score
from specs.arrays import Floats

_FOLDS, _TREES_IN_TRIALS, _ROWS_IN_TRIALS = 4, 10, 10_000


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
