"""`kotree import`."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kotree_cli import flags, text

_log = logging.getLogger(__name__)


def import_results(
    file: Annotated[Path, Argument(help="A table with a column for each parameter and metric.")],
    spec_file: Annotated[
        Path | None,
        Option(
            "--spec",
            metavar="SPEC",
            help="The study's spec; needed if the study does not exist yet.",
        ),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=HEADING",
            help="The column that holds a parameter, a metric, a time or the state. Repeatable.",
        ),
    ] = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Learn results that were computed elsewhere."""
    from generator import State
    from generator.store.continuing import spec_to_continue
    from generator.store.reader import StudyReader
    from generator.store.spec_files import default_name
    from generator.store.writer import StudyWriter
    from generator.views import importing
    from generator.views.columns import headings_for
    from specs import InputError, read_table

    if spec_file:
        spec = spec_to_continue(spec_file, db, study)
        study = study or default_name(spec_file, db, spec)
    else:
        with StudyReader.open(db, study) as stored:
            spec, study = stored.spec, stored.name
    given = _headings(column or [])
    table = read_table(file, expect=[*headings_for(spec), *filter(None, given.values())])
    reading = importing.read_results(spec, table, given)
    for note in reading.notes:
        _log.warning("%s", note)
    cases = spec.cases and spec.cases.table
    with StudyWriter.claim(db, spec, study) as store:
        if spec.cases and spec.cases.table is not cases:  # the study numbers them in its own order
            reading = importing.read_results(spec, table, given)
        new = importing.without_known(store, reading.rows)
        if not len(new):
            raise InputError(f"the study already has the results in {file}")
        states = Counter(importing.import_results(store, new).states.tolist())
    succeeded, failed = states[State.SUCCEEDED], states[State.FAILED]
    skipped = len(table) - succeeded - failed
    if json:
        text.print_json({"succeeded": succeeded, "failed": failed, "skipped": skipped})
    else:
        kinds = ", ".join(f"{len(lines):,} {why}" for why, lines in reading.passed_over.items())
        passed_over = {
            f"had no outcome ({kinds})": len(table) - len(reading.rows),
            "had been learned before": len(reading.rows) - len(new),
        }
        rest = "".join(f"; {text.counted(n, 'row')} {why}" for why, n in passed_over.items() if n)
        print(
            f"Imported {text.counted(succeeded, 'result')} and "
            f"{text.counted(failed, 'failure')}{rest}."
        )


def _headings(options: list[str]) -> dict[str, str]:
    from specs import InputError

    headings: dict[str, str] = {}
    for given in options:
        name, equals, heading = (part.strip() for part in given.partition("="))
        if not (name and equals):
            raise InputError(f"--column takes NAME=HEADING, such as loss=value, not {given!r}")
        if headings.setdefault(name, heading) != heading:
            raise InputError(f"--column gives {name} two headings")
    return headings
