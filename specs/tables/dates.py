"""A column's dates, as seconds since 1970.

pandas reads them by stated formats. Left to guess, it swaps day and month from row to row, takes
a bare 18:30 for today, and reads GMT+2 as two hours behind.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from specs.arrays import Floats
from specs.errors import InputError, quoted
from specs.tables.cells import MISSING, CellError

YEAR_2001 = 1e9  # in Unix time; a smaller time more likely counts from an origin of its own
_YEAR_FIRST = re.compile(r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]")
_CLOCK = re.compile(
    r"(?:(?<=[0-9])t|(?<![0-9:])|(?<=[0-9]{4}):)"
    r"(?P<clock>[0-9]{1,2}(?:(?::[0-9]{2}){1,2}(?:[.,][0-9]+)?(?: ?[ap]\.?m\b\.?)?| ?[ap]m\b))"
    r" ?(?P<zone>(?:utc|gmt)?[-+][0-9:]+|(?!(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec))"
    r"[a-z]+(?:/[a-z_]+)?)?"
)
_WORD = re.compile(r"[0-9]+|(?<=[0-9])(?:st|nd|rd|th)|[^\W\d]+|[^-/.,\s]")
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p", "%I%p")
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_OFFSET = re.compile(r"(?:utc|gmt)?([-+])(1[0-4]|0?[0-9])(?::?([0-5][0-9]))?")
# CST, IST and BST each name several zones, so they are left out.
_ZONE_HOURS = {
    "": 0, "z": 0, "ut": 0, "utc": 0, "gmt": 0,
    "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3,
    "jst": 9, "kst": 9, "aest": 10, "aedt": 11,
    "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8,
}  # fmt: skip
_LONGEST = 100
_EXAMPLE = "2026-01-31 18:30:00"


def looks_like_date(cell: str) -> bool:
    return bool(re.search(r"[0-9][-/.:][0-9]{1,2}[-/.:]|[0-9]:[0-9]|[A-Za-z]{3}", cell))


def parse_time(text: str) -> float:
    """One date, in this computer's zone unless it names another."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    seconds = float(read_dates([text], allow_missing=False)[0])
    if _split(text)[2]:
        return seconds
    try:
        return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None).timestamp()
    except (ValueError, OverflowError):
        raise InputError(_advice(text)) from None


def read_dates(cells: list[str], *, allow_missing: bool) -> Floats:
    """Unix times, with UTC for a date that has no zone.

    The whole column settles whether days or months come first.
    """
    rows = [i for i, cell in enumerate(cells) if not (allow_missing and cell.lower() in MISSING)]
    dates = [cells[row] for row in rows]
    seconds = np.full(len(cells), np.nan)
    try:
        seconds[rows] = _read(dates)
    except CellError as error:
        raise CellError(rows[error.row], str(error)) from None
    return seconds


def read_time_numbers(numbers: Floats, *, may_be_days: bool = True) -> Floats:
    """Seconds, from Unix time in any usual unit, from 20260131, or from seconds of any origin."""
    finite = np.isfinite(numbers)
    known = numbers[finite]
    if not len(known):
        return numbers
    low, high = float(known.min()), float(known.max())
    is_whole = not (known % 1).any()
    # A constant whole number is more likely a span, such as 43200.
    like_days = 30_000 < low <= high < min(60_000, low + 400) and (low < high or not is_whole)
    if may_be_days and like_days:
        reason = "these look like a spreadsheet's day numbers; save them as dates"
        raise CellError(int(finite.argmax()), reason)
    for digits, style in _COMPACT.items():
        if is_whole and 1970 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2100:
            seconds = _by_formats([f"{number:.0f}" for number in numbers.tolist()], [style])
            if not np.isnan(seconds[finite]).any():
                return seconds
    # As seconds, these would be dates after the year 5000.
    unit = next((unit for unit in (1e9, 1e6, 1e3) if high > 1e11 * unit / 1e3), 1)
    coarser = (numbers > 5e8) & (numbers < high / 500)
    if unit > 1 and coarser.any():
        reason = "this time is in a larger unit than others; write them all in seconds"
        raise CellError(int(coarser.argmax()), reason)
    return numbers / unit


