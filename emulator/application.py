"""What stands in for the program: the spec's formulas, or a table of measured runs."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from generator.forecasts.loading import with_job_forecasts
from specs import InputError, Spec, Table
from specs.arrays import Bools, Floats, Ints
from specs.expression import Reference
from specs.files import read_text
from specs.model import FAIL, TIME, simulate, uniform
from specs.parser import with_model
from specs.spec import MEASURED, NO_CASE
from specs.tables import parse_table

_TIME_COLUMNS = (TIME, "cpu_time", "run_time", "runtime", "seconds", "elapsed")
_LEAST_SECONDS = 1e-3
_STARTS_AS_MODEL = re.compile(r"(?:\s*+#.*+)*+\s*+[@$]")


class Runs(NamedTuple):
    seconds: Floats  # on the reference core
    metrics: Floats  # [jobs, declared metrics]
    crashes: Bools


class Application(Protocol):
    def __call__(self, params: Floats, cases: Ints, seeds: Ints) -> Runs: ...


def load_application(spec: Spec, paths: Sequence[Path] = ()) -> Application:
    """From the spec itself, a second file of formulas, or tables that join line by line."""
    texts = [read_text(path) for path in paths]
    if len(texts) == 1 and _STARTS_AS_MODEL.match(texts[0]):
        return Formulas(with_model(spec, texts[0], str(paths[0])))
    return Measurements(spec, _tables(spec, texts, paths)) if paths else Formulas(spec)


class Formulas:
    def __init__(self, spec: Spec) -> None:
        used = {r.name for formula in spec.model for r in formula.expression.references}
        self._spec = with_job_forecasts(spec, used)
        targets = {formula.target for formula in spec.model}
        for name in (TIME, *(metric.name for metric in spec.reported_metrics)):
            if name not in targets and name not in MEASURED:
                raise InputError(
                    f"the emulator needs a formula ${name}=...; under a @parameter or @model, "
                    "in the spec or in a file given with --model"
                )

    def __call__(self, params: Floats, cases: Ints, seeds: Ints) -> Runs:
        values = simulate(self._spec, params, cases, seeds)
        metrics = np.full((len(params), len(self._spec.metrics)), np.nan)
        for index, metric in enumerate(self._spec.metrics):
            if metric.name in values:
                metrics[:, index] = (
                    np.rint(values[metric.name]) if metric.integer else values[metric.name]
                )
        crashes = np.isnan(values[TIME])
        if FAIL in values:
            crashes |= uniform(seeds, FAIL) < values[FAIL]
        return Runs(np.fmax(values[TIME], _LEAST_SECONDS), metrics, crashes)


class Measurements:
    """A job gets the nearest measured row; one of them, by its seed, where a point was repeated.

    A row without its metrics is a crash.
    """

    def __init__(self, spec: Spec, tables: Sequence[Table]) -> None:
        def holder(*names: str) -> Table:
            return next((table for table in tables if table.find(*names)), tables[0])

        self._space = spec.space
        params = spec.canonical(np.column_stack([holder(p.name).values_of(p) for p in spec.space]))
        self._metrics = np.full((len(params), len(spec.metrics)), np.nan)
        self._reported = np.array([not metric.formula for metric in spec.metrics], dtype=bool)
        for index in np.flatnonzero(self._reported).tolist():
            name = spec.metric_names[index]
            self._metrics[:, index] = holder(name).numbers(name, allow_missing=True)
        if spec.predict:

            def metric(reference: Reference) -> Floats:
                if formula := spec.derived.get(reference.name):
                    return formula.evaluate(lookup, len(params))
                return holder(reference.name).numbers(reference.name, allow_missing=True)

            lookup = spec.lookup(params, np.full(len(params), NO_CASE), metric)
            seconds = spec.flops(spec.predict, lookup, len(params)) / spec.reference_speed
        elif column := holder(*_TIME_COLUMNS).find(*_TIME_COLUMNS):
            seconds = holder(column).numbers(column, allow_missing=True)
        else:
            raise InputError(
                f"{tables[0].source} needs a column 'time' in seconds, or the spec a @predict"
            )
        if not np.isfinite(seconds).any():
            raise InputError(f"{tables[0].source} has no row with a length")
        known = np.isfinite(seconds)
        self._seconds = np.fmax(np.where(known, seconds, np.median(seconds[known])), _LEAST_SECONDS)
        with np.errstate(over="ignore"):
            unit = spec.space.to_unit(params).clip(-1e100, 1e100)
        points, owners, self._repeats = np.unique(
            unit, axis=0, return_inverse=True, return_counts=True
        )
        self._rows = np.argsort(owners, kind="stable")
        self._firsts = np.cumsum(self._repeats) - self._repeats
        self._points = KDTree(points)

    def __call__(self, params: Floats, cases: Ints, seeds: Ints) -> Runs:
        nearest = self._points.query(self._space.to_unit(params))[1]
        rows = self._rows[self._firsts[nearest] + seeds % self._repeats[nearest]]
        metrics = self._metrics[rows]
        return Runs(self._seconds[rows], metrics, np.isnan(metrics[:, self._reported]).any(axis=1))


def _tables(spec: Spec, texts: Sequence[str], paths: Sequence[Path]) -> list[Table]:
    """Columns with no header are the parameters, the metrics and the time, in that order."""
    names = list(dict.fromkeys([*spec.space.names, *(m.name for m in spec.reported_metrics), TIME]))
    tables: list[Table] = []
    for text, path in zip(texts, paths, strict=True):
        content = _tuning_cache(spec, text, path) if text.lstrip().startswith("{") else text
        unnamed = names[sum(len(table.columns) for table in tables) :] or ["unused"]
        tables.append(parse_table(content, str(path), expect=names, unnamed=unnamed).reported())
        if len(tables[-1]) != len(tables[0]):
            raise InputError(
                f"{path} has {len(tables[-1])} rows, but {paths[0]} has {len(tables[0])}"
            )
    return tables


def _tuning_cache(spec: Spec, text: str, path: Path) -> str:
    """Kernel Tuner's JSON, as CSV. A failed run has an error's name in place of its metric."""
    try:
        entries = pd.DataFrame(list(json.loads(text)["cache"].values()))
    except (
        ValueError,
        KeyError,
        AttributeError,
        TypeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise InputError(f"{path} is neither a table nor a Kernel Tuner cache") from error
    for name in entries.columns.difference(list(spec.space.names)):
        entries[name] = pd.to_numeric(entries[name].astype(str), errors="coerce")
    return entries.to_csv(index=False)
