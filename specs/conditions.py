"""Conditions: comparisons of numbers or of words, joined by `and`, `or` and `not`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from specs import limits
from specs.arrays import Bools, Floats
from specs.cursor import NAME, Cursor
from specs.errors import Place, SpecError, quoted, suggest
from specs.expression import Expression, Lookup, Names, Reference, parse_expression, word_code

_OPERATORS: dict[str, np.ufunc] = {
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
}
_OPPOSITES = {"<=": ">", ">=": "<", "==": "!=", "!=": "==", "<": ">=", ">": "<="}
_ANY_OPERATOR = "|".join(_OPERATORS)
_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s()<>=!"'])++"""
# Real numbers that should be equal differ by this much of the largest term.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Comparison:
    """Two formulas, and the operator between them.

    Where any of `guards` is 0, a parameter is missing, and `unguarded` is the answer.
    """

    left: Expression
    operator: str
    right: Expression
    text: str
    guards: tuple[Reference, ...] = ()
    unguarded: bool = True

    @property
    def references(self) -> list[Reference]:
        return self.left.references + self.right.references

    def holds(self, lookup: Lookup, rows: int) -> Bools:
        return ~(self.violation(lookup, rows) > 0)

    def violation(self, lookup: Lookup, rows: int) -> Floats:
        """Zero where the comparison holds, and elsewhere how far apart its two sides are."""
        left, right = (side.evaluate_as_written(lookup, rows) for side in (self.left, self.right))
        with np.errstate(all="ignore"):
            gap = np.fmin(np.abs(left - right), 1e100)
        kept = _OPERATORS[self.operator](left, right)
        if self.operator in ("==", "!=") and (inexact := (gap != np.rint(gap))).any():
            size = np.maximum(
                *(side.largest_term(lookup, rows) for side in (self.left, self.right))
            )
            kept ^= inexact & (gap <= _ROUNDING * size)
        if any(reference.view == "word" for reference in self.left.references):
            gap = np.ones(rows)
        for guard in self.guards:
            kept = np.where(lookup(guard) > 0, kept, self.unguarded)
        return np.where(kept, 0.0, np.maximum(gap, 1e-100))

    def margin(self, lookup: Lookup, rows: int) -> Floats:
        """As `violation`, but below zero by as much as an inequality has to spare."""
        violation = self.violation(lookup, rows)
        if self.operator in ("==", "!="):
            return violation
        left, right = (side.evaluate_as_written(lookup, rows) for side in (self.left, self.right))
        with np.errstate(all="ignore"):
            return np.where(violation > 0, violation, -np.fmin(np.abs(left - right), 1e100))


@dataclass(frozen=True)
class Junction:
    operator: str  # "and" or "or"
    parts: tuple["Condition", ...]
    text: str

    @property
    def references(self) -> list[Reference]:
        return [reference for part in self.parts for reference in part.references]

    def holds(self, lookup: Lookup, rows: int) -> Bools:
        return ~(self.violation(lookup, rows) > 0)

    def violation(self, lookup: Lookup, rows: int) -> Floats:
        """The sum of the parts' violations for `and`, and the least of them for `or`."""
        each = np.array([part.violation(lookup, rows) for part in self.parts])
        total: Floats = each.sum(axis=0) if self.operator == "and" else each.min(axis=0)
        return total

    def margin(self, lookup: Lookup, rows: int) -> Floats:
        each = np.array([part.margin(lookup, rows) for part in self.parts])
        margin: Floats = each.max(axis=0) if self.operator == "and" else each.min(axis=0)
        return margin


Condition = Comparison | Junction


def conjuncts(condition: Condition) -> Iterator[Condition]:
    """The parts that must all hold."""
    if isinstance(condition, Junction) and condition.operator == "and":
        for part in condition.parts:
            yield from conjuncts(part)
    else:
        yield condition


def edges(condition: Condition) -> Iterator[Condition]:
    """As `conjuncts`, but `abs(a) <= b` is both of its sides, so that each margin is smooth."""
    for part in conjuncts(condition):
        if (
            isinstance(part, Comparison)
            and part.operator[0] == "<"
            and part.left.steps[-1] is np.abs
        ):
            for sign in np.positive, np.negative:
                yield replace(part, left=replace(part.left, steps=(*part.left.steps[:-1], sign)))
        else:
            yield part


def comparisons_of(condition: Condition) -> list[Comparison]:
    if isinstance(condition, Comparison):
        return [condition]
    return [comparison for part in condition.parts for comparison in comparisons_of(part)]


def rewritten(condition: Condition, change: Callable[[Comparison], Comparison]) -> Condition:
    """The condition with each of its comparisons changed."""
    if isinstance(condition, Comparison):
        return change(condition)
    return replace(condition, parts=tuple(rewritten(part, change) for part in condition.parts))


