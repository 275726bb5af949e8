"""A table's columns, as text, numbers, times or a parameter's values."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain

import numpy as np

from specs.arrays import Bools, Floats, Ints
from specs.errors import InputError, printable, quoted, suggest
from specs.space import Parameter
from specs.tables.cells import (
    MISSING,
    SIGNED_NUMBER,
    TOTAL,
    CellError,
    Cells,
    fold,
    refuse_no_header,
    without_apostrophe,
)
from specs.tables.dates import looks_like_date, read_dates, read_time_numbers
from specs.tables.numbers import NumberReader, decimal_marks

_log = logging.getLogger(__name__)

_CELLS_SAMPLED = 200_000
_RANGES_LISTED = 10
_BRACKETED = re.compile(r"[(\[].*")


class Table:
    """The cells of a table under their column names, as `read_table` read them.

    A column's name matches whatever its case and spacing, so `mol_weight` finds `Mol weight`.

    Attributes:
        columns (tuple[str, ...]): The names of the columns, as the file spells them.

    Examples:
        >>> from pathlib import Path
        >>> from specs import read_table
        >>> _ = Path("log.csv").write_text('''Time,Node,Mean power
        ... 1970-01-02 00:00,007,210.5
        ... 1970-01-02 00:01,008,NA
        ... ''')
        >>> table = read_table("log.csv")
        >>> table.columns
        ('Time', 'Node', 'Mean power')
        >>> table.text("node")
        ['007', '008']
        >>> table.numbers("mean_power", allow_missing=True).tolist()
        [210.5, nan]
        >>> table.times("time").tolist()
        [86400.0, 86460.0]
    """

    _number_reader = NumberReader

    def __init__(
        self,
        source: str,
        cells: Mapping[str, Cells],
        lines: Ints,
        separator: str,
        notes: Sequence[str] = (),
    ) -> None:
        self.source = source
        self.columns = tuple(cells)
        self.lines = lines
        self.separator = separator
        self.notes = tuple(notes)  # what was passed over, in sentences
        self._cells = cells

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> str | None:
        """The first of these columns that the file has, as the file spells it."""
        for name in names:
            found = [name] if name in self._cells else self.alike(name)
            if len(found) > 1:
                raise InputError(
                    f"{self.source}: '{name}' could be the column {quoted(found[0])} or "
                    f"{quoted(found[1])}; give one of them that very name"
                )
            if found:
                return found[0]
        return None

    def alike(self, name: str) -> list[str]:
        """The columns that differ from this name in case, spacing and signs alone."""
        found = self._folded.get(folded := fold(name), [])
        # Folding drops the unit of `m (%)`, which is no more `m` than `m (s)` is.
        if len(found) == 1 and _BRACKETED.search(found[0]):
            rivals = [c for c in self.columns if fold(_BRACKETED.sub("", c)) == folded]
            return rivals if found[0] in rivals else found
        return found

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for column in self.columns:
            folded.setdefault(fold(column), []).append(column)
        return folded

    def row(self, row: int) -> list[str]:
        return [column[row] for column in self._cells.values()]

    def text(self, name: str) -> list[str]:
        """Gives a column as text.

        Args:
            name: The column.

        Returns:
            Each cell as it is written, without the spaces around it.

        Raises:
            InputError: There is no such column.
        """
        column = self.find(name)
        if column is None:
            refuse_no_header(self.columns, self.source)
            raise InputError(f"{self.source} has no column '{name}'{suggest(name, self.columns)}")
        cells: list[str] = self._cells[column].tolist()
        return cells

    def plain_text(self, name: str) -> list[str]:
        """Cells as written (007 stays 007), but 1.5 where a spreadsheet wrote the number 1,5."""
        cells = self.text(name)
        if self.separator != ";" or not any("," in cell for cell in cells):
            return cells
        spelled = self.number_text(name)
        return spelled if all(SIGNED_NUMBER.fullmatch(s) or not s for s in spelled) else cells

    def number_text(self, name: str) -> list[str]:
        """Cells with a decimal point and no thousands marks, where they are numbers."""
        cells = self.text(name)
        with self._placing_errors(name):
            spellings = self._reader.spellings(cells)
        return [spellings[cell] for cell in cells]

    def numbers(self, name: str, *, allow_missing: bool = False) -> Floats:
        """Gives a column as numbers, whichever decimal and thousands marks it uses.

        Args:
            name: The column.
            allow_missing: Whether a missing cell, such as an empty one or `NA`, is read as NaN.
                Otherwise it is an error.

        Returns:
            A number for each row.

        Raises:
            InputError: There is no such column, or a cell is not a number. The message then gives
                the cell's line.
        """
        with self._placing_errors(name):
            return self._reader.numbers(self.text(name), allow_missing=allow_missing)

    def times(self, name: str, *, allow_missing: bool = False, may_be_days: bool = True) -> Floats:
        """Gives a column of dates or numbers as times in seconds.

        A date becomes Unix time, and is in UTC if it names no zone. Numbers are seconds from any
        origin, dates such as `20260131`, or Unix time in milliseconds, microseconds or nanoseconds.

        Args:
            name: The column.
            allow_missing: Whether a missing cell is read as NaN. Otherwise it is an error.
            may_be_days: Whether to refuse numbers that look like a spreadsheet's count of days,
                such as `46053.77`. Pass `False` if they are known not to be.

        Returns:
            The time of each row, in seconds.

        Raises:
            InputError: There is no such column, a cell is not a time, or the column does not show
                whether the day or the month comes first.
        """
        cells = self.text(name)
        first = next((cell for cell in cells if cell.lower() not in MISSING), "")
        with self._placing_errors(name):
            if looks_like_date(first) and not SIGNED_NUMBER.fullmatch(first):
                return read_dates(cells, allow_missing=allow_missing)
            numbers = self.numbers(name, allow_missing=allow_missing)
            self.refuse(name, np.abs(numbers) > 1e20, "is not a time")
            return read_time_numbers(numbers, may_be_days=may_be_days)

    def values_of(
        self, parameter: Parameter, name: str | None = None, *, allow_missing: bool = False
    ) -> Floats:
        """A column as the parameter's entries, which may lie outside its range.

        Without a `name`, it is the column that is named as the parameter is.
        """
        name = name or parameter.name
        if parameter.kind != "choice" and not parameter.flag:
            values = self.numbers(name, allow_missing=allow_missing)
            if parameter.allows(values[~np.isnan(values)]):
                return values
            cells = [repr(number) for number in values.tolist()]
        else:
            cells = list(map(without_apostrophe, self.plain_text(name)))
        numbers: dict[str, float] = {}
        for row, cell in enumerate(cells):
            try:
                if cell not in numbers:
                    numbers[cell] = parameter.number(cell)
            except InputError as error:
                if not (allow_missing and cell.lower() in MISSING):
                    raise self.error(row, name, str(error)) from None
                numbers[cell] = np.nan
        return np.array([numbers[cell] for cell in cells], dtype=np.float64)

    def take(self, rows: Sequence[int]) -> "Table":
        return self.where(np.array(rows, dtype=np.int64))

    def where(self, rows: Bools | Ints) -> "Table":
        cells = {name: column[rows] for name, column in self._cells.items()}
        return type(self)(self.source, cells, self.lines[rows], self.separator, self.notes)

    def with_columns(self, more: Mapping[str, Cells]) -> "Table":
        return Table(self.source, {**self._cells, **more}, self.lines, self.separator, self.notes)

    def passing_over(self, rows: Bools, what: str) -> "Table":
        """The other rows, with a note of `what` these were."""
        if not rows.any():
            return self
        table = self.where(~rows)
        table.notes += (passed_over(self.source, self.lines[rows].tolist(), what),)
        return table

    def reported(self) -> "Table":
        """Logs the notes as warnings, and gives the table without them."""
        for note in self.notes:
            _log.warning("%s", note)
        return type(self)(self.source, self._cells, self.lines, self.separator)

    def without_totals(self) -> "Table":
        """Drops rows labelled "total" or "sum", for a table in which no data can be called that."""
        ends = zip(self.text(self.columns[0]), self.text(self.columns[-1]), strict=True)
        totals = np.array([any(map(TOTAL.fullmatch, pair)) for pair in ends], dtype=bool)
        return self.passing_over(totals, "a total").reported()

    def error(self, row: int, name: str, reason: str) -> InputError:
        column = printable(name[:60])
        return InputError(f"{self.source}, line {self.lines[row]}, column {column}: {reason}")

    def refuse(self, name: str, wrong: Bools, reason: str) -> None:
        """Raises an error that quotes the first wrong cell, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            raise self.error(row, name, f"{quoted(self.text(name)[row])} {reason}")

    @property
    def _reader(self) -> NumberReader:
        return self._number_reader(self.separator, lambda: self._decimal_marks)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        rows = _CELLS_SAMPLED // len(self.columns)
        return decimal_marks(set(chain.from_iterable(c[:rows] for c in self._cells.values())))

    @contextmanager
    def _placing_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise self.error(error.row, name, str(error)) from None


def passed_over(source: str, lines: Sequence[int], what: str) -> str:
    return f"{source}: passed over {line_numbers(lines)} ({what})"


def line_numbers(lines: Sequence[int]) -> str:
    """Such as "lines 2-4, 9". Of very many, it gives the first and counts the rest."""
    ranges: list[list[int]] = []
    rest = ""
    for count, line in enumerate(lines):
        if ranges and line == ranges[-1][1] + 1:
            ranges[-1][1] = line
        elif len(ranges) < _RANGES_LISTED:
            ranges.append([line, line])
        else:
            rest = f" and {len(lines) - count:,} more"
            break
    listed = ", ".join(f"{first}-{last}" if first < last else str(first) for first, last in ranges)
    return f"line{'s' * (len(lines) > 1)} {listed}{rest}"
