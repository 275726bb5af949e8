"""Units: after a number, in its label, or in a heading that it stands under."""

import re
from functools import lru_cache
from typing import NamedTuple

from specs.units import BYTES, SECONDS

_SIZES = {"seconds": SECONDS, "bytes": BYTES}
# Units that are not converted, but whose change from one result to the next must be noticed.
_OTHER_UNIT = re.compile(
    r"%|[fpnu\u00b5\u03bcmckKMGTP]?(?:Hz|Wh?|J|V|eV|Pa|bar|cal|bps|bits?|(?i:flops?|ops))"
    r"|[pnu\u00b5\u03bcck]m|mm|[mk][gA]|Eh|Ha|Ry|(?i:hartree|cycle|tick|month|year)s?"
)
# A word before `=` is the next value's name.
_UNIT = re.compile(
    r"(?P<gap>[^\S\n]{0,9}+)(?P<bracket>[(\[])?+(?P<name>%|[^\W\d_]{1,16}+)"
    r"(?P<per>/[^\W\d_]{1,16}+)?+(?(bracket)[)\]])(?![^\S\n]{0,9}+=|_|-[^\W\d]|:[^\S\n]*+[-0-9])"
)

# The words of time_ms, elapsedMs and peakKiB.
_WORD = re.compile(
    r"(?i:(?:milli|micro|nano|kilo|mega|giga)[-_ ]?(?:second|sec|byte)s?)"
    r"|(?:[kKMGTP]i?B(?:ytes?)?|[kM]J|[mkMG]?(?:eV|Hz|Pa)|[mun]S(?:ecs?)?)(?![a-z])"
    r"|[A-Z]?[a-z\u00b5\u03bc]++|[A-Z]+(?![a-z])|%"
)
_NUMBER = re.compile(r"(?<![\w.])[0-9][0-9.]*+(?:[eE][-+]?[0-9]++)?+")
_TOUCHING = re.compile(r"(?:[^\W\d]|/)*+")
_HEAD = re.compile(r"(.*):\s*+[^\W\d]")  # `clat (usec): min=3, max=5`
_LONGEST_LABEL = 300
_LOOKED_BACK = 3000  # characters


class Label(NamedTuple):
    """The text around a number, which may give its unit."""

    names: tuple[str, ...]  # its own, and then those of the headings that it stands under
    nearby: str = ""  # a unit in this may be the number's, or another's

    def words(self) -> list[str]:
        """The words of its own name, after the last number in that."""
        return _WORD.findall(_between_numbers(self.names[0])[-1])


def unit_at(text: str, position: int) -> re.Match[str] | None:
    """The unit that follows a number. Any other word is not one, since it may differ freely."""
    unit = _UNIT.match(text, position)
    if not unit:
        return None
    return unit if _is_unit(unit["name"]) or (unit["per"] or "")[1:].lower() in SECONDS else None


def unit_name(unit: re.Match[str] | None) -> str:
    """One spelling for `1 second` and `2 seconds`."""
    return _singular(unit["name"]) + (unit["per"] or "") if unit else ""


def conversion_for(*units: str) -> str:
    """For a message: how to read numbers that come in several units."""
    for wanted, sizes in _SIZES.items():
        if all(not unit or unit.partition("/")[0].lower() in sizes for unit in units):
            return f"add `in {wanted}`"
    return "have the program print one unit, or convert them with @score"


def size_of(name: str, wanted: str) -> float | None:
    """A unit in seconds or in bytes, if it is of that kind."""
    if (name, wanted) == ("k", "bytes"):  # as OpenSSL prints it
        return 1000.0
    return None if (name, wanted) == ("M", "seconds") else _SIZES[wanted].get(name.lower())


def label_at(text: str, start: int) -> Label:
    """The label of the number that starts there."""
    *above, line = text[max(start - _LOOKED_BACK, 0) : start].rstrip(" \t\n").split("\n")
    is_first = not text[max(start - _LONGEST_LABEL, 0) : start].rpartition("\n")[2].strip()
    if is_first and not line.endswith((":", "=", ")", "]")):  # so the line before is no label
        above, line = [*above, line], ""
    own = line[-_LONGEST_LABEL:]
    heads = [head[1] for part in _between_numbers(own)[-2::-1] if (head := _HEAD.match(part))]
    titles = titles_over(above, line)
    rest = text[start : start + _LONGEST_LABEL].partition("\n")[0]
    return Label((own, *heads, *titles.names), f"{rest}\n{titles.nearby}")


