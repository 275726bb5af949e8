"""A trained model of the best core count, and its file."""

from pathlib import Path

import numpy as np

from assessment.forecast.cores.ensemble import FAMILIES, Ensemble, family_of
from assessment.forecast.cores.examples import Reading
from assessment.forecast.cores.preparation import Preparation
from assessment.forecast.encoding import is_words, stored_word_counts
from assessment.forecast.model_file import Arrays, Card, prefixed, under, write_model_file
from assessment.forecast.models import JobModel
from specs.arrays import Floats


class CoresModel(JobModel):
    def __init__(self, card: Card, ensemble: Ensemble) -> None:
        self.card = card
        self.levels = card.settings["levels"]
        self.reading = Reading(**card.settings["reading"])  # of the table that it learned from
        self.settings: list[str] = card.settings["settings"]  # what tells configurations apart
        self._ensemble = ensemble

    def predict(self, inputs: Floats) -> Floats:
        """Whole counts, among those that it learned. NaN is a missing cell or an unknown word."""
        return self._ensemble.predict(inputs)

    def save(self, path: Path) -> None:
        ensemble = self._ensemble
        arrays = {"counts": ensemble.counts, **ensemble.preparation.arrays()}
        for place, name in enumerate(ensemble.weights):
            arrays |= prefixed(f"{place}.", ensemble.members[name].arrays())
        write_model_file(Path(path), self.card, arrays)


def restore(card: Card, arrays: Arrays) -> CoresModel:
    preparation = Preparation(stored_word_counts(card), arrays)
    counts = np.asarray(arrays["counts"], dtype=np.float64)
    if (
        counts.ndim != 1
        or not ((counts >= 1) & (counts < 2**31) & (counts == counts.round())).all()
    ):
        raise ValueError("its core counts are not whole numbers")
    weights = {str(name): float(weight) for name, weight in dict(card.settings["members"]).items()}
    if not weights or not all(0 < weight <= 1 for weight in weights.values()):
        raise ValueError("its members have no weights")
    members = {}
    for place, name in enumerate(weights):
        own = under(f"{place}.", arrays)
        members[name] = FAMILIES[family_of(name)](own, preparation.columns, len(counts))
    model = CoresModel(card, Ensemble(preparation, counts, members, weights))
    reading = model.reading
    names = [card.target, *model.settings]
    names += filter(
        None, (reading.target, reading.cores, reading.time, reading.speedup, reading.program)
    )
    if not is_words(names) or not all(isinstance(count, int) for count in reading.probes or ()):
        raise ValueError("its columns or probes are not names and counts")
    if not 0 <= (reading.tolerance or 0) < 1:
        raise ValueError("its tolerance is not a share")
    return model
