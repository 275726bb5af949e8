"""Cheap runs that screen settings for dear ones. Only full fidelity gives the answer."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from generator.batches import Jobs, Outcomes, Settings, State
from generator.model.best import Best, NoBestError
from generator.model.comparisons import Comparisons, LevelSummary
from generator.model.model import Model
from generator.model.runs import Runs
from generator.model.screening import reference_seconds, result_values
from generator.objectives.base import NewPolicy, Objective, OnePolicy
from generator.objectives.level import Level, ladder
from generator.policies.proposer import InfeasibleError
from kotree import Summary
from specs.arrays import Bools, Floats, Ints
from specs.space import Value

# The cheap levels together get at most this share of the CPU, and this many jobs for a full one.
_CHEAP_SHARE, _MOST_PER_FULL = 0.2, 20
_DEAREST = 1 / 3  # of a full run's cost
_USELESS, _USEFUL = 0.2, 0.6  # agreements
_COST_STEP = 6  # from level to level, until results tell
_COMPARED, _COMPARED_PER_ROOT = 12, 1.0
_NEAREST, _FURTHEST, _WIDENING = 0.002, 0.2, 2.5  # from a setting that has run, in the unit cube
_OPENING_REACH = 0.1
_CANDIDATES, _LATEST, _PATIENCE = 300, 1000, 3
USED, MISLEADS, TOO_DEAR, ILLEGAL = "in use", "misleads", "too dear", "breaks a constraint"
_log = logging.getLogger(__name__)


class Fidelity(Objective):
    """Each level has a search of its own. What does well at one is run at the next in use.

    Some of the settings that run at full fidelity are also run cheaply, to compare the levels.
    """

    saved = ("_levels", "_comparisons", "_compared", "_sent", "_promoted", "_owed")
    resized = ("_sent", "_promoted")

    def __init__(
        self,
        model: Model,
        new_policy: NewPolicy,
        new_objective: Callable[[Model, NewPolicy], OnePolicy],
    ) -> None:
        self._new_objective = partial(new_objective, new_policy=new_policy)
        super().__init__(model, new_policy)

    def forget(self) -> None:
        rungs = ladder(self.spec)
        self._levels = [Level(self.model, row, len(rungs), self._new_objective) for row in rungs]
        self._full, self._answer = self._levels[-1], self._levels[-1].objective
        self.policy = self._answer.policy
        size = len(self._full.model.spec.space)
        self._comparisons = Comparisons(size, len(rungs), len(self.spec.goals))
        self._compared = 0  # settings
        self._sent = self._promoted = np.empty(0, np.int64)  # open jobs: to compare, and promoted
        self._owed = np.zeros(len(rungs), np.int64)  # the jobs that each level is to make next
        self._is_spent = np.zeros(len(rungs), dtype=bool)
        self._is_illegal = np.zeros(len(rungs), dtype=bool)
        self._weights: Floats | None = None

    def confirm(self, most: int, max_flops: float, left: float, goal: float | None) -> Jobs | None:
        """Only the answer needs confirming. These jobs are part of the full level's share."""
        share = self._shares()[-1]
        jobs = self._answer.confirm(most, max_flops, share * left, goal)
        if not jobs:
            return None
        self._full.credit -= len(jobs)
        return self._full.publish(jobs)

    def promote(self, most: int, max_flops: float) -> Jobs | None:
        self._deal(most)
        made = []
        for index in np.flatnonzero(self._owed).tolist():
            level, count = self._levels[index], int(self._owed[index])
            compared = self._to_compare(index)[:count]
            promoted = self._to_promote(index, count - len(compared))
            settings = Settings.join([compared, promoted])
            is_fine = level.model.goal.illegality(settings.params, settings.cases) == 0
            if len(settings) and max_flops < np.inf:
                is_fine &= level.model.lengths(settings.params)[0] <= max_flops
            if is_fine.any():
                made.append(jobs := level.publish(level.objective.assign(settings[is_fine])))
                is_promoted = np.flatnonzero(is_fine) >= len(compared)
                self._promoted = np.append(self._open(self._promoted), jobs.ids[is_promoted])
                self._sent = np.append(self._open(self._sent), jobs.ids[~is_promoted])
                self._owed[index] -= len(jobs)
        return Jobs.join(made) if made else None

    def search(self, n: int, max_flops: float | None, held: Outcomes | None) -> Jobs:
        """What a level cannot make passes to the next."""
        self._deal(n)
        made, spare = [self.model.jobs.numbered(np.empty((0, len(self.spec.space))), self._sent[:0])], 0
        for index, level in enumerate(self._levels):
            if (count := int(self._owed[index])) or (spare and level is self._full):
                count += spare * (level is self._full)
                made.append(jobs := self._search_at(index, count, max_flops, held))
                spare += count - len(jobs)
        self._owed[:] = 0
        return Jobs.join(made)

    def adopt(self, jobs: Jobs) -> None:
        self.model.jobs.add(jobs)
        for level in self._levels:
            level.adopt(jobs)

    def adopt_confirmations(self, jobs: Jobs) -> None:
        self._answer.adopt_confirmations(self._full.own_jobs(jobs))

    def adopt_sweep(self, jobs: Jobs) -> None:
        self._answer.adopt_sweep(self._full.own_jobs(jobs))

    @property
    def confirming(self) -> Ints:
        return self._full.study_ids(self._answer.confirming)

    @property
    def held_back(self) -> int:
        return self._answer.held_back

    @property
    def impossible_cases(self) -> dict[int, str]:
        return self._answer.impossible_cases

    @property
    def used_up(self) -> bool:
        return self._answer.used_up

    def learn(self, outcomes: Outcomes, ignored: Bools) -> Floats:
        ignored = np.broadcast_to(ignored, len(outcomes))
        losses = np.where(np.isnan(self.model.learn(outcomes, ignored)[0]), np.nan, np.inf)
        for index, level in enumerate(self._levels):
            rows, own = level.own_outcomes(outcomes)
            if not len(own):
                continue
            self._note_results(index, own[~np.isnan(losses[rows])], outcomes.ids[rows][~np.isnan(losses[rows])])
            own_losses = level.objective.learn(own, ignored[rows])
            if level is self._full:
                losses[rows] = own_losses
        return losses

    def follow_forecasts(self) -> None:
        self.model.forecasts.poll()
        for level in self._levels:
            level.objective.follow_forecasts()

    def appraise_values(self, params: Floats, cases: Ints, values: Floats) -> tuple[Floats, Bools]:
        """A cheap result cannot be the answer, but it can be an outlier at its own level."""
        losses, wild = np.full(len(params), np.inf), np.zeros(len(params), dtype=bool)
        for level in self._levels:
            if (rows := level.has(params)).any():
                own = level.own(params[rows]), cases[rows], values[rows]
                found, wild[rows] = level.objective.appraise_values(*own)
                losses[rows] = found if level is self._full else np.inf
        return losses, wild

    def to_beat(self, coming: Floats | None = None) -> float:
        return self._answer.to_beat(coming)

    @property
    def bar(self) -> float | None:
        return self._answer.bar

    @property
    def revises_losses(self) -> bool:
        return self._answer.revises_losses

    def is_reported(self, params: Floats) -> Bools:
        return self._full.has(params) & self._answer.is_reported(self._full.own(params))

    def contradicts(self, params: Floats, losses: Floats) -> Bools:
        return self._full.has(params) & self._answer.contradicts(self._full.own(params), losses)

    def leads_on_own_case(self, params: Floats, cases: Ints, values: Floats) -> Bools:
        own = self._full.own(params)
        return self._full.has(params) & self._answer.leads_on_own_case(own, cases, values)

    def top(self, most: int) -> list[Best]:
        return self._at_full_fidelity(partial(self._answer.top, most))

    def front(self) -> list[Best]:
        return self._at_full_fidelity(self._answer.front)

    @property
    def idle(self) -> int:
        return self._answer.idle

    def has_reached(self, value: float) -> bool:
        return self._answer.has_reached(value)

    def pressed_bounds(self) -> dict[str, Value]:
        return self._answer.pressed_bounds()

    def levels(self) -> list[LevelSummary]:
        sign, found = self.model.goal.sign, []
        for index, (level, status) in enumerate(zip(self._levels, self._statuses(), strict=True)):
            pairs = sign * np.column_stack([each[:, 0] for each in self._comparisons.pairs(index)])
            is_cheap = level is not self._full
            found.append(
                LevelSummary(
                    self._setting(level),
                    level.model.evidence.count,
                    level.seconds / level.timed if level.timed else None,
                    self._comparisons.agreement(index) if is_cheap else None,
                    status,
                    pairs[np.isfinite(pairs).all(axis=1) & is_cheap].tolist(),
                )
            )
        return found

    def _setting(self, level: Level) -> dict[str, Value]:
        fidelities = (parameter for parameter in self.spec.space if parameter.full is not None)
        return {p.name: p.value(x) for p, x in zip(fidelities, level.values, strict=True)}

    def _at_full_fidelity(self, find: Callable[[], list[Best]]) -> list[Best]:
        if not self._full.model.evidence.count:
            raise NoBestError("no job has run at full fidelity yet")
        full, names = self._setting(self._full), self.spec.space.names

        def whole(params: dict[str, Value]) -> dict[str, Value]:
            return {name: full[name] if name in full else params[name] for name in names}

        return [
            replace(
                best,
                params=whole(best.params),
                observed_params=best.observed_params and whole(best.observed_params),
            )
            for best in find()
        ]

    def _costs(self) -> Floats:
        """Of a job at each level, as a share of a full one. Untimed levels follow the others."""
        steps = np.log(_COST_STEP) * np.arange(len(self._levels))
        timed = [index for index, level in enumerate(self._levels) if level.seconds > 0]
        logs = np.log([self._levels[i].seconds / self._levels[i].timed for i in timed])
        if timed:
            steps += np.interp(np.arange(len(steps)), timed, logs - steps[timed])
        return np.asarray(np.exp(steps - steps[-1]))

    def _statuses(self) -> list[str]:
        statuses = []
        for index, cost in enumerate(self._costs()[:-1]):
            agreement = self._comparisons.agreement(index)
            misleads = agreement is not None and agreement <= _USELESS
            is_dear = cost > _DEAREST and min(self._levels[index].timed, self._full.timed) > 2
            faults = {ILLEGAL: self._is_illegal[index], TOO_DEAR: is_dear, MISLEADS: misleads}
            statuses.append(next((status for status, holds in faults.items() if holds), USED))
        return [*statuses, USED]

    def _shares(self) -> Floats:
        """Of the jobs. The cheap levels divide their CPU by how far each can be believed."""
        if self._weights is None:
            agreements = map(self._comparisons.agreement, range(len(self._levels) - 1))
            known = [_USEFUL if agreement is None else agreement for agreement in agreements]
            beliefs = np.interp(known, [_USELESS, _USEFUL], [0, 1])
            beliefs *= np.equal(self._statuses()[:-1], USED) & ~self._is_spent[:-1]
            parts = beliefs / max(beliefs.sum(), 1)
            jobs = np.minimum(_CHEAP_SHARE / (1 - _CHEAP_SHARE) / self._costs()[:-1], _MOST_PER_FULL)
            self._weights = np.append(parts * jobs, 1)
        return np.asarray(self._weights / self._weights.sum())

    def _deal(self, count: int) -> None:
        """Has the levels owe `count` jobs. One waits until a cheaper one has something to offer."""
        if (count := count - int(self._owed.sum())) < 0:
            self._owed[:] = np.diff(np.minimum(np.cumsum(self._owed), self._owed.sum() + count), prepend=0)
        if count <= 0:
            return
        shares = self._shares()
        first = int(np.flatnonzero(shares)[0])
        lowest = self._levels[first].model
        if lowest.evidence.count <= len(lowest.spec.space):
            self._owed[first] += count
            return
        credits = np.array([level.credit for level in self._levels]) + count * shares
        credits[shares == 0] = 0
        owed = _apportion(credits, shares > 0, count)
        self._owed += owed
        for level, credit in zip(self._levels, (credits - owed).tolist(), strict=True):
            level.credit = credit

    def _search_at(
        self, index: int, count: int, max_flops: float | None, held: Outcomes | None
    ) -> Jobs:
        level = self._levels[index]
        try:
            own = level.objective.search(count, max_flops, held and level.own_outcomes(held)[1])
        except InfeasibleError as error:
            if level is self._full:
                raise
            _log.warning("no jobs run at %s, where %s", self._setting(level), error)
            own, self._is_illegal[index] = level.objective.search(0, None, None), True
        if len(own) < count and level is not self._full:
            self._is_spent[index], self._weights = True, None
        return level.publish(own)

    def _open(self, ids: Ints) -> Ints:
        return ids[self.model.jobs.is_open(ids)]

    def _to_compare(self, index: int) -> Settings:
        """The compared settings that this level has yet to run."""
        table, level = self._comparisons, self._levels[index]
        rows = np.flatnonzero(np.isnan(table.losses[:, index, 0]))
        out = self.model.jobs.settings(self._open(self._sent))[0]
        out = level.own(out[level.has(out)])
        rows = rows[~(table.params[rows, None] == out).all(axis=2).any(axis=1)]
        return Settings.of(table.params[rows], table.cases[rows])

    def _to_promote(self, index: int, most: int) -> Settings:
        """The best settings of the level below that are not near one which has run here.

        Each promotion that gains nothing makes the next rarer, and looks further afield.
        """
        level, model = self._levels[index], self._levels[index].model
        space, statuses = model.spec.space, self._statuses()
        below = [each for each, s in zip(self._levels[:index], statuses, strict=False) if s == USED]
        rng = np.random.default_rng([model.seed, self.model.jobs.next_id, 5])
        is_opening = model.jobs.next_id <= 2 * len(space)
        count = most if is_opening else rng.binomial(most, 0.5 / (1 + level.misses / _PATIENCE))
        if not below or not count:
            return Settings.none(space)
        candidates = below[-1].objective.promising()[:_CANDIDATES]
        out = model.jobs.settings(model.jobs.newest_open(_LATEST))[0]
        tried = space.to_unit(np.vstack([model.recent.runs.params[-_LATEST:], out]))
        reach = min(_NEAREST * _WIDENING ** min(level.misses, 99), _FURTHEST * len(space) ** 0.5 / 2)
        reach = max(reach, _OPENING_REACH * is_opening)
        params = candidates[_apart(space.to_unit(candidates), tried, reach, count)]
        ids = model.jobs.next_id + np.arange(len(params))
        return Settings.of(params, level.objective.cases_for(ids))

    def _note_results(self, index: int, own: Outcomes, ids: Ints) -> None:
        """Takes their costs, their losses if they are compared, and whether promotions paid."""
        level, table = self._levels[index], self._comparisons
        if not len(own):
            return
        seconds = reference_seconds(own, self.spec)
        seconds = seconds[(seconds >= 0) & (own.states == State.SUCCEEDED)]
        level.seconds, level.timed = level.seconds + float(seconds.sum()), level.timed + len(seconds)
        if len(promoted := own[np.isin(ids, self._promoted)]):
            has_gained = (level.objective.appraise(promoted)[0] < level.objective.to_beat()).any()
            level.misses = 0 if has_gained else level.misses + 1
        params, cases = level.model.jobs.settings(own.ids)
        if level is self._full:
            wanted = _COMPARED + _COMPARED_PER_ROOT * (level.model.evidence.count + len(own)) ** 0.5
            if (count := min(int(wanted) - self._compared, len(own))) > 0:
                self._compared += count
                table.add(params[:count], cases[:count])
                for other, cheaper in enumerate(self._levels[:-1]):
                    self._compare(other, cheaper.model.recent.runs)
        values = result_values(own, level.model.goal, params, cases)
        self._compare(index, Runs(ids, params, cases, values, own.states != State.SUCCEEDED, own.hosts))
        self._weights = None

    def _compare(self, index: int, runs: Runs) -> None:
        goal = self._levels[index].model.goal
        losses = goal.of_each_goal(runs.params, Summary(*[runs.values] * 5))
        self._comparisons.fill(index, runs.params, runs.cases, losses)


def _apportion(credits: Floats, is_used: Bools, count: int) -> Ints:
    """Whole jobs, `count` in all, in proportion to what each level is owed."""
    wants = np.where(is_used, credits.clip(1e-9), 0)
    wants *= count / wants.sum()
    owed: Ints = wants.astype(np.int64)
    owed[np.argsort(np.where(is_used, owed - wants, np.inf))[: count - owed.sum()]] += 1
    return owed


def _apart(points: Floats, tried: Floats, reach: float, most: int) -> list[int]:
    """The first rows that lie beyond `reach` of what was tried, and of each other."""
    gaps = scipy.spatial.distance.cdist(points, tried).min(axis=1, initial=np.inf)
    rows: list[int] = []
    while len(rows) < most and (gaps > reach).any():
        rows.append(int(np.argmax(gaps > reach)))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[rows[-1]], axis=1))
    return rows
