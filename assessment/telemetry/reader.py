"""A table of measurements as a time series: in order, with its step and its gaps."""

import re
from dataclasses import dataclass

import numpy as np

from assessment.telemetry.columns import read_numbers
from assessment.telemetry.devices import label_columns
from assessment.telemetry.quantities import has_unit, is_missing, is_number_like
from assessment.telemetry.units import words_of
from specs import InputError, Table
from specs.arrays import Bools, Floats, Ints
from specs.tables.cells import MISSING, refuse_no_header
from specs.tables.dates import YEAR_2001

TIME_UNITS = {"s": 1, "ms": 1000}

_USUAL_TARGETS = {"power": "power|watt", "cpu": "cpu|util|busy|load|^%use?r$"}
_NO_READING = re.compile("limit|management", re.I)  # as in power.limit, beside power.draw
_CLOCK = re.compile(r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[-+a-z].*)?", re.I)
_TIME_NAMES = ("timestamp", "time", "datetime", "date_time", "date", "ts", "t", "epoch", "seconds")
_TIME_WORD = re.compile(r"(?:unix.?)?(?:time(?:.?stamp)?|date(?:.?time)?|epoch)(?![a-z])", re.I)
_NAMES_MILLISECONDS = re.compile(r"(?<![a-z])(?:ms|msec|millis(?:econds)?)\W*$", re.I)
_NAMES_SECONDS = re.compile(r"(?<![a-z])(?:s|secs?|seconds)\W*$", re.I)


@dataclass(frozen=True, eq=False)
class Telemetry:
    """One entry for each distinct time, oldest first."""

    table: Table  # the rows that have a time, in the file's order
    time_column: str
    times: Floats  # seconds, on the table's own clock
    step: float  # the usual seconds between entries; NaN with fewer than two
    entries: Ints  # for each of the table's rows, its place in `times`
    counts_milliseconds: bool  # from an origin of its own, which is not 1970
    date_column: str | None = None  # the one that was joined to the time column

    def __len__(self) -> int:
        return len(self.times)

    def column(self, name: str, unit: str | None = None) -> Floats:
        """Rows of one time are averaged. NaN where all their cells are missing."""
        values = read_numbers(self.table, name, unit)
        known = ~np.isnan(values)
        sums = np.bincount(self.entries[known], values[known], len(self))
        counts = np.bincount(self.entries[known], minlength=len(self))
        means: Floats = sums / np.where(counts > 0, counts, np.nan)
        return means

    def numeric_columns(self) -> list[str]:
        """The columns other than the time whose cells are mostly numbers."""
        others = (n for n in self.table.columns if n not in (self.time_column, self.date_column))
        return [name for name in others if _is_numeric(self.table, name)]

    def follows(self) -> Bools:
        """Whether each entry comes one step, give or take a half, after the one before."""
        waits = np.diff(self.times, prepend=-np.inf)
        return np.abs(waits - self.step) <= self.step / 2


def read_telemetry(
    table: Table, time: str | None = None, *, unit: str | None = None, step: float | None = None
) -> Telemetry:
    """`unit` is that of times counted from an origin of their own. `step` is a model's own."""
    if unit is not None and unit not in TIME_UNITS:
        raise InputError(f"the unit of time must be s or ms, not '{unit}'")
    name = _find_time(table) if time is None else table.find(time) or time
    if date := _date_beside(table, name):
        table = _joined(table, date, name)
    stamps = table.times(name, allow_missing=True, may_be_days=not unit and not step)
    if np.isnan(stamps).any():
        table, stamps = table.where(~np.isnan(stamps)), stamps[~np.isnan(stamps)]
    times, entries = np.unique(stamps, return_inverse=True)
    found = _usual_step(times)
    in_milliseconds = _is_counter(table, name, stamps) and (
        unit == "ms" if unit else _looks_like_milliseconds(name, times, found, step)
    )
    divisor = TIME_UNITS["ms" if in_milliseconds else "s"]
    step = step or found / divisor
    return Telemetry(table, name, times / divisor, step, entries, in_milliseconds, date)


