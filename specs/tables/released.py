"""A table of cases as kotree 0.1.0 read it, for the studies that it stored.

Such a study holds the file's text, and its jobs hold row numbers. So these rules must stay as they
are, although they drop some rows that are data. Newer studies hold the cells themselves.
"""

import re
from collections.abc import Sequence

import numpy as np

from specs.tables.cells import TOTAL, fold
from specs.tables.layout import find_layout, first_rows, straightened
from specs.tables.margins import summed_terms
from specs.tables.numbers import NumberReader
from specs.tables.reader import header_names, split_rows
from specs.tables.table import Table

_RULE = re.compile(r"[-=:+ ]*")


class _GuessingNumbers(NumberReader):
    def _by_table(self, seen: str) -> str | None:
        marks = self._table_marks()
        return next(iter(marks)) if len(marks) == 1 else super()._by_table(seen)


class _GuessingTable(Table):
    _number_reader = _GuessingNumbers

    def alike(self, name: str) -> list[str]:
        return self._folded.get(fold(name), [])[:1]


def parse_as_released(text: str, source: str, expect: Sequence[str]) -> Table:
    text = straightened(text)
    sample = first_rows(text)
    separator, header = find_layout(sample, set(map(fold, expect)), source)
    before = sum(1 + row.count("\n") for row in sample[:header])
    rows = split_rows(text, separator, before, source, is_strict=False)
    names = header_names(next(rows)[1])
    width = len(names)
    kept = {
        line: row
        for line, cells in rows
        if (row := (cells + [""] * width)[:width]) != names and not re.match("#( |$)", row[0])
    }
    columns = {
        name: np.array([row[at] for row in kept.values()], dtype=object)
        for at, name in enumerate(names)
        if name
    }
    table: Table = _GuessingTable(source, columns, np.array(list(kept), dtype=np.int64), separator)
    if len(columns) > 1 and kept:
        table = table.take(_between_margins(list(kept.values()), list(kept)))
    return table.take(range(len(table) - _ends_in_total(table)))


def _between_margins(rows: list[list[str]], lines: list[int]) -> range:
    """Drops a first row of dashes, and last rows of one cell after any jump in the lines."""
    start = int(all(map(_RULE.fullmatch, rows[0])))
    full = [at for at, row in enumerate(rows) if sum(map(bool, row)) > 1]
    after = range(full[-1] + 1, len(rows)) if full else ()
    return range(start, next((at for at in after if lines[at] > lines[at - 1] + 1), len(rows)))


def _ends_in_total(table: Table) -> bool:
    if len(table) < 3:
        return False
    labelled = [name for name in table.columns if TOTAL.fullmatch(table.text(name)[-1])]
    if not labelled or any(map(TOTAL.fullmatch, table.text(labelled[0])[:-1])):
        return False
    return any(summed_terms(table, name) for name in table.columns)
