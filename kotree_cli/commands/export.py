"""`kotree export`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument

from kotree_cli import flags, text


def export(
    file: Annotated[
        Path | None, Argument(help="Where to write; standard output by default.")
    ] = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Write every job and its outcome as CSV."""
    from generator.store.reader import StudyReader
    from generator.views.export import export_columns, export_rows
    from kotree_cli.output_files import check_outputs, files_of_study, writing

    with StudyReader.open(db, study) as stored:
        check_outputs([file], files_of_study(stored.spec, stored.database.url.database or "", file))
        with writing(file) if file else nullcontext(sys.stdout) as out:
            write = text.write_json_rows if json else text.write_csv
            write(out, export_columns(stored.spec), export_rows(stored))
