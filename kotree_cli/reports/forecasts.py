"""A study's forecasts: how they hold it back, and how they compare with what was then measured."""

from collections.abc import Iterator

import numpy as np

from generator.store.ticks import TickSample
from generator.views.forecasts import Comparison, compare_forecast
from generator.views.sample import Sample
from kotree_cli.pages import Axis, Block, Figure, Gallery, Notice, Series, Text, plot, trace
from kotree_cli.reports.axes import clock_axis, suits_logs
from kotree_cli.reports.quantities import percent, with_unit
from kotree_cli.text import counted, duration
from specs.tables.dates import YEAR_2001
from specs.units import titled

_MOST_POINTS, _HEIGHT = 600, 220


def forecast_blocks(sample: Sample, ticks: list[TickSample]) -> Iterator[Block]:
    latest, figures = ticks[-1] if ticks else None, []
    if caps := "; ".join(cap.text for cap in sample.forecasts.caps):
        yield _cap(caps, latest.cap_load if latest else None)
    for name in sample.goal.spec.forecast_names:
        found = compare_forecast(sample, name)
        if found.is_series and latest and name not in latest.forecasts:
            yield Notice(
                f"At the latest tick {name} had no telemetry, so its training mean stood in."
            )
        if any(name in tick.forecasts for tick in ticks):
            figures.append(_of_series(found, ticks))
        elif len(found.pairs):
            figures.append(_of_jobs(found))
        elif not found.is_series:
            yield Text(
                f"The forecast {name} is not checked, since no job reports what it predicts."
            )
    if figures:
        yield Gallery(figures, "Forecasts against what happened")


def _cap(caps: str, load: float | None) -> Block:
    if load is not None and load >= 1:
        return Notice(f"At the latest tick it made no jobs, as the forecast had reached: {caps}.")
    level = "" if load is None else f" The forecast's peak was {percent(load)} of that."
    return Text(f"It limits the jobs out, to keep under a cap: {caps}.{level}")


def _of_series(found: Comparison, ticks: list[TickSample]) -> Figure:
    seen = [tick for tick in ticks if found.name in tick.forecasts]
    rows = np.array([tick.forecasts[found.name] for tick in seen])
    measured_at, measured, forecast_for, forecast, low, high = rows.T
    # Telemetry may have dates where the fleet has none, or the other way round.
    is_unlike = (seen[-1].time < YEAR_2001) != (measured_at[-1] < YEAR_2001)
    shift = is_unlike * (seen[-1].time - measured_at[-1])
    clock, times = clock_axis(np.concatenate([measured_at, forecast_for]) + shift)
    series = [
        Series("measured", times[: len(rows)], measured),
        Series("forecast, 90% band", times[len(rows) :], forecast, "line", low, high),
    ]
    lead = float(np.median(forecast_for - measured_at))
    caption = f"Each forecast is drawn at the time that it was for, {duration(lead)} on."
    # Only where a tick saw the very moment, or near enough to be the same row.
    _, first = np.unique(forecast_for, return_index=True)
    gaps = np.abs(forecast_for[first, None] - measured_at)
    if (met := gaps.min(axis=1) <= max(lead / 10, 1)).any():
        actual, checked = measured[gaps.argmin(axis=1)[met]], first[met]
        ours, repeated = (
            with_unit(np.abs(actual - guess[checked]).mean(), found.unit)
            for guess in (forecast, measured)
        )
        caption += f" The {met.sum():,} that a later tick could check were off by {ours} on average"
        caption += f", and repeating the last reading by {repeated}." if lead else "."
    # The lines break where ticks had no telemetry.
    step = max(lead, np.diff([tick.time for tick in ticks]).max(initial=0))
    step /= 1 if clock.scale == "time" else 3600
    chart = trace(series, clock, Axis(titled(found.target, found.unit)), step=step, height=_HEIGHT)
    return Figure(f"forecast-{found.name}", f"The forecast {found.name}", chart, caption)


def _of_jobs(found: Comparison) -> Figure:
    pairs, quantity = found.pairs, titled(found.target, found.unit)
    error = with_unit(np.abs(np.diff(pairs)).mean(), found.unit)
    caption = f"Off by {error} on average, over {counted(len(pairs), 'result')}."
    forecast, measured = pairs[:: len(pairs) // _MOST_POINTS + 1].T
    ends = [measured.min(), measured.max()]
    series = [Series("jobs", measured, forecast, "points"), Series("exact", ends, ends, "dashed")]
    logs = suits_logs(pairs)
    x, y = (
        Axis(f"{kind} {quantity}", "log" if logs else "linear") for kind in ("measured", "forecast")
    )
    chart = plot(series, x, y, height=_HEIGHT)
    return Figure(f"forecast-{found.name}", f"The forecast {found.name}", chart, caption)
