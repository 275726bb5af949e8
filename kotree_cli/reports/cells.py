"""The map of the tree's cells over two parameters of the reader's choosing."""

from functools import partial
from typing import Any

import numpy as np

from generator import Best
from generator.views.cells import Cells, cells_over_pairs
from generator.views.sample import Sample
from kotree_cli.pages import NO_VALUE, NUMBER_LABEL, Chart, Choice, Figure, compact, slot
from kotree_cli.reports.axes import goal_title, parameter_axis, suits_logs
from kotree_cli.reports.quantities import time_unit
from specs import Spec
from specs.arrays import Floats

_COLUMNS = ("a0", "a1", "b0", "b1", "area", "count", "goal", "broken", "length", "failures")
# Some cells are extreme, and would leave one colour for all the others.
_COLOURED_QUANTILES = (0.02, 0.98)
_IS_CHOSEN = "datum.a == min(across, up) && datum.b == max(across, up)"
_RING, _FADED = "#D55E00", 0.3
_KEY_CHANNELS = ("shape", "fill", "stroke")
_TIPS = (("goal", "goal", ",.5~g"), ("count", "results", ","), ("failures", "failed", ".0%"))


def cells_figure(sample: Sample, ranked: list[int], best: Best | None) -> Figure:
    """`ranked` has the parameters to offer, with the two to show first at its head."""
    spec, pairs = sample.goal.spec, cells_over_pairs(sample, ranked)
    offered = sorted(ranked)
    row = spec.space.row(best.params) if best else None
    options = [_parameter_option(spec, index, pairs[index, index], row) for index in offered]
    seconds = np.concatenate([cells.seconds for cells in pairs.values()])
    unit, length = time_unit(np.nanmax(seconds, initial=0))
    choices = [
        Choice("x", "Across", options, offered.index(ranked[0])),
        Choice("y", "Up", options, offered.index(ranked[min(len(ranked), 2) - 1])),
        Choice("colour", "Colour by", _colour_options(spec, list(pairs.values()), unit, length)),
    ]
    is_strip = len(ranked) == 1
    chart = _chart(unit, is_strip=is_strip, has_best=best is not None)
    chart["layer"][0]["data"] = {"values": [_row(*pair, c, length) for pair, c in pairs.items()]}
    chart["layer"].append(_key(list(pairs.values()), has_best=best is not None))
    if is_strip:
        del choices[1]
    return Figure("cells", "The tree's cells", chart, _caption(sample), choices)


def _caption(sample: Sample) -> str:
    text = "A cell splits where results are many."
    if len(sample.goal.spec.space) > 2:
        text += " The other parameters are pooled, so a cell also looks good where the search"
        text += " had already found good values for them."
    if not sample.is_complete:
        text += f" From a sample of {len(sample):,} results, with counts scaled up."
    return text


def _parameter_option(
    spec: Spec, index: int, own: Cells, best: Floats | None
) -> tuple[str, dict[str, Any]]:
    parameter = spec.space.parameters[index]
    low = min(spec.space.below(spec.space.low)[index], own.edges.min())
    high = max(spec.space.above(spec.space.high)[index], own.edges.max())
    axis = parameter_axis(parameter, low, high)
    slots: dict[str, Any] = {"index": index, "labels": list(axis.labels)}
    slots["best"] = None if best is None else float(best[index])
    for channel in "xy":
        slots[channel] = axis.encoding(f"{channel}0", f"{channel}Labels", across=channel == "x")
        slots[channel]["axis"]["grid"] = False  # it would pass for the cells' edges
    return parameter.name, slots


def _colour_options(
    spec: Spec, pairs: list[Cells], unit: str, length: int
) -> list[tuple[str, dict[str, Any]]]:
    goals = np.concatenate([cells.goal for cells in pairs])
    lengths = np.concatenate([cells.seconds for cells in pairs]) / length
    failures = np.concatenate([cells.failure_rate for cells in pairs])
    densities = np.concatenate([cells.count / cells.area / 100 for cells in pairs])
    paint = partial(_colour, np.concatenate([cells.area for cells in pairs]))
    colours = {
        "goal": paint("goal", goal_title(spec), goals),
        "length": paint("length", f"mean length ({unit} on the reference core)", lengths),
        "failure rate": paint("failures", "share of jobs that failed", failures),
        "count": paint("density", "results per 1% of the picture", densities),
    }
    colours["goal"]["scale"]["reverse"] = not (spec.maximize or spec.cover)
    colours["failure rate"]["scale"]["domain"] = [0, 1]
    colours["failure rate"]["legend"]["labelExpr"] = "format(datum.value, '.0%')"
    if not np.isfinite(goals).any():
        del colours["goal"]
    if not np.isfinite(lengths).any():
        del colours["length"]
    return [(label, {"fill": fill}) for label, fill in colours.items()]


