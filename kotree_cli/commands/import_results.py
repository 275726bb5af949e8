"""`kotree import`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kotree_cli import flags, text


def import_results(
    file: Annotated[Path, Argument(help="A table with a column for each parameter and metric.")],
    spec_file: Annotated[
        Path | None,
        Option("--spec", metavar="SPEC", help="Needed if the study does not exist yet."),
    ] = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Learn results that were computed elsewhere."""
    from generator import State
    from generator.store.reader import StudyReader
    from generator.store.writer import StudyWriter
    from generator.views import importing
    from specs import InputError, load_spec, read_table

    if spec_file:
        spec = load_spec(spec_file)
    else:
        with StudyReader.open(db, study) as stored:
            spec, study = stored.spec, stored.name
    table = read_table(file, expect=[*spec.space.names, *spec.metric_names])
    results = importing.read_results(spec, table)
    with StudyWriter.claim(db, spec, study) as store:
        new = importing.without_known(store, results)
        if not len(new):
            raise InputError(f"the study already has the results in {file}")
        states = Counter(importing.import_results(store, new).states.tolist())
    succeeded, failed = states[State.SUCCEEDED], states[State.FAILED]
    skipped = len(table) - succeeded - failed
    if json:
        text.print_json({"succeeded": succeeded, "failed": failed, "skipped": skipped})
    else:
        passed_over = {
            "had no outcome": len(table) - len(results),
            "had been learned before": len(results) - len(new),
        }
        rest = "".join(f"; {text.counted(n, 'row')} {why}" for why, n in passed_over.items() if n)
        print(
            f"Imported {text.counted(succeeded, 'result')} and "
            f"{text.counted(failed, 'failure')}{rest}."
        )
