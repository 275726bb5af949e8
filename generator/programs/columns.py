"""The cells under a heading, in tables that stand anywhere among a program's other output."""

import csv
import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from generator.programs.outputs import UnreadableError, quoted

# Borders separate cells as spaces do.
_BORDERS = "|\u2502\u2503\u2551"
_WORD = re.compile(rf"[^\s{_BORDERS}]+")
_PHRASE = re.compile(rf"[^\s{_BORDERS}]++(?: [^\s{_BORDERS}]++)*+")
_WORD_AND_UNIT = re.compile(rf"[^\s{_BORDERS}]++(?: ?[(\[][^()\[\]]{{0,20}}[)\]])?")
_UNIT = re.compile(r" ?[(\[][^()\[\]]{0,20}[)\]]\Z")
_COMMENT_SIGN = re.compile(r"\s*+(?:#! FIELDS|[#%]++)")
_NUMERIC = re.compile(r"[-+\u2212]?(?:\.?[0-9]|(?:nan|inf(?:inity)?)\b)", re.IGNORECASE)
_MISSING = re.compile(r"-{0,3}|\*++|n/?a|none|null", re.IGNORECASE)
_REMARK = re.compile(r"\W*+(?:warn(?:ing)?|error|note|info)\b(?:\s?[:!\]*]|\s\S+ \S)", re.I)
_XVG_LEGEND = re.compile(r'@\s*+s([0-9]{1,4})\s++legend\s++"(.*)"')
_MOST_LINES_BEFORE_ROWS = 5
_MOST_LINES_BETWEEN_ROWS = 200
_MOST_HEADING_CHARACTERS = 100_000


class Cell(NamedTuple):
    text: str
    line: int  # from 0


class _Table(NamedTuple):
    heading_line: int
    first_row: int
    separator: str  # empty if spaces separate the cells
    column: int


def column_cells(lines: list[str], heading: str, which: str) -> list[Cell]:
    """The cells under a heading: of the `first` table that has it, of the `last`, or of `all`."""
    mention = re.compile(
        rf"(?<![^\s,;\"#%{_BORDERS}])"
        + r"\s+".join(map(re.escape, heading.split()))
        + rf"(?![^\s,;\"(\[{_BORDERS}])"
    )
    word = heading.split()[0]
    mentions = [
        number
        for number, line in enumerate(lines)
        if word in line and len(line) <= _MOST_HEADING_CHARACTERS and mention.search(line)
    ]
    order = reversed(mentions) if which == "last" else mentions
    found = filter(None, (_table_at(lines, number, heading, mention) for number in order))
    tables = list(found) if which == "all" else [table for table in [next(found, None)] if table]
    if not tables:
        if mentions:
            line = quoted(lines[mentions[-1]].strip())
            raise UnreadableError(f'no column of numbers stands under "{heading}" in {line}')
        raise UnreadableError(f'there is no heading "{heading}"')
    if which == "first":
        return [next(_cells(lines, tables[0], len(lines)))]
    last = tables[-1].heading_line
    if any(lines[number] == lines[last] for number in mentions if number > last):
        raise UnreadableError(f'the last table with "{heading}" has no rows; it may be cut off')
    ends = [table.heading_line for table in tables[1:]] + [len(lines)]
    return [c for table, end in zip(tables, ends, strict=True) for c in _cells(lines, table, end)]


