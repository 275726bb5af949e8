"""Numbers as programs print them, with their units. A part of one never passes for the whole."""

import math
import re
from typing import NamedTuple

from generator.programs.outputs import UnreadableError
from generator.programs.units import (
    Label,
    possible_units,
    printed_unit,
    size_of,
    unit_at,
    unit_name,
)
from specs.text import NUMBER, to_float

_FACTORS = {"k": 1e3, "M": 1e6, "G": 1e9}

# Windows' C library writes 1.#INF, 1.#QNAN and nan(ind). Fortran drops the E from an exponent of
# three digits. Atomic, or long digits take long to fail.
VALUE = (
    r"(?ai:(?P<sign>[-+]?)(?>(?P<inf>inf(?:inity)?\b|1\.#INF0*)"
    r"|(?P<nan>nan(?:\(\w*\)|[qs]?\b)|1\.#[A-Z]+0*)"
    r"|(?P<mantissa>0?\.[1-9][0-9]{2,}+|[1-9]\.[0-9]{3,}+)"
    r"(?P<power>[-+][1-3][0-9]{2})(?![0-9.])"
    rf"|(?P<digits>{NUMBER})))"
)
_VALUE = re.compile(VALUE)
_DECIMAL = re.compile(r"-?[0-9]{1,20}+(?:\.[0-9]{1,20}+)?+")
# 1.234(5)e-3, 1.234 E-03, and 1.234E 03 of old Fortran.
_TAIL = re.compile(
    r"(?:\([0-9.]{1,9}\))?"
    r"(?:(?:(?<=\))[eEdD]| [eED](?=[-+])|[ED] (?=[0-9]{2}))([-+]?[0-9]{1,3}+)(?!\.?[0-9]))?"
)
_DAYS = re.compile(r"[0-9]++(?=d[0-9.]++[hms:])")  # 2d3h has no exponent of Fortran's
_NEXT_PART = re.compile(r",?[^\S\n]{0,9}+(?:and )?(?=[0-9])")
_CLOCK = re.compile(
    r"(?:(?P<days>[0-9]{1,9})[-:](?=[0-9]++:[0-9]++:))?(?:(?P<hours>[0-9]{1,9}):)?"
    r"(?P<minutes>[0-9]{1,9}):(?P<seconds>[0-5][0-9](?:\.[0-9]++)?+)(?![0-9]|[:,.][0-9])"
)
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?P<mark>[,'\u2019_ \u00a0\u2009\u202f])[0-9]{3}"
    r"(?P<more>(?:(?P=mark)[0-9]{3})*+(?:\.[0-9]++)?+)(?![0-9]|,[0-9])"
)
SPREAD = re.compile(r" *+(?:\u00b1|\+/?-) *+[0-9.]++(?:[eE][-+]?[0-9]++)?")
# A word after a number may be its unit, unless it names the next number.
_WORD_AFTER = re.compile(r"(?P<gap> ?)(?P<word>[^\W\d_]{1,20}+)(?P<next>[\w ]{0,30}[:=]| ++[0-9])?")
_FACTOR_IN_LABEL = re.compile(r"[(\[] ?[x*\u00d7]? ?1(?:0\^|0\*\*|[eE][-+]?[0-9]|000)")
_KINDS_OF_TIME = ("user", "system", "sys", "elapsed", "real", "total", "wall", "wallclock", "cpu")
_BARE_PART = re.compile(r" [0-5]?[0-9](?:\.[0-9]++)?+(?! *+[\w%]|[.:/][0-9])")  # of 1 min 30
_FRACTION = re.compile(rf"([-+]?(?>{NUMBER})) ?/ ?((?>{NUMBER}))")
_WHOLE = "use match, with all of it in the group"
# Beginnings that would pass for a number, and what to do about each.
_MISLEADING = {
    "for a decimal comma, run the program with LC_ALL=C; for a list, use match": r"""
        (?:[0-9]++|[1-9][0-9]{0,2}\.[0-9]{3}) ,(?![0-9]{3}(?![0-9])) [0-9]  # 1,5 and 1.234,5
    """,
    _WHOLE: r"""
        (?:[0-9]++|[1-9][0-9]{0,2}\.[0-9]{3}) ,[0-9]            # 1,234
      | [0-9]++ ['\u2019_\u00a0\u2009\u202f] [0-9]{3}           # 1'234
      | (?![0-9]{2,3}\ [1-9][0-9]{2}\.[0-9])                    # 42 100.5 is two numbers
        [1-9][0-9]{0,2} (?:\ [0-9]{3})++ (?:[.,][0-9]++)?+ (?![0-9]|[eE][-+]?[0-9]|\ ++[-+]?[0-9])
      | [0-9.]++ \ ?/\ ? [0-9]                                  # 3/4
    """,
    f"add `in bytes`, or {_WHOLE}": r"[0-9.]++ [kMGT](?![^\W\d]|/mol)",
    "use match": r"""
        0[xX][0-9a-fA-F] | [0-9]{4}-[0-9]{2}-[0-9]{2}           # 0x1f and a date
      | [0-9]*+\.[0-9]++ (?: \.[0-9] | [-+][0-9]{3}(?![0-9.]) ) # 1.2.3 and 0.1-100
      | [0-9.]++ [eE] (?: [-+]?\s*+\Z | [-+](?![0-9]) | \u2212 | \n\ ?[-+][0-9] )
      | [0-9.]++ (?: \([0-9]++\) | \ ?(?:\u00b1|\+/?-)\ ?[0-9.]++ )?+ \ ?[x*\u00d7]\ ?
        (?: 10(?:\^|\*\*|[\u207b\u00b9\u00b2\u00b3\u2074-\u2079]) | 1[eE][-+]?[0-9] )
      | [0-9]++ ['\u2019\u2032] \ ?[0-9]                        # 2'30"
      | [0-9.]++ \ ?(?:[mb]illion|thousand|Mio\b|bn\b)
      | [0-9]++\.[0-9]++B(?![\w/]) | [0-9]++[wy][0-9]
      | [0-9]++ (?: \^ | \*\*[0-9] )                            # 2^10
      | [0-9.]++ [-+][0-9.]++[ij]\b                             # a complex number
    """,
    "add `in seconds`": r"[0-9]++ (?:-[0-9]++)?+ :[0-9]",
}
_MISLEADS = re.compile(
    "[-+]?(?:" + "|".join(f"({pattern}\n)" for pattern in _MISLEADING.values()) + ")", re.VERBOSE
)
# Letters that multiply a number, unless a word of its label makes them kelvins, moles or gauss.
_UNIT_IF_NAMED = {
    "K": re.compile("(?i:temp(?:erature)?s?|kelvin)|T(?:[cgm]|eff|avg|max|min)?"),
    "M": re.compile("(?i:conc(?:entration)?|molar(?:ity)?|ionic|salt)"),
    "G": re.compile("(?i:field|gauss)"),
}
_BILLIONS = re.compile("(?i:param(?:eter)?s?|tokens?|weights)")


