"""What follows a parameter's type: its range, choices or text, and its default and former value."""

import math
import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Literal

import numpy as np

from specs.cursor import Cursor
from specs.errors import InputError, Place, SpecError, quoted
from specs.limits import CHOICES
from specs.space import Parameter, Space

_MAX_INTEGER, _MAX_REAL = 1e15, 1e300
_MOST_STEPS = 1e12  # from zero, so that a float holds every value's digits
VALUE_KEYWORDS = ("default", "was")


def parse_domain(cursor: Cursor, name: str) -> Parameter:
    """Reads up to the parameter's `if`, or else to the end of the line."""
    if cursor.peek(r"permutation\b"):
        reason = "there is no such type; give each item a place, as integers that must all differ"
        raise SpecError(reason, cursor.place)
    kind = cursor.expect_keyword("real", "integer", "choice", "flag")
    if kind in ("real", "integer"):
        return _range(cursor, name, "real" if kind == "real" else "integer")
    return parse_values(cursor, _choice(cursor, name) if kind == "choice" else _flag(cursor, name))


def parse_values(cursor: Cursor, parameter: Parameter) -> Parameter:
    """Reads a `default` and a `was`, if they come next."""
    texts: dict[str, tuple[Place, str]] = {}
    while _take_value(cursor, parameter.name, texts):
        pass
    return _with_values(parameter, texts)


def check_fidelity(
    space: Space, conditional: Collection[str], covers: bool, places: Mapping[str, Place]
) -> None:
    for name in (parameter.name for parameter in space if parameter.full is not None):
        if name in conditional:
            raise SpecError("a fidelity cannot have an 'if'", places[name])
        if covers:
            reason = f"cover maps the metric along {name} too, so leave out 'fidelity'"
            raise SpecError(reason, places[name])
        if space.is_fidelity.all():
            raise SpecError("every parameter is a fidelity, so none is left to seek", places[name])


def _take_value(cursor: Cursor, name: str, texts: dict[str, tuple[Place, str]]) -> bool:
    place = cursor.place
    if keyword := cursor.keyword(*VALUE_KEYWORDS):
        if keyword in texts:
            raise SpecError(f"'{keyword}' is given twice", place)
        what = "a value" if keyword == "default" else f"the value that {name} used to have"
        texts[keyword] = cursor.place, cursor.word(what)
    return keyword is not None


def _with_values(parameter: Parameter, texts: dict[str, tuple[Place, str]]) -> Parameter:
    for keyword, (place, text) in texts.items():
        if getattr(parameter, keyword) is not None:
            raise SpecError(f"'{keyword}' is given twice", place)
        try:
            number = parameter.number(text)
        except InputError as error:
            raise SpecError(str(error), place) from None
        if keyword == "was":
            parameter = replace(parameter, was=number)
        elif Space([replace(parameter, limits=None)]).contains(np.array([[number]]))[0]:
            parameter = replace(parameter, default=number)
        else:
            steps = f" in steps of {parameter.step:g}" if parameter.step else ""
            ends = f"{parameter.low:g} to {parameter.high:g}"
            raise SpecError(f"the default must be one of the values, {ends}{steps}", place)
    return parameter


def _range(cursor: Cursor, name: str, kind: Literal["real", "integer"]) -> Parameter:
    place = limits_place = step_place = cursor.place
    integer = kind == "integer"
    low, high = _bounds(cursor, "a range, such as [1 10]")
    widest = _MAX_INTEGER if integer else _MAX_REAL
    limits, step = None, None
    texts: dict[str, tuple[Place, str]] = {}
    unused, full = ["log", "expand", "step", "fidelity"], None
    while not cursor.at_end and not cursor.peek(r"if\b"):
        if _take_value(cursor, name, texts):
            continue
        if not unused or not (keyword := cursor.keyword(*unused)):
            raise cursor.unexpected("the end of the line", [*unused, *VALUE_KEYWORDS, "if"])
        unused.remove(keyword)
        if keyword == "step":
            step_place, step = cursor.place, cursor.number("the size of a step")
        elif keyword == "fidelity":
            full = cursor.keyword("low") or "high"
        elif keyword == "expand" and cursor.peek(r"\["):
            limits_place = cursor.place
            limits = _bounds(cursor, "limits, such as [0 inf]", unlimited=widest)
    log = "log" not in unused
    _check_bounds(low, high, place, integer=integer, log=log)
    if "expand" not in unused:
        if full:
            raise SpecError("a fidelity's range cannot expand, since its end is the truth", place)
        if log and (not limits or limits[0] == 0):
            limits = (1.0 if integer else 1 / _MAX_REAL, limits[1] if limits else widest)
        limits = limits or (-widest, widest)
        _check_bounds(*limits, limits_place, integer=integer, log=log)
        if low == high:
            raise SpecError("a range of one value gives no size to expand by", place)
        if low < limits[0] or high > limits[1]:
            raise SpecError(f"the limits must hold the range, [{low:g} {high:g}]", limits_place)
    parameter = Parameter(name, kind, low, high, log, limits=limits)
    parameter = parameter if step is None else _on_grid(parameter, step, step_place)
    if full:
        parameter = replace(parameter, full=parameter.low if full == "low" else parameter.high)
    return _with_values(parameter, texts)


def _on_grid(parameter: Parameter, step: float, place: Place) -> Parameter:
    """The parameter with this step. Its upper bound and limits move inward onto the grid."""
    if step <= 0 or (parameter.kind == "integer" and not step.is_integer()):
        rule = "a whole number" if parameter.kind == "integer" else "a number"
        raise SpecError(f"the step must be {rule} above 0", place)
    if 0 < parameter.high - parameter.low < step * (1 - 1e-9):
        raise SpecError("the step is longer than the range", place)
    stepped = replace(parameter, step=step)
    furthest = _MOST_STEPS * 10.0**-stepped.decimals if parameter.kind == "real" else _MAX_INTEGER
    if max(-parameter.low, parameter.high) > furthest or stepped.decimals > 300:
        raise SpecError("values on this grid would need more than 12 digits", place)
    origin, size = Fraction(repr(parameter.low)), Fraction(repr(step))

    def inward(bound: float) -> float:
        steps = (Fraction(repr(min(max(bound, -furthest), furthest))) - origin) / size
        return float(origin + math.trunc(steps) * size)

    limits = parameter.limits and (inward(parameter.limits[0]), inward(parameter.limits[1]))
    return replace(stepped, high=inward(parameter.high), limits=limits)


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


def _flag(cursor: Cursor, name: str) -> Parameter:
    place, what = cursor.place, 'the text that the flag gives, such as "--fast"'
    if cursor.peek(r"(?:default|was|if)(?!\S)"):
        raise cursor.unexpected(what)
    text = cursor.word(what)
    try:
        words = shlex.split(text)
    except ValueError:
        raise SpecError("a quotation mark in the flag's text is never closed", place) from None
    if not words:
        raise SpecError("the flag's text is empty", place)
    return Parameter(name, "integer", 0.0, 1.0, flag=text)


def _choice(cursor: Cursor, name: str) -> Parameter:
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
    """Refuses [0,5 1,25], whose commas may mark decimals. [1,2,4] is plainly three numbers."""
    if re.search(r"[0-9],[0-9]", listed) and re.search(r"[0-9](?:\s+[-+.0-9]|\s*;)", listed):
        reason = "these commas could mark decimals or separate choices; write them as [0.5 1000]"
        raise SpecError(reason, place)
