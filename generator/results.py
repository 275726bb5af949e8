"""Reading metrics from what a program wrote. It ran on a stranger's computer: expect anything."""

import json
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from specs import MEASURED, NUMBER, Marker, Spec, decode, to_float

MAX_OUTPUT_BYTES = 16 * 2**20
_VALUE = rf"[-+]?(?:{NUMBER}|(?:nan|inf|infinity)\b)"
_AFTER_MARKER = re.compile(rf"[\s:=]{{0,200}}({_VALUE})", re.IGNORECASE)
_ONE_VALUE = re.compile(_VALUE, re.IGNORECASE)
_OUT = re.compile(r"<out(?P<attributes>\s[^<>]{0,20000})?>(?P<values>[^<>]{0,20000})</out\s*>")
_ECHO = re.compile(r"""\bparams\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_PAIR = re.compile(r"(?<![\w.-])(\w{1,200})[ \t]{0,99}=[ \t]{0,99}((?:[^\s;=,]|,[0-9]){1,200})")
_OBJECT_START = re.compile(r'\{\s{0,99}"')
_MAX_OBJECTS_TRIED = 1000
_MAX_OBJECT_CHARACTERS = 2**20

# The text of "stdout", "stderr" or an output file, or None if the job left no such thing.
Outputs = Callable[[str], str | None]


class UnreadableError(ValueError):
    """Why a result cannot be used."""


class Reading(NamedTuple):
    metrics: list[float]  # in spec order
    echo: dict[str, str] | None  # parameters that the result names


def read_output(path: Path) -> str | None:
    """An output file's text. Of a very long one, the beginning and the end."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return None
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size <= MAX_OUTPUT_BYTES:
                return decode(file.read(size))
            head = file.read(MAX_OUTPUT_BYTES // 2)
            file.seek(-MAX_OUTPUT_BYTES // 2, os.SEEK_END)
            tail = file.read(MAX_OUTPUT_BYTES // 2)
    except (FileNotFoundError, NotADirectoryError):
        return None
    # A line that was cut could end in half a number.
    return decode(head.rpartition(b"\n")[0] + b"\n" + tail.partition(b"\n")[2])


def parse_result(spec: Spec, outputs: Outputs, sources: Sequence[str]) -> Reading:
    """Metrics with no `from` are taken from the first of `sources` that has them all."""
    found = {m.name: _after(m.marker, m.name, outputs) for m in spec.metrics if m.marker}
    plain = [metric.name for metric in spec.metrics if not metric.marker]
    echo = None
    if set(plain) - set(MEASURED):
        values, echo = _standard(spec, plain, outputs, sources)
        found |= values
    return Reading([found.get(name, float("nan")) for name in spec.metric_names], echo)


def _after(marker: Marker, name: str, outputs: Outputs) -> float:
    text = outputs(marker.source)
    if text is None:
        raise UnreadableError(f"{name}: the job left no {marker.source}")
    start = text.find(marker.text) if marker.first else text.rfind(marker.text)
    if start < 0:
        raise UnreadableError(f'{name}: there is no "{marker.text}" in {marker.source}')
    end = start + len(marker.text)
    number = _AFTER_MARKER.match(text, end)
    if not number:
        follows = text[end : end + 30]
        raise UnreadableError(f'{name}: "{marker.text}" is followed by {follows!r}, not a number')
    return to_float(number[1])


def _standard(
    spec: Spec, names: list[str], outputs: Outputs, sources: Sequence[str]
) -> tuple[dict[str, float], dict[str, str] | None]:
    needed = [name for name in names if name not in MEASURED]
    complaint = None
    for source in sources:
        text = outputs(source) or ""
        try:
            for form in (_out_element, _json_object, _pairs):
                fields = form(spec, names, text)
                missing = [name for name in needed if name not in fields]
                if not missing:
                    values = {n: _number(n, fields[n]) for n in names if n in fields}
                    return values, {n: fields[n] for n in spec.space.names if n in fields} or None
                if len(missing) < len(needed):
                    complaint = complaint or f"{source} gives no value for {', '.join(missing)}"
        except UnreadableError as error:
            raise UnreadableError(f"{source}: {error}") from None
    raise UnreadableError(
        complaint
        or f"found no <out> element, JSON object or {needed[0]}=... in {', '.join(sources)}"
    )


def _number(name: str, text: str) -> float:
    if not _ONE_VALUE.fullmatch(text):
        raise UnreadableError(f"{name} is {text[:30]!r}, not a number")
    return to_float(text)


def _out_element(spec: Spec, names: list[str], text: str) -> dict[str, str]:
    elements = list(_OUT.finditer(text))
    if not elements:
        return {}
    values = elements[-1]["values"].replace(",", " ").split()
    if len(values) < len(names):
        names = [name for name in names if name not in MEASURED]
    if len(values) != len(names):
        raise UnreadableError(f"<out> holds {len(values)} values, for {len(names)} metrics")
    fields = dict(zip(names, values, strict=True))
    if echo := _ECHO.search(elements[-1]["attributes"] or ""):
        written = echo[1] or echo[2] or ""
        params = [p.strip() for p in written.split(",")]
        params = params if len(params) == len(spec.space) else written.split()
        if len(params) != len(spec.space):
            raise UnreadableError(f"<out> names {written[:60]!r} for {len(spec.space)} parameters")
        fields |= zip(spec.space.names, params, strict=True)
    return fields


def _json_object(spec: Spec, names: list[str], text: str) -> dict[str, str]:
    """The last object that has the most metrics."""
    best: dict[str, str] = {}
    for found in _json_objects(text):
        fields: dict[str, str] = {}
        for part in (*(v for v in found.values() if isinstance(v, dict)), found):
            fields |= {k: _json_text(v) for k, v in part.items() if not isinstance(v, dict | list)}
        if len(fields.keys() & names) >= max(len(best.keys() & names), 1):
            best = fields
    return best


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    # Numbers stay as they were printed, since their digits say how exact an echo is.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    # Bounding the search keeps a file of opening braces from taking quadratic time.
    text = text[-_MAX_OBJECT_CHARACTERS:]
    position = failures = 0
    while (start := _OBJECT_START.search(text, position)) and failures < _MAX_OBJECTS_TRIED:
        position = start.end()
        failures += 1
        with suppress(ValueError, RecursionError):
            found, position = decoder.raw_decode(text, start.start())
            failures -= 1
            yield found


def _json_text(value: str | bool | None) -> str:
    # JavaScript and Go write NaN as null.
    return "nan" if value is None else value.strip() if isinstance(value, str) else str(value)


def _pairs(spec: Spec, names: list[str], text: str) -> dict[str, str]:
    """The last value of each metric. A parameter counts only on a line that holds nothing else."""
    fields = {}
    for match in _PAIR.finditer(text):
        name, value = match[1], match[2]
        if name in names:
            fields[name] = value
        elif name in spec.space.names:
            alone = text[match.start() - 1 : match.start()] in ("", "\n")
            if alone and text[match.end() : match.end() + 1] in ("", "\n"):
                fields[name] = value
    return fields
