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
        self.scratch = self._directory / "new"

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Gives a descriptor. A create_work that inherits it keeps the lock if we are killed."""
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
        names = self._staged.read_text(errors="replace").split() if self._staged.exists() else []
        return {name for name in names if name.startswith(self.stem) and "/" not in name}

    def note_shared_input(self, name: str) -> None:
        """Before it is staged, since the download directory is too large to search."""
        with self._staged.open("a") as file:
            file.write(f"\n{name}")

    def output_templates(self) -> set[str]:
        found = self._directory.parent.glob(f"{self.stem}_*_out")
        return {str(path.relative_to(self._project.directory)) for path in found}

    def delete(self, inputs: set[str], templates: set[str]) -> None:
        for name in inputs:
            for suffix in ("", ".md5", ".gz", ".gz.md5"):
                Path(f"{self._project.download_path(name)}{suffix}").unlink(missing_ok=True)
        for name in templates:
            (self._project.directory / name).unlink(missing_ok=True)
        if inputs:
            with replacing(self._staged) as file:
                file.write("\n".join(self.shared_inputs() - inputs).encode())

    def remove_if_empty(self) -> None:
        if not self.shared_inputs():
            self._staged.unlink(missing_ok=True)
            with suppress(OSError):
                self._directory.rmdir()


def _lock(descriptor: int) -> None:
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    raise FleetError("a create_work that an earlier daemon started is still running")
