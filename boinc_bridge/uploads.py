"""What one copy of a work unit returned for one job: as uploaded files, or inside a bundle."""

import gzip
import re
import zlib
from collections.abc import Callable, Collection
from os.path import basename
from pathlib import Path
from typing import Protocol

from boinc_bridge.database import Result
from boinc_bridge.runner import Run, escaped
from boinc_bridge.staging import size_of
from generator.programs.outputs import (
    MOST_UNPACKED_BYTES,
    UnreadableError,
    read_output,
    text_of_output,
)
from generator.programs.results import RESULT_SOURCES
from specs.text import decode

STDOUT_NAMES = ("stdout", "stdout.txt")
_ESCAPED_BYTE = re.compile(rb"&#(12[89]|1[3-9][0-9]|2[0-4][0-9]|25[0-5]);")
_FILE_REF = re.compile(r"<file_ref>(.*?)</file_ref>", re.DOTALL)
_NAME = re.compile(r"<(file_name|open_name)>([^<]*+)<")


def output_names(result: Result) -> dict[str, str]:
    """Each output's name on the server, by the name that the job gave it."""
    names = {}
    for reference in _FILE_REF.findall(decode(result.xml_doc_in or b"")):
        fields = {tag: text.strip() for tag, text in _NAME.findall(reference)}
        if "file_name" in fields:
            names[fields.get("open_name", fields["file_name"])] = basename(fields["file_name"])
    return names


def program_stderr(result: Result) -> str:
    """A result's standard error, without the client's wrapping and its escapes for non-ASCII."""
    text = decode(_ESCAPED_BYTE.sub(lambda match: bytes([int(match[1])]), result.stderr_out or b""))
    _, opened, rest = text.partition("<stderr_txt>")
    return rest.rsplit("</stderr_txt>", 1)[0] if opened else text


class Outputs(Protocol):
    sources: Collection[str]  # where a metric with no `from` is looked for

    def text(self, name: str) -> str | None: ...

    def size(self, name: str) -> int | None: ...

    def folder(self) -> dict[str, Path | bytes]:
        """All of them, for `@score`."""

    def lost(self) -> list[str]:
        """Those that the host uploaded and the server no longer has."""


class Uploaded:
    """The outputs of a job that ran without the runner, each a file of its own.

    `find` gives the file of an open name, and clients have gzipped those in `packed`.
    """

    def __init__(
        self,
        result: Result,
        names: Collection[str],
        find: Callable[[str], Path | None],
        packed: Collection[str],
    ) -> None:
        self._result, self._names, self._find, self._packed = result, names, find, packed
        self.sources: Collection[str] = [*names, "stderr"]

    def text(self, name: str) -> str | None:
        if name == "stderr" and name not in self._names:
            return program_stderr(self._result)
        return read_output(path) if (path := self._find(self._open_name(name))) else None

    def size(self, name: str) -> int | None:
        """In bytes. Standard error has no size, since the client cuts it short and adds to it."""
        content = self._content(name)
        return None if content is None else size_of(content)

    def folder(self) -> dict[str, Path | bytes]:
        contents = {name: self._content(name) for name in (*self._names, "stdout")}
        files = {name: content for name, content in contents.items() if content is not None}
        return {"stderr": program_stderr(self._result).encode(), **files}

    def lost(self) -> list[str]:
        return [name for name in self._names if not self._find(name)]

    def _open_name(self, name: str) -> str:
        spellings = STDOUT_NAMES if name == "stdout" else ()
        return next((known for known in spellings if known in self._names), name)

    def _content(self, name: str) -> Path | bytes | None:
        """The output as the program wrote it, unpacked if the client gzipped it."""
        name = self._open_name(name)
        if not (path := self._find(name)) or name not in self._packed:
            return path
        try:
            with gzip.open(path) as file:
                content = file.read(MOST_UNPACKED_BYTES + 1)
        except gzip.BadGzipFile:
            return path  # from before the template asked for it
        except (EOFError, zlib.error):
            raise UnreadableError(f"{name}: its gzip data is damaged or cut off") from None
        if len(content) > MOST_UNPACKED_BYTES:
            raise UnreadableError(f"{name} unpacks to over {MOST_UNPACKED_BYTES >> 20} MB")
        return content


class Bundled:
    sources: Collection[str] = RESULT_SOURCES

    def __init__(self, run: Run) -> None:
        self._files, self._sizes = run.files, run.sizes

    def text(self, name: str) -> str | None:
        return text_of_output(self._files[name]) if name in self._files else None

    def size(self, name: str) -> int | None:
        kept = len(self._files[name]) if name in self._files else None
        return self._sizes.get(escaped(name), kept)

    def folder(self) -> dict[str, Path | bytes]:
        return dict(self._files)

    def lost(self) -> list[str]:
        return []
