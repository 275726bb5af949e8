"""The one reader of users' tables. It finds the layout, and pandas reads the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from specs.arrays import Bools, Floats
from specs.errors import InputError, suggest
from specs.space import Parameter
from specs.text import NUMBER, read_text, to_float

if TYPE_CHECKING:
    import pandas as pd

_SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", _SPACES)
_SAMPLE_LINES = 200
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n")
_NUMBER = rf"[-+]?(?:{NUMBER}|inf(?:inity)?)"
_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+(?:{point}[0-9]*)?"


class Table:
    """Cells as text, under their column names. Names match whatever their case and spacing."""

    def __init__(self, source: str, cells: "pd.DataFrame", separator: str) -> None:
        self.source = source
        self.columns: tuple[str, ...] = tuple(cells.columns)
        self._cells = cells
        self._separator = separator

    def __len__(self) -> int:
        return len(self._cells)

    def find(self, *names: str) -> str | None:
        """The first of these columns that the file has, as the file spells it."""
        folded = {_fold(column): column for column in reversed(self.columns)}
        spelled = (name if name in self.columns else folded.get(_fold(name)) for name in names)
        return next(filter(None, spelled), None)

    def text(self, name: str) -> list[str]:
        return self._column(name).tolist()

    def numbers(self, name: str, *, allow_missing: bool = False) -> Floats:
        """The column as numbers. A missing cell is NaN if allowed, and an error otherwise."""
        cells = self._with_decimal_points(name)
        missing = cells.str.lower().isin(_MISSING).to_numpy()
        wrong = ~cells.str.fullmatch(_NUMBER, case=False).to_numpy() & ~(missing & allow_missing)
        if wrong.any():
            row = int(wrong.argmax())
            cell = self._column(name).iloc[row]
            raise self.error(row, name, f"{cell!r} is not a number" if cell else "it is empty")
        return np.array([to_float(cell) for cell in cells.mask(missing, "nan")], dtype=np.float64)

    def values_of(self, parameter: Parameter) -> Floats:
        """The column of that name as the parameter's entries. They may lie outside its range."""
        if parameter.kind == "choice":
            # An apostrophe keeps a spreadsheet from running -O2 as a formula.
            cells = [re.sub(r"^'(?=[-+=@])", "", cell) for cell in self.plain_text(parameter.name)]
        else:
            cells = [repr(number) for number in self.numbers(parameter.name).tolist()]
        numbers: dict[str, float] = {}
        for row, cell in enumerate(cells):
            try:
                if cell not in numbers:
                    numbers[cell] = parameter.number(cell)
            except InputError as error:
                raise self.error(row, parameter.name, str(error)) from None
        return np.array([numbers[cell] for cell in cells], dtype=np.float64)

    def where(self, rows: Bools) -> "Table":
        return Table(self.source, self._cells[rows], self._separator)

    def times(self, name: str, *, allow_missing: bool = False) -> Floats:
        """Seconds, from numbers or from dates written year first. A date with no zone is UTC."""
        import pandas as pd

        cells = self._column(name)
        if not cells.str.contains(r"[0-9][-/.:][0-9]{1,2}[-/.:]|[A-Za-z]{3} ").any():
            seconds = self.numbers(name, allow_missing=allow_missing)
            known = seconds[np.isfinite(seconds)]
            if (known % 1).any() and np.ptp(known) < 400 and 30_000 < known.min() < 60_000:
                reason = "these look like a spreadsheet's day numbers; save them as dates"
                raise self.error(0, name, reason)
            # As seconds, these would be dates after the year 5000.
            return seconds / 1000 if (seconds > 1e11).any() else seconds
        dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        wrong = dates.isna() & ~(cells.str.lower().isin(_MISSING) & allow_missing)
        if wrong.any():
            row = int(wrong.to_numpy().argmax())
            advice = f"write {cells.iloc[row]!r} as 2026-01-31 18:30:00, or in seconds"
            raise self.error(row, name, advice if cells.iloc[row] else "it is empty")
        since_1970 = dates - pd.Timestamp(0, tz="UTC")
        return np.asarray(since_1970.dt.total_seconds(), dtype=np.float64)

    def plain_text(self, name: str) -> list[str]:
        """Cells as written (007 stays 007), but 1.5 where a spreadsheet wrote the number 1,5."""
        cells = self._column(name)
        numeric = cells.str.fullmatch(r"[-+]?[0-9]+(?:,[0-9]+)?(?:[eE][-+]?[0-9]+)?").all()
        return (
            cells.str.replace(",", ".") if numeric and self._separator == ";" else cells
        ).tolist()

    def error(self, row: int, name: str, reason: str) -> InputError:
        return InputError(f"{self.source}, line {self._cells.index[row]}, column {name}: {reason}")

    def _column(self, name: str) -> "pd.Series[str]":
        column = self.find(name)
        if column is None:
            raise InputError(f"{self.source} has no column '{name}'{suggest(name, self.columns)}")
        return self._cells[column]

    def _with_decimal_points(self, name: str) -> "pd.Series[str]":
        cells = self._column(name).str.replace("\u2212", "-")
        spaced = cells.str.fullmatch(_GROUPED.format(group="[ '\u00a0\u202f]", point="[.,]"))
        cells = cells.mask(spaced, cells.str.replace("[ '\u00a0\u202f]", "", regex=True))
        if not cells.str.contains(",").any():
            return cells.str.replace(".", "") if self._point_is_thousands(name, cells) else cells
        if self._comma_is_decimal(name, cells):
            grouped = cells.str.fullmatch(_GROUPED.format(group=r"\.", point=","))
            return cells.mask(grouped, cells.str.replace(".", "")).str.replace(",", ".")
        grouped = cells.str.fullmatch(_GROUPED.format(group=",", point=r"\."))
        return cells.mask(grouped, cells.str.replace(",", ""))

    def _point_is_thousands(self, name: str, cells: "pd.Series[str]") -> bool:
        """Between semicolons 4.000 may be four thousand, and the other cells say whether it is."""
        if self._separator != ";":
            return False
        grouped = _GROUPED.format(group=r"\.", point=",")
        with_point = cells.str.contains(r"\.")
        if not with_point.any() or not cells[with_point].str.fullmatch(grouped).all():
            return False
        every = self._cells.stack().astype(str)
        if (every.str.fullmatch(r"[-+]?[0-9]*\.[0-9]+") & ~every.str.fullmatch(grouped)).any():
            return False
        if every.str.fullmatch(r"[-+]?(?:[0-9.]+,[0-9]+|[0-9]+(?:\.[0-9]{3}){2,})").any():
            return True
        row = int(with_point.to_numpy().argmax())
        reason = f"the point in '{cells.iloc[row]}' could mark decimals or thousands"
        raise self.error(row, name, f"{reason}; remove it, or write decimals with a comma")

    def _comma_is_decimal(self, name: str, cells: "pd.Series[str]") -> bool:
        with_comma = cells.str.contains(",")
        as_thousands = cells.str.fullmatch(_GROUPED.format(group=",", point=r"\."))
        if (with_comma & ~as_thousands).any():
            return True
        if cells.str.contains(r"\.|,.*,").any():
            return False
        if self._separator in ",;":
            # Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
            return self._separator == ";"
        row = int(with_comma.to_numpy().argmax())
        reason = f"the comma in '{cells.iloc[row]}' could mark decimals or thousands; remove it"
        raise self.error(row, name, reason)


