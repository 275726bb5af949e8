"""What follows a parameter's type: its range or its choices."""

from typing import Literal

from specs.cursor import Cursor
from specs.errors import Place, SpecError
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
    cursor.finish("log", "expand")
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
    cursor.expect(r"\[", "the choices, such as [fast exact]")
    choices: list[str] = []
    while not choices or not cursor.take(r"\]"):
        place = cursor.place
        choice = cursor.word("a choice or ']'" if choices else "a choice", stop="],")
        if choice in choices:
            raise SpecError(f"the choice '{choice}' is listed twice", place)
        choices.append(choice)
        cursor.take(",")
    return Parameter(name, "choice", 0, len(choices) - 1, choices=tuple(choices))
