"""Values in JSON that stands anywhere among a program's other output."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from generator.programs.outputs import UnreadableError, quoted
from specs.key_paths import key_steps

_OBJECTS = re.compile(r'\{\s*+"|\[\s*+\{\s*+"')
_LISTS = re.compile(_OBJECTS.pattern + r'|^\[(?=[^\S\n]*+(?:$|[-0-9"\[][^\n]*\][^\S\n]*+$))', re.M)
_MOST_BROKEN_OBJECTS = 10_000
_TWICE = object()  # the value of a key that one object has twice

_Found = TypeVar("_Found")


class JsonValue(NamedTuple):
    written: str
    start: int
    since: int  # where the outermost object starts
    until: int
    fault: str = ""  # why it cannot be used
    names: tuple[str, ...] = ()  # those that may give its unit, the nearest first


class DamagedJsonError(UnreadableError):
    """The last JSON object is broken. An earlier one only reports progress, so it will not do."""

    def __init__(self, text: str, start: int, *, follows_another: bool) -> None:
        super().__init__(
            f"the JSON object {quoted(text[start : start + 120])} is damaged or cut off"
        )
        self.start, self.follows_another = start, follows_another
        self.is_cut_off = _is_cut_off(text, start)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        found = {}
        for key, value in pairs:
            found[key] = _TWICE if key in found else value
    return found


# Numbers stay as they were printed, since their digits say how exact an echo is.
_JSON = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_object
)


def value_at_key(text: str, path: str) -> JsonValue:
    """The value at a path such as `a.b[0]`, in the last JSON value that has that path."""
    steps = key_steps(path)
    name = next((step for step in reversed(steps) if isinstance(step, str)), "")
    last_mention = (
        text.rfind(f'{name}"') if name and name.isascii() and "/" not in name else len(text)
    )
    starts = _LISTS if isinstance(steps[0], int) else _OBJECTS
    last = _last(text, starts, last_mention, lambda found: _at(found, steps), len)
    if not last:
        raise UnreadableError(f"no JSON has {path}{key_hint(text, name)}")
    (value, *names), since, until = last
    if value is _TWICE:
        raise UnreadableError(f"{path} is in one JSON object twice; use match")
    if isinstance(value, dict | list):
        step = "[0]" if isinstance(value, list) else ".NAME"
        raise UnreadableError(f"{path} holds several values; name one, as in key {path}{step}")
    return _placed(text, name, value, since, until)._replace(names=tuple(names))


def _at(found: Any, steps: Sequence[str | int]) -> list[Any]:
    """The value at a path and its names, or nothing. A key may hold dots, as flattened ones do."""
    if not steps or found is _TWICE:
        return [found]
    if isinstance(index := steps[0], int):
        is_there = isinstance(found, list) and -len(found) <= index < len(found)
        return _at(found[index], steps[1:]) if is_there else []
    for count, step in enumerate(steps if isinstance(found, dict) else (), start=1):
        if isinstance(step, int):
            break
        key = ".".join(map(str, steps[:count]))
        if key in found and (value := _at(found[key], steps[count:])):
            return [*value, *_names(found, key)]
    return []


def _names(found: dict[str, Any], key: str) -> list[str]:
    """A key, and the unit that stands beside it, as in `"time_unit": "ms"`."""
    units = (v for k, v in found.items() if k.lower().endswith(("unit", "units")))
    unit = " ".join(f"in {unit}" for unit in units if isinstance(unit, str))
    return [*reversed(key.split(".")), unit]


def json_fields(text: str, metrics: Sequence[str], others: Sequence[str]) -> dict[str, JsonValue]:
    """From the last object that has the most metrics, itself or in objects directly inside it."""
    last_mention = max((text.rfind(f'"{name}"') for name in metrics), default=-1)
    names = {*metrics, *others}
    last = _last(
        text,
        _OBJECTS,
        last_mention,
        lambda found: _shallowest(found, names),
        lambda places: len(places.keys() & metrics),
    )
    if not last:
        return {}
    places, since, until = last
    fields = {}
    for name, ((path, value, holder), *more) in places.items():
        if value is _TWICE:
            fault = f"{name} is in one JSON object twice; use match"
        elif more:
            fault = f"{name} is both {quoted(path)} and {quoted(more[-1][0])}; "
            fault += f"choose one, as in: from SOURCE key {quoted(path)}"
        else:
            fault = ""
        near = (*_names(holder, name), path.removesuffix(name))
        fields[name] = _placed(text, name, value, since, until)._replace(fault=fault, names=near)
    return fields


def _shallowest(found: Any, names: set[str]) -> dict[str, list[tuple[str, Any, Any]]]:
    """For each name, its paths, values and objects at the least depth that has it."""
    if isinstance(found, list):
        tops = [(f"[{index}].", item) for index, item in enumerate(found) if isinstance(item, dict)]
    else:
        tops = [("", found)]
    inner = [(f"{p}{k}.", v) for p, top in tops for k, v in top.items() if isinstance(v, dict)]
    places: dict[str, list[tuple[str, Any, Any]]] = {}
    for level in (tops, inner):
        wanted = names - places.keys()
        for path, part in level:
            for name, value in part.items():
                if name in wanted and not isinstance(value, dict | list):
                    places.setdefault(name, []).append((path + name, value, part))
    return places


def key_hint(text: str, name: str) -> str:
    """For a message: the path at which some JSON does have this name."""
    last_mention = text.rfind(f'"{name}"') if name else -1
    try:
        last = _last(text, _OBJECTS, last_mention, lambda found: _path_to(found, name), bool)
    except UnreadableError:
        return ""
    return f"; try key {quoted(last[0].removeprefix('.'))}" if last else ""


def _path_to(found: Any, name: str) -> str:
    level = [("", found)]
    while level:
        deeper = []
        for path, part in level:
            if isinstance(part, dict):
                if name in part:
                    return f"{path}.{name}"
                deeper += [(f"{path}.{key}"[:100], value) for key, value in part.items()]
            elif isinstance(part, list):
                deeper += [(f"{path}[{i}]"[:100], value) for i, value in enumerate(part[:10])]
        level = deeper
    return ""


def _placed(text: str, name: str, value: Any, since: int, until: int) -> JsonValue:
    # JavaScript and Go write NaN as null.
    written = "nan" if value is None else str(value).strip()
    pair = re.compile(rf'{re.escape(name)}"\s*+:\s*+"?+')
    starts = [match.end() for match in pair.finditer(text, since, until)] or [since]
    start = next((at for at in starts if text.startswith(written[:100], at)), starts[0])
    return JsonValue(written, start, since, until)


def _last(
    text: str,
    starts: re.Pattern[str],
    last_mention: int,
    take: Callable[[Any], _Found],
    worth: Callable[[_Found], int],
) -> tuple[_Found, int, int] | None:
    """What `take` finds in the last value where that is worth most, and that value's span."""
    best, most, damaged_at = None, 1, None
    for start, end, found in _values(text, starts, last_mention):
        if found is None:
            damaged_at = start
        elif (count := worth(taken := take(found))) >= most:
            best, most, damaged_at = (taken, start, end), count, None
    if best and damaged_at is None:
        # The next report may have been cut off before it named any metric.
        start = text.rfind("\n{", best[2]) + 1
        damaged_at = start if start and _is_cut_off(text, start) else None
    if damaged_at is not None:
        raise DamagedJsonError(text, damaged_at, follows_another=bool(best))
    return best


