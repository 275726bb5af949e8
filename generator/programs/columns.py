"""The numbers under a heading: the first, the last, or a summary of them all."""

import math
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from generator.programs.headings import (
    LONGEST_LINE,
    Table,
    could_head,
    is_flush,
    is_mostly_numbers,
    is_remark,
    kind,
    spans,
    split,
    tables_with,
)
from generator.programs.outputs import Reading, UnreadableError, quoted
from generator.programs.quantities import NumberError, Quantity, conversion_for, quantity
from generator.programs.truncation import check_complete

_PLAIN = r"[-+]?[0-9]++\.?+[0-9]*+(?:[eE][-+]?[0-9]++)?+"
_PLAIN_CELL = re.compile(_PLAIN)
_TOTAL = re.compile(r"\W*+(?:totals?|sum|mean|average|avg)[\s:|,;]", re.IGNORECASE)
_MOST_LINES_BETWEEN_ROWS = 200


class _Cell(NamedTuple):
    text: str | None  # None in a row whose cells cannot be told apart
    line: int
    table: Table


def number_under(
    text: str, heading: str, which: str, unit: str | None, *, integer: bool
) -> Reading:
    """`which` is first, mean, min or max, or empty for the last."""
    lines = text.split("\n")

    def value(cell: _Cell) -> Quantity:
        row = lines[cell.line]
        if cell.text is None:
            raise UnreadableError(
                f"the row {quoted(row.strip())} is cut off, or is unlike the rest"
            )
        if not unit and _PLAIN_CELL.fullmatch(cell.text):
            return Quantity(float(cell.text), "", 0)
        if _is_blank(cell):
            raise UnreadableError(f'the row {quoted(row.strip())} has no value under "{heading}"')
        try:
            return quantity(cell.text, unit, cell.table.heading, integer=integer)
        except NumberError as error:
            raise UnreadableError(f'"{heading}" holds {quoted(cell.text)}, {error}') from None

    if which == "first":
        cells = _cells(lines, next(tables_with(lines, heading)), len(lines))
        first = next(cells)
        cell = next((cell for cell in chain([first], cells) if not _is_blank(cell)), first)
        return _reading(lines, cell, value(cell))
    last_table = next(tables_with(lines, heading, backwards=True))
    (cell,) = deque(_cells(lines, last_table, len(lines)), maxlen=1)
    if not which:
        return _reading(lines, cell, value(cell))
    values, units, chosen, extreme = [], set(), cell, math.nan
    for other in _all_cells(lines, heading):
        found = value(other)
        values.append(found.value)
        if found.value and math.isfinite(found.value):
            units.add(found.unit)
        if which != "mean" and not (
            found.value >= extreme if which == "min" else found.value <= extreme
        ):
            chosen, extreme = other, found.value
    if len(units) > 1:
        raise UnreadableError(
            f'the cells under "{heading}" differ in unit; {conversion_for(*units)}'
        )
    if not values:
        raise UnreadableError(f'no row has a value under "{heading}"')
    result = _mean(values) if which == "mean" or any(map(math.isnan, values)) else extreme
    if cell.text and not _is_blank(cell):
        # Whichever cell is chosen, the last one may be cut off.
        check_complete(text, _reading(lines, cell, value(cell)))
    return _reading(lines, chosen, Quantity(result, "".join(units), 0))


def _mean(values: list[float]) -> float:
    try:
        return math.fsum(values) / len(values)
    except (OverflowError, ValueError):
        return sum(value / len(values) for value in values)


def _is_blank(cell: _Cell) -> bool:
    """Stars are not: Fortran prints them for a number that is too wide."""
    return cell.text is not None and kind(cell.text) == "-" and "*" not in cell.text


def _reading(lines: list[str], cell: _Cell, found: Quantity) -> Reading:
    since, offset = (sum(map(len, lines[:n])) + n for n in (cell.table.heading_line, cell.line))
    written = cell.text or ""
    start = offset + max(lines[cell.line].rfind(written), 0)
    return Reading(found.value, found.unit, start, start + len(written), since)


def _all_cells(lines: list[str], heading: str) -> Iterator[_Cell]:
    """Of every table with the heading, but for blanks and totals."""
    tables = list(tables_with(lines, heading))
    ends = [table.heading_line for table in tables[1:]] + [len(lines)]
    for table, end in zip(tables, ends, strict=True):
        for cell in _cells(lines, table, end) if table.first_row < end else ():
            is_total = cell.line > table.first_row and _TOTAL.match(lines[cell.line])
            if not is_total and not _is_blank(cell):
                yield cell


def _cells(lines: list[str], table: Table, end: int) -> Iterator[_Cell]:
    """Rows go on past warnings and blank lines, up to the headings of another table."""
    shape = _Shape(lines[table.first_row], table)
    yield _Cell(shape.cell, table.first_row, table)
    before = previous = table.first_row
    final = next(n for n in reversed(range(end)) if lines[n].strip()) if end == len(lines) else -1
    for number in range(previous + 1, end):
        if number - previous > _MOST_LINES_BETWEEN_ROWS:
            return
        row, is_next = lines[number], number == previous + 1
        if plain := shape.plain.fullmatch(row):
            cell = plain[1]
        elif not row.strip() or row.startswith("# ") or is_remark(row):
            continue
        else:
            cells = split(row[:LONGEST_LINE], table.separator)
            if (
                number == final
                and shape.starts_with(cells)
                and (is_next or number == len(lines) - 1)
            ):
                yield _Cell(None, number, table)
                return
            cell = shape.cell_of(row, cells)
            if cell is None and not (is_next and is_mostly_numbers(cells)):
                continue
        if not is_next and not _resumes(lines, (before, previous, number), table.separator):
            return
        before, previous = previous, number
        yield _Cell(cell, number, table)


