"""A column whose cells carry their units, such as `980 W` and `1.02 kW`, as numbers in one unit.

That unit is the one in the column's name, or else the standard one of its kind. It never depends
on which cells a table happens to hold, so a later table is read as the first one was.
"""

import re
from collections.abc import Iterable

import numpy as np

from assessment.telemetry.units import Size, size_of, unit_of
from specs import InputError, Table
from specs.arrays import Floats
from specs.errors import quoted
from specs.tables.cells import MISSING

_Parts = dict[str, tuple[str, Size | None]]  # for each distinct cell, its number and its unit

_NUMBER_LIKE = re.compile(r"[-+\u2212]?(?:[.,]?[0-9][0-9.,'\s]*(?:[ed][-+]?[0-9]+)?|inf)", re.I)
_VERSION = re.compile(r"(?![1-9][0-9]{0,2}(?:\.[0-9]{3})+$)[0-9]+(?:\.[0-9]+){2,}")
_QUANTITY = re.compile(r"([-+\u2212]?[.,]?[0-9][0-9.,'\s]*+(?:[eE][-+]?[0-9]+)?)\s*(\D{1,20})")
_NOT_PLAIN = re.compile(r"[^-+.,0-9eE]")
# What nvidia-smi, ipmitool and Grafana write in place of a reading.
_NO_READING = MISSING | {
    *("[n/a]", "[not supported]", "[unknown error]", "[insufficient permissions]", "err!"),
    *("[gpu is lost]", "[gpu requires reset]", "[function not found]", "not supported"),
    *("no reading", "no data", "undefined"),
}


def is_missing(cell: str) -> bool:
    return cell.lower() in _NO_READING


def is_number_like(cell: str) -> bool:
    """Whether it is meant as a number, however badly written. 535.54.03 is not."""
    return bool(_NUMBER_LIKE.fullmatch(cell)) and not _VERSION.fullmatch(cell)


def has_unit(cell: str) -> bool:
    return _split(cell)[1] is not None


def units_in(table: Table, names: Iterable[str]) -> dict[str, str]:
    """The unit in which each column is read, where its cells or its name state one."""
    units = {}
    for name in names:
        column = table.find(name)
        if unit := _own_unit(column, _parts(table.text(column))) if column else unit_of(name):
            units[name] = unit
    return units


def read_quantities(table: Table, name: str, unit: str | None = None) -> Floats:
    """The column in `unit`, or else in its own. Numbers that state none are taken as they stand.

    An empty `unit` is for a model that learned from such numbers. It refuses cells with a unit.
    """
    cells, column = table.text(name), table.find(name) or name
    parts = _parts(cells)
    own = _own_unit(column, parts)
    if parts:
        bare = np.array([parts[cell][0] for cell in cells], dtype=object)
        values = table.with_columns({column: bare}).numbers(column, allow_missing=True)
    else:
        values = table.numbers(column, allow_missing=True)
    if any(size for _, size in parts.values()):
        wanted = (own or "") if unit is None else unit
        return values * _factors(table, column, parts, values, wanted)
    # Names match whatever their case, so a model's `power (mW)` finds `power (MW)`.
    if column != name and unit and own and (have := size_of(own)) and (want := size_of(unit)):
        if have.standard != want.standard:
            raise InputError(f"{table.source}, column {column}: it must be in {unit}")
        return values * (have.times / want.times)
    return values


def _split(cell: str) -> tuple[str, Size | None]:
    """The number and its unit. A missing cell's number is empty."""
    if (found := _QUANTITY.fullmatch(cell)) and (size := size_of(found[2])):
        return found[1].strip(), size
    return "" if is_missing(cell) else cell, None


def _parts(cells: list[str]) -> _Parts:
    """Each distinct cell, split. Most columns are plain numbers, and give nothing."""
    is_plain = not _NOT_PLAIN.search("".join(cells))
    return {} if is_plain else {cell: _split(cell) for cell in dict.fromkeys(cells)}


def _own_unit(column: str, parts: _Parts) -> str | None:
    """The cells outweigh the name, since the A of `Phase (A)` need not be amperes."""
    named = unit_of(column)
    first = next((size for _, size in parts.values() if size), None)
    if not first or (named and (size := size_of(named)) and size.standard == first.standard):
        return named
    return first.standard


def _factors(table: Table, column: str, parts: _Parts, values: Floats, unit: str) -> Floats:
    """For each row, what turns its number into `unit`."""
    cells, wanted = table.text(column), size_of(unit)
    example, first = next((cell, size) for cell, (_, size) in parts.items() if size)
    if not wanted or wanted.standard != first.standard:
        reason = f"{quoted(example)} cannot be converted to {unit}"
        if not unit:
            reason = f"{quoted(example)} has a unit, and the model's is unknown; train it with one"
        raise table.error(cells.index(example), column, reason)
    named = size_of(unit_of(column) or "")
    factors = {}
    for cell, (_, size) in parts.items():
        if size and size.standard != first.standard:
            reason = (
                f"{quoted(cell)} cannot be converted to the unit of {quoted(example)}; "
                "give each quantity a column of its own"
            )
            raise table.error(cells.index(cell), column, reason)
        size = size or (named if named and named.standard == first.standard else None)
        factors[cell] = size.times / wanted.times if size else np.nan
    by_row: Floats = np.array([factors[cell] for cell in cells])
    reason = f"has no unit, though {quoted(example)} has; give it one"
    table.refuse(column, np.isnan(by_row) & (np.abs(values) > 0), reason)
    return np.nan_to_num(by_row, nan=1.0)
