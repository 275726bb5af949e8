"""`kotree report` and `kotree serve`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kotree_cli import flags, render


def report(
    name: Annotated[
        str | None, Argument(metavar="[STUDY]", help="Needed when the database holds several.")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file.")] = Path("report.html"),
    figures: flags.Figures = None,
    image_format: flags.Format = None,
    db: flags.Db = flags.DEFAULT_DB,
    study: Annotated[str | None, Option("--study", metavar="NAME", help="As STUDY.")] = None,
    json: flags.Json = False,
) -> None:
    """Write what a study has learned as one HTML file, which needs no network."""
    from generator.insight import read_standing
    from generator.store.stored import StoredStudy
    from kotree_cli.report_files import ReportFiles
    from kotree_cli.reports.study import study_page
    from specs import InputError

    if name and study and name != study:
        raise InputError(f"name one study, not both '{name}' and '{study}'")
    files = ReportFiles(out, figures, image_format)
    with StoredStudy.open(db, name or study, read_only=True) as stored:
        file = stored.database.url.database
        files.prepare(Path(f"{file}{suffix}") for suffix in ("", "-wal", "-shm"))
        page = study_page(stored, read_standing(stored))
    images = files.write(page, say_on=None if json else sys.stdout)
    if json:
        render.print_json({"report": str(out.absolute()), "figures": list(map(str, images))})


def serve(
    db: flags.Db = flags.DEFAULT_DB,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="To listen on. There is no login, so keep it private.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8642,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name that browsers or a proxy reach this server by."),
    ] = None,
) -> None:
    """Show every study's report live in a browser. It only reads."""
    from kotree_cli.dashboard.server import serve_until_stopped

    serve_until_stopped(db, host, port, flags.listed(allow_host))
