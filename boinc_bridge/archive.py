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

    def keep(self, job: int, work_unit: str, outputs: Mapping[str, Path]) -> None:
        folder = self._directory / str(job // _JOBS_PER_FOLDER)
        for open_name, source in outputs.items():
            if source.is_file():
                folder.mkdir(parents=True, exist_ok=True)
                target = folder / f"{work_unit}.{open_name.replace('/', '_')}"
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
