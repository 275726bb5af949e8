"""The units that are known, and the one that a name states, as in `energy_j` or `Temp (°C)`."""

import re
from typing import NamedTuple

from specs.units import BYTES, SECONDS

_SPELLINGS = {
    "J": "j joule joules",
    "kJ": "kj",
    "Wh": "wh",
    "kWh": "kwh",
    "W": "w watt watts",
    "kW": "kw",
    "s": "s sec secs seconds",
    "ms": "ms",
    "MHz": "mhz",
    "GHz": "ghz",
    "°C": "celsius degc",
    "%": "pct percent",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}


class Size(NamedTuple):
    """A unit as a multiple of the standard one of its kind: kW is 1000 of W."""

    times: float
    standard: str


_PREFIXES = {"n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "": 1.0}
_PREFIXES |= {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
# Case matters in a symbol, since mW is not MW.
_SYMBOLS = {
    prefix + symbol: Size(scale * times, standard)
    for prefix, scale in _PREFIXES.items()
    for symbols, times, standard in (
        *((symbol, 1, symbol) for symbol in ("W", "J", "V", "A", "VA")),
        ("Wh", 3600, "J"),
        ("Hz", 1e-6, "MHz"),
        ("b/s bps bit/s", 1e-6, "Mb/s"),
    )
    for symbol in symbols.split()
}
_WORDS = {
    word: Size(times, standard)
    for words, times, standard in (
        ("w watt watts", 1, "W"),
        ("kw kilowatt kilowatts", 1e3, "W"),
        ("joule joules", 1, "J"),
        ("kwh", 3.6e6, "J"),
        ("volt volts", 1, "V"),
        ("amp amps", 1, "A"),
        ("mhz", 1, "MHz"),
        ("ghz", 1e3, "MHz"),
        ("% percent", 1, "%"),
        ("rpm", 1, "RPM"),
        ("°c \u2103 c degc degreesc celsius", 1, "°C"),
        ("°f \u2109 degf degreesf fahrenheit", 1, "°F"),
    )
    for word in words.split()
}


def size_of(unit: str) -> Size | None:
    """None if the unit is unknown, or could be several, as `m` and `K` could."""
    word = unit.replace(" ", "").lower()
    if size := _SYMBOLS.get(unit) or _WORDS.get(word):
        return size
    if word in SECONDS and word not in ("m", "d") and (unit == word or len(word) > 2):
        return Size(SECONDS[word], "s")
    amount = word.removesuffix("/s")
    if amount in BYTES and ("B" in unit or "byte" in word):
        return Size(BYTES[amount] / BYTES["mib"], "MiB" + word[len(amount) :])
    return None


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


def unit_of(name: str) -> str | None:
    if bracketed := re.search(r"[(\[]([^()\[\]]{1,12})[)\]]\s*$", name):
        return bracketed[1]
    if name.startswith("%") or name.endswith("%"):
        return "%"
    words = words_of(name)
    # A lone letter is a name, and `bytes_per_s` is not in seconds.
    if not words or len(name) == 1 or "per" in words or "/" in name:
        return None
    if len(words[-1]) == 1 and name[-1].isdigit():  # such as the interface enp4s0
        return None
    return _UNITS.get(words[-1])
