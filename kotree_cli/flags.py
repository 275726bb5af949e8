"""Arguments and options that several commands share."""

import math
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_DB = "sqlite:///kotree.db"

SpecFile = Annotated[Path, Argument(metavar="SPEC", help="The spec file.")]
Db = Annotated[
    str,
    Option(
        metavar="URL", envvar="KOTREE_DB", help="Our database: sqlite:///... or postgresql://..."
    ),
]
NewStudy = Annotated[
    str | None,
    Option("--study", metavar="NAME", help="The study's name; by default, the application's."),
]
WhichStudy = Annotated[
    str | None, Option("--study", metavar="NAME", help="Needed when the database holds several.")
]
Policy = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="auto (the default), koe, kom, rnd, san, san-slow or de. A study remembers it.",
    ),
]
Sampler = Annotated[
    str | None,
    Option(metavar="NAME", help="For koe and kom: only top, uniform or chebyshev."),
]
Seed = Annotated[int | None, Option(min=0, help="1 by default. A study remembers it.")]
EachCase = Annotated[
    bool, Option("--each-case", help="After the search, run every case once at the best settings.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Hosts = Annotated[
    Path | None, Option(metavar="FILE", help="A project's host.gz, its host table, or a CPU list.")
]
Unsent = Annotated[
    int | None, Option(min=1, help="Keep this many jobs waiting, in place of CPU_t.")
]
EndAfter = Annotated[
    int | None, Option("--jobs", min=0, help="End the search after this many in all.")
]
MaxDeadline = Annotated[
    float | None, Option(metavar="HOURS", min=0.01, help="No deadline is longer.")
]


def seconds_or_ever(hours: float | None) -> float:
    return math.inf if hours is None else 3600 * hours


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
