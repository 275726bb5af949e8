"""A summary of telemetry as text."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from assessment.characterize import STRONG, Distribution, Slot, Target, TelemetrySummary
from assessment.characterize.autocorrelation import Autocorrelation
from kotree_cli.text import counted, duration, number, tabulated
from specs.errors import printable
from specs.units import titled

_STATISTICS = ("missing", "mean", "std", "min", "p5", "median", "p95", "max")
_LISTED, _BAR = 10, 20


def telemetry_text(summary: TelemetrySummary) -> str:
    spreads = {labelled(summary, name): own for name, own in summary.distributions.items()}
    parts = [_overview(summary), f"Distributions:\n{_spreads('column', spreads.items())}"]
    for name, target in summary.targets.items():
        parts.append(printable(f"== {labelled(summary, name)} =="))
        parts += _groups(summary, name)
        parts += _correlates(target)
        parts += _profile("By hour of the day", target.daily)
        parts += _profile("By day of the week", target.weekly)
        parts += _rhythms(target)
        parts += _peaks(summary, target)
    return "\n\n".join(parts)


def labelled(summary: TelemetrySummary, column: str) -> str:
    return titled(column, summary.units.get(column))


def ranked_groups(
    summary: TelemetrySummary, by: str, column: str
) -> list[tuple[str, Distribution]]:
    """By falling mean. Of many, the highest ten and the lowest ten."""
    groups = [(group, own[column]) for group, own in summary.groups[by].items()]
    groups = sorted((pair for pair in groups if pair[1].count), key=lambda pair: -pair[1].mean)
    return groups if len(groups) <= 2 * _LISTED else groups[:_LISTED] + groups[-_LISTED:]


def date_of(time: float, zone: str) -> datetime:
    return datetime.fromtimestamp(time, UTC if zone == "UTC" else ZoneInfo(zone))


def moment(summary: TelemetrySummary, time: float) -> str:
    zone = summary.clock.zone
    return f"{date_of(time, zone):%Y-%m-%d %H:%M:%S}" if zone else f"{time:,.10g} s"


def span_lines(summary: TelemetrySummary) -> list[str]:
    clock = summary.clock
    lines = [
        f"{counted(summary.rows, 'row')}, from {moment(summary, clock.start)} "
        f"to {moment(summary, clock.end)} ({clock.zone or 'no calendar'})."
    ]
    if clock.step > 0:
        gaps = f"{counted(clock.gaps, 'gap')}, of {duration(clock.seconds_in_gaps)} in all"
        lines.append(
            f"The step is {duration(clock.step)}, with {gaps if clock.gaps else 'no gap'}."
        )
    if not clock.zone:
        lines.append(f"{clock.column} holds no dates, so hours and days count from its 0.")
    return lines


def memory_text(found: Autocorrelation) -> str:
    fades = (
        f"It is within chance from a lag of {duration(found.memory)}."
        if found.memory
        else "It is beyond chance at every lag examined."
    )
    return f"{_at_lags(found.at)}. {fades}"


def _overview(summary: TelemetrySummary) -> str:
    return "\n".join(map(printable, [*span_lines(summary), *summary.notes]))


def _spreads(heading: str, spreads: Iterable[tuple[str, Distribution]]) -> str:
    rows = [(name, *(getattr(spread, part) for part in _STATISTICS)) for name, spread in spreads]
    return tabulated((heading, *_STATISTICS), rows)


def _groups(summary: TelemetrySummary, column: str) -> Iterator[str]:
    for by, groups in summary.groups.items():
        shown = ranked_groups(summary, by, column)
        some = f", the highest and lowest of {len(groups):,}" if len(shown) < len(groups) else ""
        yield f"By {printable(by)}{some}:\n{_spreads(by, shown)}"


def _correlates(target: Target) -> Iterator[str]:
    if others := target.correlates:
        rows = [
            (
                c.column,
                f"{c.pearson:+.3f}",
                p_text(c.pearson_p),
                f"{c.spearman:+.3f}",
                p_text(c.spearman_p),
            )
            for c in others[:_LISTED]
        ]
        yield (
            f"Of {counted(len(others), 'other column')}, "
            f"{sum(abs(c.pearson) >= STRONG for c in others)} reach a correlation of {STRONG} "
            f"by Pearson and {sum(abs(c.spearman) >= STRONG for c in others)} by Spearman:\n"
            + tabulated(("column", "Pearson", "p", "Spearman", "p"), rows)
        )


def p_text(value: float) -> str:
    return "<0.001" if value < 0.001 else number(round(value, 3))


def _profile(title: str, slots: list[Slot] | None) -> Iterator[str]:
    if known := [slot for slot in slots or () if slot.count]:
        low, high = min(known, key=lambda s: s.mean), max(known, key=lambda s: s.mean)
        width = _BAR / (high.mean - low.mean or 1)
        rows = [
            (s.label, s.mean, s.p25, s.p75, "#" * round(1 + width * (s.mean - low.mean)))
            for s in known
        ]
        table = tabulated(("", "mean", "p25", "p75", ""), rows)
        yield f"{title} (highest: {high.label}, lowest: {low.label}):\n{table}"


def _rhythms(target: Target) -> Iterator[str]:
    if found := target.autocorrelation:
        yield f"Autocorrelation: {memory_text(found)}"
    if target.spectrum and target.spectrum.periods:
        rows = [
            (duration(period.seconds), period.amplitude, f"{period.contrast:.1f}")
            for period in target.spectrum.periods
        ]
        table = tabulated(("period", "amplitude", "contrast"), rows)
        yield f"Dominant periods (a contrast under 4 may be mere drift):\n{table}"


def _at_lags(values: Mapping[str, float]) -> str:
    return ", ".join(f"{number(round(value, 3))} at one {lag}" for lag, value in values.items())


def _peaks(summary: TelemetrySummary, target: Target) -> Iterator[str]:
    if peaks := target.peaks:
        rows = [
            (moment(summary, peak.time), peak.value, peak.prominence, duration(peak.seconds))
            for peak in peaks.highest
        ]
        table = tabulated(("time", "value", "prominence", "width"), rows)
        found = (
            f"{counted(peaks.count, 'peak')} with a prominence over {peaks.least_prominence:.4g}"
        )
        yield f"{found}. The highest:\n{table}" if rows else f"{found}."
