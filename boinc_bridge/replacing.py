"""Writing a file that BOINC's daemons may read at any moment."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes, mode: int) -> None:
    """A reader finds the old file or the new one, whole, even after a power cut."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.chmod(mode)
    partial.replace(path)
