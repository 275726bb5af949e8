"""What every learner of waits is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from assessment.forecast.model_file import Arrays
from assessment.forecast.wait.replay import States
from assessment.forecast.wait.weights import Examples
from specs.arrays import Floats, Ints

EPOCHS = 10
_ROWS_AT_ONCE = 1024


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
