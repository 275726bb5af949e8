"""The text of a job's output. It was written on a stranger's computer: expect anything.

The validator imports this and the readers beside it for every comparison, so they need only the
standard library and those modules of `specs` that do too.
"""

import csv
import io
import os
import re
import stat
from pathlib import Path
from typing import NamedTuple, Self

from generator.programs.terminal import RETURN, as_shown
from specs.text import decode

MAX_OUTPUT_BYTES = 16 * 2**20
MOST_UNPACKED_BYTES = 256 * 2**20  # of what a host has packed
# A file that was emptied while a program wrote to it begins with zeros, which would pass for the
# first half of a character in UTF-16 or UTF-32.
_HOLE = re.compile(rb"\A(?:\0{4,}+|\0++(?=[^\0]{4}))")
_GZIP = b"\x1f\x8b\x08"
_BLOCK_BYTES = 4096
_LONGEST_QUOTE = 60


class UnreadableError(ValueError):
    """Why a result cannot be used."""


class Reading(NamedTuple):
    """A value, and where in an output's text it stands."""

    value: float
    unit: str  # the one that the number is in, if it was printed and not converted
    start: int
    end: int
    since: int  # where its label, its table or its JSON object starts


class PartialText(str):
    """The text of an output of which a part is missing, at the offset `gap`."""

    gap: int
    reason: str

    def __new__(cls, head: str, tail: str = "", reason: str = "") -> Self:
        # A line that was cut could end in half a number.
        head = head[: head.rfind("\n") + 1]
        text = super().__new__(cls, head + tail)
        text.gap, text.reason = len(head), reason
        return text


def read_output(path: Path) -> str | None:
    """An output file's text, unpacked if it is gzipped. Of a very long one, only the two ends."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return None
        with path.open("rb") as file:
            return _text_of(file, os.fstat(file.fileno()).st_size)
    except (FileNotFoundError, NotADirectoryError):
        return None


def text_of_output(content: bytes) -> str:
    """As `read_output`, for a file that is in memory."""
    return _text_of(io.BufferedReader(io.BytesIO(content)), len(content))


def _text_of(file: io.BufferedReader, size: int) -> str:
    if file.peek(len(_GZIP)).startswith(_GZIP):
        return _unpacked(file)
    if size <= MAX_OUTPUT_BYTES:
        return _whole_or_cut(file.read(size))
    half = MAX_OUTPUT_BYTES // 2
    head = file.read(half)
    file.seek(-half, os.SEEK_END)
    reason = "it is over 16 MB, and its middle is not read; print less, or use @score"
    return PartialText(output_text(head), output_text(file.read(half)).partition("\n")[2], reason)


def output_text(data: bytes) -> str:
    """What a terminal would show."""
    data = _HOLE.sub(b"", data)
    if b"\n" in data and b"\0" not in data:
        # Decoding would take a carriage return for a line's end. UTF-16 is not from a terminal.
        data = data.replace(b"\r\n", b"\n").replace(b"\r", RETURN.encode())
    return as_shown(decode(data))


def _whole_or_cut(data: bytes) -> str:
    """A full disk, or a program that dies with its buffer unwritten, leaves whole blocks."""
    text = output_text(data)
    if len(data) % _BLOCK_BYTES or "\n" not in text or text.endswith(("\n", "}", "]", ">")):
        return text
    reason = f"it stops in mid-line after {len(data):,} bytes, as if cut off by a full disk"
    return PartialText(text, "", reason)


def _unpacked(file: io.BufferedReader) -> str:
    import gzip
    import zlib

    # Packed bytes are limited too, since any number of them can unpack to nothing.
    packed = file.read(MAX_OUTPUT_BYTES + 1)
    too_long = "it unpacks to over 16 MB, and its end is not read; print less, or use @score"
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_OUTPUT_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        if len(packed) > MAX_OUTPUT_BYTES:
            return PartialText("", "", too_long)
        raise UnreadableError("its gzip data is damaged or cut off") from None
    if len(data) > MAX_OUTPUT_BYTES:
        return PartialText(output_text(data), "", too_long)
    return output_text(data)


def quoted(text: str) -> str:
    """A volunteer's text, made fit for a message: short, printable and on one line."""
    shown = text[:_LONGEST_QUOTE]
    while len(repr(shown)) > _LONGEST_QUOTE:
        shown = shown[:-1]
    return repr(shown) + "..." * (len(shown) < len(text))


def split_params(text: str) -> list[str]:
    """A list of parameters' values. One that holds a comma is in quotation marks, as in CSV."""
    try:
        values = next(csv.reader([text.strip()], skipinitialspace=True))
    except csv.Error:
        values = text.split(",")
    return [value.strip() for value in values]
