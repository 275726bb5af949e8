"""What the administrator chooses about a study's place in the project."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    watch: bool = False  # the project keeps its own assimilator, and we only read
    name_prefix: str | None = None
    batch: int | None = None
    priority: int | None = None
    archive: Path | None = None  # by default, kotree_archive in the project
