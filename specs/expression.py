"""Formulas, compiled to a short postfix program of NumPy calls."""

import hashlib
import math
import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from specs import decimals, limits
from specs.arrays import Floats
from specs.cursor import NAME, Cursor
from specs.errors import Place, SpecError, suggest
from specs.text import NUMBER

STATISTICS = ("mean", "exp", "var", "std", "min", "max")
_ONE_ARGUMENT: dict[str, np.ufunc] = {
    "log": np.log,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "round": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "sin": np.sin,
    "cos": np.cos,
}
_MANY_ARGUMENTS: dict[str, np.ufunc] = {"least": np.minimum, "greatest": np.maximum}
_OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
}
# A model's formulas have no statistics, so there exp is the exponential.
_MODEL_FUNCTIONS: dict[str, np.ufunc] = {"exp": np.exp, "tan": np.tan}
_NOISE_TERMS = ("normal", "lognormal")
NOISE = "a standard normal deviate"


class Names(NamedTuple):
    """What a spec declares, as far as parsing depends on it."""

    declares: Callable[[str], bool]
    words: Callable[[str], Collection[str]]  # a name's values, if they are words
    flags: Collection[str]


@dataclass(frozen=True)
class Reference:
    """A name in a formula, bare or inside one of the `STATISTICS`. Both means are "exp" here.

    `mean(log(t))` is a reference to the name "(log(t))", which has that `formula`. A `view` asks
    for something other than the value: the `word_code` of its word, the value as it is printed, or
    1 where a parameter is active.
    """

    name: str
    statistic: str | None
    place: Place = field(compare=False)
    view: Literal["word", "printed", "active"] | None = None
    formula: "Expression | None" = None


Lookup = Callable[[Reference], Floats]
_Step = float | Reference | np.ufunc
_Item = TypeVar("_Item")


def word_code(word: str) -> float:
    """A whole number that stands for the word in comparisons."""
    return float(int.from_bytes(hashlib.sha256(word.encode(errors="replace")).digest()[:6]))


@dataclass(frozen=True)
class Expression:
    text: str
    steps: tuple[_Step, ...]
    place: Place = field(compare=False)

    @cached_property
    def references(self) -> list[Reference]:
        return [step for step in self.steps if isinstance(step, Reference)]

    def fold(
        self, leaf: Callable[[float | Reference], _Item], apply: Callable[..., _Item]
    ) -> _Item:
        """Runs the formula on any kind of item. `apply` takes an operation and its arguments."""
        stack: list[_Item] = []
        with np.errstate(all="ignore"):
            for step in self.steps:
                if isinstance(step, np.ufunc):
                    stack[-step.nin :] = [apply(step, *stack[-step.nin :])]
                else:
                    stack.append(leaf(step))
        return stack[0]

    def evaluate(
        self, lookup: Lookup, rows: int, apply: Callable[..., Floats] = operator.call
    ) -> Floats:
        """One value a row. Where the formula is undefined, that is NaN or infinity."""
        value = self.fold(lambda leaf: lookup(leaf) if isinstance(leaf, Reference) else leaf, apply)
        return np.full(rows, value, dtype=np.float64)

    def evaluate_as_written(self, lookup: Lookup, rows: int) -> Floats:
        """As `evaluate`, but without rounding noise in rows whose values are all short decimals."""
        short = np.full(rows, len(self.steps) > 1)
        for reference in self.references:
            if short.any():
                short &= decimals.is_short(lookup(reference))
        if not short.any():
            return self.evaluate(lookup, rows)
        exact = self.evaluate(lookup, rows, decimals.apply)
        return exact if short.all() else np.where(short, exact, self.evaluate(lookup, rows))

    def largest_term(self, lookup: Lookup, rows: int) -> Floats:
        """The size of the largest value that is added or subtracted, or 0 if there is none."""
        largest = np.zeros(rows)

        def note(operation: np.ufunc, *arguments: Floats) -> Floats:
            if operation in (np.add, np.subtract):
                np.fmax(largest, np.fmax(*map(np.abs, arguments)), out=largest)
            result: Floats = operation(*arguments)
            return result

        value = self.evaluate(lookup, rows, note)
        return np.fmax(largest, np.abs(value)) if len(self.steps) > 1 else largest


def parse_expression(cursor: Cursor, names: Names) -> Expression:
    return _Compiler(cursor, names).expression()


def parse_model_expression(cursor: Cursor, names: Names) -> Expression:
    return _ModelCompiler(cursor, names).expression()


