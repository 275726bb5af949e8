"""Tells a saved row number from a column that means something."""

import re

import numpy as np

from assessment.telemetry.units import unit_of, words_of
from specs import InputError, Table
from specs.arrays import Floats
from specs.tables import fold

# What pandas and R call a saved index, or a column that had no name.
_SAVED = re.compile(r"Unnamed: 0(?:\.[0-9]+)*|index|level_0|\.\.\.1|__index_level_0__")
_ID = r"(?:id|idx|index|no|nr|num|number)"
_ROW = r"(?:row|line|record|entry|sample|run|obs|observation|measurement|experiment|seq|serial)"
_INDEX = re.compile(rf"{_ID}|{_ROW}(?:_?{_ID})?|sl?_no|\w+_(?:id|idx)")
_QUANTITY = re.compile(
    r"(?:n|num)?(?:core|thread|cpu|gpu|proc|process|rank|worker|node|task|job|client|user)(?:e?s)?"
    r"|size|batch|depth|level|freq(?:uency)?|load|power|energy"
)
_FEWEST_ROWS = 5  # in fewer, 1, 2, 3 may be chance


def is_index(table: Table, name: str) -> bool:
    """Whether it is named like a row number, and has a whole number of its own in each row."""
    is_saved = _SAVED.fullmatch(name)
    if not (is_saved or _INDEX.fullmatch(fold(name))) or (values := _whole(table, name)) is None:
        return False
    if is_saved:  # which repeats if frames were joined
        return True
    # A `sample` of 100, 200, 400 is a size.
    is_dense = np.ptp(values) < 2 * table.lines[-1] or fold(name).endswith("id")
    return bool(is_dense and len(np.unique(values)) == len(values) >= _FEWEST_ROWS)


def counts_the_rows(table: Table, name: str) -> bool:
    """Whether it goes 0, 1, 2 or 1, 2, 3 down the file, and is named for no quantity."""
    if len(table) < _FEWEST_ROWS or unit_of(name) or any(map(_QUANTITY.fullmatch, words_of(name))):
        return False
    if (values := _whole(table, name)) is None or not 0 <= values[0] < table.lines[0]:
        return False
    # Rows may have been passed over since the file was read.
    steps = np.diff(values)
    return bool(((steps == 1) | (steps == np.diff(table.lines))).all())


def _whole(table: Table, name: str) -> Floats | None:
    try:
        values = table.numbers(name)
    except InputError:
        return None
    return values if len(values) and np.isfinite(values).all() and not (values % 1).any() else None
