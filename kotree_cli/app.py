"""The list of commands, and what becomes of their errors."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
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

_COMMANDS: dict[str, Callable[..., None]] = {
    "init": init.init,
    "check": check.check,
    "run": run.run,
    "try": try_settings.try_settings,
    "ask": ask.ask,
    "tell": tell.tell,
    "setup": setup.setup,
    "daemon": daemon.daemon,
    "doctor": doctor.doctor,
    "validator": validator.validator,
    "assess": assess.assess,
    "characterize": characterize.characterize,
    "emulate": emulate.emulate,
    "campaign": campaign.campaign,
    "status": status.status,
    "pause": pause.pause,
    "resume": resume.resume,
    "close": close.close,
    "hosts": hosts.hosts,
    "distrust": distrust.distrust,
    "forget": forget.forget,
    "best": best.best,
    "predict": predict.predict,
    "export": export.export,
    "import": import_results.import_results,
    "report": report.report,
    "serve": serve.serve,
    "forecast": forecast.app,
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"kotree {metadata.version('kotree')}")
        raise typer.Exit


def _kotree(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Search for the settings of a program that best meet a goal, on a laptop, a cluster or BOINC.

    Start with kotree init, which writes a spec: a file that describes the program, its parameters
    and the goal. A study is one search and its results, kept in a database.
    """


def command_line(first_word: str = "") -> typer.Typer:
    """Builds only the command that `first_word` names, to save time, or else all of them."""
    app = typer.Typer(
        callback=_kotree,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        command = _COMMANDS[name]
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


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
            # Fewer collections speed up imports. At 50,000, a long run took 55 MB more.
            gc.set_threshold(10_000)
        words = sys.argv[1:] if arguments is None else arguments
        # It is None if the shell has closed it.
        with redirect_stdout(_Output(sys.stdout or io.StringIO())) as output:
            try:
                command_line(*words[:1])(arguments, prog_name="kotree")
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
