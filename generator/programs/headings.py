"""Finding the tables that have a heading, anywhere among a program's other output."""

import csv
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from generator.programs.outputs import UnreadableError, quoted
from generator.programs.units import Label, titles_over

# Borders separate cells as spaces do.
BORDERS = "|\u2502\u2503\u2551"
LONGEST_LINE = 100_000
_INK = rf"[^\s{BORDERS}]"
_WORD = re.compile(rf"{_INK}++")
_PHRASE = re.compile(rf"{_INK}++(?: {_INK}++)*+")
_BRACKETS = r" ?[(\[][^()\[\]]{0,20}[)\]]"
_WORD_AND_UNIT = re.compile(rf"{_INK}++(?:{_BRACKETS})?")
_UNIT_OF_HEADING = re.compile(rf"{_BRACKETS}\Z")
_CELL = re.compile(
    rf"{_INK}++(?:(?<=[0-9]) (?:%|[mun\u00b5\u03bc]?s|sec|min|[kKMGT]i?B|B)(?!{_INK}))?"
)
_COMMENT_SIGN = re.compile(r"\s*+(?:#! FIELDS|#++|%++(?=\s))")
_NUMERIC = re.compile(r"[-+\u2212]?(?:\.?[0-9](?![a-z]-[a-z])|(?:nan|inf(?:inity)?)\b)", re.I)
_MISSING = re.compile(r"-{0,3}|\*++|n/?a|none|null", re.IGNORECASE)
_REMARK = re.compile(
    r"\W*+(?:warn(?:ing)?|error|note|info)\s?[:!\]*]|\s*+\*\*\* *+[^\W\d]|#! SET ", re.IGNORECASE
)
_OWN_VALUE = re.compile(r"\s*+(?:=|[-+]?[0-9]++\.[0-9]++(?!%))")
_XVG_LEGEND = re.compile(r'@\s*+s([0-9]{1,4})\s++legend\s++"(.*)"')
_MOST_LINES_BEFORE_ROWS = 6
_MOST_LINES_OF_TITLE = 3
_MOST_XVG_SETTINGS = 200
_MOST_MENTIONS = 100_000


class Table(NamedTuple):
    heading_line: int
    first_row: int
    separator: str  # empty if spaces separate the cells
    column: int
    heading: str  # with its unit, if it has one


def tables_with(lines: list[str], heading: str, *, backwards: bool = False) -> Iterator[Table]:
    """Each table that has the heading. Raises if there is none, or if the last has no rows."""
    words = heading.split()
    mention = _mention(heading)
    mentions = [
        number
        for number, line in enumerate(lines)
        if words[0] in line and len(line) <= LONGEST_LINE and mention.search(line)
    ]
    if not mentions:
        raise UnreadableError(f'there is no heading "{heading}"')
    rowless: set[str] = set()
    is_found = False
    for count, number in enumerate(reversed(mentions) if backwards else mentions):
        if count == _MOST_MENTIONS:
            raise UnreadableError(f'"{heading}" is on over {_MOST_MENTIONS:,} lines')
        table = _table_at(lines, number, " ".join(words), mention)
        if not table:
            rowless.add(lines[number].rstrip())
        elif backwards and any(_is_same_start(lines[number], line) for line in rowless):
            raise UnreadableError(f'the last table with "{heading}" has no rows; is it cut off?')
        else:
            is_found = True
            yield table
    if not is_found:
        line = quoted(lines[mentions[-1]].strip())
        raise UnreadableError(f'no column of numbers is under "{heading}" in {line}; use match')


def check_no_table(lines: list[str], heading: str, start: int, end: int) -> None:
    """Raises if these lines, in which no column was found, seem to hold one all the same."""
    mention, words = _mention(heading), heading.split()
    for number in range(start, end):
        line = lines[number]
        if words[0] not in line or len(line) > LONGEST_LINE or not _is_among(line, mention):
            continue
        below = lines[number + 1 : min(number + 4, end)]
        row = next((row[:LONGEST_LINE] for row in below if re.search(r"\w", row)), "")
        cells = re.findall(rf'[^\s,;"{BORDERS}]+', row)
        is_padded = "  " in line.strip() and "  " in row.strip() and not re.search("[:=]", row)
        if is_mostly_numbers(cells) or (is_padded and "n" in map(kind, cells)):
            raise UnreadableError(
                f'it is not clear which cell of {quoted(row.strip())} is under "{heading}"; '
                "use match"
            )


def _is_among(line: str, mention: re.Pattern[str]) -> bool:
    """Whether a line is several headings, of which the wanted one may be one."""
    if is_remark(line) or line.rstrip().endswith((":", ".", "=")) or "n" in map(kind, split(line)):
        return False
    phrases = _PHRASE.findall(line)
    names = phrases if len(phrases) > 1 else re.split("[,;]", line)
    names = [name.strip() for name in names]
    is_whole = any(map(mention.fullmatch, [*names, *(_UNIT_OF_HEADING.sub("", n) for n in names)]))
    return is_whole if len(names) > 1 else not is_whole and bool(mention.search(line))


