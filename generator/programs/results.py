"""A spec's metrics, read from a job's outputs."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from generator.programs.columns import column_cells
from generator.programs.outputs import (
    UnreadableError,
    json_fields,
    number,
    number_after,
    out_element,
    pair_fields,
    quoted,
    split_params,
)
from specs import Spec
from specs.markers import Marker
from specs.spec import MEASURED

# The text of "stdout", "stderr" or an output file, or None if the job left no such thing.
Outputs = Callable[[str], str | None]


class ParsedResult(NamedTuple):
    metrics: list[float]  # in spec order
    echo: dict[str, str] | None  # parameters that the result names


def parse_result(
    spec: Spec,
    outputs: Outputs,
    sources: Sequence[str],
    *,
    sizes: Callable[[str], int | None] | None = None,
    units: dict[str, str] | None = None,
) -> ParsedResult:
    """Metrics with no `from` are taken from the first of `sources` that has them all."""
    found = {m.name: _marked(m.marker, m.name, outputs, sizes) for m in spec.metrics if m.marker}
    plain = [metric.name for metric in spec.reported_metrics if not metric.marker]
    echo = None
    if set(plain) - set(MEASURED):
        values, echo = _standard(spec, plain, outputs, sources)
        found |= values
    return ParsedResult([found.get(name, float("nan")) for name in spec.metric_names], echo)


def _marked(
    marker: Marker, name: str, outputs: Outputs, sizes: Callable[[str], int | None] | None
) -> float:
    if marker.kind == "size":
        size = sizes(marker.source) if sizes else None
        if size is None:
            raise UnreadableError(f"{name}: the job left no {marker.source}")
        return size
    text = outputs(marker.source)
    if text is None:
        raise UnreadableError(f"{name}: the job left no {marker.source}")
    try:
        if marker.kind == "column":
            which = "all" if marker.summary else "first" if marker.first else "last"
            cells = column_cells(text.split("\n"), marker.text, which)
            values = [number(name, cell.text) for cell in (cells if marker.summary else cells[-1:])]
            summaries = {"min": min(values), "max": max(values)}
            return summaries.get(marker.summary, sum(values) / len(values))
        if marker.kind != "after":
            raise UnreadableError(f"{marker.kind} cannot be read yet")
        return number_after(text, marker.text, marker.first)
    except UnreadableError as error:
        raise UnreadableError(f"{name} in {marker.source}: {error}") from None


def _standard(
    spec: Spec, names: list[str], outputs: Outputs, sources: Sequence[str]
) -> tuple[dict[str, float], dict[str, str] | None]:
    needed = [name for name in names if name not in MEASURED]
    complaint = None
    for source in sources:
        # A validator compared the part that is in a file, and never saw standard error.
        if source == "stderr" and complaint and spec.quorum > 1:
            break
        try:
            for fields in _forms(spec, names, outputs(source) or ""):
                missing = [name for name in needed if name not in fields]
                if not missing:
                    values = {n: number(n, fields[n]) for n in names if n in fields}
                    return values, {n: fields[n] for n in spec.space.names if n in fields} or None
                if len(missing) < len(needed):
                    complaint = complaint or f"{source} gives no value for {', '.join(missing)}"
        except UnreadableError as error:
            raise UnreadableError(f"{source}: {error}") from None
    nothing = f"found no <out> element, JSON object or {needed[0]}=... in {', '.join(sources)}"
    raise UnreadableError((complaint or nothing) + _other_case(needed, outputs, sources))


def _other_case(names: list[str], outputs: Outputs, sources: Sequence[str]) -> str:
    """Only a hint, since T and t are often two things."""
    texts = [outputs(source) or "" for source in sources]
    for name in names:
        if not any(name in text for text in texts):
            spelling = re.compile(rf'\b({re.escape(name)})"?[ \t]*+[:=]', re.IGNORECASE)
            for match in filter(None, map(spelling.search, texts)):
                return f"; letter case counts, and it has {quoted(match[1])}"
    return ""


def _forms(spec: Spec, names: list[str], text: str) -> Iterator[dict[str, str]]:
    if element := out_element(text):
        yield _out_fields(spec, names, *element)
    yield json_fields(text, names)
    yield pair_fields(text, names, spec.space.names)


def _out_fields(
    spec: Spec, names: list[str], values: list[str], echo: str | None
) -> dict[str, str]:
    if len(values) < len(names):
        names = [name for name in names if name not in MEASURED]
    if len(values) != len(names):
        raise UnreadableError(f"<out> holds {len(values)} values, for {len(names)} metrics")
    fields = dict(zip(names, values, strict=True))
    if echo is not None:
        # A program may echo a choice that holds a comma without its quotation marks.
        readings = split_params(echo), echo.strip().split(", "), echo.split()
        params = next((values for values in readings if len(values) == len(spec.space)), None)
        if params is None:
            raise UnreadableError(f"<out> names {quoted(echo)} for {len(spec.space)} parameters")
        fields |= zip(spec.space.names, params, strict=True)
    return fields
