"""Core counts as a `Kind` of forecast."""

import math
from collections.abc import Sequence
from dataclasses import asdict, fields
from itertools import islice
from typing import Any

import numpy as np

from assessment.forecast.cores import fbca, training
from assessment.forecast.cores.examples import Examples, Reading
from assessment.forecast.cores.model import advise, restore, try_out
from assessment.forecast.cores.reader import read_examples
from assessment.forecast.cores.scores import score
from assessment.forecast.cores.training import Comparison, Options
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
from specs import InputError, read_table
from specs.arrays import Floats
from specs.errors import quoted

__all__ = ["evaluate", "predict", "restore", "train"]

_TITLE = "Predictions of the best core count"
_PAPER_ACCURACY = 0.9411  # on its authors' runs of the Phold simulation, split at random
_MOST_RANKED, _MOST_CLASSES = 30, 24
_QUESTIONS = {"random": "How good on known programs?", "by program": "How good on new programs?"}
_MEASURES = {
    "time_lost": Measure("Time lost", ".1%"),
    "core_hours": Measure("Core-hours", ".1%"),
    "near_best": Measure("Near best", ".1%"),
    "accuracy": Measure("Accuracy", ".1%", higher_is_better=True),
    "relative_error": Measure("Relative error", ".1%"),
    "rmse": Measure("RMSE (cores)", ".2f"),
}
_DEFINITIONS = {
    "time_lost": "the mean of how much longer a run takes than its shortest",
    "core_hours": "those spent, as a share of those of always asking for the most cores",
    "near_best": "the share of runs within the tolerance of their shortest",
    "accuracy": "the share of predicted counts that equal the best count",
    "relative_error": "the mean of |predicted - best| / best",
}


def train(given: Arguments) -> Evaluation:
    reading, options = _read(given.options)
    examples = read_examples(read_table(given.data), reading)
    model = training.train(examples, options)
    card, members = model.card, model.card.settings["members"]
    parts: list[Part] = [_scores(examples, {card.method: card.validation}, card.method)]
    parts.append(
        f"{_takes(card.method, card.inputs, examples.names)} It is fitted to all the rows."
    )
    if examples.program in card.inputs:
        parts.append(f"For other programs, leave {examples.program} out of --features.")
    document = {"method": card.method, "selected": card.inputs, "members": members}
    document["validation"] = card.validation
    return _found(examples, document, {"How good on 30% held out?": parts}, model=model)


def evaluate(given: Arguments) -> Evaluation:
    reading, options = _read(given.options)
    if given.model:
        examples, predicted = try_out(given.model, read_table(given.data), reading)
        method, scores = given.model.card.method, asdict(score(examples, predicted))
        parts: list[Part] = [_scores(examples, {method: scores}, method)]
        parts.append(_counts("counts", examples.labels, predicted))
        sections = {"How good is the saved model, which may have seen these runs?": parts}
        columns = csv_columns(examples.labels, predicted, int)
        return _found(examples, {"method": method, **scores}, sections, columns=columns)
    examples = read_examples(read_table(given.data), reading)
    comparisons, skipped = training.compare(examples, options)
    first, ranking = comparisons[0], list(islice(fbca.ranking(examples), _MOST_RANKED))
    document = {"method": first.method, **asdict(first.scores[first.method])}
    document |= {"selected": first.selected, "paper_accuracy": _PAPER_ACCURACY, "ranking": ranking}
    document |= {"comparisons": list(map(_document, comparisons)), "skipped": skipped}
    sections = {_QUESTIONS[c.split]: _split(examples, c) for c in comparisons}
    sections[_QUESTIONS["random"]] += skipped
    sections["What is in the paper's ensemble?"] = _ensembles(comparisons, ranking)
    return _found(
        examples, document, sections, columns=csv_columns(first.actual, first.predicted, int)
    )


def predict(given: Arguments) -> Evaluation:
    """Gives a core count to each row or, if the rows are probe runs, to each configuration."""
    columns, predicted, warnings = advise(given.model, read_table(given.data))
    card, counts = given.model.card, list(map(int, predicted))
    document = {"target": card.target, "unit": card.units.get(card.target), "predicted": counts}
    document["columns"] = columns
    return Evaluation(document, warnings=warnings, columns={**columns, "predicted": counts})


