"""Text with `{name}` and `{name:.6e}` to fill in for each job."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from specs import limits
from specs.cursor import NAME
from specs.errors import Place, SpecError, quoted
from specs.space import Flag, Value
from specs.text import to_float

# Every other brace is plain text, so JSON and most scripts need no escapes.
_FIELD = rf"(?P<name>{NAME})(?::(?P<format>[^\s{{}}\"',;]+))?"
_PLACEHOLDER = re.compile(rf"\{{(?P<escaped>\{{{NAME}(?::[^\s{{}}]+)?\}})\}}|\{{{_FIELD}\}}")
_FORMAT = re.compile(r"[<>^]?[-+]?[0-9]{0,3}(?:d|s|(?:\.[0-9]{1,2})?[eEfFgG]?)")


@dataclass(frozen=True)
class Field:
    name: str
    format: str
    place: Place = field(compare=False)

    @property
    def needs_number(self) -> bool:
        return bool(re.search("[-+.deEfFgG]", self.format))

    @cached_property
    def precision(self) -> tuple[int, bool] | None:
        """If it rounds: how many digits it keeps, and whether they are decimal places."""
        match = re.search(r"(?:\.([0-9]+))?([defg]?)$", self.format.lower())
        assert match
        digits, style = int(match[1] or 6), match[2]
        if style in ("d", "f"):
            return (0 if style == "d" else digits), True
        return (max(digits + (style == "e"), 1), False) if match[0] else None

    def render(self, value: Value, *, positional: bool = False) -> str:
        """The value in this format.

        With `positional`, -6e-05 is written -0.00006, since it would pass for an option.
        """
        text = self._formatted(value)
        if not positional or isinstance(value, str) or "-" not in text:
            return text
        if self.format.endswith(("e", "E")):
            return text
        return re.sub(r"^ *-[0-9.]+[eE][-+][0-9]+", lambda m: f"{Decimal(m[0]):f}", text)

    def _formatted(self, value: Value) -> str:
        if isinstance(value, Flag) and not self.needs_number:
            value = value.text
        if not self.format:
            return str(value)
        if not self.needs_number:
            return format(str(value) if self.format.endswith("s") else value, self.format)
        number = to_float(value) if isinstance(value, str) else float(value)
        if not math.isfinite(number):
            return str(number)
        return format(round(number) if self.format.endswith("d") else number, self.format)


@dataclass(frozen=True)
class Template:
    text: str
    parts: tuple[str | Field, ...]

    @cached_property
    def fields(self) -> list[Field]:
        return [part for part in self.parts if isinstance(part, Field)]

    @property
    def is_one_field(self) -> bool:
        return len(self.fields) == 1 and self.parts == ("", self.fields[0], "")

    def fill(self, values: Mapping[str, Value], *, positional: bool = False) -> str:
        return "".join(
            part if isinstance(part, str) else part.render(values[part.name], positional=positional)
            for part in self.parts
        )


def parse_template(text: str, start: Place) -> Template:
    return _parse(text, lambda position: start.shifted(position + 1))


def parse_template_file(text: str, file: str) -> Template:
    place, line_start, line_end = Place(file, 1, 1, ""), 0, -1

    def place_of(position: int) -> Place:
        """The place of an offset. Offsets must rise, so that the text is scanned only once."""
        nonlocal place, line_start, line_end
        if position > line_end:
            line = place.line + text.count("\n", line_start, position)
            line_start = text.rfind("\n", 0, position) + 1
            line_end = end if (end := text.find("\n", position)) >= 0 else len(text)
            place = Place(file, line, 1, text[line_start:line_end].rstrip())
        return place.shifted(position - line_start + 1)

    return _parse(text, place_of)


def _parse(text: str, place_of: Callable[[int], Place]) -> Template:
    parts: list[str | Field] = []
    position = 0
    for count, match in enumerate(_PLACEHOLDER.finditer(text), start=1):
        place = place_of(match.start())
        if count > limits.TEMPLATE_FIELDS:
            raise SpecError(f"the limit is {limits.TEMPLATE_FIELDS:,} fields", place)
        parts.append(text[position : match.start()])
        position = match.end()
        if match["escaped"]:
            parts.append(match["escaped"])
            continue
        style = match["format"] or ""
        if not _FORMAT.fullmatch(style) or re.fullmatch(r".*[-+].*s", style):
            raise SpecError(
                f"{quoted(style)} is not a format; examples are .6e, .3f and 04d", place
            )
        parts.append(Field(match["name"], style, place))
    return Template(text, (*parts, text[position:]))