def _values(text: str, starts: re.Pattern[str], before: int) -> Iterator[tuple[int, int, Any]]:
    """The objects and lists that start before a place, with their spans. None is a damaged one."""
    position = broken = 0
    while (opening := starts.search(text, position)) and opening.start() < before:
        start = opening.start()
        found, length = _value_at(text, start)
        position = start + max(length, 1)
        broken += found is None
        if broken > _MOST_BROKEN_OBJECTS:
            raise UnreadableError(f"over {_MOST_BROKEN_OBJECTS:,} JSON objects are damaged")
        lead = text[max(start - 100, 0) : start].rstrip()
        is_inside_damaged = broken and lead.endswith(("[", "},", "],", '":'))
        if not is_inside_damaged:
            yield start, position, found


def _value_at(text: str, start: int) -> tuple[Any, int]:
    """A value and its length, or None and how far it was sound."""
    # An error counts the lines of all that the decoder was given, so it gets a growing piece.
    size = 1024
    while True:
        try:
            return _JSON.raw_decode(text[start : start + size])
        except RecursionError:
            raise UnreadableError("a JSON object is nested too deeply") from None
        except json.JSONDecodeError as error:
            wants_more = error.pos > size - 20 or error.msg.startswith("Unterminated")
            if not wants_more or start + size >= len(text):
                return None, error.pos
            size *= 4


def _is_cut_off(text: str, start: int) -> bool:
    """Whether JSON that starts there is sound so far, and the text ends before it does."""
    found, length = _value_at(text, start)
    rest = text[start + length :].rstrip()
    return found is None and bool(re.fullmatch(r'"[^"\n]*+|[-+.\w]{0,9}', rest))