def label_of(lines: list[str], table: Table) -> Label:
    """A column's heading, with what stands under it in a line of units, and the table's title."""
    top, row = table.heading_line, lines[table.first_row]
    name, unplaced = table.heading, []
    for line in lines[top + 1 : table.first_row][:_MOST_LINES_BEFORE_ROWS]:
        if is_remark(line) or line.startswith("@") or not re.search(r"[^\W\d]", line):
            continue
        if cell := _cell_over(line, row, table):
            name += f" ({cell.strip('()[]')})"
        else:
            unplaced.append(line)
    titles = titles_over(lines[max(top - _MOST_LINES_OF_TITLE, 0) : top], lines[top])
    return Label((name, *titles.names), "\n".join([*unplaced, row, titles.nearby]))


def _cell_over(line: str, row: str, table: Table) -> str:
    cells = split(line, table.separator)
    if len(cells) == len(split(row, table.separator)):
        return cells[table.column]
    if table.separator:
        return ""
    left, right = spans(row)[table.column]
    return " ".join(w[0] for w in _WORD.finditer(line) if w.start() < right and left < w.end())


def _mention(heading: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?<![^\s,;\"#{BORDERS}])"
        + r"\s+".join(map(re.escape, heading.split()))
        + rf"(?![^\s,;\"(\[{BORDERS}])"
    )


def _is_same_start(headings: str, line: str) -> bool:
    return headings.rstrip() == line or (" " in line.strip() and headings.startswith(line))


def _table_at(
    lines: list[str], number: int, heading: str, mention: re.Pattern[str]
) -> Table | None:
    """The table whose headings are on this line, if there is one."""
    line = lines[number]
    if legend := _XVG_LEGEND.match(line):
        return _xvg_table(lines, number, legend) if legend[2] == heading else None
    is_label = any(_OWN_VALUE.match(line, found.end()) for found in mention.finditer(line))
    if is_label or is_mostly_numbers(split(line)) or is_remark(line):
        return None
    readings = [line]
    if sign := _COMMENT_SIGN.match(line):
        # The sign may also be the heading of a column that counts the rows.
        readings.insert(0, " " * sign.end() + line[sign.end() :])
    for below in range(number + 1, min(number + 2 + _MOST_LINES_BEFORE_ROWS, len(lines))):
        row = lines[below]
        if len(row) > LONGEST_LINE:
            return None
        if is_remark(row):
            continue
        cells = [] if row.startswith("# ") else re.findall(rf'[^\s,;"{BORDERS}]+', row)
        if "n" in map(kind, cells):
            for headings in readings:
                if place := _place(headings, row, heading, mention):
                    table = Table(number, below, *place)
                    return None if _has_other_headings(lines, table) else table
        # The first row may have no cell in this column, as a change from the row before has none.
        is_row = is_mostly_numbers(cells) or list(map(kind, cells)).count("n") > 1
        if mention.search(row) or (is_row and not _overlapping_names(readings[0], row)):
            return None
    return None


def _has_other_headings(lines: list[str], table: Table) -> bool:
    """Whether the row belongs to a line in between, which is no second line of these headings."""
    headings, *between, row = lines[table.heading_line : table.first_row + 1]
    is_over_row = table.separator or is_flush(headings, row) or len(_PHRASE.findall(headings)) > 1
    is_attached = True
    for line in between:
        is_units = bool(re.search(r"[(\[/]", line))
        is_second_line = is_attached and (is_over_row or is_units)
        if not is_second_line and could_head(line, row, table.separator):
            return True
        is_attached &= bool(re.search(r"\w", line))
    return False


def _xvg_table(lines: list[str], number: int, legend: re.Match[str]) -> Table | None:
    """Grace's format, which GROMACS writes, names each column on a line of its own."""
    column = int(legend[1]) + 1
    for below in range(number + 1, min(number + _MOST_XVG_SETTINGS, len(lines))):
        if not lines[below].startswith(("@", "#")):
            is_there = len(lines[below]) <= LONGEST_LINE and column < len(split(lines[below]))
            return Table(number, below, "", column, legend[2]) if is_there else None
        if lines[below].endswith(f'"{legend[2]}"'):
            raise UnreadableError(f'several columns are headed "{legend[2]}"; use match')
    return None


def _place(
    headings: str, row: str, heading: str, mention: re.Pattern[str]
) -> tuple[str, int, str] | None:
    """The separator of a row's cells, which of them is under the heading, and that in full."""
    for separator, names in _namings(headings, row, mention):
        cells = split(row, separator)
        if len(names) != len(cells):
            continue
        names = [" ".join(name.split()) for name in names]
        columns = [i for i, name in enumerate(names) if name == heading] or [
            i for i, name in enumerate(names) if _UNIT_OF_HEADING.sub("", name) == heading
        ]
        if len(columns) > 1:
            raise UnreadableError(f'several columns are headed "{heading}"; use match')
        if columns:
            (column,) = columns
            if not separator and _is_over_another(headings, row, mention, column):
                continue
            return None if kind(cells[column]) == "t" else (separator, column, names[column])
        if not separator:
            return None
    return None


def _is_over_another(headings: str, row: str, mention: re.Pattern[str], column: int) -> bool:
    """Whether the heading stands over another cell, so that the cells were miscounted.

    A row of nothing but numbers has only outgrown its columns.
    """
    cells, found = spans(row), list(mention.finditer(headings))
    numbers = [i for i, (start, end) in enumerate(cells) if kind(row[start:end]) == "n"]
    if len(numbers) == len(cells) or not all("  " in line.strip() for line in (headings, row)):
        return False
    if len(found) != 1:
        return False
    left, right = found[0].span()
    under = [i for i, (start, end) in enumerate(cells) if start < right and left < end]
    if not under and not headings[: cells[0][1]].strip():
        return True  # the labels have no heading, and this row has no cell for the one wanted
    return len(under) == 1 and under[0] != column and (under[0] > 0 or 0 in numbers)


def _namings(headings: str, row: str, mention: re.Pattern[str]) -> Iterator[tuple[str, list[str]]]:
    """Ways to give each cell of a row its heading, the surest first."""
    for separator in "\t;," + BORDERS:
        if separator in headings and separator in row:
            yield separator, split(headings, separator)
    yield "", _flush_names(headings, row)
    if len(phrases := _PHRASE.findall(headings)) > 1 or len(split(row)) == 1:
        yield "", phrases
    # The wanted heading is known to be one, whatever spaces it holds.
    joined = mention.sub(lambda found: "\0".join(found[0].split()), headings)
    # Where wide gaps part headings that hold spaces, an equal count of words is a coincidence.
    for pattern in () if joined != headings and len(phrases) > 2 else (_WORD_AND_UNIT, _WORD):
        yield "", [name.replace("\0", " ") for name in pattern.findall(joined)]
    yield "", _overlapping_names(headings, row)


def _flush_names(headings: str, row: str) -> list[str]:
    """For each cell its heading, if they all end together, or all start together.

    The first column is let off, since labels are often flush left, or have no heading. Where the
    headings are padded, so are words, and numbers with no heading above them.
    """
    words = [word.span() for word in _WORD.finditer(headings)]
    cells = spans(row)
    if len(cells) < 2 or not words:
        return []
    starts, ends = zip(*cells, strict=True)
    word_ends = {end for _, end in words}
    headed = [b for a, b in cells[1:] if kind(row[a:b]) == "n" and headings[a:b].strip()]
    if (set(ends[1:]) <= word_ends and ends[-1] == words[-1][1]) or (
        "  " in headings.strip() and len(headed) > 1 and set(headed) <= word_ends
    ):
        first = max([ends[0], *(end for start, end in words if start < ends[0] and end < ends[1])])
        names = [_PHRASE.findall(headings, a, b) for a, b in pairwise([0, first, *ends[1:]])]
        flush = [True, *(end in word_ends for end in ends[1:])]
        # Of several, the others are over blank cells.
        return [
            name[-1] if name and is_over else "" for name, is_over in zip(names, flush, strict=True)
        ]
    if set(starts) <= {start for start, _ in words} and len(starts) > 2:
        return [_PHRASE.findall(headings, a, b)[0] for a, b in pairwise([*starts, len(headings)])]
    return []


def _overlapping_names(headings: str, row: str) -> list[str]:
    """For each cell, the heading that stands over it and over no other cell."""
    cells = spans(row)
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
    numbers = [name for name, (a, b) in zip(names, cells, strict=True) if kind(row[a:b]) == "n"]
    return (
        names if sum(map(bool, names)) > 1 and 2 * sum(map(bool, numbers)) >= len(numbers) else []
    )


def could_head(line: str, row: str, separator: str) -> bool:
    """Whether a line could be the headings of a row, or introduce it."""
    if is_remark(line) or not re.search(r"[^\W\d]", line) or is_mostly_numbers(split(line)):
        return False
    line = line.lstrip("#")
    counts = len(split(line, separator)), len(_PHRASE.findall(line))
    return len(split(row, separator)) in counts or line.rstrip().endswith((":", "="))


def is_flush(line: str, row: str) -> bool:
    return bool(_flush_names(line, row))


def is_remark(line: str) -> bool:
    return bool(_REMARK.match(line))


def is_mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(1 for cell in cells if _NUMERIC.match(cell)) > len(cells)


def kind(cell: str) -> str:
    """`n` for a number, `-` for a missing value and `t` for text."""
    return "n" if _NUMERIC.match(cell) else "-" if _MISSING.fullmatch(cell) else "t"


def split(line: str, separator: str = "") -> list[str]:
    if not separator:
        return [line[start:end] for start, end in spans(line)]
    cells = line.split(separator)
    if '"' in line and len(line) <= LONGEST_LINE:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def spans(line: str) -> list[tuple[int, int]]:
    """Of the cells that spaces separate. In a padded line, a label of several words is one."""
    cells = [cell.span() for cell in _CELL.finditer(line)]
    count = 0
    for start, end in cells if "  " in line.strip() else ():
        if kind(line[start:end]) == "n" or (count and line[cells[count - 1][1] : start] != " "):
            break
        count += 1
    return [(cells[0][0], cells[count - 1][1]), *cells[count:]] if count > 1 else cells
