"""`kotree check --output`: a spec's metrics, read from samples of what the program writes."""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from generator.programs.outputs import PartialText, UnreadableError, read_output
from generator.programs.results import RESULT_SOURCES, Found, as_on_screen, find_metrics
from generator.programs.scoring import SCORE
from kotree_cli import text
from specs import InputError, Spec
from specs.errors import suggest
from specs.spec import MEASURED

_SHOWN_CHARACTERS = 120


class Origin(NamedTuple):
    """Where a value came from. A size has no line, nor has the end of a huge file a line number."""

    file: str
    line: int | None
    text: str | None


class Samples:
    """The metrics that a spec would read from sample files.

    Each argument is `SOURCE=FILE`, or a file that stands for all sources that have no other.
    """

    def __init__(self, spec: Spec, arguments: Sequence[str]) -> None:
        self._spec = spec
        self._has_plain = any(
            not m.marker and m.name not in MEASURED for m in spec.reported_metrics
        )
        self._files, self._for_the_rest = self._assign(arguments)
        self._outputs = as_on_screen(self._read)
        self._found = self._find()

    @property
    def values(self) -> dict[str, float]:
        """NaN for a metric that was not read."""
        found = {name: where.reading.value for name, where in self._found.items()}
        return {name: found.get(name, math.nan) for name in self._spec.metric_names}

    @property
    def origins(self) -> dict[str, Origin]:
        return {name: self._origin(name, where) for name, where in self._found.items()}

    def describe(self) -> str:
        values = [
            (name, f"{value:.15g}") for name, value in self.values.items() if name in self._found
        ]
        return (
            f"Where each metric stands:\n{text.aligned(self._rows())}\n"
            f"From {self._names()}, kotree would read:\n{text.aligned(values) or '  nothing'}"
        )

    def _assign(self, arguments: Sequence[str]) -> tuple[dict[str, Path], Path | None]:
        known = [metric.marker.source for metric in self._spec.metrics if metric.marker]
        known += [SCORE] * bool(self._spec.score) + list(RESULT_SOURCES)
        files: dict[str, Path] = {}
        bare = []
        for argument in arguments:
            source, equals, name = argument.partition("=")
            if not equals or os.path.exists(argument):
                source, name = Path(argument).name, argument
                if len(arguments) == 1 or source not in known:
                    bare.append(Path(name))
                    continue
            # On BOINC, a metric with no `from` may be in an output file of any name.
            if source not in known and not self._has_plain:
                raise InputError(f"the spec reads nothing from '{source}'{suggest(source, known)}")
            if source in files:
                raise InputError(f"--output gives two samples of {source}")
            files[source] = Path(name)
        for path in (*files.values(), *bare):
            if not os.path.isfile(path):
                raise InputError(f"there is no file {path}")
        if len(bare) > 1:
            raise InputError(
                f"say which output each sample is, as in --output {known[0]}={bare[0]}"
            )
        return files, bare[0] if bare else None

    def _path(self, source: str) -> Path | None:
        return self._files.get(source, self._for_the_rest)

    def _names(self) -> str:
        paths = filter(None, [*self._files.values(), self._for_the_rest])
        return " and ".join(dict.fromkeys(map(str, paths)))

    def _read(self, source: str) -> str | None:
        path = self._path(source)
        return read_output(path) if path else None

    def _size(self, source: str) -> int | None:
        path = self._path(source)
        return path.stat().st_size if path else None

    def _sources(self) -> list[str]:
        """Where metrics with no `from` are looked for, in the order of a real job."""
        marked = {metric.marker.source for metric in self._spec.metrics if metric.marker}
        order = [SCORE] * bool(self._spec.score) + list(RESULT_SOURCES)
        others = [name for name in self._files if name not in {*order, *marked}]
        sources = [name for name in (*order[:-1], *others, order[-1]) if name in self._files]
        if self._for_the_rest:
            sources.insert(len(sources) - ("stderr" in sources), str(self._for_the_rest))
        return sources

    def _find(self) -> dict[str, Found]:
        sources = self._sources()
        metrics = [
            metric
            for metric in self._spec.reported_metrics
            if (self._path(metric.marker.source) if metric.marker else sources)
        ]
        try:
            return find_metrics(self._spec, metrics, self._outputs, sources, self._size)[0]
        except UnreadableError as error:
            wanted = {metric.marker and metric.marker.source for metric in metrics}
            stands_for_several = self._for_the_rest and len(wanted - self._files.keys()) > 1
            hint = "\nThe spec reads several outputs. Give each its sample: --output SOURCE=FILE"
            raise InputError(
                f"a result like {self._names()} would be set aside: {error}"
                + hint * bool(stands_for_several)
            ) from error
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error

    def _origin(self, name: str, found: Found) -> Origin:
        file, start = str(self._path(found.source)), found.reading.start
        marker = next(metric.marker for metric in self._spec.metrics if metric.name == name)
        if marker and marker.kind == "size":
            return Origin(file, None, None)
        output = self._outputs(found.source) or ""
        is_counted = not (isinstance(output, PartialText) and start >= output.gap)
        margin = output.rfind("\n", 0, start) + 1
        left = max(margin, start - _SHOWN_CHARACTERS * 2 // 3)
        line = output[left : left + _SHOWN_CHARACTERS + 1].partition("\n")[0]
        shown = "..." * (left > margin) + line[:_SHOWN_CHARACTERS].strip().replace("\t", " ")
        number = output.count("\n", 0, start) + 1 if is_counted else None
        return Origin(file, number, shown + "..." * (len(line) > _SHOWN_CHARACTERS))

    def _rows(self) -> Iterator[tuple[str, str]]:
        origins = self.origins
        for metric in self._spec.reported_metrics:
            if metric.name in origins:
                file, line, shown = origins[metric.name]
                place = f"{file}:{line}" if line else file
                if metric.marker and metric.marker.summary == "mean":
                    place = f"the rows up to {place}"
                yield metric.name, f"the size of {file}" if shown is None else f"{place}: {shown}"
            elif metric.name in MEASURED and not metric.marker:
                yield metric.name, "kotree measures it"
            else:
                source = metric.marker.source if metric.marker else "stdout"
                yield metric.name, f"not tried; add --output {source}=FILE"
