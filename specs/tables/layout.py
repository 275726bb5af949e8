"""Finds a table's separator and its header, from its first lines.

Studies that kotree 0.1.0 stored are read through `find_layout` too, so what it chooses by default
must not change.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from specs.errors import InputError
from specs.limits import COLUMNS, LINE_CHARACTERS
from specs.tables.aligned import spans
from specs.tables.cells import BORDER, ROW_COUNT, SIGNED_NUMBER, fold

SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_NO_SEPARATOR = "\x1f"
# A cell in quotation marks, whichever separator stands around it.
_QUOTED_CELL = r'(?<![^,;|\t \n])"(?:[^"]++|"")*+"(?![^,;|\t \n])'
_ROW = re.compile(rf'(# .*|(?:{_QUOTED_CELL}|[^"\n]++|")*+)\n?')
_CURLY_CELL = re.compile(
    "((?:^|[,;|\t]) ?)[\u201c\u201e]([^\u201c-\u201e\n]*)[\u201c\u201d](?= ?(?:[,;|\t]|$))", re.M
)
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2 * LINE_CHARACTERS


def straightened(text: str) -> str:
    """With plain quotation marks around its cells, if a word processor has curled them all."""
    is_curled = "\u201c" in text and '"' not in text
    return _CURLY_CELL.sub(r'\1"\2"', text) if is_curled else text


def first_rows(text: str) -> list[str]:
    """The first lines, with those joined that a quoted cell spans, as a wrapped header does."""
    return [row[1] for row in islice(_ROW.finditer(text[:_SAMPLE_CHARACTERS]), _SAMPLE_LINES)]


def split_lines(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Each row's cells. A quoted cell may span lines."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split_line(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(split_lines([line], separator), [])]
    except csv.Error:
        return [line]


def find_layout(
    lines: list[str], expect: set[str], source: str, *, is_named: bool = False
) -> tuple[str, int]:
    """The separator, and the header's index among these `first_rows`.

    If the table `is_named`, then of two layouts that fit alike, one with words in its header wins.
    """
    separators: Sequence[str] = _SEPARATORS
    if declared := re.fullmatch(r'"?sep=([^"\r])"?', lines[0]):
        separators, lines = [declared[1]], ["", *lines[1:]]
    if not any(line.strip(" \t,;|") for line in lines):
        raise InputError(f"{source} is empty")
    if is_named:
        lines = ["" if _is_drawn_around(line.strip()) else line for line in lines]
    layouts, ragged = [], []
    for separator in separators:
        rows = [split_line(line, separator)[: COLUMNS + 1] for line in lines]
        header, fit = find_header(rows, expect)
        is_worded = is_named and not any(map(SIGNED_NUMBER.fullmatch, rows[header]))
        layouts.append((fit, is_worded, separator, header))
        if is_named and _is_ragged(rows[header:], separator):
            ragged.append((separator, header))
    fit, _, separator, header = max(layouts, key=lambda layout: layout[:2])
    # A separator must split most rows alike. Otherwise it is only text in a single column.
    # A header that is spread out with spaces is the exception, since its rows may have blanks.
    is_spread = is_named and separator == SPACES and "  " in lines[header].strip()
    if fit[1] <= 0.5 and not is_spread:
        if ragged:
            return ragged[0]
        return _NO_SEPARATOR, find_header([[line.strip(' "')] for line in lines], expect)[0]
    return separator, header


def _is_drawn_around(line: str) -> bool:
    return bool(BORDER.fullmatch(line) or ROW_COUNT.fullmatch(line))


def _is_ragged(rows: list[list[str]], separator: str) -> bool:
    """Whether the first row is a header whose rows leave out their empty last cells."""
    names, widest = rows[0], max(map(len, rows[1:]), default=0)
    if separator == SPACES or sum(map(bool, names)) < 2:
        return False
    # A name may well hold a comma, but hardly a tab.
    return separator == "\t" or 1 < widest <= len(names)


def find_header(rows: list[list[str]], expect: set[str]) -> tuple[int, tuple[int, float]]:
    """The header's index, and how well this split fits: names found, and rows of its width."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    data = [i for i in filled if not rows[i][0].startswith("#")] or filled
    if not data:
        return 0, (0, 0.0)
    width = Counter(len(rows[i]) for i in reversed(data)).most_common(1)[0][0]
    header = _first_full_row(rows, data, width)
    found = {i: len(expect & set(map(fold, rows[i]))) for i in filled}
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
    is_data = any(SIGNED_NUMBER.fullmatch(cell) for cell in rows[first])
    return first - 1 if is_data and len(comment) == width else first


def header_above_row_labels(
    lines: list[str], separator: str, header: int, source: str
) -> int | None:
    """The header's index, if it has no name for a first column that labels the rows.

    R's `write.table` writes that, and pandas prints it. The `header` that `find_layout` chose is
    then either the right one or the first row below it.
    """
    rows = [split_line(line, separator) for line in lines]
    for top in (header, header - 1):
        below = [at for at in range(top + 1, len(rows)) if any(rows[at])]
        if top < 0 or not any(rows[top]) or top + 1 not in below or rows[top][0].startswith("#"):
            continue
        names, first = rows[top], rows[top + 1]
        if len(first) != len(names) + 1 or not first[-1] or not all(names):
            continue
        labels = [rows[at][0] for at in below]
        is_counted = any(labels == [str(n + i) for i in range(len(labels))] for n in (0, 1))
        if top != header and not any(map(SIGNED_NUMBER.fullmatch, first)):
            continue
        all_quoted = lines[top] == separator.join(f'"{name}"' for name in names)
        if all_quoted and all(lines[at].startswith('"') for at in below):
            if not lines[top + 1].endswith('"') or is_counted or separator == SPACES:
                return top
        elif separator == SPACES and _ends(lines[top]) == _ends(lines[top + 1])[1:]:
            return top
        if is_counted and all(len(rows[at]) == len(first) for at in below):
            raise InputError(
                f"{source}, line {top + 1}: the header has one name fewer than the rows have "
                "cells; if the first cell numbers the rows, give it a name, and otherwise quote "
                "cells that hold the separator"
            )
    return None


def _ends(line: str) -> list[int]:
    return [end for _, end in spans(line)]
