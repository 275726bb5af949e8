"""Errors for what users write, each naming the cause and the place."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

_MOST_QUOTED, _MOST_COMPARED = 80, 10_000


class KotreeError(Exception):
    """The base class of every error whose message explains the problem.

    Show the message to the user; no traceback is needed. Control characters that it quotes from a
    file are escaped, so it is safe to print on a terminal.

    Examples:
        >>> from specs import KotreeError, load_spec
        >>> try:
        ...     load_spec("missing.kotree")
        ... except KotreeError as error:
        ...     print(error)
        cannot read missing.kotree: No such file or directory
    """

    def __str__(self) -> str:
        # Messages quote files, whose control characters must not reach a terminal.
        return "\n".join(map(printable, super().__str__().split("\n")))


class InputError(KotreeError, ValueError):
    """Something that the user gave is wrong: a file, an argument or a database address.

    It is both a `KotreeError` and a `ValueError`.

    Examples:
        >>> from specs import InputError, parse_spec
        >>> spec = parse_spec('''
        ... @parameter n integer [1 9]
        ... @goal cpu_time
        ... ''')
        >>> try:
        ...     spec.space.row({"n": 2.5})
        ... except InputError as error:
        ...     print(error)
        n must be a whole number, not 2.5
    """


@dataclass(frozen=True)
class Place:
    """A position in a text file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    text: str

    def shifted(self, columns: int) -> "Place":
        return Place(self.file, self.line, self.column + columns, self.text)


class SpecError(InputError):
    """A mistake in a spec, or in a template that it names.

    It is an `InputError`. Its message quotes the line and points at the mistake.

    Attributes:
        line (int): The line of the mistake, counted from 1.
        column (int): Its column, counted from 1.

    Examples:
        >>> from specs import SpecError, parse_spec
        >>> try:
        ...     parse_spec('''@parameter x real [0 1]
        ... @metric error
        ... @goal eror''')
        ... except SpecError as error:
        ...     print(error.line, error.column)
        3 7
    """

    def __init__(self, reason: str, place: Place) -> None:
        super().__init__(reason, place)
        self.reason = reason
        self.file = place.file
        self.line = place.line
        self.column = place.column
        self._text = place.text

    def __str__(self) -> str:
        heading = printable(f"{self.file}, line {self.line}, column {self.column}: {self.reason}")
        if not self._text.strip():
            return heading
        start = max(0, self.column - 80)
        # One character for one keeps the caret in its column.
        excerpt = "".join(
            c if c.isprintable() else " " if c.isspace() else "?"
            for c in self._text[start : start + 120]
        )
        return f"{heading}\n    {excerpt}\n    {'^':>{self.column - start}}"


def printable(text: str) -> str:
    """The text with its control characters, line ends included, written as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """The start of a file's text, for a message."""
    return repr(_shortened(text))


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_QUOTED else f"{text[:_MOST_QUOTED]}..."


def suggest(name: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the near name, or else the few there are."""
    by_folded = {
        other.casefold(): other for other in map(_shortened, islice(known, _MOST_COMPARED))
    }
    near = get_close_matches(_shortened(name).casefold(), by_folded, n=1)
    if near:
        return f"; did you mean '{printable(by_folded[near[0]])}'?"
    if 0 < len(by_folded) <= 20:
        return f"; expected one of: {printable(', '.join(by_folded.values()))}"
    return ""
