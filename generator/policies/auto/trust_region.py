"""Picking each point with a model, for as long as results are few or jobs are dear."""

import numpy as np

from generator.model.goal import NO_MARGIN
from generator.model.model import Model
from generator.model.runs import Runs
from generator.policies.auto.branches import Branches
from generator.policies.auto.discrete import Discrete
from generator.policies.auto.leaning import anywhere
from generator.policies.auto.opening import FIRST_STEP
from generator.policies.auto.view import Sample, View, WideView
from generator.stateful import Stateful
from specs.arrays import Floats

_RADII = 1e-10, 1.0
_GROWTH, _KEPT_ON_SUCCESS = 2.0, 0.7
_MOST_SIZE, _MOST_OUT, _MOST_NEWS = 100, 32, 100
_PENALTY, _RESULTS_FOR_SCALES = 30, 30
# These shares rise to their second values while no result is a record.
_WIDE_SHARES, _UNIFORM_SHARES = (0.15, 0.7), (0.04, 0.3)
_LOT, _PATIENCE = 32, 8
# Half of the jobs are the model's with this many out, or with this many results of quick jobs.
_WIDE_FLEET, _MANY_RESULTS = 90, 1200
_LEAST_SHARE, _SHARE_WHEN_STALLED = 0.1, 0.25
_QUICK_SECONDS, _MOST_EFFORT, _COSTS_REMEMBERED = 10.0, 16.0, 20


class TrustRegion(Stateful):
    """Most jobs stay within a radius of the best result, which follows the steps that gain.

    The others go wherever a fit to results from all over the space expects most.
    """

    saved = ("_near", "_wide", "_radius", "_seen", "_cost")

    def __init__(self, model: Model, discrete: Discrete, branches: Branches) -> None:
        self._model, self._spec, self._discrete = model, model.spec, discrete
        self._near, self._wide = View(model, discrete), WideView(model, discrete, branches)
        self._radius, self._seen, self._cost = FIRST_STEP, 0, 0.0

    def note_costs(self, costs: Floats) -> None:
        if len(costs := costs[costs > 0]):
            weight = min(len(costs) / _COSTS_REMEMBERED, 1) if self._cost else 1
            self._cost += weight * (float(costs.mean()) - self._cost)

    def room(self, jobs_out: int) -> float:
        """The share of jobs worth a fit. On a wide fleet, most that it could tell is under way."""
        if self._discrete.coded_size > _MOST_SIZE or self._model.goal.needs_cells:
            return 0.0
        results = self._model.evidence.count / (_MANY_RESULTS * self._effort)
        share = 1 / (1 + (jobs_out / _WIDE_FLEET) ** 4) / (1 + results**4)
        return share if share > _LEAST_SHARE else 0.0

    def share(self, jobs_out: int) -> float:
        """Its own, which falls while no result is a record."""
        share = self.room(jobs_out) * max(1 / (1 + (self._idleness / 4) ** 2), _SHARE_WHEN_STALLED)
        return share if share > _LEAST_SHARE else 0.0

    def propose(self, count: int, held: Runs | None, rng: np.random.Generator) -> Floats:
        """Fewer if there is too little to fit, or too few new points. `held` are unconfirmed."""
        model, size = self._model, len(self._spec.space)
        sample = self._sample(Runs.join([model.recent.runs, held]) if held else model.recent.runs)
        if (valued := np.sum(sample.losses < np.inf)) <= min(size, 4):
            return np.empty((0, size))
        results = model.evidence.count + len(held or ())
        self._adjust_radius(sample, min(results - self._seen, _MOST_NEWS))
        self._seen = results
        out = model.points_out(_MOST_OUT)
        stall = 1 - 1 / (1 + self._idleness**2)
        wide, uniform = (np.interp(stall, [0, 1], ends) for ends in (_WIDE_SHARES, _UNIFORM_SHARES))
        # A fit costs more than a few picks, so a view serves whole lots.
        lots = rng.random(1 + count // _LOT) < wide * (valued > 4 * size)
        # A few go anywhere at all, or `predict` would know nothing of the bad regions.
        picks = anywhere(model, rng.binomial(count, uniform), rng)
        count -= len(picks)
        wide_jobs = round(count * lots.mean())
        for view, jobs in (self._near, count - wide_jobs), (self._wide, wide_jobs):
            if jobs:
                all_out = np.vstack([out, picks])
                new = view.pick(jobs, sample, all_out, self._radius, self._effort, rng)
                picks = np.vstack([picks, new])
        return picks

    @property
    def _effort(self) -> float:
        """1 for jobs that are quick or whose cost is unknown."""
        return float(np.clip(np.sqrt(self._cost / _QUICK_SECONDS), 1, _MOST_EFFORT))

    @property
    def _idleness(self) -> float:
        """About 1 when a record is overdue."""
        model = self._model
        return model.record.age / (_PATIENCE * (len(self._spec.space) + 1) + 2 * model.jobs.open)

    def _sample(self, runs: Runs) -> Sample:
        model, space = self._model, self._spec.space
        runs = runs[space.contains(runs.params)]
        values = model.evidence.for_average_case(runs.values, runs.cases)
        losses, margins = model.goal.with_margins(runs.params, values)
        losses[(margins >= NO_MARGIN).any(axis=1)] = np.inf
        if not self._spec.is_penalized:
            losses[runs.failed] = np.inf
        points = space.to_unit(runs.params)
        coded = self._discrete.coded(points)
        return Sample(points, coded, losses, margins, _merits(losses, margins))

    def _adjust_radius(self, sample: Sample, news: int) -> None:
        size, merits = len(self._spec.space), sample.merits
        shrinking = 0.5 ** (1 / (size + min(self._model.jobs.open, _WIDE_FLEET)))
        for row in range(max(len(merits) - news, 2 * size + 1), len(merits)):
            best, radius = merits[:row].argmin(), self._radius
            step = float(self._near.distances(sample.coded[row], sample.coded[best]))
            if merits[row] < merits[best]:
                radius = max(_KEPT_ON_SUCCESS * radius, _GROWTH * min(step, radius), step / 10)
            elif step < 3 * radius:
                radius *= shrinking
            self._radius = min(max(radius, _RADII[0]), _RADII[1])


def _merits(losses: Floats, margins: Floats) -> Floats:
    """Losses with a penalty, so that a result just beyond an edge may still be the centre."""
    if not margins.size or not (is_valued := losses < np.inf).any():
        return losses
    rises: Floats = losses - losses.min()
    latest = np.column_stack([rises, margins])[is_valued][-_RESULTS_FOR_SCALES:]
    spreads = np.abs(latest - np.median(latest, axis=0))
    spreads = np.median(spreads, axis=0) + 0.01 * spreads.mean(axis=0)
    spreads[spreads == 0] = 1
    penalties: Floats = margins.clip(0) @ (_PENALTY * spreads[0] / spreads[1:])
    return rises + penalties
