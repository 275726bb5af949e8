"""One column of telemetry through time: its course, its cycles and its peaks."""

from collections.abc import Iterator, Sequence
from datetime import UTC

import numpy as np

from assessment.characterize import Slot, TelemetrySummary
from assessment.characterize.autocorrelation import Autocorrelation
from assessment.characterize.periods import Spectrum
from kotree_cli.pages import Axis, Block, Chart, Figure, Gallery, Series, Table, plot, trace
from kotree_cli.reports.quantities import Cell, long_time_unit, with_unit
from kotree_cli.telemetry_text import date_of, labelled, memory_text, moment
from kotree_cli.text import counted, duration
from specs.arrays import Floats

_HEIGHT = 200


def series_figures(summary: TelemetrySummary, name: str) -> Iterator[Figure]:
    target = summary.targets[name]
    if not (outline := target.outline) or not target.peaks:
        return
    peaks, count = target.peaks.highest, len(outline.times)
    axis, times = _clock(summary, [*outline.times, *(peak.time for peak in peaks)])
    series = [
        Series("mean and range", times[:count], outline.mean, "line", outline.low, outline.high)
    ]
    if peaks:
        series.append(Series("highest peaks", times[count:], [p.value for p in peaks], "points"))
    step = float(np.median(np.diff(times[:count])))
    chart = trace(series, axis, Axis(labelled(summary, name)), step=step)
    caption = f"Each point stands for {duration(outline.times[1] - outline.times[0])}."
    yield Figure(f"series-{name}", "Through time", chart, caption)


def cycle_blocks(summary: TelemetrySummary, name: str) -> Iterator[Block]:
    target, label = summary.targets[name], labelled(summary, name)
    clock = summary.clock.zone or "from time 0"
    profiles = [
        Figure(f"{kind}-{name}", f"By {slot}", _profile(slots, f"{slot} ({clock})", label))
        for kind, slot, slots in (
            ("daily", "hour of the day", target.daily),
            ("weekly", "day of the week", target.weekly),
        )
        if slots
    ]
    if profiles:
        yield Gallery(profiles, caption="The line is the mean, and the band the middle half.")
    if not target.autocorrelation or not target.spectrum:
        return
    unit = summary.units.get(name, name)
    yield Gallery(
        [
            _autocorrelation(name, target.autocorrelation),
            _spectrum(name, target.spectrum, f"amplitude ({unit})"),
        ]
    )
    if periods := target.spectrum.periods:
        rows = [(duration(p.seconds), Cell(p.amplitude), Cell(p.contrast, ".1f")) for p in periods]
        caption = (
            "The amplitude is half the swing. The contrast compares it with those of nearby "
            "periods, and one under 4 may be mere drift."
        )
        yield Table(
            ("Period", f"Amplitude ({unit})", "Contrast"), rows, "Dominant periods", caption
        )


def peak_blocks(summary: TelemetrySummary, name: str) -> Iterator[Block]:
    if not (peaks := summary.targets[name].peaks) or not peaks.highest:
        return
    rows = [
        (
            moment(summary, peak.time),
            Cell(peak.value),
            Cell(peak.prominence),
            duration(peak.seconds),
        )
        for peak in peaks.highest
    ]
    least = with_unit(peaks.least_prominence, summary.units.get(name))
    yield Table(
        (
            f"Time ({summary.clock.zone or 'from 0'})",
            labelled(summary, name),
            "Prominence",
            "Width",
        ),
        rows,
        "Highest peaks",
        f"Of {counted(peaks.count, 'peak')} with a prominence, or height above the surroundings, "
        f"over {least}.",
    )


def _clock(summary: TelemetrySummary, times: Sequence[float]) -> tuple[Axis, Floats]:
    if zone := summary.clock.zone:
        # An axis shows UTC, so it is given what the zone's clocks read.
        local = [date_of(time, zone).replace(tzinfo=UTC).timestamp() for time in times]
        return Axis(f"time ({zone})", "time"), np.array(local)
    unit, length = long_time_unit(max(times) - min(times))
    return Axis(f"time ({unit})"), np.array(times) / length


def _profile(slots: Sequence[Slot], period: str, label: str) -> Chart:
    low, mean, high = np.array([(slot.p25, slot.mean, slot.p75) for slot in slots]).T
    series = [Series("", range(len(slots)), mean, "line", low, high)]
    return plot(series, Axis(period, labels=[s.label for s in slots]), Axis(label), height=_HEIGHT)


def _autocorrelation(name: str, found: Autocorrelation) -> Figure:
    unit, length = long_time_unit(found.lags[-1])
    lags, band = np.array(found.lags) / length, np.array(found.band)
    series = [
        Series("measured", lags, found.values),
        Series("chance, 95% band", lags, 0 * band, "dashed", -band, band),
    ]
    y = Axis("correlation", domain=(-1, 1))
    chart = trace(series, Axis(f"lag ({unit})"), y, height=_HEIGHT)
    return Figure(f"autocorrelation-{name}", "Autocorrelation", chart, memory_text(found))


def _spectrum(name: str, found: Spectrum, amplitude: str) -> Figure:
    unit, length = long_time_unit(found.seconds[0] / 10)
    series = [Series("spectrum", np.array(found.seconds) / length, found.amplitudes)]
    if found.periods:
        periods, amplitudes = np.array([(p.seconds / length, p.amplitude) for p in found.periods]).T
        series.append(Series("dominant periods", periods, amplitudes, "points"))
    chart = trace(series, Axis(f"period ({unit})", "log"), Axis(amplitude), height=_HEIGHT)
    return Figure(f"spectrum-{name}", "Spectrum", chart, "After a straight trend is taken out.")
