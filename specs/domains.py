"""What follows a parameter's type: its range or its choices, and its former value."""

import re
from dataclasses import replace
from typing import Literal

from specs.cursor import Cursor
from specs.errors import InputError, Place, SpecError, quoted
from specs.limits import CHOICES
from specs.space import Parameter

_MAX_INTEGER, _MAX_REAL = 1e15, 1e300


def parse_range(cursor: Cursor, name: str, integer: bool) -> Parameter:
    place = cursor.place
    low, high = _bounds(cursor, "a range, such as [1 10]")
    log = cursor.keyword("log") is not None
    expands = cursor.keyword("expand") is not None
    widest = _MAX_INTEGER if integer else _MAX_REAL
    limits = (-widest, widest)
    limits_place = cursor.place
    if limited := expands and cursor.peek(r"\["):
        limits = _bounds(cursor, "limits, such as [0 inf]", unlimited=widest)
    log = log or (expands and cursor.keyword("log") is not None)
    if not cursor.peek(r"(?:was|default)\b"):
        cursor.finish("log", "expand", "was")
    _check_bounds(low, high, place, integer=integer, log=log)
    if log and (not limited or limits[0] == 0):
        limits = (1.0 if integer else 1 / _MAX_REAL, limits[1])
    if expands:
        _check_bounds(*limits, limits_place, integer=integer, log=log)
        if low == high:
            raise SpecError("a range of one value gives no size to expand by", place)
        if low < limits[0] or high > limits[1]:
            raise SpecError(f"the limits must hold the range, [{low:g} {high:g}]", limits_place)
    kind: Literal["integer", "real"] = "integer" if integer else "real"
    return Parameter(name, kind, low, high, log, limits=limits if expands else None)


def parse_was(cursor: Cursor, parameter: Parameter) -> Parameter:
    if cursor.keyword("default"):
        parameter = replace(parameter, default=parameter.number(cursor.word("a value")))
    if not cursor.keyword("was"):
        return parameter
    place = cursor.place
    text = cursor.word(f"the value that {parameter.name} used to have")
    try:
        return replace(parameter, was=parameter.number(text))
    except InputError as error:
        raise SpecError(str(error), place) from None


def _bounds(cursor: Cursor, what: str, unlimited: float | None = None) -> tuple[float, float]:
    def bound(what: str) -> float:
        if unlimited and (infinity := cursor.take(r"[-+]?(?i:inf(?:inity)?)\b")):
            return -unlimited if infinity.startswith("-") else unlimited
        return cursor.number(what)

    cursor.expect(r"\[", what)
    low = bound("the lowest value")
    cursor.take("[,;]")
    high = bound("the highest value")
    cursor.expect(r"\]", "']' after the two bounds (write numbers as 1000 and 0.5)")
    return low, high


def _check_bounds(low: float, high: float, place: Place, *, integer: bool, log: bool) -> None:
    if low > high:
        raise SpecError(f"the range runs backwards: write [{high:g} {low:g}]", place)
    if log and low <= 0:
        raise SpecError("a log range must lie above 0", place)
    if integer and not (low.is_integer() and high.is_integer()):
        raise SpecError("an integer's bounds must be whole numbers", place)
    if max(-low, high) > (limit := _MAX_INTEGER if integer else _MAX_REAL):
        raise SpecError(f"these bounds must lie within ±{limit:g}", place)


def parse_choice(cursor: Cursor, name: str) -> Parameter:
    start = cursor.place
    cursor.expect(r"\[", "the choices, such as [fast exact]")
    choices: dict[str, None] = {}
    if listed := cursor.peek(r"[-+0-9.,;eE\s]+\]"):
        _refuse_decimal_commas(listed, start)
    while not choices or not cursor.take(r"\]"):
        place = cursor.place
        choice = cursor.word("a choice or ']'" if choices else "a choice", stop="],;")
        if choice in choices:
            raise SpecError(f"the choice {quoted(choice)} is listed twice", place)
        if len(choices) == CHOICES:
            raise SpecError(f"the limit is {CHOICES:,} choices; for data items, use @cases", place)
        choices[choice] = None
        cursor.take("[,;]")
    return Parameter(name, "choice", 0, len(choices) - 1, choices=tuple(choices))


def _refuse_decimal_commas(listed: str, place: Place) -> None:
    """[0,5 1,25] means two numbers, and [1,2,4] three."""
    if re.search(r"[0-9],[0-9]", listed) and re.search(r"[0-9](?:\s+[-+.0-9]|\s*;)", listed):
        reason = "these commas could mark decimals or separate choices; write them as [0.5 1000]"
        raise SpecError(reason, place)
