"""`kotree forecast train|evaluate|predict KIND DATA`: a command for each action and kind."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Option, Typer
from typer.core import TyperGroup

from kotree_cli import flags, text

if TYPE_CHECKING:
    from assessment.forecast.evaluation import Evaluation
    from assessment.forecast.models import Model, Progress

_log = logging.getLogger(__name__)


def _flag(kind: Any, metavar: str, help: str, **settings: Any) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=help, **settings)]


def _column(help: str) -> Any:
    return _flag(str, "COLUMN", help)


def _columns(help: str) -> Any:
    return _flag(list[str], "A,B,...", help)


def _switch(name: str, help: str) -> Any:
    return Annotated[bool, Option(name, help=help)]


_SEED = _flag(int, "N", "The seed of the random choices; 1 by default.", min=0, max=2**32 - 1)
_SERIES = {
    "target": _column("What to forecast, unless its name shows it."),
    "features": _columns("Inputs beside the target's own history."),
    "steps": _flag(int, "N", "Rows ahead, up to 100; 4 by default."),
    "estimate": _switch("--estimate", "The present value, from --features alone."),
    "window": _flag(int, "N", "Rows to look back over; 16 by default."),
    "daily": _switch("--daily", "Use the time of day as well."),
    "time": _column("The clock, unless its name shows it."),
    "time_unit": _flag(str, "s|ms", "The unit of times that count from 0."),
    "where": _flag(list[str], "COLUMN=VALUE", "One series of a table of several."),
    "unit": _flag(str, "UNIT", "The target's unit, such as W."),
    "test_share": _flag(float, "SHARE", "The newest rows, kept for testing; 0.2 by default."),
    "method": _flag(
        str, "NAME", "persistence, linear, ridge, lstm, transformer or ensemble, in place of blend."
    ),
    "epochs": _flag(int, "N", "The most epochs for a network; 60 by default.", min=1),
    "seed": _SEED,
}
_ENERGY = {
    "target": _column("The energy, unless its name shows it."),
    "features": _columns("The inputs; all other columns by default."),
    "before": _columns("The columns known before a run."),
    "after": _columns("The columns known only after it."),
    "seed": _SEED,
}
_ENERGY_TEST = {
    "size": _column("The problem size, unless its name shows it."),
    "studies": _switch("--studies", "Vary the test share, the trees and the inputs."),
}
_WAIT = {
    "method": _flag(str, "NAME", "mlp, bdt, summaries, trees, gat or ensemble, in place of blend."),
    "epochs": _flag(int, "N", "How long to train; 10 by default.", min=1),
    "seed": _SEED,
}
_WAIT_TEST = {"test_share": _flag(float, "SHARE", "The newest jobs, to test on; 0.1 by default.")}
_WAIT_FOR = {
    "job": _flag(int, "NUMBER", "A job of the log; the last one by default."),
    "request": _flag(list[str], "cores=N,...", "A job to submit now. May be repeated."),
}
_CORES = {
    "target": _column("The best count, in a table that holds it."),
    "features": _columns("The inputs on offer."),
    "cores": _column("The count that a run had, unless its name shows it."),
    "time": _column("A run's time, unless its name shows it."),
    "speedup": _column("A run's speed-up, in place of --time."),
    "program": _column("The program, for the split by program."),
    "probes": _flag(list[str], "1,2,4|none", "The counts whose runs are known beforehand."),
    "tolerance": _flag(str, "SHARE", "How near the shortest run will do; 5% by default."),
    "method": _flag(str, "NAME", "law or ensemble; by default, the better in validation."),
    "all_inputs": _switch("--all-inputs", "The ensemble keeps every input."),
    "seed": _SEED,
}
_ROWS = {"out": _flag(Path, "FILE", "Write the rows as CSV there, and not to standard output.")}
_SAVED = {"model": _flag(Path, "FILE", "A saved model, in place of training one.")}
_NEEDED = {"model": _flag(Path, "FILE", "The saved model. It must be given.")}

# What each action does, and its flags for every kind.
_ACTIONS = {
    "train": (
        "Fit a model to measurements, and save it.",
        {
            "out": _flag(Path, "FILE", "Where to save the model; KIND.model by default."),
            "model": _flag(Path, "FILE", "The same as --out."),
        },
    ),
    "evaluate": (
        "Score a model and its rivals on test rows.",
        _SAVED
        | {"predictions": _flag(Path, "FILE", "Write the test rows as CSV.")}
        | {"report": flags.Report, "figures": flags.Figures, "image_format": flags.Format},
    ),
    "predict": ("Forecast from a table or a queue.", _SAVED),
}
# What each kind forecasts, and its own flags for train, evaluate and predict.
_KINDS = {
    "power": ("Power, from a table of telemetry.", _SERIES, _SERIES, _SERIES),
    "cpu": ("CPU load, from a table of telemetry.", _SERIES, _SERIES, _SERIES),
    "energy": ("Energy, from a table of runs.", _ENERGY, _ENERGY | _ENERGY_TEST, _NEEDED | _ROWS),
    "wait": ("Queue waits, from a scheduler's log.", _WAIT, _WAIT | _WAIT_TEST, _WAIT | _WAIT_FOR),
    "cores": ("Core counts, from scaling runs.", _CORES, _CORES, _NEEDED | _ROWS),
}
_LISTS = ("features", "before", "after", "probes")


class _Kinds(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Flags may come before the kind, though they are the kind's own."""
        options = (option for kind in self.commands.values() for option in kind.get_params(ctx))
        switches = {name for o in options if getattr(o, "is_flag", False) for name in o.opts}
        place = 0
        while place < len(args) and args[place].startswith("--"):
            place += 1 if args[place] in {*switches, "--"} or "=" in args[place] else 2
        kind = args[place : place + 1]
        return super().parse_args(ctx, [*kind, *args[:place], *args[place + 1 :]])


