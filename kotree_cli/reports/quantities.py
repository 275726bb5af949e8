"""Measurements, as sentences and tables write them."""

_DAY = 86400
_TIME_UNITS = (("hours", 3600), ("minutes", 60))


class Cell(float):
    """A number that a table shows in its own `style`, such as ".1%". None is left blank."""

    style: str | None

    def __new__(cls, value: float | None, style: str | None = None) -> "Cell":
        cell = super().__new__(cls, "nan" if value is None else value)
        cell.style = style
        return cell

    def __format__(self, _: str) -> str:
        return format(float(self), self.style) if self.style else number(float(self))


def number(value: float, digits: int = 4) -> str:
    whole = 10 ** (digits - 1) <= abs(value) < 1e7
    return f"{value:,.0f}" if whole else f"{value:,.{digits}g}"


def percent(share: float) -> str:
    if 1e-9 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0.0005 <= share < 0.0995 or 0.99 < share < 0.9995 else f"{share:.0%}"


def with_unit(value: float, unit: str | None) -> str:
    return f"{number(value)} {unit}" if unit else number(value)


def time_unit(seconds: float) -> tuple[str, int]:
    """The unit that suits a time of this size, and its length. Work is never counted in days."""
    return next((unit for unit in _TIME_UNITS if seconds >= 2 * unit[1]), ("seconds", 1))


def long_time_unit(seconds: float) -> tuple[str, int]:
    return ("days", _DAY) if seconds >= 3 * _DAY else time_unit(seconds)


def cpu_time(seconds: float) -> str:
    unit, length = time_unit(seconds)
    return f"{number(seconds / length, 3)} {unit}"
