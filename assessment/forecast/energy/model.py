"""An energy model: its training and its file."""

from dataclasses import asdict

import numpy as np

from assessment.forecast.encoding import Encoding, stored_word_counts
from assessment.forecast.energy.regressor import (
    RECIPES,
    Regressor,
    Score,
    choose,
    fit,
    importances,
    score,
)
from assessment.forecast.energy.runs import Runs
from assessment.forecast.forest import Forest
from assessment.forecast.model_file import Arrays, Card
from assessment.forecast.models import JobModel
from assessment.forecast.splits import held_out
from assessment.telemetry.quantities import units_in
from specs.arrays import Floats

_VALIDATION_SHARE = 0.25


class EnergyModel(JobModel):
    def __init__(self, card: Card, regressor: Regressor) -> None:
        self.card = card
        self.levels = card.settings["levels"]
        self._regressor = regressor

    def predict(self, inputs: Floats) -> Floats:
        """NaN is a missing cell, or a word that the model does not know."""
        return self._regressor.predict(inputs)

    def arrays(self) -> Arrays:
        fitted = self._regressor
        return {"trend": fitted.trend, **fitted.encoding.arrays(), **fitted.forest.arrays()}


def restore(card: Card, arrays: Arrays) -> EnergyModel:
    encoding = Encoding(stored_word_counts(card), arrays)
    trend = np.asarray(arrays["trend"], dtype=np.float64)
    if trend.shape != (encoding.columns + 1,) or not np.isfinite(trend).all():
        raise ValueError("its trend does not fit its inputs")
    forest = Forest(arrays, encoding.columns)
    is_log = bool(card.settings["forest_is_log"])
    return EnergyModel(card, Regressor(encoding, trend, forest, is_log))


def train(runs: Runs, seed: int = 1) -> tuple[EnergyModel, dict[str, Score], dict[str, float]]:
    """A model of all the runs, each recipe's score in cross-validation, and the importances."""
    # These rows have no say in the choice, so that the card's error is an honest one.
    is_held = held_out(np.arange(len(runs)), _VALIDATION_SHARE, seed)
    rest, held = runs.rows(~is_held), runs.rows(is_held)
    recipe, candidates = choose(rest, seed, [r for r in RECIPES if r.suits(runs.energy)])
    trial = fit(rest, recipe, seed)
    final = fit(runs, recipe, seed)
    card = Card(
        kind="energy",
        method=recipe.name,
        target=runs.target,
        inputs=runs.names,
        units=units_in(runs.table, [*runs.names, runs.target]),
        validation=asdict(score(held.energy, trial.predict(held.inputs))),
        settings={"levels": runs.levels, "forest_is_log": final.forest_is_log, "runs": len(runs)},
    )
    return EnergyModel(card, final), candidates, importances(trial, held, seed)
