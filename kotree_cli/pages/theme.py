"""How every chart looks."""

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
NO_VALUE = "#d5d9e0"
_INK, _FAINT_INK, _RULE = "#1c2430", "#525c6b", "#e6e9ee"
_TEXT = {
    "labelColor": _FAINT_INK,
    "labelFontSize": 12,
    "titleColor": _INK,
    "titleFontSize": 12,
    "titleFontWeight": "normal",
}

CONFIG = {
    # Descriptions of marks would put axis titles, which are users' text, into expressions.
    "aria": False,
    "autosize": {"type": "fit-x", "contains": "padding"},
    "background": "white",
    "font": "Helvetica, Arial, sans-serif",
    "padding": {"left": 2, "right": 12, "top": 6, "bottom": 2},
    "scale": {"invalid": {"fill": {"value": NO_VALUE}}},
    "view": {"stroke": None},
    "mark": {"color": COLOURS[0]},
    "range": {"category": COLOURS, "heatmap": {"scheme": "viridis"}},
    "axis": {
        **_TEXT,
        "domainColor": "#aab2bf",
        "gridColor": _RULE,
        "labelOverlap": "greedy",
        "labelSeparation": 8,
        "tickColor": "#aab2bf",
        "titlePadding": 8,
    },
    "axisX": {"titleLimit": {"expr": "width + 40"}},
    "axisY": {"titleLimit": {"expr": "height + 30"}},
    "legend": {**_TEXT, "orient": "top", "offset": 10, "labelLimit": 240, "titleLimit": 280},
    "title": {"anchor": "start", "color": _INK, "fontSize": 14, "limit": {"expr": "width"}},
}
