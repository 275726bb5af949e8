"""The best single result so far."""

import numpy as np

from generator.stateful import Stateful
from specs.arrays import Floats

_MOST_LEADING, _RESULTS_PER_LEADING = 100, 50


class Record(Stateful):
    saved = ("params", "values", "loss", "age", "_leading")

    def __init__(self, parameters: int, columns: int) -> None:
        self.params, self.loss = np.zeros(parameters), np.inf
        self.values = np.zeros(columns)  # for the average case
        self.age = 0  # results since it was set
        self._leading = np.empty(0)  # the least losses, in order

    def bar(self, results: int) -> float:
        """A loss below this would be among the leading few of so many results."""
        leading = self._leading[: 1 + results // _RESULTS_PER_LEADING]
        return max(float(leading[-1]), self.loss) if len(leading) else self.loss

    def rescore(self, loss: float) -> None:
        self.loss, self._leading = loss, np.empty(0)

    def learn(self, params: Floats, values: Floats, losses: Floats) -> None:
        self.age += len(losses)
        bar = self._leading[-1] if len(self._leading) == _MOST_LEADING else np.inf
        self._leading = np.sort(np.concatenate([self._leading, losses[losses < bar]]))[
            :_MOST_LEADING
        ]
        if len(losses) and losses[row := int(losses.argmin())] < self.loss:
            self.params, self.values = params[row].copy(), values[row].copy()
            self.loss, self.age = float(losses[row]), len(losses) - 1 - row
