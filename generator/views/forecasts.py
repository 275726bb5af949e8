"""What a study's forecasts are of, and how those for single jobs compare with the results."""

from typing import NamedTuple

import numpy as np

from generator.forecasts.following import SeriesForecast
from generator.views.sample import Sample
from specs.arrays import Floats
from specs.tables import fold


class Comparison(NamedTuple):
    name: str
    target: str
    unit: str | None
    is_series: bool
    pairs: Floats  # [results, forecast and measured]; none unless a metric has the target's name


def compare_forecast(sample: Sample, name: str) -> Comparison:
    function, card = sample.forecasts.functions[name], sample.forecasts.card(name)
    columns = [fold(column) for column in sample.goal.columns]
    pairs = np.empty((0, 2))
    if fold(card.target) in columns and name not in sample.forecasts.live:
        forecast = sample.goal.spec.forecast_values[name](sample.params, sample.cases)
        pairs = np.column_stack([forecast, sample.measured[:, columns.index(fold(card.target))]])
        pairs[~sample.succeeded, 1] = np.nan  # a penalty was not measured
    pairs, is_series = pairs[np.isfinite(pairs).all(axis=1)], isinstance(function, SeriesForecast)
    return Comparison(name, card.target, card.units.get(card.target), is_series, pairs)
