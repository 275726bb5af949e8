"""Formats such as `{a:.1f}` round what a program gets, so jobs are made at the rounded values."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import lru_cache

import numpy as np

from specs.arrays import Floats
from specs.errors import SpecError
from specs.space import Parameter, Space
from specs.template import Field, Template

_EVERY_DIGIT = Context(prec=500)
_GRID_SAMPLE = 101


def rounding_fields(templates: Iterable[Template]) -> dict[str, tuple[Field, ...]]:
    """For each name, the formats that may round it."""
    found: dict[str, dict[Field, None]] = {}
    for template in templates:
        for field in template.fields:
            if field.precision:
                found.setdefault(field.name, {})[field] = None
    return {name: tuple(fields) for name, fields in found.items()}


def printed(numbers: Floats, fields: Sequence[Field]) -> Floats:
    """What a program reads, after each of these formats in turn."""
    for field in fields:
        numbers = np.array([float(field.render(number)) for number in numbers.tolist()])
    return numbers + 0.0


def printed_in_range(parameter: Parameter, numbers: Floats, fields: tuple[Field, ...]) -> Floats:
    """The nearest values that print exactly. Those within the range stay within it."""
    rounded = printed(numbers, fields)
    for low, high in filter(None, (parameter.limits, (parameter.low, parameter.high))):
        first, last = printable_ends(low, high, fields)
        if first <= last:
            inside = (numbers >= low) & (numbers <= high)
            rounded = np.where(inside, rounded.clip(first, last), rounded)
    return rounded


@lru_cache(maxsize=1024)
def printable_ends(low: float, high: float, fields: tuple[Field, ...]) -> tuple[float, float]:
    """The least and the greatest value of a range that all these formats print exactly."""
    for field in fields:
        low, high = _toward(low, field, ROUND_CEILING), _toward(high, field, ROUND_FLOOR)
    return low + 0.0, high + 0.0


def fixed_step(fields: Sequence[Field]) -> float:
    """The distance between two values, under the coarsest format with a fixed decimal point."""
    precisions = filter(None, (field.precision for field in fields))
    return max((10.0**-digits for digits, is_fixed in precisions if is_fixed), default=0.0)


def check_formats(space: Space, formats: Mapping[str, tuple[Field, ...]]) -> None:
    """Refuses a format that would give the program a value that the parameter does not have."""
    for parameter in space:
        for field in formats.get(parameter.name, ()):
            if reason := _misprint(parameter, field):
                written = f"{{{field.name}:{field.format}}}"
                raise SpecError(f"{written} {reason}; give it more digits", field.place)


def _misprint(parameter: Parameter, field: Field) -> str | None:
    if parameter.choices or parameter.step:
        values = parameter.choice_numbers if parameter.choices else _grid_sample(parameter)
        assert values is not None
        for value in values[np.isfinite(values) & (printed(values, [field]) != values)].tolist():
            return f"would print {value:.15g} as {field.render(value).strip()}"
        return None
    first, last = printable_ends(parameter.low, parameter.high, (field,))
    if first > last:
        return f"can print no value from {parameter.low:.15g} to {parameter.high:.15g}"
    return None


def _grid_sample(parameter: Parameter) -> Floats:
    space = Space([parameter])
    near_ends = space.resolution[0] * np.arange(10)
    unit = np.concatenate([near_ends, np.linspace(0, 1, _GRID_SAMPLE), 1 - near_ends])
    return space.from_unit(unit.clip(0, 1)[:, None])[:, 0]


def _toward(number: float, field: Field, direction: str) -> float:
    assert field.precision
    digits, is_fixed = field.precision
    exact = Decimal(repr(float(number)))
    last_place = -digits if is_fixed else exact.adjusted() + 1 - digits
    return float(exact.quantize(Decimal(1).scaleb(last_place), direction, _EVERY_DIGIT))
