"""Energy as a `Kind` of forecast."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from assessment.forecast.energy import model as models
from assessment.forecast.energy.evaluation import Comparison, compare, find_size, study
from assessment.forecast.energy.model import restore
from assessment.forecast.energy.regressor import score
from assessment.forecast.energy.runs import Runs, read_runs
from assessment.forecast.evaluation import (
    Evaluation,
    Measure,
    Part,
    Predictions,
    Scores,
    csv_columns,
    left_out,
)
from assessment.forecast.kinds import Arguments
from assessment.telemetry.columns import read_inputs, read_numbers
from assessment.telemetry.quantities import units_in
from specs import InputError, read_table
from specs.units import titled

__all__ = ["evaluate", "predict", "restore", "train"]

_MEDIAN = "median_relative_error"
_MEDIAN_ERROR = {_MEDIAN: Measure("Median error", ".1%")}
_MEASURES = {"r2": Measure("R²", ".4f", True), "rmse": Measure("RMSE"), **_MEDIAN_ERROR}
_STUDIES = {  # each with its heading, and the name of its figure
    "test_share": ("Share of runs tested", "study-test-share"),
    "trees": ("Trees", "study-trees"),
    "variables_per_split": ("Variables tried at a split", "study-variables"),
    "variables_kept": ("Most important inputs kept", "study-inputs-kept"),
    "without": ("Input removed", "study-without"),
}


def train(given: Arguments) -> Evaluation:
    options = dict(given.options)
    seed = options.pop("seed", 1)
    runs = read_runs(read_table(given.data), **options)
    runs = runs.only(runs.before) if _is_to_steer(options) else runs
    model, tried, importances = models.train(runs, seed)
    card, candidates = model.card, {name: asdict(scores) for name, scores in tried.items()}
    held_out = {card.method: card.validation}
    parts: list[Part] = [
        Scores("On a quarter held out", "Method", held_out, _MEASURES, ours=card.method),
        Scores("In cross-validation", "Method", candidates, _MEASURES),
        "The model is fitted to all the runs.",
    ]
    if runs.after:
        parts.append("A model can steer jobs only without what is known afterwards: see --after.")
    sections = {"How close is it?": parts}
    sections["Which inputs matter?"] = [_importances(importances)]
    document = {"method": card.method, "units": card.units, "validation": card.validation}
    document |= {"importances": importances, "candidates": candidates}
    return _found(runs, document, sections, model=model)


def evaluate(given: Arguments) -> Evaluation:
    if given.model:
        return _evaluate_saved(given)
    options, table = dict(given.options), read_table(given.data)
    seed, size, wants_studies = (options.pop(name, None) for name in ("seed", "size", "studies"))
    runs, seed = read_runs(table, **options), 1 if seed is None else seed
    size = find_size(table, runs, size)
    comparisons, skipped = compare(runs, size, seed)
    random = [c for c in comparisons if c.split == "random"]
    default = random[-1 if _is_to_steer(options) else 0]  # on the inputs that `train` would take
    rivals = {default.method: asdict(default.score), "plain forest": asdict(default.plain)}
    title = f"On a random half of the runs; inputs: {default.inputs}"
    sections: dict[str, list[Part]] = {
        "How close is it?": [Scores(title, "Model", rivals, _MEASURES, ours=default.method)],
        "Does it hold on unseen runs?": [*_splits(comparisons, size), *skipped],
        "Which inputs matter?": [_importances(c.importances, c.inputs) for c in random],
    }
    quantity = titled(runs.target, units_in(table, [runs.target]).get(runs.target))
    sections["How close is it?"] += [
        Predictions(f"predicted-{c.split}", f"Split: {c.split}", quantity, c.actual, c.predicted)
        for c in comparisons
        if c.inputs == default.inputs
    ]
    if studies := asdict(study(runs, seed)) if wants_studies else None:
        sections["What does the plain forest need, on all inputs and a random split?"] = [
            Scores("", heading, studies[name], _MEDIAN_ERROR | _MEASURES, {_MEDIAN: figure})
            for name, (heading, figure) in _STUDIES.items()
            if studies[name]
        ]
    document = {"method": default.method, **asdict(default.score), "size": size, "studies": studies}
    document |= {"skipped": skipped, "comparisons": list(map(_document, comparisons))}
    return _found(runs, document, sections, columns=csv_columns(default.actual, default.predicted))


def predict(given: Arguments) -> Evaluation:
    model, card, table = given.model, given.model.card, read_table(given.data)
    predicted = model.predict(read_inputs(table, card.inputs, model.levels, card.units)).tolist()
    columns = {name: table.plain_text(name) for name in card.inputs} | {"predicted": predicted}
    document = {"target": card.target, "unit": card.units.get(card.target), "predicted": predicted}
    return Evaluation(document, columns=columns)


def _evaluate_saved(given: Arguments) -> Evaluation:
    if given.options.keys() - {"target", "seed"}:
        raise InputError("a saved model has its inputs: with --model, only --target is named")
    model, card, table = given.model, given.model.card, read_table(given.data)
    target = given.options.get("target", card.target)
    table = table.where(~np.isnan(read_numbers(table, target)))
    if not len(table):
        raise InputError(f"{table.source} gives {target} for no run")
    actual = read_numbers(table, target, card.units.get(card.target, ""))
    predicted = model.predict(read_inputs(table, card.inputs, model.levels, card.units))
    scores, quantity = asdict(score(actual, predicted)), titled(target, card.units.get(card.target))
    parts: list[Part] = [
        Scores("", "Saved model", {card.method: scores}, _MEASURES, ours=card.method),
        Predictions("predicted", "Predicted against actual", quantity, actual, predicted),
    ]
    return Evaluation(
        {"kind": "energy", "target": target, "runs": len(actual), "method": card.method} | scores,
        f"Predictions of {target}",
        [f"Runs: {len(actual):,}. The model may have been trained on them."],
        {"How close is it?": parts},
        columns=csv_columns(actual, predicted),
    )


def _is_to_steer(options: Mapping[str, Any]) -> bool:
    """Whether the model is to take only what is known before a run."""
    return "before" in options or "after" in options


def _found(
    runs: Runs, document: dict[str, Any], sections: Mapping[str, Sequence[Part]], **more: Any
) -> Evaluation:
    notes = [f"From {len(runs):,} runs."]
    for label, names in (("Known before a run", runs.before), ("Known only after", runs.after)):
        shown = (f"{name} (text)" if name in runs.levels else name for name in names)
        notes += [f"{label}: {', '.join(shown)}."] * bool(names)
    described = {"kind": "energy", "target": runs.target, "runs": len(runs), "inputs": runs.names}
    described |= {"text_inputs": list(runs.levels), "known_before": runs.before}
    described |= {"left_out": runs.left_out, "warnings": runs.warnings}
    title, notes = f"Predictions of {runs.target}", notes + left_out(runs.left_out)
    return Evaluation(described | document, title, notes, sections, runs.warnings, **more)


def _document(comparison: Comparison) -> dict[str, Any]:
    document = asdict(comparison)
    del document["actual"], document["predicted"]
    return document | {"test_runs": len(comparison.actual)}


def _splits(comparisons: Sequence[Comparison], size: str | None) -> list[Part]:
    measures = _MEDIAN_ERROR | _MEASURES | {"plain": Measure("Plain forest's R²", ".4f")}
    measures |= {"test_runs": Measure("Test runs", ",.0f"), "method": Measure("Method")}
    text = "A random split flatters a model, since a test run's repeats may be fitted."
    parts: list[Part] = [text + f" Problem sizes are those of {size}." * bool(size)]
    for inputs in dict.fromkeys(c.inputs for c in comparisons):
        own = (c for c in comparisons if c.inputs == inputs)
        rows = {c.split: _document(c) | asdict(c.score) | {"plain": c.plain.r2} for c in own}
        drawn = {_MEDIAN: f"splits-{inputs}"}
        parts.append(Scores(f"Inputs: {inputs}", "Split", rows, measures, drawn))
    return parts


def _importances(shares: Mapping[str, float], inputs: str = "") -> Scores:
    rows = {name: {"share": share} for name, share in shares.items()}
    measures = {"share": Measure("Share of the error that shuffling adds", ".1%")}
    drawn = {"share": f"importance-{inputs}"}
    return Scores(inputs and f"Inputs: {inputs}", "Input", rows, measures, drawn)
