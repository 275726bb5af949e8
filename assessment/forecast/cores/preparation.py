"""Outlier handling and z-scores."""

from collections.abc import Sequence

import numpy as np

from assessment.forecast.encoding import Encoding
from assessment.forecast.model_file import Arrays
from specs.arrays import Floats

_FENCE = 3.0  # in ranges between the quartiles
_WORD_SIZE = 2.0  # in standard deviations: another word is further off than most numbers


class Preparation:
    """Numbers become z-scores, with outliers moved to the fences. Each word has a column."""

    def __init__(self, word_counts: Sequence[int], arrays: Arrays) -> None:
        self._encoding = Encoding(word_counts, arrays)
        self.columns = self._encoding.columns
        self._standard = np.asarray(arrays["standard"], dtype=np.float64)
        if self._standard.shape != (4, self.columns) or not np.isfinite(self._standard).all():
            raise ValueError("its z-scores do not fit its inputs")
        if (self._standard[3] < 1e-12).any():
            raise ValueError("its z-scores have no spread")

    @classmethod
    def fit(cls, inputs: Floats, word_counts: Sequence[int]) -> "Preparation":
        encoding = Encoding.fit(inputs, word_counts, logs=True)
        standard = np.tile([[0.0], [1.0], [0.0], [1 / _WORD_SIZE]], encoding.columns)
        numbers = encoding.encode(inputs).T[: list(word_counts).count(0)]
        for place, column in enumerate(numbers):
            lower, upper = np.quantile(column, [0.25, 0.75])
            # A column that mostly has one value, such as a rare option, has no outliers.
            reach = _FENCE * (upper - lower) or 1.0
            kept = column.clip(lower - reach, upper + reach)
            spread = kept.std() if kept.std() > 1e-12 else 1.0
            standard[:, place] = lower - reach, upper + reach, kept.mean(), spread
        return cls(word_counts, {**encoding.arrays(), "standard": standard})

    def arrays(self) -> Arrays:
        return {**self._encoding.arrays(), "standard": self._standard}

    def apply(self, inputs: Floats) -> Floats:
        low, high, mean, spread = self._standard
        prepared: Floats = (self._encoding.encode(inputs).clip(low, high) - mean) / spread
        return prepared
