"""Arithmetic on short decimals that gives what it would on paper, such as 0.1 + 0.2 = 0.3."""

import numpy as np

from specs.arrays import Bools, Floats

_DIGITS = 12
# Up to 1e22 a power of ten is exact, and so a quotient by it is the nearest float.
_POWERS = np.array([float(10**places) for places in range(23)])
_NOISE = 4 * np.finfo(np.float64).eps


def is_short(numbers: Floats) -> Bools:
    """Which could have been typed by hand: they have at most 12 significant digits."""
    whole: Bools = numbers == np.rint(numbers)
    return whole if whole.all() else _rounded(numbers, np.abs(numbers)) == numbers


def without_noise(numbers: Floats, size: Floats | None = None) -> Floats:
    """Rounds each number to a short decimal, if it differs from one only by rounding error.

    `size` is that of the terms that were added up, which is what a sum's error depends on.
    """
    size = np.abs(numbers) if size is None else size
    short = _rounded(numbers, size)
    with np.errstate(invalid="ignore"):
        is_noise = (np.abs(short - numbers) <= _NOISE * size) & (numbers != np.rint(numbers))
    return np.where(is_noise, short + 0.0, numbers)


def apply(operation: np.ufunc, *arguments: Floats) -> Floats:
    """One step of a formula whose arguments are short decimals."""
    if operation is np.mod:
        dividend, divisor = arguments
        whole = (dividend == np.rint(dividend)) & (divisor == np.rint(divisor))
        if np.all(whole):
            return np.mod(dividend, divisor)
        taken = apply(np.multiply, divisor, np.floor(apply(np.divide, dividend, divisor)))
        return np.where(whole, np.mod(dividend, divisor), apply(np.subtract, dividend, taken))
    result: Floats = operation(*arguments)
    if np.all(result == np.rint(result)):
        return result
    is_sum = operation in (np.add, np.subtract)
    return without_noise(result, np.abs(arguments[0]) + np.abs(arguments[1]) if is_sum else None)


def _rounded(numbers: Floats, size: Floats) -> Floats:
    """To the twelfth digit of `size`, or to a whole number if that is finer."""
    with np.errstate(all="ignore"):
        places = np.fmin(np.fmax(_DIGITS - 1 - np.floor(np.log10(size)), 0), len(_POWERS) - 1)
        scale = _POWERS[places.astype(np.int64)]
        rounded: Floats = np.rint(numbers * scale) / scale
    return rounded
