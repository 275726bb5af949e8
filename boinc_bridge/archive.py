"""Copies of the outputs, made before we let BOINC delete them."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

_JOBS_PER_FOLDER = 1000


class Archive:
    """`<directory>/<job id // 1000>/<work unit>.<the name that the job gave the file>`"""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._unsynced: list[Path] = []

    def path(self, job: int, work_unit: str, open_name: str) -> Path:
        folder = self._directory / str(job // _JOBS_PER_FOLDER)
        return folder / f"{work_unit}.{open_name.replace('/', '_')}"

    def keep(self, job: int, work_unit: str, outputs: Mapping[str, Path]) -> None:
        for open_name, source in outputs.items():
            if source.is_file():
                target = self.path(job, work_unit, open_name)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
                self._unsynced.append(target)

    def sync(self) -> None:
        """Flushing after all are written lets the disk take them in one go."""
        paths, self._unsynced = self._unsynced, []
        for path in (*paths, *{path.parent for path in paths}):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
