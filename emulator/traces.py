"""Availability traces, in the forms that they are published in."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emulator.availability import Sessions
from specs import NUMBER, InputError, Table, parse_table, read_text

_CLIENT_EVENT = re.compile(r"^[ \t]*([0-9.]+)[ \t]+((?:power|proc)_[a-z]+)", re.MULTILINE)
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
        trace = _read(read_text(path), str(path)).merged()
        if not len(trace):
            raise InputError(f"in {path}, no host is ever on")
        numbers = np.unique(trace.hosts, return_inverse=True)[1] + hosts
        parts.append(
            Sessions(numbers, trace.starts - trace.starts.min(), trace.ends - trace.starts.min())
        )
        hosts = int(numbers.max()) + 1
    return Sessions.join(parts)


def _read(text: str, source: str) -> Sessions:
    if _CLIENT_EVENT.search(text):
        return _from_client_log(text)
    lines = [
        (n, words)
        for n, line in enumerate(text.split("\n"), 1)
        if (words := line.split()) and words[0][0] != "#"
    ]
    if lines and _is_avt_line(lines[0][1]):
        return _from_avt(lines, source)
    expect = ["host", "start", "end", "node_id", "event_start_time", "event_end_time"]
    return _from_table(
        parse_table(text, source, expect=expect, unnamed=["host", "start", "end", "state"])
    )


def _from_client_log(text: str) -> Sessions:
    """A client's time_stats_log. It computes from proc_start until it stops or the power goes."""
    periods, since, latest = [], None, 0.0
    for stamp, event in _CLIENT_EVENT.findall(text):
        latest = max(latest, float(stamp))  # its times go backwards in places
        if event == "proc_start":
            since = latest if since is None else since
        elif since is not None:
            periods.append((since, latest))
            since = None
    if since is not None:
        periods.append((since, latest))
    starts, ends = np.array(periods).reshape(-1, 2).T
    return Sessions(np.zeros(len(periods), np.int64), starts, ends)


def _is_avt_line(words: list[str]) -> bool:
    counted = len(words) > 1 and words[1].isdecimal() and len(words) == 2 + 2 * int(words[1])
    return counted and all(re.fullmatch(NUMBER, word) for word in words[2:])


def _from_avt(lines: list[tuple[int, list[str]]], source: str) -> Sessions:
    """A host a line: its name, its number of sessions, and each one's start and end."""
    parts = []
    for host, (number, words) in enumerate(lines):
        if not _is_avt_line(words):
            raise InputError(
                f"{source}, line {number}: expected a name, a count and that many pairs of times"
            )
        starts, ends = np.array(words[2:], dtype=np.float64).reshape(-1, 2).T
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
    sessions = Sessions(
        np.unique(table.text(host), return_inverse=True)[1], table.times(start), table.times(end)
    )
    for row in np.flatnonzero(sessions.ends < sessions.starts)[:1].tolist():
        raise table.error(row, end, "this period ends before it starts")
    if not state:
        return sessions
    words = np.char.lower(np.array(table.text(state), dtype=str))
    for row in np.flatnonzero(~np.isin(words, _ON + _OFF))[:1].tolist():
        raise table.error(row, state, f"expected on or off, or 1 or 0, not {str(words[row])!r}")
    return sessions[np.isin(words, _ON)]