def _table_at(
    lines: list[str], number: int, heading: str, mention: re.Pattern[str]
) -> _Table | None:
    """The table whose headings are on this line, if there is one."""
    if legend := _XVG_LEGEND.match(lines[number]):
        return _xvg_table(lines, number, int(legend[1]) + 1) if legend[2] == heading else None
    line = lines[number]
    if sign := _COMMENT_SIGN.match(line):
        uncommented = " " * sign.end() + line[sign.end() :]
        # The sign may also be the heading of a column that counts the rows.
        readings = [uncommented, line] if mention.search(uncommented) else [line]
    else:
        readings = [line]
    if _mostly_numbers(_WORD.findall(line)):
        return None
    for below in range(number + 1, min(number + 2 + _MOST_LINES_BEFORE_ROWS, len(lines))):
        row = lines[below]
        if len(row) > _MOST_HEADING_CHARACTERS or row == line:
            return None
        if _REMARK.match(row) or not any(map(_NUMERIC.match, re.findall(r'[^\s,;"|]+', row))):
            continue
        for headings in readings:
            if place := _place(headings, row, heading, mention):
                is_for_others = any(
                    _heads(lines[between], row, place[0]) and not _is_subheading(lines, between)
                    for between in range(number + 1, below)
                )
                return None if is_for_others else _Table(number, below, *place)
        if _mostly_numbers(_WORD.findall(row)):
            return None
    return None


def _is_subheading(lines: list[str], number: int) -> bool:
    return bool(lines[number - 1].strip())


def _xvg_table(lines: list[str], number: int, column: int) -> _Table | None:
    """Grace's format, which GROMACS writes, names each column on a line of its own."""
    for below in range(number + 1, min(number + _MOST_LINES_BETWEEN_ROWS, len(lines))):
        if not lines[below].startswith(("@", "#")):
            return _Table(number, below, "", column) if column < len(_split(lines[below])) else None
    return None


def _place(
    headings: str, row: str, heading: str, mention: re.Pattern[str]
) -> tuple[str, int] | None:
    """The separator of a row's cells, and which of them is under the heading."""
    for separator, names in _namings(headings, row, mention):
        cells = _split(row, separator)
        if len(names) != len(cells):
            continue
        names = [" ".join(name.split()) for name in names]
        wanted = " ".join(heading.split())
        columns = [i for i, name in enumerate(names) if name == wanted] or [
            i for i, name in enumerate(names) if _UNIT.sub("", name) == wanted
        ]
        if len(columns) > 1:
            raise UnreadableError(f'{len(columns)} columns are headed "{heading}"; use match')
        if columns:
            is_value = _kind(cells[columns[0]]) != "t" and "n" in map(_kind, cells)
            return (separator, columns[0]) if is_value else None
        if not separator:
            return None
    return None


def _namings(headings: str, row: str, mention: re.Pattern[str]) -> Iterator[tuple[str, list[str]]]:
    """Ways to give each cell of a row its heading, the surest first."""
    for separator in "\t;," + _BORDERS:
        if separator in headings and separator in row:
            yield separator, _split(headings, separator)
    cells = _spans(row)
    if names := _flush_names(headings, cells):
        yield "", names
    if len(phrases := _PHRASE.findall(headings)) > 1:
        yield "", phrases
    # The wanted heading is known to be one, whatever spaces it holds.
    joined = mention.sub(lambda found: "\0".join(found[0].split()), headings)
    for pattern in (_WORD, _WORD_AND_UNIT):
        yield "", [name.replace("\0", " ") for name in pattern.findall(joined)]
    yield "", _overlapping_names(headings, cells)


def _flush_names(headings: str, cells: list[tuple[int, int]]) -> list[str] | None:
    """The headings, if each ends where its cell does, or each starts there.

    The first column is let off, since labels are often flush left, or have no heading.
    """
    if len(cells) < 2:
        return None
    words = _spans(headings)
    starts, ends = zip(*cells, strict=True)
    if set(ends[1:]) <= {end for _, end in words} and ends[-1] == words[-1][1]:
        first = max([ends[0], *(end for start, end in words if start < ends[0])])
        cuts = [0, first, *ends[1:]]
    elif set(starts) <= {start for start, _ in words} and len(set(starts)) > 2:
        cuts = [*starts, len(headings)]
    else:
        return None
    names = [headings[a:b].strip(" " + _BORDERS) for a, b in pairwise(cuts)]
    # A wide gap within a name means a column whose cell is blank.
    return None if any("  " in name for name in names) else names


