"""The new lines of a log file."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

_MOST_BYTES_PER_READ = 64 * 2**20


class Tail:
    """Follows a log as it grows, is renamed or deleted and then replaced, or is truncated.

    It starts `backlog` bytes from the end.
    """

    def __init__(self, path: Path, backlog: int) -> None:
        self._path, self._backlog = path, backlog
        self._file: BinaryIO | None = None
        self._head = self._partial = b""
        self.modified = 0.0  # when the file that it last read was last written

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def read(self) -> list[str]:
        """The whole lines that are new. A log that is not there yet has none."""
        successor = self._successor()
        data = self._read_open_file()
        if successor:
            self.close()
            self._file, self._head = successor, b""
            data += b"\n" + self._read_open_file()
        elif self._file and not os.fstat(self._file.fileno()).st_nlink:
            self.close()  # or the deleted log would keep its disk space
        self._backlog = _MOST_BYTES_PER_READ  # a later file is new, so all of it is wanted
        *lines, self._partial = (self._partial + data).replace(b"\r", b"\n").split(b"\n")
        self._partial = self._partial[-4096:]
        return [line.decode(errors="replace") for line in lines if line]

    def _successor(self) -> BinaryIO | None:
        """The file that now has the log's name, unless it is the one that we are reading."""
        try:
            current = self._path.stat()
            is_ours = self._file and os.path.samestat(current, os.fstat(self._file.fileno()))
            if is_ours or not stat.S_ISREG(current.st_mode):
                return None
            file = self._path.open("rb", buffering=0)
        except FileNotFoundError:
            return None
        file.seek(max(current.st_size - self._backlog, 0))
        return file

    def _read_open_file(self) -> bytes:
        if not self._file:
            return b""
        # A truncated log may already have grown past our place, but it begins differently.
        head = os.pread(self._file.fileno(), 64, 0)
        status = os.fstat(self._file.fileno())
        restarted = not head.startswith(self._head) or status.st_size < self._file.tell()
        self._head, self.modified = head, status.st_mtime
        if restarted:
            self._file.seek(0)
        return b"\n" * restarted + self._file.read(_MOST_BYTES_PER_READ)
