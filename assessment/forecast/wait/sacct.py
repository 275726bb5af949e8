"""Slurm's accounting records as a log. A job joins the queue when it becomes eligible to run."""

import logging
import re
import time
from collections.abc import Callable
from functools import cache

import numpy as np
from tzlocal import get_localzone_name

from assessment.forecast.wait.log import JOB, UNKNOWN, Log, Records
from assessment.forecast.wait.sacct_table import CORES, IDS, read_fields
from specs import InputError, Table
from specs.arrays import Bools, Floats, Ints
from specs.errors import quoted
from specs.slurm import id_of, seconds_of

MOST_JOBS = 3_000_000
_NAMES = {
    "user": ("User", "UID"),
    "group": ("Account", "Group", "GID"),
    "queue": ("QOS",),
    "partition": ("Partition",),
}
_JOB_ID = re.compile(r"([0-9]{1,15})(?:[_+][0-9]+|_\[([-0-9,:]+)(?:%[0-9]*)?(\.\.\.)?\]?)?")
_AMOUNT = re.compile(r"([0-9]+(?:\.[0-9]+)?)([KMGTP]?)([cn?]?)")
_KB = {"K": 1, "M": 2**10, "": 2**10, "G": 2**20, "T": 2**30, "P": 2**40}
_NOT_GIVEN = ("", "unknown", "none", "n/a", "(null)")
_NO_LIMIT = ("unlimited", "partition_limit", "invalid")
_HAS_ZONE = re.compile(r"[0-9.]+|.*:[0-9]{2} ?(?:[-+][0-9:]+|(?![AP]M)[A-Z]+)")
_log = logging.getLogger(__name__)


def parse_sacct(text: str, source: str, *, is_live: bool = False) -> Log:
    """A live queue may be empty, and its last line may be half written."""
    table = read_fields(text[: text.rfind("\n") + 1] if is_live else text, source)
    ids = table.text(table.find(*IDS) or "")
    table = table.where(np.array(["." not in id.partition("[")[0] for id in ids], bool))  # steps
    zone = get_localzone_name() or "UTC"
    jobs = np.full(len(table), UNKNOWN, JOB)
    submitted, reasons = _fill_times(jobs, table, zone)
    _fill_requests(jobs, table)
    rows = _one_row_a_job(jobs, table, submitted)
    for what, is_left_out in reasons.items():
        if count := int(is_left_out[rows].sum()):
            # The count in a live file changes with each reading.
            warn_once(f"{source}: passed over jobs that {what}" + f": {count:,}" * (not is_live))
            rows = rows[~is_left_out[rows]]
    if not is_live:
        table.reported()
        if not len(rows):
            raise InputError(f"{source} holds no job that has started or is waiting")
    jobs = jobs[rows[np.lexsort((jobs["number"][rows], jobs["submit"][rows]))]]
    log = Log(source, jobs, 0.0, zone, requests_are_allocations=not table.find("ReqCPUS"))
    log.date(jobs)
    return log


def known_id(name: str) -> float:
    """A job that waits for any of several partitions counts in the first."""
    return UNKNOWN if name.lower() in _NOT_GIVEN else id_of(name.partition(",")[0])


def status_of(state: str) -> float:
    """Of a job that has ended, as the Standard Workload Format numbers it."""
    return {"COMPLETED": 1, "CANCELLED": 5}.get(state.partition(" ")[0].upper(), 0)


def kilobytes_in(resources: str) -> float:
    """The memory in a list such as cpu=4,mem=2G, or NaN."""
    found = re.search(r"(?:^|,)mem=([0-9.]+)([KMGTP]?)", resources)
    return float(found[1]) * _KB[found[2]] if found else np.nan


@cache
def warn_once(message: str) -> None:
    """A live queue is read again and again."""
    _log.warning("%s", message)


def _each(table: Table, names: tuple[str, ...], read: Callable[[str], float]) -> Floats:
    """The first of these fields that there is, or NaN. `read` may raise `ValueError`."""
    if not (name := table.find(*names)):
        return np.full(len(table), np.nan)
    cells, values = table.text(name), {}
    for cell in dict.fromkeys(cells):
        try:
            values[cell] = np.nan if cell.lower() in _NOT_GIVEN else read(cell)
        except ValueError:
            reason = f"{quoted(cell)} is not as sacct writes it"
            raise table.error(cells.index(cell), name, reason) from None
    return np.array([values[cell] for cell in cells], dtype=np.float64)


def _fill_times(jobs: Records, table: Table, zone: str) -> tuple[Floats, dict[str, Bools]]:
    """Fills in the status too. Gives the times of submission, and the jobs that have no wait."""
    submitted = _times(table, "Submit", zone)
    table.refuse("Submit", np.isnan(submitted), "is no time")
    start = _times(table, "Start", zone, after=submitted)
    end = _times(table, "End", zone, after=np.fmax(submitted, start))
    # Some versions give Slurm's guess at what is still to come.
    start[_is_in_state(table, "PENDING")] = np.nan
    end[_is_in_state(table, "PENDING", "RUNNING")] = np.nan
    never_ran = np.isnan(start) | (start >= end)
    status = np.nan_to_num(_each(table, ("State",), status_of), nan=1)
    jobs["status"] = np.where(np.isnan(end), UNKNOWN, status)
    # The time until it was cancelled counts as a job's wait.
    jobs["start"] = np.nan_to_num(np.where(np.isnan(start), end, start), nan=np.inf)
    jobs["end"] = np.maximum(np.nan_to_num(end, nan=np.inf), jobs["start"])
    eligible = _times(table, "Eligible", zone, submitted) if table.find("Eligible") else submitted
    latest = np.nanmax(np.concatenate([submitted, start, end, [time.time()]]))
    is_eligible = eligible <= np.minimum(jobs["start"], latest)
    jobs["submit"] = np.where(is_eligible, np.fmax(eligible, submitted), submitted)
    return submitted, {
        "start before they were submitted": jobs["start"] < submitted,
        "were held, or waited for a date or another job": never_ran & ~is_eligible,
    }


