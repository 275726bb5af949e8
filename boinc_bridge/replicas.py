"""The validator's verdicts: whether two runs of one job agree, judging by their output files.

It starts anew for every verdict, so it imports modules that need no NumPy, not their packages.
The job may be older than the spec, so it demands no metric that both runs lack.
"""

import math
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from generator.programs.forms import OutCountError, field_reading, standard_fields
from generator.programs.markers import read_marked
from generator.programs.outputs import MOST_UNPACKED_BYTES, UnreadableError, read_output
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
        """Whether the metric has no marker, and so is looked for in the standard forms."""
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


class Uploads(NamedTuple):
    """Judges results by their files' paths. Raises OSError if a fault may be the server's."""

    rules: Sequence[Rule]
    file_count: int  # in the output template
    upload_dir: str
    open_names: Sequence[str] = ()
    packed: Sequence[int] = ()  # the places of the files that clients gzip
    moved_dir: str = ""  # where an assimilator may have moved a canonical result's files
    needs_same_metrics: bool = False

    def check(self, paths: Sequence[str]) -> str | None:
        """Why a result is rejected, if it is."""
        return None if self._metrics(self._or_moved(paths)) else "no metric can be read"

    def compare(self, paths: Sequence[str], other_paths: Sequence[str]) -> str | None:
        """Why two results differ, if they do. A canonical result is given second."""
        other_paths = self._or_moved(other_paths)
        one, other = self._metrics(paths), self._metrics(other_paths)
        if objection := disagreement(self.rules, one, other, self.needs_same_metrics):
            return objection
        ignored = {rule.name for rule in self.rules if not rule.compares}
        has_any_to_compare = any(rule.compares and not rule.measured for rule in self.rules)
        if one.keys() - ignored or (one and not has_any_to_compare):
            return None
        digests = [_digest(path) for path in paths]
        if None in digests or not any(digests) or digests != [*map(_digest, other_paths)]:
            return (
                "neither gives a metric to compare, and their files differ, or are empty or damaged"
            )
        return None

    def are_mounted(self) -> bool:
        with suppress(OSError), os.scandir(self.upload_dir) as entries:
            return any(entries)
        return False

    def _metrics(self, paths: Sequence[str]) -> dict[str, float]:
        """The metrics that can be read from a result. A file that a host left out is empty."""
        sizes = [_size(path) for path in paths]
        if None in sizes and not self.are_mounted():
            raise OSError(f"{self.upload_dir} is empty or out of reach; is its disk mounted?")

        @cache
        def text(place: int) -> str:
            try:
                return read_output(Path(paths[place])) or ""
            except UnreadableError:
                return ""

        rules = self.rules
        for place in {rule.file for rule in rules if rule.kind == "size"} & set(self.packed):
            if len(paths) == self.file_count and sizes[place]:
                sizes[place] = _unpacked_size(paths[place])
        if len(paths) != self.file_count:
            # The job had another template, so a marker may be in any of its files.
            marked = [rule for rule in rules if rule.after]
            rules = [*(r._replace(file=n) for n in range(len(paths)) for r in marked), *rules]
        return readable_metrics(rules, text, sizes)

    def _or_moved(self, paths: Sequence[str]) -> Sequence[str]:
        """These paths, or else where the assimilator has moved the canonical result's files."""
        if len(paths) != len(self.open_names) or any(map(os.path.lexists, paths)):
            return paths
        unit = re.sub(r"_\d+(_r\d+)?_\d+$", "", os.path.basename(paths[0]))
        with suppress(FileNotFoundError), os.scandir(self.moved_dir) as batches:
            for batch in batches:
                moved = [f"{batch.path}/{unit}__file_{name}" for name in self.open_names]
                if any(map(os.path.isfile, moved)):
                    return moved
        return paths


def _unpacked(path: str) -> Iterator[bytes]:
    """A file's bytes as the program wrote them. Raises UnreadableError if they cannot be had."""
    import gzip
    import zlib

    with open(path, "rb") as file:
        is_packed = file.peek(2).startswith(b"\x1f\x8b")
        source = gzip.GzipFile(fileobj=file) if is_packed else file
        try:
            while block := source.read(2**20):
                if is_packed and source.tell() > MOST_UNPACKED_BYTES:
                    raise UnreadableError("it unpacks to too much")
                yield block
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise UnreadableError("its gzip data is damaged or cut off") from None


def _unpacked_size(path: str) -> int | None:
    try:
        return sum(map(len, _unpacked(path)))
    except UnreadableError:
        return None


def _digest(path: str) -> bytes | None:
    """A hash of the unpacked file: empty if it is empty or missing, and None if it is damaged."""
    import hashlib

    digest, has_content = hashlib.sha256(), False
    try:
        for block in _unpacked(path) if _size(path) else ():
            digest.update(block)
            has_content = True
    except UnreadableError:
        return None
    return digest.digest() if has_content else b""


def _size(path: str) -> int | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def readable_metrics(
    rules: Sequence[Rule], text: Callable[[int], str], sizes: Sequence[int | None]
) -> dict[str, float]:
    """The metrics in a result's files. If the daemon can read it, it gets the same values."""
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
    rules: Sequence[Rule],
    one: dict[str, float],
    other: dict[str, float],
    needs_same_metrics: bool = True,
) -> str | None:
    """Why two runs differ, if they do. Without `needs_same_metrics`, one may give more metrics."""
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
    compared = {name for name in more if any(r.compares for r in possible.get(name, plain))}
    lacking = more.keys() - fewer.keys()
    if compared & fewer.keys():
        lacking &= compared if needs_same_metrics else set()
    return f"only one of them gives {min(lacking)}" if lacking else None
