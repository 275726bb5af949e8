"""How well the energy of runs was predicted."""

from collections.abc import Iterator, Mapping
from typing import Any

from assessment.forecast.energy import Comparison, Evaluation, Score, Studies, score
from assessment.telemetry.units import unit_of
from kotree_cli.pages import (
    Axis,
    Block,
    Facts,
    Figure,
    Gallery,
    Notice,
    Page,
    Section,
    Series,
    Table,
    Text,
    bars,
    grouped_bars,
    plot,
)
from kotree_cli.reports.evaluations.comparing import against_actual, in_percent
from kotree_cli.reports.quantities import Cell, with_unit
from kotree_cli.text import counted, titled
from specs.arrays import Floats

_MOST_INPUTS = 20
_MEDIAN_ERROR = Axis("median error (share of actual)", zero=True, format="%")
_INPUTS = {"all": "all inputs", "before the run": "what is known before the run"}


def energy_page(source: str, result: Evaluation, studies: Studies | None) -> Page:
    runs = result.runs
    sections = [_splits(result), _predictions(result), _importances(result)]
    if studies:
        sections.append(_studies(studies))
    top: list[Block] = [Text(_verdict(result), lead=True), *map(Notice, runs.warnings)]
    top.append(_facts(runs.target, result.default.method, result.default.score))
    subtitle = f"{counted(len(runs), 'run')} in {source}, with {counted(len(runs.names), 'input')}."
    return Page(f"Predictions of {runs.target}", subtitle, sections, top)


def saved_energy_page(
    source: str, target: str, method: str, actual: Floats, predicted: Floats
) -> Page:
    found = score(actual, predicted)
    lead = f"The saved model predicts {target} with {_errors(found)}."
    quantity = titled(target, unit_of(target))
    figure = against_actual("predicted", "Predicted against actual", quantity, actual, predicted)
    return Page(
        f"Predictions of {target}",
        f"{counted(len(actual), 'run')} in {source}, which the model may have been trained on.",
        [Section("How close is it?", [figure])],
        [Text(lead, lead=True), _facts(target, method, found)],
    )


def _errors(found: Score) -> str:
    return f"a median error of {found.median_relative_error:.1%} and an R² of {found.r2:.4f}"


def _verdict(result: Evaluation) -> str:
    default = result.default
    alike = [c for c in result.comparisons if c.inputs == default.inputs]
    text = (
        f"From {_INPUTS[default.inputs]}, the model predicts {result.runs.target} on a random half "
        f"of the runs with {_errors(default.score)}."
    )
    hardest = min(alike, key=lambda c: c.score.r2)
    if hardest is not default:
        text += f" On the split '{hardest.split}', its R² falls to {hardest.score.r2:.4f}."
    wins = sum(c.score.r2 > c.plain.r2 for c in result.comparisons)
    tests = counted(len(result.comparisons), "test")
    return f"{text} It beats a plain forest's R² in {wins} of {tests}."


def _facts(target: str, method: str, found: Score) -> Facts:
    return Facts(
        [
            ("Model", method),
            ("R²", f"{found.r2:.4f}"),
            ("Median error", f"{found.median_relative_error:.1%}"),
            ("RMSE", with_unit(found.rmse, unit_of(target))),
        ]
    )


def _by_inputs(result: Evaluation) -> Iterator[tuple[str, list[Comparison]]]:
    for inputs in dict.fromkeys(c.inputs for c in result.comparisons):
        yield inputs, [c for c in result.comparisons if c.inputs == inputs]


def _splits(result: Evaluation) -> Section:
    target = result.runs.target
    columns = ["Split", "Inputs", "Test runs", "R²", "Plain forest's R²"]
    columns += [titled("RMSE", unit_of(target)), "Median error", "Model"]
    rows = [
        (
            *(c.split, c.inputs, len(c.actual), Cell(c.score.r2, ".4f"), Cell(c.plain.r2, ".4f")),
            *(Cell(c.score.rmse), in_percent(c.score.median_relative_error), c.method),
        )
        for c in result.comparisons
    ]
    notes = [
        "A random split flatters a model, since repeats and neighbours of a test run are fitted."
    ]
    notes += [f"Problem sizes are those of {result.size}."] * bool(result.size) + result.skipped
    figures = []
    for inputs, own in _by_inputs(result):
        errors = {
            "the model": [c.score.median_relative_error for c in own],
            "plain forest": [c.plain.median_relative_error for c in own],
        }
        chart = grouped_bars([c.split for c in own], errors, _MEDIAN_ERROR)
        figures.append(Figure(f"splits-{inputs}", f"From {_INPUTS[inputs]}", chart))
    blocks: list[Block] = [Table(columns, rows, caption=" ".join(notes)), Gallery(figures)]
    return Section("Does it hold on unseen runs?", blocks)


def _predictions(result: Evaluation) -> Section:
    quantity = titled(result.runs.target, unit_of(result.runs.target))
    figures = [
        against_actual(f"predicted-{c.split}", f"Split: {c.split}", quantity, c.actual, c.predicted)
        for c in result.comparisons
        if c.inputs == result.default.inputs
    ]
    text = f"Predicted against actual, from {_INPUTS[result.default.inputs]}."
    return Section("How close is it?", [Text(text), Gallery(figures)])


def _importances(result: Evaluation) -> Section:
    figures = []
    for inputs, (random, *_) in _by_inputs(result):
        shares = random.importances
        names = list(shares)[:_MOST_INPUTS]
        axis = Axis("share of the error that shuffling adds", format="%")
        caption = f"The first {len(names)} of {len(shares)}." * (len(names) < len(shares))
        chart = bars(names, [shares[name] for name in names], axis)
        figures.append(Figure(f"importance-{inputs}", f"Among {_INPUTS[inputs]}", chart, caption))
    left_out = [Text(f"Left out {name}: {why}.") for name, why in result.runs.left_out.items()]
    return Section("Which inputs matter?", [Gallery(figures), *left_out])


def _studies(studies: Studies) -> Section:
    figures = [
        _study(
            "test-share",
            "The test share",
            studies.test_share,
            Axis("share of runs tested", format="%"),
        ),
        _study("trees", "The forest's size", studies.trees, Axis("trees", whole=True)),
        _study(
            "variables",
            "Each split's choice",
            studies.variables_per_split,
            Axis("variables tried at a split", whole=True),
        ),
        _study(
            "inputs-kept",
            "Fewer inputs",
            studies.variables_kept,
            Axis("most important inputs kept", whole=True),
        ),
    ]
    if without := studies.without:
        errors = [found.median_relative_error for found in without.values()]
        chart = bars(list(without), errors, _MEDIAN_ERROR)
        figures.append(Figure("study-without", "Without one input", chart))
    text = "Each study varies one thing, for the plain forest on all inputs and a random split."
    return Section("What does a forest need?", [Text(text), Gallery(figures, columns=3)])


def _study(name: str, title: str, scores: Mapping[Any, Score], x: Axis) -> Figure:
    errors = [found.median_relative_error for found in scores.values()]
    chart = plot([Series("", list(scores), errors)], x, _MEDIAN_ERROR, height=180)
    return Figure(f"study-{name}", title, chart)
