"""A column's numbers, whichever marks they use for decimals and thousands."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from specs.arrays import Floats
from specs.errors import quoted
from specs.tables.cells import MISSING, SIGNED_NUMBER, TYPED, CellError
from specs.text import to_float

_NOT_PLAIN = re.compile(r"[^-+.0-9eE]")
_SPACE = "[ '\u2019\u00a0\u2009\u202f]"
_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+(?:{point}[0-9]*)?"
_SPACED = re.compile(_GROUPED.format(group=_SPACE, point="[.,]"))
_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DECIMAL = r"[-+]?(?:[0-9]+{point}[0-9]*|{point}[0-9]+)(?:[eEdD][-+]?[0-9]+)?"
# By decimal mark: the numbers that can be written with it.
_WRITTEN_WITH = {
    mark: re.compile(
        _DECIMAL.format(point=f"[{mark}]")
        + "|"
        + _GROUPED.format(group=f"[{other}]", point=f"[{mark}]")
    )
    for mark, other in (".,", ",.")
}
_AS_PYTHON = {".": str.maketrans("", "", ","), ",": str.maketrans(",", ".", ".")}


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells leave no doubt about."""
    return {
        mark
        for cell in cells
        for mark, pattern in _WRITTEN_WITH.items()
        if pattern.fullmatch(cell) and not _EITHER_WAY.fullmatch(cell)
    }


class NumberReader:
    """Reads a column's numbers.

    `table_marks` gives the decimal marks of the whole table. They can make a cell such as 1,234
    doubtful, but never decide how it is read.
    """

    def __init__(self, separator: str, table_marks: Callable[[], set[str]]) -> None:
        self._separator = separator
        self._table_marks = table_marks

    def numbers(self, cells: list[str], *, allow_missing: bool) -> Floats:
        # Nearly every large table is plain, and needs no look at each cell.
        if not _NOT_PLAIN.search(joined := "".join(cells)):
            with suppress(ValueError):
                if "." not in joined or not self._doubts_points(cells):
                    filled = [cell or "nan" for cell in cells] if allow_missing else cells
                    return np.array(filled, dtype=np.float64)
        numbers = {}
        for cell, spelling in self.spellings(cells).items():
            if SIGNED_NUMBER.fullmatch(spelling):
                numbers[cell] = to_float(spelling)
            elif allow_missing and cell.lower() in MISSING:
                numbers[cell] = np.nan
            else:
                reason = f"{quoted(cell)} is not a number" if cell else "it is empty"
                raise CellError(cells.index(cell), reason)
        return np.array([numbers[cell] for cell in cells], dtype=np.float64)

    def spellings(self, cells: list[str]) -> dict[str, str]:
        """Each distinct cell with a decimal point and no thousands marks, if it is a number."""
        spellings = {}
        doubtful = []
        shown = set()
        for cell in dict.fromkeys(cells):
            spelling = cell.replace("\u2212", "-")
            if _SPACED.fullmatch(spelling):
                spelling = re.sub(_SPACE, "", spelling)
            if _EITHER_WAY.fullmatch(spelling):
                doubtful.append(cell)
            elif mark := next((m for m, p in _WRITTEN_WITH.items() if p.fullmatch(spelling)), None):
                shown.add(mark)
                spelling = spelling.translate(_AS_PYTHON[mark])
            spellings[cell] = spelling
        for cell in doubtful:
            mark = self._decimal_mark(cell[-4], shown)
            if mark is None:
                raise CellError(cells.index(cell), _doubt(cell, self._separator))
            spellings[cell] = spellings[cell].translate(_AS_PYTHON[mark])
        return spellings

    def _doubts_points(self, cells: list[str]) -> bool:
        """Whether every point in a plain column could mark thousands."""
        pointed = (cell for cell in cells if "." in cell)
        return self._separator not in (",", TYPED) and all(map(_EITHER_WAY.fullmatch, pointed))

    def _decimal_mark(self, seen: str, shown: set[str]) -> str | None:
        """For a number such as 1.234 or 1,234: by its column, or else by the separator."""
        if shown:
            return next(iter(shown)) if len(shown) == 1 else None
        return "." if seen == "." and self._separator in (",", TYPED) else self._by_table(seen)

    def _by_table(self, seen: str) -> str | None:
        """The separator's usual mark, unless other columns suggest that this file has the other."""
        marks = self._table_marks()
        if seen == ".":
            return None if self._separator == ";" or marks == {","} else "."
        # Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
        usual = {";": ",", ",": "."}.get(self._separator)
        return usual if marks <= {usual} else None


def _doubt(cell: str, separator: str) -> str:
    mark = "point" if cell[-4] == "." else "comma"
    whole = cell[:-4] + cell[-3:]
    doubt = f"the {mark} in '{cell}' could mark decimals or thousands; write {cell}0 or {whole}"
    if mark == "point" and separator == ";":
        return f"{doubt}, or if points mark decimals, save the file with commas between its cells"
    return doubt
