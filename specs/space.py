"""Parameters, and the one transform between their values and the unit cube."""

import ast
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from specs.arrays import Bools, Floats, Ints
from specs.errors import InputError, quoted, suggest
from specs.text import to_float

Value = int | float | str
_LITERAL = re.compile(r"None|True|False|[-+(\[\d.][-+()\[\]\d.eE, ]{0,100}")
_FLAG_WORDS = {"on": 1, "true": 1, "yes": 1, "off": 0, "false": 0, "no": 0, "": 0}


class Flag(int):
    """A flag's value in one job: 1 or 0, and the `text` that a template gets for it."""

    text: str

    def __new__(cls, is_on: bool, text: str = "") -> Self:
        flag = super().__new__(cls, is_on)
        flag.text = text if is_on else ""
        return flag


@dataclass(frozen=True)
class Parameter:
    """One `@parameter` line.

    In arrays, a choice is its index, so it ranges from 0 to one less than their number. A flag is
    an integer from 0 to 1.
    """

    name: str
    kind: Literal["real", "integer", "choice"]
    low: float
    high: float
    log: bool = False
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None  # how far a range marked `expand` may grow
    was: float | None = None  # its value in the jobs that were made before it was a parameter
    default: float | None = None
    step: float | None = None  # `high` and `limits` lie on its grid, which starts at `low`
    flag: str | None = None  # the text that it gives when it is on
    full: float | None = None  # of a fidelity: the bound that gives the true result

    @property
    def decimals(self) -> int:
        """How many decimal places the values on its grid have."""
        written = (Decimal(repr(float(x))).normalize() for x in (self.low, self.step or 1))
        return max(0, *(-int(number.as_tuple().exponent) for number in written))

    @cached_property
    def choice_numbers(self) -> Floats | None:
        """The choices as numbers, if all of them are."""
        try:
            return np.array([to_float(choice) for choice in self.choices])
        except ValueError:
            return None

    def value(self, number: float) -> Value:
        """An array's entry as the user would write it."""
        if self.kind == "choice":
            return self.choices[int(number)]
        return int(number) if self.kind == "integer" else float(number)

    def number(self, text: str) -> float:
        """What the user wrote, as an array's entry. It may lie outside the range."""
        if self.kind == "choice":
            return self._choice_index(text)
        if self.flag and (text == self.flag or text.lower() in _FLAG_WORDS):
            return float(text == self.flag or _FLAG_WORDS[text.lower()])
        try:
            number = to_float(text)
        except ValueError:
            wanted = "on or off" if self.flag else "a number"
            raise InputError(f"{self.name} must be {wanted}, not {quoted(text)}") from None
        self.check(np.array([number]))
        return number

    def allows(self, numbers: Floats) -> bool:
        return all(kept.all() for _, kept in self._rules(numbers))

    def check(self, numbers: Floats) -> None:
        """Refuses values that have no place on this parameter's scale, however wide."""
        for rule, kept in self._rules(numbers):
            if not kept.all():
                raise InputError(f"{self.name} must be {rule}, not {numbers[~kept][0]:g}")

    def _rules(self, numbers: Floats) -> list[tuple[str, Bools]]:
        rules = [("a finite number", np.isfinite(numbers))]
        if self.kind != "real":
            rules.append(("a whole number", numbers == np.rint(numbers)))
        if self.kind == "choice":
            rules.append(("the index of a choice", (numbers >= 0) & (numbers <= self.high)))
        if self.flag:
            rules.append(("1 or 0", (numbers == 0) | (numbers == 1)))
        if self.log:
            rules.append(("above 0, since its scale is logarithmic", numbers > 0))
        return rules

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {choice: index for index, choice in enumerate(self.choices)}

    @cached_property
    def _alike(self) -> dict[float | str, list[int]]:
        alike: dict[float | str, list[int]] = {}
        for index, choice in enumerate(self.choices):
            alike.setdefault(_plain(choice), []).append(index)
        return alike

    def _choice_index(self, text: str) -> int:
        if text in self._indices:
            return self._indices[text]
        # A spreadsheet writes the choice 0.50 as 0.5, and true as TRUE.
        alike = self._alike.get(_plain(text), [])
        if len(alike) != 1:
            raise InputError(
                f"{self.name} has no choice {quoted(text)}{suggest(text, self.choices)}"
            )
        return alike[0]


