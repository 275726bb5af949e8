"""Finds the columns that hold the core count, the time and the program."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assessment.telemetry.columns import is_duration, read_numbers, spelled
from assessment.telemetry.units import words_of
from specs import InputError, Table
from specs.arrays import Floats
from specs.tables import fold

_UNIT = r"(?:core|thread|cpu|proc|processor|process|rank|worker)(?:e?s)?"
_COUNT = re.compile(rf"(?:omp_)?(?:(?:n|nr|num|number_of)_?)?{_UNIT}(?:_?count)?")
_ONE_HOT = re.compile(r"(?:core|thread)s?_?([1-9][0-9]{0,5})")
_PROGRAMS = ("program", "app", "application", "benchmark", "workload", "executable", "name")
# A name with one of these is not how long the run took.
_NOT_THE_RUN_TIME = re.compile(
    r"start|end|submit|wait|cpu|user|sys(?:tem)?|limit|step|cores?|threads?"
)
_MOST_CORES = 10**7


@dataclass(frozen=True)
class Layout:
    """Of a table of scaling runs."""

    cores: list[str]  # one column of counts, or a column of 0 and 1 for each count
    measure: str
    is_speedup: bool  # or else the measure is a time

    def counts(self, table: Table) -> Floats:
        if len(self.cores) == 1:
            return read_counts(table, self.cores[0])
        flags = np.column_stack([table.numbers(name) for name in self.cores])
        if (wrong := ~np.isin(flags, (0, 1)).all(axis=1) | (flags.sum(axis=1) != 1)).any():
            reason = f"exactly one of {', '.join(self.cores)} must be 1, and the others 0"
            raise table.error(int(wrong.argmax()), self.cores[0], reason)
        counts: Floats = flags @ [float(re.sub(r"\D", "", name)) for name in self.cores]
        return counts

    def times(self, table: Table) -> Floats:
        """From speed-ups, they are relative ones. NaN where a run has no positive measure."""
        values = read_numbers(table, self.measure)
        values = np.where(values > 1e-30, values, np.nan)
        return 1 / values if self.is_speedup else values


def read_counts(table: Table, name: str) -> Floats:
    counts = read_numbers(table, name)
    wrong = (counts < 1) | (counts > _MOST_CORES) | (counts % 1 > 0)
    table.refuse(
        name, wrong, "is not a core count; for a run's time or speed-up, give --time or --speedup"
    )
    return counts


def find_layout(
    table: Table, *, cores: str | None = None, time: str | None = None, speedup: str | None = None
) -> Layout:
    if time and speedup:
        raise InputError("give --time or --speedup, not both")
    counts = spelled(table, [cores]) if cores else _find_counts(table)
    given = time or speedup
    measure = spelled(table, [given])[0] if given else _find_measure(table)
    if measure in counts:
        raise InputError(f"'{measure}' cannot be both the core count and its time or speed-up")
    return Layout(counts, measure, bool(speedup) if given else sounds_like_speedup(measure))


def find_program(table: Table, given: str | None) -> str | None:
    return spelled(table, [given])[0] if given else table.find(*_PROGRAMS)


def sounds_like_count(name: str) -> bool:
    return bool(_COUNT.fullmatch(fold(name)))


def sounds_like_speedup(name: str) -> bool:
    return "speedup" in "".join(words_of(name))


def sounds_like_time(name: str) -> bool:
    """`performance` is what tables of configurable programs call the run time."""
    is_other = any(map(_NOT_THE_RUN_TIME.fullmatch, words_of(name))) or fold(name) == "cputime"
    return (is_duration(name) and not is_other) or fold(name) == "performance"


def _find_counts(table: Table) -> list[str]:
    one_hot = [name for name in table.columns if _ONE_HOT.fullmatch(fold(name))]
    if len(one_hot) > 1:
        return one_hot
    found = list(filter(sounds_like_count, table.columns))
    advice = (
        "say with --cores which column is a run's core count, or with --target which is the best"
    )
    return [_only(table, found, advice)]


def _find_measure(table: Table) -> str:
    found = list(filter(sounds_like_time, table.columns))
    if len(found) != 1:
        found = list(filter(sounds_like_speedup, table.columns)) or found
    advice = (
        "say with --time or --speedup which column measures a run, "
        "or with --target which is the best core count"
    )
    return _only(table, found, advice)


def _only(table: Table, found: Sequence[str], advice: str) -> str:
    if len(found) != 1:
        raise InputError(f"{table.source}: {advice} ({', '.join((found or table.columns)[:12])})")
    return found[0]