class _Compiler:
    """Recursive descent, with Python's precedence."""

    name_pattern = NAME
    other_functions: tuple[str, ...] = STATISTICS

    def __init__(self, cursor: Cursor, names: Names) -> None:
        self.steps: list[_Step] = []
        self._cursor, self._names = cursor, names
        self._depth = 0

    def expression(self) -> Expression:
        """Reads a formula, whose steps are left at the end of `steps`."""
        cursor, place, first = self._cursor, self._cursor.place, len(self.steps)
        self.sum()
        if cursor.peek(r"\^"):
            raise SpecError("write a power as **, not ^", cursor.place)
        return Expression(cursor.text_since(place), tuple(self.steps[first:]), place)

    def sum(self) -> None:
        self._product()
        while sign := self._cursor.take("[-+]"):
            self._product()
            self.steps.append(_OPERATORS[sign])

    def _product(self) -> None:
        self._factor()
        while sign := self._cursor.take("[*/%]"):
            if sign == "%" and (self._cursor.at_end or self._cursor.peek("[)<>=]")):
                raise SpecError("% gives a remainder; write 5% as 0.05", self._cursor.place)
            self._factor()
            self.steps.append(_OPERATORS[sign])

    def _factor(self) -> None:
        self._depth += 1
        if self._depth > limits.NESTING:
            raise SpecError(f"this is nested more than {limits.NESTING} deep", self._cursor.place)
        if sign := self._cursor.take("[-+]"):
            self._factor()
            self.steps.append(np.negative if sign == "-" else np.positive)
        else:
            self._atom()
            if self._cursor.take(r"\*\*"):
                self._factor()
                self.steps.append(np.power)
        self._depth -= 1

    def _atom(self) -> None:
        cursor, place = self._cursor, self._cursor.place
        if cursor.take(r"\("):
            self.sum()
            self._close(place)
        elif cursor.peek(NUMBER):
            self.steps.append(cursor.number("a number"))
        else:
            name = cursor.expect(self.name_pattern, "a number, a name or '('").removeprefix("$")
            opening = cursor.place
            if cursor.take(r"\("):
                self._arguments(name.lower(), place)
                self._close(opening)
            elif name == "pi" and not self._names.declares(name):
                self.steps.append(math.pi)
            else:
                self.steps.append(Reference(name, None, place))

    def _arguments(self, function: str, place: Place) -> None:
        if function in self.other_functions:
            self._other_function(function, place)
        elif function in _ONE_ARGUMENT:
            self.sum()
            self.steps.append(_ONE_ARGUMENT[function])
        elif function in _MANY_ARGUMENTS:
            self._one_of_many()
            while self._cursor.take(","):
                self._one_of_many()
                self.steps.append(_MANY_ARGUMENTS[function])
        else:
            known = [*self.other_functions, *_ONE_ARGUMENT, *_MANY_ARGUMENTS]
            if function == "median":
                reason = "there is no median; to give outliers less weight, use mean(log(m))"
                raise SpecError(reason, place)
            meant = {"avg": "mean", "average": "mean", "ln": "log"}.get(function, function)
            raise SpecError(f"unknown function '{function}'{suggest(meant, known)}", place)

    def _one_of_many(self) -> None:
        if self._cursor.peek(r"[-+]?[0-9]+,[0-9]+\s*[,)]"):
            reason = "write one number as 0.5 or 1000, or put a space between two"
            raise SpecError(reason, self._cursor.place)
        self.sum()

    def _other_function(self, function: str, place: Place) -> None:
        name_place = self._cursor.place
        name = self._cursor.take(rf"{NAME}(?=\s*(?:\)|$))")
        statistic = "exp" if function == "mean" else function
        if name is not None:
            self.steps.append(Reference(name, statistic, name_place))
        elif function == "mean":
            inner = self.expression()
            mean = Reference(f"({inner.text})", statistic, name_place, formula=inner)
            self.steps[-len(inner.steps) :] = [mean]
        else:
            raise SpecError(statistic_misuse(function), place)

    def _close(self, opening: Place) -> None:
        if self._cursor.at_end or self._cursor.peek(";"):
            raise SpecError("this parenthesis is never closed", opening)
        self._cursor.expect(r"\)", "')'")


class _ModelCompiler(_Compiler):
    name_pattern = rf"\$?{NAME}"
    other_functions = (*_MODEL_FUNCTIONS, *_NOISE_TERMS)

    def _other_function(self, function: str, place: Place) -> None:
        self.sum()
        if function in _MODEL_FUNCTIONS:
            self.steps.append(_MODEL_FUNCTIONS[function])
            return
        self._cursor.expect(",", f"',' as in {function}(mu, sigma)")
        self.sum()
        self.steps += [Reference(NOISE, None, place), np.multiply, np.add]
        if function == "lognormal":
            self.steps.append(np.exp)


def statistic_misuse(statistic: str) -> str:
    hints = {
        "exp": (
            ": it is the expected value, as mean() is, which also takes a formula of metrics. "
            "For the exponential, write 2.718281828**x"
        ),
        "min": "; for the smaller of two values, write least(a, b)",
        "max": "; for the larger of two values, write greatest(a, b)",
    }
    return f"{statistic}() takes the name of one metric{hints.get(statistic, '')}"
