"""The list of commands, and what becomes of their errors."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Annotated, Any, TextIO

import typer

from kotree_cli.commands import (
    ask,
    assess,
    best,
    campaign,
    characterize,
    check,
    close,
    daemon,
    distrust,
    doctor,
    emulate,
    export,
    forecast,
    forget,
    hosts,
    import_results,
    init,
    pause,
    predict,
    report,
    resume,
    run,
    serve,
    setup,
    status,
    tell,
    try_settings,
    validator,
)
from kotree_cli.logs import start_logging
from kotree_cli.passwords import restart_without_password

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(init.init)
app.command()(check.check)
app.command()(run.run)
app.command("try")(try_settings.try_settings)
app.command()(ask.ask)
app.command()(tell.tell)
app.command()(setup.setup)
app.command()(daemon.daemon)
app.command()(doctor.doctor)
app.command()(validator.validator)
app.command()(assess.assess)
app.command()(characterize.characterize)
app.command()(emulate.emulate)
app.command()(campaign.campaign)
app.command()(status.status)
app.command()(pause.pause)
app.command()(resume.resume)
app.command()(close.close)
app.command()(hosts.hosts)
app.command()(distrust.distrust)
app.command()(forget.forget)
app.command()(best.best)
app.command()(predict.predict)
app.command()(export.export)
app.command("import")(import_results.import_results)
app.command()(report.report)
app.command()(serve.serve)
app.add_typer(forecast.app, name="forecast")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"kotree {metadata.version('kotree')}")
        raise typer.Exit


@app.callback()
def _kotree(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Search for the settings of a program that best meet a goal, on a laptop, a cluster or BOINC.

    Start with kotree init, which writes a spec: a file that describes the program, its parameters
    and the goal. A study is one search and its results, kept in a database.
    """


class _OutputError(Exception):
    """Standard output cannot be written. Its cause is the `OSError`."""


class _Output:
    """Standard output, whose errors can be told from those of other files."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except OSError as error:
            raise _OutputError(error.strerror) from error

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            raise _OutputError(error.strerror) from error


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 on success, 2 on bad input and 1 on anything else."""
    start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack a name's letters
    try:
        if arguments is None:
            restart_without_password()
            # Python's last collection would take a seventh of a quick command's time.
            atexit.register(gc.freeze)
        # It is None if the shell has closed it.
        with redirect_stdout(_Output(sys.stdout or io.StringIO())) as output:
            try:
                app(arguments, prog_name="kotree")
            finally:
                output.flush()
    except _OutputError as error:
        if not isinstance(error.__cause__, BrokenPipeError):
            print(f"kotree: cannot write to standard output: {error}", file=sys.stderr)
        # Python would try to write what is left, and complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        from specs import InputError, KotreeError

        if not isinstance(error, KotreeError):
            raise
        print("kotree:", error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
