"""How well waits in a queue were forecast."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from assessment.forecast.wait.evaluation import DEFAULT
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
    heat_map,
    plot,
)
from kotree_cli.reports.evaluations.comparing import in_percent, ours_among
from kotree_cli.reports.quantities import Cell
from kotree_cli.text import counted, duration

Summary = Mapping[str, Any]  # what the command prints as JSON


def wait_page(source: str, summary: Summary, warnings: list[str]) -> Page:
    rows, test = summary["rows"], summary["test"]
    subtitle = f"A saved model, tested on the newest {rows['test']:,} jobs of {source}."
    if summary["method"] in summary["methods"]:
        subtitle = (
            f"In order of time, {rows['fit']:,} jobs of {source} to fit, {rows['validation']:,} to "
            f"validate and {rows['test']:,} to test."
        )
    facts = [
        ("Model", summary["method"], "the default"),
        ("Balanced accuracy", f"{test['balanced_accuracy']:.1%}", "each class weighs the same"),
        ("Plain accuracy", f"{test['accuracy']:.1%}", f"of {counted(test['rows'], 'test job')}"),
        ("Expected wait off by", duration(test["mean_absolute_error"]), "on average"),
    ]
    top: list[Block] = [Text(_verdict(summary), lead=True), *map(Notice, warnings), Facts(facts)]
    sections = [_methods(summary), _confusion(summary), _reliability(summary)]
    return Page("Forecasts of queue waits", subtitle, sections, top)


def _tested(summary: Summary, score: str) -> dict[str, float]:
    return {method: parts["test"][score] for method, parts in summary["methods"].items()}


def _verdict(summary: Summary) -> str:
    balanced, errors = (_tested(summary, s) for s in ("balanced_accuracy", "mean_absolute_error"))
    text = (
        f"The model puts a job's wait in the right one of five classes with a balanced accuracy "
        f"of {balanced[DEFAULT]:.1%}, against {balanced['last']:.1%} for repeating the user's last "
        f"wait and {balanced['constant']:.1%} for a constant guess."
    )
    best = max(balanced, key=balanced.__getitem__)
    if balanced[best] > balanced[DEFAULT]:
        text += f" The method {best} did better, with {balanced[best]:.1%}."
    guess = min(("constant", "last"), key=errors.__getitem__)
    if errors[guess] < errors[DEFAULT]:
        text += (
            f" Its expected wait is further off than that of the guess {guess}: "
            f"{duration(errors[DEFAULT])} against {duration(errors[guess])}."
        )
    return text


def _methods(summary: Summary) -> Section:
    columns = ["Method", "Balanced, in validation", "Balanced accuracy", "Plain accuracy"]
    columns += ["Calibration error", "Expected wait off by (minutes)"]
    shares = ("balanced_accuracy", "accuracy", "calibration_error")
    rows = [
        (
            method,
            in_percent(parts.get("validation", {}).get("balanced_accuracy")),
            *(in_percent(parts["test"][name]) for name in shares),
            Cell(parts["test"]["mean_absolute_error"] / 60, ",.1f"),
        )
        for method, parts in summary["methods"].items()
    ]
    caption = (
        "Two guesses learn nothing: constant names the commonest class, and last repeats the "
        f"user's last wait. The default is {summary['method']}, fitted to the validation jobs too."
    )
    accuracy = Axis("balanced accuracy on the test jobs", format="%")
    chart = ours_among(_tested(summary, "balanced_accuracy"), DEFAULT, accuracy)
    blocks: list[Block] = [
        Table(columns, rows, caption=caption),
        Figure("methods", "Accuracy by method", chart, "Higher is better. The model is blue."),
    ]
    return Section("Does it beat a guess?", blocks)


def _confusion(summary: Summary) -> Section:
    counts, classes = np.array(summary["confusion"]), summary["classes"]
    totals = counts.sum(axis=1)
    shares = counts / np.where(totals > 0, totals, np.nan)[:, None]
    chart = heat_map(
        shares,
        [["" if np.isnan(share) else f"{share:.0%}" for share in row] for row in shares],
        Axis("actual wait", labels=classes),
        Axis("forecast wait", labels=classes),
        Axis("share of the row's jobs", domain=(0, 1), format="%"),
    )
    figures = [
        Figure("confusion", "Confusion matrix", chart, "The diagonal is right."),
        Figure("classes", "Actual waits", bars(classes, totals, Axis("test jobs", whole=True))),
    ]
    return Section("Which waits does it confuse?", [Gallery(figures)])


def _reliability(summary: Summary) -> Section:
    stated, found, shares = (
        [tenth[part] for tenth in summary["reliability"]] for part in ("stated", "found", "share")
    )
    x, y = (
        Axis(title, domain=(0, 1), format="%")
        for title in ("stated probability", "how often it came true")
    )
    series = [
        Series("the model", stated, found, "points"),
        Series("exact", [0, 1], [0, 1], "dashed"),
    ]
    use = bars([f"about {p:.0%}" for p in stated], shares, Axis("share of all stated", format="%"))
    figures = [
        Figure("reliability", "Reliability", plot(series, x, y), "A point for each tenth in use."),
        Figure("probabilities", "Probabilities that it stated", use, "It states five for a job."),
    ]
    lead = (
        f"A stated probability is {100 * summary['test']['calibration_error']:.1f} percentage "
        "points from how often it came true, on average."
    )
    return Section("Can its probabilities be trusted?", [Text(lead, lead=True), Gallery(figures)])
