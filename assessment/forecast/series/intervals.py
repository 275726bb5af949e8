"""90% intervals by adaptive conformal prediction: a miss widens them, and a hit narrows them."""

import numpy as np

from specs.arrays import Floats, Ints

COVERAGE = 0.9
_RATE = 0.7
_NARROWEST = 0.01  # of the starting margin, so that a long idle spell is soon forgotten
_WIDEST = 1.25  # times the largest error so far


def memory(steps: int) -> int:
    """After this many errors, the margin no longer depends much on where it started."""
    return max(300, 30 * steps)


def starting_margins(validation_errors: Floats) -> Floats:
    """[steps]: half the width that would have covered the validation rows."""
    sizes = np.abs(validation_errors)
    # A series that is mostly flat has a quantile of 0, from which nothing could grow.
    margins: Floats = np.maximum(np.quantile(sizes, COVERAGE, axis=0), sizes.mean(axis=0))
    return np.maximum(margins, 1e-9)


def outcomes_known(ends: Ints, waits: Ints, labelled: int) -> Ints:
    """[ends, steps]: how many earlier forecasts' outcomes are known at each of these entries."""
    return np.minimum(np.searchsorted(ends, ends[:, None] - waits, side="right"), labelled)


def margins(starting: Floats, errors: Floats, ends: Ints, waits: Ints) -> Floats:
    """[ends, steps]: half the interval of the forecast made at each of these entries.

    `errors[i, step]` is known from entry `ends[i] + waits[step]` on, and is not used before. The
    last forecasts may have no errors yet.
    """
    steps = np.arange(len(starting))
    known = outcomes_known(ends, waits, len(errors))
    # Far ahead, one surprise is a run of misses, and each is heard of late.
    rates = _RATE / waits
    issued = np.empty((len(ends), len(steps)))
    # The margin, by the number of errors that are known.
    learned = np.tile(starting, (len(errors) + 1, 1))
    # Misses that are heard of late would otherwise drive it far past any error ever made.
    widest = np.maximum(_WIDEST * np.maximum.accumulate(np.abs(errors)), starting)
    for row in range(len(ends)):
        issued[row] = learned[known[row], steps]
        if row < len(errors):
            surprise = (np.abs(errors[row]) > issued[row]) - (1 - COVERAGE)
            adapted = learned[row] * np.exp(rates * surprise)
            learned[row + 1] = np.clip(adapted, _NARROWEST * starting, widest[row])
    return issued
