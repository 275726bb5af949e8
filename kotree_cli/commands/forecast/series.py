"""`kotree forecast` for the kinds power and cpu."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from assessment.forecast import series
from assessment.forecast.series import Tested, Trained, WindowModel
from assessment.telemetry.reader import usual_target
from kotree_cli import flags, text
from kotree_cli.commands.forecast.per_job import write_test_rows
from kotree_cli.commands.forecast.saved import load_saved, save
from kotree_cli.report_files import ReportFiles
from kotree_cli.text import tabulated
from specs import InputError, Table, read_table
from specs.errors import printable
from specs.tables.dates import YEAR_2001

log = logging.getLogger(__name__)

OPTIONS = (
    *("target", "features", "estimate", "steps", "window", "daily", "method", "epochs", "seed"),
    *("time", "time_unit", "where", "unit", "test_share"),
)

Document = dict[str, Any]


def train(*, kind: str, data: Path, out: Path, as_json: bool, **options: Any) -> None:
    trained = _train(kind, _table(data, options), options)
    save(trained.model.save, out)
    _show(_summary(trained) | {"model": str(out)}, as_json)


def evaluate(
    *,
    kind: str,
    data: Path,
    as_json: bool,
    model: Path | None = None,
    predictions: Path | None = None,
    report: ReportFiles | None = None,
    **options: Any,
) -> None:
    table = _table(data, options)
    share = options.get("test_share", series.TEST_SHARE)
    if not share:
        raise InputError("--test-share 0 leaves no rows to test on")
    if model:
        trained = series.baselines_for(_load(model, kind, table, options), table, share)
    else:
        trained = _train(kind, table, options)
    tests = {
        m: series.score_on_test(fit, trained.series, share) for m, fit in trained.models.items()
    }
    chosen = tests[trained.model.card.method]
    first, last = trained.model.card.settings["trained_on"]
    warnings = _giveaways(trained)
    if seen := int(((first <= chosen.times) & (chosen.times <= last)).sum()):
        warnings.append(f"{seen} test rows are from times that the model was trained on")
        log.warning(warnings[-1])
    if predictions:
        write_test_rows(predictions, chosen.actual.tolist(), chosen.predicted.tolist())
    summary = _with_tests(_summary(trained), tests)
    _show(summary, as_json)
    if report:
        from kotree_cli.reports.evaluations.series import series_page

        report.write(series_page(data.name, summary, chosen, warnings))


def predict(
    *, kind: str, data: Path, as_json: bool, model: Path | None = None, **options: Any
) -> None:
    table = _table(data, options)
    if model:
        forecaster = _load(model, kind, table, options)
    else:
        forecaster = _train(kind, table, {"test_share": 0} | options).model
    identity = _identity(forecaster)
    rows = list(zip(*(values.tolist() for values in forecaster.outlook(table)), strict=True))
    if as_json:
        steps = [dict(zip(("time", "mean", "low", "high"), row, strict=True)) for row in rows]
        text.print_json(identity | {"forecast": steps})
        return
    print(printable(f"{_heading(identity)}, by {identity['method']}:"))
    shown = [(_moment(time), *values) for time, *values in rows]
    print(tabulated(("time", "expected", "90% from", "to"), shown))


def _table(data: Path, options: Document) -> Table:
    named = (options.get(option) for option in ("time", "target"))
    return read_table(data, expect=list(filter(None, named)))


def _train(kind: str, table: Table, options: Document) -> Trained:
    if options.get("estimate") and "steps" in options:
        raise InputError("--estimate is of the present, so it takes no --steps")
    options = options | {"target": options.get("target") or usual_target(kind, table)}
    bar = text.progress_bar()
    lines = {}

    def progress(network: str, epoch: int, error: float) -> None:
        if network not in lines:
            lines[network] = bar.add_task(network, total=options.get("epochs", series.EPOCHS))
        description = f"{network}: validation error {error:.1%} of ridge's"
        bar.update(lines[network], completed=epoch, description=description)
        if bar.console.is_terminal:
            bar.start()
        elif epoch % 5 == 1:
            log.info("epoch %d, %s", epoch, description)

    try:
        trained = series.train(table, kind=kind, progress=progress, **options)
    finally:
        if bar.live.is_started:
            bar.stop()
    for warning in _giveaways(trained):
        log.warning(warning)
    return trained


def _giveaways(trained: Trained) -> list[str]:
    return [
        f"'{name}' is the target in another unit, so this estimate proves nothing"
        for name in trained.copies_of_target()
    ]


def _load(path: Path, kind: str, table: Table, options: Document) -> WindowModel:
    """Flags may repeat what the model was trained with, or say where this table differs."""
    model = load_saved(path, kind, WindowModel)

    def spelled(value: Any) -> Any:
        if isinstance(value, list):
            return {spelled(name) for name in value} - {spelled(model.task.target)}
        return table.find(value) or value if isinstance(value, str) else value

    for name, value in (asdict(model.task) | {"method": model.card.method}).items():
        if name != "where" and spelled(options.get(name, value)) != spelled(value):
            raise InputError(f"{path} was trained with another {flags.spelled(name)}: {value}")
    if time := options.get("time"):
        table.text(time)
    return model.for_table(time=time, where=options.get("where"))


def _identity(model: WindowModel) -> Document:
    card = model.card
    return {
        "kind": card.kind,
        "method": card.method,
        "target": card.target,
        "unit": card.units.get(card.target),
        "inputs": card.inputs,
        "estimate": model.task.estimate,
        "steps": model.task.leads[-1],
        "step_seconds": model.step,
        "window": model.window,
    }


def _summary(trained: Trained) -> Document:
    telemetry, split = trained.series.telemetry, trained.split
    return _identity(trained.model) | {
        "rows": {
            "fit": split.validation,
            "validation": split.test - split.validation,
            "test": len(telemetry) - split.test,
            "repeated": len(telemetry.table) - len(telemetry),
        },
        "gaps": int((~telemetry.follows()[1:]).sum()),
        "counts_milliseconds": telemetry.counts_milliseconds,
        "methods": {m: {"validation": fit.card.validation} for m, fit in trained.models.items()},
    }


def _with_tests(summary: Document, tests: Mapping[str, Tested]) -> Document:
    methods, chosen = summary["methods"], tests[summary["method"]]
    for method, test in tests.items():
        methods[method]["test"] = asdict(test.score) | {
            "coverage": test.coverage,
            "rmse_by_step": test.rmse_by_step.tolist(),
        }
    if summary["estimate"] and (metered := chosen.persistence):
        methods = {"persistence": {"test": asdict(metered)}} | methods
    linear = tests["linear"].score.rmse
    return summary | {
        "methods": methods,
        "test": methods[summary["method"]]["test"] | {"rows": len(chosen.actual)},
        "gain_over_linear": 1 - chosen.score.rmse / linear if linear else math.nan,
    }


def _show(summary: Document, as_json: bool) -> None:
    if as_json:
        text.print_json(summary)
        return
    rows = summary["rows"]
    inputs = f"{text.counted(summary['window'], 'row')} of {', '.join(summary['inputs'])}"
    print(printable(f"{_heading(summary)}, from {inputs}."))
    print(
        f"{rows['fit']:,} rows to fit, {rows['validation']:,} to validate and {rows['test']:,} to "
        f"test, one every {text.duration(summary['step_seconds'])}, "
        f"with {text.counted(summary['gaps'], 'gap')}."
    )
    if rows["repeated"]:
        print(f"Rows that repeat a time, and were averaged: {rows['repeated']:,}.")
    if summary["counts_milliseconds"]:
        print("The times were read as milliseconds. If they are seconds, give --time-unit s.")
    print(_scores(summary))
    if "test" in summary:
        gain = _percent(summary["gain_over_linear"])
        print(f"Its gain over the linear model, on {summary['test']['rows']:,} test rows: {gain}.")
        if summary["estimate"]:
            print("Persistence is the meter's last reading, which an estimate does not have.")
    if "model" in summary:
        print(printable(f"Saved in {summary['model']}."))


def _scores(summary: Document) -> str:
    header = ("method", "validation RMSE", "test RMSE", "relative error", "in the 90% interval")
    shown = len(header) if "test" in summary else 2
    rows = []
    for method, scores in summary["methods"].items():
        test = scores.get("test", {})
        errors = (part.get("rmse", "-") for part in (scores.get("validation", {}), test))
        shares = (_percent(test.get(name, math.nan)) for name in ("relative_error", "coverage"))
        rows.append((method, *errors, *shares)[:shown])
    return f"{tabulated(header[:shown], rows)}\nThe model is {summary['method']}."


def _heading(identity: Document) -> str:
    unit = f" ({identity['unit']})" if identity["unit"] else ""
    when = "now" if identity["estimate"] else f"{text.counted(identity['steps'], 'step')} ahead"
    return f"{identity['target']}{unit}, {when}"


def _percent(share: float) -> str:
    return f"{share:.1%}" if math.isfinite(share) else "-"


def _moment(seconds: float) -> str:
    if not YEAR_2001 < seconds < 100 * YEAR_2001:
        return f"{seconds:.12g} s"
    return datetime.fromtimestamp(seconds, UTC).isoformat(" ").replace("+00:00", " UTC")
