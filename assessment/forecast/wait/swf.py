"""The Standard Workload Format: a job on each line, in 18 fields, under comments."""

import io
import logging
import re
from array import array
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from zoneinfo import available_timezones

import numpy as np

from assessment.forecast.wait.log import JOB, UNKNOWN, Log, Records
from specs import InputError, limits
from specs.arrays import Bools, Floats, Ints
from specs.errors import quoted
from specs.files import read_text
from specs.text import as_typed, to_float

FIELDS = (
    *("number", "submit", "wait", "run", "allocated", "cpu_time", "used_memory", "cores"),
    *("request_time", "memory", "status", "user", "group", "application", "queue", "partition"),
    *("preceding", "think_time"),
)
_HEADER = re.compile(
    r'^[ \t"]*;+\s*(UnixStartTime|TimeZoneString|TimeZone)\s*:\s*([^\s,;"]*)', re.I | re.M
)
_GROUPED = re.compile("[1-9][0-9]{0,2}[.,][0-9]{3}")
_PARTS_OF_A_JOB = (2, 3, 4)  # the statuses of lines that follow a pre-empted job's own
_MOST_JOBS = 3_000_000
_MOST_SECONDS = 4e9  # up to the 2090s, even in Unix time
_LARGEST = 1e15
_log = logging.getLogger(__name__)


def read_swf(path: Path, *, is_live: bool = False) -> Log:
    return parse_swf(read_text(path), str(path), is_live=is_live)


def parse_swf(text: str, source: str, *, is_live: bool = False) -> Log:
    """A live queue may be empty, and its last line may be half written."""
    limits.check_lines(text, source)
    whole_lines, _, last = text.rpartition("\n")
    if is_live and (last.endswith("-") or not _has_whole_row(last, source)):
        text = whole_lines
    rows, lines = _rows(text, source)
    _check(rows, lines, source)
    field = dict(zip(FIELDS, np.maximum(_one_row_a_job(rows), UNKNOWN).T, strict=True))
    jobs = _jobs(field)
    if not len(jobs) and not (is_live and _is_empty_queue(text, source)):
        raise InputError(
            f"{source} holds no job in the Standard Workload Format that has a recorded wait or "
            "is waiting"
        )
    if has_no_requests := bool((jobs["cores"] == UNKNOWN).all()):
        jobs["cores"] = jobs["allocated"]
    log = Log(source, jobs, *_clock(text, source), has_no_requests)
    log.date(jobs)
    return log


def _has_whole_row(text: str, source: str) -> bool:
    return any(len(fields) >= len(FIELDS) for _, fields in _split(text, source))


def _is_empty_queue(text: str, source: str) -> bool:
    """Under its header may be the complaint of whatever failed to list the jobs."""
    rows = (fields for _, fields in _split(text, source))
    return text.lstrip().startswith(";") and all(len(row) == len(FIELDS) for row in rows)


def _rows(text: str, source: str) -> tuple[Floats, Ints]:
    values, lines = array("d"), array("q")
    for line, fields in _split(text, source):
        try:
            row = [*map(float, fields)]
        except ValueError:
            if not lines and not any(map(_is_number, fields)):
                continue  # a title, or the names of the fields
            row = [_number(field, f"{source}, line {line}") for field in fields]
        if len(row) != len(FIELDS):
            raise InputError(
                f"{source}, line {line}: a job in the Standard Workload Format has "
                f"{len(FIELDS)} fields, and this line has {len(row)}"
            )
        if len(lines) == _MOST_JOBS:
            raise InputError(f"{source} has more than {_MOST_JOBS:,} jobs, which is the limit")
        values.extend(row)
        lines.append(line)
    return np.frombuffer(values).reshape(-1, len(FIELDS)), np.frombuffer(lines, np.int64)


