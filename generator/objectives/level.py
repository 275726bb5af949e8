"""One fidelity as a search of its own, over the parameters that are not fidelities."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from generator.batches import Jobs, Outcomes, Settings, State
from generator.forecasts.bound import Forecasts
from generator.forecasts.following import SeriesForecast
from generator.forecasts.loading import ForecastFunction
from generator.model.model import Model
from generator.objectives.base import OnePolicy
from generator.stateful import Stateful
from specs import Spec
from specs.arrays import Bools, Floats, Ints
from specs.expression import Expression
from specs.space import Space

_STEP, _MOST_LEVELS = 4, 4  # the least ratio between two levels, and their number
_STEPS_FROM_ZERO = np.array([0, 0.1, 0.35, 1])


def ladder(spec: Spec) -> Floats:
    """[levels, fidelities], from the cheapest to the full one. All fidelities rise together."""
    space = spec.space
    low, high = space.low[space.is_fidelity], space.high[space.is_fidelity]
    cheapest, is_ratio = np.where(space.full == high, low, high), low > 0
    ratios = np.where(is_ratio, high / np.where(is_ratio, low, 1), np.inf)
    count = int(np.clip(1 + np.log(ratios).sum() / np.log(_STEP), 3, _MOST_LEVELS))
    shares = np.linspace(0, 1, count)[:, None]
    with np.errstate(all="ignore"):
        geometric = cheapest * (space.full / cheapest) ** shares
    linear = cheapest + (space.full - cheapest) * _STEPS_FROM_ZERO[-count:, None]
    params = np.tile(space.resting, (count, 1))
    short = np.vectorize(lambda value: float(f"{value:.3g}"))(np.where(is_ratio, geometric, linear))
    params[:, space.is_fidelity] = np.vstack([cheapest, short[1:].clip(low, high)])
    levels = spec.as_printed(space.snapped(params))[:-1, space.is_fidelity]
    levels = np.vstack([levels[(levels != space.full).any(axis=1)], space.full])
    return levels[np.sort(np.unique(levels, axis=0, return_index=True)[1])]


class Level(Stateful):
    """Its model numbers jobs from 0, so it keeps each open job's id in the study too."""

    saved = ("model", "objective", "_ids", "_own_ids", "seconds", "timed", "credit", "misses")
    resized = ("_ids", "_own_ids")

    def __init__(
        self, study: Model, values: Floats, levels: int, new_objective: Callable[[Model], OnePolicy]
    ) -> None:
        self._study, self.values, self._is_fidelity = study, values, study.spec.space.is_fidelity
        functions = {
            name: function if isinstance(function, SeriesForecast) else partial(self._at, function)
            for name, function in study.forecasts.functions.items()
        }
        self.model = study.part(Forecasts(self._fixed(study.spec), functions), 1 / levels)
        self.objective = new_objective(self.model)
        self._ids, self._own_ids = np.empty((2, 0), np.int64)
        self.seconds, self.timed = 0.0, 0  # the CPU time of its results, and how many gave theirs
        self.credit = 0.0  # in jobs that it is owed
        self.misses = 0  # promotions to it since one last improved its answer

    def has(self, params: Floats) -> Bools:
        return np.asarray((params[:, self._is_fidelity] == self.values).all(axis=1))

    def own(self, params: Floats) -> Floats:
        """The study's settings, without the fidelities."""
        return params[:, ~self._is_fidelity]

    def whole(self, params: Floats) -> Floats:
        """Its own settings, as the study has them."""
        whole = np.empty((len(params), len(self._is_fidelity)))
        whole[:, self._is_fidelity], whole[:, ~self._is_fidelity] = self.values, params
        return whole

    def adopt(self, jobs: Jobs) -> None:
        """Those of the study's jobs that are at this level."""
        jobs = jobs[self.has(jobs.params) & self._study.fits(jobs.params)]
        own = self.objective.assign(Settings.of(self.own(jobs.params), jobs.cases))
        self._link(jobs.ids, own.ids)

    def publish(self, own: Jobs) -> Jobs:
        """Makes the study's jobs for these of its own."""
        self._study.jobs.add(jobs := self._study.jobs.numbered(self.whole(own.params), own.cases))
        self._link(jobs.ids, own.ids)
        return jobs

    def own_jobs(self, jobs: Jobs) -> Jobs:
        rows, ids = self._find(jobs.ids)
        return replace(jobs[rows], ids=ids, params=self.own(jobs.params[rows]))

    def own_outcomes(self, outcomes: Outcomes) -> tuple[Ints, Outcomes]:
        """Those that are of its jobs, with their rows."""
        rows, ids = self._find(outcomes.ids)
        return rows, replace(outcomes[rows], ids=ids)

    def study_ids(self, own_ids: Ints) -> Ints:
        return self._ids[np.searchsorted(self._own_ids, own_ids)]

    def _find(self, ids: Ints) -> tuple[Ints, Ints]:
        places = np.searchsorted(self._ids, ids)
        rows = np.flatnonzero(np.append(self._ids, -1)[places] == ids)
        return rows, self._own_ids[places[rows]]

    def _link(self, ids: Ints, own_ids: Ints) -> None:
        if len(self._ids) > 2 * self.model.jobs.size:
            awaited = self.model.jobs.find(self._own_ids)[1] < State.SUCCEEDED
            self._ids, self._own_ids = self._ids[awaited], self._own_ids[awaited]
        self._ids, self._own_ids = np.append(self._ids, ids), np.append(self._own_ids, own_ids)

    def _fixed(self, spec: Spec) -> Spec:
        """The spec, with a `@let` in place of each fidelity."""
        names = (parameter.name for parameter in spec.space if parameter.full is not None)
        lets = {
            name: Expression(repr(value), (value,), spec.goal.place)
            for name, value in zip(names, self.values.tolist(), strict=True)
        }
        space = Space([parameter for parameter in spec.space if parameter.full is None])
        return replace(spec, space=space, lets={**lets, **spec.lets})

    def _at(self, function: ForecastFunction, jobs: Jobs) -> Floats:
        return function(replace(jobs, params=self.whole(jobs.params)))
