"""From a spec's `@forecast` lines to callables."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from assessment.forecast import JobModel, SeriesModel, load_model
from assessment.forecast.models import Model
from generator.batches import Jobs
from generator.forecasts.following import LiveFile, SeriesForecast, Source
from generator.forecasts.per_job import JobForecast
from generator.forecasts.queue import QueueForecast
from specs import InputError, Spec, SpecError
from specs.arrays import Floats, Ints
from specs.errors import suggest
from specs.spec import Forecast

if TYPE_CHECKING:
    from assessment.forecast.wait.model import WaitModel

ForecastFunction = Callable[[Jobs], Floats]


def load_forecasts(
    spec: Spec, own_load: Source | None = None, given: Mapping[str, ForecastFunction] | None = None
) -> dict[str, ForecastFunction]:
    """A time series that names no file to follow gets `own_load`. Those `given` need no file."""
    given = given or {}
    for name in given.keys() - set(spec.forecast_names):
        raise InputError(f"the spec has no forecast '{name}'{suggest(name, spec.forecast_names)}")
    functions: dict[str, ForecastFunction] = {}
    for forecast in spec.forecasts:
        name = forecast.name
        # A model may take the forecasts above it as inputs.
        functions[name] = given.get(name) or _load(
            _with_values(spec, functions), forecast, own_load
        )
    return functions


def on_own_load(spec: Spec) -> Spec:
    """Its time series follow no file. A model of waits still needs its queue."""
    forecasts = (
        replace(f, follow=None) if isinstance(_model(spec, f), SeriesModel) else f
        for f in spec.forecasts
    )
    return replace(spec, forecasts=tuple(forecasts))


def with_job_forecasts(spec: Spec, names: Collection[str]) -> Spec:
    """The spec as a fleet needs it, to give a job those of `names` that are forecasts."""
    wanted = [f for f in spec.forecasts if f.name in names and f.name not in spec.forecast_values]
    if not wanted:
        return spec
    functions = load_forecasts(
        replace(spec, forecasts=tuple(f for f in spec.forecasts if not f.follow))
    )
    for forecast in wanted:
        if not isinstance(functions[forecast.name], JobForecast):
            reason = f"{forecast.name} moves with time, so a job cannot be given it"
            raise SpecError(reason, forecast.place)
    return _with_values(spec, functions)


def values_of(name: str, function: ForecastFunction, params: Floats, cases: Ints) -> Floats:
    if not len(params):
        return np.empty(0)
    values = np.asarray(function(Jobs.candidates(params, cases)), dtype=np.float64)
    if values.size not in (1, len(params)):
        raise InputError(f"the forecast {name} gave {values.size} values for {len(params)} jobs")
    return np.broadcast_to(values.reshape(-1), len(params))


def _with_values(spec: Spec, functions: Mapping[str, ForecastFunction]) -> Spec:
    values = {name: partial(values_of, name, function) for name, function in functions.items()}
    return replace(spec, forecast_values=values)


def _model(spec: Spec, forecast: Forecast) -> Model:
    try:
        return load_model(spec.directory / forecast.file, forecast.content)
    except InputError as error:
        raise SpecError(str(error), forecast.place) from error


def _load(spec: Spec, forecast: Forecast, own_load: Source | None) -> ForecastFunction:
    model = _model(spec, forecast)
    path = spec.directory / forecast.follow if forecast.follow else None
    if isinstance(model, SeriesModel):
        return SeriesForecast(forecast.name, model, LiveFile(path) if path else own_load)
    if not isinstance(model, JobModel):
        return QueueForecast(spec, forecast, cast("WaitModel", model), path)
    if path:
        reason = f"this is a model of {model.card.kind} for each job, which follows no file"
        raise SpecError(reason, forecast.place)
    return JobForecast(spec, forecast, model)
