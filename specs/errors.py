"""Errors for what users write, each naming the cause and the place."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class KotreeError(Exception):
    """A problem that its message explains, so that no traceback is needed."""


class InputError(KotreeError, ValueError):
    """Something the user gave us is wrong: a file, a flag, a database address."""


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
    """A mistake in a spec or in a template that it names."""

    def __init__(self, reason: str, place: Place) -> None:
        super().__init__(reason, place)
        self.reason = reason
        self.file = place.file
        self.line = place.line
        self.column = place.column
        self._text = place.text.replace("\t", " ")

    def __str__(self) -> str:
        heading = f"{self.file}, line {self.line}, column {self.column}: {self.reason}"
        if not self._text.strip():
            return heading
        start = max(0, self.column - 80)
        excerpt = self._text[start : start + 120]
        return f"{heading}\n    {excerpt}\n    {'^':>{self.column - start}}"


def suggest(name: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the near name, or else the few there are."""
    by_folded = {other.casefold(): other for other in known}
    near = get_close_matches(name.casefold(), by_folded, n=1)
    if near:
        return f"; did you mean '{by_folded[near[0]]}'?"
    if 0 < len(by_folded) <= 20:
        return f"; expected one of: {', '.join(by_folded.values())}"
    return ""
