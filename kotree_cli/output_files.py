"""The files that commands write: never over an input, and whole or not at all."""

import io
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np

from specs import InputError, Spec
from specs.files import replacing
from specs.text import decode

_HEAD_BYTES = 2**16
_SQLITE = b"SQLite format 3\0"
# A report shows its spec, so a page is not taken for one.
_SPEC = re.compile(r"(?!\s*+<).*?^[ \t]*+@parameter[ \t]", re.DOTALL | re.MULTILINE | re.IGNORECASE)
_DESCRIPTORS = ("/dev/std", "/dev/fd/", "/proc/")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuses to write over an input, any spec or any database, before minutes of work."""
    taken = {_identity(path) for path in inputs if path}
    for path in filter(None, outputs):
        if os.path.isdir(path):
            raise InputError(f"cannot write {path}: it is a folder")
        if _identity(path) in taken and (os.path.isfile(path) or not os.path.exists(path)):
            raise InputError(
                f"{path} is an input or is named twice, and would be overwritten; name another file"
            )
        if kind := _precious(path):
            raise InputError(f"{path} is {kind}, and would be overwritten; name another file")
        if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: its folder is missing or read-only")
        taken.add(_identity(path))


def files_of(spec: Spec, directory: Path | None = None) -> list[Path]:
    """Every file that a spec may name, taken from its own folder or from `directory`."""
    names = [name for f in spec.forecasts for name in (f.file, f.follow) if name]
    made_by_jobs = {metric.marker.source for metric in spec.metrics if metric.marker}
    templates = [word for word in (*spec.command, *spec.score) if word.text not in made_by_jobs]
    templates += [item.path for item in (*spec.inputs, spec.stdin) if item]
    names += [template.fill({}) for template in templates if not template.fields]
    if cases := spec.cases:
        names.append(cases.table.source)
        every = np.arange(len(cases))
        not_columns = {*spec.space.names, *spec.lets, *spec.forecast_names}
        for template in templates:
            columns = {field.name for field in template.fields}
            if columns and not columns & not_columns and all(map(spec.declares, columns)):
                rows = set(zip(*(cases.text(name, every) for name in columns), strict=True))
                names += [template.fill(dict(zip(columns, row, strict=True))) for row in rows]
    return list(filter(os.path.isfile, ((directory or spec.directory) / name for name in names)))


def files_of_study(spec: Spec, database: str, output: Path | None) -> list[Path]:
    """The files of a stored study, which `output` must not overwrite.

    A study does not record where its spec lies. So the spec's names are tried from here, from the
    database's folder, and from each folder above `output` that holds a spec.
    """
    files = database_files(database)
    if output and os.path.isfile(output):
        above = [folder for folder in output.resolve().parents if any(folder.glob("*.kotree"))]
        for folder in {Path.cwd(), Path(database).absolute().parent, *above}:
            files += files_of(spec, folder)
    return files


def database_files(database: str) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm")]


@contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    with writing_bytes(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        yield text
        text.detach()


@contextmanager
def writing_bytes(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that replaces `path` once it is whole. Links and modes are kept."""
    target = Path(os.path.realpath(path))
    try:
        if _is_stream(path) or not os.access(target.parent, os.W_OK):
            with path.open("ab" if _is_stream(path) else "wb") as file:
                yield file
            return
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        with replacing(target, mode) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _is_stream(path: Path) -> bool:
    """A device, a pipe, or whatever the shell has opened for us. None may be replaced."""
    is_special = os.path.exists(path) and not os.path.isfile(path)
    return is_special or os.path.abspath(path).startswith(_DESCRIPTORS)


def _identity(path: Path) -> object:
    """The same under every name of one file."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return os.path.realpath(path)


def _precious(path: Path) -> str | None:
    """What the file is, if it is of a kind that no command writes over."""
    if _is_stream(path):
        return None
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if head.startswith(_SQLITE):
            return "a database"
        if _SPEC.match(decode(head)):
            return "a spec"
    return None
