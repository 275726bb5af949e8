"""`auto` with one part taken out at a time."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from generator.policies.auto.allotment import SHARES
from generator.policies.auto.moves import MIXES, MOVES

_SEARCHES = ("uniform", "evolution", "sweep")


def _without(move: Any) -> tuple[str, str, object]:
    """A mix that has nothing else falls back on the leader's."""
    mixes = {
        kind: {each: part for each, part in mix.items() if each is not move}
        for kind, mix in MIXES.items()
    }
    return "moves", "MIXES", {kind: mix or mixes["leader"] for kind, mix in mixes.items()}


ABLATIONS = {
    "no model": ("trust_region", "_LEAST_SHARE", 1.0),
    "no wide model": ("trust_region", "_WIDE_SHARES", (0.0, 0.0)),
    **{f"no {move.__name__}": _without(move) for move in MOVES},
    **{f"no {name}": ("allotment", "SHARES", SHARES | {name: (0, 0)}) for name in _SEARCHES},
    "no surfaces": ("dealer", "_BY_SURFACES", 0.0),
    "no scouts": ("niches", "MOST_SCOUTS", 0),
    "fixed shares": ("shares", "_EARNED", 0.0),
    "no lean to short jobs": ("leaning", "_SHORT_JOB_WEIGHT", 0.0),
    "no twins": ("noise", "_PLACE", -1),
}


@contextmanager
def ablated(name: str) -> Iterator[None]:
    """Any other method's name changes nothing."""
    if name not in ABLATIONS:
        yield
        return
    module, setting, value = ABLATIONS[name]
    with patch.object(importlib.import_module(f"generator.policies.auto.{module}"), setting, value):
        yield
