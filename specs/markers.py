"""What follows `from` in a `@metric` line: where the metric stands in a program's own output."""

import re
import warnings
from dataclasses import dataclass
from pathlib import PurePosixPath

from specs.cursor import Cursor
from specs.errors import SpecError
from specs.key_paths import key_steps

_SUMMARIES = {"mean": "the mean of", "min": "the least of", "max": "the greatest of"}


@dataclass(frozen=True)
class Marker:
    """Where a metric stands in a program's own output. Studies store these fields as JSON."""

    source: str
    text: str  # what precedes the number, or else the heading, the key path or the pattern
    first: bool = False
    kind: str = "after"  # or column, key, match, size
    summary: str = ""  # of a column: mean, min or max

    def syntax(self) -> str:
        """As a spec would have it, such as `from log column "Press" mean`."""
        source = self.source if re.fullmatch(r"[\w./-]+", self.source) else _quoted(self.source)
        if self.kind == "size":
            words = ["size"]
        elif self.kind == "key":
            words = ["key", _quoted(self.text) if re.search(r"[\s\"'#]", self.text) else self.text]
        elif self.kind == "column":
            words = ["column", _quoted(self.text), "first" if self.first else self.summary]
        else:
            words = ["first" * self.first, self.kind, _quoted(self.text)]
        return " ".join(filter(None, ["from", source, *words]))

    def meaning(self) -> str:
        """In words, such as `the last cell under "Press" in log`."""
        which = "first" if self.first else "last"
        cells = f"{_SUMMARIES[self.summary]} the cells" if self.summary else f"the {which} cell"
        return {
            "after": f'the number after the {which} "{self.text}" in {self.source}',
            "column": f'{cells} under "{self.text}" in {self.source}',
            "key": f"the value of {self.text} in the JSON of {self.source}",
            "match": f'the first group of the {which} match of "{self.text}" in {self.source}',
            "size": f"the size of {self.source} in bytes",
        }[self.kind]


def parse_marker(cursor: Cursor) -> Marker:
    source = job_file_name(cursor, "stdout, stderr or a file's name")
    if source.lower() in ("stdout", "stderr"):
        source = source.lower()
    if which := cursor.keyword("first", "last"):
        if cursor.peek(r"column\b"):
            raise SpecError(f'write {which} last, as in: column "Press" {which}', cursor.place)
        kind = cursor.expect_keyword("after", "match")
    else:
        kind = cursor.expect_keyword("after", "column", "key", "match", "size")
    if kind == "size":
        if cursor.peek(r"in\s+seconds\b"):
            raise SpecError("a size is in bytes", cursor.place)
        return Marker(source, "", kind=kind)
    text = _text(cursor, kind)
    if kind == "column":
        which = cursor.keyword("first", "last", *_SUMMARIES)
    return Marker(source, text, which == "first", kind, which if which in _SUMMARIES else "")


def job_file_name(cursor: Cursor, what: str) -> str:
    place = cursor.place
    path = PurePosixPath(cursor.word(what))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise SpecError("this must name a file inside the job's own directory", place)
    return str(path)


def _text(cursor: Cursor, kind: str) -> str:
    what, example = {
        "after": ("the text before the number", '"energy ="'),
        "column": ("the heading", '"Press"'),
        "key": ("the key", "results[0].mean"),
        "match": ("the pattern", r'"took (\S+)"'),
    }[kind]
    place = cursor.place
    text = cursor.word(f"{what}, such as {example}")
    if not text.strip():
        raise SpecError(f"{what} is empty", place)
    try:
        if kind == "key":
            key_steps(text)
        elif kind == "match":
            _check_pattern(text)
    except ValueError as error:
        raise SpecError(str(error), place) from None
    return text.strip() if kind == "column" else text


def _check_pattern(pattern: str) -> None:
    try:
        with warnings.catch_warnings():
            # Python only warns of [[:digit:]], which it does not take as grep does.
            warnings.simplefilter("error")
            groups = re.compile(pattern, re.MULTILINE).groups
    except (re.error, ValueError, OverflowError, RecursionError, Warning) as error:
        raise ValueError(f"this is not a regular expression of Python's: {error}") from None
    if not groups:
        raise ValueError(r'put the number in parentheses, as in "took (\S+)"')


def _quoted(text: str) -> str:
    """Quotes text for a spec, which has no escapes, but joins quoted pieces that touch."""
    if '"' in text and "'" not in text:
        return f"'{text}'"
    return '"' + text.replace('"', '"\'"\'"') + '"'
