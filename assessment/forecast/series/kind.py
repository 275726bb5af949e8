"""Power and CPU load as `Kind`s of forecast."""

import math
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from assessment.forecast.evaluation import (
    Course,
    Evaluation,
    Lines,
    Measure,
    Part,
    Scores,
    csv_columns,
)
from assessment.forecast.kinds import Arguments
from assessment.forecast.series import training
from assessment.forecast.series.model import WindowModel, restore
from assessment.forecast.series.scores import score_on_test
from assessment.forecast.series.task import TEST_SHARE
from assessment.forecast.series.training import Trained
from assessment.telemetry.reader import usual_target
from specs import InputError, Table, read_table
from specs.tables.dates import YEAR_2001
from specs.units import titled

__all__ = ["evaluate", "predict", "restore", "train"]

_MEASURES = {
    "rmse": Measure("Test RMSE"),
    "validation": Measure("Validation RMSE"),
    "mae": Measure("Mean error"),
    "relative_error": Measure("Relative error", ".1%"),
    "coverage": Measure("In the 90% interval", ".1%"),
}


def train(given: Arguments) -> Evaluation:
    table, options = _read(given)
    trained = _train(given, table, options)
    rows = {m: {"validation": fit.card.validation["rmse"]} for m, fit in trained.models.items()}
    measures = {"validation": _MEASURES["validation"]}
    scores = Scores("", "Method", rows, measures, ours=trained.model.card.method)
    return _found(trained, {}, [scores], [], model=trained.model)


def evaluate(given: Arguments) -> Evaluation:
    table, options = _read(given)
    if not (share := options.get("test_share", TEST_SHARE)):
        raise InputError("--test-share 0 leaves no rows to test on")
    if given.model:
        trained = training.baselines_for(_saved(given.model, table, options), table, share)
    else:
        trained = _train(given, table, options)
    model, ours = trained.model, trained.model.card.method
    tests = {m: score_on_test(fit, trained.series, share) for m, fit in trained.models.items()}
    methods: dict[str, dict[str, Any]] = {
        method: {
            "validation": trained.models[method].card.validation,
            "test": asdict(test.score)
            | {"coverage": test.coverage, "rmse_by_step": test.rmse_by_step.tolist()},
        }
        for method, test in tests.items()
    }
    chosen, linear = tests[ours], tests["linear"].score.rmse
    rows = {
        m: own["test"] | {"validation": own["validation"]["rmse"]} for m, own in methods.items()
    }
    parts: list[Part] = [Scores("", "Method", rows, _MEASURES, {"rmse": "methods"}, ours)]
    if model.task.estimate and (metered := chosen.persistence):
        methods = {"persistence": {"test": asdict(metered)}} | methods
        parts.append(f"Repeating a meter's last reading would have an RMSE of {metered.rmse:.4g}.")
    if model.task.steps > 1:
        by_step = {m: (model.task.leads, rows[m]["rmse_by_step"]) for m in (ours, *rows)}
        ahead = Measure("Steps ahead", ",.0f")
        parts.append(Lines("error-by-step", "Error by step", ahead, _MEASURES["rmse"], by_step))
    parts.append(Course(_quantity(model), model.step, *chosen[:5]))
    first, last = model.card.settings["trained_on"]
    seen = int(((first <= chosen.times) & (chosen.times <= last)).sum())
    warnings = [f"{seen} test rows are from times that the model was trained on"] * bool(seen)
    document = {
        "methods": methods,
        "test": methods[ours]["test"] | {"rows": len(chosen.actual)},
        "gain_over_linear": 1 - chosen.score.rmse / linear if linear else math.nan,
    }
    columns = csv_columns(chosen.actual, chosen.predicted)
    return _found(trained, document, parts, warnings, columns=columns)


def predict(given: Arguments) -> Evaluation:
    table, options = _read(given)
    if given.model:
        model, warnings = _saved(given.model, table, options), []
    else:
        trained = _train(given, table, {"test_share": 0} | options)
        model, warnings = trained.model, trained.giveaways()
    outlook = zip(*(values.tolist() for values in model.outlook(table)), strict=True)
    steps = [dict(zip(("time", "mean", "low", "high"), row, strict=True)) for row in outlook]
    labels = {"mean": "Expected", "low": "90% from", "high": "To"}
    measures = {key: Measure(label, ".6g") for key, label in labels.items()}
    rows = Scores("", "Time", {_moment(step["time"]): step for step in steps}, measures)
    document, sections = (
        _identity(model) | {"forecast": steps},
        {f"By {model.card.method}:": [rows]},
    )
    return Evaluation(document, _title(model), [], sections, warnings)


