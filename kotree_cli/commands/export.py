"""`kotree export`."""

import csv
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from json import dumps
from pathlib import Path
from typing import Annotated, Any, TextIO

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
            write = _write_json if json else _write_csv
            write(out, export_columns(stored.spec), export_rows(stored))


def _write_csv(out: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(text.cell, columns))
    writer.writerows(map(text.cell, row) for row in rows)


def _write_json(out: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    out.write("[")
    for position, row in enumerate(rows):
        out.write(f"{',' if position else ''}\n{dumps(dict(zip(columns, row, strict=True)))}")
    out.write("\n]\n")
