"""Several goals: the front of settings that no other beats on all of them."""

import math

import numpy as np

from generator.batches import Jobs, Outcomes, Settings
from generator.model.best import Best, NoBestError, point_of_front
from generator.model.front.choosing import overview
from generator.model.front.front import FEWEST_RUNS, MOST_RUNS, Front
from generator.model.model import Results
from generator.model.runs import digest
from generator.objectives.base import OnePolicy
from generator.policies.auto import Auto
from generator.policies.confirming import SMALL_GRID
from generator.policies.front import FrontSearch
from specs.arrays import Bools, Floats, Ints
from specs.cases import spread_order
from specs.space import Value
from specs.spec import NO_CASE

# Shares of the jobs that repeat a setting: to find out whether there is noise, and under it.
_PROBING_SHARE, _PROBES_PER_ROOT, _NOISY_SHARE, _LAST_SHARE = 0.1, 0.25, 0.25, 0.06
_NEGLIGIBLE = 0.002  # as a standard error, on the front's scale
_MEMBERS_FIRST = 6  # a member with this many times the runs of a hopeful is as due
_AT_ONCE = 4  # runs of one setting
# A result from a proven host is believed if it is less than this far ahead of the front.
_SMALL_LEAD, _LUCK = 0.002, 3


class Pareto(OnePolicy):
    """Progress is a gain in hypervolume, and the answer is the knee.

    A result's loss, as trust sees it, is how far it lies behind the front.
    """

    saved = ("_front", "policy", "_spent", "_out_ids")
    resized = ("_out_ids",)

    def forget(self) -> None:
        self._front = front = Front(self.model)
        is_auto = self._new_policy is Auto
        self._start(FrontSearch(self.model, front) if is_auto else self._new_policy(self.model))
        self._spent, self._out_ids = 0, np.empty(0, np.int64)

    def confirm(self, most: int, max_flops: float, left: float, goal: float | None) -> Jobs | None:
        front = self._front
        if not len(front.hopefuls) or (count := min(self._repeats_due(most, left), most)) < 1:
            return None
        rows = np.union1d(front.members, front.hopefuls)
        if max_flops < math.inf:
            rows = rows[self.model.lengths(front.known.params[rows])[0] <= max_flops]
        if not (settings := self._repeats(rows, count)):
            return None
        self.adopt_confirmations(jobs := self.assign(settings))
        return jobs

    def adopt_confirmations(self, jobs: Jobs) -> None:
        self._spent += len(jobs)
        self._out_ids = np.concatenate([self.confirming, jobs.ids])

    @property
    def confirming(self) -> Ints:
        return self._out_ids[self.model.jobs.is_open(self._out_ids)]

    def learn(self, outcomes: Outcomes, ignored: Bools) -> Floats:
        self._front.make_room(len(outcomes))
        return super().learn(outcomes, ignored)

    def follow_forecasts(self) -> None:
        if self.model.forecasts.poll():
            self._front.rescore()

    def appraise_values(self, params: Floats, cases: Ints, values: Floats) -> tuple[Floats, Bools]:
        model, front = self.model, self._front
        own, wild = super().appraise_values(params, cases, values)
        values = model.evidence.for_average_case(values, cases)
        losses = model.goal.each_of_results(params, values)
        if len(front.members):
            # Under noise, half of the results near the front are ahead of it.
            points = front.known[front.members]
            losses += _LUCK * np.median(points.doubts * np.sqrt(points.counts[:, None]), axis=0)
            behind = _SMALL_LEAD - front.leads(losses)
        else:
            behind = np.full(len(params), -1.0)
        return np.where(own < self.model.goal.hopeless, behind, own), wild

    def to_beat(self, coming: Floats | None = None) -> float:
        return 0.0

    @property
    def bar(self) -> float:
        return math.inf if self._front.is_estimated else _SMALL_LEAD

    @property
    def revises_losses(self) -> bool:
        return True

    def is_reported(self, params: Floats) -> Bools:
        return np.isin(digest(params), digest(self._front.known.params[self._front.members]))

    def top(self, most: int) -> list[Best]:
        return overview(self.front(), self.spec, most)

    def front(self) -> list[Best]:
        front = self._front.current()
        if not (found := front.stated()):
            raise NoBestError(
                "no settings tried so far keep the constraints"
                if front.known.is_valued.any()
                else "no result so far gives every goal a value"
            )
        found = found[np.lexsort(found.losses.T[::-1])]
        is_known = bool(front.is_estimated or not front.lacking)
        return [point_of_front(self.model, found, row, is_known) for row in range(len(found))]

    @property
    def idle(self) -> int:
        return self._front.idle

    def pressed_bounds(self) -> dict[str, Value]:
        front = self._front
        points = self.spec.space.to_unit(front.known.params[front.members])
        return self.model.ranges.pressed_ends(points) if len(points) else {}

    def promising(self) -> Floats:
        front = self._front
        if not len(front.members):
            return front.known.params[front.hopefuls]
        return front.known.params[front.members[np.argsort(-front.gaps, kind="stable")]]

    @property
    def _repeats_made(self) -> int:
        return self._spent

    def _teach(self, results: Results, failed: Bools, own_losses: Floats) -> None:
        self.policy.learn(results)
        self._front.learn(results.as_runs(failed))

    def _repeats_due(self, most: int, left: float) -> int:
        front, made = self._front, self.model.jobs.next_id
        if front.is_estimated:
            if left <= _LAST_SHARE * made:
                return most  # a new setting could no longer have the runs that it takes to count
            return min(int(_NOISY_SHARE * made) - self._spent, (most + 1) // 2)
        lacking = front.lacking - len(self.confirming)
        if self.used_up:
            return lacking
        if self.spec.space.size <= SMALL_GRID:
            return 0
        wanted = max(self._spent + lacking, _PROBES_PER_ROOT * math.sqrt(made))
        return int(min(wanted, _PROBING_SHARE * made)) - self._spent

    def _repeats(self, rows: Ints, count: int) -> Settings:
        """Of the settings that have had the fewest runs, and could use more."""
        front, found = self._front, self._front.known[rows]
        out_params, out_cases = self.model.jobs.settings(self.confirming)
        marks, out_marks = digest(found.params), digest(out_params)
        in_order = np.sort(out_marks)
        out = np.searchsorted(in_order, marks, "right") - np.searchsorted(in_order, marks)
        turns = (found.runs + out)[:, None] + np.arange(_AT_ONCE if front.is_estimated else 1)
        is_wanted = out[:, None] + np.arange(turns.shape[1]) < MOST_RUNS // 2
        if front.is_estimated:
            is_unsure = (found.doubts > _NEGLIGIBLE * front.scale.spans).any(axis=1)
            is_unsure |= (found.unsolved > 0) | (found.violations > 0)
            is_wanted &= is_unsure[:, None] | (turns < FEWEST_RUNS)
        haste = np.where(np.isin(rows, front.members), _MEMBERS_FIRST, 1)[:, None]
        keys = np.where(is_wanted, (turns + (marks % 97)[:, None] / 97) / haste, np.inf).ravel()
        picked = np.argsort(keys, kind="stable")[: min(count, is_wanted.sum())] // turns.shape[1]
        if not self.spec.cases or not len(picked):
            return Settings.of(found.params[picked], np.full(len(picked), NO_CASE))
        runs, kept_marks = front.runs, digest(front.runs.params)
        order, settings = self._cases_by_risk(), []
        for row, times in zip(*np.unique(picked, return_counts=True), strict=True):
            own = (kept_marks == marks[row]) & (~runs.failed | (found.unsolved[row] == 0))
            sent = np.concatenate([runs.cases[own], out_cases[out_marks == marks[row]]])
            tries = np.bincount(sent[sent >= 0], minlength=len(order))[order]
            cases = np.resize(order[np.argsort(tries, kind="stable")], times)
            settings.append(Settings.on_cases(found.params[[row]], cases))
        every = Settings.join(settings)
        return every[self.model.goal.illegality(every.params, every.cases) == 0]

    def _cases_by_risk(self) -> Ints:
        """Those on which some settings fail and others do not come first."""
        runs, count = self.model.recent.runs, len(self.spec.cases or ())
        runs, order = runs[runs.cases >= 0], spread_order(count)
        failures = np.bincount(runs.cases, runs.failed, count)
        risks = failures * (failures < np.bincount(runs.cases, minlength=count))
        return order[np.argsort(-risks[order], kind="stable")]
