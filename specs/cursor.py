"""A position in one line of a spec, from which words are taken one by one."""

import math
import re
from collections.abc import Collection

from specs.errors import Place, SpecError, suggest
from specs.text import NUMBER, as_typed, to_float

NAME = r"[^\W\d]\w*"
_BEFORE_COMMENT = re.compile(r"""(?:"[^"]*"|'[^']*'|(?<=\S)#|[^#])*+""")
_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s"'{stop}])++"""
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


class Cursor:
    def __init__(self, file: str, line: int, text: str) -> None:
        self._start = Place(file, line, 1, text)
        code = _BEFORE_COMMENT.match(as_typed(text))
        self._text = code[0].rstrip() if code else ""
        self._position = 0
        self._skip_spaces()

    @property
    def place(self) -> Place:
        """Where the next word starts."""
        return self._start.shifted(self._position)

    @property
    def at_end(self) -> bool:
        return self._position >= len(self._text)

    def text_since(self, place: Place) -> str:
        return self._text[place.column - 1 : self._position].strip()

    def peek(self, pattern: str) -> str | None:
        match = re.compile(pattern, re.IGNORECASE).match(self._text, self._position)
        return match[0] if match else None

    def take(self, pattern: str) -> str | None:
        found = self.peek(pattern)
        if found is not None:
            self._position += len(found)
            self._skip_spaces()
        return found

    def expect(self, pattern: str, what: str) -> str:
        found = self.take(pattern)
        if found is None:
            raise self.unexpected(what)
        return found

    def keyword(self, *options: str) -> str | None:
        """The next word in lower case, if it is one of the options."""
        found = self.take(rf"(?:{'|'.join(options)})\b")
        return found.lower() if found else None

    def expect_keyword(self, *options: str) -> str:
        found = self.keyword(*options)
        if found is None:
            raise self.unexpected(" or ".join(options), options)
        return found

    def number(self, what: str) -> float:
        place = self.place
        value = to_float(self.expect(rf"[-+]?{NUMBER}(?![\w.])", what))
        if not math.isfinite(value):
            raise SpecError("this number is too large", place)
        return value

    def word(self, what: str, stop: str = "") -> str:
        """The text up to a space or a `stop` character. Quotes group, and are removed."""
        word = self.take(_WORD.format(stop=re.escape(stop)))
        if self.peek("[\"']") and not self.peek(_QUOTED.pattern):
            raise SpecError("this quotation mark is never closed", self.place)
        if word is None:
            raise self.unexpected(what)
        return _QUOTED.sub(lambda match: match[0][1:-1], word)

    def finish(self, *keywords: str) -> None:
        if not self.at_end:
            raise self.unexpected("the end of the line", keywords)

    def unexpected(self, what: str, keywords: Collection[str] = ()) -> SpecError:
        found = self.peek(r"[\w.]+|\S")
        if found is None:
            return SpecError(f"expected {what}, but the line ends", self.place)
        hint = suggest(found, keywords)
        hint = hint if hint.endswith("?") else ""
        return SpecError(f"expected {what}, found '{found[:40]}'{hint}", self.place)

    def _skip_spaces(self) -> None:
        while not self.at_end and self._text[self._position].isspace():
            self._position += 1
