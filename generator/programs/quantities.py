"""Numbers as programs print them, with their units. A part of one never passes for the whole."""

import math
import re
from typing import NamedTuple

from generator.programs.outputs import UnreadableError
from specs.text import NUMBER, to_float

_SECONDS = {
    name: size
    for size, names in {
        604800.0: "week weeks wk",
        86400.0: "d day days",
        3600.0: "h hr hrs hour hours",
        60.0: "m min mins minute minutes",
        1.0: "s sec secs second seconds",
        1e-3: "ms msec msecs millis millisec millisecond milliseconds",
        1e-6: "us \u00b5s \u03bcs usec usecs \u00b5sec microsec microsecond microseconds",
        1e-9: "ns nsec nsecs nanosec nanosecond nanoseconds",
        1e-12: "ps picosecond picoseconds",
        1e-15: "fs femtosecond femtoseconds",
    }.items()
    for name in names.split()
}
_BYTES = {"b": 1.0, "byte": 1.0, "bytes": 1.0} | {
    name: float(base**power)
    for power, word in enumerate(("kilo", "mega", "giga", "tera", "peta"), start=1)
    for p in word[0]
    for base, names in {
        1000: (f"{p}b", f"{p}byte", f"{p}bytes", f"{word}byte", f"{word}bytes"),
        1024: (p, f"{p}i", f"{p}ib", f"{p}ibyte", f"{p}ibytes"),  # bare, as du and Slurm print
    }.items()
    for name in names
}
_SIZES = {"seconds": _SECONDS, "bytes": _BYTES}
# Units that are not converted, but whose change from one result to the next must be noticed.
_OTHER_UNIT = re.compile(
    r"%|[fpnu\u00b5\u03bcmckKMGTP]?(?:Hz|Wh?|J|V|eV|Pa|bar|cal|bps|bits?|(?i:flops?|ops))"
    r"|[pnu\u00b5\u03bcck]m|mm|[mk][gA]|Eh|Ha|Ry|(?i:hartree|cycle|tick|month|year)s?"
)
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
# A word before `=` is the next value's name.
_UNIT = re.compile(
    r"(?P<gap>[^\S\n]{0,9}+)(?P<bracket>[(\[])?+(?P<name>%|[^\W\d_]{1,16}+)"
    r"(?P<per>/[^\W\d_]{1,16}+)?+(?(bracket)[)\]])(?![^\S\n]{0,9}+=|_|-[^\W\d]|:[^\S\n]*+[-0-9])"
)
_LABEL_UNIT = re.compile(
    r"(?:[(\[](?:in )?([^\W\d_]+)(?:/\w+)?[)\]]|[_ ]([mun]s|[kmg]i?b))[\s:=\"]*\Z", re.IGNORECASE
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
_SPREAD = re.compile(r" *+(?:\u00b1|\+/?-) *+[0-9.]++(?:[eE][-+]?[0-9]++)?\Z")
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
      | [1-9][0-9]{0,2} (?:\ [0-9]{3})++ (?:[.,][0-9]++)?+ (?![0-9]|[eE][-+]?[0-9]|\ ++[-+]?[0-9])
      | [0-9.]++ \ ?/\ ? [0-9]                                  # 3/4
    """,
    f"add `in bytes`, or {_WHOLE}": r"[0-9.]++ (?: [kMGT](?![^\W\d]|/mol) | \ k\ *+(?:\n|\Z) )",
    "use match": r"""
        0[xX][0-9a-fA-F] | [0-9]{4}-[0-9]{2}-[0-9]{2}           # 0x1f and a date
      | [0-9]*+\.[0-9]++ (?: \.[0-9] | [-+][0-9]{3}(?![0-9.]) ) # 1.2.3 and 0.1-100
      | [0-9.]++ [eE] (?: [-+]?\s*+\Z | [-+](?![0-9]) | \u2212 | \n\ ?[-+][0-9] )
      | [0-9.]++ \ ?[x*\u00d7]\ ?10(?:\^|\*\*|[\u207b\u00b9\u00b2\u00b3\u2074-\u2079])
      | [0-9.]++ \ (?:[mb]illion|thousand) | [0-9]++\.[0-9]++B(?![\w/]) | [0-9]++[wy][0-9]
      | [0-9]++ (?: \^ | \*\*[0-9] )                            # 2^10
      | [0-9.]++ [-+][0-9.]++[ij]\b                             # a complex number
    """,
    "add `in seconds`": r"[0-9]++ (?:-[0-9]++)?+ :[0-9]",
}
_MISLEADS = re.compile(
    "[-+]?(?:" + "|".join(f"({pattern}\n)" for pattern in _MISLEADING.values()) + ")", re.VERBOSE
)
_TEMPERATURE = re.compile(r"(?i:temp|kelvin)|\bT")


class Quantity(NamedTuple):
    value: float
    unit: str  # the one that the value is in, if it was printed and not converted
    end: int


class NumberError(UnreadableError):
    """What a text is instead of a number, in words that follow a quotation of it."""


def quantity_at(text: str, start: int, wanted: str | None, label: str = "") -> Quantity:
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
        return _clock(text, clock)
    value, unit = _float(number), unit_at(text, number.end())
    is_scaled_size = wanted == "bytes" and unit and _size(unit, wanted)
    if not (number["power"] or is_scaled_size) and (kind := _MISLEADS.match(text, start)):
        fix = list(_MISLEADING)[(kind.lastindex or 1) - 1]
        raise NumberError(f"not a plain number; {'use match' if wanted else fix}")
    if wanted:
        return _converted(text, Quantity(value, "", number.end()), wanted, label)
    if not unit:
        return Quantity(value, "", number.end())
    if (
        unit["name"] == "K"
        and not unit["gap"]
        and not unit["bracket"]
        and not _TEMPERATURE.search(label)
    ):
        raise NumberError("where K may mean 1,000; use match, with only digits in the group")
    if _size(unit, "seconds") and _duration(text, value, unit).end > unit.end():
        raise NumberError("not a plain number; add `in seconds`")
    return Quantity(value, unit_name(unit), unit.end())


def quantity(text: str, wanted: str | None, label: str = "", *, integer: bool = False) -> Quantity:
    """A text that is known to be one number, so that `1,234,567` cannot be a list."""
    plain = text.strip().replace("\u2212", "-")
    if grouped := _GROUPED.match(plain):
        if grouped["mark"] == "," and not (grouped["more"] or integer):
            raise NumberError("where the comma may be a decimal mark; if not, declare it integer")
        plain = grouped[0].replace(grouped["mark"], "") + plain[grouped.end() :]
    found = quantity_at(plain, 0, wanted, label)
    if found.end < len(plain) and not _SPREAD.match(plain, found.end):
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


def unit_at(text: str, position: int) -> re.Match[str] | None:
    """The unit that follows a number. Any other word is not one, since it may differ freely."""
    unit = _UNIT.match(text, position)
    if not unit:
        return None
    name = unit["name"]
    is_known = name.lower() in _SECONDS or name.lower() in _BYTES or _OTHER_UNIT.fullmatch(name)
    return unit if is_known or (unit["per"] or "")[1:].lower() in _SECONDS else None


def unit_name(unit: re.Match[str] | None) -> str:
    """One spelling for `1 second` and `2 seconds`."""
    if not unit:
        return ""
    name = unit["name"]
    return (name.removesuffix("s") if len(name) > 3 or name == "hrs" else name) + (
        unit["per"] or ""
    )


def conversion_for(*units: str) -> str:
    """For a message: how to read numbers that come in several units."""
    for wanted, sizes in _SIZES.items():
        if all(not unit or unit.partition("/")[0].lower() in sizes for unit in units):
            return f"add `in {wanted}`"
    return "have the program print one unit, or convert them with @score"


def _converted(text: str, number: Quantity, wanted: str, label: str) -> Quantity:
    unit = unit_at(text, number.end)
    if not unit:
        named = _LABEL_UNIT.search(label[-40:])
        scale = _SIZES[wanted].get((named[1] or named[2]).lower(), 1.0) if named else 1.0
        return _without_unit(text, number._replace(value=_scaled(number.value, scale)))
    if not (size := _size(unit, wanted)):
        raise NumberError(f"which is not in {wanted}")
    if wanted == "bytes":
        return Quantity(number.value * size, "", unit.end())
    duration = _duration(text, number.value, unit)
    if math.isnan(duration.value) and not math.isnan(number.value):
        raise NumberError("not a duration that can be read; use match")
    return duration


def _without_unit(text: str, number: Quantity) -> Quantity:
    """Refuses letters that touch the number, but for those of GNU time."""
    if word := re.compile(r"[^\W\d_]+").match(text, number.end, number.end + 20):
        if word[0] not in ("user", "system", "elapsed"):
            raise NumberError("whose unit is unknown; use match")
        return number._replace(end=word.end())
    return number


def _size(unit: re.Match[str], wanted: str) -> float | None:
    name = unit["name"]
    return None if name == "M" and wanted == "seconds" else _SIZES[wanted].get(name.lower())


def _duration(text: str, value: float, unit: re.Match[str]) -> Quantity:
    """The sum of parts in ever smaller units, or NaN if it ends in a part that cannot be read."""
    size = _size(unit, "seconds") or 1.0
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
        smaller = _size(following, "seconds") if following and not following["per"] else None
        if not following or smaller is None or smaller >= size:
            has_comma = size >= 60 and re.compile(",[0-9]").match(text, number.end())
            if not gap[0] or has_comma:  # 1h30 and 0m 1,5s
                total, end = math.nan, number.end()
            break
        unit, size = following, smaller
        total, end = total + _scaled(_float(number), size), unit.end()
    return Quantity(math.copysign(total, value), "", end)


def _scaled(value: float, size: float) -> float:
    # 950 * 0.001 is not quite 0.95.
    return value * size if size >= 1 else value / round(1 / size)


def _clock(text: str, clock: re.Match[str]) -> Quantity:
    """Two fields are minutes and seconds, unless `h` follows."""
    unit = unit_at(text, clock.end())
    if not unit or not (size := _size(unit, "seconds")):
        return _without_unit(text, Quantity(_clock_seconds(clock), "", clock.end()))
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