def _overlapping_names(headings: str, cells: list[tuple[int, int]]) -> list[str]:
    """For each cell, the heading that stands over it and over no other cell."""
    phrases = list(_PHRASE.finditer(headings))
    pairs = []
    i = j = 0
    while i < len(phrases) and j < len(cells):
        if phrases[i].start() < cells[j][1] and cells[j][0] < phrases[i].end():
            pairs.append((i, j))
        i, j = (i + 1, j) if phrases[i].end() < cells[j][1] else (i, j + 1)
    names = [""] * len(cells)
    for k, (i, j) in enumerate(pairs):
        neighbours = pairs[max(k - 1, 0) : k] + pairs[k + 1 : k + 2]
        if all(i != other and j != cell for other, cell in neighbours):
            names[j] = phrases[i][0]
    return names if len(phrases) > 1 and 2 * sum(map(bool, names)) >= len(cells) else []


def _cells(lines: list[str], table: _Table, end: int) -> Iterator[Cell]:
    """Rows go on past warnings and blank lines, up to the heading of another table."""
    separator, model = table.separator, lines[table.first_row]
    cells = _split(model, separator)
    kinds = "".join(map(_kind, cells))
    yield Cell(cells[table.column], table.first_row)
    previous, labels = table.first_row, ["", cells[0]]
    for number in range(previous + 1, end):
        if number - previous > _MOST_LINES_BETWEEN_ROWS:
            return
        row = lines[number]
        cells = _split(row, separator)
        if not _fits(cells, kinds):
            continue
        labels = [*labels[-2:], cells[0]]
        if number > previous + 1 and not _resumes(lines[previous : number + 1], labels, separator):
            return
        previous = number
        yield Cell(cells[table.column], number)


def _fits(cells: list[str], kinds: str) -> bool:
    if len(cells) != len(kinds):
        return False
    own = "".join(map(_kind, cells))
    return own == kinds or (
        "n" in own and all(a == b or "-" in (a, b) for a, b in zip(own, kinds, strict=True))
    )


def _resumes(lines: list[str], labels: list[str], separator: str) -> bool:
    """Whether the last line is a row of the same table as the first.

    `labels` are the first cells of those two rows and of the row before them.
    """
    above, *between, row = lines
    texts = [line for line in between if re.search(r"[^\W\d]", line) and not _REMARK.match(line)]
    if not texts:
        return True
    spans = _spans(row)
    if not separator and any(_flush_names(line, spans) for line in texts[-3:]):
        return False
    steps = [int(label) if re.fullmatch("[0-9]{1,18}", label) else math.nan for label in labels]
    if steps[2] - steps[1] == steps[1] - steps[0] > 0:
        return True
    is_aligned = not separator and [e for _, e in spans] == [e for _, e in _spans(above)]
    if all(line.strip() for line in between):
        if is_aligned and steps[2] > steps[1]:
            return True
    elif not is_aligned or not steps[2] > steps[1]:
        return False
    return not any(_heads(line, row, separator) for line in texts[-3:])


def _heads(line: str, row: str, separator: str) -> bool:
    """Whether a line could be the headings of a row, or introduce it."""
    if _REMARK.match(line) or not re.search(r"[^\W\d]", line):
        return False
    line = line.lstrip("#%")
    counts = len(_split(line, separator)), len(_PHRASE.findall(line))
    return len(_split(row, separator)) in counts or line.rstrip().endswith((":", "="))


def _spans(line: str) -> list[tuple[int, int]]:
    return [word.span() for word in _WORD.finditer(line)]


def _split(line: str, separator: str = "") -> list[str]:
    if not separator:
        return _WORD.findall(line)
    cells = line.split(separator)
    if '"' in line and len(line) <= _MOST_HEADING_CHARACTERS:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _kind(cell: str) -> str:
    """`n` for a number, `-` for a missing value and `t` for text."""
    return "n" if _NUMERIC.match(cell) else "-" if _MISSING.fullmatch(cell) else "t"


def _mostly_numbers(words: list[str]) -> bool:
    return 2 * sum(1 for word in words if _NUMERIC.match(word)) > len(words)
