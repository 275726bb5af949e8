"""A command: its words as the spec writes them, and as one job gets them."""

import re
import shlex
from collections.abc import Mapping

from specs.cursor import Cursor
from specs.errors import SpecError
from specs.space import Flag, Space, Value
from specs.template import Template, parse_template

_OPTION = re.compile(r"--?[^\W\d][^=\s]*")


def parse_command(cursor: Cursor) -> tuple[Template, ...]:
    words: list[Template] = []
    while not words or not cursor.at_end:
        place = cursor.place
        if cursor.peek(r"<(?!\S)"):
            raise SpecError("no shell runs this command; use @stdin, or quote this", place)
        if cursor.peek(r"(?:[0-9]?>>?|\|\|?|&&|;)(?!\S)"):
            raise SpecError("no shell runs this command; quote this if it is meant", place)
        if re.match(r"[\u2013\u2014][^\W\d]", place.text[place.column - 1 : place.column + 1]):
            raise SpecError("this long dash could stand for - or --; type it again", place)
        words.append(parse_template(cursor.word("the program to run"), place))
    return tuple(words)


def absence_of(name: str) -> str:
    """The key, among a job's values, that is true if the job has no such name."""
    return f"no {name}"


def fill_command(
    command: tuple[Template, ...], values: Mapping[str, Value], space: Space
) -> list[str]:
    """The words of one job's command.

    A flag that is off gives no word. An absent value gives none either, and the option before it is
    dropped too.
    """
    words: list[str] = []
    for position, word in enumerate(command):
        if any(values.get(absence_of(field.name)) for field in word.fields):
            if position > 1 and _is_option(command[position - 1]) and _is_argument(word, space):
                words.pop()
        elif word.is_one_field and isinstance(values[word.fields[0].name], Flag):
            words += shlex.split(word.fill(values))
        else:
            words.append(word.fill(values, positional=True))
    return words


def _is_option(word: Template) -> bool:
    return not word.fields and bool(_OPTION.fullmatch(word.text))


def _is_argument(word: Template, space: Space) -> bool:
    """Whether the word is a value, and not an option such as `--base={base}` or `-luby`."""
    if word.text.startswith("-"):
        return False
    choices = next((p.choices for p in space if word.text.startswith(f"{{{p.name}}}")), ())
    return not choices or not all(re.match(r"--?[^\W\d]", choice) for choice in choices)
