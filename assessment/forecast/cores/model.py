"""A trained model of the best core count, and its file."""

import numpy as np

from assessment.forecast.cores.ensemble import Ensemble
from assessment.forecast.cores.examples import Reading
from assessment.forecast.cores.law import Form, Law
from assessment.forecast.encoding import is_words, stored_word_counts
from assessment.forecast.model_file import Arrays, Card
from assessment.forecast.models import JobModel
from specs.arrays import Floats


class CoresModel(JobModel):
    def __init__(self, card: Card, chooser: Ensemble | Law) -> None:
        self.card = card
        self.levels = card.settings["levels"]
        self.reading = Reading(**card.settings["reading"])  # of the table that it learned from
        self.settings: list[str] = card.settings["settings"]  # what tells configurations apart
        self._chooser = chooser

    def predict(self, inputs: Floats) -> Floats:
        """Whole counts, among those that it learned. NaN is a missing cell or an unknown word."""
        return self._chooser.predict(inputs)

    def arrays(self) -> Arrays:
        return self._chooser.arrays()


def restore(card: Card, arrays: Arrays) -> CoresModel:
    counts, word_counts = np.asarray(arrays["counts"], np.float64), stored_word_counts(card)
    if counts.ndim != 1 or not ((counts >= 1) & (counts < 2**31) & (counts % 1 == 0)).all():
        raise ValueError("its core counts are not whole numbers")
    reading = Reading(**card.settings["reading"])
    if card.method == "law":
        form = Form(**card.settings["form"])
        model = CoresModel(card, Law(card.inputs, word_counts, reading, form, arrays))
    else:
        model = CoresModel(card, Ensemble.restore(word_counts, card.settings["members"], arrays))
    names = [card.target, *model.settings]
    names += filter(
        None, (reading.target, reading.cores, reading.time, reading.speedup, reading.program)
    )
    if not is_words(names) or not all(isinstance(count, int) for count in reading.probes or ()):
        raise ValueError("its columns or probes are not names and counts")
    if not 0 <= (reading.tolerance or 0) < 1:
        raise ValueError("its tolerance is not a share")
    return model
