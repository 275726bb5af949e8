"""Finds a table's separator and its header, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from specs.errors import InputError
from specs.limits import COLUMNS
from specs.tables.cells import SIGNED_NUMBER, fold

SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_NO_SEPARATOR = "\x1f"
# A cell in quotation marks, whichever separator stands around it.
_QUOTED_CELL = r'(?<![^,;|\t \n])"(?:[^"]++|"")*+"(?![^,;|\t \n])'
_ROW = re.compile(rf'(# .*|(?:{_QUOTED_CELL}|[^"\n]++|")*+)\n?')


def first_rows(text: str, count: int) -> list[str]:
    """The first lines, with those joined that a quoted cell spans, as a wrapped header does."""
    return [row[1] for row in islice(_ROW.finditer(text), count)]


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


def find_layout(lines: list[str], expect: set[str], source: str) -> tuple[str, int]:
    """The separator, and the header's index among these `first_rows`."""
    separators: Sequence[str] = _SEPARATORS
    if declared := re.fullmatch(r'"?sep=([^"\r])"?', lines[0]):
        separators, lines = [declared[1]], ["", *lines[1:]]
    if not any(line.strip(" \t,;|") for line in lines):
        raise InputError(f"{source} is empty")
    layouts = []
    for separator in separators:
        rows = [split_line(line, separator)[: COLUMNS + 1] for line in lines]
        header, fit = _find_header(rows, expect)
        layouts.append((fit, separator, header))
    fit, separator, header = max(layouts, key=lambda layout: layout[0])
    # A separator must split most rows alike. Otherwise it is only text in a single column.
    if fit[1] <= 0.5:
        return _NO_SEPARATOR, _find_header([[line.strip(' "')] for line in lines], expect)[0]
    return separator, header


def _find_header(rows: list[list[str]], expect: set[str]) -> tuple[int, tuple[int, float]]:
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
