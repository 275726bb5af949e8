"""Charts that are made of `plot`'s."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from kotree_cli.pages.charts import Axis, Series, plot
from kotree_cli.pages.choices import Chart

_PANEL_WIDTH, _PANELS_ACROSS = 240, 4


def trace(
    series: Sequence[Series], x: Axis, y: Axis, *, step: float | None = None, height: int = 240
) -> Chart:
    """Thin lines through many points. They break wherever a `step` along x is missing."""
    chart = plot(series, x, y, height=height)
    for layer in chart["layer"]:
        if layer["mark"]["type"] == "line":
            # A round end shows a point that has a gap on both sides.
            layer["mark"] |= {"strokeWidth": 1.2, "strokeCap": "round", "strokeJoin": "round"}
        if step and layer["mark"]["type"] in ("line", "area"):
            rows = layer["data"]["values"]
            breaks = [
                {"x": (before["x"] + after["x"]) / 2, "y": None, "low": None}
                for before, after in pairwise(rows)
                if after["x"] - before["x"] > 1.5 * step * x.unit
            ]
            layer["data"] = {"values": rows + breaks}
    return chart


def sheet(panels: Mapping[str, Chart]) -> Chart:
    """Plots of the same series, under their titles. For a file only: it fits no page's width."""
    return {
        "autosize": "pad",
        "columns": _PANELS_ACROSS,
        "params": next(iter(panels.values()))["params"],
        "concat": [
            {"title": title, "width": _PANEL_WIDTH, "height": one["height"], "layer": one["layer"]}
            for title, one in panels.items()
        ],
    }
