"""Parts of a chart that the reader picks from a list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# Vega-Lite, as one view or layers, with no width. Put users' text only in its titles, its data and
# its params' values: never in a field's name, an expression or a tooltip's title. An expression may
# use `room`, the pixels across that the whole figure has.
Chart = dict[str, Any]


@dataclass(frozen=True)
class Choice:
    """Each option is its label, and what it puts in this choice's slots, by key."""

    name: str
    label: str
    options: Sequence[tuple[str, Mapping[str, Any]]]
    default: int = 0


def slot(choice: str, key: str) -> dict[str, list[str]]:
    """Stands in a chart for what the chosen option has under `key`."""
    return {"$slot": [choice, key]}


def filled(part: Any, choices: Sequence[Choice]) -> Any:
    """With the default options in its slots. The page's script does the same for the others."""
    if isinstance(part, dict) and "$slot" in part:
        name, key = part["$slot"]
        return next(c.options[c.default][1][key] for c in choices if c.name == name)
    if isinstance(part, dict):
        return {key: filled(item, choices) for key, item in part.items()}
    return [filled(item, choices) for item in part] if isinstance(part, list) else part
