"""What is forecast and from what: a table as a series, its windows, and its split in time."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from assessment.telemetry.columns import read_numbers
from assessment.telemetry.devices import device_column
from assessment.telemetry.reader import Telemetry, read_telemetry
from specs import InputError, Table
from specs.arrays import Bools, Floats, Ints
from specs.errors import suggest

MOST_STEPS, MOST_WINDOW = 100, 512
_MOST_INPUTS = 4000
_ROWS_CARRIED = 2
_DAY = 86400
TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.2  # of the training part


class Series(NamedTuple):
    """A table's entries, oldest first, as one task needs them."""

    telemetry: Telemetry
    follows: Bools
    inputs: Floats  # [entries, task.width]
    target: Floats  # as measured, with NaN where it is missing


@dataclass(frozen=True)
class Task:
    target: str
    features: list[str]
    steps: int  # 1 for an estimate
    estimate: bool
    window: int
    daily: bool  # whether the time of day is an input
    where: dict[str, str]  # the cells that mark this series' rows, in a table of several

    def __post_init__(self) -> None:
        if not 1 <= self.steps <= MOST_STEPS:
            raise InputError(f"--steps must be from 1 to {MOST_STEPS}, not {self.steps}")
        if not 1 <= self.window <= MOST_WINDOW:
            raise InputError(f"--window must be from 1 to {MOST_WINDOW}, not {self.window}")
        if self.estimate and not self.features:
            raise InputError("--estimate needs --features: the columns that measure the load")
        if self.estimate and self.target in self.features:
            raise InputError(f"'{self.target}' is the target, so it cannot be an estimate's input")
        if self.window * self.width > _MOST_INPUTS:
            raise InputError(
                f"{self.window} rows of {self.width} columns are over {_MOST_INPUTS:,} inputs; "
                "give fewer --features or a shorter --window"
            )

    @property
    def columns(self) -> list[str]:
        """The inputs. A prediction's first is the target's own history."""
        return self.features if self.estimate else [self.target, *self.features]

    @property
    def width(self) -> int:
        return len(self.columns) + 2 * self.daily

    @property
    def leads(self) -> range:
        """How many entries after a window's last each output lies."""
        return range(1) if self.estimate else range(1, self.steps + 1)

    def read(
        self,
        table: Table,
        time: str | None,
        unit: str | None,
        step: float | None,
        units: Mapping[str, str] | None = None,
    ) -> Series:
        """`unit` is the time's. Columns are converted to `units`, as by `read_quantities`."""
        units = units or {}
        telemetry = read_telemetry(self._own_rows(table), time, unit=unit, step=step)
        follows = telemetry.follows()
        # An estimate is for where there is no meter.
        is_absent = self.estimate and not table.find(self.target)
        target = np.full(len(telemetry), np.nan)
        if not is_absent:
            target = telemetry.column(self.target, units.get(self.target))
        _refuse_mixed_series(telemetry, self.features[0] if is_absent else self.target)
        columns = (telemetry.column(name, units.get(name)) for name in self.columns)
        inputs = [_carried_forward(values, follows) for values in columns]
        if self.daily:
            angle = 2 * np.pi * (telemetry.times % _DAY) / _DAY
            inputs += [np.sin(angle), np.cos(angle)]
        return Series(telemetry, follows, np.column_stack(inputs), target)

    def _own_rows(self, table: Table) -> Table:
        for name, wanted in self.where.items():
            cells = table.text(name)
            if cells and wanted not in cells:
                known = suggest(wanted, dict.fromkeys(cells))
                raise InputError(f"{table.source} has no row whose {name} is '{wanted}'{known}")
            table = table.where(np.array([cell == wanted for cell in cells], dtype=bool))
        return table


def _refuse_mixed_series(telemetry: Telemetry, name: str) -> None:
    """A few repeated times are averaged. Many, with differing values, are several machines."""
    if device := device_column(telemetry.table):
        labels = list(dict.fromkeys(telemetry.table.text(device)))
        raise InputError(
            f"{telemetry.table.source} has {len(labels)} series, one for each {device}; "
            f"choose one, as with --where {shlex.quote(f'{device}={labels[0]}')}"
        )
    if len(telemetry) == len(telemetry.table):
        return
    values = read_numbers(telemetry.table, name)
    differs = ~np.isclose(values, telemetry.column(name)[telemetry.entries]) & ~np.isnan(values)
    if differs.sum() > len(values) / 5:
        reason = (
            f"has several values of '{name}', as many times do; "
            "choose one series with --where COLUMN=VALUE, or write the times in full"
        )
        telemetry.table.refuse(telemetry.time_column, differs, reason)


def _carried_forward(values: Floats, follows: Bools) -> Floats:
    """A missing cell takes the one before. Interpolating would let the future in."""
    for _ in range(_ROWS_CARRIED):
        values = np.where(np.isnan(values) & follows, np.roll(values, 1), values)
    return values


class Split(NamedTuple):
    """The entries before `validation` are fitted. Those from `test` on take no part in training."""

    validation: int
    test: int

    @classmethod
    def of(cls, entries: int, test_share: float) -> Self:
        if not 0 <= test_share <= 0.9:
            raise InputError(f"--test-share must be from 0 to 0.9, not {test_share}")
        test = int(entries * (1 - test_share))
        return cls(int(test * (1 - _VALIDATION_SHARE)), test)

    def earlier(self) -> list[Self]:
        """The splits that roll back from this one, each validating on as many entries."""
        size = self.test - self.validation
        return [type(self)(self.validation - n * size, self.test - n * size) for n in (2, 1)]


class Scaler(NamedTuple):
    centre: Floats
    spread: Floats

    @classmethod
    def fit(cls, values: Floats) -> Self:
        centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        # Nothing can be learned from a constant column, so it is ignored if it moves later.
        return cls(centre, np.where(spread > 1e-12 * np.abs(centre), spread, np.inf))

    def scaled(self, values: Floats) -> Floats:
        return (values - self.centre) / self.spread


def window_ends(series: Series, task: Task) -> Ints:
    """The last entry of each window that has all its inputs and no gap."""
    is_known = ~np.isnan(series.inputs.sum(axis=1))
    return np.flatnonzero(_run_lengths(is_known, series.follows) >= task.window)


def labelled_ends(series: Series, task: Task, start: int, stop: int) -> Ints:
    """Those windows whose outputs were all measured, between these entries and with no gap."""
    first, last = task.leads[0], task.leads[-1]
    ends = window_ends(series, task)
    ends = ends[(ends + first >= start) & (ends + last < stop)]
    measured = _run_lengths(~np.isnan(series.target), series.follows)
    is_whole = (measured[ends + last] >= task.steps) & (
        task.estimate | series.follows[ends + first]
    )
    return ends[is_whole]


def windows_at(inputs: Floats, ends: Ints, window: int) -> Floats:
    """[ends, window, columns]"""
    return inputs.take(ends[:, None] + np.arange(1 - window, 1), axis=0)


def labels_at(series: Series, task: Task, ends: Ints) -> Floats:
    """[ends, steps]"""
    labels: Floats = series.target[ends[:, None] + np.array(task.leads)]
    return labels


def thinned(items: Ints, most: int) -> Ints:
    """At most so many, evenly spread."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(np.int64)]


def _run_lengths(is_known: Bools, follows: Bools) -> Ints:
    """For each entry, how many known ones in a row end there with no gap between them."""
    places = np.arange(len(is_known))
    starts = np.where(is_known, np.where(follows, 0, places), places + 1)
    return places + 1 - np.maximum.accumulate(starts)
