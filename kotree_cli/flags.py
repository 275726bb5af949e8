"""Arguments and options that several commands share."""

import math
import os
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, CallbackParam, Option

if TYPE_CHECKING:
    from generator.loop.plan import Stop

DEFAULT_DB = "sqlite:///kotree.db"
DEFAULT_MAX_UNSENT = 200_000
_INT32 = 2**31 - 1
_KEYWORDS_LENGTH = 253  # of workunit.keywords


class Assimilate(StrEnum):
    OWN = "own"
    WATCH = "watch"


class ImageFormat(StrEnum):
    SVG = "svg"
    PNG = "png"


def finite(option: CallbackParam, value: float | None) -> float | None:
    """A callback that refuses infinity and NaN, which an option's `min` lets through."""
    if value is not None and not math.isfinite(value):
        from specs import InputError

        raise InputError(f"{option.opts[0]} must be a finite number, not {value}")
    return value


def _readable_size(size: str | None) -> str | None:
    read_archive_size(size)
    return size


def _readable_keywords(keywords: list[str] | None) -> list[str] | None:
    read_keywords(keywords)
    return keywords


SpecFile = Annotated[Path, Argument(metavar="SPEC", help="The spec file.")]
Db = Annotated[
    str,
    Option(
        metavar="URL",
        envvar="KOTREE_DB",
        help="kotree's own database: a SQLite file's path, sqlite:///... or postgresql://...",
    ),
]
NewStudy = Annotated[
    str | None,
    Option(
        "--study", metavar="NAME", help="The study's name; by default, the spec's @application."
    ),
]
WhichStudy = Annotated[
    str | None,
    Option("--study", metavar="NAME", help="Which study; needed when the database holds several."),
]
Policy = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="How settings are chosen: auto (the default), koe, kom, rnd, san, san-slow or "
        "de. A study remembers it.",
    ),
]
Sampler = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Make koe or kom draw points in one way only: top, uniform or chebyshev.",
    ),
]
Seed = Annotated[
    int | None,
    Option(
        metavar="N", min=0, help="The search's random seed; 1 by default. A study remembers it."
    ),
]
Workers = Annotated[
    int | None, Option(metavar="N", min=1, help="Jobs at a time; one a core by default.")
]
TimeLimit = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        min=0.001,
        help="Stop a job after this long; by default, after @time_limit or a learned limit.",
    ),
]
Keep = Annotated[Path | None, Option(metavar="DIR", help="Keep each job's files in DIR/<job>.")]
EachCase = Annotated[
    bool, Option("--each-case", help="After the search, run every case once at the best settings.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Write a report as one HTML file.")]
