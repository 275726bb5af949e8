"""What every learner of waits is given, how much each job counts, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from assessment.forecast.model_file import Arrays
from assessment.forecast.wait.log import Records
from assessment.forecast.wait.replay import States
from specs.arrays import Floats, Ints

_BURST_SECONDS, _BURST_DISCOUNT = 3600, 0.3
_HALF_LIFE = 1 / 3  # of the jobs
EPOCHS = 10
_ROWS_AT_ONCE = 1024


class Examples(NamedTuple):
    rows: Ints
    classes: Ints
    weights: Floats  # their mean is 1

    def thinned(self, most: int, rng: np.random.Generator) -> "Examples":
        """About `most`, keeping the weighty ones, and weighted so as to stand for all."""
        if len(self.rows) <= most:
            return self
        chances = self.weights
        for _ in range(20):
            chances = np.minimum(chances * most / chances.sum(), 1)
        kept = rng.random(len(chances)) < chances
        weights = self.weights[kept] / chances[kept]
        return Examples(self.rows[kept], self.classes[kept], weights / weights.mean())


def for_training(jobs: Records, rows: Ints, classes: Ints) -> Examples:
    """A user's thousand like jobs teach less than a thousand others, and old jobs less than new."""
    hours = jobs["submit"][rows] // _BURST_SECONDS
    bursts = np.column_stack([jobs["user"][rows], hours, classes])
    _, burst, sizes = np.unique(bursts, axis=0, return_inverse=True, return_counts=True)
    ages = np.linspace(1, 0, len(rows))
    return balanced(rows, classes, 0.5 ** (ages / _HALF_LIFE) / sizes[burst] ** _BURST_DISCOUNT)


def balanced(rows: Ints, classes: Ints, weights: Floats | None = None) -> Examples:
    """Every class weighs the same, as it does in balanced accuracy."""
    weights = np.ones(len(rows)) if weights is None else weights
    weights = weights / np.bincount(classes, weights)[classes]
    return Examples(rows, classes, weights / weights.mean())


class Classifier(Protocol):
    stopped_at: int  # the round or epoch that was kept

    def odds(self, states: States, rows: Ints) -> Floats:
        """[rows, classes]: the probabilities if all classes were equally common."""

    def arrays(self) -> Arrays: ...


@dataclass(frozen=True)
class Lesson:
    states: States
    training: Examples
    validation: Examples  # for stopping early
    seed: int
    epochs: int = EPOCHS  # a network's; trees take more jobs and rounds in proportion
    stop_at: int | None = None  # a round or epoch, in place of stopping early
    on_progress: Callable[[float], None] = lambda share: None


def in_batches(function: Callable[[Ints], NDArray[Any]], rows: Ints) -> NDArray[Any]:
    """The features of a whole log would take gigabytes."""
    starts = range(0, len(rows), _ROWS_AT_ONCE)
    return np.concatenate([function(rows[start : start + _ROWS_AT_ONCE]) for start in starts])
