"""Arguments and options that several commands share."""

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
    str | None, Option(metavar="NAME", help="koe (the default), kom or rnd. A study remembers it.")
]
Sampler = Annotated[
    str | None,
    Option(metavar="NAME", help="Only top, uniform or chebyshev, in place of all three."),
]
Seed = Annotated[int | None, Option(min=0, help="1 by default. A study remembers it.")]
EachCase = Annotated[
    bool, Option("--each-case", help="After the search, run every case once at the best settings.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
