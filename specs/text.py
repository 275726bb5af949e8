"""Text and numbers, however they were saved."""

import codecs
import gzip
import zlib
from pathlib import Path

from specs.errors import InputError

# Includes Fortran's 1.0D+03.
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eEdD][-+]?[0-9]+)?"
_FORTRAN_EXPONENT = str.maketrans("dD", "ee")
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def to_float(text: str) -> float:
    return float(text.translate(_FORTRAN_EXPONENT))


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"cannot read {path}: the gzip file is damaged ({error})") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    text = decode(read_bytes(path))
    if "\0" in text:
        raise InputError(f"{path} is not a text file; if it is a workbook, save it as CSV")
    return text


def decode(data: bytes) -> str:
    """Text with Unix line ends, from UTF-8, UTF-16, UTF-32 or Windows' Latin-1."""
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Mostly-ASCII UTF-16 without a mark has a zero in every other byte.
    head = data[:200]
    if head[1::2].count(0) > len(head) / 3:
        return "utf-16-le"
    if head[0::2].count(0) > len(head) / 3:
        return "utf-16-be"
    return "utf-8-sig"
