"""The validator's verdicts: whether two runs of one job agree, judging by their output files.

It starts anew for every verdict, so it imports modules that need no NumPy, not their packages.
The job may be older than the spec, so it reads what it can and demands no metric in particular.
"""

import math
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from generator.programs.forms import OutCountError, field_reading, standard_fields
from generator.programs.markers import read_marked
from generator.programs.outputs import UnreadableError, read_output
from generator.programs.quantities import quantity
from generator.programs.truncation import check_complete
from generator.programs.units import Label


class Rule(NamedTuple):
    """How a metric is found and compared. Older installed scripts lack the later fields."""

    name: str
    absolute: float
    relative: float
    measured: bool = False  # cpu_time or elapsed, which a program may leave out
    file: int = 0  # the place of the marker's file in the output template
    after: str = ""  # the marker's text, whatever its kind
    first: bool = False
    kind: str = "after"
    summary: str = ""
    unit: str | None = None
    integer: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it is in a standard form."""
        return not self.after and self.kind != "size"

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


def uploaded_metrics(
    rules: Sequence[Rule], paths: Sequence[str], upload_dir: str
) -> dict[str, float]:
    """A file that a host left out is empty. Raises OSError if the fault may be the server's."""
    sizes = [_size(path) for path in paths]
    if None in sizes:
        with os.scandir(upload_dir) as entries:
            if not any(entries):
                raise OSError(f"{upload_dir} is empty; is its disk mounted?")

    @cache
    def text(place: int) -> str:
        try:
            return read_output(Path(paths[place])) or ""
        except UnreadableError:
            return ""

    return readable_metrics(rules, text, sizes)


def _size(path: str) -> int | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def readable_metrics(
    rules: Sequence[Rule], text: Callable[[int], str], sizes: Sequence[int | None]
) -> dict[str, float]:
    """Where the daemon can read a result from its files, these are the values that it learns."""
    plain = [rule for rule in rules if rule.is_plain]
    found = _standard(plain, map(text, range(len(sizes))))
    for rule in rules:
        if rule.is_plain or rule.measured or rule.file >= len(sizes):
            continue
        if rule.kind != "size":
            with suppress(UnreadableError):
                found[rule.name] = read_marked(
                    text(rule.file),
                    rule.kind,
                    rule.after,
                    first=rule.first,
                    summary=rule.summary,
                    unit=rule.unit,
                    integer=rule.integer,
                ).value
        elif (size := sizes[rule.file]) is not None:
            found[rule.name] = float(size)
    return found


def _standard(rules: Sequence[Rule], texts: Iterator[str]) -> dict[str, float]:
    """From the first file that has all of these metrics, or else from the one that has most."""
    names = [rule.name for rule in rules]
    needed = {rule.name: rule for rule in rules if not rule.measured}
    best: dict[str, float] = {}
    most = 0
    for text in texts if needed else ():
        try:
            fields = standard_fields(text, names, list(needed))
        except OutCountError as error:
            # Under another spec, there is no telling which value is which.
            best = best or _by_place(error.values)
            continue
        except UnreadableError:
            continue
        if (count := len(fields.keys() & needed)) > most:
            best, most = {}, count
            for name, rule in needed.items():
                with suppress(UnreadableError):
                    if name in fields:
                        reading = field_reading(text, name, fields[name], rule.unit, rule.integer)
                        check_complete(text, reading)
                        best[name] = reading.value
        if most == len(needed):
            break
    return best


def _by_place(values: list[str]) -> dict[str, float]:
    found = {}
    for place, written in enumerate(values):
        with suppress(UnreadableError):
            found[_place_name(place)] = quantity(written, None, Label(("",))).value
    return found


def _place_name(place: int) -> str:
    return f"value {place + 1} of <out>"


def disagreement(
    rules: Sequence[Rule], one: dict[str, float], other: dict[str, float]
) -> str | None:
    """One run may give more metrics than the other, as a newer version of the program would."""
    possible = {rule.name: [rule] for rule in rules}
    plain = [rule for rule in rules if rule.is_plain and not rule.measured]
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