def titles_over(above: list[str], line: str) -> Label:
    """The headings that a line is indented under. Any other title of its paragraph is nearby."""
    names, nearby, depth, is_paragraph = [], "", _indent(line), True
    for title in reversed(above):
        if not title.strip():
            is_paragraph = False
            continue
        end = title.rstrip()[-_LONGEST_LABEL:]
        is_title = end.endswith(":") or not _NUMBER.search(end)
        if _indent(title) < depth and is_title and end.endswith((":", ")", "]")):
            names.append(end)
        elif is_title and (is_paragraph or _indent(title) < depth):
            nearby += end + "\n"
        depth = min(depth, _indent(title))
        if not depth and not is_paragraph:
            break
    return Label(tuple(names), nearby)


@lru_cache(maxsize=64)  # the cells of a column have one label
def printed_unit(label: Label) -> str:
    """The unit that a label surely gives, of whatever kind."""
    titles = [line for line in label.nearby.split("\n") if line.endswith(("):", "]:"))]
    for name in (*label.names, *titles):
        if sure := _units_in(name, None)[0]:
            return _singular(sure[-1])
    return ""


@lru_cache(maxsize=64)
def possible_units(label: Label, wanted: str) -> tuple[str, ...]:
    """The units of that kind that a number with this label may be in. "" is `wanted` itself."""
    doubtful: list[str] = []
    for name in label.names:
        sure, others = _units_in(name, wanted)
        if sure:  # so that `min` is a minimum
            return (*sure, *(word for word in doubtful if word.lower() != "min"))
        doubtful += others
    for line in label.nearby.split("\n"):
        sure, others = _units_in(line, wanted)
        doubtful += sure + others
    return ("", *doubtful)


def _units_in(name: str, wanted: str | None) -> tuple[list[str], list[str]]:
    """The words of a name that surely are its unit, and those that may be."""
    name = name[-_LONGEST_LABEL:]
    own_start = len(name) - len(_between_numbers(name)[-1])
    words = list(_WORD.finditer(name))
    sure: list[str] = []
    doubtful: list[str] = []
    for index, found in enumerate(words):
        word = re.sub("[-_ ]", "", found[0])
        if not (size_of(word, wanted) if wanted else _is_unit(word)):
            continue
        before, after = name[: found.start()].rstrip(), name[found.end() :].lstrip(" _")
        previous = words[index - 1][0].lower() if index else ""
        if previous == "per" or (before.endswith("/") and _is_unit(previous)):
            continue
        is_last = index == len(words) - 1
        is_bracketed = before.endswith(("(", "[")) and after.startswith((")", "]", "/"))
        is_marked = previous == "in" or (is_bracketed and index > 0)
        if len(word) > 1 and word.lower() != "min":
            is_sure = is_marked or is_last or bool(re.match(r"[/)\]]|[pP]er", after))
        elif word.lower() == "min" and re.search("(?i)max", name):
            continue
        elif is_marked or before[-1:].isdigit() or (is_last and index):
            is_sure = is_marked or word in ("s", "%")
        else:
            continue  # `m`, `d` and `min` are more often names
        (sure if is_sure and found.start() >= own_start else doubtful).append(word)
    return sure, doubtful


def _between_numbers(text: str) -> list[str]:
    """What is left of a text without its numbers and their units."""
    parts, position = [], 0
    while number := _NUMBER.search(text, position):
        parts.append(text[position : number.start()])
        unit = unit_at(text.rstrip(" :="), number.end()) or _TOUCHING.match(text, number.end())
        assert unit
        position = number.end() if unit.groupdict().get("bracket") else unit.end()
    return [*parts, text[position:]]


def _is_unit(name: str) -> bool:
    return name.lower() in SECONDS or name.lower() in BYTES or bool(_OTHER_UNIT.fullmatch(name))


def _singular(name: str) -> str:
    return name.removesuffix("s") if len(name) > 3 or name == "hrs" else name


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
