"""A study's own folder in the project: the templates of jobs being made, and what we staged."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from boinc_bridge.project import Project
from generator import FleetError
from specs.files import replacing

SHARED_PREFIX = "kotree_"
_LOCK_SECONDS = 20


def has_run_in(project: Project) -> bool:
    """Whether a study is under way in the project."""
    return any((project.directory / "templates").glob("kotree_*_out"))


class Workspace:
    def __init__(self, project: Project, token: str) -> None:
        self._project = project
        self.stem = f"kotree_{token}"  # starts the name of every file that only we delete
        self._directory = project.directory / "templates" / self.stem
        self._staged = self._directory / "staged"
        self._noted: set[str] = set()
        self.bounds = self._directory / "bounds"
        self.scratch = self._directory / "new"

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Locks the folder, empties `scratch`, and gives the lock's descriptor.

        A create_work that inherits the descriptor keeps the lock if we are killed.
        """
        self._directory.mkdir(exist_ok=True)
        descriptor = os.open(self._directory, os.O_RDONLY)
        try:
            _lock(descriptor)
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            yield descriptor
            shutil.rmtree(self.scratch)
        finally:
            os.close(descriptor)

    def shared_inputs(self) -> set[str]:
        return _listed(self._staged)

    def note_shared_input(self, name: str) -> None:
        """Lists an input before it is staged. The download directory is too large to search."""
        if name not in self._noted:
            with self._among_studies(), self._staged.open("a") as file:
                file.write(f"\n{name}")
            self._noted.add(name)

    def output_templates(self) -> set[str]:
        found = self._directory.parent.glob(f"{self.stem}_*_out")
        return {str(path.relative_to(self._project.directory)) for path in found}

    def delete(self, inputs: set[str], templates: set[str]) -> None:
        """Deletes these files, except for any input that another study lists too."""
        for name in templates:
            (self._project.directory / name).unlink(missing_ok=True)
        if not inputs:
            return
        self._noted -= inputs
        with self._among_studies():
            lists = set(self._directory.parent.glob("kotree_*/staged")) - {self._staged}
            for name in inputs.difference(*map(_listed, lists)):
                for suffix in ("", ".md5", ".gz", ".gz.md5"):
                    Path(f"{self._project.download_path(name)}{suffix}").unlink(missing_ok=True)
            with replacing(self._staged, 0o664) as file:
                file.write("\n".join(self.shared_inputs() - inputs).encode())

    def remove_if_empty(self) -> None:
        if not self.shared_inputs():
            self._staged.unlink(missing_ok=True)
            with suppress(OSError):
                self._directory.rmdir()

    @contextmanager
    def _among_studies(self) -> Iterator[None]:
        """Keeps one study from deleting an input at the moment that another takes it up."""
        descriptor = os.open(self._directory.parent, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _listed(staged: Path) -> set[str]:
    names = staged.read_text(errors="replace").split() if staged.exists() else []
    return {name for name in names if name.startswith(SHARED_PREFIX) and "/" not in name}


def _lock(descriptor: int) -> None:
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    raise FleetError("a create_work that an earlier daemon started is still running")
