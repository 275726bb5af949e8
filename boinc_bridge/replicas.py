"""The validator's verdicts: whether two runs of one job agree, judging by their output files.

It starts anew for every verdict, so it imports modules that need no NumPy, not their packages.
The job may be older than the spec, so it reads what it can and demands no metric in particular.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from generator.programs.outputs import (
    UnreadableError,
    json_fields,
    number,
    number_after,
    out_element,
    pair_fields,
    read_output,
)


class Rule(NamedTuple):
    """How a metric is found and compared. With no `after`, it is in a standard form."""

    name: str
    absolute: float
    relative: float
    measured: bool = False  # cpu_time or elapsed, which a program may leave out
    file: int = 0  # the place in the output template of the file that holds `after`
    after: str = ""
    first: bool = False

    @property
    def compares(self) -> bool:
        return math.inf not in (self.absolute, self.relative)

    def allows(self, one: float, other: float) -> bool:
        if not self.compares:
            return True
        if not (math.isfinite(one) and math.isfinite(other)):
            return one == other or (math.isnan(one) and math.isnan(other))
        bound = max(self.absolute, self.relative * max(abs(one), abs(other)))
        # In binary, 1.01 - 1 is a little over 0.01.
        return abs(one - other) <= bound * (1 + 1e-9)


def read_files(paths: Sequence[str], upload_dir: str) -> list[str]:
    """A file that a host left out is empty. Raises OSError if the fault may be the server's."""
    texts = [read_output(Path(path)) for path in paths]
    if None in texts:
        with os.scandir(upload_dir) as entries:
            if not any(entries):
                raise OSError(f"{upload_dir} is empty; is its disk mounted?")
    return [text or "" for text in texts]


def readable_metrics(rules: Sequence[Rule], texts: Sequence[str]) -> dict[str, float]:
    """Where the daemon can read a result from its files, these are the values that it learns."""
    plain = [rule for rule in rules if not rule.after]
    needed = {rule.name for rule in plain if not rule.measured}
    candidates = (fields for text in texts for fields in _forms(plain, text)) if needed else ()
    best: dict[str, str] = {}
    for fields in candidates:
        if (len(needed & fields.keys()), bool(fields)) > (len(needed & best.keys()), bool(best)):
            best = fields
        if needed <= best.keys():
            break
    found = {}
    for name, written in best.items():
        with suppress(UnreadableError):
            found[name] = number(name, written)
    for rule in rules:
        if rule.after and rule.file < len(texts):
            with suppress(UnreadableError):
                found[rule.name] = number_after(texts[rule.file], rule.after, rule.first)
    measured = {rule.name for rule in rules if rule.measured}
    return {name: value for name, value in found.items() if name not in measured}


def _forms(rules: Sequence[Rule], text: str) -> Iterator[dict[str, str]]:
    names = [rule.name for rule in rules]
    with suppress(UnreadableError):
        if element := out_element(text):
            values = element[0]
            needed = [rule.name for rule in rules if not rule.measured]
            # Under another spec, there is no telling which value is which.
            unknown = [_place_name(place) for place in range(len(values))]
            keys = next(keys for keys in (names, needed, unknown) if len(keys) == len(values))
            yield dict(zip(keys, values, strict=True))
        yield json_fields(text, names)
        yield pair_fields(text, names, ())


def _place_name(place: int) -> str:
    return f"value {place + 1} of <out>"


def disagreement(
    rules: Sequence[Rule], one: dict[str, float], other: dict[str, float]
) -> str | None:
    """One run may give more metrics than the other, as a newer version of the program would."""
    possible = {rule.name: [rule] for rule in rules}
    plain = [rule for rule in rules if not rule.after and not rule.measured]
    if (one | other).keys() - possible.keys():
        places = {rule.name: _place_name(place) for place, rule in enumerate(plain)}
        one, other = ({places.get(k, k): v for k, v in run.items()} for run in (one, other))
    fewer, more = sorted((one, other), key=len)
    for name in fewer:
        if name not in more:
            return f"only one of them gives {name}"
        if not any(rule.allows(one[name], other[name]) for rule in possible.get(name, plain)):
            return f"{name} is {one[name]!r} and {other[name]!r}"
    has_evidence = any(rule.compares for name in fewer for rule in possible.get(name, plain))
    if len(fewer) < len(more) and not has_evidence:
        return f"only one of them gives {min(more.keys() - fewer.keys())}"
    return None