class _Shape:
    """What the rows of a table look like, going by its first."""

    def __init__(self, row: str, table: Table) -> None:
        self._separator, self._column = table.separator, table.column
        cells = split(row, table.separator)
        self.cell = cells[table.column]
        self._kinds = "".join(map(kind, cells))
        self._spans = spans(row) if "  " in row and not table.separator else []  # if it is padded
        self._starts = {start for start, _ in self._spans}
        self._ends = {end for _, end in self._spans}
        self.plain = _plain_row(table.separator, table.column, len(cells))

    def starts_with(self, cells: list[str]) -> bool:
        """Whether these could be the first cells of a row, and not all of them."""
        kinds = "".join(map(kind, cells)).rstrip("-")
        return len(cells) < len(self._kinds) and "n" in kinds and self._kinds.startswith(kinds)

    def cell_of(self, row: str, cells: list[str]) -> str | None:
        """The line's cell in the column, if the line is a row."""
        kinds = "".join(map(kind, cells))
        count = len(self._kinds)
        if "n" not in kinds:
            is_overflow = count == 1 and re.fullmatch(r" +\*+", row)
            return cells[0] if is_overflow else None
        # Labels may hold spaces, so that counting cells would lead to another column.
        if self._kinds[0] == "t" and self._is_aligned(row) and (cell := self._aligned_cell(row)):
            return cell if kind(cell) != "t" or len(kinds) == count else None
        # Some programs put a remark at the end of a row.
        if len(kinds) >= count and "n" not in kinds[count:]:
            pairs = zip(self._kinds, kinds, strict=False)
            odd = [i for i, pair in enumerate(pairs) if pair == ("n", "t")]
            if odd == [0] and not re.search("[0-9]", cells[0]):
                return None  # a total, or a sentence
            # A word in place of one number, such as "diverged", leaves it a row.
            is_numbered = self._kinds[0] == "n" and count > 2
            if len(odd) <= (is_numbered or bool(self._separator) or self._is_aligned(row)):
                is_moved = len(kinds) > count and kinds[0] == "t"
                if not is_moved and (kinds[self._column] != "t" or odd or self._separator):
                    return cells[self._column]
        return self._aligned_cell(row) if self._is_aligned(row) else None

    def _is_aligned(self, row: str) -> bool:
        """Whether the line's numbers stand right under the first row's cells."""
        if not self._spans:
            return False
        width = self._spans[-1][1]
        numbers = [
            (a, b) for a, b in spans(row[:LONGEST_LINE]) if a < width and kind(row[a:b]) == "n"
        ]
        flush = sum(start in self._starts or end in self._ends for start, end in numbers)
        return flush >= max(len(numbers) - 1, min(self._kinds.count("n"), 2), 1)

    def _aligned_cell(self, row: str) -> str | None:
        left, right = self._spans[self._column]
        under = [(a, b) for a, b in spans(row[:LONGEST_LINE]) if a < right and left < b]
        if len(under) == 1 and (under[0][0] == left or under[0][1] == right):
            return row[slice(*under[0])]
        return None if under or len(row.rstrip()) < left else ""


def _plain_row(separator: str, column: int, count: int) -> re.Pattern[str]:
    """A row of nothing but numbers, which most are, is read in one step."""
    gap = f" *+{re.escape(separator)} *+" if separator else r"\s++"
    others = count - column - 1
    return re.compile(
        rf" *+(?:{_PLAIN}{gap}){{{column}}}+({_PLAIN})(?:{gap}{_PLAIN}){{{others}}}+ *+"
    )


def _resumes(lines: list[str], rows: tuple[int, int, int], separator: str) -> bool:
    """Whether the last of three rows, which follows a break, is in the same table as the others."""
    above, *between, row = lines[rows[1] : rows[2] + 1]
    texts = [line for line in between if re.search(r"[^\W\d]", line) and not is_remark(line)]
    if not texts:
        return True
    if not separator and any(is_flush(line, row) for line in texts[-3:] if len(split(line)) > 1):
        return False
    steps = [_step(lines[number]) for number in rows]
    if steps[2] - steps[1] == steps[1] - steps[0] > 0:
        return True
    is_aligned = not separator and [b for _, b in spans(row)] == [b for _, b in spans(above)]
    goes_on = is_aligned and steps[2] > steps[1]
    if all(line.strip() for line in between):
        if goes_on:
            return True
    elif not goes_on:
        return False
    return not any(could_head(line, row, separator) for line in texts[-3:])


def _step(row: str) -> float:
    """The whole number that a row starts with, or NaN."""
    step = re.match(r"[\s|]*+([0-9]{1,15})(?![.\w])", row)
    return int(step[1]) if step else math.nan
