"""`kotree forecast train|evaluate|predict energy`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from assessment.forecast import energy
from assessment.forecast.energy import Comparison, EnergyModel, Evaluation, Runs, Score, Studies
from assessment.telemetry.columns import read_inputs
from kotree_cli.commands.forecast.per_job import show_predicted, warn, write_test_rows
from kotree_cli.commands.forecast.saved import load_saved, save
from kotree_cli.report_files import ReportFiles
from kotree_cli.text import counted, print_json, tabulated
from specs import InputError, Table, read_table
from specs.errors import printable

_ERRORS = ("R2", "RMSE", "median error")
_STUDIES = {
    "test_share": "share of runs tested",
    "trees": "trees",
    "variables_per_split": "variables tried at a split",
    "variables_kept": "inputs kept",
    "without": "input removed",
}


def train(
    *,
    data: Path,
    out: Path,
    target: str | None = None,
    features: Sequence[str] | None = None,
    before: Sequence[str] | None = None,
    after: Sequence[str] | None = None,
    seed: int = 1,
    as_json: bool = False,
) -> None:
    """Fits a model to all the runs in `data`, and saves it as `out`.

    `target` defaults to the one column named for energy, and `features` to all the others.
    `before` names the columns known before a run, or `after` those known only afterwards. With
    either, the model takes only the former, and so can steer jobs.
    """
    trained = energy.train(
        read_table(data), target=target, features=features, before=before, after=after, seed=seed
    )
    save(trained.model.save, out)
    runs, card = trained.runs, trained.model.card
    warn(runs.warnings)
    if as_json:
        print_json(
            _runs_document(runs)
            | {"model": str(out), "method": card.method, "units": card.units}
            | {"validation": card.validation, "importances": trained.importances}
            | {"candidates": {name: asdict(score) for name, score in trained.candidates.items()}}
        )
        return
    candidates = [(name, *_errors(score)) for name, score in trained.candidates.items()]
    held_out = (card.method, *_errors(energy.Score(**card.validation)))
    print(_runs_text(runs))
    print("\nIn cross-validation:", tabulated(("method", *_ERRORS), candidates), sep="\n")
    print("\nOn a quarter held out:", tabulated(("chosen", *_ERRORS), [held_out]), sep="\n")
    print(f"\n{_importances_text({'share': trained.importances})}\n")
    if runs.after:
        print("A model can steer jobs only without what is known afterwards: see --after.")
    print(printable(f"Saved {out}, fitted to all the runs."))


def evaluate(
    *,
    data: Path,
    target: str | None = None,
    features: Sequence[str] | None = None,
    before: Sequence[str] | None = None,
    after: Sequence[str] | None = None,
    size: str | None = None,
    studies: bool = False,
    model: Path | None = None,
    predictions: Path | None = None,
    report: ReportFiles | None = None,
    seed: int = 1,
    as_json: bool = False,
) -> None:
    """Scores our model and the paper's plain forest on several splits of `data`.

    The columns are named as for `train`, and `size` is that of the problem size. `studies` adds
    the paper's studies of test share, trees and variables. `predictions` gets the test rows of
    the random split, as CSV. A saved `model` is scored instead on all the runs.
    """
    table = read_table(data)
    if model:
        if features or before or after or size or studies:
            raise InputError("a saved model has its inputs: with --model, only --target is named")
        _evaluate_saved(model, table, target, predictions, report, as_json)
        return
    result = energy.evaluate(
        table, target=target, features=features, before=before, after=after, size=size, seed=seed
    )
    warn(result.runs.warnings)
    if predictions:
        write_test_rows(
            predictions, result.default.actual.tolist(), result.default.predicted.tolist()
        )
    studied = energy.study(result.runs, seed) if studies else None
    if report:
        from kotree_cli.reports.evaluations.energy import energy_page

        report.write(energy_page(data.name, result, studied))
    if as_json:
        print_json(
            _runs_document(result.runs)
            | {"method": result.default.method, **asdict(result.default.score)}
            | {"size": result.size, "skipped": result.skipped}
            | {"comparisons": list(map(_comparison_document, result.comparisons))}
            | {"studies": asdict(studied) if studied else None}
        )
        return
    print(_runs_text(result.runs), _evaluation_text(result), sep="\n\n")
    if studied:
        print(f"\n{_studies_text(studied)}")


def predict(*, data: Path, model: Path, out: Path | None = None, as_json: bool = False) -> None:
    """Gives each row of `data` the value of the saved `model`.

    The rows go to `out`, or else to standard output, as CSV: the model's inputs and `predicted`.
    """
    loaded, table = load_saved(model, "energy", EnergyModel), read_table(data)
    predicted = loaded.predict(read_inputs(table, loaded.card.inputs, loaded.levels)).tolist()
    columns = {name: table.plain_text(name) for name in loaded.card.inputs}
    show_predicted(loaded.card, columns, predicted, out=out, as_json=as_json)


def _evaluate_saved(
    path: Path,
    table: Table,
    target: str | None,
    predictions: Path | None,
    report: ReportFiles | None,
    as_json: bool,
) -> None:
    model = load_saved(path, "energy", EnergyModel)
    target, method = target or model.card.target, model.card.method
    actual, predicted = energy.try_out(model, table, target)
    if predictions:
        write_test_rows(predictions, actual.tolist(), predicted.tolist())
    if report:
        from kotree_cli.reports.evaluations.energy import saved_energy_page

        report.write(saved_energy_page(Path(table.source).name, target, method, actual, predicted))
    result = energy.score(actual, predicted)
    if as_json:
        document = {"kind": "energy", "target": target, "runs": len(actual), "method": method}
        print_json(document | asdict(result))
        return
    print(printable(f"{target}, on {counted(len(actual), 'run')}:"))
    print(tabulated(("saved model", *_ERRORS), [(method, *_errors(result))]))


def _runs_document(runs: Runs) -> dict[str, Any]:
    return {
        "kind": "energy",
        "target": runs.target,
        "runs": len(runs),
        "inputs": runs.names,
        "text_inputs": list(runs.levels),
        "known_before": runs.before,
        "left_out": runs.left_out,
        "warnings": runs.warnings,
    }


def _comparison_document(comparison: Comparison) -> dict[str, Any]:
    document = asdict(comparison)
    del document["actual"], document["predicted"]
    return document | {"test_runs": len(comparison.actual)}


def _runs_text(runs: Runs) -> str:
    lines = [f"{runs.target}, from {counted(len(runs), 'run')}."]
    for label, names in (("Known before a run", runs.before), ("Known only after", runs.after)):
        if names:
            shown = (f"{name} (text)" if name in runs.levels else name for name in names)
            lines.append(f"{label}: {', '.join(shown)}.")
    lines += [f"Left out {name}: {reason}." for name, reason in runs.left_out.items()]
    return "\n".join(map(printable, lines))


def _errors(score: Score) -> tuple[str, float, str]:
    return _shown(score.r2, ".4f"), score.rmse, _shown(score.median_relative_error, ".1%")


def _shown(value: float, style: str) -> str:
    """A test of one run has no R2."""
    return format(value, style) if math.isfinite(value) else "-"


def _evaluation_text(result: Evaluation) -> str:
    header = ("split", "inputs", *_ERRORS, "plain forest's R2", "method")
    rows = [
        (c.split, c.inputs, *_errors(c.score), _shown(c.plain.r2, ".4f"), c.method)
        for c in result.comparisons
    ]
    shares = {c.inputs: c.importances for c in result.comparisons if c.split == "random"}
    notes = [printable(f"Problem sizes are those of {result.size}.")] if result.size else []
    return "\n".join(
        [tabulated(header, rows), *notes, *result.skipped, "", _importances_text(shares)]
    )


def _importances_text(columns: Mapping[str, Mapping[str, float]]) -> str:
    rows = [
        (name, *(f"{shares[name]:.1%}" if name in shares else "" for shares in columns.values()))
        for name in next(iter(columns.values()))
    ]
    return f"Importance, by the error that shuffling adds:\n{tabulated(('input', *columns), rows)}"


def _studies_text(studies: Studies) -> str:
    tables = [
        tabulated((label, *_ERRORS), [(key, *_errors(score)) for key, score in scores.items()])
        for name, label in _STUDIES.items()
        if (scores := getattr(studies, name))
    ]
    return "The plain forest on all inputs:\n" + "\n\n".join(tables)