def literal(word: str) -> Any:
    """What a word is in Python, such as 4, 0.5, None or (8, 8). Any other stays text."""
    try:
        return ast.literal_eval(word) if _LITERAL.fullmatch(word) else word
    except (ValueError, SyntaxError):
        return word


def _without_noise(values: Floats, decimals: int) -> Floats:
    # NumPy scales by a power of ten, which is exact only up to 1e22.
    if decimals <= 22:
        return np.asarray(np.round(values, decimals) + 0.0)
    return np.reshape([round(x, decimals) + 0.0 for x in np.ravel(values).tolist()], values.shape)


def _plain(text: str) -> float | str:
    try:
        return to_float(text)
    except ValueError:
        return unicodedata.normalize("NFC", text).casefold()


class Space:
    """The parameters in spec order. All arrays are float64[rows, parameters].

    Integers, choices and parameters with a `step` lie on a grid. A value there owns the half step
    on each side of it, so the two ends of its range are drawn as often as their place on the scale
    deserves.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = tuple(parameters)
        self.names = tuple(parameter.name for parameter in parameters)
        self.low = np.array([parameter.low for parameter in parameters], dtype=np.float64)
        self.high = np.array([parameter.high for parameter in parameters], dtype=np.float64)
        self.is_fidelity = np.array([parameter.full is not None for parameter in parameters])
        self.full = np.array([p.full for p in parameters if p.full is not None])
        self._log = np.array([parameter.log for parameter in parameters])
        # The distance between two values; 0 for a real without a step.
        self.steps = np.array([p.step or float(p.kind != "real") for p in parameters])
        self._on_grid = self.steps > 0
        self._stepped = [(i, p.decimals) for i, p in enumerate(parameters) if p.step]
        self._whole = np.array([p.kind != "real" and not p.step for p in parameters])
        self._has_log, self._has_whole = self._log.any(), self._whole.any()
        self._fixed = self.low == self.high
        margin = np.where(self._fixed & ~self._on_grid, np.abs(self.low) / 2, 0)
        self._start = self._scale(self.below(self.low) - margin)
        self._span = self._scale(self.above(self.high) + margin) - self._start
        self._span[self._span == 0] = 1
        self.expands = any(parameter.limits for parameter in parameters)
        limits = np.array([p.limits or (p.low, p.high) for p in parameters], dtype=np.float64).T
        self._floor, self._ceiling = limits
        beyond = limits != [self.low, self.high]
        with np.errstate(over="ignore"):
            outermost = self._position(np.array([self.below(limits[0]), self.above(limits[1])]))
        self.unit_limits = np.where(beyond, outermost, [[0.0], [1.0]])

    def __len__(self) -> int:
        return len(self.parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.parameters)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """How many values each parameter has, or None if the space is not finite."""
        if not (self._on_grid | self._fixed).all():
            return None
        return tuple(int(last) + 1 for last in self.to_grid(self.high))

    @property
    def size(self) -> float:
        return math.prod(self.shape) if self.shape else math.inf

    @property
    def resolution(self) -> Floats:
        """The least distance between two values on each side of the cube; 0 for a real."""
        step = self._position(self.above(self.high)) - self._position(self.below(self.high))
        return np.where(self._fixed, 1.0, step)

    def contains(self, params: Floats) -> Bools:
        """Whether each row is within the ranges, or what they may expand to, and on any `step`."""
        # Column by column, since NumPy is slow along a short last axis.
        inside = np.ones(len(params), dtype=bool)
        for column, low, high in zip(params.T, self._floor, self._ceiling, strict=True):
            inside &= (column >= low) & (column <= high)
        for index, _ in self._stepped:
            steps = (params[:, index] - self.low[index]) / self.steps[index]
            inside &= np.abs(steps - np.rint(steps)) <= 1e-9 + 1e-15 * np.abs(
                self.high[index] / self.steps[index]
            )
        return inside

    def is_full(self, params: Floats) -> Bools:
        """Whether each row has every fidelity at the bound that gives the true result."""
        return np.asarray((params[:, self.is_fidelity] == self.full).all(axis=1))

    def to_grid(self, params: Floats) -> Floats:
        """How many steps each value lies above the lower bound, where it is on a grid."""
        return np.rint((params - self.low) / np.where(self._on_grid, self.steps, 1))

    def from_grid(self, steps: Floats | Ints) -> Floats:
        return self.snapped(self.low + steps * self.steps)

    def snapped(self, params: Floats) -> Floats:
        """The nearest values on the grids, whether or not they are within the ranges."""
        params = np.array(params, dtype=np.float64)
        if self._has_whole:
            params[..., self._whole] = np.floor(params[..., self._whole] + 0.5)
        for index, decimals in self._stepped:
            low, step = self.low[index], self.steps[index]
            values = low + step * np.floor((params[..., index] - low) / step + 0.5)
            params[..., index] = _without_noise(values, decimals)
        return params

    def to_unit(self, params: Floats) -> Floats:
        """Values outside the ranges land outside the cube."""
        unit = self._position(params)
        if not self._has_log:
            return unit
        # A logarithm's last digit could put a bound just outside.
        inside = (params >= self.low) & (params <= self.high)
        return np.where(inside, np.clip(unit, 0, 1), unit)

    def from_unit(self, unit: Floats) -> Floats:
        """The nearest legal values."""
        params = self._start + np.clip(unit, *self.unit_limits) * self._span
        if self._has_log:
            params[..., self._log] = np.exp(params[..., self._log])
        if self._has_whole or self._stepped:
            params = self.snapped(params)
        if self.expands:
            # The cube's face belongs to the last value inside it.
            params = np.where((unit >= 0) & (unit <= 1), params.clip(self.low, self.high), params)
        return np.clip(params, self._floor, self._ceiling)

    def fit_box(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Cuts boxes to the cube, and moves their sides to the edges of the grid values inside."""
        low, high = np.clip(low, 0, 1), np.clip(high, 0, 1)
        if not self._on_grid.any():
            return low, high
        first, last = self.from_unit(low), self.from_unit(high)
        first += self.steps * (self._position(first) < low)
        last -= self.steps * (self._position(last) >= high)
        return (
            np.where(self._on_grid, self._position(self.below(first)), low),
            np.where(self._on_grid, self._position(self.above(last)), high),
        )

    @property
    def defaults(self) -> Floats | None:
        """The setting that the user runs today, or None if no parameter has a default.

        The middle of its range stands in for a parameter that has none.
        """
        if all(p.default is None for p in self):
            return None
        return self.resting

    @property
    def resting(self) -> Floats:
        """Each parameter's default. Without one: the middle of its range, off, or full fidelity."""
        middles = self.from_unit(np.array([0.0 if p.flag else 0.5 for p in self]))
        middles[self.is_fidelity] = self.full
        pairs = zip(self, middles, strict=True)
        return np.array([middle if p.default is None else p.default for p, middle in pairs])

    def describe(self, params: Floats) -> dict[str, Value]:
        """Turns one row of an array into values by name.

        Args:
            params: A number for each parameter, in spec order. A choice is its index.

        Returns:
            An `int` for each integer, a `float` for each real and a word for each choice.
        """
        return {p.name: p.value(number) for p, number in zip(self, params, strict=True)}

    def own_values(self, setting: Mapping[str, Any]) -> dict[str, Any]:
        """The setting as Python values: each choice as its `literal`, and each flag as a bool."""
        values = dict(setting)
        for parameter in self:
            if (value := setting.get(parameter.name)) is not None and parameter.choices:
                values[parameter.name] = literal(value)
            elif value is not None and parameter.flag:
                values[parameter.name] = bool(value)
        return values

    def row(self, values: Mapping[str, Value]) -> Floats:
        """Turns values by name into one row of an array. It is the reverse of `describe`.

        Args:
            values: A value for every parameter. A number may lie outside its range.

        Returns:
            A number for each parameter, in spec order.

        Raises:
            InputError: A value is of the wrong kind, such as an unknown choice.
            KeyError: A parameter has no value.
        """
        return np.array([p.number(str(values[p.name])) for p in self], dtype=np.float64)

    def below(self, params: Floats) -> Floats:
        """Half a step down, but on a log scale no more than halfway to zero."""
        lowered: Floats = params - self.steps / 2
        return np.maximum(lowered, params / 2, out=lowered, where=self._log)

    def above(self, params: Floats) -> Floats:
        """Half a step up."""
        raised: Floats = params + self.steps / 2
        return np.maximum(raised, 1e-300, out=raised, where=self._log)

    def _position(self, params: Floats) -> Floats:
        return (self._scale(params) - self._start) / self._span

    def _scale(self, params: Floats) -> Floats:
        if not self._has_log:
            return params
        scaled = np.array(params, dtype=np.float64)
        scaled[..., self._log] = np.log(scaled[..., self._log])
        return scaled
