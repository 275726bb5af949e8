"""Columns that hold a metric or a time in another unit, or with the other sign."""

import re

import numpy as np

from generator.views.columns import option
from specs import InputError, Spec, Table
from specs.errors import quoted
from specs.spec import MEASURED
from specs.tables import fold

_UNIT_WORDS = {
    1e-9: "ns nsec nanos nanoseconds",
    1e-6: "us \u03bcs usec micros microseconds",
    1e-3: "ms msec msecs millis milliseconds",
    1: "s sec secs seconds",
    60: "mins minutes",
    3600: "h hr hrs hours",
    86400: "d days",
}
_SECONDS = {word: seconds for seconds, words in _UNIT_WORDS.items() for word in words.split()}
_MINUTES = re.compile(r"[(\[]min[)\]]", re.IGNORECASE)
# A bare min may be the minimum, and a kB has two sizes.
_UNCLEAR = {"seconds": re.compile("m|min"), "bytes": re.compile("(?:[kmgt]i?|.+)bytes|[kmgt]i?b")}
_SCORE = re.compile(r"(?:mean|split[0-9]+)_(?:test|train)_.+")
_LOSS = re.compile(r"loss|error|err|deviance|brier|r?msl?e|map?e")


def scale_of(spec: Spec, table: Table, name: str, column: str, *, is_given: bool) -> float:
    """What to multiply the column by. `is_given` says that the user chose it for this name."""
    if fold(column) == fold(name):
        return 1
    if _SCORE.fullmatch(fold(column)):
        return _sign(spec, table, name, column, is_given=is_given)
    units = dict.fromkeys(MEASURED, "seconds") | {m.name: m.unit for m in spec.metrics}
    if not (unit := units.get(name.removeprefix("kotree_"))):
        return 1
    words = _words(_MINUTES.sub(" minutes", column))
    scales = {_SECONDS[word] for word in words if word in _SECONDS and unit == "seconds"}
    if len(scales) > 1 or (not scales and any(map(_UNCLEAR[unit].fullmatch, words))):
        raise InputError(
            f"{table.source}: {name} is in {unit}, but the column {quoted(column)} may not be; "
            f"convert it if it is not, and name it {name}"
        )
    return scales.pop() if scales else 1


def _words(heading: str) -> list[str]:
    return fold(re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", heading)).split("_")


def _sign(spec: Spec, table: Table, name: str, column: str, *, is_given: bool) -> int:
    """scikit-learn's scores are better when higher, so it negates a loss."""
    scores = table.numbers(column, allow_missing=True)
    if np.any(scores > 0) or not np.any(scores < 0) or _words(name)[0] == "neg":
        return 1
    for goal in spec.goals:
        if goal.formula.text.strip() == name:
            return 1 if goal.maximize else -1
    if any(map(_LOSS.fullmatch, _words(name))):
        return -1
    if is_given:
        return 1
    raise InputError(
        f"{table.source}: the column {quoted(column)} is negative, and scikit-learn negates a "
        f"loss.\nIf {name} is one, change the column's sign; otherwise add {option(name, column)}"
    )
