"""`kotree forecast train|evaluate|predict KIND DATA`."""

from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from kotree_cli import flags

# Each module has the functions train, evaluate and predict. Their keywords say which flags they
# take, and the module's OPTIONS which further ones go to a function's **options.
_FAMILIES = {
    "power": "series",
    "cpu": "series",
    "energy": "energy",
    "wait": "wait",
    "cores": "cores",
}
_ACTIONS = {
    "train": "Fit a model to a table of measurements, and save it.",
    "evaluate": "Score a model and its baselines on test rows.",
    "predict": "Forecast from a table.",
}

app = Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Learn power, CPU load, energy, queue waits and core counts.",
)


def _forecast(
    context: Context,
    kind: Annotated[str, Argument(metavar="KIND", help=f"One of {', '.join(_FAMILIES)}.")],
    data: Annotated[
        Path, Argument(metavar="DATA", help="A table of measurements, or a log of jobs.")
    ],
    target: Annotated[str | None, Option(metavar="COLUMN", help="What to forecast.")] = None,
    features: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="The columns to forecast it from.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="evaluate, predict: a saved model.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="train: the model; KIND.model by default. "
            "predict energy, cores: the rows, as CSV.",
        ),
    ] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="evaluate: write the test rows as CSV.")
    ] = None,
    report: flags.Report = None,
    figures: flags.Figures = None,
    image_format: flags.Format = None,
    test_share: Annotated[
        float | None, Option(metavar="SHARE", help="Kept for testing. power, cpu: 0.2; wait: 0.1.")
    ] = None,
    unit: Annotated[str | None, Option(help="power, cpu: the target's, such as W.")] = None,
    time: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="power, cpu: the clock. cores: the run time. Found by its name if not given.",
        ),
    ] = None,
    time_unit: Annotated[
        str | None, Option(metavar="s|ms", help="power, cpu: for times that count from 0.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="power, cpu: one series of a table of several."),
    ] = None,
    estimate: Annotated[
        bool, Option("--estimate", help="power, cpu: the present value, from --features alone.")
    ] = False,
    steps: Annotated[
        int | None, Option(metavar="N", help="power, cpu: rows ahead, up to 100; 4 by default.")
    ] = None,
    window: Annotated[
        int | None, Option(metavar="N", help="power, cpu: rows to look back over; 16 by default.")
    ] = None,
    daily: Annotated[
        bool, Option("--daily", help="power, cpu: use the time of day as well.")
    ] = False,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="power, cpu: persistence, linear, ridge, lstm, transformer or ensemble. "
            "wait: mlp, bdt, summaries, trees, gat or ensemble. "
            "By default, the best on validation rows.",
        ),
    ] = None,
    epochs: Annotated[
        int | None, Option(metavar="N", min=1, help="power, cpu: at most 60; wait: 10.")
    ] = None,
    before: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="energy: the columns known before a run.")
    ] = None,
    after: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="energy: those known only after it.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="COLUMN", help="evaluate energy: the problem size.")
    ] = None,
    studies: Annotated[
        bool, Option("--studies", help="evaluate energy: vary the test share, trees and inputs.")
    ] = False,
    job: Annotated[
        int | None, Option(metavar="NUMBER", help="predict wait: a job of the log; the last one.")
    ] = None,
    request: Annotated[
        list[str] | None,
        Option(metavar="cores=N,...", help="predict wait: a job to submit now. May be repeated."),
    ] = None,
    cores: Annotated[
        str | None, Option(metavar="COLUMN", help="cores: the count that a run had.")
    ] = None,
    speedup: Annotated[
        str | None, Option(metavar="COLUMN", help="cores: a run's speed-up, in place of --time.")
    ] = None,
    program: Annotated[
        str | None, Option(metavar="COLUMN", help="cores: the program, for the split by program.")
    ] = None,
    probes: Annotated[
        list[str] | None,
        Option(metavar="1,2,4|none", help="cores: the counts whose runs are known beforehand."),
    ] = None,
    tolerance: Annotated[
        str | None,
        Option(metavar="SHARE", help="cores: how near the shortest run will do; 5% by default."),
    ] = None,
    all_inputs: Annotated[
        bool, Option("--all-inputs", help="cores: keep every input, selecting none out.")
    ] = False,
    seed: Annotated[int | None, Option(min=0, max=2**32 - 1, help="1 by default.")] = None,
    json: flags.Json = False,
) -> None:
    from kotree_cli.output_files import check_outputs
    from kotree_cli.report_files import ReportFiles
    from specs import InputError
    from specs.errors import suggest

    action = str(context.info_name)
    if kind not in _FAMILIES:
        raise InputError(f"there is no kind of forecast '{kind}'{suggest(kind, _FAMILIES)}")
    if action == "train" and not out:
        model, out = None, model or Path(f"{kind}.model")
    check_outputs([out, predictions], [data, model])
    if action != "evaluate" and (report or figures or image_format):
        raise InputError("--report, --figures and --format go only with 'forecast evaluate'")
    files = ReportFiles(report, figures, image_format)
    files.prepare([data, model, predictions])
    options: dict[str, Any] = {
        "data": data,
        "target": target,
        "features": flags.listed(features) or None,
        "model": model,
        "out": out,
        "predictions": predictions,
        "report": files if report or figures else None,
        "test_share": test_share,
        "unit": unit,
        "time": time,
        "time_unit": time_unit,
        "where": _conditions(where) if where else None,
        "estimate": estimate or None,
        "steps": steps,
        "window": window,
        "daily": daily or None,
        "method": method,
        "epochs": epochs,
        "before": flags.listed(before) or None,
        "after": flags.listed(after) or None,
        "size": size,
        "studies": studies or None,
        "job": job,
        "request": request or None,
        "cores": cores,
        "speedup": speedup,
        "program": program,
        "probes": flags.listed(probes) or None,
        "tolerance": tolerance,
        "all_inputs": all_inputs or None,
        "seed": seed,
        "as_json": json,
    }
    _dispatch(action, kind, {name: value for name, value in options.items() if value is not None})


def _dispatch(action: str, kind: str, given: dict[str, Any]) -> None:
    from specs import InputError

    family = import_module(f"kotree_cli.commands.forecast.{_FAMILIES[kind]}")
    function = getattr(family, action)
    keywords = signature(function).parameters
    if "kind" in keywords:
        given["kind"] = kind
    options = getattr(family, "OPTIONS", ()) if "options" in keywords else ()
    for name in given:
        if name not in keywords and name not in options:
            raise InputError(f"{flags.spelled(name)} does not go with 'forecast {action} {kind}'")
    for name, keyword in keywords.items():
        is_needed = keyword.kind is keyword.KEYWORD_ONLY and keyword.default is keyword.empty
        if is_needed and name not in given:
            raise InputError(f"'forecast {action} {kind}' needs {flags.spelled(name)}")
    function(**given)


def _conditions(texts: list[str]) -> dict[str, str]:
    from specs import InputError

    if wrong := [text for text in texts if "=" not in text]:
        raise InputError(f"--where takes COLUMN=VALUE, not '{wrong[0]}'")
    return {name.strip(): value.strip() for name, _, value in (t.partition("=") for t in texts)}


for _action, _help in _ACTIONS.items():
    app.command(_action, help=_help)(_forecast)
