"""The data items of a study, one to a job.

Jobs hold their case's number, so a study stores the cells of its table, and not the text that they
were read from: a better reader must not renumber them.
"""

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from specs.arrays import Floats, Ints
from specs.errors import InputError
from specs.files import as_text, read_bytes
from specs.tables import Table, parse_table
from specs.tables.binary import is_parquet, is_workbook
from specs.tables.released import parse_as_released

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_RECORD = '{"kotree_cases": 1, '


class _ReleasedText(str):
    """A file's text, as kotree 0.1.0 stored it."""


def stored_cases(stored: str | None) -> str | None:
    """What to give `parse_spec` for the cases that a database holds."""
    return stored if stored is None or stored.startswith(_RECORD) else _ReleasedText(stored)


class Cases:
    """A case is its row's index. A negative index stands for the average case."""

    def __init__(self, content: str, source: str, expect: Sequence[str] = ()) -> None:
        """`content` is the text of a table, or a `record`."""
        self.content = content
        self._expect = expect
        self._is_reordered = False  # whether its numbers differ from the order of its file
        if isinstance(content, _ReleasedText):
            self._use(parse_as_released(content, source, expect))
        elif content.startswith(_RECORD):
            record = json.loads(content)
            cells = {name: np.array(c, dtype=object) for name, c in record["cells"].items()}
            self._is_reordered = record["reordered"]
            self._use(Table(source, cells, np.array(record["lines"]), record["separator"]))
        else:
            self._use(parse_table(content, source, expect=expect))

    @classmethod
    def read(cls, path: Path, source: str, expect: Sequence[str] = ()) -> "Cases":
        """Reads a file of cases, and warns of the lines that are passed over."""
        data = read_bytes(path)
        if is_parquet(data) or is_workbook(data):
            table = parse_table(data, source, expect=expect)
            cases = cls(_record(table, is_reordered=False), source)
            cases.table.notes = table.notes
        elif (text := as_text(data, str(path))).startswith(_RECORD):
            raise InputError(f"{source} is JSON, not a table")
        else:
            cases = cls(text, source, expect)
        cases.table.reported()
        return cases

    def _use(self, table: Table) -> None:
        if not len(table):
            raise InputError(f"{table.source} has a header but no cases")
        self.table = table
        self._text: dict[str, list[str]] = {}
        self._numbers: dict[str, Floats] = {}

    @cached_property
    def record(self) -> str:
        """What a study stores."""
        if isinstance(self.content, _ReleasedText):
            return str(self.content)
        return _record(self.table, self._is_reordered)

    def keep_numbers_of(self, stored: "Cases") -> None:
        """Continues a stored study. Rows that were missed when it began come after its cases.

        This changes the cases in place, since a fleet may hold the spec already.
        """
        if stored._may_differ_from_its_file() and (order := _order(stored.table, self.table)):
            self._is_reordered = order != sorted(order)
            if self._is_reordered:
                self._use(self.table.take(order))
        is_same = _cells(self.table) == _cells(stored.table)
        is_same &= self.table.separator == stored.table.separator
        self.record = stored.record if is_same else _record(self.table, self._is_reordered)

    def _may_differ_from_its_file(self) -> bool:
        if not isinstance(self.content, _ReleasedText):
            return self._is_reordered
        try:
            today = parse_table(self.content, self.table.source, expect=self._expect)
        except InputError:
            return True
        return _cells(today) != _cells(self.table)

    def __len__(self) -> int:
        return len(self.table)

    def text(self, name: str, cases: Ints) -> list[str]:
        """These cases' cells. If the column is also read as numbers, they use a decimal point."""
        if name not in self._text:
            self._text[name] = self.table.plain_text(name)
        column = self._text[name]
        return [column[case] if case >= 0 else "" for case in cases.tolist()]

    def numbers(self, name: str, cases: Ints) -> Floats:
        if name not in self._numbers:
            column = self.table.numbers(name)
            self._text[name] = self.table.number_text(name)
            with np.errstate(all="ignore"):
                self._numbers[name] = np.append(column, column.mean())
        return self._numbers[name][cases]


def spread_order(count: int) -> Ints:
    """An order of the cases in which the first few, however many, are spread over the table."""
    return np.argsort(np.arange(count) * _GOLDEN_RATIO % 1)


def _cells(table: Table) -> dict[str, list[str]]:
    return {name: table.text(name) for name in table.columns}


def _record(table: Table, is_reordered: bool) -> str:
    layout = {"separator": table.separator, "reordered": is_reordered}
    return json.dumps(
        {"kotree_cases": 1, **layout, "lines": table.lines.tolist(), "cells": _cells(table)}
    )


def _order(old: Table, new: Table) -> list[int]:
    """The new rows, with those first that the old table has. Empty if one of those is gone."""
    shared = [name for name in old.columns if new.find(name)]
    places: defaultdict[tuple[str, ...], deque[int]] = defaultdict(deque)
    for row, cells in enumerate(zip(*map(new.text, shared), strict=True)):
        places[cells].append(row)
    try:
        known = [places[cells].popleft() for cells in zip(*map(old.text, shared), strict=True)]
    except IndexError:
        return []
    return known + sorted(set(range(len(new))) - set(known))
