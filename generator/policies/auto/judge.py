"""The goal at a niche's points, when one result alone does not tell it."""

import numpy as np

from generator.model.best import Best, estimated_best
from generator.model.goal import INFEASIBLE
from generator.policies.auto.noise import Noise
from generator.policies.auto.smoothing import smooth
from generator.policies.base import Knowledge
from kotree import Summary
from specs.arrays import Floats

# A niche keeps each result's values as they came, and its case after them.
CASE = -1
_RESULTS_FOR_A_SPREAD = 30
_TIED_ERRORS = 3
_RESULTS_PER_DIMENSION_AT_FULL_SIGNAL = 1000


class Judge:
    def __init__(self, knowledge: Knowledge, noise: Noise) -> None:
        self._goal, self._evidence, self._noise = knowledge.goal, knowledge.evidence, noise
        self._space = knowledge.spec.space
        self.needs_cells = knowledge.goal.needs_cells
        # Whether a result's loss changes as more is learned, even without noise.
        self.revises = self.needs_cells or knowledge.spec.cases is not None

    @property
    def signal(self) -> float:
        """How much worse than the best a job should be, in standard deviations of the noise.

        Jobs that all sit at the optimum cannot show where it is. Jobs far from it are wasted. The
        balance moves inward with the square root of the results.
        """
        enough = _RESULTS_PER_DIMENSION_AT_FULL_SIGNAL * len(self._space)
        return float(np.sqrt(enough / max(self._evidence.count, enough)))

    def tie(self, summary: Summary, blur: float) -> float:
        """The difference between two estimates that may be no more than their errors."""
        return _TIED_ERRORS * blur / float(np.sqrt(np.median(summary.n[:, self._goal.main_column])))

    def blur(self, point: Floats, values: Floats) -> float:
        """The standard deviation of one result's loss, where the metrics are about `values`."""
        if not self._noise.present:
            return 0.0
        variances = self._noise.near(point)[0][None]
        summary = self._summary(point[None], values[None], variances, variances)
        error = self._goal.standard_error(self._space.from_unit(point[None]), summary)
        return float(np.nan_to_num(error[0], posinf=0))

    def statistics(self, points: Floats, values: Floats) -> tuple[Summary, bool]:
        """Estimates, with the number of results that each is worth, and whether they are rough."""
        noise, pairs = self._noise.near(points[0])
        average = np.nan_to_num(self._for_average_case(values))
        means, errors, rough = smooth(points, average, noise, max(pairs, 1))
        return self._summary(points, means, np.broadcast_to(noise, means.shape), errors), rough

    def losses(self, points: Floats, summary: Summary) -> Floats:
        return self._goal.of_cells(self._space.from_unit(points), summary)

    def own_losses(self, points: Floats, values: Floats) -> Floats:
        return self._goal.of_average(self._space.from_unit(points), self._for_average_case(values))

    def _for_average_case(self, values: Floats) -> Floats:
        return self._evidence.for_average_case(values[:, :CASE], values[:, CASE].astype(np.int64))

    def _summary(self, points: Floats, means: Floats, noise: Floats, errors: Floats) -> Summary:
        counts = np.divide(noise, errors, out=np.ones_like(means), where=errors > 0)
        if not self.needs_cells:
            return Summary(counts, means, noise, means, means)
        # Spreads and extremes belong to a hypercube, so the tree gives those.
        cells = self._evidence.tree.predict(points, evidence=_RESULTS_FOR_A_SPREAD)
        return Summary(*(field[:, :-1] for field in cells))._replace(mean=means)

    def best(self, points: Floats, values: Floats) -> Best | None:
        """The point whose estimate is best even if it errs, so that luck does not choose."""
        summary = self.statistics(points, values)[0]
        losses = self._goal.at_worst(self._space.from_unit(points), summary)
        if not losses.min() < INFEASIBLE:
            return None
        return estimated_best(self._evidence, self._goal, points, summary, int(losses.argmin()))
