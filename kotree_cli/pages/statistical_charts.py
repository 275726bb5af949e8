"""Heat maps, histograms and box plots. As in `charts`, labels travel as data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kotree_cli.pages.charts import EVERY_DIGIT, Axis, compact, row_names
from kotree_cli.pages.choices import Chart
from kotree_cli.pages.theme import COLOURS, INK_ON_FILL, PAPER_ON_FILL

_ROW_PITCH, _LEAST_ROW_PITCH, _LETTER_WIDTH = 26, 14, 6
_MOST_HEIGHT = 380
_PALE = "#f7f7f7"
_DARK = 0.8  # of the way along a colour scale, where white text reads better than black


def heat_map(
    values: ArrayLike,
    texts: Sequence[Sequence[str]],
    rows: Axis,
    columns: Axis,
    colour: Axis,
) -> Chart:
    """A grid of coloured cells, labelled by `rows` and `columns`.

    A `colour` domain that starts below 0 gets two hues. Each cell shows its text if there is room,
    and a cell with no value is grey.
    """
    low, high = colour.domain or (0, 1)
    cells = [
        {"row": row, "column": column, "value": value, "text": texts[row][column]}
        for row, own in enumerate(np.asarray(values, dtype=np.float64))
        for column, value in enumerate(compact(own, 3))
    ]
    hues = [COLOURS[3], _PALE, COLOURS[0]] if low < 0 else [_PALE, COLOURS[0]]
    scale = {
        "domain": np.linspace(low, high, len(hues)).tolist(),
        "range": hues,
        "interpolate": "rgb",
    }
    legend = {"title": colour.title, "gradientLength": 180, "gradientThickness": 10}
    fill = {"field": "value", "type": "quantitative", "scale": scale}
    # From `room`, since `width` changes after the labels have been given their space.
    margin = _LETTER_WIDTH * max(map(len, row_names(rows.labels))) + 30
    cell_width = f"(room - {margin}) / {len(columns.labels)}"
    longest_text = max(len(text) for own in texts for text in own)
    is_slanted = f"{cell_width} < {_LETTER_WIDTH * max(map(len, columns.labels)) + 4}"
    x = _names("column", "columns", columns.title)
    x["axis"]["labelAngle"] = {"expr": f"{is_slanted} ? -60 : 0"}
    x["axis"]["labelAlign"] = {"expr": f"{is_slanted} ? 'right' : 'center'"}
    is_dark = {"test": f"abs(datum.value) > {_DARK * high}", "value": PAPER_ON_FILL}
    text_opacity = {"expr": f"{cell_width} >= {_LETTER_WIDTH * longest_text} ? 1 : 0"}
    tips = [{"field": name, "title": name} for name in ("down", "across", "text")]
    return {
        "height": int(np.clip(_MOST_HEIGHT / len(rows.labels), _LEAST_ROW_PITCH, _ROW_PITCH))
        * len(rows.labels),
        "params": _params(rows=rows.labels, columns=columns.labels),
        "data": {"values": cells},
        "transform": [
            {"calculate": "rows[datum.row]", "as": "down"},
            {"calculate": "columns[datum.column]", "as": "across"},
        ],
        "encoding": {"x": x, "y": _names("row", "rows", rows.title), "tooltip": tips},
        "layer": [
            {
                "mark": {"type": "rect", "stroke": "white"},
                "encoding": {"fill": fill | {"legend": legend | {"format": colour.format or "~g"}}},
            },
            {
                "mark": {"type": "text", "fontSize": 11, "opacity": text_opacity},
                "encoding": {
                    "text": {"field": "text"},
                    "color": {"condition": is_dark, "value": INK_ON_FILL},
                },
            },
        ],
    }


def histogram(edges: ArrayLike, counts: Sequence[int], x: Axis, y: Axis, *, height: int) -> Chart:
    ends = compact(edges)
    bins = [
        {"from": ends[place], "to": ends[place + 1], "count": count}
        for place, count in enumerate(counts)
    ]
    return {
        "height": height,
        "data": {"values": bins},
        "mark": {"type": "rect", "stroke": "white", "strokeWidth": 0.5},
        "encoding": {
            "x": x.encoding("from", ""),
            "x2": {"field": "to"},
            "y": replace(y, zero=True).encoding("count", ""),
            "y2": {"datum": 0},
            "tooltip": [{"field": name, "format": EVERY_DIGIT} for name in ("from", "to", "count")],
        },
    }


def boxes(labels: Sequence[str], spreads: Sequence[Sequence[float]], axis: Axis) -> Chart:
    """Box plots. Each spread is a whisker's end, three quartiles, the other end, and the mean."""
    parts = ("low", "p25", "median", "p75", "high", "mean")
    rows = [
        {"row": row, **dict(zip(parts, compact(spread), strict=True))}
        for row, spread in enumerate(spreads)
    ]

    def layer(mark: Chart, start: str, end: str | None = None) -> Chart:
        ends = {"x": axis.encoding(start, "")} | ({"x2": {"field": end}} if end else {})
        return {"mark": mark, "encoding": ends}

    tips = [{"field": part, "format": EVERY_DIGIT} for part in parts]
    return {
        "height": _ROW_PITCH * len(labels),
        "params": _params(names=labels),
        "data": {"values": rows},
        "encoding": {"y": _names("row", "names"), "tooltip": tips},
        "layer": [
            layer({"type": "rule", "color": "black"}, "low", "high"),
            layer({"type": "bar", "color": COLOURS[5], "size": 14}, "p25", "p75"),
            layer({"type": "tick", "color": INK_ON_FILL, "size": 14, "thickness": 2}, "median"),
            layer(
                {
                    "type": "point",
                    "shape": "diamond",
                    "color": COLOURS[3],
                    "filled": True,
                    "opacity": 1,
                    "size": 60,
                },
                "mean",
            ),
        ],
    }


def _names(field: str, param: str, title: str = "") -> Chart:
    axis = {"labelExpr": f"{param}[datum.value]", "labelOverlap": False}
    axis |= {"ticks": False, "domain": False, "labelPadding": 6}
    return {"field": field, "type": "ordinal", "title": title or None, "axis": axis}


def _params(**labels: Sequence[str]) -> list[dict[str, Any]]:
    return [{"name": name, "value": row_names(own)} for name, own in labels.items()]
