"""How good predicted core counts are."""

from dataclasses import dataclass

import numpy as np

from assessment.forecast.cores.examples import Examples
from specs.arrays import Floats


@dataclass(frozen=True)
class Score:
    accuracy: float  # the share of counts that are exactly right
    relative_error: float  # the mean of |predicted - actual| / actual
    rmse: float  # in cores
    time_lost: float  # the mean of time at the predicted count / best time - 1; NaN without times
    near_best: float  # the share of runs within the tolerance of their best time; NaN likewise
    core_hours: float  # as a share of those of always asking for the most cores; NaN likewise


def score(examples: Examples, predicted: Floats) -> Score:
    errors = predicted - examples.labels
    time_lost = near_best = core_hours = np.nan
    if curves := examples.curves:
        most = np.full(len(examples), curves.counts[-1])
        core_hours = curves.core_hours(predicted) / curves.core_hours(most)
        lost = curves.time_lost(predicted)
        time_lost = float(lost.mean())
        near_best = float(np.mean(lost <= (examples.reading.tolerance or 0) + 1e-9))
    return Score(
        accuracy=float(np.mean(errors == 0)),
        relative_error=float(np.mean(np.abs(errors) / examples.labels)),
        rmse=float(np.sqrt(np.mean(errors**2))),
        time_lost=time_lost,
        near_best=near_best,
        core_hours=core_hours,
    )


class SmoothLoss:
    """Inaccuracy plus relative error, for shares of the counts rather than for one count.

    They are the Brier score and the ranked probability score over the counts' logarithms, each
    as a fraction of a guess's that ignores the inputs. Counting hits is far noisier.
    """

    def __init__(self, labels: Floats) -> None:
        counts = np.unique(labels)
        self._truth = labels[:, None] == counts
        self._gaps = np.diff(np.log(counts), append=np.log(counts[-1]))
        self._units = [part.mean() or 1.0 for part in self._parts(self._truth.mean(axis=0))]

    def __call__(self, shares: Floats) -> Floats:
        """Each row's loss, from shares of [rows, the labels' different counts]."""
        misses, distances = self._parts(shares)
        losses: Floats = misses / self._units[0] + distances / self._units[1]
        return losses

    def _parts(self, shares: Floats) -> tuple[Floats, Floats]:
        errors = shares - self._truth
        return (errors**2).sum(axis=1), errors.cumsum(axis=1) ** 2 @ self._gaps


def is_clearly_positive(gains: Floats, standard_errors: float) -> bool:
    return bool(gains.mean() > 1e-9 + standard_errors * gains.std() / np.sqrt(len(gains)))
