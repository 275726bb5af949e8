"""From inputs to the columns that a model is fitted to."""

from collections.abc import Sequence

import numpy as np

from assessment.forecast.model_file import Arrays, Card
from specs import InputError
from specs.arrays import Floats


class Encoding:
    """Numbers are scaled to [0, 1], each word gets a column, and so does a cell's absence."""

    def __init__(self, word_counts: Sequence[int], arrays: Arrays) -> None:
        """`word_counts` has an entry for each input, which is 0 for a number."""
        self._numbers = np.flatnonzero(np.equal(word_counts, 0))
        self._texts = [(place, count) for place, count in enumerate(word_counts) if count]
        self._scaling = np.asarray(arrays["scaling"], dtype=np.float64)
        if self._scaling.shape != (5, len(self._numbers)) or not np.isfinite(self._scaling).all():
            raise ValueError("its scaling does not fit its inputs")
        self._low, self._span, self._usual = self._scaling[:3]
        if (self._span <= 0).any():
            raise ValueError("its scaling has an empty range")
        self._logged, self._may_miss = map(np.flatnonzero, self._scaling[3:])
        self.inputs = len(word_counts)
        self.columns = len(self._numbers) + len(self._may_miss) + sum(word_counts)

    @classmethod
    def fit(cls, inputs: Floats, word_counts: Sequence[int], *, logs: bool) -> "Encoding":
        """With `logs`, an input that is always positive is taken by its logarithm."""
        scaling = []
        for column in inputs.T[np.equal(word_counts, 0)]:
            missing = np.isnan(column)
            known = np.zeros(1) if missing.all() else column[~missing]
            logged = logs and known.min() > 0
            known = np.log(known) if logged else known
            span = np.ptp(known) or 1.0
            usual = (np.median(known) - known.min()) / span
            scaling.append((known.min(), span, usual, logged, missing.any()))
        return cls(word_counts, {"scaling": np.reshape(scaling, (-1, 5)).T})

    def arrays(self) -> Arrays:
        return {"scaling": self._scaling}

    def encode(self, inputs: Floats) -> Floats:
        inputs = np.asarray(inputs, dtype=np.float64)
        if inputs.ndim != 2 or inputs.shape[1] != self.inputs:
            raise InputError(f"expected rows of {self.inputs} inputs, not {inputs.shape}")
        numbers = np.asarray(inputs.T[self._numbers], dtype=np.float64)
        missing = np.isnan(numbers)
        numbers[self._logged] = np.log(np.maximum(numbers[self._logged], 1e-300))
        with np.errstate(over="ignore"):
            scaled = (numbers - self._low[:, None]) / self._span[:, None]
        # A trend is followed for one more width of the measured range, and then held.
        scaled = np.where(missing, self._usual[:, None], scaled.clip(-1, 2))
        words = [inputs[:, place] == np.arange(count)[:, None] for place, count in self._texts]
        return np.concatenate([scaled, missing[self._may_miss], *words]).T


def stored_word_counts(card: Card) -> list[int]:
    levels = card.settings["levels"]
    if not isinstance(levels, dict) or not all(map(is_words, [card.inputs, *levels.values()])):
        raise ValueError("its inputs are not lists of words")
    return [len(levels.get(name, ())) for name in card.inputs]


def is_words(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, str) for v in value)
