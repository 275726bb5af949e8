"""Finding values in what a program wrote. It ran on a stranger's computer: expect anything.

The validator imports this for every comparison, so it takes nothing from `specs` but text.
"""

import csv
import json
import os
import re
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from specs.text import NUMBER, decode, to_float

MAX_OUTPUT_BYTES = 16 * 2**20
# A file that was emptied while a program wrote to it begins with zeros, which would pass for the
# first half of a character in UTF-16 or UTF-32.
_HOLE = re.compile(rb"\A(?:\0{4,}+|\0++(?=[^\0]{4}))")
# Windows' C library writes 1.#INF, 1.#QNAN and nan(ind). Atomic, or long digits take long to fail.
_VALUE = (
    r"(?ai:(?P<sign>[-+]?)(?>(?P<inf>inf(?:inity)?\b|1\.#INF0*)"
    rf"|(?P<nan>nan(?:\(\w*\)|[qs]?\b)|1\.#[A-Z]+0*)|(?P<digits>{NUMBER})))"
)
_ONE_VALUE = re.compile(_VALUE)
_AFTER_MARKER = re.compile(rf"[\s:=]{{0,200}}+(?P<value>{_VALUE})")
# Beginnings that would pass for a number, and are only a part of one.
_MISLEADING = re.compile(
    r"""[-+]?(?:
        (?:[0-9]++|[1-9][0-9]{0,2}\.[0-9]{3}) ,[0-9]        # 1,5 and 1.234,5
      | [0-9]++ ['\u2019_\u00a0\u2009\u202f] [0-9]{3}       # 1'234
      | [0-9]++ :[0-9] | 0[xX][0-9a-fA-F]                   # 12:30 and 0x1f
      | [0-9]*+\.[0-9]++ (?: \.[0-9] | [-+][0-9]{3}(?![0-9.]) )  # 1.2.3 and Fortran's 0.1-100
      | [0-9.]++ [eE] (?: [-+]?\s*+\Z | [-+](?![0-9]) | \u2212 )  # a damaged exponent
      | [0-9.]++ \ ?[x*\u00d7]\ ?10(?:\^|\*\*)              # 1.5 x 10^3
    )""",
    re.VERBOSE,
)
_OUT = re.compile(r"<out(?P<attributes>\s[^<>]*+)?>(?P<values>[^<>]*+)</out\s*+>")
_OUT_START = re.compile(r"<out(?:\s*+>|\s++params\b)")
_ECHO = re.compile(r"""\bparams\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")
_DECIMAL_COMMA = re.compile(r"(?<!\S)[-+]?[0-9]++,[0-9]++(?![.,][0-9])")
_LONGEST_OUT = 100_000
_PAIR = re.compile(r"(?<![\w.-])(\w++)[^\S\n]*+=[^\S\n]*+((?:[^\s;=,]++|,[0-9]){1,100})")
_LINE_END = re.compile(r"[^\S\n]*+(?:[#\n]|\Z)")
_OBJECT_START = re.compile(r'\{\s*+"')
_MOST_BROKEN_OBJECTS = 10_000
# Numbers stay as they were printed, since their digits say how exact an echo is.
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_LONGEST_QUOTE = 60


class UnreadableError(ValueError):
    """Why a result cannot be used."""


def read_output(path: Path) -> str | None:
    """An output file's text. Of a very long one, the beginning and the end."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return None
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size <= MAX_OUTPUT_BYTES:
                return decode(_HOLE.sub(b"", file.read(size)))
            head = _HOLE.sub(b"", file.read(MAX_OUTPUT_BYTES // 2))
            file.seek(-MAX_OUTPUT_BYTES // 2, os.SEEK_END)
            tail = file.read(MAX_OUTPUT_BYTES // 2)
    except (FileNotFoundError, NotADirectoryError):
        return None
    # A line that was cut could end in half a number.
    return decode(head.rpartition(b"\n")[0] + b"\n" + tail.partition(b"\n")[2])


def quoted(text: str) -> str:
    """A volunteer's text, made fit for a message: short, printable and on one line."""
    shown = text[:_LONGEST_QUOTE]
    while len(repr(shown)) > _LONGEST_QUOTE:
        shown = shown[:-1]
    return repr(shown) + "..." * (len(shown) < len(text))


def number(name: str, text: str) -> float:
    value = _ONE_VALUE.fullmatch(text)
    if not value:
        raise UnreadableError(f"{name} is {quoted(text)}, not a number")
    return _float(value)


def number_after(text: str, marker: str, first: bool) -> float:
    start = text.find(marker) if first else text.rfind(marker)
    if start < 0:
        raise UnreadableError(f'there is no "{marker}"')
    end = start + len(marker)
    value = _AFTER_MARKER.match(text, end)
    if not value or _MISLEADING.match(text, value.start("value")):
        follows = quoted(text[end : end + 30])
        kind = "a plain number" if value else "a number"
        raise UnreadableError(f'"{marker}" is followed by {follows}, not {kind}')
    return _float(value)


def _float(value: re.Match[str]) -> float:
    return to_float(value["sign"] + (value["digits"] or ("inf" if value["inf"] else "nan")))


def out_element(text: str) -> tuple[list[str], str | None] | None:
    """The values of the last <out> element, and its `params`."""
    last = deque(_OUT.finditer(text), maxlen=1)
    if not last:
        return None
    (element,) = last
    if _OUT_START.search(text, element.end()):
        raise UnreadableError("the last <out> is damaged or cut off")
    if len(element[0]) > _LONGEST_OUT:
        raise UnreadableError(f"<out> is longer than {_LONGEST_OUT:,} characters")
    written = element["values"].strip()
    if len(written.split()) > 1 and (comma := _DECIMAL_COMMA.search(written)):
        raise UnreadableError(f"{quoted(comma[0])} in <out> could be one number or two")
    echo = _ECHO.search(element["attributes"] or "")
    return written.replace(",", " ").split(), echo and (echo[1] or echo[2] or "")


def split_params(text: str) -> list[str]:
    """A list of parameters' values. One that holds a comma is in quotation marks, as in CSV."""
    try:
        values = next(csv.reader([text.strip()], skipinitialspace=True))
    except csv.Error:
        values = text.split(",")
    return [value.strip() for value in values]


def json_fields(text: str, metrics: Sequence[str]) -> dict[str, str]:
    """The last object that has the most metrics, with the objects directly inside it."""
    last_mention = max((text.rfind(f'"{name}"') for name in metrics), default=-1)
    best: dict[str, str] = {}
    most, damaged_at = 1, None
    for start, found in _json_objects(text, last_mention):
        if found is None:
            damaged_at = start
            continue
        fields: dict[str, str] = {}
        for part in (*(v for v in found.values() if isinstance(v, dict)), found):
            fields |= {k: _json_text(v) for k, v in part.items() if not isinstance(v, dict | list)}
        if (count := len(fields.keys() & metrics)) >= most:
            best, most, damaged_at = fields, count, None
    # An earlier object is only a report of progress. With none, name=value lines get their turn.
    if damaged_at is not None and (best or not pair_fields(text, metrics, ())):
        excerpt = quoted(text[damaged_at : damaged_at + 2 * _LONGEST_QUOTE])
        raise UnreadableError(f"the JSON object {excerpt} is damaged or cut off")
    return best


def _json_objects(text: str, before: int) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """The objects that start before a place, with their starts. None is a damaged one."""
    position = broken = 0
    while (opening := _OBJECT_START.search(text, position)) and opening.start() < before:
        start = opening.start()
        found, length = _json_object_at(text, start)
        position = start + max(length, 1)
        broken += found is None
        if broken > _MOST_BROKEN_OBJECTS:
            raise UnreadableError(f"over {_MOST_BROKEN_OBJECTS:,} JSON objects are damaged")
        lead = text[max(start - 100, 0) : start].rstrip()
        is_inside_damaged = broken and lead.endswith(("[", "},", '":'))
        if not is_inside_damaged:
            yield start, found


def _json_object_at(text: str, start: int) -> tuple[dict[str, Any] | None, int]:
    """An object and its length, or None and how far it was sound."""
    # An error counts the lines of all that the decoder was given, so it gets a growing piece.
    size = 1024
    while True:
        try:
            found, length = _JSON.raw_decode(text[start : start + size])
        except RecursionError:
            raise UnreadableError("a JSON object is nested too deeply") from None
        except json.JSONDecodeError as error:
            wants_more = error.pos > size - 20 or error.msg.startswith("Unterminated")
            if not wants_more or start + size >= len(text):
                return None, error.pos
            size *= 4
        else:
            return found, length


def _json_text(value: str | bool | None) -> str:
    # JavaScript and Go write NaN as null.
    return "nan" if value is None else value.strip() if isinstance(value, str) else str(value)


def pair_fields(text: str, metrics: Sequence[str], parameters: Sequence[str]) -> dict[str, str]:
    """The last value of each metric. A parameter counts only on a line that holds nothing else."""
    fields = {}
    for match in _PAIR.finditer(text):
        name, value = match[1], match[2]
        if len(value) > 2 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        if name in metrics:
            fields[name] = value
        elif name in parameters:
            alone = text[match.start() - 1 : match.start()] in ("", "\n")
            if alone and _LINE_END.match(text, match.end()):
                fields[name] = value
    return fields