def _read(dates: list[str]) -> Floats:
    if all(map(_YEAR_FIRST.match, dates)):
        seconds = _by_formats(dates, ["ISO8601"])
        if not np.isnan(seconds).any():
            return seconds
    days, clocks, zones = zip(*map(_split, dates), strict=True)
    since_midnight = _by_formats(clocks, _CLOCKS) % 86400
    offsets = {zone: _offset(zone) for zone in set(zones)}
    for row, zone in enumerate(zones):
        if offsets[zone] is None:
            reason = f"the zone in {quoted(dates[row])} is unknown; write it as an offset: +01:00"
            raise CellError(row, reason)
    words = _words(set(days))
    seconds = _read_days([words[day] for day in days], dates) + since_midnight
    _refuse_unread(seconds, dates)
    return seconds - np.array([offsets[zone] for zone in zones], dtype=np.float64)


def _split(date: str) -> tuple[str, str, str]:
    """The day, the clock and the zone. The clock may stand before the year."""
    if len(date) > _LONGEST:
        return "", "", ""
    date = " ".join(date.lower().split())
    found = _CLOCK.search(date)
    if found is None:
        return date, "0:00", ""
    clock = found["clock"].replace(" ", "").replace(",", ".").replace(".m", "m").rstrip(".")
    return f"{date[: found.start()]} {date[found.end() :]}", clock, found["zone"] or ""


def _words(days: set[str]) -> dict[str, str]:
    """Each day as three words, such as "31 jan 2026" for "saturday, 31st january 2026"."""
    from dateutil.parser import parserinfo  # most tables have no dates

    english = parserinfo()

    def shortened(day: str) -> str:
        words = [
            word[:3] if english.month(word) else word
            for word in _WORD.findall(day)
            if not english.jump(word) and english.weekday(word[:3]) is None
        ]
        # pandas takes "now" and "today" for dates, whatever the format.
        return " ".join(words) if len(words) == 3 else ""

    return {day: shortened(day) for day in days}


def _offset(zone: str) -> int | None:
    if found := _OFFSET.fullmatch(zone):
        return int(f"{found[1]}1") * (3600 * int(found[2]) + 60 * int(found[3] or 0))
    return 3600 * _ZONE_HOURS[zone] if zone in _ZONE_HOURS else None


def _read_days(days: list[str], dates: list[str]) -> Floats:
    plain = _by_formats(days, _PLAIN_DAYS)
    if not np.isnan(plain).any():
        return plain
    day_first = np.fmax(plain, _by_formats(days, _DAY_FIRST))
    month_first = np.fmax(plain, _by_formats(days, _MONTH_FIRST))
    _refuse_unread(np.fmax(day_first, month_first), dates)
    not_day_first, not_month_first = np.isnan(day_first), np.isnan(month_first)
    if not_day_first.any() and not_month_first.any():
        row, other = int(not_day_first.argmax()), dates[not_month_first.argmax()]
        reason = f"{quoted(dates[row])} has its month first, but {quoted(other)} its day"
        raise CellError(row, f"{reason}; write dates as {_EXAMPLE}")
    differ = day_first != month_first
    if differ.any() and not (not_day_first.any() or not_month_first.any()):
        row = int(differ.argmax())
        reason = f"{quoted(dates[row])} could have its day or its month first"
        raise CellError(row, f"{reason}; write dates as {_EXAMPLE}, or name the month")
    seconds: Floats = month_first if not_day_first.any() else day_first
    if np.ptp(_by_formats(days, ["%y %m %d"])) < np.ptp(seconds):
        raise CellError(0, f"{quoted(dates[0])} could have its year first; write it in four digits")
    return seconds


def _by_formats(texts: Sequence[str], formats: Sequence[str]) -> Floats:
    """Seconds by the first format that fits each text, or NaN."""
    import pandas as pd  # takes half a second, and most tables have no dates

    codes, distinct = pd.factorize(np.array(texts, dtype=object))
    seconds = np.full(len(distinct), np.nan)
    for style in formats:
        if (unread := np.isnan(seconds)).any():
            times = pd.to_datetime(distinct[unread], format=style, utc=True, errors="coerce")
            exact = times.tz_localize(None).to_numpy().astype("datetime64[us]")
            seconds[unread] = (exact - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return seconds[codes]


def _refuse_unread(seconds: Floats, dates: list[str]) -> None:
    if (unread := np.isnan(seconds)).any():
        row = int(unread.argmax())
        raise CellError(row, _advice(dates[row]))


def _advice(date: str) -> str:
    return f"{quoted(date)} is not a date; write it as {_EXAMPLE}" if date else "it is empty"
