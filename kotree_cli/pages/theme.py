"""How every chart looks."""

DOTS_PER_INCH = 300  # of a saved PNG
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
NO_VALUE = "#d5d9e0"
# Black and white for what lies on a coloured mark, spelled so that the dark theme leaves them be.
INK_ON_FILL, PAPER_ON_FILL = "#000", "#fff"
_INK, _FAINT_INK, _RULE, _AXIS = "#1c2430", "#525c6b", "#e6e9ee", "#aab2bf"
# What each colour of a drawn chart gives way to on a dark page. The variables are in page.css.
_DARK = {
    _INK: "var(--ink)",
    _FAINT_INK: "var(--faint)",
    _RULE: "var(--rule)",
    _AXIS: "var(--edge)",
    "black": "var(--ink)",
    COLOURS[0]: "#3493dc",
    COLOURS[5]: "#a8dcfa",
    COLOURS[6]: "#ffffff",
    NO_VALUE: "#6b7380",
}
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
        "domainColor": _AXIS,
        "gridColor": _RULE,
        "labelLimit": 0,  # `labels` shortens names and wraps titles, and keeps them distinct
        "labelOverlap": "greedy",
        "labelSeparation": 8,
        "tickColor": _AXIS,
        "titlePadding": 8,
    },
    "axisX": {"titleLimit": {"expr": "room"}},
    "legend": {**_TEXT, "orient": "top", "offset": 10, "labelLimit": 0, "titleLimit": 0},
    "title": {"anchor": "start", "color": _INK, "fontSize": 14, "limit": {"expr": "width"}},
}


def dark_chart_style() -> str:
    """CSS that recolours charts on the screen only, so that saved and printed ones stay light."""
    rules = [
        f'.chart [{paint}="{light}"] {{ {paint}: {dark}; }}'
        for light, dark in _DARK.items()
        for paint in ("fill", "stroke")
    ]
    # White outlines stay, since they set dark cells off from the page.
    rules.append('.chart [fill="white"] { fill: var(--paper); }')
    return "@media screen and (prefers-color-scheme: dark) {\n" + "\n".join(rules) + "\n}\n"
