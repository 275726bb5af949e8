"""Formulas, compiled to a short postfix program of NumPy calls."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from specs import limits
from specs.arrays import Bools, Floats
from specs.cursor import NAME, Cursor
from specs.errors import Place, SpecError, suggest
from specs.text import NUMBER

STATISTICS = ("exp", "var", "std", "min", "max")
_ONE_ARGUMENT: dict[str, np.ufunc] = {
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "round": np.rint,
}
_MANY_ARGUMENTS: dict[str, np.ufunc] = {"least": np.minimum, "greatest": np.maximum}
_OPERATORS: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_COMPARISONS: dict[str, np.ufunc] = {
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
}
# A model's formulas have no statistics, so there exp is the exponential.
_MODEL_FUNCTIONS: dict[str, np.ufunc] = {"exp": np.exp, "sin": np.sin, "cos": np.cos, "tan": np.tan}
_NOISE_TERMS = ("normal", "lognormal")
NOISE = "a standard normal deviate"


@dataclass(frozen=True)
class Reference:
    """A name in a formula, bare or inside one of the `STATISTICS`."""

    name: str
    statistic: str | None
    place: Place = field(compare=False)


Lookup = Callable[[Reference], Floats]
_Step = float | Reference | np.ufunc


@dataclass(frozen=True)
class Expression:
    text: str
    steps: tuple[_Step, ...]
    place: Place = field(compare=False)

    @property
    def references(self) -> list[Reference]:
        return [step for step in self.steps if isinstance(step, Reference)]

    def evaluate(self, lookup: Lookup, rows: int) -> Floats:
        """One value a row. Where the formula is undefined, that is NaN or infinity."""
        stack: list[Floats | float] = []
        with np.errstate(all="ignore"):
            for step in self.steps:
                if isinstance(step, np.ufunc):
                    stack[-step.nin :] = [step(*stack[-step.nin :])]
                else:
                    stack.append(lookup(step) if isinstance(step, Reference) else step)
        return np.full(rows, stack[0], dtype=np.float64)


@dataclass(frozen=True)
class Comparison:
    left: Expression
    operator: str
    right: Expression

    @property
    def text(self) -> str:
        return f"{self.left.text} {self.operator} {self.right.text}"

    @property
    def references(self) -> list[Reference]:
        return self.left.references + self.right.references

    def holds(self, lookup: Lookup, rows: int) -> Bools:
        return ~(self.violation(lookup, rows) > 0)

    def violation(self, lookup: Lookup, rows: int) -> Floats:
        """Zero where the comparison holds, and elsewhere how far apart its two sides are."""
        left, right = self.left.evaluate(lookup, rows), self.right.evaluate(lookup, rows)
        with np.errstate(all="ignore"):
            gap = np.fmin(np.abs(left - right), 1e100)
        return np.where(_COMPARISONS[self.operator](left, right), 0.0, np.maximum(gap, 1e-100))


def parse_expression(cursor: Cursor) -> Expression:
    return _compile(cursor, _Compiler(cursor))


def parse_model_expression(cursor: Cursor) -> Expression:
    return _compile(cursor, _ModelCompiler(cursor))


def _compile(cursor: Cursor, compiler: "_Compiler") -> Expression:
    place = cursor.place
    compiler.sum()
    if cursor.peek(r"\^"):
        raise SpecError("write a power as **, not ^", cursor.place)
    return Expression(cursor.text_since(place), tuple(compiler.steps), place)


def parse_comparison(cursor: Cursor, operators: tuple[str, ...] = (*_COMPARISONS,)) -> Comparison:
    left = parse_expression(cursor)
    operator = cursor.expect("|".join(operators), f"a comparison ({' '.join(operators)})")
    comparison = Comparison(left, operator, parse_expression(cursor))
    if cursor.peek("[<>]"):
        raise SpecError("write each comparison on a line of its own", cursor.place)
    return comparison


class _Compiler:
    """Recursive descent, with Python's precedence."""

    name_pattern = NAME
    other_functions: tuple[str, ...] = STATISTICS

    def __init__(self, cursor: Cursor) -> None:
        self.steps: list[_Step] = []
        self._cursor = cursor
        self._depth = 0

    def sum(self) -> None:
        self._product()
        while operator := self._cursor.take("[-+]"):
            self._product()
            self.steps.append(_OPERATORS[operator])

    def _product(self) -> None:
        self._factor()
        while operator := self._cursor.take("[*/]"):
            self._factor()
            self.steps.append(_OPERATORS[operator])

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
            meant = "exp" if function in ("mean", "avg") else function
            raise SpecError(f"unknown function '{function}'{suggest(meant, known)}", place)

    def _one_of_many(self) -> None:
        if self._cursor.peek(r"[-+]?[0-9]+,[0-9]+\s*[,)]"):
            reason = "write one number as 0.5 or 1000, or put a space between two"
            raise SpecError(reason, self._cursor.place)
        self.sum()

    def _other_function(self, function: str, place: Place) -> None:
        name_place = self._cursor.place
        name = self._cursor.take(rf"{NAME}(?=\s*(?:\)|$))")
        if name is None:
            raise SpecError(statistic_misuse(function), place)
        self.steps.append(Reference(name, function, name_place))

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
        "exp": ": it is the expected value. For the exponential, write 2.718281828**x",
        "min": "; for the smaller of two values, write least(a, b)",
        "max": "; for the larger of two values, write greatest(a, b)",
    }
    return f"{statistic}() takes the name of one metric{hints.get(statistic, '')}"
