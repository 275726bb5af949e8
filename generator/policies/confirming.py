"""Which settings to run again, and when: to find out if there is noise, and to race under it."""

import math

import numpy as np
import scipy

from generator.batches import Settings
from generator.model.goal import INFEASIBLE
from generator.model.model import Model
from generator.model.race import Race
from generator.model.runs import Repeats
from generator.policies.base import Policy
from generator.stateful import Stateful
from specs.arrays import Bools, Floats

# Racing takes this share of the jobs, or the first share until it has had a few dozen.
_SHARE, _FIRST_SHARE, _FIRST_JOBS = 0.11, 0.15, 25
_LEAST_GROWTH = 1.15  # of the study between two challengers
_PROBES_PER_ROOT, _PROBING_SHARE = 0.5, 0.12
SMALL_GRID = 200  # is run whole before any point is run twice
_SEARCHED, _NEIGHBOURS = 256, 4
_FEWEST_DEFAULT_RUNS = 4


class Confirmer(Stateful):
    """Gives the settings that are due to run again. It looks anew only when that may change."""

    saved = ("_params", "_cases", "_due", "_news", "_out")
    resized = ("_params", "_cases")

    def __init__(self, model: Model, policy: Policy, race: Race) -> None:
        self._model, self._policy, self._race = model, policy, race
        self._params, self._cases = np.empty((0, len(model.spec.space))), np.empty(0, np.int64)
        self._due, self._news, self._out = 0, -1, 0
        self._max_flops = math.inf

    def take(self, most: int, max_flops: float, left: float, target: float | None) -> Settings:
        """`left` is how many jobs the search has still to make. It ends at the loss `target`."""
        race, made, self._max_flops = self._race, self._model.jobs.next_id, max_flops
        queue = Settings.of(self._params, self._cases)
        if not queue and self._model.recent:
            state = race.news, len(race.out) if self._out else 0
            is_urgent = target is not None and self._model.record.loss <= target
            is_ending = left <= max(most, race.runs_for(made)) + most
            if made >= self._due or state != (self._news, self._out) or is_urgent or is_ending:
                queue = self._next(made, most, left, is_urgent)
                queue = queue[self._is_short(queue.params)]
                self._news, self._out = race.news, len(race.out) + len(queue)
        self._params, self._cases = queue.params[most:], queue.cases[most:]
        return queue[:most]

    def _is_short(self, params: Floats) -> Bools:
        if self._max_flops == math.inf or not len(params):
            return np.ones(len(params), dtype=bool)
        return self._model.lengths(params)[0] <= self._max_flops

    def _next(self, made: int, most: int, left: float, is_urgent: bool) -> Settings:
        race, scored = self._race, self._model.goal.scored_columns
        repeats, none = race.repeats(), Settings.none(self._model.spec.space)
        self._due = made + 1 + made // 100
        lacking, is_quiet = self._lacking(repeats), not repeats.noisy[scored].any()
        if race.is_needed(repeats):
            if settings := self._racing(repeats, made, most, left):
                return settings
            if not is_quiet or not lacking or race.latest_challenger is None or len(race.out):
                return none
            return self._odd_results(1)
        return self._probes(made, lacking, is_urgent) if is_quiet and scored else none

    def _lacking(self, repeats: Repeats) -> int:
        """How many more repeats must agree before the program counts as exact."""
        scored = self._model.goal.scored_columns
        return 0 if repeats.noisy[scored].any() else int(repeats.lacking[scored].max(initial=0))

    def _racing(self, repeats: Repeats, made: int, most: int, left: float) -> Settings:
        race, none = self._race, Settings.none(self._model.spec.space)
        latest = race.latest_challenger
        if latest is not None and len(cases := race.missing(latest)):
            return Settings.on_cases(latest[None], cases)
        runs, defaults = race.runs_for(made), none
        for default in race.default if repeats.noisy.any() else ():
            cases = race.missing(default, max(runs // 2, _FEWEST_DEFAULT_RUNS))
            defaults = Settings.on_cases(default[None], cases)
        cost = race.spent + runs + len(defaults)
        if left < runs + most:
            # The last jobs confirm what all the others have found.
            is_due = runs <= left and cost <= _budget(made + left, at_end=True)
        else:
            start = max(_first_job_with(cost) - runs, _LEAST_GROWTH * race.last_id)
            is_due, self._due = made >= start, max(self._due, math.ceil(start))
            if left < math.inf:
                # The last challenger matters most, so this one and its probes must leave it room.
                cost += race.runs_for(made + left) + self._lacking(repeats)
                is_due &= cost <= _budget(made + left, at_end=True)
        if not is_due or (params := self._policy.challenger(repeats)) is None:
            return none
        is_exact = repeats.exact[self._model.goal.scored_columns].all()
        cases = race.missing(params, runs, anew=not is_exact)
        return Settings.join(
            [Settings.on_cases(params[None], cases), defaults][: 1 + bool(len(cases))]
        )

    def _probes(self, made: int, lacking: int, is_urgent: bool) -> Settings:
        """Repeats of the best result, and of results that stand out from those around them."""
        model, race = self._model, self._race
        record, out = model.record, len(race.out)
        best = Settings.on_cases(record.params[None], model.recent.runs.cases[:1])
        is_unproven = record.loss < INFEASIBLE and not race.has(record.params[None])[0]
        if is_urgent or model.visited.used_up:
            count = max(lacking - out, is_unproven and not out)
            odd = self._odd_results(count // 2)
            best = best[np.zeros((count - len(odd)) * (record.loss < INFEASIBLE), np.int64)]
            return Settings.join([best, odd])
        if model.spec.space.size <= SMALL_GRID:
            return best[:0]
        allowed = min(
            _PROBING_SHARE * made,
            max(_PROBES_PER_ROOT * math.sqrt(made), min(race.spent + lacking - out, _FIRST_JOBS)),
        )
        count = min(int(allowed) - race.spent, max(lacking - out, 2))
        if count < 1:
            if not lacking:
                self._due = max(
                    self._due, min(int(((race.spent + 1) / _PROBES_PER_ROOT) ** 2), 2 * made)
                )
            return best[:0]
        best = best[: is_unproven and (count > 1 or race.spent % 2 == 1)]
        return Settings.join([best, self._odd_results(count - len(best))])

    def _odd_results(self, count: int) -> Settings:
        """A spike, or a loss among wins, differs from its neighbours by much for their distance."""
        model, runs = self._model, self._model.recent.runs[-_SEARCHED:]
        values = model.evidence.for_average_case(runs.values, runs.cases)
        values = values[:, model.goal.scored_columns]
        usable = np.isfinite(values).all(axis=1) & model.spec.space.contains(runs.params)
        usable &= model.goal.illegality(runs.params, runs.cases) == 0
        usable[usable] = self._is_short(runs.params[usable])
        runs, values = runs[usable], values[usable]
        order = np.arange(len(runs))
        if count and len(runs) > _NEIGHBOURS:
            order = np.argsort(
                -_oddness(model.spec.space.to_unit(runs.params), values), kind="stable"
            )
        rows = order[~self._race.has(runs.params[order])][:count]
        return Settings.of(runs.params[rows], runs.cases[rows])


def _oddness(points: Floats, values: Floats) -> Floats:
    distances = scipy.spatial.distance.cdist(points, points)
    nearest = np.argsort(distances, axis=1)[:, 1 : _NEIGHBOURS + 1]
    reach = np.take_along_axis(distances, nearest, axis=1).mean(axis=1) + 1e-12
    gaps = np.abs(values - np.median(values[nearest], axis=1)) / (np.ptp(values, axis=0) + 1e-300)
    oddness: Floats = gaps.max(axis=1) / reach
    return oddness


def _budget(jobs: float, *, at_end: bool) -> float:
    """A search that knows its end gives even a short run one challenger, if that leaves half."""
    return max(_SHARE * jobs, min(jobs / 3 if at_end else _FIRST_SHARE * jobs, _FIRST_JOBS))


def _first_job_with(budget: int) -> float:
    return budget / (_FIRST_SHARE if budget <= _FIRST_JOBS else _SHARE)
