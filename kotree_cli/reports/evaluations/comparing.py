"""What the evaluations' pages share."""

from collections.abc import Mapping

import numpy as np

from kotree_cli.pages import Axis, Chart, Figure, Series, bars, plot
from kotree_cli.reports.axes import suits_logs
from kotree_cli.reports.quantities import Cell
from specs.arrays import Floats

_MOST_POINTS = 1000
_BLUE, _GREY = 0, 7


def in_percent(share: float | None) -> Cell:
    return Cell(share, ".1%")


def ours_among(scores: Mapping[str, float], ours: str, axis: Axis) -> Chart:
    colours = [_BLUE if name == ours else _GREY for name in scores]
    return bars(list(scores), list(scores.values()), axis, colours=colours)


def against_actual(
    name: str, title: str, quantity: str, actual: Floats, predicted: Floats
) -> Figure:
    """Of many rows, those at even ranks of the error, so that the worst is never left out."""
    ranks = np.linspace(len(actual) - 1, 0, min(len(actual), _MOST_POINTS)).round().astype(np.int64)
    shown = np.argsort(np.abs(predicted - actual))[ranks]
    ends = [actual.min(), actual.max()]
    series = [
        Series("test rows", actual[shown], predicted[shown], "points"),
        Series("exact", ends, ends, "dashed"),
    ]
    logs = suits_logs([actual, predicted])
    x, y = (
        Axis(f"{kind} {quantity}", "log" if logs else "linear") for kind in ("actual", "predicted")
    )
    caption = ""
    if len(shown) < len(actual):
        caption = f"{len(shown):,} of the {len(actual):,} test rows, from the nearest to the worst."
    return Figure(name, title, plot(series, x, y), caption)
