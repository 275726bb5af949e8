"""A trained model of queue waits, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from assessment.forecast.model_file import Arrays, Card
from assessment.forecast.models import Model
from assessment.forecast.wait.calibration import MOST_REMEMBERED, calibrated, recalibration
from assessment.forecast.wait.learning import Classifier
from assessment.forecast.wait.log import INPUTS, Log, Records
from assessment.forecast.wait.methods import GRAPH, METHODS, restore_classifier
from assessment.forecast.wait.replay import States, replay, states_after
from assessment.forecast.wait.scores import CLASSES, Waits
from assessment.forecast.wait.usual import Usual
from specs.arrays import Bools, Floats, Ints


def pool(odds: Mapping[str, Floats], shares: Mapping[str, float]) -> Floats:
    """The classifiers' odds, weighted by their shares."""
    return np.asarray(sum(share * odds[name] for name, share in shares.items()))


@dataclass
class WaitModel(Model):
    """Gives a request its own wait, which moves with the queue."""

    card: Card
    classifiers: Mapping[str, Classifier]  # its method's, and the graph network for its attention
    calibration: Floats
    class_waits: Floats  # the mean wait within each class
    usual: Usual

    @property
    def shares(self) -> dict[str, float]:
        """Of the classifiers, in the odds."""
        members = METHODS[self.card.method]
        return self.card.settings.get("shares") or dict.fromkeys(members, 1 / len(members))

    def odds(self, states: States, rows: Ints) -> Floats:
        odds = {name: self.classifiers[name].odds(states, rows) for name in self.shares}
        return pool(odds, self.shares)

    def forecast(self, states: States, rows: Ints) -> Waits:
        return self.from_odds(self.odds(states, rows))

    def from_odds(self, odds: Floats) -> Waits:
        probabilities = calibrated(odds, self.calibration)
        return Waits(odds.argmax(axis=1), probabilities, probabilities @ self.class_waits)

    def has_seen(self, log: Log) -> Bools:
        """Which of a log's jobs are from the times that the model was trained on."""
        first, last = self.card.settings["trained_on"]
        times = log.jobs["submit"] + (log.origin or 0)
        return np.asarray((first <= times) & (times <= last))

    def recalibrated(self, queue: Log, moment: float) -> "WaitModel":
        """The model, corrected by how the queue's newest jobs have fared up to `moment`."""
        # Of the jobs from before its first end, a live file holds only those that took long.
        is_whole = queue.jobs["submit"] > queue.jobs["end"].min(initial=np.inf)
        is_new = is_whole & ~self.has_seen(queue) & (queue.jobs["submit"] < moment)
        if not len(rows := np.flatnonzero(is_new)[-MOST_REMEMBERED:]):
            return self
        odds = self.odds(replay(queue.jobs, rows), np.arange(len(rows)))
        return self.taught(odds, queue.jobs[rows], moment)

    def taught(self, odds: Floats, jobs: Records, moment: float) -> "WaitModel":
        return replace(self, calibration=recalibration(self.calibration, odds, jobs, moment))

    def states_for(self, queue: Log, moment: float, requests: Floats) -> States:
        """`requests` is [jobs, card.inputs], with NaN for what is usual at that many cores."""
        return states_after(queue.jobs, queue.new_jobs(moment, self.usual.completed(requests)))

    def attention(self, states: States, rows: Ints) -> Floats | None:
        """A share for each of the states' neighbours, if the graph network was trained."""
        attend = getattr(self.classifiers.get(GRAPH), "attention", None)
        return attend(states, rows) if attend else None

    def arrays(self) -> Arrays:
        arrays = {
            f"{name}/{key}": array
            for name, classifier in self.classifiers.items()
            for key, array in classifier.arrays().items()
        }
        own = {"calibration": self.calibration, "waits": self.class_waits}
        return arrays | own | {"usual": self.usual.table}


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
    model = WaitModel(card, classifiers, calibration, waits, Usual(arrays["usual"]))
    if not all(name in classifiers and 0 <= share <= 1 for name, share in model.shares.items()):
        raise ValueError("its shares are not those of its classifiers")
    return model
