"""How well power or CPU load was forecast."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from assessment.forecast.series import Tested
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
    plot,
    trace,
)
from kotree_cli.reports.evaluations.comparing import in_percent, ours_among
from kotree_cli.reports.quantities import Cell, long_time_unit, percent, with_unit
from kotree_cli.text import counted, duration, titled
from specs.tables.dates import YEAR_2001

Summary = Mapping[str, Any]  # what the command prints as JSON

_MOST_POINTS, _CLOSE_UP = 800, 120


def series_page(source: str, summary: Summary, tested: Tested, warnings: list[str]) -> Page:
    rows, test, unit = summary["rows"], summary["test"], summary["unit"]
    subtitle = (
        f"From {counted(summary['window'], 'row')} of {', '.join(summary['inputs'])} in {source}. "
        f"In order of time, {rows['fit']:,} rows to fit, {rows['validation']:,} to validate and "
        f"{rows['test']:,} to test, one every {duration(summary['step_seconds'])}."
    )
    facts = [
        ("Model", summary["method"], _horizon(summary)),
        ("RMSE", with_unit(test["rmse"], unit), f"on {counted(test['rows'], 'test row')}"),
        ("Mean error", with_unit(test["mae"], unit), "ignoring its sign"),
        ("In the 90% interval", f"{test['coverage']:.1%}", "of what happened"),
    ]
    top: list[Block] = [Text(_verdict(summary), lead=True), *map(Notice, warnings), Facts(facts)]
    title = f"{'Estimates' if summary['estimate'] else 'Forecasts'} of {summary['target']}"
    return Page(title, subtitle, [_methods(summary), _course(summary, tested)], top)


def _horizon(summary: Summary) -> str:
    ahead = duration(summary["steps"] * summary["step_seconds"])
    return "at the present" if summary["estimate"] else f"{ahead} ahead"


def _test_errors(summary: Summary) -> dict[str, float]:
    return {method: scores["test"]["rmse"] for method, scores in summary["methods"].items()}


def _verdict(summary: Summary) -> str:
    errors, ours = _test_errors(summary), summary["method"]
    text = (
        f"Looking {_horizon(summary)}, {ours} misses the test rows' {summary['target']} by "
        f"{with_unit(errors[ours], summary['unit'])} (RMSE)"
    )
    comparisons = [
        f"{_against(errors[ours], errors[baseline])} {words}"
        for baseline, words in (
            ("persistence", "repeating the last reading"),
            ("linear", "the linear model"),
        )
        if baseline in errors and baseline != ours
    ]
    text += f", which is {' and '.join(comparisons)}." if comparisons else "."
    best = min(errors, key=errors.__getitem__)
    return text + f" The least error there is that of {best}." * (errors[best] < errors[ours])


def _against(error: float, other: float) -> str:
    if np.isclose(error, other, rtol=1e-9):
        return "the same as"
    share = f"{percent(abs(error / other - 1))} " if other else ""
    return f"{share}{'better' if error < other else 'worse'} than"


def _methods(summary: Summary) -> Section:
    unit = summary["unit"] or summary["target"]
    columns = ["Method", f"Validation RMSE ({unit})", f"Test RMSE ({unit})"]
    columns += [f"Mean error ({unit})", "Relative error", "In the interval"]
    rows = [
        (
            method,
            Cell(scores.get("validation", {}).get("rmse")),
            *(Cell(scores["test"][name]) for name in ("rmse", "mae")),
            *(in_percent(scores["test"].get(name)) for name in ("relative_error", "coverage")),
        )
        for method, scores in summary["methods"].items()
    ]
    caption = "Persistence repeats the last reading"
    caption += ", which an estimate does not have." if summary["estimate"] else "."
    axis = Axis(f"test RMSE ({unit})")
    chart = ours_among(_test_errors(summary), summary["method"], axis)
    figures = [Figure("methods", "Error by method", chart, "Lower is better. The model is blue.")]
    if summary["steps"] > 1:
        figures.append(_by_step(summary, axis))
    blocks: list[Block] = [Table(columns, rows, caption=caption), Gallery(figures)]
    return Section("Does it beat the baselines?", blocks)


def _by_step(summary: Summary, errors: Axis) -> Figure:
    ours, steps = summary["method"], range(1, summary["steps"] + 1)
    methods = sorted(summary["methods"], key=lambda method: method != ours)
    series = [
        Series(
            m,
            steps,
            summary["methods"][m]["test"]["rmse_by_step"],
            "line" if m == ours else "dashed",
        )
        for m in methods
    ]
    x = Axis(f"steps ahead ({duration(summary['step_seconds'])} each)", whole=True)
    return Figure("error-by-step", "Error by step", plot(series, x, errors, height=200))


def _course(summary: Summary, tested: Tested) -> Section:
    count = len(tested.times)
    stride = -(-count // _MOST_POINTS)
    thinned = f"One of every {stride:,} of the {count:,} test rows is drawn. " * (stride > 1)
    caption = f"{thinned}Each value is drawn at the time that it was for."
    blocks = [
        _stretch("forecast", "The test rows", caption, summary, tested, slice(0, count, stride))
    ]
    if count > _CLOSE_UP:
        worst = int(np.abs(tested.predicted - tested.actual).argmax())
        start = int(np.clip(worst - _CLOSE_UP // 2, 0, count - _CLOSE_UP))
        rows, caption = slice(start, start + _CLOSE_UP, 1), f"All {_CLOSE_UP} rows there."
        blocks.append(
            _stretch("worst-miss", "Around the worst miss", caption, summary, tested, rows)
        )
    return Section("What did it say, and what happened?", blocks)


def _stretch(
    name: str, title: str, caption: str, summary: Summary, tested: Tested, rows: slice
) -> Figure:
    times, clock, length = tested.times[rows], Axis("time (UTC)", "time"), 1
    if not YEAR_2001 < times[0] < 100 * YEAR_2001:
        unit, length = long_time_unit(tested.times[-1] - tested.times[0])
        times = times / length
        clock = Axis(f"time ({unit})", domain=(times[0], times[-1]))
    band = tested.low[rows], tested.high[rows]
    series = [
        Series(f"{summary['method']}, 90% interval", times, tested.predicted[rows], "line", *band),
        Series("measured", times, tested.actual[rows]),
    ]
    y = Axis(titled(summary["target"], summary["unit"]))
    step = rows.step * summary["step_seconds"] / length
    return Figure(name, title, trace(series, clock, y, step=step), caption)
