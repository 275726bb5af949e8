"""Availability traces, in the forms that they are published in."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np

from emulator.availability import Sessions
from specs import InputError, Table, limits
from specs.errors import quoted
from specs.files import as_text, read_bytes
from specs.tables import parse_table
from specs.tables.binary import is_parquet, is_workbook
from specs.tables.records import is_json
from specs.text import NUMBER, to_float

_CLIENT_EVENT = re.compile(
    r"^[ \t]*([0-9]{1,20}(?:[.,][0-9]*)?)[ \t]+((?:power|proc)_[a-z]+)",
    re.MULTILINE | re.IGNORECASE,
)
_TITLE_LINES = 5
_ON = ("1", "1.0", "on", "up", "true", "yes", "available", "availability", "online")
_OFF = ("0", "0.0", "off", "down", "false", "no", "unavailable", "unavailability", "offline")
# Words that a column's name holds, the likelier first. The Failure Trace Archive's are among them.
_HOST_WORDS = ("node", "host", "machine", "computer", "client", "peer", "id")
_START_WORDS = ("start", "begin", "from", "since", "up")
_END_WORDS = ("end", "stop", "finish", "until", "to", "down")
_STATE_WORDS = ("type", "state", "status", "avail", "on", "up")


def read_traces(paths: Sequence[Path]) -> Sessions:
    """The hosts of all these files, each file's clock starting at 0."""
    parts, hosts = [], 0
    for path in paths:
        trace = _read(read_bytes(path), str(path)).merged()
        if not len(trace):
            raise InputError(f"in {path}, no host is ever on")
        numbers = np.unique(trace.hosts, return_inverse=True)[1] + hosts
        parts.append(
            Sessions(numbers, trace.starts - trace.starts.min(), trace.ends - trace.starts.min())
        )
        hosts = int(numbers.max()) + 1
    return Sessions.join(parts)


def _read(data: bytes, source: str) -> Sessions:
    if is_parquet(data) or is_workbook(data) or is_json(text := as_text(data, source)):
        return _from_table(_table(data, source))
    limits.check_lines(text, source)
    if _CLIENT_EVENT.search(text):
        return _from_client_log(text)
    # Under a title or a header, four words could as well be a table's row.
    first = next(_lines(text), (0, []))[1]
    if _is_avt_line(first) or any(
        len(words) > 4 and _is_avt_line(words) for _, words in islice(_lines(text), _TITLE_LINES)
    ):
        return _from_avt(dropwhile(lambda line: _is_title(line[1]), _lines(text)), source)
    return _from_table(_table(text, source))


def _table(content: str | bytes, source: str) -> Table:
    expect = ["host", "start", "end", "node_id", "event_start_time", "event_end_time"]
    unnamed = ["host", "start", "end", "state"]
    return parse_table(content, source, expect=expect, unnamed=unnamed).reported()


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(re.finditer(r".*\n|.+", text), start=1):
        if (words := line[0].split()) and not words[0].startswith("#"):
            yield number, words


def _is_title(words: list[str]) -> bool:
    return sum(bool(re.match(NUMBER, word)) for word in words) < len(words) / 2


def _from_client_log(text: str) -> Sessions:
    """A client's time_stats_log. It computes from proc_start until it stops or the power goes."""
    periods, since, latest = [], None, 0.0
    for stamp, event in _CLIENT_EVENT.findall(text):
        latest = max(latest, float(stamp.replace(",", ".")))  # its times go backwards in places
        if event.lower() == "proc_start":
            since = latest if since is None else since
        elif since is not None:
            periods.append((since, latest))
            since = None
    if since is not None:
        periods.append((since, latest))
    starts, ends = np.array(periods).reshape(-1, 2).T
    return Sessions(np.zeros(len(periods), np.int64), starts, ends)


def _is_avt_line(words: list[str]) -> bool:
    if len(words) < 2 or not all(re.fullmatch(NUMBER, word) for word in words[1:]):
        return False
    return divmod(len(words) - 2, 2) == (to_float(words[1]), 0)


def _from_avt(lines: Iterable[tuple[int, list[str]]], source: str) -> Sessions:
    """A host a line: its name, its number of sessions, and each one's start and end."""
    parts = []
    for host, (number, words) in enumerate(lines):
        if not _is_avt_line(words):
            raise InputError(
                f"{source}, line {number}: expected a name, a count and that many pairs of times"
            )
        starts, ends = np.array([to_float(word) for word in words[2:]]).reshape(-1, 2).T
        if (ends < starts).any() or (ends > 1e20).any():
            raise InputError(f"{source}, line {number}: a period ends before it starts, or never")
        parts.append(Sessions(np.full(len(starts), host), starts, ends))
    return Sessions.join(parts)


def _from_table(table: Table) -> Sessions:
    free = list(table.columns)

    def take(words: Sequence[str]) -> str:
        named = (
            column
            for word in words
            for column in free
            if re.search(rf"(?<![a-z]){word}" if len(word) < 4 else word, column.lower())
            and "reason" not in column.lower()
        )
        column = next(named, "")
        if column:
            free.remove(column)
        return column

    named = [take(words) for words in (_START_WORDS, _END_WORDS, _HOST_WORDS)]
    state = take(_STATE_WORDS)
    # What its name does not tell, its place does: host, start, end, state.
    start, end, host = named
    if "" in named and not named.count("") <= len(free) <= named.count("") + (not state):
        lacking = ("start", "end", "host")[named.index("")]
        raise InputError(f"{table.source} needs a column with '{lacking}' in its name")
    if "" in table.text(host or free[0]):
        raise table.error(table.text(host or free[0]).index(""), host or free[0], "it is empty")
    host, start, end = (column or free.pop(0) for column in (host, start, end))
    if not state and len(free) == 1 and {w.lower() for w in table.text(free[0])} <= {*_ON, *_OFF}:
        state = free[0]
    names = table.text(host)
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    hosts = np.array([numbers[name] for name in names], dtype=np.int64)
    sessions = Sessions(hosts, table.times(start), table.times(end))
    for row in np.flatnonzero(sessions.ends < sessions.starts)[:1].tolist():
        raise table.error(row, end, "this period ends before it starts")
    if not state:
        return sessions
    words = [word.lower() for word in table.text(state)]
    for row, word in enumerate(words):
        if word not in _ON and word not in _OFF:
            raise table.error(row, state, f"expected on or off, or 1 or 0, not {quoted(word)}")
    return sessions[np.array([word in _ON for word in words], dtype=bool)]
