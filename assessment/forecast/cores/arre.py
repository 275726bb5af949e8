"""ARRE: selects an ensemble's members by their accuracy and relative error."""

from collections.abc import Mapping

import numpy as np

from assessment.forecast.cores.scores import SmoothLoss, is_clearly_positive
from specs.arrays import Floats

_CLEARLY_WORSE = 3.0  # standard errors
_SEATS = 16


def merits(shares: Floats, labels: Floats) -> Floats:
    """For each row, whether the likeliest count is right, and how near it is."""
    predicted = np.unique(labels)[shares.argmax(axis=1)]
    nearness = np.minimum(predicted, labels) / np.maximum(predicted, labels)
    merits: Floats = ((predicted == labels) + nearness) / 2
    return merits


def rank(shares: Mapping[str, Floats], labels: Floats) -> list[str]:
    """The members, best first. `shares` are each one's, on rows that it was not fitted to."""
    return sorted(shares, key=lambda name: -merits(shares[name], labels).mean())


def select(shares: Mapping[str, Floats], labels: Floats) -> dict[str, float]:
    """The weights of the selected members. The best takes the first seat, and any may take more."""
    ranked = rank(shares, labels)
    best = merits(shares[ranked[0]], labels)
    contenders = [
        name
        for name in ranked
        if not is_clearly_positive(best - merits(shares[name], labels), _CLEARLY_WORSE)
    ]
    loss = SmoothLoss(labels)
    seats, total = ranked[:1], shares[ranked[0]]
    while len(seats) < _SEATS:
        losses = [loss((total + shares[name]) / (len(seats) + 1)).mean() for name in contenders]
        seats.append(contenders[np.argmin(losses)])
        total = total + shares[seats[-1]]
    return {name: seats.count(name) / _SEATS for name in ranked if name in seats}
