"""A study's place in the project: what the administrator chooses, and work units' names."""

import re
from dataclasses import dataclass
from pathlib import Path

from specs import InputError, limits

# A name near BOINC's limit of 191 overflows the names derived from it and stops the transitioner.
MAX_PREFIX = 100


@dataclass(frozen=True)
class Options:
    watch: bool = False  # the project keeps its own assimilator, and we only read
    name_prefix: str | None = None
    batch: int | None = None
    priority: int | None = None
    archive: Path | None = None  # by default, kotree_archive in the project
    archive_bytes: int | None = None  # for each study; beyond it, the oldest outputs are deleted
    credit: float | None = None  # for each job, under a validator with --credit_from_wu
    keywords: tuple[int, ...] = ()  # BOINC's ids, which volunteers' preferences are matched with


@dataclass(frozen=True)
class Names:
    """`<prefix>_<the study's token>_<job id>`, or for a bundle `..._b<first id>-<last id>`"""

    prefix: str
    token: str

    def __post_init__(self) -> None:
        # Names reach SQL and a shell unquoted, and one that starts with a dash reads as an option.
        if not re.fullmatch(rf"[A-Za-z0-9_][A-Za-z0-9_.-]{{0,{MAX_PREFIX - 1}}}", self.prefix):
            raise InputError(
                f"work units cannot be named '{self.prefix[:120]}': give --name-prefix up to "
                f"{MAX_PREFIX} letters, digits, dots, dashes and underscores"
            )
        if "nodelete" in self.prefix or ".." in self.prefix:
            raise InputError(
                "BOINC treats files with 'nodelete' or '..' in their name specially; "
                "choose another --name-prefix"
            )

    @property
    def mark(self) -> str:
        return f"_{self.token}_"

    def of(self, job: int) -> str:
        return f"{self.prefix}{self.mark}{job}"

    def of_jobs(self, jobs: range) -> str:
        """A unit's name. A bundle's first id is padded, so that names sort as the jobs do."""
        if len(jobs) == 1:
            return self.of(jobs[0])
        return f"{self.prefix}{self.mark}b{jobs[0]:012}-{jobs[-1]}"

    def bundles_around(self, first: int, last: int) -> tuple[str, str]:
        """The names between which lie those of all bundles that may hold one of these jobs."""
        start = f"{self.prefix}{self.mark}b"
        return f"{start}{max(first - limits.JOBS_PER_BUNDLE, 0):012}", f"{start}{last + 1:012}"


def jobs_in(name: str) -> range:
    """The jobs of a work unit of ours, by its name."""
    first, _, last = name.rpartition("_")[2].removeprefix("b").partition("-")
    return range(int(first), int(last or first) + 1) if (first + last).isdecimal() else range(0)