class Quantity(NamedTuple):
    value: float
    unit: str  # the one that the value is in, if it was printed and not converted
    end: int


class NumberError(UnreadableError):
    """What a text is instead of a number, in words that follow a quotation of it."""


def quantity_at(text: str, start: int, wanted: str | None, label: Label) -> Quantity:
    """The number that starts there, in the `wanted` unit if there is one.

    The `label`, as in `Time (ms):`, may give the unit of a number that has none.
    """
    days = _DAYS.match(text, start)
    number = _VALUE.match(text, start, days.end() if days else len(text))
    if not number:
        raise NumberError("not a number")
    if _is_wrapped(text, number.end()):
        raise NumberError("which may go on in the next line; read it from elsewhere, or use @score")
    if wanted == "seconds" and (clock := _CLOCK.match(text, start)):
        return _clock(text, clock, label)
    value, end = _with_tail(text, number)
    if (spread := SPREAD.match(text, end)) and unit_at(text, spread.end()):  # 3 +/- 1 ms
        end = spread.end()
    unit = unit_at(text, end)
    is_scaled_size = wanted == "bytes" and unit and size_of(unit["name"], wanted)
    if not (number["power"] or is_scaled_size) and (kind := _MISLEADS.match(text, start)):
        fix = list(_MISLEADING)[(kind.lastindex or 1) - 1]
        raise NumberError(f"not a plain number; {'use match' if wanted else fix}")
    if wanted:
        return _converted(text, Quantity(value, "", end), wanted, label)
    if not unit:
        return Quantity(value, printed_unit(label), end)
    if _may_multiply(text, unit, label):
        factor = {"K": 1e3, "B": 1e9, **_FACTORS}[unit["name"]]
        group = "all of it" if unit["name"] in _FACTORS else "only digits"
        raise NumberError(
            f"where {unit['name']} may mean {factor:,.0f}; use match, with {group} in the group"
        )
    if size_of(unit["name"], "seconds") and _duration(text, value, unit).end > unit.end():
        raise NumberError("not a plain number; add `in seconds`")
    return Quantity(value, unit_name(unit), unit.end())


