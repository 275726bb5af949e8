"""From a table's text to its cells, without the titles, comments and totals around them."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from specs import limits
from specs.arrays import Ints
from specs.errors import InputError, quoted
from specs.files import read_text
from specs.tables.cells import SIGNED_NUMBER, TOTAL, Cells, fold
from specs.tables.layout import SPACES, find_layout, first_rows, split_line, split_lines
from specs.tables.table import Table

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2 * limits.LINE_CHARACTERS
_CURLY_CELL = re.compile(
    "((?:^|[,;|\t]) ?)[\u201c\u201e]([^\u201c-\u201e\n]*)[\u201c\u201d](?= ?(?:[,;|\t]|$))", re.M
)
_RULE = re.compile(r"[-=:+ ]*")


def read_table(
    path: Path | str, *, expect: Sequence[str] = (), unnamed: Sequence[str] = ()
) -> Table:
    """Reads a table from a text file, and finds out its separator and encoding.

    The first row after any title names the columns. The file may be gzipped. The manual's page on
    files lists the forms that are accepted.

    Args:
        path: The file.
        expect: Names that the header may hold. They help to tell it from a title above it.
        unnamed: Names for the columns, in order, to use if the file has no header.

    Returns:
        The table. Its cells are text until a column is asked for as numbers or times.

    Raises:
        InputError: The file cannot be read, is empty or too large, or has a malformed row.

    Examples:
        >>> from pathlib import Path
        >>> from specs import read_table
        >>> _ = Path("runs.csv").write_text('''cores;seconds
        ... 1;60,5
        ... 4;17,25
        ... ''')
        >>> read_table("runs.csv").numbers("seconds").tolist()
        [60.5, 17.25]
    """
    return parse_table(read_text(Path(path)), str(path), expect=expect, unnamed=unnamed)


def parse_table(
    text: str, source: str, *, expect: Sequence[str] = (), unnamed: Sequence[str] = ()
) -> Table:
    limits.check_lines(text, source)
    if "\u201c" in text and '"' not in text:
        text = _CURLY_CELL.sub(r'\1"\2"', text)
    sample = first_rows(text[:_SAMPLE_CHARACTERS], _SAMPLE_LINES)
    separator, header = find_layout(sample, {fold(name) for name in expect}, source)
    before = sum(1 + row.count("\n") for row in sample[:header])
    body = text.split("\n", before)[-1]
    rows = _rows(body.removeprefix("#") if separator == SPACES else body, separator, before, source)
    first_line, first = next(rows, (0, []))
    if not first:
        raise InputError(f"{source} is empty")
    names = [name.lstrip("#").strip() for name in first]
    is_named = not (unnamed and any(map(SIGNED_NUMBER.fullmatch, names)))
    if not is_named:
        width = max(_used(split_line(line, separator)) for line in sample[header:])
        numbered = (f"column {position + 1}" for position in range(len(unnamed), width))
        names = [*unnamed[:width], *numbered]
        rows = _rows(body, separator, before, source)
    names = names[: _used(names)]
    _check_names(names, f"{source}, line {first_line}")
    if len(names) * body.count("\n") > limits.CELLS:
        raise InputError(f"{source} has more than {limits.CELLS:,} cells, which is the limit")
    cells, lines = _cells(rows, names, source, first_line)
    kept = _without_margins(cells, lines, width=sum(map(bool, names)))
    columns = {name: cells[kept, position] for position, name in enumerate(names) if name}
    table = Table(source, columns, lines[kept], separator)
    return table.where(np.arange(len(table)) < len(table) - 1) if _ends_in_totals(table) else table


def _rows(body: str, separator: str, before: int, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its first line."""
    line, has_ended = before, False

    def lines() -> Iterator[str]:
        nonlocal line, has_ended
        for match in re.finditer(r".*\n|.+", body):
            line += 1
            # A comment's quotation marks need not pair up.
            is_comment = line == start > before + 1 and match[0].startswith(("# ", "#\n"))
            yield "" if is_comment else match[0]
        has_ended = True

    start = before + 1
    try:
        for row in split_lines(lines(), separator):
            if has_ended:
                raise InputError(f"{source}, line {start}: a quotation mark is never closed")
            cells = list(map(str.strip, row))
            if any(cells):
                yield start, cells
            start = line + 1
    except csv.Error as error:
        raise InputError(
            f"{source}, line {start}: a quotation mark is never closed, or a cell is past the "
            f"limit of {csv.field_size_limit():,} characters"
        ) from error


def _used(row: list[str]) -> int:
    """The row's width without its empty last cells."""
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _check_names(names: list[str], place: str) -> None:
    if not names:
        raise InputError(f"{place}: the header names no column")
    if len(names) > limits.COLUMNS:
        raise InputError(f"{place}: there are more than {limits.COLUMNS:,} columns, the limit")
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{place}: two columns are named {quoted(name)}")


def _cells(
    rows: Iterator[tuple[int, list[str]]], names: list[str], source: str, header_line: int
) -> tuple[Cells, Ints]:
    """The rows at the header's width, and their lines. Joined files repeat the header."""
    width = len(names)
    # The first column may hold row numbers under no name.
    nameless = [position for position in range(1, width) if not names[position]]
    cells: list[str] = []
    lines = []
    for line, row in rows:
        if row[0] == "#" or row[0].startswith("# "):
            continue
        if len(row) != width or nameless:
            row += [""] * (width - len(row))
            if stray := next((i for i in (*nameless, *range(width, len(row))) if row[i]), None):
                raise InputError(
                    f"{source}, line {line}: cell {stray + 1} has no name in the header "
                    f"(line {header_line}); quote cells that hold the separator"
                )
            del row[width:]
        if row != names:
            cells += row
            lines.append(line)
    return np.array(cells, dtype=object).reshape(-1, width), np.array(lines, dtype=np.int64)


def _without_margins(cells: Cells, lines: Ints, width: int) -> slice:
    """Drops a rule under the header, and closing remarks: single cells after a blank line."""
    if width < 2 or not len(cells):
        return slice(None)
    start = 1 if all(map(_RULE.fullmatch, cells[0])) else 0
    last_full = next((i for i in reversed(range(len(cells))) if sum(map(bool, cells[i])) > 1), None)
    if last_full is None:
        return slice(start, None)
    gaps = np.flatnonzero(np.diff(lines[last_full:]) > 1)
    return slice(start, last_full + gaps[0] + 1 if len(gaps) else None)


def _ends_in_totals(table: Table) -> bool:
    """A case or a choice may be called "total" too, so the row must also hold a column's sum."""
    if len(table) < 3:
        return False
    last = table.where(np.arange(len(table)) == len(table) - 1)
    labelled = [name for name in table.columns if TOTAL.fullmatch(last.text(name)[0])]
    if not labelled or any(map(TOTAL.fullmatch, islice(table.text(labelled[0]), len(table) - 1))):
        return False
    return any(_ends_in_its_sum(table, name) for name in table.columns)


def _ends_in_its_sum(table: Table, name: str) -> bool:
    try:
        *above, total = table.numbers(name, allow_missing=True).tolist()
    except InputError:
        return False
    terms = [number for number in above if number and math.isfinite(number)]
    return len(terms) > 1 and math.isclose(sum(terms), total, rel_tol=1e-4)
