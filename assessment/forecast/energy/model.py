"""A trained energy model, and its file."""

from pathlib import Path

import numpy as np

from assessment.forecast.encoding import Encoding, stored_word_counts
from assessment.forecast.energy.regressor import Regressor
from assessment.forecast.forest import Forest
from assessment.forecast.model_file import Arrays, Card, write_model_file
from assessment.forecast.models import JobModel
from specs.arrays import Floats


class EnergyModel(JobModel):
    def __init__(self, card: Card, regressor: Regressor) -> None:
        self.card = card
        self.levels = card.settings["levels"]
        self._regressor = regressor

    def predict(self, inputs: Floats) -> Floats:
        """NaN is a missing cell, or a word that the model does not know."""
        return self._regressor.predict(inputs)

    def save(self, path: Path) -> None:
        fitted = self._regressor
        arrays = {"trend": fitted.trend, **fitted.encoding.arrays(), **fitted.forest.arrays()}
        write_model_file(Path(path), self.card, arrays)


def restore(card: Card, arrays: Arrays) -> EnergyModel:
    encoding = Encoding(stored_word_counts(card), arrays)
    trend = np.asarray(arrays["trend"], dtype=np.float64)
    if trend.shape != (encoding.columns + 1,) or not np.isfinite(trend).all():
        raise ValueError("its trend does not fit its inputs")
    forest = Forest(arrays, encoding.columns)
    is_log = bool(card.settings["forest_is_log"])
    return EnergyModel(card, Regressor(encoding, trend, forest, is_log))
