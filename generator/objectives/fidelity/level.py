"""One fidelity as a search of its own, over the parameters that are not fidelities."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from generator.batches import Jobs, Outcomes, Settings, State
from generator.forecasts.bound import Forecasts
from generator.forecasts.following import SeriesForecast
from generator.forecasts.loading import ForecastFunction
from generator.model.goal import INFEASIBLE
from generator.model.model import Model
from generator.objectives.base import OnePolicy
from generator.policies.proposer import InfeasibleError
from generator.stateful import Stateful
from specs import Spec
from specs.arrays import Bools, Floats, Ints
from specs.expression import Expression
from specs.space import Space
from specs.spec import NO_CASE

# A search has settled after so many results for each parameter, and for each job that is out,
# without a gain of this share of what it has gained on its first results.
_PATIENCE, _CLEAR_GAIN = 4, 0.003
_MOST_FINDS = 8
_log = logging.getLogger(__name__)


class Level(Stateful):
    """A model and an objective for the jobs at one fidelity.

    Its model numbers jobs from 0, so it keeps each open job's id in the study too.
    """

    resized = ("_ids", "_own_ids", "_finds", "_find_losses")
    saved = (
        *resized,
        *("model", "objective", "jobs", "results", "is_illegal", "is_used_up"),
        *("_milestone", "_milestone_at"),
    )

    def __init__(
        self, study: Model, values: Floats, levels: int, new_objective: Callable[[Model], OnePolicy]
    ) -> None:
        space = study.spec.space
        self._study, self._values, self._is_fidelity = study, values, space.is_fidelity
        fidelities = (parameter for parameter in space if parameter.full is not None)
        self.setting = {p.name: p.value(x) for p, x in zip(fidelities, values, strict=True)}
        self._is_full = bool((values == space.full).all())
        functions = {
            name: function if isinstance(function, SeriesForecast) else partial(self._at, function)
            for name, function in study.forecasts.functions.items()
        }
        self.model = study.part(Forecasts(self._fixed(study.spec), functions), 1 / levels)
        self.objective = new_objective(self.model)
        self.jobs = self.results = 0
        self.is_illegal = self.is_used_up = False
        self._ids, self._own_ids = np.empty((2, 0), np.int64)
        # The best settings of its earlier searches, and this one's last record that was a gain.
        self._finds, self._find_losses = np.empty((0, len(self.model.spec.space))), np.empty(0)
        self._milestone, self._milestone_at = math.inf, 0

    def has(self, params: Floats) -> Bools:
        return np.asarray((params[:, self._is_fidelity] == self._values).all(axis=1))

    def own(self, params: Floats) -> Floats:
        """The study's settings, without the fidelities."""
        return params[:, ~self._is_fidelity]

    def own_jobs(self, jobs: Jobs) -> Jobs:
        rows, ids = self._find(jobs.ids)
        return replace(jobs[rows], ids=ids, params=self.own(jobs.params[rows]))

    def own_outcomes(self, outcomes: Outcomes) -> tuple[Ints, Outcomes]:
        """Those that are of its jobs, with their rows."""
        rows, ids = self._find(outcomes.ids)
        return rows, replace(outcomes[rows], ids=ids)

    def study_ids(self, own_ids: Ints) -> Ints:
        return self._ids[np.searchsorted(self._own_ids, own_ids)]

    def adopt(self, jobs: Jobs) -> None:
        """Those of the study's jobs that are at this level."""
        jobs = jobs[self.has(jobs.params) & self._study.fits(jobs.params)]
        own = self.objective.assign(Settings.of(self.own(jobs.params), jobs.cases))
        self._link(jobs.ids, own.ids)

    def publish(self, own: Jobs) -> Jobs:
        """Makes the study's jobs for these of its own."""
        self._study.jobs.add(jobs := self._study.jobs.numbered(self._whole(own.params), own.cases))
        self._link(jobs.ids, own.ids)
        return jobs

    def run(self, settings: Settings, most: int, max_flops: float) -> Jobs:
        """The study's jobs for the first of its own settings that are legal and short enough."""
        if not most or not settings:
            return self._study.jobs.none()
        is_fine = self.model.goal.illegality(settings.params, settings.cases) == 0
        if max_flops < math.inf:
            is_fine &= self.model.lengths(settings.params)[0] <= max_flops
        return self.publish(self.objective.assign(settings[is_fine][:most]))

    def search(self, n: int, max_flops: float | None, held: Outcomes | None) -> Jobs:
        """The study's jobs at new points. A cheap level that can make no more says so."""
        first = self.run(self._fresh_start(), n, max_flops or math.inf)
        held = self.own_outcomes(held)[1] if held else None
        try:
            own = self.objective.search(n - len(first), max_flops, held)
        except InfeasibleError as error:
            if self._is_full:
                raise
            _log.warning("no jobs run at the fidelity %s, where %s", self.setting, error)
            own, self.is_illegal = self.model.jobs.none(), True
        self.is_used_up = len(first) + len(own) < n
        return Jobs.join([first, self.publish(own)])

    def promising(self) -> Floats:
        """Its settings that deserve a dearer run, the best first."""
        own = self.objective.promising()
        leaders = np.vstack([self._finds, own[:1]])
        losses = np.append(self._find_losses, self.model.record.loss)[: len(leaders)]
        return np.vstack([leaders[np.argsort(losses, kind="stable")], own[1:]])

    def restart_if_settled(self) -> None:
        """Starts a new search once this one has stopped gaining, and keeps its best setting.

        Cheap runs cannot refine an optimum, but they can look for another. A front, a grid and
        cases take long to learn, so those searches go on.
        """
        model, spec, record = self.model, self.model.spec, self.model.record
        if spec.has_front or spec.cases or spec.space.shape or record.loss >= INFEASIBLE:
            return
        count, patience = model.evidence.count, _PATIENCE * (len(spec.space) + 1 + model.jobs.open)
        first = model.recent.runs[:patience]
        losses = model.goal.of_average(first.params, first.values)
        gained = np.median(np.append(losses[losses < INFEASIBLE], record.loss)) - record.loss
        if record.loss < self._milestone - _CLEAR_GAIN * gained:
            self._milestone, self._milestone_at = record.loss, count
        if count < self._milestone_at + patience:
            return
        losses = np.append(self._find_losses, record.loss)
        kept = np.argsort(losses, kind="stable")[:_MOST_FINDS]
        self._finds, self._find_losses = np.vstack([self._finds, record.params])[kept], losses[kept]
        model.forget()
        self.objective.forget()
        self._ids, self._own_ids, self._milestone = self._ids[:0], self._own_ids[:0], math.inf

    def _fresh_start(self) -> Settings:
        """After a restart the first jobs go anywhere, or the search would take the same way."""
        spec, made = self.model.spec, self.model.jobs.next_id
        count = max(2 * len(spec.space) + 1 - made, 0) if len(self._finds) else 0
        rng = np.random.default_rng([self.model.seed, self.jobs, 6])
        params = spec.settings(rng.random((count, len(spec.space))))
        return Settings.of(params, np.full(count, NO_CASE))

    def _whole(self, params: Floats) -> Floats:
        """Its own settings, as the study has them."""
        whole = np.empty((len(params), len(self._is_fidelity)))
        whole[:, self._is_fidelity], whole[:, ~self._is_fidelity] = self._values, params
        return whole

    def _find(self, ids: Ints) -> tuple[Ints, Ints]:
        places = np.searchsorted(self._ids, ids)
        rows = np.flatnonzero(np.append(self._ids, -1)[places] == ids)
        return rows, self._own_ids[places[rows]]

    def _link(self, ids: Ints, own_ids: Ints) -> None:
        if len(self._ids) > 2 * self.model.jobs.size:
            awaited = self.model.jobs.find(self._own_ids)[1] < State.SUCCEEDED
            self._ids, self._own_ids = self._ids[awaited], self._own_ids[awaited]
        self._ids, self._own_ids = np.append(self._ids, ids), np.append(self._own_ids, own_ids)
        self.jobs += len(ids)

    def _fixed(self, spec: Spec) -> Spec:
        """The spec, with a `@let` in place of each fidelity."""
        lets = {
            name: Expression(str(value), (float(value),), spec.goal.place)
            for name, value in self.setting.items()
        }
        space = Space([parameter for parameter in spec.space if parameter.full is None])
        return replace(spec, space=space, lets={**lets, **spec.lets})

    def _at(self, function: ForecastFunction, jobs: Jobs) -> Floats:
        return function(replace(jobs, params=self._whole(jobs.params)))
