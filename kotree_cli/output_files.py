"""The files that commands write."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from kotree_cli.text import cell
from specs import InputError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Before minutes of work, not after."""
    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be overwritten")
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: its folder is missing or read-only")
        taken.append(path.resolve())


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with writing(path) as file:
        csv.writer(file, lineterminator="\n").writerows(map(cell, row) for row in rows)


@contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("w", newline="", encoding="utf-8") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