def quantity(text: str, wanted: str | None, label: Label, *, integer: bool = False) -> Quantity:
    """A text that is known to be one number, so that `1,234,567` cannot be a list."""
    if not wanted and _DECIMAL.fullmatch(text):  # as most are, so it is worth a short cut
        return Quantity(float(text), printed_unit(label), len(text))
    plain = text.strip().replace("\u2212", "-")
    if grouped := _GROUPED.match(plain):
        if grouped["mark"] == "," and not (grouped["more"] or integer):
            raise NumberError("where the comma may be a decimal mark; if not, declare it integer")
        plain = grouped[0].replace(grouped["mark"], "") + plain[grouped.end() :]
    found = quantity_at(plain, 0, wanted, label)
    if found.end < len(plain) and not SPREAD.fullmatch(plain, found.end):
        raise NumberError("not a number")
    return found._replace(end=len(text))


def worked_out(text: str) -> float | None:
    """The value of `3/4` or `12.5k`."""
    if fraction := _FRACTION.fullmatch(text):
        over, under = map(to_float, fraction.groups())
        return over / under if under else math.nan
    if text[-1:] in _FACTORS and (number := _VALUE.fullmatch(text[:-1].rstrip())):
        return _float(number) * _FACTORS[text[-1]]
    return None


def _with_tail(text: str, number: re.Match[str]) -> tuple[float, int]:
    """A number's value and end, with an exponent that stands apart from its digits."""
    tail = _TAIL.match(text, number.end())
    assert tail
    plain = r"[0-9]*+\.[0-9]++" + "|[1-9]" * bool(tail[1])
    if not re.fullmatch(plain, number["digits"] or ""):
        return _float(number), number.end()
    return float(f"{number[0]}e{tail[1] or 0}"), tail.end()


def _may_multiply(text: str, unit: re.Match[str], label: Label) -> bool:
    """Whether a letter after a number may be a factor, as in `12.5K` and `1.2 M`."""
    name = unit["name"]
    names_the_next = unit["gap"] and re.compile(" ++[-0-9]").match(text, unit.end())
    if unit["bracket"] or names_the_next or (name == "K" and unit["gap"]):
        return False
    if name in _UNIT_IF_NAMED:
        return not any(map(_UNIT_IF_NAMED[name].fullmatch, label.words()))
    return name == "k" or (name == "B" and any(map(_BILLIONS.fullmatch, label.words())))


def _converted(text: str, number: Quantity, wanted: str, label: Label) -> Quantity:
    unit = unit_at(text, number.end)
    if not unit:
        return _in_unit_of_label(text, number, wanted, label)
    if not (size := size_of(unit["name"], wanted)):
        raise NumberError(f"which is not in {wanted}")
    if wanted == "bytes":
        return Quantity(number.value * size, "", unit.end())
    duration = _duration(text, number.value, unit)
    if math.isnan(duration.value) and not math.isnan(number.value):
        raise NumberError("not a duration that can be read; use match")
    return duration


