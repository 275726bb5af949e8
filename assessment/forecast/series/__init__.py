"""Forecasts of a column of telemetry, such as power or CPU load. Only the networks need torch."""

from assessment.forecast.series.model import BASELINES, WindowModel, restore
from assessment.forecast.series.scores import Score, Tested, score_on_test
from assessment.forecast.series.training import EPOCHS, METHODS, Trained, baselines_for, train
from assessment.forecast.series.windows import TEST_SHARE

__all__ = [
    "BASELINES",
    "EPOCHS",
    "METHODS",
    "TEST_SHARE",
    "Score",
    "Tested",
    "Trained",
    "WindowModel",
    "baselines_for",
    "restore",
    "score_on_test",
    "train",
]
