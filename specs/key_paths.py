"""Paths into JSON, such as `results[0].mean`. The validator imports this without site-packages."""

import re

_STEP = re.compile(r"\[(?P<index>-?[0-9]{1,9})\]|(?:\A\.?|\.)(?P<key>[^.\[\]]+)")


def key_steps(path: str) -> list[str | int]:
    """The keys and the list indices of a path. Raises ValueError if it is not one."""
    steps: list[str | int] = []
    position = 0
    while position < len(path):
        step = _STEP.match(path, position)
        if not step:
            raise ValueError("a key is names joined by dots, and list indices: results[0].mean")
        steps.append(step["key"] or int(step["index"]))
        position = step.end()
    return steps