def _colour(areas: Floats, field: str, title: str, values: Floats) -> dict[str, Any]:
    """A colour encoding whose scale spans most of the cells, and most of the picture's area."""
    known = np.isfinite(values)
    finite, ends = values[known], [0.0, 1.0]
    if len(finite):
        quantiles = [
            np.quantile(finite, _COLOURED_QUANTILES, weights=weights, method="inverted_cdf")
            for weights in (None, areas[known])
        ]
        ends = [float(np.min(quantiles)), float(np.max(quantiles))]
    kind = "log" if suits_logs(ends) and finite.min() >= 0 else "linear"
    return {
        "field": field,
        "type": "quantitative",
        "title": title,
        "scale": {"type": kind, "domain": compact(ends, 3), "clamp": True, "scheme": "viridis"},
        "legend": {
            "gradientLength": {"expr": "min(room - 80, 300)"},
            "labelExpr": NUMBER_LABEL,
            "tickCount": 4,
        },
    }


def _row(a: int, b: int, cells: Cells, length: int) -> dict[str, Any]:
    """One row for a pair, with an array for each of `_COLUMNS`, which is far shorter as JSON."""
    columns = (
        *(compact(edges, 4) for edges in cells.edges.reshape(-1, 4).T),
        compact(100 * cells.area, 2),
        compact(cells.count.round()),
        compact(cells.goal, 4),
        compact(cells.breaks_constraint),
        compact(cells.seconds / length, 3),
        compact(cells.failure_rate.round(2)),
    )
    return {"a": a, "b": b, **dict(zip(_COLUMNS, columns, strict=True))}


def _chart(unit: str, *, is_strip: bool, has_best: bool) -> Chart:
    up = "x" if is_strip else "y"
    params = {"across": slot("x", "index"), "up": slot(up, "index")}
    params |= {"xLabels": slot("x", "labels"), "yLabels": slot(up, "labels")}
    derived = {"density": "datum.count / datum.area"}
    for end in "01":
        derived[f"x{end}"] = f"across <= up ? datum.a{end} : datum.b{end}"
        derived[f"y{end}"] = f"across <= up ? datum.b{end} : datum.a{end}"
    place = {channel: slot(channel, channel) for channel in ("x" if is_strip else "xy")}
    tips = [*_TIPS, ("length", f"mean length ({unit})", ",.3~g")]
    cells = {
        "transform": [
            {"filter": _IS_CHOSEN},
            {"flatten": list(_COLUMNS)},
            *({"calculate": formula, "as": name} for name, formula in derived.items()),
        ],
        "mark": {"type": "rect", "stroke": "white", "strokeWidth": 0.4, "invalid": "show"},
        "encoding": {
            **place,
            **{f"{channel}2": {"field": f"{channel}1"} for channel in place},
            "fill": slot("colour", "fill"),
            "fillOpacity": {"condition": {"test": "datum.broken", "value": _FADED}, "value": 1},
            "tooltip": [{"field": f, "title": title, "format": form} for f, title, form in tips],
        },
    }
    at_best = {"values": [{"x0": slot("x", "best"), "y0": slot(up, "best")}]}
    rings = [
        {
            "data": at_best,
            "mark": {"type": "point", "size": 420, "opacity": 1, **stroke},
            "encoding": place,
        }
        for stroke in (
            {"stroke": "white", "strokeWidth": 4},
            {"stroke": _RING, "strokeWidth": 2},
        )
    ]
    return {
        "height": 80 if is_strip else 420,
        "params": [{"name": name, "value": value} for name, value in params.items()],
        "resolve": {"scale": dict.fromkeys(_KEY_CHANNELS, "independent")},
        "layer": [cells, *rings * has_best],
    }


def _key(pairs: list[Cells], *, has_best: bool) -> Chart:
    """A layer that draws only a legend, so that an exported figure needs no caption."""
    lacks_value = any(not np.isfinite(cells.goal).all() for cells in pairs)
    is_broken = any(cells.breaks_constraint.any() for cells in pairs)
    entries = [
        *[("best setting", "circle", "white", _RING)] * has_best,
        ("no result", "square", "white", "#aab2bf"),
        *[("no value", "square", NO_VALUE, NO_VALUE)] * lacks_value,
        *[("faded: breaks a constraint", "square", f"rgba(33,145,140,{_FADED})", "white")]
        * is_broken,
    ]
    labels, *ranges = zip(*entries, strict=True)
    legend = {
        "title": None,
        "orient": "bottom",
        "columns": {"expr": f"room < 520 ? 2 : {len(entries)}"},
        "symbolSize": 160,
    }
    encoding = {
        channel: {"field": "key", "scale": {"domain": labels, "range": looks}, "legend": legend}
        for channel, looks in zip(_KEY_CHANNELS, ranges, strict=True)
    }
    return {"data": {"values": []}, "mark": {"type": "point", "opacity": 1}, "encoding": encoding}