def _read(given: Arguments) -> tuple[Table, dict[str, Any]]:
    options = dict(given.options)
    if pairs := options.get("where"):
        if wrong := [pair for pair in pairs if "=" not in pair]:
            raise InputError(f"--where takes COLUMN=VALUE, not '{wrong[0]}'")
        options["where"] = {n.strip(): v.strip() for n, v in (pair.split("=", 1) for pair in pairs)}
    named = [options[name] for name in ("time", "target") if options.get(name)]
    return read_table(given.data, expect=named), options


def _train(given: Arguments, table: Table, options: dict[str, Any]) -> Trained:
    if options.get("estimate") and "steps" in options:
        raise InputError("--estimate is of the present, so it takes no --steps")
    options = options | {"target": options.get("target") or usual_target(given.kind, table)}
    return training.train(table, kind=given.kind, progress=given.progress, **options)


def _saved(model: WindowModel, table: Table, options: dict[str, Any]) -> WindowModel:
    """Flags may repeat what the model was trained with, or say where this table differs."""

    def spelled(value: Any) -> Any:
        if isinstance(value, list):
            return {spelled(name) for name in value} - {spelled(model.task.target)}
        return table.find(value) or value if isinstance(value, str) else value

    for name, value in (asdict(model.task) | {"method": model.card.method}).items():
        if name != "where" and spelled(options.get(name, value)) != spelled(value):
            raise InputError(f"the model was trained with another --{name}: {value}")
    if time := options.get("time"):
        table.text(time)
    return model.for_table(time=time, where=options.get("where"))


def _identity(model: WindowModel) -> dict[str, Any]:
    card, task = model.card, model.task
    named = {"kind": card.kind, "method": card.method, "target": card.target}
    columns = {"unit": card.units.get(card.target), "inputs": card.inputs}
    times = {"steps": task.leads[-1], "step_seconds": model.step, "window": model.window}
    return {**named, **columns, "estimate": task.estimate, **times}


def _found(
    trained: Trained, document: dict[str, Any], parts: list[Part], warnings: list[str], **more: Any
) -> Evaluation:
    model, telemetry, split = trained.model, trained.series.telemetry, trained.split
    rows = {"fit": split.validation, "validation": split.test - split.validation}
    rows |= {"test": len(telemetry) - split.test, "repeated": len(telemetry.table) - len(telemetry)}
    gaps = int((~telemetry.follows()[1:]).sum())
    notes = [
        f"From {', '.join(model.card.inputs)}, over a window of {model.window}. In order of time, "
        f"{rows['fit']:,} rows to fit, {rows['validation']:,} to validate and {rows['test']:,} to "
        f"test, one every {model.step:g} s. Gaps: {gaps:,}."
    ]
    if rows["repeated"]:
        notes.append(f"Rows that repeat a time, and were averaged: {rows['repeated']:,}.")
    if telemetry.counts_milliseconds:
        notes.append(
            "The times were read as milliseconds. If they are seconds, give --time-unit s."
        )
    if shares := model.predictor.shares:
        parts.append(f"The blend is {', '.join(f'{s:.0%} {m}' for m, s in shares.items() if s)}.")
    methods = {m: {"validation": fit.card.validation} for m, fit in trained.models.items()}
    described = _identity(model) | {"rows": rows, "gaps": gaps, "methods": methods}
    described["counts_milliseconds"] = telemetry.counts_milliseconds
    sections, warnings = {"Does it beat the baselines?": parts}, trained.giveaways() + warnings
    return Evaluation(described | document, _title(model), notes, sections, warnings, **more)


def _title(model: WindowModel) -> str:
    steps = model.task.steps
    when = "now" if model.task.estimate else f"{steps} step{'s' * (steps > 1)} ahead"
    return f"{_quantity(model)}, {when}"


def _quantity(model: WindowModel) -> str:
    return titled(model.card.target, model.card.units.get(model.card.target))


def _moment(seconds: float) -> str:
    if not YEAR_2001 < seconds < 100 * YEAR_2001:
        return f"{seconds:.12g} s"
    return datetime.fromtimestamp(seconds, UTC).isoformat(" ").replace("+00:00", " UTC")
