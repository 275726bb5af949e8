"""How far off a model is, at its furthest step."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from assessment.forecast.series.model import WindowModel
from assessment.forecast.series.task import TEST_SHARE, Series, Split, labelled_ends, labels_at
from specs import InputError
from specs.arrays import Floats


@dataclass(frozen=True)
class Score:
    rmse: float
    mae: float
    relative_error: float  # the mean of |error| / |actual|; NaN if an actual value is 0

    @classmethod
    def of(cls, actual: Floats, predicted: Floats) -> Self:
        errors = np.abs(predicted - actual)
        relative = np.mean(errors / np.abs(actual)) if actual.all() else np.nan
        return cls(float(np.sqrt(np.mean(errors**2))), float(errors.mean()), float(relative))


class Tested(NamedTuple):
    """A model's forecasts for the test rows, each made from earlier rows alone."""

    times: Floats
    actual: Floats
    predicted: Floats
    low: Floats
    high: Floats
    last_reading: Floats  # the target as it was last measured before the forecast; may be NaN
    rmse_by_step: Floats

    @property
    def score(self) -> Score:
        return Score.of(self.actual, self.predicted)

    @property
    def persistence(self) -> Score | None:
        """The score of repeating the last reading, where there is one."""
        known = ~np.isnan(self.last_reading)
        return Score.of(self.actual[known], self.last_reading[known]) if known.any() else None

    @property
    def coverage(self) -> float:
        return float(np.mean((self.low <= self.actual) & (self.actual <= self.high)))


def score_on_test(model: WindowModel, series: Series, test_share: float = TEST_SHARE) -> Tested:
    task, count = model.task, len(series.target)
    ends = labelled_ends(series, task, Split.of(count, test_share).test, count)
    if not len(ends):
        raise InputError(
            f"the last {100 * test_share:g}% of {series.telemetry.table.source} has nothing to "
            f"test on: that takes {task.window + task.leads[-1]} rows with no gap, "
            f"and '{task.target}'"
        )
    actual = labels_at(series, task, ends)
    predicted, low, high = model.forecasts(series, ends, len(ends))
    return Tested(
        series.telemetry.times[ends + task.leads[-1]],
        actual[:, -1],
        predicted[:, -1],
        low[:, -1],
        high[:, -1],
        series.target[ends - task.estimate],
        np.sqrt(np.mean((predicted - actual) ** 2, axis=0)),
    )