def read_table(
    path: Path | str, *, expect: Sequence[str] = (), unnamed: Sequence[str] = ()
) -> Table:
    """Reads a table whose first row, after any title, names its columns.

    `expect` lists names that the header may hold, which settles which row it is. If there is no
    header, the columns take the names in `unnamed`.
    """
    return parse_table(read_text(Path(path)), str(path), expect=expect, unnamed=unnamed)


def parse_table(
    text: str, source: str, *, expect: Sequence[str] = (), unnamed: Sequence[str] = ()
) -> Table:
    lines = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    separator, header = _find_layout(lines, {_fold(name) for name in expect}, source)
    cells = _read_cells(text, source, separator, header)
    names = [name.lstrip("#").strip() for name in cells.iloc[0]]
    if unnamed and any(re.fullmatch(_NUMBER, name) for name in names):
        width = int(np.flatnonzero((cells != "").any())[-1]) + 1
        numbered = (f"column {position + 1}" for position in range(len(unnamed), width))
        names = [*unnamed[:width], *numbered] + [""] * (len(names) - width)
    else:
        cells = cells.iloc[1:]
    cells = _without_footer(cells, width=sum(map(bool, names)))
    cells = cells[~cells.iloc[:, 0].str.match(r"#(\s|$)") & (cells != names).any(axis=1)]
    for position in (i for i, name in enumerate(names) if not name and i > 0):
        filled = cells.index[cells.iloc[:, position] != ""]
        if len(filled):
            raise InputError(
                f"{source}, line {filled[0]}: cell {position + 1} has no name in the header "
                f"(line {header + 1}); quote cells that hold the separator"
            )
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{source}, line {header + 1}: two columns are named '{name}'")
    cells = cells.set_axis(names, axis=1)
    return Table(source, cells.loc[:, [bool(name) for name in names]], separator)


