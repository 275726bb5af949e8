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
    """Cells as text, under their column names. Names match whatever their case and spacing."""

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
        """The column as numbers. A missing cell is NaN if allowed, and an error otherwise."""
        with self._placing_errors(name):
            return self._reader.numbers(self.text(name), allow_missing=allow_missing)

    def times(self, name: str, *, allow_missing: bool = False, may_be_days: bool = True) -> Floats:
        """Seconds, from numbers or from dates. A date with no zone is UTC."""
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