def _read(given: dict[str, Any]) -> tuple[Reading, Options]:
    reading = dict(given)
    options = Options(**{f.name: reading.pop(f.name) for f in fields(Options) if f.name in given})
    for name, read in (("probes", _probes), ("tolerance", _tolerance)):
        if name in given:
            reading[name] = read(given[name])
    return Reading(**reading), options


def _probes(words: Sequence[str]) -> list[int]:
    words = [] if list(words) == ["none"] else words
    for word in words:
        if not word.isdecimal() or len(word) > 7:
            raise InputError(f"--probes takes counts such as 1,2,4, or none, not {quoted(word)}")
    return list(map(int, words))


def _tolerance(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share < 1:
        raise InputError(f"--tolerance takes a share below 1, as 5% or 0.05, not {quoted(text)}")
    return share


def _found(
    examples: Examples, document: dict[str, Any], sections: dict[str, list[Part]], **more: Any
) -> Evaluation:
    reading, best = examples.reading, f"in {examples.target}"
    if reading.tolerance is not None:
        measure = reading.time or reading.speedup
        best = f"the fewest within {100 * reading.tolerance:g}% of the best {measure}"
    notes = [f"Configurations: {len(examples):,}. The best count is {best}."]
    notes += [f"Inputs: {', '.join(examples.names)}.", *left_out(examples.left_out)]
    described = {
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
    return Evaluation(described | document, _TITLE, notes, sections, examples.warnings, **more)


def _document(comparison: Comparison) -> dict[str, Any]:
    document = asdict(comparison)
    del document["actual"], document["predicted"]
    return document | {"test_configurations": len(comparison.actual)}


def _scores(examples: Examples, rows: dict[str, Any], ours: str, split: str = "") -> Scores:
    """A table of answers has no times, and so none of the first three measures."""
    measures = dict(list(_MEASURES.items())[0 if examples.curves else 3 :])
    defined = (f"{measures[key].label}: {_DEFINITIONS[key]}." for key in list(measures)[:-1])
    drawn = {"time_lost": f"time-lost-{split}", "accuracy": f"accuracy-{split}"} if split else {}
    return Scores("", "Model", rows, measures, drawn, ours, " ".join(defined))


def _split(examples: Examples, test: Comparison) -> list[Part]:
    rows = {name: asdict(scores) for name, scores in test.scores.items()}
    return [
        _scores(examples, rows, test.method, test.split),
        f"Configurations tested: {len(test.actual):,}.",
        _counts(f"counts-{test.split}", test.actual, test.predicted),
    ]


def _counts(name: str, actual: Floats, predicted: Floats) -> Predictions:
    shown = Predictions(name, "Predicted against best", "count (cores)", actual, predicted)
    counts, places = np.unique([actual, predicted], return_inverse=True)
    if len(counts) > _MOST_CLASSES:
        return shown
    (rows, columns), classes = places.reshape(2, -1), [f"{count:.0f}" for count in counts]
    return shown._replace(actual=rows, predicted=columns, classes=classes)


def _takes(method: str, selected: Sequence[str], offered: Sequence[str]) -> str:
    return f"The {method} takes {len(selected)} of {len(offered)} inputs: {', '.join(selected)}."


def _ensembles(comparisons: Sequence[Comparison], ranking: Sequence[str]) -> list[Part]:
    parts: list[Part] = [f"The paper has an accuracy of {_PAPER_ACCURACY:.0%}, on its own runs."]
    parts.append(f"FBCA ranks the inputs by relevance less redundancy: {', '.join(ranking)}.")
    for c in comparisons:
        rows = {name: {"weight": weight} for name, weight in c.members.items()}
        caption = f"{_takes('ensemble', c.selected, c.offered)} Its best member: {c.best_member}."
        measures = {"weight": Measure("Share of the vote", ".0%")}
        drawn = {"weight": f"members-{c.split}"}
        parts.append(Scores(f"Split: {c.split}", "Member", rows, measures, drawn, caption=caption))
    return parts
