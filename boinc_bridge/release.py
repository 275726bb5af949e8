"""What a project's server programs do, where BOINC's releases differ.

A project's folder does not name its release, and projects build their own programs. So each answer
comes from a piece of text that only the program with that behaviour holds. It is None for a program
that cannot be read, or is a script.
"""

import shutil
from pathlib import Path

from boinc_bridge.project import Project


def sorts_by_priority(project: Project, feeder: str = "feeder") -> bool | None:
    """Whether the feeder sorts by priority by default. That came in 1.6, with --batch_accel."""
    return _holds(project, feeder, b"--batch_accel")


def can_postpone(project: Project, validator: str = "script_validator") -> bool | None:
    """Whether the validator takes exit status 3 for "try later", as it does from 1.6 on."""
    return _holds(project, validator, b"return transient error")


def spares_batches(project: Project, purger: str = "db_purge") -> bool | None:
    """Whether the purger deletes only batch 0 unless told otherwise, as 1.6 alone does."""
    return _holds(project, purger, b" and batch=0")


def _holds(project: Project, program: str, text: bytes) -> bool | None:
    found = shutil.which(project.directory / "bin" / program)
    try:
        content = Path(found).read_bytes() if found else b""
    except OSError:
        return None
    return text in content if content and not content.startswith(b"#!") else None
