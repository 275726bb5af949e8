"""How well the best core counts were predicted."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from assessment.forecast.cores import PAPER_ACCURACY, Comparison, Evaluation, Examples, Score
from kotree_cli.pages import (
    Axis,
    Block,
    Facts,
    Figure,
    Gallery,
    Notice,
    Page,
    Section,
    Table,
    Text,
    bars,
    heat_map,
)
from kotree_cli.reports.evaluations.comparing import against_actual, in_percent, ours_among
from kotree_cli.reports.quantities import Cell
from kotree_cli.text import counted
from specs.arrays import Floats

_TITLE, _OURS = "Predictions of the best core count", "ensemble"
_MOST_COUNTS = 24
_SPLITS = {"random": "Random split", "by program": "Split by program"}
_QUESTIONS = {"random": "How good on known programs?", "by program": "How good on new programs?"}


def cores_page(source: str, result: Evaluation, ranking: Sequence[str]) -> Page:
    comparisons = result.comparisons
    top: list[Block] = [Text(_verdict(c), lead=True) for c in comparisons]
    top += map(Notice, [*result.examples.warnings, *result.skipped])
    facts = [
        (
            f"Accuracy, {c.split}",
            f"{c.scores[_OURS].accuracy:.1%}",
            f"of {counted(len(c.actual), 'configuration')}",
        )
        for c in comparisons
    ]
    facts.append(
        ("The paper's accuracy", f"{PAPER_ACCURACY:.1%}", "on a random split of other runs")
    )
    sections = [*map(_split, comparisons), _members(comparisons), _inputs(result, ranking)]
    return Page(_TITLE, _subtitle(source, result.examples), sections, [*top, Facts(facts)])


def saved_cores_page(source: str, examples: Examples, score: Score, predicted: Floats) -> Page:
    blocks: list[Block] = [
        _scores({"saved model": score}),
        _counts("counts", examples.labels, predicted),
    ]
    lead = Text(f"The saved model {_record(score)}.", lead=True)
    subtitle = f"{_subtitle(source, examples)} The model may have been trained on them."
    top: list[Block] = [lead, *map(Notice, examples.warnings)]
    return Page(_TITLE, subtitle, [Section("How close is it?", blocks)], top)


def _subtitle(source: str, examples: Examples) -> str:
    tolerance = examples.reading.tolerance
    best = f"in {examples.target}"
    if tolerance is not None:
        best = f"the fewest cores within {100 * tolerance:g}% of the shortest run"
    return f"{counted(len(examples), 'configuration')} in {source}. The best count is {best}."


def _record(score: Score) -> str:
    text = f"names the best count for {score.accuracy:.1%} of configurations"
    if math.isnan(score.time_lost):
        return text
    return f"{text}, and its runs take {score.time_lost:.1%} longer than the shortest"


def _verdict(comparison: Comparison) -> str:
    scores = comparison.scores
    where = "On a random split" if comparison.split == "random" else "On programs it has not seen"
    rival = max((name for name in scores if name != _OURS), key=lambda name: scores[name].accuracy)
    ours, theirs = scores[_OURS].accuracy, scores[rival].accuracy
    outcome = "beats it" if theirs > ours else "equals it" if theirs == ours else "comes next"
    text = f"{where}, the ensemble {_record(scores[_OURS])}."
    return f"{text} In accuracy, '{rival}' {outcome}, with {theirs:.1%}."


def _scores(scores: Mapping[str, Score]) -> Table:
    shares = {"accuracy": "Accuracy", "relative_error": "Relative error"}
    caption = "Accuracy is the share of counts that are exactly right."
    if not math.isnan(next(iter(scores.values())).time_lost):
        shares |= {"time_lost": "Time lost", "near_best": "Near the best"}
        caption += (
            " Time lost is how much longer a run takes than its shortest, on average. "
            "A run is near the best within the tolerance."
        )
    rows: list[list[str | float]] = [
        [model, *(in_percent(getattr(score, name)) for name in shares), Cell(score.rmse, ".2f")]
        for model, score in scores.items()
    ]
    return Table(("Model", *shares.values(), "RMSE (cores)"), rows, caption=caption)


def _split(comparison: Comparison) -> Section:
    split = comparison.split
    accuracies = {model: score.accuracy for model, score in comparison.scores.items()}
    chart = ours_among(accuracies, _OURS, Axis("share of counts exactly right", format="%"))
    figures = [
        Figure(f"accuracy-{split}", "Accuracy by model", chart),
        _counts(f"counts-{split}", comparison.actual, comparison.predicted),
    ]
    return Section(_QUESTIONS[split], [_scores(comparison.scores), Gallery(figures)])


def _counts(name: str, actual: Floats, predicted: Floats) -> Figure:
    title = "Predicted against best"
    counts, places = np.unique([*actual, *predicted], return_inverse=True)
    if len(counts) > _MOST_COUNTS:
        return against_actual(name, title, "best count (cores)", actual, predicted)
    cells = np.zeros((len(counts), len(counts)), dtype=np.int64)
    np.add.at(cells, (places[: len(actual)], places[len(actual) :]), 1)
    labels = [f"{count:.0f}" for count in counts]
    chart = heat_map(
        cells,
        [[f"{cell:,}" if cell else "" for cell in row] for row in cells],
        Axis("best count (cores)", labels=labels),
        Axis("predicted count (cores)", labels=labels),
        Axis("configurations", domain=(0, int(cells.max())), format=",d"),
    )
    return Figure(name, title, chart, "The diagonal is right.")


def _members(comparisons: Sequence[Comparison]) -> Section:
    figures = [
        Figure(
            f"members-{c.split}",
            _SPLITS[c.split],
            bars(list(c.members), list(c.members.values()), Axis("share of the vote", format="%")),
            f"The best member in cross-validation: {c.best_member}.",
        )
        for c in comparisons
    ]
    return Section("Who is in the ensemble?", [Gallery(figures)])


def _inputs(result: Evaluation, ranking: Sequence[str]) -> Section:
    comparisons = result.comparisons
    ranks = {name: rank for rank, name in enumerate(ranking, start=1)}
    names = dict.fromkeys([*ranking, *(name for c in comparisons for name in c.selected)])
    rows = [(ranks.get(name), name, *(_fate(name, c) for c in comparisons)) for name in names]
    caption = (
        f"{len(ranking)} of {counted(len(result.examples.names), 'input')}, ranked by relevance "
        "less redundancy, over all the configurations. An input that repeats another has no rank. "
        "Each split ranks its own training rows, and keeps what helps in cross-validation."
    )
    columns = ["Rank", "Input", *(_SPLITS[c.split] for c in comparisons)]
    return Section("Which inputs matter?", [Table(columns, rows, "FBCA's ranking", caption)])


def _fate(name: str, comparison: Comparison) -> str:
    if name not in comparison.offered:
        return "not offered"
    return "kept" if name in comparison.selected else "dropped"
