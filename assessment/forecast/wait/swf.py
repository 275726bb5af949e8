"""The Standard Workload Format: a job on each line, in 18 fields, under comments."""

import io
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from zoneinfo import available_timezones

import numpy as np

from assessment.forecast.wait.log import JOB, UNKNOWN, Log, Records
from assessment.forecast.wait.sacct import MOST_JOBS, parse_sacct, warn_once
from assessment.forecast.wait.sacct_table import is_sacct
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
_NOT_GIVEN = ("", "unknown", "-1", "?", "n/a", "na", "none", "null")
_MOST_SECONDS = 4e9  # up to the 2090s, even in Unix time
_LARGEST = 1e15


def read_swf(path: Path, *, is_live: bool = False) -> Log:
    return parse_swf(read_text(path), str(path), is_live=is_live)


def parse_swf(text: str, source: str, *, is_live: bool = False) -> Log:
    """Reads a log in this format, or from Slurm's sacct.

    A live queue may be empty, and its last line may be half written.
    """
    limits.check_lines(text, source)
    if is_sacct(text):
        return parse_sacct(text, source, is_live=is_live)
    whole_lines, _, last = text.rpartition("\n")
    width = max(_width(text, source), len(FIELDS))
    if is_live and (last.endswith("-") or _width(last, source) < width):
        text = whole_lines
    rows, lines = _rows(text, source, width)
    _check(rows, lines, source)
    if width > len(FIELDS):
        _check_extra_fields(rows, source)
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


def _width(text: str, source: str) -> int:
    """The fields of the first job. Without one, 0."""
    jobs = (fields for _, fields in _split(text, source) if any(map(_is_number, fields)))
    return len(next(jobs, ()))


def _is_empty_queue(text: str, source: str) -> bool:
    """Under its header may be the complaint of whatever failed to list the jobs."""
    rows = (fields for _, fields in _split(text, source))
    return text.lstrip().startswith(";") and all(len(row) == len(FIELDS) for row in rows)


def _rows(text: str, source: str, width: int) -> tuple[Floats, Ints]:
    """`width` counts the fields that a site has added after the standard ones."""
    values, lines = array("d"), array("q")
    for line, fields in _split(text, source):
        try:
            row = [*map(float, fields[: len(FIELDS)])]
        except ValueError:
            if not lines and not any(map(_is_number, fields)):
                continue  # a title, or the names of the fields
            row = [_number(field, f"{source}, line {line}") for field in fields[: len(FIELDS)]]
        # Added words may come and go. One number more or less may have shifted the others.
        has_words = width > len(FIELDS) and not all(map(_is_number, fields[len(FIELDS) :][:1]))
        if len(fields) != width and not has_words:
            first = f", the first here has {width}" * (width > len(FIELDS))
            raise InputError(
                f"{source}, line {line}: a job in the Standard Workload Format has "
                f"{len(FIELDS)} fields{first}, and this line has {len(fields)}"
            )
        if len(lines) == MOST_JOBS:
            raise InputError(f"{source} has more than {MOST_JOBS:,} jobs, which is the limit")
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
        if len(fields) > len(FIELDS) and not re.search("[,;]", "".join(fields[: len(FIELDS)])):
            line = " ".join(fields[: len(FIELDS)])  # the commas of the others part nothing
            fields = " ".join(fields).partition(";")[0].split()
        elif len(fields) != len(FIELDS) or fields[0].endswith((",", ";")):
            for separator in ";,":
                if line.count(separator) >= len(FIELDS) - 1:
                    fields = line.rstrip(separator).split(separator)
                    break
            else:
                fields = line.partition(";")[0].rstrip(",").split()
        grouped = filter(_GROUPED.fullmatch, fields[: len(FIELDS)])
        if re.search("[,;]", line) and (unclear := next(grouped, "")):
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


def _check_extra_fields(rows: Floats, source: str) -> None:
    """Row numbers in front would also make a line longer."""
    if len(rows) > 2 and (np.diff(rows[:, 0]) == 1).all() and np.median(np.diff(rows[:, 1])) == 1:
        raise InputError(
            f"{source}: its lines have over {len(FIELDS)} fields, and both of the first two "
            "count the jobs; remove the row numbers"
        )
    warn_once(f"{source}: passed over the fields after the {len(FIELDS)}th")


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
    header = {key.lower(): v for key, v in _HEADER.findall(text) if v.lower() not in _NOT_GIVEN}
    origin, named = header.get("unixstarttime"), header.get("timezonestring")
    if origin and not (re.fullmatch("[0-9]{1,10}", origin) and int(origin) < _MOST_SECONDS):
        raise InputError(f"{source}: its UnixStartTime, {quoted(origin)}, is not Unix seconds")
    zone = {name.lower(): name for name in available_timezones()}.get((named or "").lower())
    if not zone and (named or header.get("timezone", "0") != "0"):
        why = "TimeZone header knows no summer time and is not used"
        if named:
            why = f"TimeZoneString, {quoted(named)}, is no known time zone"
        warn_once(
            f"{source}: its {why}, so hours are in UTC; "
            "write a header such as '; TimeZoneString: Europe/Paris'"
        )
    return float(origin) if origin else None, zone or "UTC"
