"""Text with `{name}` and `{name:.6e}` to fill in for each job."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from specs.cursor import NAME
from specs.errors import Place, SpecError
from specs.space import Value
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

    def render(self, value: Value) -> str:
        if not self.format:
            return str(value)
        if not self.needs_number:
            return format(str(value) if self.format.endswith("s") else value, self.format)
        number = to_float(value) if isinstance(value, str) else float(value)
        return format(round(number) if self.format.endswith("d") else number, self.format)


@dataclass(frozen=True)
class Template:
    text: str
    parts: tuple[str | Field, ...]

    @property
    def fields(self) -> list[Field]:
        return [part for part in self.parts if isinstance(part, Field)]

    def fill(self, values: Mapping[str, Value]) -> str:
        return "".join(
            part if isinstance(part, str) else part.render(values[part.name]) for part in self.parts
        )


def parse_template(text: str, start: Place) -> Template:
    parts: list[str | Field] = []
    position = 0
    for match in _PLACEHOLDER.finditer(text):
        parts.append(text[position : match.start()])
        position = match.end()
        if match["escaped"]:
            parts.append(match["escaped"])
            continue
        place = start.shifted(match.start() + 1)
        style = match["format"] or ""
        if not _FORMAT.fullmatch(style) or re.fullmatch(r".*[-+].*s", style):
            raise SpecError(f"'{style}' is not a format; examples are .6e, .3f and 04d", place)
        parts.append(Field(match["name"], style, place))
    return Template(text, (*parts, text[position:]))


def parse_template_file(text: str, file: str) -> Template:
    parts: list[str | Field] = []
    for number, line in enumerate(text.splitlines(keepends=True), start=1):
        for part in parse_template(line, Place(file, number, 1, line.rstrip())).parts:
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] += part
            else:
                parts.append(part)
    return Template(text, tuple(parts))
