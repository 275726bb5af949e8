"""The unit that a column's name states, as in `energy_j`, `powerWatts` or `Temp (°C)`."""

import re
from collections.abc import Iterable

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


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


def unit_of(name: str) -> str | None:
    if bracketed := re.search(r"[(\[]([^()\[\]]{1,12})[)\]]\s*$", name):
        return bracketed[1]
    words = words_of(name)
    # A lone letter is a name, and `bytes_per_s` is not in seconds.
    if not words or len(name) == 1 or "per" in words or "/" in name:
        return None
    return _UNITS.get(words[-1])


def units_of(names: Iterable[str]) -> dict[str, str]:
    return {name: unit for name in names if (unit := unit_of(name))}
