"""Fitting users' names into the room that a chart has, without making two of them look alike."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from rich.cells import cell_len

_LETTER_WIDTH = 6  # pixels, on average
_OVERHANG = 40  # pixels by which an axis's title may be longer than the axis
_FEWEST_LETTERS = len("(higher is better)")


def shortened(names: Sequence[str], letters: int) -> list[str]:
    """Each name in at most so many letters. Names that differ still do."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[_without_middle(name, letters)].append(name)
    short: dict[str, str] = {}
    for cut, group in alike.items():
        forms = _differences(group, letters) if len(group) > 1 else [cut]
        short |= zip(group, forms, strict=True)
    if len(set(short.values())) < len(short):
        # They differ in more places than there is room for.
        short = {
            name: form if form == name else f"{_without_middle(form, letters - 4)} #{number}"
            for number, (name, form) in enumerate(short.items(), start=1)
        }
    return [short[name] for name in names]


def with_wrapped_titles(part: Any, width: int, height: int) -> Any:
    """A chart, or options for its slots, in which each title of an axis or a legend fits.

    Vega would cut a long title's end off, and with it the unit or which way is better. `width` and
    `height` are the plot's, in pixels, where `part` does not give its own.
    """
    if isinstance(part, list):
        return [with_wrapped_titles(item, width, height) for item in part]
    if not isinstance(part, dict):
        return part
    if "width" in part and "layer" in part:
        width, height = part["width"], part["height"]
    wrapped = {
        key: item if key in ("data", "params") else with_wrapped_titles(item, width, height)
        for key, item in part.items()
    }
    room = {"x": width + _OVERHANG, "y": height + _OVERHANG, "fill": width - _OVERHANG}
    for channel, pixels in room.items():
        if isinstance(own := wrapped.get(channel), dict) and isinstance(own.get("title"), str):
            lines = _wrapped(own["title"], max(pixels // _LETTER_WIDTH, _FEWEST_LETTERS))
            own["title"] = lines if len(lines) > 1 else lines[0]
            if channel == "x" and own.get("axis"):
                # Centred under a plot that is shorter than itself, it would run off the right.
                length = _LETTER_WIDTH * max(map(cell_len, lines))
                own["axis"]["titleAnchor"] = {"expr": f"width < {length} ? 'end' : 'middle'"}
    return wrapped


def _wrapped(title: str, letters: int) -> list[str]:
    """The title's lines. A remark in brackets at its end gets a line of its own."""
    if cell_len(title) <= letters:
        return [title]
    name, *remark = re.split(r" (?=\([^()]*\)$)", title)
    name = _without_middle(name, letters * (letters // 12 + 1))
    width = letters * len(name) // max(cell_len(name), 1)
    # Spaces and underscores are where names are best broken.
    words = re.findall(rf".{{1,{width}}}(?:$|(?<=[ _]))|.{{{width}}}", name, re.S)
    return [*map(str.strip, words), *textwrap.wrap("".join(remark), letters)]


def _without_middle(name: str, letters: int) -> str:
    if cell_len(name) <= letters:
        return name
    kept = (letters - 1) * len(name) // cell_len(name)  # some scripts' letters are twice as wide
    return f"{name[: kept // 2]}…{name[len(name) - (kept + 1) // 2 :]}"


def _differences(names: list[str], letters: int) -> list[str]:
    """What is left of each without the start and the end that all share."""
    start = _shared_letters(names)
    end = _shared_letters([name[start:][::-1] for name in names])
    # From the start of a word a little before they part.
    near = max(start - letters // 3, 0)
    word = re.compile(r"(?<![^\W_])[^\W_]").search(names[0], near, start)
    start = word.start() if word else near
    middles = (name[start : max(len(name) - end, start + letters - 2)] for name in names)
    return [
        f"{'…' * bool(start)}{_without_middle(middle, letters - 2)}"
        + "…" * (start + len(middle) < len(name))
        for name, middle in zip(names, middles, strict=True)
    ]


def _shared_letters(names: list[str]) -> int:
    """How many they all start with."""
    return len(list(takewhile(lambda own: len(set(own)) == 1, zip(*names, strict=False))))
