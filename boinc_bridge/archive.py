"""Copies of the outputs, made before we let BOINC delete them."""

import os
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_JOBS_PER_FOLDER = 1000
_THREADS = 16
_PRUNED_TO = 0.9  # of the limit, so that the archive is seldom walked


class Archive:
    """Keeps each output as `<directory>/<job id // 1000>/<work unit>.<its open name>`."""

    def __init__(self, directory: Path, most_bytes: int | None = None) -> None:
        self._directory, self._most_bytes = directory, most_bytes
        self._bytes: int | None = None  # counted when first needed
        self._unsynced: list[Path] = []
        self._folders: dict[int, Path] = {}  # of the unsynced files, by number
        self._unpruned: list[Path] = []

    def path(self, job: int, work_unit: str, open_name: str) -> Path:
        name = f"{work_unit}.{open_name.replace('/', '_')}"
        return self._directory / f"{job // _JOBS_PER_FOLDER}/{name}"

    def keep(self, job: int, work_unit: str, outputs: Mapping[str, Path]) -> None:
        for open_name, source in outputs.items():
            if source.is_file():
                target = self.path(job, work_unit, open_name)
                if (number := job // _JOBS_PER_FOLDER) not in self._folders:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    self._folders[number] = target.parent
                shutil.copyfile(source, target)
                self._unsynced.append(target)

    def sync(self) -> None:
        """Flushes the new copies to disk, in threads, which share the file system's commits."""
        paths, folders = self._unsynced, self._folders.values()
        self._unsynced, self._folders = [], {}
        due = [*paths, *folders]
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(_flush, (due[first::_THREADS] for first in range(_THREADS) if due)))
        self._unpruned += paths

    def prune(self) -> None:
        """Deletes the oldest outputs if there are too many. Call it once all are learned."""
        added, self._unpruned = self._unpruned, []
        if self._most_bytes is None or not added:
            return
        if self._bytes is None:
            self._bytes, added = 0, list(self._directory.glob("*/*"))
        self._bytes += sum(path.stat().st_size for path in added if path.is_file())
        if self._bytes > self._most_bytes:
            self._shrink(_PRUNED_TO * self._most_bytes)

    def _shrink(self, most_bytes: float) -> None:
        # Counted anew, since a person may have deleted some, and some were copied twice.
        folders = (path for path in self._directory.iterdir() if path.name.isdecimal())
        room, self._bytes = most_bytes, 0
        for folder in sorted(folders, key=lambda path: -int(path.name)):
            files = ((path, path.stat()) for path in folder.iterdir())
            for path, status in sorted(files, key=lambda file: -file[1].st_mtime_ns):
                if (room := room - status.st_size) < 0:
                    path.unlink()
                else:
                    self._bytes += status.st_size
            if not any(folder.iterdir()):
                folder.rmdir()


def _flush(paths: list[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
