"""What a model learns from: a row for each configuration, with its best core count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from assessment.forecast.cores.curves import Curves, cost
from specs import Table
from specs.arrays import Bools, Floats, Ints

FEWEST_EXAMPLES, FEWEST_PROGRAMS = 10, 3


@dataclass(frozen=True)
class Reading:
    """What the user says of a table. Columns that are not named are found by their names."""

    target: str | None = None
    features: Sequence[str] | None = None
    cores: str | None = None
    time: str | None = None
    speedup: str | None = None
    program: str | None = None
    probes: Sequence[int] | None = None
    tolerance: float | None = None


@dataclass(frozen=True, eq=False)
class Examples:
    table: Table  # a row for each example
    target: str
    names: list[str]  # of the inputs
    levels: dict[str, list[str]]  # the words of each input that is text
    inputs: Floats  # [examples, names]; a word is its index, and a missing number is NaN
    labels: Floats
    copies: Ints  # a number for each example, shared by duplicates
    program: str | None  # the column
    programs: Ints  # a number for each example's program; all 0 with no such column
    left_out: dict[str, str]  # by column, why
    warnings: list[str]
    reading: Reading  # reads another table in the same way
    curves: Curves | None = None
    settings: list[str] = field(default_factory=list)  # the columns that tell curves apart

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def word_counts(self) -> list[int]:
        return [len(self.levels.get(name, ())) for name in self.names]

    def costs(self, chosen: Floats) -> Floats:
        """What a count for each configuration costs, in time and in core-hours together."""
        assert self.curves
        return cost(chosen, np.log1p(self.curves.time_lost(chosen)), self.reading.tolerance or 0)

    def rows(self, which: Bools) -> "Examples":
        return replace(
            self,
            table=self.table.where(which),
            inputs=self.inputs[which],
            labels=self.labels[which],
            copies=np.unique(self.copies[which], return_inverse=True)[1],
            programs=np.unique(self.programs[which], return_inverse=True)[1],
            curves=self.curves.rows(which) if self.curves else None,
        )

    def only(self, names: Sequence[str]) -> "Examples":
        return replace(
            self,
            names=list(names),
            levels={name: self.levels[name] for name in names if name in self.levels},
            inputs=self.inputs[:, [self.names.index(name) for name in names]],
        )


def number_programs(names: Sequence[str], copies: Ints) -> Ints:
    """`ferret_1` and `ferret_2` are one program, and so are two that share a duplicate."""
    stems = [re.sub(r"[-_. ][0-9]+$", "", name) for name in names]
    words = stems if len(set(stems)) >= FEWEST_PROGRAMS else names
    named = np.unique(words, return_inverse=True)[1]
    first_copy = np.unique(copies, return_index=True)[1][copies]
    links = coo_array((np.ones(len(named)), (named, named[first_copy])), (named.max() + 1,) * 2)
    programs: Ints = connected_components(links, directed=False)[1][named].astype(np.int64)
    return programs
