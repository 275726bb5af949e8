"""Which settings run again at another level: upward if they promise, and downward to compare."""

import numpy as np
import scipy

from generator.batches import Jobs, Outcomes, Settings
from generator.model.comparisons import MISLEADS, USED
from generator.model.model import Model
from generator.objectives.fidelity.ladder import Ladder
from generator.objectives.fidelity.level import Level
from generator.stateful import Stateful
from specs.arrays import Floats, Ints

# How far a setting must lie from those that have run at a level, in the unit cube. That grows with
# each promotion that gains nothing, up to the last figure for each root of a parameter.
_NEAREST, _WIDENING, _FURTHEST = 0.002, 2.5, 0.1
_ELSEWHERE = 0.1  # a leader this far off is always promoted
_SHARE, _MISSES_TO_HALVE = 0.5, 3  # of a level's jobs
_CANDIDATES, _LATEST = 300, 1000
_CHEAP_TO_RETRY = 0.1  # of a full run's cost


class Promoter(Stateful):
    """Makes the jobs that run a known setting at another level.

    It never waits for a level to finish a batch: whatever leads when a job is due goes up.
    """

    saved = ("_misses", "_raised", "_lowered")
    resized = ("_raised", "_lowered")

    def __init__(self, model: Model, ladder: Ladder) -> None:
        self._model, self._ladder = model, ladder
        self._misses = np.zeros(len(ladder.levels), np.int64)  # since a promotion there gained
        self._raised = self._lowered = np.empty(0, np.int64)  # its open jobs

    def take(self, most: int, max_flops: float) -> list[Jobs]:
        """Some of the next `most` jobs. The ladder then owes the rest."""
        ladder = self._ladder
        made: list[Jobs] = []
        # A level that seemed to mislead is still compared if that costs little, so it can return.
        for index, (status, cost) in enumerate(zip(ladder.statuses(), ladder.costs(), strict=True)):
            if status == MISLEADS and cost < _CHEAP_TO_RETRY:
                made.append(self._lower(index, most - sum(map(len, made)), max_flops))
        ladder.deal(most - sum(map(len, made)))
        for index in np.flatnonzero(ladder.owed).tolist():
            for move in self._lower, self._raise:
                made.append(jobs := move(index, int(ladder.owed[index]), max_flops))
                ladder.owed[index] -= len(jobs)
        return [jobs for jobs in made if len(jobs)]

    def learn(self, index: int, outcomes: Outcomes, ids: Ints) -> None:
        """Takes a level's own results before it does. `ids` are the study's."""
        objective = self._ladder.levels[index].objective
        if len(raised := outcomes[np.isin(ids, self._raised)]):
            has_gained = (objective.appraise(raised)[0] < objective.to_beat()).any()
            self._misses[index] = 0 if has_gained else self._misses[index] + 1

    def _lower(self, index: int, most: int, max_flops: float) -> Jobs:
        """The compared settings that this level has yet to run."""
        table, level = self._ladder.comparisons, self._ladder.levels[index]
        self._lowered = self._lowered[self._model.jobs.is_open(self._lowered)]
        params, cases = self._model.jobs.settings(self._lowered)
        out = table.find(level.own(params[level.has(params)]), cases[level.has(params)])[0]
        rows = np.setdiff1d(np.flatnonzero(np.isnan(table.losses[:, index, 0])), out)
        jobs = level.run(Settings.of(table.params[rows], table.cases[rows]), most, max_flops)
        self._lowered = np.append(self._lowered, jobs.ids)
        return jobs

    def _raise(self, index: int, most: int, max_flops: float) -> Jobs:
        ladder, level = self._ladder, self._ladder.levels[index]
        cheaper = zip(ladder.levels[:index], ladder.statuses(), strict=False)
        below = [each for each, status in cheaper if status == USED]
        params = np.empty((0, len(level.model.spec.space)))
        if below and most:
            params = self._promising(level, below, most, int(self._misses[index]))
        cases = level.objective.cases_for(level.model.jobs.next_id + np.arange(len(params)))
        jobs = level.run(Settings.of(params, cases), most, max_flops)
        self._raised = np.append(self._raised[self._model.jobs.is_open(self._raised)], jobs.ids)
        return jobs

    def _promising(self, level: Level, below: list[Level], most: int, misses: int) -> Floats:
        """The best settings of the levels below that are not near one which has run here."""
        model, space = level.model, level.model.spec.space
        lists = [each.promising()[:_CANDIDATES] for each in reversed(below)]
        ranks = np.concatenate([np.arange(len(each)) for each in lists])
        candidates = np.vstack(lists)[np.argsort(ranks, kind="stable")]
        rng = np.random.default_rng([model.seed, self._model.jobs.next_id, 5])
        if model.jobs.next_id <= 2 * len(space):
            count, reach = most, _ELSEWHERE  # its own search would start blind
        elif count := rng.binomial(most, _SHARE / (1 + misses / _MISSES_TO_HALVE)):
            reach = min(_NEAREST * _WIDENING ** min(misses, 99), _FURTHEST * len(space) ** 0.5)
        else:
            candidates, count, reach = candidates[: np.sum(ranks == 0)], most, _ELSEWHERE
        latest = space.to_unit(model.recent.runs.params[-_LATEST:])
        tried = np.vstack([latest, model.points_out(_LATEST)])
        return candidates[_apart(space.to_unit(candidates), tried, reach, count)]


def _apart(points: Floats, tried: Floats, reach: float, most: int) -> list[int]:
    """The first rows that lie beyond `reach` of what was tried, and of each other."""
    gaps = scipy.spatial.distance.cdist(points, tried).min(axis=1, initial=np.inf)
    rows: list[int] = []
    while len(rows) < most and (gaps > reach).any():
        rows.append(int(np.argmax(gaps > reach)))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[rows[-1]], axis=1))
    return rows
