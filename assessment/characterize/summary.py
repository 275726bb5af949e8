"""Reads a table's columns, and gathers every analysis of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from assessment.characterize.autocorrelation import Autocorrelation, autocorrelation
from assessment.characterize.correlations import Correlate, Correlations, correlates, correlations
from assessment.characterize.distributions import (
    Distribution,
    Histogram,
    by_group,
    distribution,
    histogram,
)
from assessment.characterize.grid import Grid, Outline, on_grid, outline
from assessment.characterize.peaks import Peaks, peaks
from assessment.characterize.periods import Spectrum, spectrum
from assessment.characterize.profiles import Slot, profiles
from assessment.telemetry.columns import read_numbers, refuse_too_many, spelled
from assessment.telemetry.devices import device_column, label_columns
from assessment.telemetry.quantities import units_in
from assessment.telemetry.reader import Telemetry, read_telemetry
from assessment.telemetry.row_numbers import counts_the_rows, is_index
from specs import InputError, Table
from specs.errors import suggest
from specs.tables.dates import looks_like_date

_MOST_GROUPS = 5000
_FEWEST_STEPS = 8
_YEAR_1980, _YEAR_2200 = 3.2e8, 7.2e9
# The first column that matches in each row is a default target.
_USUAL_TARGETS = (
    ("power|watt",),
    ("cpu.?(?:usage|util|load|user|percent)|^cpu$|^%use?r$", "util|(?<![a-z])load(?!s|.miss)"),
)


@dataclass(frozen=True)
class Clock:
    column: str
    zone: str | None  # None where the times count from an origin of their own
    start: float
    end: float
    times: int
    step: float
    gaps: int
    seconds_in_gaps: float


@dataclass(frozen=True)
class Target:
    """A column in depth. With too few times, it has only a histogram and correlates."""

    histogram: Histogram
    correlates: list[Correlate]
    outline: Outline | None = None
    daily: list[Slot] | None = None
    weekly: list[Slot] | None = None
    autocorrelation: Autocorrelation | None = None
    spectrum: Spectrum | None = None
    peaks: Peaks | None = None


@dataclass(frozen=True)
class TelemetrySummary:
    rows: int
    clock: Clock
    units: dict[str, str]
    distributions: dict[str, Distribution]
    groups: dict[str, dict[str, dict[str, Distribution]]]  # by grouping column, group and column
    correlations: Correlations
    targets: dict[str, Target]
    notes: list[str]


def characterize(
    table: Table,
    *,
    targets: Sequence[str] = (),
    features: Sequence[str] = (),
    by: Sequence[str] = (),
    time: str | None = None,
    time_unit: str | None = None,
    zone: str | None = None,
    units: Mapping[str, str] | None = None,
) -> TelemetrySummary:
    """Summarises a table of telemetry.

    `targets` are studied in time as well. `features` are the other columns, by default all of them.
    """
    telemetry = read_telemetry(table, time, unit=time_unit)
    if not len(telemetry):
        raise InputError(f"{table.source} has no row with a time")
    targets, features, by = (spelled(table, names) for names in (targets, features, by))
    if not by and (device := device_column(table)):
        by = [device]
    labels = [] if features else _labels(telemetry, [*targets, *by])
    names = _names(telemetry, targets, features, [*by, *labels])
    given = _given_units(table, names, units or {})
    frame = pd.DataFrame({n: read_numbers(telemetry.table, n, given.get(n)) for n in names})
    varying = [name for name in frame.columns if frame[name].nunique() > 1]
    groups = {name: _read_groups(telemetry.table, name) for name in by}
    local = _read_zone(telemetry, zone)
    times = telemetry.times[telemetry.entries]
    clock = _clock(telemetry, _step(telemetry, list(groups.values())), local)
    found = correlations(frame[varying])
    in_time = frame.groupby(telemetry.entries).mean()

    notes, studied = _notes(table, telemetry, frame, varying, [*by, *labels], features), {}
    if labels:
        notes.append(f"Row numbers or labels, so left out: {', '.join(labels)}.")
    for name in targets or _usual_targets(varying):
        if name not in varying:
            continue
        values = frame[name].to_numpy()
        studied[name] = Target(histogram(values), correlates(name, found, in_time))
        grid = on_grid(times, values, clock.step) if clock.step > 0 else None
        if grid is None or grid.known.sum() < _FEWEST_STEPS or not np.ptp(grid.values[grid.known]):
            notes.append(f"{name} has too few times, or too little change, to follow in time.")
            continue
        if grid.step > clock.step:
            notes.append(f"The times span so long that {name} is averaged over {grid.step:g} s.")
        studied[name] = _followed(studied[name], grid, local)
    if zone and looks_like_date(telemetry.table.text(telemetry.time_column)[0]):
        notes.append("Dates that name no zone are read as UTC. If they are local, give no --zone.")
    return TelemetrySummary(
        rows=len(frame),
        clock=clock,
        units=units_in(telemetry.table, names) | given,
        distributions={name: distribution(frame[name].to_numpy()) for name in frame.columns},
        groups={name: by_group(frame, cells) for name, cells in groups.items()},
        correlations=found,
        targets=studied,
        notes=notes,
    )


def _followed(target: Target, grid: Grid, zone: tzinfo | None) -> Target:
    daily, weekly = profiles(grid, zone)
    return replace(
        target,
        outline=outline(grid),
        daily=daily or None,
        weekly=weekly or None,
        autocorrelation=autocorrelation(grid),
        spectrum=spectrum(grid),
        peaks=peaks(grid),
    )


def _labels(telemetry: Telemetry, named: Sequence[str]) -> list[str]:
    """The columns of numbers that measure nothing, other than those that the user named."""
    table = telemetry.table
    before_time = table.columns[: table.columns.index(telemetry.time_column)]
    labels = [*label_columns(table), *(n for n in before_time if counts_the_rows(table, n))]
    return [
        name
        for name in telemetry.numeric_columns()
        if name not in named and (name in labels or is_index(table, name))
    ]


def _names(
    telemetry: Telemetry, targets: Sequence[str], features: Sequence[str], left_out: Sequence[str]
) -> list[str]:
    table = telemetry.table
    others = features or [name for name in telemetry.numeric_columns() if name not in left_out]
    names = list(dict.fromkeys([*others, *targets]))
    if not names:
        raise InputError(f"{table.source} has no column of numbers beside its time")
    refuse_too_many(table, names)
    return names


def _given_units(table: Table, names: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    units = {}
    for typed, unit in given.items():
        name = table.find(typed) or typed
        if name not in names:
            raise InputError(f"--unit: no column of numbers is '{name}'{suggest(name, names)}")
        units[name] = unit
    return units


def _read_groups(table: Table, name: str) -> list[str]:
    labels = [label or "(empty)" for label in table.plain_text(name)]
    if (count := len(set(labels))) > _MOST_GROUPS:
        raise InputError(
            f"{table.source}, column {name}: --by takes {_MOST_GROUPS:,} groups, not {count:,}"
        )
    return labels


def _read_zone(telemetry: Telemetry, name: str | None) -> tzinfo | None:
    median = np.median(telemetry.times)
    if telemetry.counts_milliseconds or not _YEAR_1980 < median < _YEAR_2200:
        if name:
            raise InputError(f"--zone needs dates, and {telemetry.time_column} holds none")
        return None
    times = telemetry.times[telemetry.entries]
    is_stray = (times < _YEAR_1980) | (times > _YEAR_2200)
    telemetry.table.refuse(telemetry.time_column, is_stray, "is far from the other rows' dates")
    try:
        return ZoneInfo(name) if name else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InputError(f"there is no time zone '{name}'; one is Europe/Amsterdam") from error


def _step(telemetry: Telemetry, groupings: Sequence[list[str]]) -> float:
    """The time between readings. Where nodes report in turn, it is that between one node's."""
    step, times = telemetry.step, pd.Series(telemetry.times[telemetry.entries]).sort_values()
    for labels in groupings:
        waits = times.groupby(pd.Series(labels)).diff()
        if (waits > 0).any():
            step = max(step, round(float(waits[waits > 0].quantile(0.5, "lower")), 6))
    return step


