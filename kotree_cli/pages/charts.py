"""The common kinds of chart. Labels travel as data, and are looked up by their position."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from kotree_cli.pages.choices import Chart
from kotree_cli.pages.labels import shortened
from kotree_cli.pages.theme import COLOURS
from specs.arrays import Floats, Ints

_DIGITS, _BAR_PITCH, _MOST_TICKS = 5, 22, 50
_LETTER_WIDTH, _LINE_HEIGHT, _AXIS_WIDTH = 7, 14, 70  # in pixels
_TICK_LETTERS, _ROW_LETTERS, _LEGEND_LETTERS = 20, 25, 40
_ROUNDING_ERROR = 1e-13  # as a share of a value
# For tooltips. `compact` has already dropped the digits that tell no values apart.
EVERY_DIGIT = ",.15~g"
# Plain from a thousandth to a million, and with an exponent beyond.
NUMBER_LABEL = (
    "datum.label == '' ? '' : format(datum.value, datum.value != 0 && "
    "(abs(datum.value) < 0.001 || abs(datum.value) >= 1e6) ? '.14~e' : ',.15~r')"
)
_TIME_LABEL = (
    "utcFormat(datum.value, time(datum.value) % 6e4 ? '%H:%M:%S' : "
    "time(datum.value) % 864e5 ? '%H:%M' : '%b %d')"
)
_GREY = "#9a9a9a"
_DASHES = ([1, 0], [6, 3], [2, 2])


@dataclass(frozen=True)
class Axis:
    """Give the unit in the title. Values on a `time` scale are Unix seconds, shown in UTC."""

    title: str
    scale: Literal["linear", "log", "time"] = "linear"
    zero: bool = False
    domain: tuple[float, float] | None = None
    format: str | None = None  # d3's, such as "%"
    whole: bool = False  # no ticks between integers
    labels: Sequence[str] = ()  # of the values 0, 1, 2...

    @property
    def tip_format(self) -> str:
        return ".13~%" if self.format == "%" else EVERY_DIGIT

    def encoding(self, field: str, labels_param: str, *, across: bool = False) -> dict[str, Any]:
        """The Vega-Lite encoding. The chart's `labels_param` must hold `tick_names(labels)`."""
        scale: dict[str, Any] = {"type": "utc" if self.scale == "time" else self.scale}
        axis: dict[str, Any] = {"tickCount": 5}
        if self.scale == "linear":
            scale["zero"] = self.zero
        if self.scale == "log":
            scale |= {"nice": False, "padding": 0 if self.domain else 6}
            axis["gridOpacity"] = {"condition": {"test": "datum.label", "value": 1}, "value": 0}
        if domain := (-0.5, len(self.labels) - 0.5) if self.labels else self.domain:
            scale |= {"domain": [self.unit * float(end) for end in domain], "nice": False}
        if self.labels:
            ticks = list(range(0, len(self.labels), len(self.labels) // _MOST_TICKS + 1))
            axis = {"values": ticks, "labelExpr": f"{labels_param}[datum.value]", "grid": False}
            axis |= {"labelFlush": False}
            axis |= _slanted_if_crowded(tick_names(self.labels)) if across else {}
        elif self.format:
            axis["format"] = self.format
        else:
            axis["labelExpr"] = _TIME_LABEL if self.scale == "time" else NUMBER_LABEL
        if self.whole:
            # Over a span of one or two, Vega still puts ticks at the halves.
            axis["tickMinStep"] = 1
            axis["labelExpr"] = f"datum.value % 1 ? '' : ({axis.get('labelExpr', 'datum.label')})"
        kind = "temporal" if self.scale == "time" else "quantitative"
        return {"field": field, "type": kind, "title": self.title, "scale": scale, "axis": axis}

    @property
    def unit(self) -> int:
        """What values are multiplied by, since JavaScript counts time in milliseconds."""
        return 1000 if self.scale == "time" else 1


@dataclass(frozen=True)
class Series:
    """A line or a set of points. `low` and `high` add a band to a line, or whiskers to points.

    Points that an axis cannot show are left out. A series with no label is not in the legend.
    Specks are points that stay in the background.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "steps", "dashed", "points", "specks"] = "line"
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    tips: Sequence[str] = ()  # of points: the settings that each stands for


def compact(values: ArrayLike, digits: int = _DIGITS) -> list[float | None]:
    """The values with only the digits that tell them apart. What is not finite is None."""
    array = np.asarray(values, dtype=np.float64)
    finite = array[np.isfinite(array)]
    spread = float(np.ptp(finite)) if len(finite) else 0
    digits += round(math.log10(max(np.abs(finite).max() / spread, 1))) if spread else 3
    needed = np.maximum(_digits_to_differ(array), digits).tolist()
    rounded = (float(f"{value:.{n}g}") for value, n in zip(array.tolist(), needed, strict=True))
    return [
        None if not math.isfinite(v) else int(v) if v.is_integer() and abs(v) < 1e9 else v
        for v in rounded
    ]


def plot(series: Sequence[Series], x: Axis, y: Axis, *, height: int = 260) -> Chart:
    """Lines, steps, points and bands on one pair of axes. The first series lies on top."""
    labelled = [index for index, one in enumerate(series) if one.label]
    legend = {
        "title": None,
        "values": labelled,
        "labelExpr": "names[datum.value]",
        "columns": {"expr": f"max(1, floor((room - 60) / {_legend_pitch(series)}))"},
        "symbolType": {"expr": "symbols[datum.value]"},
        "symbolDash": {"expr": "dashes[datum.value]"},
        "symbolSize": {"expr": "symbols[datum.value] == 'circle' ? 40 : 300"},
        "symbolStrokeWidth": 2,
        "symbolOpacity": 1,
    }
    positions = list(range(len(series)))
    paints = [
        _GREY if series[i].style == "specks" else COLOURS[i % len(COLOURS)] for i in positions
    ]
    colours = {"domain": positions, "range": paints}
    dashes = [
        _DASHES[1 if one.style == "dashed" else index // len(COLOURS) % len(_DASHES)]
        for index, one in enumerate(series)
    ]
    params = {
        "names": shortened([one.label for one in series], _LEGEND_LETTERS),
        "symbols": ["circle" if one.style in ("points", "specks") else "stroke" for one in series],
        "dashes": dashes,
        "xLabels": tick_names(x.labels),
        "yLabels": tick_names(y.labels),
    }
    colour = {"type": "nominal", "scale": colours, "legend": legend if labelled else None}
    return {
        "height": height,
        "params": [{"name": name, "value": value} for name, value in params.items()],
        "layer": [
            layer
            for index, one in reversed(list(enumerate(series)))
            for layer in _layers(one, x, y, colour | {"datum": index}, dashes[index])
        ],
    }


def bars(
    labels: Sequence[str],
    values: ArrayLike,
    axis: Axis,
    *,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    colours: Sequence[int] | None = None,
) -> Chart:
    """Horizontal bars, top down, with whiskers if given. `colours` index the palette."""
    columns: dict[str, Sequence[Any]] = {"row": range(len(labels)), "value": compact(values)}
    columns["name"] = labels
    columns["colour"] = [COLOURS[place % len(COLOURS)] for place in colours or [0] * len(labels)]
    x = replace(axis, zero=True).encoding("value", "names")
    layers: list[Chart] = [
        {
            "mark": {"type": "bar", "height": {"band": 0.8}},
            "encoding": {
                "x": x,
                "color": {"field": "colour", "type": "nominal", "scale": None},
                "tooltip": [{"field": "name"}, {"field": "value", "format": axis.tip_format}],
            },
        }
    ]
    if low is not None and high is not None:
        columns |= {"low": compact(low), "high": compact(high)}
        ends = {"x": x | {"field": "low"}, "x2": {"field": "high"}}
        layers.append({"mark": {"type": "rule", "color": "black"}, "encoding": ends})
    names = {"labelExpr": "names[datum.value]", "ticks": False}
    names |= {"labelOverlap": False, "labelPadding": 6}
    return {
        "height": _BAR_PITCH * len(labels),
        "params": [{"name": "names", "value": row_names(labels)}],
        "data": {"values": _rows(columns)},
        "encoding": {"y": {"field": "row", "type": "ordinal", "title": None, "axis": names}},
        "layer": layers,
    }


def tick_names(labels: Sequence[str]) -> list[str]:
    """Short enough to stand along an axis."""
    return shortened(labels, _TICK_LETTERS)


def row_names(labels: Sequence[str]) -> list[str]:
    """Short enough to leave most of a phone's width to what stands beside them."""
    return shortened(labels, _ROW_LETTERS)


def _digits_to_differ(values: Floats) -> Ints:
    """For each value, the significant digits that tell it from the nearest other one."""
    levels, places = np.unique(np.where(np.isfinite(values), values, 0), return_inverse=True)
    with np.errstate(all="ignore"):
        steps = np.diff(levels, prepend=-np.inf, append=np.inf)
        gaps = np.array([steps[:-1], steps[1:]])
        gaps[gaps < _ROUNDING_ERROR * np.abs(levels)] = np.inf
        digits = np.floor(np.log10(np.abs(levels))) - np.floor(np.log10(gaps.min(axis=0) / 2)) + 1
    return np.where(np.isfinite(digits), digits, 1).astype(np.int64)[places]


def _slanted_if_crowded(labels: Sequence[str]) -> Chart:
    """Axis settings that slant crowded names. Crowded numbers can simply be thinned out."""
    if not any(letter.isalpha() for label in labels for letter in label):
        return {}
    pitch = f"(room - {_AXIS_WIDTH}) / {len(labels)}"
    longest = _LETTER_WIDTH * max(map(len, labels))
    is_crowded = f"{pitch} < {longest + 8}"
    # At a slant, the first of them must not reach past the figure's left edge.
    is_steep = f"{pitch} < {max(2 * _LINE_HEIGHT, 1.3 * longest - _AXIS_WIDTH)}"
    return {
        "labelAngle": {"expr": f"{is_crowded} ? ({is_steep} ? -90 : -40) : 0"},
        "labelAlign": {"expr": f"{is_crowded} ? 'right' : 'center'"},
        "labelBaseline": {"expr": f"{is_crowded} ? 'middle' : 'top'"},
        "labelPadding": 6,
        "labelSeparation": 0,
        "labelOverlap": {"expr": f"{pitch} < {_LINE_HEIGHT} ? 'greedy' : false"},
    }


def _legend_pitch(series: Sequence[Series]) -> int:
    return min(40 + 6 * max((len(one.label) for one in series), default=0), 280)


def _layers(one: Series, x: Axis, y: Axis, colour: Chart, dash: list[int]) -> list[Chart]:
    given = {"x": one.x, "y": one.y, "low": one.low, "high": one.high}
    arrays = {k: np.array(v, dtype=np.float64) for k, v in given.items() if v is not None}
    for key, array in arrays.items():
        axis = x if key == "x" else y
        array *= axis.unit
        array[(array <= 0) & (axis.scale == "log")] = np.nan
    shown = np.isfinite(arrays["x"]) & np.isfinite(arrays["y"])
    if not shown.any():
        return []
    columns: dict[str, Any] = {key: compact(array[shown]) for key, array in arrays.items()}
    if one.tips:
        columns["tip"] = list(compress(one.tips, shown))
    data = {"values": _rows(columns)}
    encoding = {
        "x": x.encoding("x", "xLabels", across=True),
        "y": y.encoding("y", "yLabels"),
        "color": colour,
    }
    curve = {"interpolate": "step-after" if one.style == "steps" else "linear"}
    clip = {"clip": bool(y.domain)}
    mark: Chart = {"type": "line", "strokeWidth": 2, "strokeDash": dash, **curve}
    band: Chart = {"type": "area", "opacity": 0.18, **curve}
    if one.style in ("points", "specks") or shown.sum() == 1:
        crowded = shown.sum() > 100 or one.style == "specks"
        mark = {"type": "circle", "size": 14 if crowded else 55, "opacity": 0.45 if crowded else 1}
        band = {"type": "rule", "strokeWidth": 2}
    tips = [{"field": "y", "title": "value", "format": y.tip_format}]
    if x.scale != "time" and not x.labels:
        tips.append({"field": "x", "title": "at", "format": x.tip_format})
    if one.tips:
        tips = [
            {"field": "x", "title": "across", "format": x.tip_format},
            {"field": "y", "title": "up", "format": y.tip_format},
            {"field": "tip", "title": "settings"},
        ]
        clip = {}  # a parameter's values may lie on the very edge
    layers = [{"data": data, "mark": mark | clip, "encoding": encoding | {"tooltip": tips}}]
    if "low" in arrays and "high" in arrays and np.isfinite(arrays["low"][shown]).any():
        ends = {"y": encoding["y"] | {"field": "low"}, "y2": {"field": "high"}}
        layers.insert(0, {"data": data, "mark": band | clip, "encoding": encoding | ends})
    return layers


def _rows(columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
