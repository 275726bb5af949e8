"""The standard forms, in which a metric with no `from` is printed: <out>, JSON and name=value."""

import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from generator.programs.json_values import DamagedJsonError, json_fields
from generator.programs.outputs import Reading, UnreadableError, quoted, split_params
from generator.programs.quantities import NumberError, quantity, quantity_at
from generator.programs.units import Label, label_at

_OUT = re.compile(r"<out(?P<attributes>\s[^<>]*+)?>(?P<values>[^<>]*+)</out\s*+>")
_OUT_START = re.compile(r"<out(?:\s*+>|\s++params\b)")
_ECHO = re.compile(r"""\bparams\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")
_DECIMAL_COMMA = re.compile(r"(?<!\S)[-+]?[0-9]++,[0-9]++(?![.,][0-9])")
_LONGEST_OUT = 100_000
_PAIR = re.compile(r"(?<![\w.-])(\w++)[^\S\n]*+=[^\S\n]*+((?:[^\s;=,]++|,[0-9]){0,100})")
_QUOTED = re.compile(r"""'[^'\n]{1,100}'|"[^"\n]{1,100}["]""")
_LINE_END = re.compile(r"[^\S\n]*+(?:[#\n]|\Z)")
_WORD = re.compile(r"['\"<(\[{]*+(?!nan|inf)[^\W\d]", re.IGNORECASE)


class Field(NamedTuple):
    """A name's value, as it was printed."""

    written: str
    start: int
    since: int  # where the form that holds it starts
    until: int
    fault: str = ""  # why it cannot be used
    names: tuple[str, ...] = ()  # of a value in JSON, as in a `Label`
    is_open: bool = False  # whether the text after it may belong to it, as a unit does


class OutCountError(UnreadableError):
    """An <out> that was written for other metrics."""

    def __init__(self, values: list[str], metrics: int) -> None:
        super().__init__(f"<out> holds {len(values)} values, for {metrics} metrics")
        self.values = values


def standard_fields(
    text: str, metrics: Sequence[str], needed: Sequence[str], parameters: Sequence[str] = ()
) -> dict[str, Field]:
    """The fields of a form that has all the `needed` metrics, or else of the one that has most.

    A value that is printed later, in any form, replaces an earlier one.
    """
    out = _out_fields(text, metrics, needed, parameters)
    pairs = _pair_fields(text, metrics, parameters)
    try:
        found = json_fields(text, metrics, parameters)
    except UnreadableError as error:
        others = [field.until for name, field in (pairs | out).items() if name in metrics]
        if not isinstance(error, DamagedJsonError):
            is_fatal = not out
        elif error.is_cut_off and error.start >= max(others, default=0):
            is_fatal = True
        else:  # it may be a dict that Python printed
            is_fatal = not out and (error.follows_another or not others)
        if is_fatal:
            raise
        found = {}
    forms = [out, {name: Field(*value) for name, value in found.items()}, pairs]
    fields = max(forms, key=lambda form: (len(form.keys() & needed), bool(form)))
    if not fields.keys() >= set(needed):
        return fields
    for form in forms:
        later = {
            name: form[name]
            for name in form.keys() & needed
            if form[name].since >= fields[name].until and not _WORD.match(form[name].written)
        }
        fields = form if len(later) == len(needed) else fields | later
    return fields


def field_reading(text: str, name: str, field: Field, unit: str | None, integer: bool) -> Reading:
    if field.fault:
        raise UnreadableError(field.fault)
    written = field.written
    try:
        if field.is_open:
            found = quantity_at(text, field.start, unit, label_at(text, field.start))
            end = found.end
            # A progress bar closes its bracket after the last value.
            if text[end : field.until].strip(")]}.|"):
                raise NumberError("not a number")
        else:
            found = quantity(written, unit, Label(field.names or (name,)), integer=integer)
            end = field.until
    except NumberError as error:
        if field.is_open and "plain" in str(error):
            written = text[field.start : field.start + 30].partition("\n")[0]
        raise UnreadableError(f"{name} is {quoted(written)}, {error}") from None
    return Reading(found.value, found.unit, field.start, end, field.since)


def _out_fields(
    text: str, metrics: Sequence[str], needed: Sequence[str], parameters: Sequence[str]
) -> dict[str, Field]:
    """Of the last <out> element."""
    last = deque(_OUT.finditer(text), maxlen=1)
    if not last:
        return {}
    (element,) = last
    if _OUT_START.search(text, element.end()):
        raise UnreadableError("the last <out> is damaged or cut off")
    if len(element[0]) > _LONGEST_OUT:
        raise UnreadableError(f"<out> is longer than {_LONGEST_OUT:,} characters")
    written = element["values"].strip()
    if len(written.split()) > 1 and (comma := _DECIMAL_COMMA.search(written)):
        raise UnreadableError(f"{quoted(comma[0])} in <out> could be one number or two")
    values = written.replace(",", " ").split()
    names = needed if len(values) < len(metrics) else metrics
    if len(values) != len(names):
        raise OutCountError(values, len(names))
    fields = dict(zip(names, values, strict=True))
    if parameters and (echo := _ECHO.search(element["attributes"] or "")):
        fields |= _echoed(echo[1] or echo[2] or "", parameters)
    start = text.find(written, element.start("values"))
    return {name: Field(value, start, *element.span()) for name, value in fields.items()}


def _echoed(echo: str, parameters: Sequence[str]) -> dict[str, str]:
    # A program may echo a choice that holds a comma without its quotation marks.
    for values in (split_params(echo), echo.strip().split(", "), echo.split()):
        if len(values) == len(parameters):
            return dict(zip(parameters, values, strict=True))
    raise UnreadableError(f"<out> names {quoted(echo)} for {len(parameters)} parameters")


def _pair_fields(text: str, metrics: Sequence[str], parameters: Sequence[str]) -> dict[str, Field]:
    """The last value of each metric. A parameter counts only on a line that holds nothing else.

    `test/loss` counts as `loss` only if the output has no `loss` of another kind.
    """
    last: dict[str, dict[str, re.Match[str]]] = {}
    for match in _PAIR.finditer(text) if any(name in text for name in metrics) else ():
        name, start = match[1], match.start()
        if name in metrics:
            if match[2] or _LINE_END.match(text, match.end()):
                last.setdefault(name, {})[_prefix(text, start)] = match
        elif name in parameters and match[2]:
            is_alone = text[start - 1 : start] in ("", "\n") and _LINE_END.match(text, match.end())
            if is_alone:
                last[name] = {"": match}
    fields = {}
    for name, by_prefix in last.items():
        one, *others = [""] if "" in by_prefix else by_prefix
        fields[name] = _pair_field(text, by_prefix[one])
        if others:
            both = f"{quoted(one + name)} and {quoted(others[0] + name)}"
            fields[name] = fields[name]._replace(fault=f"{name} is both {both}; use after")
    return fields


def _prefix(text: str, start: int) -> str:
    if text[start - 1 : start] != "/" or not text[start - 2 : start - 1].isalnum():
        return ""
    return re.split(r"[^\w./-]", text[max(start - 40, 0) : start])[-1]


def _pair_field(text: str, pair: re.Match[str]) -> Field:
    value, start = pair[2], pair.start(2)
    if len(value) > 2 and value[0] == value[-1] and value[0] in "'\"":
        return Field(value[1:-1], start, *pair.span())
    if (in_quotes := _QUOTED.match(text, start)) and in_quotes.end() > pair.end():
        return Field(in_quotes[0][1:-1], start, pair.start(), in_quotes.end())
    return Field(value, start, *pair.span(), is_open=True)
