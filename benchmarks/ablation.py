"""`auto` with one part taken out at a time."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from generator.policies.auto.moves import MIXES, MOVES


def _without(move: Any) -> tuple[str, str, object]:
    """A mix that has nothing else falls back on the leader's."""
    mixes = {
        kind: {each: part for each, part in mix.items() if each is not move}
        for kind, mix in MIXES.items()
    }
    return "moves", "MIXES", {kind: mix or mixes["leader"] for kind, mix in mixes.items()}


def _scouts_but(kind: str) -> tuple[str, str, object]:
    return "niches", "_KINDS", dict.fromkeys(sorted({"cell", "hop", "wide"} - {kind}), 0.5)


ABLATIONS = {
    **{f"no {move.__name__}": _without(move) for move in MOVES},
    **{f"no {kind} scouts": _scouts_but(kind) for kind in ("cell", "hop", "wide")},
    "no scouts": ("niches", "MOST_SCOUTS", 0),
    "fixed shares": ("shares", "_EARNED", 0.0),
    "no lean to short jobs": ("policy", "_SHORT_JOB_WEIGHT", 0.0),
    "no twins": ("noise", "_PLACE", -1),
}


@contextmanager
def ablated(name: str) -> Iterator[None]:
    module, setting, value = ABLATIONS[name]
    with patch.object(importlib.import_module(f"generator.policies.auto.{module}"), setting, value):
        yield
