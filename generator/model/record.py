"""The best single result so far."""

import numpy as np

from generator.stateful import Stateful
from specs import Floats


class Record(Stateful):
    saved = ("params", "loss", "age")

    def __init__(self, parameters: int) -> None:
        self.params, self.loss = np.zeros(parameters), np.inf
        self.age = 0  # results since it was set

    def learn(self, params: Floats, losses: Floats) -> None:
        self.age += len(losses)
        if len(losses) and losses[row := int(losses.argmin())] < self.loss:
            self.params, self.loss = params[row].copy(), float(losses[row])
            self.age = len(losses) - 1 - row