Figures = Annotated[
    Path | None, Option(metavar="DIR", help="Write each of the report's figures to a file there.")
]
Format = Annotated[
    ImageFormat | None, Option("--format", help="The format of --figures; svg by default.")
]
Hosts = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="The hosts to emulate: a project's host.gz, a dump of its host table, or a list "
        "of CPUs.",
    ),
]
Unsent = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        help="Keep N jobs waiting for hosts. By default, the queue holds as much work as the "
        "fleet needs (CPU_t).",
    ),
]
EndAfter = Annotated[
    int | None,
    Option(
        "--jobs", metavar="N", min=0, help="End the search after N jobs, earlier runs included."
    ),
]
MaxDeadline = Annotated[
    float | None, Option(metavar="HOURS", min=0.01, help="The longest deadline that a job may get.")
]
Confirm = Annotated[
    bool,
    Option(
        help="Have another user's host check new best results, outliers and a random few, if "
        "only one host ran them."
    ),
]
AutoPause = Annotated[bool, Option(help="Pause while many jobs abort, fail or never come back.")]
AheadOf = Annotated[
    str | None,
    Option(metavar="NAME", help="Queue more work before this @forecast of CPU use rises."),
]
MaxUnsent = Annotated[
    int, Option(metavar="N", min=1, help="Never have more than N jobs waiting for a host.")
]
MaxInFlight = Annotated[
    int | None,
    Option(metavar="N", min=1, help="Never have more than N jobs unfinished, waiting or on hosts."),
]
MaxDaily = Annotated[
    int | None, Option(metavar="N", min=1, help="Never make more than N jobs in 24 hours.")
]
UntilGoal = Annotated[
    float | None,
    Option(metavar="VALUE", callback=finite, help="Stop when the goal is this good."),
]
CpuHours = Annotated[
    float | None,
    Option(
        metavar="HOURS",
        min=0,
        callback=finite,
        help="Stop when the study has used this much CPU time.",
    ),
]
Until = Annotated[
    str | None,
    Option(metavar="DATE", help="Stop at this time, such as 2027-01-31T18:00."),
]
Patience = Annotated[
    int | None,
    Option(metavar="N", min=1, help="Stop after N results with no new best."),
]
ProjectDir = Annotated[
    Path,
    Option("--project", metavar="DIR", help="The BOINC project's folder, with its config.xml."),
]
Mode = Annotated[
    Assimilate,
    Option(
        help="own: kotree is the app's assimilator. watch: the project keeps its own, and "
        "kotree only reads the results."
    ),
]
NamePrefix = Annotated[
    str | None,
    Option(
        metavar="TEXT",
        help="The start of each work unit's name; the application's name by default.",
    ),
]
Batch = Annotated[
    int | None,
    Option(metavar="N", min=0, max=_INT32, help="BOINC's batch number for the work units."),
]
Priority = Annotated[
    int | None,
    Option(metavar="N", min=-_INT32, max=_INT32 - 1, help="BOINC's priority for the work units."),
]
ArchiveDir = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="Where to copy jobs' outputs; kotree_archive in the project by default."
    ),
]
ArchiveSize = Annotated[
    str | None,
    Option(
        metavar="SIZE",
        callback=_readable_size,
        help="Delete a study's oldest archived outputs beyond this size, such as 50GB.",
    ),
]
Credit = Annotated[
    float | None,
    Option(
        metavar="X",
        min=0,
        callback=finite,
        help="The credit for each job, if the validator has --credit_from_wu.",
    ),
]
Keywords = Annotated[
    list[str] | None,
    Option(
        metavar="ID,...",
        callback=_readable_keywords,
        help="BOINC's numbers for the work's science areas and place.",
    ),
]
SpecFiles = Annotated[list[Path], Argument(metavar="SPEC...", help="A spec file for each study.")]
NewStudies = Annotated[
    list[str] | None,
    Option(
        "--study",
        metavar="NAME",
        help="Each study's name, once for each spec. By default the application's name, or "
        "the file's if specs share an application.",
    ),
]


def listed(values: list[str] | None) -> list[str]:
    """The items of an option that may be repeated, and may hold several between commas."""
    return [item.strip() for item in ",".join(values or ()).split(",") if item.strip()]


def named(pairs: list[str] | None) -> dict[str, str]:
    """Arguments of the form NAME=VALUE."""
    from specs import InputError

    values: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"write each value as NAME=VALUE, not as '{pair}'")
        if values.setdefault(name, value) != value:
            raise InputError(f"{name} is given two values, {values[name]} and {value}")
    return values


def seconds_or_ever(hours: float | None) -> float:
    return math.inf if hours is None else 3600 * hours


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def read_stop(
    goal: float | None, cpu_hours: float | None, until: str | None, patience: int | None
) -> "Stop":
    from generator.loop.plan import Stop
    from specs import InputError
    from specs.tables import parse_time

    try:
        time = None if until is None else parse_time(until)
    except InputError as error:
        raise InputError(f"--until: {error}") from None
    return Stop(goal, cpu_hours, time, patience)


def read_archive_size(size: str | None) -> int | None:
    if size is None:
        return None
    from generator.programs.units import size_of
    from specs import InputError

    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) *([A-Za-z]+)", size.strip())
    if not match or not (unit := size_of(match[2], "bytes")):
        raise InputError(f"--archive-size needs a number and a unit, such as 50GB, not '{size}'")
    return round(float(match[1]) * unit)


def read_keywords(keywords: list[str] | None) -> tuple[int, ...]:
    from specs import InputError

    words = list(dict.fromkeys(" ".join(listed(keywords)).split()))
    if wrong := [word for word in words if not re.fullmatch("[0-9]{1,9}", word)]:
        raise InputError(
            f"--keywords takes the numbers in BOINC's html/inc/keywords.inc, not '{wrong[0]}'"
        )
    if len(" ".join(words)) > _KEYWORDS_LENGTH:
        raise InputError(f"--keywords: BOINC has room for {_KEYWORDS_LENGTH} characters of them")
    return tuple(map(int, words))