def usual_target(kind: str, table: Table) -> str:
    """The one column that is named for power, or for CPU load."""
    measured = (name for name in table.columns if name not in label_columns(table))
    likely = [name for name in measured if re.search(_USUAL_TARGETS[kind], name, re.I)]
    likely = [name for name in likely if not _NO_READING.search(name)] or likely
    if len(likely) != 1:
        refuse_no_header(table.columns, table.source)
        some = ", ".join((likely or table.columns)[:8])
        raise InputError(f"{table.source}: say with --target which column to forecast ({some})")
    return likely[0]


def _find_time(table: Table) -> str:
    named = table.find(*_TIME_NAMES)
    candidates = [named] if named else list(filter(_TIME_WORD.match, table.columns))
    clocks = [name for name in table.columns if _date_beside(table, name)]
    if len(clocks) == 1 and {*candidates} <= {clocks[0], _date_beside(table, clocks[0])}:
        return clocks[0]
    date = table.find("date")
    is_beside_date = date and named == table.find("time") and len(table)
    if named and is_beside_date and ":" not in _first_cell(table, named):
        raise InputError(
            f"{table.source} has both '{date}' and '{named}', which is no time of day such as "
            "18:30:00: join them in one column, or name the whole one with --time"
        )
    if len(candidates) != 1:
        refuse_no_header(table.columns, table.source)
        some = ", ".join((candidates or table.columns)[:8])
        raise InputError(f"{table.source}: say with --time which column holds the time ({some})")
    return candidates[0]


def _date_beside(table: Table, name: str) -> str | None:
    """The table's one column of dates, if this column holds times of day."""
    if not {"time", "timestamp", "clock", "hour"} & {*words_of(name)[:1]}:
        return None
    dates = [other for other in table.columns if {"date", "day"} & {*words_of(other)[:1]}]
    # A day may also be Monday, or 3.
    dates = [date for date in dates if re.search("[0-9].{4}", _first_cell(table, date))]
    return dates[0] if len(dates) == 1 and _CLOCK.fullmatch(_first_cell(table, name)) else None


def _first_cell(table: Table, name: str) -> str:
    return next((cell for cell in table.text(name) if cell.lower() not in MISSING), "")


def _joined(table: Table, date: str, clock: str) -> Table:
    """With whole times in the column `clock`. A row that lacks either part has none."""
    # A spreadsheet saves a day as its midnight.
    days = {day: re.sub(r"[ T]0?0:00(?::00)?$", "", day) for day in set(table.text(date))}
    days = {c: re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", day) for c, day in days.items()}
    whole = [
        "" if day.lower() in MISSING or time.lower() in MISSING else f"{days[day]} {time}"
        for day, time in zip(table.text(date), table.text(clock), strict=True)
    ]
    return table.with_columns({clock: np.array(whole, dtype=object)})


def _usual_step(times: Floats) -> float:
    waits = np.sort(np.diff(times))
    return round(float(waits[(len(waits) - 1) // 2]), 6) if len(waits) else np.nan


def _is_counter(table: Table, name: str, stamps: Floats) -> bool:
    """Whether the table reader took the cells as they stand: not dates, nor Unix milliseconds."""
    try:
        return np.array_equal(table.numbers(name), stamps)
    except InputError:
        return False


def _looks_like_milliseconds(name: str, times: Floats, found: float, step: float | None) -> bool:
    if _NAMES_MILLISECONDS.search(name):
        return True
    if _NAMES_SECONDS.search(name) or np.isnan(found):
        return False
    if step:
        return abs(found / 1000 - step) <= step / 2
    # Nobody samples every 30,000 seconds, and many do every 30,000 milliseconds.
    thousands = round(found / 1000)
    is_round = thousands > 0 and abs(found - 1000 * thousands) <= min(20, 5 * thousands)
    return bool(is_round and times[0] < YEAR_2001)


def _is_numeric(table: Table, name: str) -> bool:
    """A stray word in a column of numbers is left for `column` to report."""
    cells = [cell for cell in table.text(name) if not is_missing(cell)]
    cells = cells[:: max(1, len(cells) // 200)]
    return 2 * sum(is_number_like(cell) or has_unit(cell) for cell in cells) > len(cells)