def _split(text: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """Spaces part the fields, unless a spreadsheet has put semicolons or commas."""
    for number, line in enumerate(io.StringIO(text), start=1):
        line = line.replace('"', "").strip()
        if not line.strip(",") or line.startswith((";", "#")):
            continue
        fields = line.split()
        if len(fields) != len(FIELDS) or fields[0].endswith((",", ";")):
            for separator in ";,":
                if line.count(separator) >= len(FIELDS) - 1:
                    fields = line.rstrip(separator).split(separator)
                    break
            else:
                fields = line.partition(";")[0].rstrip(",").split()
        if re.search("[,;]", line) and (unclear := next(filter(_GROUPED.fullmatch, fields), "")):
            raise InputError(f"{source}, line {number}: '{unclear}' may be thousands or a fraction")
        yield number, fields


def _is_number(field: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9.,]+", field.strip()))


def _number(field: str, place: str) -> float:
    written = as_typed(field).strip()
    try:
        return to_float(written.replace(",", "."))
    except ValueError:
        raise InputError(f"{place}: {quoted(written)} is not a number; -1 is unknown") from None


def _check(rows: Floats, lines: Ints, source: str) -> None:
    is_wrong = ~(np.abs(rows) < _LARGEST)
    is_wrong[:, 1] |= rows[:, 1] < 0
    is_wrong[:, 1:4] |= rows[:, 1:4] > _MOST_SECONDS
    for row, column in np.argwhere(is_wrong)[:1]:
        raise InputError(
            f"{source}, line {lines[row]}: field {column + 1} ({FIELDS[column]}) "
            f"cannot be {rows[row, column]:g}"
        )


def _one_row_a_job(rows: Floats) -> Floats:
    """By submission. A live log may repeat a job as it advances, so the last line holds."""
    number, submit, status = (rows[:, FIELDS.index(f)] for f in ("number", "submit", "status"))
    is_part = np.isin(status, _PARTS_OF_A_JOB)
    whole = np.flatnonzero(~(is_part & np.isin(number, number[~is_part])))
    order = whole[np.lexsort((number[whole], submit[whole]))]
    has_next = [np.diff(column[order], append=np.inf) == 0 for column in (number, submit)]
    is_repeated: Bools = has_next[0] & has_next[1] & (number[order] >= 0)
    return rows.take(order[~is_repeated], axis=0)


def _jobs(field: dict[str, Floats]) -> Records:
    jobs = np.zeros(len(field["number"]), JOB)
    for name in set(field) & set(JOB.names or ()):
        jobs[name] = field[name]
    has_started, has_ended = field["wait"] >= 0, field["status"] >= 0
    jobs["start"] = np.where(has_started, field["submit"] + field["wait"], np.inf)
    # A job that ended with no run time was cancelled as it waited.
    unrecorded_run = np.where(has_ended, 0, np.inf)
    jobs["end"] = jobs["start"] + np.where(field["run"] >= 0, field["run"], unrecorded_run)
    return jobs[has_started | ~(has_ended | (field["run"] > 0))]


def _clock(text: str, source: str) -> tuple[float | None, str]:
    header = {key.lower(): value for key, value in _HEADER.findall(text) if value}
    origin, zone = header.get("unixstarttime"), header.get("timezonestring", "UTC")
    if origin and not (re.fullmatch("[0-9]{1,10}", origin) and int(origin) < _MOST_SECONDS):
        raise InputError(f"{source}: its UnixStartTime, {quoted(origin)}, is not Unix seconds")
    zones = {name.lower(): name for name in available_timezones()}
    if zone.lower() not in zones:
        raise InputError(f"{source}: its TimeZoneString, {quoted(zone)}, is no known time zone")
    if "timezonestring" not in header and header.get("timezone", "0") != "0":
        _warn_of_offset(source)
    return float(origin) if origin else None, zones[zone.lower()]


@cache  # a live queue is read again and again
def _warn_of_offset(source: str) -> None:
    _log.warning(
        "%s: its TimeZone header knows no summer time and is not used, so hours are in UTC; "
        "add a header such as '; TimeZoneString: Europe/Paris'",
        source,
    )