def _is_in_state(table: Table, *states: str) -> Bools:
    return np.equal(_each(table, ("State",), lambda state: state.upper() in states), 1)


def _times(table: Table, name: str, zone: str, after: Floats | None = None) -> Floats:
    """Unix times, or NaN. In the hour that autumn repeats, the first that is not before `after`."""
    import pandas as pd  # slow to import, and every study imports this module

    name = table.find(name) or name
    cells = ["" if cell.lower() in _NOT_GIVEN else cell for cell in table.text(name)]
    known = table.with_columns({name: np.array(cells, dtype=object)})
    times = known.times(name, allow_missing=True)
    known.refuse(name, (times < 0) | (times > 4e9), "is no time")
    if _HAS_ZONE.fullmatch(next(filter(None, cells), "0")):
        return times
    clocks, epoch = pd.to_datetime(times, unit="s"), pd.Timestamp(0, tz="UTC")
    first, second = (
        (clocks.tz_localize(zone, np.full(len(times), is_summer), "shift_forward") - epoch)
        .total_seconds()
        .to_numpy(copy=True)
        for is_summer in (True, False)
    )
    return first if after is None else np.where(first < after, second, first)


def _fill_requests(jobs: Records, table: Table) -> None:
    cores = _each(table, CORES, _count)
    allocated = _each(table, ("AllocCPUS", "NCPUS"), _count)
    memory = _each(table, ("ReqMem",), lambda cell: _amount(cell, "c"))
    nodes = np.where(cores == 1, 1, _each(table, ("ReqNodes", "NNodes"), _count))
    for total in (
        _each(table, ("ReqMem",), lambda cell: _amount(cell, "")),
        _each(table, ("ReqMem",), lambda cell: _amount(cell, "n")) * nodes,
        _each(table, ("ReqTRES",), kilobytes_in),
    ):
        memory = np.where(memory > 0, memory, total / cores)
    fields = {
        "cores": cores,
        "allocated": np.where(np.isinf(jobs["start"]), np.nan, allocated),
        "memory": np.where(memory > 0, memory, np.nan),
        "request_time": _each(table, ("Timelimit", "TimelimitRaw"), _limit),
        **{field: _each(table, names, known_id) for field, names in _NAMES.items()},
    }
    for field, values in fields.items():
        jobs[field] = np.where(np.isfinite(values), values, UNKNOWN)


def _count(cell: str) -> float:
    """1.50K is 1536, and 0 is unknown."""
    if not (found := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([KM]?)", cell)):
        raise ValueError
    return round(float(found[1]) * {"": 1, "K": 2**10, "M": 2**20}[found[2]]) or np.nan


def _amount(cell: str, per: str) -> float:
    """Kilobytes, if they are for each core (c), each node (n) or the whole job, as `per` says."""
    if not (found := _AMOUNT.fullmatch(cell)):
        raise ValueError
    return float(found[1]) * _KB[found[2]] if found[3] == per else np.nan


def _limit(cell: str) -> float:
    seconds = seconds_of(cell)
    if seconds == np.inf and cell.strip("0:-") and cell.lower() not in _NO_LIMIT:
        raise ValueError
    return seconds


def _one_row_a_job(jobs: Records, table: Table, submitted: Floats) -> Ints:
    """A row for each task of an array and each attempt of a requeued job. Fills in the numbers.

    A live log may repeat a job as it advances, so the last line holds.
    """
    name = table.find(*IDS) or ""
    clusters = table.text("Cluster") if table.find("Cluster") else [""] * len(table)
    attempts: dict[tuple[str, str, float], int] = {}
    numbers = []
    for row, (id, cluster) in enumerate(zip(table.text(name), clusters, strict=True)):
        if not (found := _JOB_ID.fullmatch(id)):
            raise table.error(row, name, f"{quoted(id)} is no job's id")
        numbers.append(int(found[1]))
        try:
            spans = _tasks(found[2], is_cut=not id.endswith("]") or "." in id) if found[2] else []
        except ValueError:
            raise table.error(row, name, f"{quoted(id)} is no range of tasks") from None
        if len(attempts) + sum(map(len, spans)) >= MOST_JOBS:
            raise InputError(f"{table.source} has more than {MOST_JOBS:,} jobs, which is the limit")
        for task in [f"{found[1]}_{task}" for span in spans for task in span] or [id]:
            attempts[cluster, task, submitted[row]] = row
    jobs["number"] = numbers
    last = {key[:2]: key[2] for key in sorted(attempts, key=lambda key: key[2])}
    has_ended = np.isfinite(jobs["end"]).tolist()
    # Of an attempt that a later one replaced, an appended file may never have the end.
    rows = [row for key, row in attempts.items() if has_ended[row] or last[key[:2]] == key[2]]
    return np.array(rows, dtype=np.int64)


def _tasks(listed: str, *, is_cut: bool) -> list[range]:
    """Of an array that waits, as in 1-9:2,12."""
    parts = listed.split(",")
    if is_cut:
        warn_once("sacct cut a list of tasks short, so some are missing; set SLURM_BITSTR_LEN=0")
        parts = parts[:-1]
    spans = []
    for part in parts:
        span, _, step = part.partition(":")
        first, _, last = span.partition("-")
        spans.append(range(int(first), min(int(last or first), 2**32) + 1, int(step or 1)))
    return spans