def _fold(name: str) -> str:
    return re.sub(r"\W+", "_", name.casefold()).strip("_")


def _split(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _find_layout(lines: list[str], expect: set[str], source: str) -> tuple[str, int]:
    """The separator, and the index of the header line."""
    separators: Sequence[str] = _SEPARATORS
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0]):
        separators, lines = [declared[1]], ["", *lines[1:]]
    if not any(line.strip(" \t,;|") for line in lines):
        raise InputError(f"{source} is empty")
    layouts = []
    for separator in separators:
        rows = [_split(line, separator) for line in lines]
        header, fit = _find_header(rows, expect)
        layouts.append((fit, separator, header))
    fit, separator, header = max(layouts, key=lambda layout: layout[0])
    # A separator must split most rows alike. Otherwise it is only text in a single column.
    if fit[1] <= 0.5:
        return "\0", _find_header([[line.strip(' "')] for line in lines], expect)[0]
    return separator, header


def _find_header(rows: list[list[str]], expect: set[str]) -> tuple[int, tuple[int, float]]:
    """The header's index, and how well this split fits: names found, and rows of its width."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    data = [i for i in filled if not rows[i][0].startswith("#")] or filled
    if not data:
        return 0, (0, 0.0)
    width = Counter(len(rows[i]) for i in reversed(data)).most_common(1)[0][0]
    header = _first_full_row(rows, data, width)
    found = {i: len(expect & set(map(_fold, rows[i]))) for i in filled}
    if found[named := max(found, key=found.__getitem__)] > found[header]:
        header = named
    body = [i for i in data if i >= header] or [header]
    names = len(rows[header])
    alike = sum(len(rows[i]) in (names, width) and len(rows[i]) > 1 for i in body) / len(body)
    return header, (found[header], alike if names > 1 else 0.0)


def _first_full_row(rows: list[list[str]], data: list[int], width: int) -> int:
    """Passes over titles, which are short even when a spreadsheet pads them with separators."""
    if width == 1 and len(data) > 2 and data[1] > data[0] + 1 and data[2] == data[1] + 1:
        return data[1]
    used = {i: sum(map(bool, rows[i])) for i in data}
    usual = Counter(used[i] for i in data if len(rows[i]) == width).most_common(1)[0][0]
    # A column of row numbers often has no name.
    first = next(i for i in data if used[i] + (len(rows[i]) == width and not rows[i][0]) >= usual)
    # NumPy and gnuplot write the header as a comment.
    comment = [cell for cell in rows[first - 1] if cell not in ("", "#")] if first else []
    is_data = any(re.fullmatch(_NUMBER, cell) for cell in rows[first])
    return first - 1 if is_data and len(comment) == width else first


def _read_cells(text: str, source: str, separator: str, header: int) -> "pd.DataFrame":
    """The header and the rows after it, indexed by line number. Blank rows are dropped."""
    import pandas as pd  # takes half a second, and most specs name no table

    body = text.split("\n", header)[-1]
    lines = body.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    if separator == _SPACES:
        body = body.removeprefix("#")
    try:
        cells = pd.read_csv(
            io.StringIO(body),
            sep={_SPACES: r"\s+", "\0": "\x1f"}.get(separator, separator),
            names=range(max(len(_split(line, separator)) for line in lines) + 1),
            index_col=False,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        cause = cause.replace("EOF inside string", "a quotation mark is never closed,")
        raise InputError(f"{source}, counting from its header: {cause}") from error
    breaks = sum(cells[column].str.count("\n").to_numpy() for column in cells)
    cells.index = pd.Index(header + 1 + np.arange(len(cells)) + np.cumsum(breaks) - breaks)
    cells = cells.apply(lambda column: column.str.strip())
    return pd.DataFrame(cells[(cells != "").any(axis=1)])


def _without_footer(cells: "pd.DataFrame", width: int) -> "pd.DataFrame":
    """Drops closing remarks: last rows of a single cell, set apart by a blank line."""
    full = np.flatnonzero((cells != "").sum(axis=1).to_numpy() > 1)
    if width < 2 or not len(full):
        return cells
    gaps = np.flatnonzero(np.diff(cells.index[full[-1] :]) > 1)
    return cells.iloc[: full[-1] + gaps[0] + 1] if len(gaps) else cells
