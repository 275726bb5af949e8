"""From a table's file to its cells, with a note of every line that is passed over."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from specs import limits
from specs.errors import InputError, quoted
from specs.files import as_text, read_bytes
from specs.tables import binary, layout, sadf
from specs.tables.aligned import Alignment
from specs.tables.cells import SIGNED_NUMBER, TYPED, fold, refuse_no_header
from specs.tables.layout import SPACES, split_line, split_lines
from specs.tables.margins import without_margins
from specs.tables.records import is_json, parse_json_lines
from specs.tables.table import Table, passed_over

Rows = Iterator[tuple[int, list[str]]]  # each with the number of its first line

_ONE_LINE = "if the header has two lines, make it one, as Optuna does without multi_index=True"
_COMMENT = re.compile(r"#(?:\s|$)")
_SEPARATOR_LINE = re.compile(r'"?sep=')
# A quoted cell, or else a quotation mark that opens a cell and is closed in the middle of one.
_QUOTED = r'(?<![^{0}\n]) *+(?:"(?:[^"]|"")*+" *(?![^{0}\n])|("))'


def read_table(
    path: Path | str, *, expect: Sequence[str] = (), unnamed: Sequence[str] = ()
) -> Table:
    """Reads a table from text, JSON lines, an Excel workbook or a Parquet file.

    The first row after any title names the columns. Lines that are passed over, such as titles and
    comments, are logged as a warning. The file may be gzipped. The manual's page on files lists
    the forms that are accepted.

    Args:
        path: The file.
        expect: Names that the header may hold. They help to tell it from a title above it.
        unnamed: Names for the columns, in order, to use if the file has no header.

    Returns:
        The table. Its cells are text until a column is asked for as numbers or times.

    Raises:
        InputError: The file cannot be read, is empty or too large, or has a malformed row or
            one that could be either data or a remark.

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
    data = read_bytes(Path(path))
    return parse_table(data, str(path), expect=expect, unnamed=unnamed).reported()


def parse_table(
    content: str | bytes, source: str, *, expect: Sequence[str] = (), unnamed: Sequence[str] = ()
) -> Table:
    """As `read_table`, but it logs nothing: call the table's `reported` for that."""
    expected = set(map(fold, expect))
    if isinstance(content, bytes):
        if binary.is_parquet(content):
            return binary.parse_parquet(content, source)
        if binary.is_workbook(content):
            return _parse_workbook(content, source, expected, unnamed)
        content = as_text(content, source)
    limits.check_lines(content, source)
    if is_json(content):
        return parse_json_lines(content, source)
    text, notes = sadf.as_plain_table(layout.straightened(content), source)
    sample = layout.first_rows(text)
    separator, header = layout.find_layout(sample, expected, source, is_named=not unnamed)
    table = _Text(text, source, sample, separator).table(header, unnamed)
    table.notes = (*notes, *table.notes)
    return table


def _parse_workbook(data: bytes, source: str, expect: set[str], unnamed: Sequence[str]) -> Table:
    """Reads a sheet as CSV, so that titles, remarks and totals are found in the same way."""
    text, notes = binary.sheet_as_csv(data, source)
    sample = layout.first_rows(text)
    header, _ = layout.find_header([split_line(row, ",") for row in sample], expect)
    table = _Text(text, source, sample, ",").table(header, unnamed)
    table.separator, table.notes = TYPED, (*notes, *table.notes)
    return table


