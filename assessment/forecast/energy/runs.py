"""A table of measured runs as numbers, and what each of its columns may be used for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from assessment.forecast.energy.identities import find_identities
from assessment.forecast.splits import row_groups
from assessment.telemetry.columns import (
    MOST_COLUMNS,
    is_duration,
    lookalikes,
    read_columns,
    read_numbers,
    refuse_no_input,
    refuse_target_as_input,
    rows_with,
    sounds_measured,
    spelled,
)
from assessment.telemetry.units import words_of
from specs import InputError, Table
from specs.arrays import Bools, Floats, Ints

FEWEST_RUNS = 10


@dataclass(frozen=True, eq=False)
class Runs:
    table: Table  # that they were read from
    target: str
    names: list[str]  # of the inputs
    levels: dict[str, list[str]]  # the words of each input that is text
    inputs: Floats  # [runs, names]; a word is its index, and a missing number is NaN
    energy: Floats
    before: list[str]  # the inputs that are known before a run
    left_out: dict[str, str]  # by column, why
    warnings: list[str]

    def __len__(self) -> int:
        return len(self.energy)

    @property
    def after(self) -> list[str]:
        return [name for name in self.names if name not in self.before]

    def rows(self, which: Ints | Bools) -> "Runs":
        return replace(self, inputs=self.inputs[which], energy=self.energy[which])

    def only(self, names: Sequence[str]) -> "Runs":
        return replace(
            self,
            names=list(names),
            levels={name: self.levels[name] for name in names if name in self.levels},
            inputs=self.inputs[:, [self.names.index(name) for name in names]],
            before=[name for name in self.before if name in names],
        )

    def configurations(self) -> Ints:
        """A number for each run, shared by those that agree in all that is known beforehand."""
        return row_groups(self.only(self.before or self.names).inputs)


def read_runs(
    table: Table,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    before: Sequence[str] | None = None,
    after: Sequence[str] | None = None,
) -> Runs:
    if before and after:
        raise InputError("give --before or --after, not both: each is the rest of the columns")
    target = spelled(table, [target])[0] if target else _find_target(table)
    features, before, after = (spelled(table, names or []) for names in (features, before, after))
    named = features + before
    refuse_target_as_input(target, named)
    table, warnings = _measured_rows(table, target)
    energy = read_numbers(table, target)
    others = [name for name in table.columns if name != target]

    wanted = list(dict.fromkeys(named)) if features else others
    columns, levels, left_out = read_columns(table, wanted, named)
    warnings += lookalikes(levels)
    numeric = {name: values for name, values in columns.items() if name not in levels}
    if len(others) <= MOST_COLUMNS:
        numeric |= _readable_numbers(table, [name for name in others if name not in wanted])
    for name, reason in _giveaways(target, energy, numeric).items():
        if name in named:
            warnings.append(f"{reason}. If it was computed so, {name} gives the answer away.")
        elif name in columns:
            left_out[name] = reason
    names = [name for name in columns if name not in left_out]
    refuse_no_input(table, names, left_out)

    if before or after:
        known = [name for name in names if (name in before if before else name not in after)]
        if not known:
            raise InputError(f"{table.source}: none of the inputs is known before a run")
        if doubted := [n for n in known if n not in (*named, *levels) and sounds_measured(n)]:
            warnings.append(
                f"Taken as known before a run: {', '.join(doubted)}. If not, add to --after."
            )
    else:
        known = [name for name in names if name in levels or not sounds_measured(name)]
    inputs = np.column_stack([columns[name] for name in names])
    runs = Runs(table, target, names, levels, inputs, energy, known, left_out, warnings)
    return runs.only(names)


def _find_target(table: Table) -> str:
    found = [name for name in table.columns if {"energy", "joules"} & set(words_of(name))]
    if len(found) != 1:
        some = ", ".join((found or table.columns)[:12])
        raise InputError(f"{table.source}: say with --target which column is the energy ({some})")
    return found[0]


def _measured_rows(table: Table, target: str) -> tuple[Table, list[str]]:
    energy = read_numbers(table, target)
    measured = ~np.isnan(energy)
    if measured.sum() < FEWEST_RUNS:
        raise InputError(
            f"{table.source} gives {target} for {measured.sum()} runs, "
            f"and a model needs at least {FEWEST_RUNS}"
        )
    if np.ptp(energy[measured]) == 0:
        raise InputError(f"{table.source}: {target} never changes, so there is nothing to learn")
    return rows_with(table, target, measured)


def _readable_numbers(table: Table, names: Sequence[str]) -> dict[str, Floats]:
    """For columns that nobody asked for, whose mistakes should stop nothing."""
    columns = {}
    for name in names:
        try:
            columns[name] = read_numbers(table, name)
        except InputError:
            continue
    return columns


def _giveaways(target: str, energy: Floats, columns: Mapping[str, Floats]) -> dict[str, str]:
    reasons = {}
    for identity in find_identities(energy, columns):
        # Run time stays, as in the paper. Without its partner it gives nothing away.
        others = [name for name in identity.columns if not is_duration(name)]
        for name in others or identity.columns:
            reasons[name] = f"{target} is a fixed multiple of {identity.formula}"
    return reasons
