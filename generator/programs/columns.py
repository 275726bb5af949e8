"""The numbers under a heading: the first, the last, or a summary of them all."""

import math
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

from generator.programs.headings import (
    LONGEST_LINE,
    Table,
    check_no_table,
    could_head,
    is_flush,
    is_mostly_numbers,
    is_remark,
    kind,
    label_of,
    spans,
    split,
    tables_with,
)
from generator.programs.outputs import Reading, UnreadableError, quoted
from generator.programs.quantities import NumberError, Quantity, quantity
from generator.programs.truncation import check_complete
from generator.programs.units import conversion_for, printed_unit

_PLAIN = r"[-+]?[0-9]++\.?+[0-9]*+(?:[eE][-+]?[0-9]++)?+"
_PLAIN_CELL = re.compile(_PLAIN)
_TOTAL = re.compile(r"\W*+(?:totals?|sum|mean|average|avg)[\s:|,;]", re.IGNORECASE)
# Google Benchmark's, which follow each benchmark's repetitions.
_REPETITIONS = re.compile(r"\S+_(?:median|stddev|cv)\s")
# Elsewhere than at the foot of a table, these may be the names of ordinary rows.
_STATISTIC = re.compile(
    r"\W*+(?:median|geomean|std?\.? ?(?:dev|err)?\.?|sd|sem|var(?:iance)?|min(?:imum)?|max(?:imum)?"
    r"|overall|standard (?:deviation|error)|\w++ (?:avg|average|total))[\s:|,;]",
    re.IGNORECASE,
)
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
    label = lru_cache(maxsize=1)(partial(label_of, lines))

    def value(cell: _Cell) -> Quantity:
        row = lines[cell.line]
        if cell.text is None:
            raise UnreadableError(
                f"the row {quoted(row.strip())} is cut off, or is unlike the rest"
            )
        if not unit and _PLAIN_CELL.fullmatch(cell.text):
            return Quantity(float(cell.text), printed_unit(label(cell.table)), 0)
        if _is_blank(cell):
            raise UnreadableError(f'the row {quoted(row.strip())} has no value under "{heading}"')
        try:
            return quantity(cell.text, unit, label(cell.table), integer=integer)
        except NumberError as error:
            raise UnreadableError(f'"{heading}" holds {quoted(cell.text)}, {error}') from None

    if which == "first":
        cells = _cells(lines, next(tables_with(lines, heading)), len(lines))
        first = next(cells)
        check_no_table(lines, heading, 0, first.table.heading_line)
        cell = next((cell for cell in chain([first], cells) if not _is_blank(cell)), first)
        return _reading(lines, cell, value(cell))
    last_table = next(tables_with(lines, heading, backwards=True))
    (cell,) = deque(_cells(lines, last_table, len(lines)), maxlen=1)
    check_no_table(lines, heading, cell.line + 1, len(lines))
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
    """Whether the cell holds no value. Stars are Fortran's for a number that is too wide."""
    return cell.text is not None and kind(cell.text) == "-" and "*" not in cell.text


def _reading(lines: list[str], cell: _Cell, found: Quantity) -> Reading:
    since, offset = (sum(map(len, lines[:n])) + n for n in (cell.table.heading_line, cell.line))
    written = cell.text or ""
    start = offset + max(lines[cell.line].rfind(written), 0)
    return Reading(found.value, found.unit, start, start + len(written), since)


def _all_cells(lines: list[str], heading: str) -> Iterator[_Cell]:
    """Of every table with the heading, but for blanks, totals and other statistics."""
    tables = list(tables_with(lines, heading))
    ends = [table.heading_line for table in tables[1:]] + [len(lines)]
    check_no_table(lines, heading, 0, tables[0].heading_line)
    for table, end in zip(tables, ends, strict=True):
        if table.first_row >= end:
            continue
        foot: list[_Cell] = []
        for cell in _cells(lines, table, end):
            row = lines[cell.line] if cell.line > table.first_row else ""
            if _is_blank(cell) or _TOTAL.match(row) or _REPETITIONS.match(row):
                continue
            if _STATISTIC.match(row) or _is_accuracy(lines, cell.line):
                foot.append(cell)
            else:
                yield from (*foot, cell)
                foot.clear()
        check_no_table(lines, heading, cell.line + 1, end)