def _forecast(action: str, kind: str, data: Path, json: bool, **given: Any) -> None:
    from assessment.forecast.kinds import Arguments, kind_named, load_model
    from kotree_cli.output_files import check_outputs
    from kotree_cli.report_files import ReportFiles
    from specs import InputError

    saved, out = given.pop("model"), given.pop("out", None) or given.pop("predictions", None)
    if action == "train":
        if saved and out:
            raise InputError("--model and --out both name the file to save, so give only one")
        saved, out = None, out or saved or Path(f"{kind}.model")
    elif action == "predict" and not saved and kind in ("energy", "cores"):
        raise InputError(f"'forecast predict {kind}' needs --model")
    check_outputs([out], [data, saved])
    files = ReportFiles(*(given.pop(name, None) for name in ("report", "figures", "image_format")))
    files.prepare([data, saved, out])
    given |= {name: flags.listed(given[name]) for name in _LISTS if name in given}
    options = {name: v for name, v in given.items() if v is not False and v not in (None, [])}
    model = load_model(saved) if saved else None
    if model and model.card.kind != kind:
        raise InputError(f"{saved} is a model of {model.card.kind}, not of {kind}")
    with _progress() as progress:
        found = getattr(kind_named(kind), action)(Arguments(kind, data, options, model, progress))
    _show(found, out, json)
    if files.html or files.figures:
        from kotree_cli.reports.evaluation import evaluation_page

        files.write(evaluation_page(found))


def _show(found: "Evaluation", out: Path | None, as_json: bool) -> None:
    """Writes the model or the rows to `out`, and prints the rest."""
    from kotree_cli.output_files import writing
    from specs.errors import printable

    for warning in found.warnings:
        print("kotree: warning:", printable(warning), file=sys.stderr)
    header, rows = list(found.columns), zip(*found.columns.values(), strict=True)
    if out and found.model:
        _save(found.model, out)
    elif out:
        with writing(out) as file:
            text.write_csv(file, header, rows)
    if as_json:
        text.print_json(found.document | ({"model": str(out)} if found.model else {}))
    elif found.sections:
        from kotree_cli.pages.terminal import page_text
        from kotree_cli.reports.evaluation import evaluation_page

        print(page_text(evaluation_page(found)))
        if found.model:
            print("", printable(f"Saved in {out}."), sep="\n")
    elif not out:
        shown = ([printable(str(value)) for value in row] for row in rows)
        text.write_csv(sys.stdout, list(map(printable, header)), shown)


def _save(model: "Model", path: Path) -> None:
    """By way of a copy, since a model's own `save` would replace a device or a link."""
    from kotree_cli.output_files import writing_bytes

    with TemporaryDirectory(prefix="kotree-") as folder, writing_bytes(path) as file:
        model.save(copy := Path(folder, "model"))
        file.write(copy.read_bytes())


@contextmanager
def _progress() -> Iterator["Progress"]:
    """A bar for each thing that is trained or, off a terminal, a line of the log."""
    bar, lines = text.progress_bar(), {}

    def progress(name: str, share: float) -> None:
        if name not in lines:
            lines[name] = bar.add_task(name, total=100)
            if bar.console.is_terminal:
                bar.start()
            else:
                _log.info("training %s", name)
        bar.update(lines[name], completed=round(100 * share))

    try:
        yield progress
    finally:
        if bar.live.is_started:
            bar.stop()


def _command(action: str, kind: str, options: dict[str, Any]) -> Callable[..., None]:
    """A function whose signature has these options, since Typer reads them from there."""

    def command(**given: Any) -> None:
        _forecast(action, kind, **given)

    data = Annotated[Path, Argument(metavar="DATA", help="The table, or the log of jobs.")]
    parameters = [Parameter("data", Parameter.KEYWORD_ONLY, annotation=data)]
    for name, flag in (options | {"json": flags.Json}).items():
        default = False if get_args(flag)[0] is bool else None
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=flag))
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return command


def _app() -> Typer:
    plain: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}
    app = Typer(help="Learn power, CPU load, energy, queue waits and core counts.", **plain)
    for place, (action, (does, common)) in enumerate(_ACTIONS.items()):
        group = Typer(cls=_Kinds, help=does, subcommand_metavar="KIND DATA [OPTIONS]", **plain)
        for kind, (summary, *own) in _KINDS.items():
            group.command(kind, help=summary)(_command(action, kind, common | own[place]))
        app.add_typer(group, name=action)
    return app


app = _app()
