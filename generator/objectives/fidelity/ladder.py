"""The levels that jobs run at: what each costs, how far it can be believed, and its share."""

from collections.abc import Callable

import numpy as np

from generator.batches import Outcomes, State
from generator.model.comparisons import ILLEGAL, MISLEADS, TOO_DEAR, USED, Comparisons, LevelSummary
from generator.model.model import Model
from generator.model.runs import Runs, first_of_each
from generator.model.screening import reference_seconds, result_values
from generator.objectives.base import OnePolicy
from generator.objectives.fidelity.level import Level
from generator.stateful import Stateful
from specs import Spec
from specs.arrays import Floats, Ints

_STEP, _FEWEST_LEVELS, _MOST_LEVELS = 4, 3, 4  # a level for each such factor in the fidelity
_STEPS_FROM_ZERO = np.array([0, 0.1, 0.35, 1])
_COST_STEP, _FEWEST_TIMED = 6, 3  # from level to level, until so many results tell
# A level must cost at most these shares of a full run, and of one at the next cheap level.
_DEAREST, _DEAREST_OF_NEXT = 0.4, 0.7
_USELESS, _USEFUL = 0.2, 0.6  # agreements
# The cheap levels' share of the CPU falls from the first to the second, half way after so many
# full results. Each level gets half as much as the one below.
_CHEAP_SHARES, _YOUTH = (0.6, 0.15), 15
_FEWEST_PER_FULL, _MOST_PER_FULL = 1.5, 25  # cheap jobs in all, and at one level
_COMPARED = 12  # of the full results, and as many more as the root of their number


def rungs(spec: Spec) -> Floats:
    """[levels, fidelities], from the cheapest to the full one. All fidelities rise together."""
    space = spec.space
    low, high = space.low[space.is_fidelity], space.high[space.is_fidelity]
    cheapest, is_ratio = np.where(space.full == high, low, high), low > 0
    with np.errstate(all="ignore"):
        steps = np.log(np.where(is_ratio, high / low, np.inf)).sum() / np.log(_STEP)
        count = int(np.clip(1 + steps, _FEWEST_LEVELS, _MOST_LEVELS))
        geometric = cheapest * (space.full / cheapest) ** np.linspace(0, 1, count)[:, None]
    linear = cheapest + (space.full - cheapest) * _STEPS_FROM_ZERO[-count:, None]
    between = np.where(is_ratio, geometric, linear)[1:-1]
    rounded = np.reshape([float(f"{value:.3g}") for value in between.flat], between.shape)
    params = np.tile(space.resting, (count - 1, 1))
    params[:, space.is_fidelity] = np.vstack([cheapest, rounded.clip(low, high)])
    cheap = spec.as_printed(space.snapped(params))[:, space.is_fidelity]
    levels = np.vstack([cheap[(cheap != space.full).any(axis=1)], space.full])
    return levels[first_of_each(levels)]


