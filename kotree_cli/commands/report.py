"""`kotree report`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kotree_cli import flags, text


def report(
    name: Annotated[
        str | None,
        Argument(metavar="[STUDY]", help="Which study; needed when the database holds several."),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the report.")] = Path(
        "report.html"
    ),
    figures: flags.Figures = None,
    image_format: flags.Format = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: Annotated[
        str | None, Option("--study", metavar="NAME", help="The same as the argument STUDY.")
    ] = None,
    json: flags.Json = False,
) -> None:
    """Write what a study has learned as one HTML file.

    The file needs no network.
    """
    from generator.store.reader import StudyReader
    from generator.views.status import read_state
    from kotree_cli.output_files import files_of_study
    from kotree_cli.report_files import ReportFiles
    from kotree_cli.reports.study import study_page
    from specs import InputError

    if name and study and name != study:
        raise InputError(f"name one study, not both '{name}' and '{study}'")
    files = ReportFiles(out, figures, image_format)
    with StudyReader.open(db, name or study, read_only=True) as stored:
        files.prepare(files_of_study(stored.spec, stored.database.url.database or "", out))
        state = read_state(stored)
        page = study_page(stored, state, state.summary(stored))
    images = files.write(page, say_on=None if json else sys.stdout)
    if json:
        text.print_json({"report": str(out.absolute()), "figures": list(map(str, images))})