class _Text:
    """A table's text, once its separator is known. `sample` holds its first rows."""

    def __init__(self, text: str, source: str, sample: list[str], separator: str) -> None:
        self._text, self._source, self._sample, self._separator = text, source, sample, separator
        self._passed_over: defaultdict[str, list[int]] = defaultdict(list)

    def table(self, header: int, unnamed: Sequence[str]) -> Table:
        """The table whose header is at this index of the sample."""
        source, sample, separator = self._source, self._sample, self._separator
        labelled = None
        if not unnamed or not any(map(SIGNED_NUMBER.fullmatch, self._sample_row(header))):
            labelled = layout.header_above_row_labels(sample, separator, header, source)
        header = header if labelled is None else labelled
        rows = split_rows(self._text, separator, self._pass_titles(header), source)
        header_line, first = next(rows, (0, []))
        if not first:
            raise InputError(f"{source} is empty")
        names = header_names(first)
        if labelled is not None:
            names = ["", *names]
        elif unnamed and any(map(SIGNED_NUMBER.fullmatch, names)):
            width = max(_used(self._sample_row(at)) for at in range(header, len(sample)))
            numbered = (f"column {position + 1}" for position in range(len(unnamed), width))
            names = [*unnamed[:width], *numbered]
            rows = chain([(header_line, first)], rows)
        _check_names(names, source, header_line)
        limits.check_shape(self._text.count("\n") - header_line + 1, len(names), source)
        return without_margins(self._data(rows, names, header, header_line), self._line)

    def _sample_row(self, index: int) -> list[str]:
        return split_line(self._sample[index], self._separator)

    def _pass_titles(self, header: int) -> int:
        """Notes the lines above the header as passed over, and gives their number."""
        line = 0
        for index, row in enumerate(self._sample[:header]):
            if any(self._sample_row(index)) and not _SEPARATOR_LINE.match(row):
                self._passed_over["above the header"].append(line + 1)
            line += 1 + row.count("\n")
        return line

    def _data(self, rows: Rows, names: list[str], header: int, header_line: int) -> Table:
        width = len(names)
        # The first column may hold row numbers under no name.
        nameless = [position for position in range(1, width) if not names[position]]
        alignment = Alignment(self._sample[header:], width) if self._separator == SPACES else None
        cells: list[str] = []
        lines = []
        for line, row in rows:
            if row[0].startswith("#") and self._is_comment(line, row, width):
                self._passed_over["a comment"].append(line)
                continue
            if len(row) < width and alignment:
                row = self._with_blanks(line, row, alignment)
            if len(row) != width or nameless:
                row += [""] * (width - len(row))
                if stray := next((i for i in (*nameless, *range(width, len(row))) if row[i]), None):
                    above = self._sample_row(header - 1) if header else []
                    is_named_above = any(above[stray : stray + 1])
                    fix = _ONE_LINE if is_named_above else "quote cells that hold the separator"
                    raise InputError(
                        f"{self._source}, line {line}: cell {stray + 1} has no name in the header "
                        f"(line {header_line}); {fix}"
                    )
                del row[width:]
            if row == names and not (width == 1 and line == self._last_line):
                self._passed_over["the header again"].append(line)  # files were joined
            else:
                cells += row
                lines.append(line)
        grid = np.array(cells, dtype=object).reshape(-1, width)
        columns = {name: grid[:, position] for position, name in enumerate(names) if name}
        notes = [passed_over(self._source, at, what) for what, at in self._passed_over.items()]
        return Table(self._source, columns, np.array(lines, dtype=np.int64), self._separator, notes)

    def _is_comment(self, line: int, row: list[str], width: int) -> bool:
        """Whether the row is a comment. In a full row, a cell such as # or "# 2" is data."""
        if row[0] != "#" and not row[0].startswith("# "):
            return False
        is_full = len(row) == width and any(row[1:])
        return not is_full or bool(_COMMENT.match(self._line(line).lstrip()))

    def _with_blanks(self, line: int, row: list[str], alignment: Alignment) -> list[str]:
        full = alignment.filled(row, self._line(line))
        if full is None:
            raise InputError(
                f"{self._source}, line {line}: a cell is missing, and the spaces do not show "
                "which; write NA in its place"
            )
        return full

    def _line(self, number: int) -> str:
        return self._lines[number - 1]

    @cached_property
    def _lines(self) -> list[str]:
        """The text's lines, split only on demand, since most tables never need them."""
        return self._text.split("\n")

    @cached_property
    def _last_line(self) -> int:
        return self._text.rstrip().count("\n") + 1


def split_rows(
    text: str, separator: str, before: int, source: str, *, is_strict: bool = True
) -> Rows:
    """Each row that is not blank, after `before` lines. A comment comes as the one cell #."""
    body = text.split("\n", before)[-1]
    if separator == SPACES:
        body = body.removeprefix("#")
    line, row_start, row_end, has_ended = before, 0, 0, False

    def lines() -> Iterator[str]:
        nonlocal line, row_end, has_ended
        for match in re.finditer(r".*\n|.+", body):
            line, row_end = line + 1, match.end()
            # A comment's quotation marks need not pair up.
            is_comment = line == start > before + 1 and match[0].startswith(("# ", "#\n"))
            yield "#" if is_comment else match[0]
        has_ended = True

    start = before + 1
    try:
        for row in split_lines(lines(), separator):
            # Inch marks, as in "5 disk and 3" disk, would join the rows between them.
            is_joined = line > start and _has_stray_quote(body[row_start:row_end], separator)
            if has_ended or (is_joined and is_strict):
                raise InputError(f"{source}, line {start}: a quotation mark is never closed")
            cells = list(map(str.strip, row))
            if any(cells):
                yield start, cells
            start, row_start = line + 1, row_end
    except csv.Error as error:
        raise InputError(
            f"{source}, line {start}: a quotation mark is never closed, or a cell is past the "
            f"limit of {csv.field_size_limit():,} characters"
        ) from error


def _has_stray_quote(row: str, separator: str) -> bool:
    if separator == SPACES:
        row = " ".join(row.split())
    return any(found[1] for found in re.finditer(_QUOTED.format(re.escape(separator)), row))


def header_names(row: list[str]) -> list[str]:
    names = [name.lstrip("#").strip() for name in row]
    return names[: _used(names)]


def _used(row: list[str]) -> int:
    """The row's width without its empty last cells."""
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _check_names(names: list[str], source: str, line: int) -> None:
    place = f"{source}, line {line}"
    if not names:
        raise InputError(f"{place}: the header names no column")
    if len(names) > limits.COLUMNS:
        raise InputError(f"{place}: there are more than {limits.COLUMNS:,} columns, the limit")
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            refuse_no_header(names, source)
            raise InputError(
                f"{place}: two columns are named {quoted(name)}; rename one, or {_ONE_LINE}"
            )
