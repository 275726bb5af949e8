"""A table's columns, as text, numbers, times or a parameter's values."""

from collections.abc import Iterator, Mapping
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
    without_apostrophe,
)
from specs.tables.dates import looks_like_date, read_dates, read_time_numbers
from specs.tables.numbers import NumberReader, decimal_marks

_CELLS_SAMPLED = 200_000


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

    def __init__(
        self, source: str, cells: Mapping[str, Cells], lines: Ints, separator: str
    ) -> None:
        self.source = source
        self.columns = tuple(cells)
        self._cells = cells
        self._lines = lines
        self._separator = separator
        self._folded = {fold(column): column for column in reversed(self.columns)}

    def __len__(self) -> int:
        return len(self._lines)

    def find(self, *names: str) -> str | None:
        """The first of these columns that the file has, as the file spells it."""
        spelled = (name if name in self._cells else self._folded.get(fold(name)) for name in names)
        return next(filter(None, spelled), None)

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
            raise InputError(f"{self.source} has no column '{name}'{suggest(name, self.columns)}")
        cells: list[str] = self._cells[column].tolist()
        return cells

    def plain_text(self, name: str) -> list[str]:
        """Cells as written (007 stays 007), but 1.5 where a spreadsheet wrote the number 1,5."""
        cells = self.text(name)
        if self._separator != ";" or not any("," in cell for cell in cells):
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

    def values_of(self, parameter: Parameter) -> Floats:
        """The column of that name as the parameter's entries. They may lie outside its range."""
        if parameter.kind == "choice":
            cells = list(map(without_apostrophe, self.plain_text(parameter.name)))
        else:
            values = self.numbers(parameter.name)
            if parameter.allows(values):
                return values
            cells = [repr(number) for number in values.tolist()]
        numbers: dict[str, float] = {}
        for row, cell in enumerate(cells):
            try:
                if cell not in numbers:
                    numbers[cell] = parameter.number(cell)
            except InputError as error:
                raise self.error(row, parameter.name, str(error)) from None
        return np.array([numbers[cell] for cell in cells], dtype=np.float64)

    def where(self, rows: Bools) -> "Table":
        cells = {name: column[rows] for name, column in self._cells.items()}
        return Table(self.source, cells, self._lines[rows], self._separator)

    def without_totals(self) -> "Table":
        """For a table in which nothing else can be called "total" or "sum"."""
        ends = zip(self.text(self.columns[0]), self.text(self.columns[-1]), strict=True)
        return self.where(np.array([not any(map(TOTAL.fullmatch, e)) for e in ends], dtype=bool))

    def error(self, row: int, name: str, reason: str) -> InputError:
        column = printable(name[:60])
        return InputError(f"{self.source}, line {self._lines[row]}, column {column}: {reason}")

    def refuse(self, name: str, wrong: Bools, reason: str) -> None:
        """Raises an error that quotes the first wrong cell, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            raise self.error(row, name, f"{quoted(self.text(name)[row])} {reason}")

    @property
    def _reader(self) -> NumberReader:
        return NumberReader(self._separator, lambda: self._decimal_marks)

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
