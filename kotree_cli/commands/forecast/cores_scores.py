"""What `kotree forecast train|evaluate cores` prints, as text and as JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from assessment.forecast.cores import Comparison, Examples, Score
from kotree_cli.text import counted, tabulated
from specs.errors import printable

_DEFINITIONS = {
    "accuracy": "the share of predicted counts that equal the best count",
    "relative_error": "the mean of |predicted - best| / best",
    "time_lost": "the mean of how much longer a run takes than its shortest",
    "near_best": "the share of runs within the tolerance of their shortest",
}


def examples_document(examples: Examples) -> dict[str, Any]:
    reading = examples.reading
    return {
        "kind": "cores",
        "target": examples.target,
        "configurations": len(examples),
        "inputs": examples.names,
        "text_inputs": list(examples.levels),
        "program": examples.program,
        "measure": reading.time or reading.speedup,
        "tolerance": reading.tolerance,
        "probes": reading.probes or [],
        "left_out": examples.left_out,
        "warnings": examples.warnings,
        "definitions": _DEFINITIONS,
    }


def comparison_document(comparison: Comparison) -> dict[str, Any]:
    document = asdict(comparison)
    del document["actual"], document["predicted"]
    return document | {"test_configurations": len(comparison.actual)}


def examples_text(examples: Examples) -> str:
    reading, count = examples.reading, counted(len(examples), "configuration")
    label = f"is in {examples.target}"
    if reading.tolerance is not None:
        measure = f"time in {reading.time}" if reading.time else f"speed-up in {reading.speedup}"
        label = f"is the fewest within {100 * reading.tolerance:g}% of the best {measure}"
    lines = [f"{count}. The best count {label}.", f"Inputs: {', '.join(examples.names)}."]
    reasons = examples.left_out
    for reason in dict.fromkeys(reasons.values()):
        lines.append(f"Left out {', '.join(n for n in reasons if reasons[n] == reason)}: {reason}.")
    return "\n".join(map(printable, lines))


def choices_text(
    offered: Sequence[str], selected: Sequence[str], members: Mapping[str, float]
) -> str:
    kept = f"{len(selected)} of {counted(len(offered), 'input')}: {', '.join(selected)}"
    weights = "; ".join(f"{name} ({weight:.0%})" for name, weight in members.items())
    return f"The ensemble takes {printable(kept)}.\nIts members: {weights}."


def comparison_text(comparison: Comparison) -> str:
    split = "Random split" if comparison.split == "random" else "Split by program"
    return "\n".join(
        [
            f"{split}, tested on {counted(len(comparison.actual), 'configuration')}:",
            scores_text(comparison.scores),
            choices_text(comparison.offered, comparison.selected, comparison.members),
            f"The best member in cross-validation: {comparison.best_member}.",
        ]
    )


def scores_text(scores: Mapping[str, Score]) -> str:
    first = asdict(next(iter(scores.values())))
    shown = [name for name in _DEFINITIONS if not math.isnan(first[name])]
    rows = [
        (model, *(f"{getattr(score, name):.1%}" for name in shown), f"{score.rmse:.2f}")
        for model, score in scores.items()
    ]
    return tabulated(("model", *(name.replace("_", " ") for name in shown), "RMSE"), rows)


def definitions_text(examples: Examples) -> str:
    shown = list(_DEFINITIONS)[: None if examples.curves else 2]
    return "\n".join(f"{n.replace('_', ' ').capitalize()} is {_DEFINITIONS[n]}." for n in shown)