def _clock(telemetry: Telemetry, step: float, zone: tzinfo | None) -> Clock:
    waits = np.diff(telemetry.times)
    gaps = waits[waits > 1.5 * step]
    return Clock(
        column=telemetry.time_column,
        zone=str(zone) if zone else None,
        start=float(telemetry.times[0]),
        end=float(telemetry.times[-1]),
        times=len(telemetry),
        step=step,
        gaps=len(gaps),
        seconds_in_gaps=float((gaps - step).sum()),
    )


def _usual_targets(names: Sequence[str]) -> list[str]:
    chosen = []
    for patterns in _USUAL_TARGETS:
        chosen += [name for p in patterns for name in names if re.search(p, name, re.I)][:1]
    return chosen or list(names[:1])


def _notes(
    table: Table,
    telemetry: Telemetry,
    frame: pd.DataFrame,
    varying: Sequence[str],
    labels: Sequence[str],
    features: Sequence[str],
) -> list[str]:
    notes = []
    if untimed := len(table) - len(frame):
        notes.append(f"Rows without a time are passed over: {untimed:,}.")
    if telemetry.counts_milliseconds:
        notes.append(f"{telemetry.time_column} is read as milliseconds; see --time-unit.")
    if len(telemetry) < len(frame):
        notes.append("Rows share times. Whatever follows a column in time takes their mean.")
    used = {*frame.columns, *labels, telemetry.time_column, telemetry.date_column}
    if not features and (unused := [name for name in table.columns if name not in used]):
        notes.append(f"Not numbers, or empty: {', '.join(unused)}.")
    if constant := [name for name in frame.columns if name not in varying]:
        notes.append(f"Constant, so not correlated or followed in time: {', '.join(constant)}.")
    return notes
