"""The list of commands, and what becomes of their errors."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated

import typer

from kotree_cli import assess, campaigns, local, project, rehearsal, spec_files, studies

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(spec_files.init)
app.command()(spec_files.check)
app.command()(local.run)
app.command()(project.daemon)
app.command()(project.doctor)
app.command()(assess.assess)
app.command()(rehearsal.emulate)
app.command()(campaigns.campaign)
app.command()(studies.status)
app.command()(studies.best)
app.command()(studies.predict)
app.command()(studies.export)
app.command("import")(studies.import_results)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"kotree {metadata.version('kotree')}")
        raise typer.Exit


@app.callback()
def _kotree(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learns which parameters advance a goal and how long jobs take, and makes the next jobs."""


class _StandardError(logging.Handler):
    """Looks the stream up for each line, since the progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 on success, 2 on bad input and 1 on anything else."""
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
        handlers=[_StandardError()],
    )
    for package in ("generator", "boinc_bridge", "kotree_cli"):
        logging.getLogger(package).setLevel(logging.INFO)
    # It warns whenever a tick outlasts the interval, which is harmless.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    try:
        app(arguments, prog_name="kotree")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        from specs import InputError, KotreeError

        if not isinstance(error, KotreeError):
            raise
        print(f"kotree: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
