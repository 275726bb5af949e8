"""A spec's metrics, read from a job's outputs."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from generator.programs.forms import field_reading, standard_fields
from generator.programs.json_values import key_hint
from generator.programs.markers import read_marked
from generator.programs.outputs import PartialText, Reading, UnreadableError, quoted
from generator.programs.terminal import as_shown
from generator.programs.truncation import check_complete
from generator.programs.units import conversion_for
from specs import Spec
from specs.spec import MEASURED, Metric

# The text of "stdout", "stderr" or an output file, or None if the job left no such thing.
Outputs = Callable[[str], str | None]
# The bytes of the same.
Sizes = Callable[[str], int | None]

# Where a metric with no `from` is looked for, in this order.
RESULT_SOURCES = ("out", "stdout", "stderr")
_FULL_DISK = ("No space left on device", "Disk quota exceeded", "not enough space on the disk")


class ParsedResult(NamedTuple):
    metrics: list[float]  # in spec order
    echo: dict[str, str] | None  # parameters that the result names


class Found(NamedTuple):
    source: str
    reading: Reading


def parse_result(
    spec: Spec,
    outputs: Outputs,
    sources: Sequence[str],
    *,
    sizes: Sizes | None = None,
    units: dict[str, str] | None = None,
) -> ParsedResult:
    """Metrics with no `from` are taken from the first of `sources` that has them all.

    `units` holds the unit in which each metric was first printed, and gains those that it lacks.
    """
    found, echo = find_metrics(spec, spec.reported_metrics, as_on_screen(outputs), sources, sizes)
    if units is not None:
        unconverted = {metric.name for metric in spec.metrics if not metric.unit}
        _check_units({n: where.reading for n, where in found.items() if n in unconverted}, units)
    values = {name: where.reading.value for name, where in found.items()}
    return ParsedResult([values.get(name, math.nan) for name in spec.metric_names], echo)


def as_on_screen(outputs: Outputs) -> Outputs:
    """Reads each source once, and names it in any complaint."""

    @cache
    def output(source: str) -> str | None:
        try:
            text = outputs(source)
        except UnreadableError as error:
            raise UnreadableError(f"{source}: {error}") from None
        return text if text is None or isinstance(text, PartialText) else as_shown(text)

    return output


def find_metrics(
    spec: Spec,
    metrics: Sequence[Metric],
    outputs: Outputs,
    sources: Sequence[str],
    sizes: Sizes | None,
) -> tuple[dict[str, Found], dict[str, str] | None]:
    """Where each of these metrics stands, and the parameters that the result names."""
    plain = [metric for metric in metrics if not metric.marker]
    has_plain = any(metric.name not in MEASURED for metric in plain)
    if has_plain or any(metric.marker and metric.marker.kind != "size" for metric in metrics):
        _check_disk(outputs("stderr") or "")
    found = {metric.name: _marked(metric, outputs, sizes) for metric in metrics if metric.marker}
    if not has_plain:
        return found, None
    standard, echo = _standard(spec, plain, outputs, sources)
    return found | standard, echo


def _check_disk(stderr: str) -> None:
    """Raises if the disk was full, since the last value in an output may then be an early one."""
    for message in _FULL_DISK:
        if message in stderr:
            raise UnreadableError(f'stderr says "{message}", so output may be missing')


def _check_units(readings: dict[str, Reading], units: dict[str, str]) -> None:
    # Zero is the same in any unit, and programs often print it with none.
    printed = {n: r.unit for n, r in readings.items() if r.value and math.isfinite(r.value)}
    for name, unit in printed.items():
        if (known := units.get(name, unit)) != unit:
            now, before = (f"in {quoted(u)}" if u else "with no unit" for u in (unit, known))
            fix = conversion_for(unit, known)
            raise UnreadableError(f"{name} is printed {now}, and earlier {before}; {fix}")
    for name, unit in printed.items():
        if units.setdefault(name, unit) != unit:  # another thread came first
            _check_units(readings, units)


def _marked(metric: Metric, outputs: Outputs, sizes: Sizes | None) -> Found:
    marker = metric.marker
    assert marker
    source = marker.source
    if marker.kind == "size":
        if sizes and (size := sizes(source)) is not None:
            return Found(source, Reading(float(size), "", 0, 0, 0))
    elif (text := outputs(source)) is not None:
        try:
            reading = read_marked(
                text,
                marker.kind,
                marker.text,
                first=marker.first,
                summary=marker.summary,
                unit=metric.unit,
                integer=metric.integer,
            )
        except UnreadableError as error:
            raise UnreadableError(f"{metric.name} in {source}: {error}") from None
        return Found(source, reading)
    raise UnreadableError(f"{metric.name}: the job left no {source}")


def _standard(
    spec: Spec, metrics: list[Metric], outputs: Outputs, sources: Sequence[str]
) -> tuple[dict[str, Found], dict[str, str] | None]:
    names = [metric.name for metric in metrics]
    needed = [name for name in names if name not in MEASURED]
    complaint = None
    for source in sources:
        # A validator compared the part that is in a file, and never saw standard error.
        if source == "stderr" and complaint and spec.quorum > 1:
            break
        text = outputs(source) or ""
        try:
            fields = standard_fields(text, names, needed, spec.space.names)
            missing = [name for name in needed if name not in fields]
            if not missing:
                found = {}
                for metric in (metric for metric in metrics if metric.name in fields):
                    name = metric.name
                    reading = field_reading(text, name, fields[name], metric.unit, metric.integer)
                    check_complete(text, reading)
                    found[name] = Found(source, reading)
                echoed = (n for n in spec.space.names if n in fields and not fields[n].fault)
                return found, {name: fields[name].written for name in echoed} or None
        except UnreadableError as error:
            raise UnreadableError(f"{source}: {error}") from None
        if len(missing) < len(needed):
            complaint = complaint or f"{source} gives no value for {', '.join(missing)}"
    nothing = f"found no <out> element, JSON object or {needed[0]}=... in {', '.join(sources)}"
    texts = [outputs(source) or "" for source in sources]
    raise UnreadableError((complaint or nothing) + _hint(needed, texts))


def _hint(names: list[str], texts: list[str]) -> str:
    for name in names:
        if not any(name in text for text in texts):
            # Only a hint, since T and t are often two things.
            spelling = re.compile(rf'\b({re.escape(name)})"?[ \t]*+[:=]', re.IGNORECASE)
            for match in filter(None, map(spelling.search, texts)):
                return f"; letter case counts, and it has {quoted(match[1])}"
    for text in texts:
        if isinstance(text, PartialText):
            return f"; {text.reason}"
        if len(names) == 1 and (hint := key_hint(text, names[0])):
            return hint
    return ""
