"""Settings that have run at several fidelities, and how far the cheap runs rank them rightly."""

from dataclasses import dataclass

import numpy as np

from generator.model.runs import digest, first_of_each
from generator.stateful import Stateful
from specs.arrays import Floats, Ints
from specs.space import Value

_KEPT, _FIRST_KEPT = 48, 24
FEWEST_PAIRS = 6
USED, MISLEADS, TOO_DEAR, ILLEGAL = "in use", "misleads", "saves too little", "breaks a constraint"
_LEAST_CONTRAST = 0.1  # of the full results' spread


@dataclass(frozen=True)
class LevelSummary:
    """What is known of one fidelity. The fields' names are stored as JSON."""

    setting: dict[str, Value]
    results: int
    seconds: float | None  # of CPU, for a job
    agreement: float | None  # with full fidelity
    status: str
    pairs: list[list[float]]  # the first goal there and at full fidelity, for the same settings


class Comparisons(Stateful):
    """The losses of a few settings at each fidelity.

    It keeps the first settings that ran at full fidelity, which are far apart, and the latest.
    """

    saved = resized = ("params", "cases", "losses")

    def __init__(self, dimensions: int, levels: int, goals: int) -> None:
        self.params, self.cases = np.empty((0, dimensions)), np.empty(0, np.int64)
        # [settings, levels, goals]: NaN where it has not run, and infinite where it failed.
        self.losses = np.empty((0, levels, goals))

    def add(self, params: Floats, cases: Ints) -> None:
        params, cases = np.vstack([self.params, params]), np.append(self.cases, cases)
        losses = np.full((len(cases), *self.losses.shape[1:]), np.nan)
        losses[: len(self.losses)] = self.losses
        rows = first_of_each(digest(np.column_stack([params, cases])))
        rows = np.delete(rows, slice(_FIRST_KEPT, max(len(rows) - _KEPT + _FIRST_KEPT, 0)))
        self.params, self.cases, self.losses = params[rows], cases[rows], losses[rows]

    def find(self, params: Floats, cases: Ints) -> tuple[Ints, Ints]:
        """Its rows that have one of these settings and cases, and the place of each among them."""
        marks = digest(np.column_stack([self.params, self.cases]))
        rows, places = np.nonzero(marks[:, None] == digest(np.column_stack([params, cases])))
        return rows, places

    def pairs(self, level: int) -> tuple[Floats, Floats]:
        """The losses there and at full fidelity, of the settings that have both."""
        rows = ~np.isnan(self.losses[:, [level, -1]]).any(axis=(1, 2))
        return self.losses[rows, level], self.losses[rows, -1]

    def agreement(self, level: int) -> float | None:
        """From -1 to 1, in the goal that agrees least. None while the pairs are too few."""
        cheap, full = self.pairs(level)
        if len(cheap) < FEWEST_PAIRS:
            return None
        taus = [
            tau for pair in zip(cheap.T, full.T, strict=True) if (tau := _tau(*pair)) is not None
        ]
        return min(taus, default=None)


def _tau(cheap: Floats, full: Floats) -> float | None:
    """Kendall's, over the pairs of settings that full runs set clearly apart.

    A search ends among settings that are all but equal, and no cheap run can order those.
    """
    finite = full[full < np.inf]
    spread = np.ptp(np.quantile(finite, [0, 0.9])) if len(finite) else 0
    is_worse = full[:, None] > full + _LEAST_CONTRAST * spread
    if is_worse.sum() < FEWEST_PAIRS:
        return None
    return float(np.mean((1.0 * (cheap[:, None] > cheap) - (cheap[:, None] < cheap))[is_worse]))