def _in_unit_of_label(text: str, number: Quantity, wanted: str, label: Label) -> Quantity:
    unit, *others = possible_units(label, wanted)
    size = size_of(unit, wanted) or 1.0
    as_printed = f"leave out `in {wanted}`, or use @score"
    for other in others:
        if size_of(other, wanted) != size:
            raise NumberError(f"which may be in {other}; {as_printed}")
    if not unit and printed_unit(Label(label.names[:1])):
        raise NumberError(f"which its label says is not in {wanted}; {as_printed}")
    if _FACTOR_IN_LABEL.search(label.names[0][-40:]):
        raise NumberError(f"whose label holds a factor; {as_printed}")
    word = _WORD_AFTER.match(text, number.end)
    is_unknown = word and not (word["next"] or word["word"].lower() in _KINDS_OF_TIME)
    if is_unknown and not unit and not others:
        raise NumberError(f"whose unit is unknown; {as_printed}")
    return _without_unit(text, number._replace(value=_scaled(number.value, size)))


def _without_unit(text: str, number: Quantity) -> Quantity:
    """Refuses letters that touch the number, but for those of GNU time."""
    word = _WORD_AFTER.match(text, number.end)
    if not word or word["gap"]:
        return number
    if word["word"] not in _KINDS_OF_TIME:
        raise NumberError("whose unit is unknown; use match")
    return number._replace(end=word.end("word"))


def _duration(text: str, value: float, unit: re.Match[str]) -> Quantity:
    """The sum of parts in ever smaller units, or NaN if it ends in a part that cannot be read."""
    size = size_of(unit["name"], "seconds") or 1.0
    total, end = _scaled(abs(value), size), unit.end()
    while not unit["per"] and (gap := _NEXT_PART.match(text, end)):
        if size >= 3600 and (clock := _CLOCK.match(text, gap.end())):
            # 1 day, 2:03:04 and GROMACS's 1h02:03. In 1d02:03, the fields could be any two.
            is_plain = (size > 3600) == bool(clock["hours"])
            total, end = total + _clock_seconds(clock) if is_plain else math.nan, clock.end()
            break
        number = _VALUE.match(text, gap.end())
        assert number
        following = unit_at(text, number.end())
        smaller = size_of(following["name"], "seconds") if following else None
        if not following or following["per"] or smaller is None or smaller >= size:
            has_comma = size >= 60 and re.compile(",[0-9]").match(text, number.end())
            is_bare = size >= 60 and unit[0] != " m" and _BARE_PART.match(text, end)
            if not gap[0] or has_comma or is_bare:  # 1h30, 0m 1,5s and 1 min 30
                total, end = math.nan, number.end()
            break
        unit, size = following, smaller
        total, end = total + _scaled(_float(number), size), unit.end()
    return Quantity(math.copysign(total, value), "", end)


def _scaled(value: float, size: float) -> float:
    # 950 * 0.001 is not quite 0.95.
    return value * size if size >= 1 else value / round(1 / size)


def _clock(text: str, clock: re.Match[str], label: Label) -> Quantity:
    """Two fields are minutes and seconds, unless `h` follows or the label says `h:mm`."""
    unit = unit_at(text, clock.end())
    if not unit or not (size := size_of(unit["name"], "seconds")):
        has_hours = not clock["hours"] and re.search(r"(?i)h:mm(?![:\w])", label.names[0])
        seconds = _clock_seconds(clock) * (60 if has_hours else 1)
        return _without_unit(text, Quantity(seconds, "", clock.end()))
    scale = 60 if size == 3600 and not clock["hours"] else 1
    return Quantity(_clock_seconds(clock) * scale, "", unit.end())


def _clock_seconds(clock: re.Match[str]) -> float:
    days, hours, minutes, seconds = (float(field or 0) for field in clock.groups())
    return ((24 * days + hours) * 60 + minutes) * 60 + seconds


def _is_wrapped(text: str, end: int) -> bool:
    """Gaussian's summary is fields between backslashes or bars, broken at a fixed width."""
    if not text.startswith("\n ", end) or not re.match(r"[0-9.eEdD]", text[end + 2 : end + 3]):
        return False
    line = text[max(end - 200, 0) : end].rpartition("\n")[2]
    following = text[end + 2 : end + 200].partition("\n")[0]
    return "=" in line and bool(re.match(r"[-+0-9.eEdD]++(?:[\\|]|,\S*[\\|])", following))


def _float(number: re.Match[str]) -> float:
    if number["power"]:
        return float(f"{number['sign']}{number['mantissa']}e{number['power']}")
    return to_float(number["sign"] + (number["digits"] or ("inf" if number["inf"] else "nan")))