def _is_accuracy(lines: list[str], number: int) -> bool:
    """Whether it is the first of the summary rows in scikit-learn's classification report."""
    return "accuracy" in lines[number] and "macro avg" in "".join(lines[number + 1 : number + 2])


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
            row = row[:LONGEST_LINE]
            cells = split(row, table.separator)
            is_unended = number == len(lines) - 1
            if number == final and (is_next or is_unended) and shape.is_cut(row, is_unended):
                yield _Cell(None, number, table)
                return
            cell = shape.cell_of(row, cells, is_next or is_remark(lines[number - 1]))
            if cell is None and not (is_next and shape.resembles(row, cells)):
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
        self._has_labels = self._kinds[0] == "t" and not table.separator
        self._has_colon = cells[0].endswith(":")
        self._spans = spans(row) if "  " in row and not table.separator else []  # if it is padded
        self._ends = [end for _, end in self._spans]
        self._number_ends = set(self._ends[1:])
        self._limits = [*(start for start, _ in self._spans[1:]), LONGEST_LINE]
        self.plain = _plain_row(table.separator, table.column, len(cells))

    def is_cut(self, row: str, is_unended: bool) -> bool:
        """Whether the output's last line could be the first cells of a row, and not all of them."""
        cells = split(row, self._separator)
        kinds = "".join(map(kind, cells)).rstrip("-")
        is_sentence = self._has_labels and kinds.count("n") < 2 and not is_unended
        is_start = len(cells) < len(self._kinds) and self._kinds.startswith(kinds)
        return is_start and "n" in kinds and not is_sentence

    def resembles(self, row: str, cells: list[str]) -> bool:
        """Whether a line right under a row may be the next one, though its cells do not fit."""
        kinds = "".join(map(kind, cells))
        has_the_numbers = self._has_labels and kinds.lstrip("t") == self._kinds.lstrip("t")
        return is_mostly_numbers(cells) or (
            has_the_numbers and not self._is_sentence(row, cells, True)
        )

    def cell_of(self, row: str, cells: list[str], is_next: bool) -> str | None:
        """The line's cell in the column, if the line is a row."""
        kinds = "".join(map(kind, cells))
        count = len(self._kinds)
        if "n" not in kinds:
            return cells[0] if count == 1 and re.fullmatch(r" +\*+", row) else None
        if self._is_named(row, kinds):
            return next((row[a:b] for a, b in spans(row) if b == self._ends[self._column]), "")
        placed = self._placed_cell(row)
        # Labels may hold spaces, so that counting cells would lead to another column.
        if self._has_labels and (placed or self._is_sentence(row, cells, is_next)):
            return placed
        # Some programs put a remark at the end of a row.
        if len(kinds) >= count and "n" not in kinds[count:]:
            pairs = zip(self._kinds, kinds, strict=False)
            odd = [i for i, pair in enumerate(pairs) if pair == ("n", "t")]
            if odd == [0] and not re.search("[0-9]", cells[0]):
                return None  # a total, or a sentence
            # A word in place of one number, such as "diverged", leaves it a row.
            is_numbered = self._kinds[0] == "n" and count > 2
            is_moved = len(kinds) > count and kinds[0] == "t"
            if len(odd) <= (is_numbered or bool(self._separator)) and not is_moved:
                return cells[self._column]
        return placed

    def _is_named(self, row: str, kinds: str) -> bool:
        """Whether a row has a name where the first has a number, and is otherwise flush with it."""
        is_numbered = self._spans and self._kinds[0] == "n"
        if not is_numbered or not self._column or not re.fullmatch("tnn+", kinds):
            return False
        is_under = {end for _, end in spans(row)[1:]} <= self._number_ends
        return is_under and "  " in row and not _TOTAL.match(row)

    def _is_sentence(self, row: str, cells: list[str], is_next: bool) -> bool:
        """Whether a line with a label is one such as `Elapsed: 3.2`, which may follow a table."""
        if list(map(kind, cells)).count("n") > 1:
            return False
        if cells[0].endswith(":") and not self._has_colon:
            return True
        if self._spans:
            return "  " not in row
        decimals = [len(cell.partition(".")[2]) for cell in (self.cell, cells[-1])]
        return not is_next and not decimals[0] == decimals[1] > 1

    def _placed_cell(self, row: str) -> str | None:
        """The cell under the first row's, if the line's cells stand in the table's columns."""
        if not self._spans:
            return None
        found: dict[int, str] = {}
        words = 0
        for start, end in spans(row):
            cell, column = row[start:end], bisect_right(self._ends, start)
            if column == len(self._spans):
                break
            is_under = self._spans[column][0] < end <= self._limits[column]
            if self._kinds[column] == "t" and (kind(cell) != "t" or end <= self._limits[column]):
                continue  # a label, which may be longer than the first row's
            words += kind(cell) == "t"
            if not is_under or column in found or words > 1 or (words and not found):
                return None
            found[column] = cell
        numbers = sum(kind(cell) == "n" for cell in found.values())
        if "  " not in row or numbers < min(self._kinds.count("n") - words, 2) or not numbers:
            return None
        return found.get(self._column, "" if max(found) > self._column else None)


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
    if not separator and any(is_flush(line, row) for line in texts[-3:] if "  " in line):
        return False
    steps = [_step(lines[number]) for number in rows]
    if steps[2] - steps[1] == steps[1] - steps[0] > 0:
        return True
    edges = [list(zip(*spans(line), strict=True)) for line in (above, row)]
    is_aligned = not separator and any(one == other for one, other in zip(*edges, strict=False))
    goes_on = is_aligned and "  " in row and steps[2] > steps[1]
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