def parse_condition(cursor: Cursor, names: Names) -> Condition:
    return _Parser(cursor, names).junction("or", 0)


def _negated(condition: Condition) -> Condition:
    text = f"not ({condition.text})"
    if isinstance(condition, Comparison):
        return replace(condition, operator=_OPPOSITES[condition.operator], text=text)
    operator = "or" if condition.operator == "and" else "and"
    return Junction(operator, tuple(map(_negated, condition.parts)), text)


class _Parser:
    """Recursive descent, with Python's precedence."""

    def __init__(self, cursor: Cursor, names: Names) -> None:
        self._cursor, self._names = cursor, names

    def junction(self, operator: str, depth: int) -> Condition:
        cursor, place = self._cursor, self._cursor.place
        parts: list[Condition] = []
        while not parts or cursor.keyword(operator):
            parts.append(self.junction("and", depth) if operator == "or" else self._factor(depth))
        if cursor.peek(r"&|\|"):
            raise SpecError("write the words 'and' and 'or'", cursor.place)
        if len(parts) == 1:
            return parts[0]
        return Junction(operator, tuple(parts), cursor.text_since(place))

    def _factor(self, depth: int) -> Condition:
        cursor, place = self._cursor, self._cursor.place
        if depth > limits.NESTING:
            raise SpecError(f"this is nested more than {limits.NESTING} deep", place)
        if (word := cursor.peek(r"not\b")) and not self._names.declares(word):
            cursor.take(word)
            return replace(_negated(self._factor(depth + 1)), text=cursor.text_since(place))
        if self._opens_condition():
            cursor.take(r"\(")
            inner = self.junction("or", depth + 1)
            cursor.expect(r"\)", "')'")
            return inner
        return self._words() or self._numbers()

    def _opens_condition(self) -> bool:
        """Whether a parenthesis here holds a condition, and not the start of a formula."""
        rest, depth = self._cursor.peek(r"\(.*") or "", 0
        for match in re.finditer(r""""[^"]*"|'[^']*'|[()]""", rest):
            depth += {"(": 1, ")": -1}.get(match[0], 0)
            if not depth:
                return not re.match(r"\s*[-+*/%^<>=!]", rest[match.end() :])
        return False

    def _words(self) -> Comparison | None:
        """A comparison with a name on either side whose values are words, if one starts here."""
        cursor, place = self._cursor, self._cursor.place
        sides = re.fullmatch(
            rf"({_WORD})\s*(==|!=)\s*({_WORD})", cursor.peek(rf"{_WORD}\s*[=!]=\s*{_WORD}") or ""
        )
        if not sides or not (self._names.words(sides[1]) or self._names.words(sides[3])):
            return None
        cursor.take(re.escape(sides[0]))
        name, other = (1, 3) if self._names.words(sides[1]) else (3, 1)
        subject = Reference(sides[name], None, place.shifted(sides.start(name)), "word")
        value = self._word(sides[other], sides[name], place.shifted(sides.start(other)))
        left = Expression(sides[name], (subject,), subject.place)
        return Comparison(left, sides[2], value, f"{sides[1]} {sides[2]} {sides[3]}")

    def _word(self, written: str, name: str, place: Place) -> Expression:
        """One of the name's own words, or else another name whose values are words."""
        words = self._names.words(name)
        word = Cursor(place.file, place.line, written).word("a word")
        if word in words:
            return Expression(written, (word_code(word),), place)
        if self._names.words(written):
            return Expression(written, (Reference(written, None, place, "word"),), place)
        raise SpecError(f"{name} is never {quoted(word)}{suggest(word, words)}", place)

    def _numbers(self) -> Comparison:
        cursor = self._cursor
        left = self._side()
        if left.text in self._names.flags and not cursor.peek("[<>=!]"):
            return Comparison(left, "!=", Expression("0", (0.0,), left.place), left.text)
        if cursor.peek("=(?!=)"):
            raise SpecError("write a comparison as ==, <= or >=", cursor.place)
        operator = cursor.expect(_ANY_OPERATOR, f"a comparison ({' '.join(_OPERATORS)})")
        right = self._side()
        if cursor.peek(_ANY_OPERATOR):
            raise SpecError("join two comparisons with 'and', as in a < b and b < c", cursor.place)
        return Comparison(left, operator, right, f"{left.text} {operator} {right.text}")

    def _side(self) -> Expression:
        cursor, place = self._cursor, self._cursor.place
        if cursor.peek("[\"']"):
            raise SpecError("only a choice of words can be compared with text", place)
        # A flag may be compared with the words that its default is written in.
        word = cursor.peek(NAME) or ""
        if word.lower() in ("on", "off", "true", "false") and not self._names.declares(word):
            cursor.take(NAME)
            return Expression(word, (float(word.lower() in ("on", "true")),), place)
        return parse_expression(cursor, self._names)
