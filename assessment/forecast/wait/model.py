"""A trained model of queue waits, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from assessment.forecast.model_file import Arrays, Card, write_model_file
from assessment.forecast.models import Model
from assessment.forecast.wait.calibration import calibrated
from assessment.forecast.wait.classes import CLASSES
from assessment.forecast.wait.learning import Classifier
from assessment.forecast.wait.log import INPUTS, Log
from assessment.forecast.wait.methods import GRAPH, METHODS, restore_classifier
from assessment.forecast.wait.replay import States, states_after
from assessment.forecast.wait.scores import Waits
from assessment.forecast.wait.usual import Usual
from specs.arrays import Floats, Ints


@dataclass
class WaitModel(Model):
    """Gives a request its own wait, which moves with the queue."""

    card: Card
    classifiers: Mapping[str, Classifier]  # its method's, and the graph network for its attention
    calibration: Floats
    class_waits: Floats  # the mean wait within each class
    usual: Usual

    def forecast(self, states: States, rows: Ints) -> Waits:
        members = METHODS[self.card.method]
        return self.from_odds({name: self.classifiers[name].odds(states, rows) for name in members})

    def from_odds(self, by_classifier: Mapping[str, Floats]) -> Waits:
        odds = np.mean([by_classifier[name] for name in METHODS[self.card.method]], axis=0)
        probabilities = calibrated(odds, self.calibration)
        return Waits(odds.argmax(axis=1), probabilities, probabilities @ self.class_waits)

    def states_for(self, queue: Log, moment: float, requests: Floats) -> States:
        """`requests` is [jobs, card.inputs], with NaN for what is usual at that many cores."""
        return states_after(queue.jobs, queue.new_jobs(moment, self.usual.completed(requests)))

    def attention(self, states: States, rows: Ints) -> Floats | None:
        """A share for each of the states' neighbours, if the graph network was trained."""
        attend = getattr(self.classifiers.get(GRAPH), "attention", None)
        return attend(states, rows) if attend else None

    def save(self, path: Path) -> None:
        arrays = {
            f"{name}/{key}": array
            for name, classifier in self.classifiers.items()
            for key, array in classifier.arrays().items()
        }
        own = {"calibration": self.calibration, "waits": self.class_waits}
        write_model_file(Path(path), self.card, arrays | own | {"usual": self.usual.table})


def restore(card: Card, arrays: Arrays) -> WaitModel:
    parts: dict[str, dict[str, Floats]] = {name: {} for name in METHODS[card.method]}
    for path, array in arrays.items():
        name, _, key = path.partition("/")
        if key:
            parts.setdefault(name, {})[key] = array
    calibration, waits = (np.asarray(arrays[name], np.float64) for name in ("calibration", "waits"))
    if (calibration.shape, waits.shape, card.inputs) != ((CLASSES + 1,), (CLASSES,), [*INPUTS]):
        raise ValueError("its classes or inputs are not those of a model of waits")
    for path, array in arrays.items():
        # A leaf's threshold and a constant feature's deviation are infinite.
        may_be_infinite = path.endswith(("threshold", "deviation"))
        if (np.isnan(array) if may_be_infinite else ~np.isfinite(array)).any():
            raise ValueError("it has weights that are not numbers")
    first, last = card.settings["trained_on"]
    if not all(isinstance(n, int | float) for n in (first, last, card.settings["most_cores"])):
        raise ValueError("it does not say which jobs it learned from")
    classifiers = {name: restore_classifier(name, own) for name, own in parts.items()}
    return WaitModel(card, classifiers, calibration, waits, Usual(arrays["usual"]))