class Ladder(Stateful):
    """Shares the jobs among the levels. `owed` is how many of the next jobs each is to make."""

    saved = ("levels", "comparisons", "owed", "_credits", "_seconds", "_timed", "_compared")

    def __init__(self, model: Model, new_objective: Callable[[Model], OnePolicy]) -> None:
        self._spec, values = model.spec, rungs(model.spec)
        self.levels = [Level(model, row, len(values), new_objective) for row in values]
        self.full = self.levels[-1]
        size = len(self.full.model.spec.space)
        self.comparisons = Comparisons(size, len(values), len(self._spec.goals))
        self.owed, self._timed = np.zeros((2, len(values)), np.int64)
        self._credits, self._seconds = np.zeros((2, len(values)))
        self._credits[-1] = 1  # so that even a short search has an answer
        self._compared = 0
        self._agreements: list[float | None] | None = None

    def learn(self, index: int, outcomes: Outcomes) -> None:
        """Takes a level's own successes and failures, before its model does."""
        level, succeeded = self.levels[index], outcomes.states == State.SUCCEEDED
        seconds = reference_seconds(outcomes, self._spec)
        self._seconds[index] += (seconds := seconds[(seconds >= 0) & succeeded]).sum()
        self._timed[index] += len(seconds)
        params, cases = level.model.jobs.settings(outcomes.ids)
        wanted = int(_COMPARED + level.results**0.5) - self._compared
        if level is self.full and (count := min(wanted, len(outcomes))) > 0:
            self._compared += count
            self.comparisons.add(params[:count], cases[:count])
            for other, cheaper in enumerate(self.levels[:-1]):
                self._compare(other, cheaper.model.recent.runs)
        values = result_values(outcomes, level.model.goal, params, cases)
        self._compare(index, Runs(outcomes.ids, params, cases, values, ~succeeded, outcomes.hosts))

    def costs(self) -> Floats:
        """Of a job at each level, as a share of a full one. Untimed levels follow the others."""
        logs = np.log(_COST_STEP) * np.arange(len(self.levels))
        if len(timed := np.flatnonzero(self._seconds > 0)):
            gaps = np.log(self._seconds[timed] / self._timed[timed]) - logs[timed]
            logs += np.interp(np.arange(len(logs)), timed, gaps)
        return np.asarray(np.exp(logs - logs[-1]))

    def statuses(self) -> list[str]:
        """Whether each level is in use, or why not."""
        costs, is_timed = self.costs(), self._timed >= _FEWEST_TIMED
        statuses, above = [USED], len(self.levels) - 1
        for index, agreement in reversed([*enumerate(self._cheap_agreements())]):
            dearest = _DEAREST if self.levels[above] is self.full else _DEAREST_OF_NEXT
            if self.levels[index].is_illegal:
                status = ILLEGAL
            elif is_timed[[index, above]].all() and costs[index] > dearest * costs[above]:
                status = TOO_DEAR
            elif agreement is not None and agreement <= _USELESS:
                status = MISLEADS
            else:
                status, above = USED, index
            statuses.insert(0, status)
        return statuses

    def shares(self) -> Floats:
        """Of the jobs. The cheap levels divide their CPU by how far each can be believed."""
        known = [_USEFUL if tau is None else tau for tau in self._cheap_agreements()]
        beliefs = np.interp(known, [_USELESS, _USEFUL], [0, 1])
        beliefs *= np.equal(self.statuses(), USED)[:-1]
        beliefs *= [not level.is_used_up for level in self.levels[:-1]]
        jobs = np.zeros(len(beliefs))
        if beliefs.any():
            parts = beliefs * 0.5 ** np.cumsum(beliefs > 0)
            age = 1 - 1 / (1 + (self.full.results / _YOUTH) ** 2)
            cpu = np.interp(age, [0, 1], _CHEAP_SHARES)
            jobs = parts / parts.sum() * cpu / (1 - cpu) / self.costs()[:-1]
            jobs = np.minimum(jobs * max(_FEWEST_PER_FULL / jobs.sum(), 1), _MOST_PER_FULL)
        weights = np.append(jobs * beliefs.max(initial=0), 1)
        return np.asarray(weights / weights.sum())

    def deal(self, count: int) -> None:
        """Has the levels owe `count` jobs in all. The first go to the cheapest alone."""
        self.owed = np.diff(np.minimum(np.cumsum(self.owed), count), prepend=0)
        if not (count := count - int(self.owed.sum())):
            return
        shares = self.shares()
        lowest = int(np.flatnonzero(shares)[0])
        opening = 2 * len(self._spec.space) - self.levels[lowest].jobs - int(self.owed[lowest])
        self.owed[lowest] += (first := min(max(opening, 0), count))
        if count := count - first:
            self._credits = np.where(shares > 0, self._credits + count * shares, 0)
            dealt = _apportioned(np.where(shares > 0, self._credits.clip(1e-9), 0), count)
            self.owed += dealt
            self._credits -= dealt

    def charge_full(self, jobs: int) -> None:
        """Counts jobs that were made outside `deal` against the full level's share."""
        self._credits[-1] -= jobs

    def summaries(self) -> list[LevelSummary]:
        sign, found = self.full.model.goal.sign, []
        agreements = *self._cheap_agreements(), None
        for index, (level, status) in enumerate(zip(self.levels, self.statuses(), strict=True)):
            pairs = sign * np.column_stack([each[:, 0] for each in self.comparisons.pairs(index)])
            pairs = pairs[np.isfinite(pairs).all(axis=1) & (level is not self.full)]
            timed = int(self._timed[index])
            seconds = float(self._seconds[index]) / timed if timed else None
            figures = level.results, seconds, agreements[index]
            found.append(LevelSummary(level.setting, *figures, status, pairs.tolist()))
        return found

    def _cheap_agreements(self) -> list[float | None]:
        if self._agreements is None:
            self._agreements = [*map(self.comparisons.agreement, range(len(self.levels) - 1))]
        return self._agreements

    def _compare(self, index: int, runs: Runs) -> None:
        rows, places = self.comparisons.find(runs.params, runs.cases)
        if len(rows):
            goal, runs = self.levels[index].model.goal, runs[places]
            self.comparisons.losses[rows, index] = goal.each_of_results(runs.params, runs.values)
            self._agreements = None


def _apportioned(wants: Floats, count: int) -> Ints:
    """Whole numbers that add up to `count`, by largest remainders."""
    exact = wants * count / wants.sum()
    whole: Ints = exact.astype(np.int64)
    whole[np.argsort(np.where(wants > 0, whole - exact, np.inf))[: count - whole.sum()]] += 1
    return whole
