"""Reading users' files, unpacked and within their limits, and replacing a file in one step."""

import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from specs import limits
from specs.errors import InputError
from specs.text import decode

_FENCE = re.compile(r"\s*(```\w*)[ \t]*\n")


def read_chunks(path: Path, most_bytes: int = limits.FILE_BYTES) -> Iterator[bytes]:
    """The file's content in pieces, unpacked if it is gzipped."""
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size > most_bytes:
                raise limits.too_large(path, most_bytes)
            if stat.S_ISREG(status.st_mode):
                yield from _unpacked(file, path, most_bytes)
            else:
                most_streamed = min(most_bytes, limits.STREAM_BYTES)
                if len(data := file.read(most_streamed + 1)) > most_streamed:
                    raise limits.too_large(path, most_streamed)
                yield from _unpacked(io.BytesIO(data), path, most_bytes)
    except InputError:
        raise
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"cannot read {path}: the gzip file is damaged ({error})") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"cannot read {path}: no file can have this name") from error


def _unpacked(file: io.BufferedIOBase, path: Path, most_bytes: int) -> Iterator[bytes]:
    is_packed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    content = gzip.GzipFile(fileobj=file) if is_packed else file
    size = 0
    while chunk := content.read(limits.MB):
        size += len(chunk)
        limits.check_unpacked(size, file.tell(), path, most_bytes)
        yield chunk


def read_bytes(path: Path, most_bytes: int = limits.FILE_BYTES) -> bytes:
    return b"".join(read_chunks(path, most_bytes))


def read_text(path: Path, most_bytes: int = limits.FILE_BYTES) -> str:
    return as_text(read_bytes(path, most_bytes), str(path))


def as_text(data: bytes, source: str) -> str:
    text = decode(data)
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise InputError(
            f"{source} is not a text file (line {line} holds a zero byte); "
            "if it is packed, unpack it; if it is a workbook, save it as CSV; and text as UTF-8"
        )
    # Files that were joined keep their byte order marks.
    return _without_fence(text.replace("\n\ufeff", "\n"))


def _without_fence(text: str) -> str:
    """Removes a code fence that was copied along from a README. Lines keep their numbers."""
    opening = _FENCE.match(text)
    if opening and (fenced := text.rstrip()).endswith("\n```"):
        return fenced[: opening.start(1)] + fenced[opening.end(1) : -3]
    return text


@contextmanager
def replacing(path: Path, mode: int | None = None, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` once it is written.

    A reader finds the old file or the new one, whole. If `durable`, that holds after a power cut
    too. Without a `mode`, the umask sets the permissions.
    """
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if mode is not None:
            partial.chmod(mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
