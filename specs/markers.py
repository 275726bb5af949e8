"""What follows `from` in a `@metric` line: where the metric stands in a program's own output."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from specs.cursor import Cursor
from specs.errors import SpecError


@dataclass(frozen=True)
class Marker:
    """Where a metric stands in a program's own output: the number after `text`."""

    source: str
    text: str
    first: bool = False


def parse_marker(cursor: Cursor) -> Marker:
    source = job_file_name(cursor, "stdout, stderr or a file's name")
    if source.lower() in ("stdout", "stderr"):
        source = source.lower()
    first = cursor.keyword("first", "last") == "first"
    cursor.expect_keyword("after")
    place = cursor.place
    text = cursor.word('the text before the number, such as "energy ="')
    if not text.strip():
        raise SpecError("the text before the number is empty", place)
    return Marker(source, text, first)


def job_file_name(cursor: Cursor, what: str) -> str:
    place = cursor.place
    path = PurePosixPath(cursor.word(what))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise SpecError("this must name a file inside the job's own directory", place)
    return str(path)
