"""The settings that have been run again on purpose, and the incumbent among them."""

import math
from functools import cached_property

import numpy as np

from generator.batches import NO_HOST, Jobs
from generator.model.goal import INFEASIBLE
from generator.model.measurement import Z_95, Measurement
from generator.model.model import Model, Results
from generator.model.runs import KeptRuns, Repeats, Runs, digest, first_of_each
from generator.stateful import Stateful
from specs.arrays import Bools, Floats, Ints
from specs.cases import spread_order
from specs.spec import NO_CASE

_MOST_LEADING = 100
_MOST_SETTINGS, _MOST_RUNS = 32, 1024
_FEWEST_RUNS, _RUNS_PER_ROOT, _FEWEST_CASES = 6, 0.65, 30
_READY_SHARE, _FEW_HOSTS = 0.6, 8
_TRIES, _RETRIES_AT_ONCE = 3, 2  # of a case that fails
# In 95% margins. A challenger rests on more of the search than the incumbent did, so it is the
# better bet unless its runs show clearly that it is not. That also leaves luck no say.
_CLEARLY = 1.25


class Race(Stateful):
    """Holds the repeated runs of each challenger, and picks the incumbent from them.

    Runs are kept as they come and judged only on request, so a replay reaches the same verdict. A
    run is *fresh* if it was made after its setting had been picked. Only those are measured.
    """

    saved = (
        *("_leading", "_leading_losses", "_kept", "spent", "news"),
        *("_settings", "_first_ids", "_last_ids", "_made", "_out_ids"),
    )
    resized = ("_leading_losses", "_settings", "_first_ids", "_last_ids", "_made", "_out_ids")

    def __init__(self, model: Model, default: Floats) -> None:
        """`default` has one row, or none."""
        self._model, self._goal, self._spec = model, model.goal, model.spec
        shape = len(model.spec.space), len(model.goal.columns)
        self._leading, self._leading_losses = KeptRuns(*shape), np.empty(0)
        self._kept = KeptRuns(*shape)  # the fresh runs, and the results that they repeat
        self.default = default
        self.spent = 0  # jobs
        self.news = 0  # rises when one of its runs comes back
        # For each setting: the ids of the first and last jobs made to confirm it, and their number.
        self._settings = default.copy()
        self._first_ids, self._last_ids, self._made = np.zeros((3, len(default)), np.int64)
        self._out_ids = np.empty(0, np.int64)

    def adopt(self, jobs: Jobs) -> None:
        """Takes on jobs that the search has spared to confirm their settings, in order of id."""
        self.spent += len(jobs)
        self.enter(jobs)

    def enter(self, jobs: Jobs) -> None:
        """Counts the runs of these jobs as fresh, since their settings were picked before."""
        self._out_ids = np.concatenate([self.out, jobs.ids])
        for params in jobs.params[np.unique(digest(jobs.params), return_index=True)[1]]:
            ids = jobs.ids[(jobs.params == params).all(axis=1)]
            if (row := self._rows(params[None])[0]) < 0:
                self._settings = np.vstack([self._settings, params])
                self._first_ids = np.append(self._first_ids, ids[0])
                self._last_ids, self._made = np.append(self._last_ids, 0), np.append(self._made, 0)
            self._last_ids[row] = ids[-1]
            self._made[row] += len(ids)

    def learn(self, results: Results, failed: Bools, losses: Floats) -> Bools:
        """Takes each result's loss on its own case. Says which were made to confirm a setting."""
        runs = results.as_runs(failed)
        self._lead(runs, losses)
        rows = self._rows(runs.params)
        confirming = np.zeros(len(runs), dtype=bool)
        if len(known := np.flatnonzero(rows >= 0)):
            confirming[known] = np.isin(runs.ids[known], self._out_ids)
            self._keep(runs[known])
        return confirming

    @property
    def out(self) -> Ints:
        """Its jobs that have no outcome yet."""
        return self._out_ids[self._model.jobs.is_open(self._out_ids)]

    @property
    def leading(self) -> Runs:
        """The best single results as they came, the best first."""
        return self._leading.runs

    @property
    def latest_challenger(self) -> Floats | None:
        rows = [row for row in self._in_order() if self._made[row] > 1]
        return self._settings[rows[-1]] if rows else None

    @property
    def last_id(self) -> int:
        return int(self._last_ids.max(initial=0))

    def has(self, params: Floats) -> Bools:
        """Which of these settings have been sent out again."""
        return np.asarray(np.append(self._made, 0)[self._rows(params)] > 0)

    def repeats(self) -> Repeats:
        runs = Runs.join([self._kept.runs, self._model.recent.runs]).latest_of_each()
        if self._goal.is_timed and runs.hosts.max(initial=NO_HOST) > NO_HOST:
            # That one host took equally long twice does not show that all hosts would.
            alike = digest(np.column_stack([runs.params, runs.cases, runs.hosts, runs.values]))
            runs = runs[first_of_each(alike)]
        return Repeats.among(runs)

    def is_needed(self, repeats: Repeats) -> bool:
        """Whether one result cannot tell a setting's goal, and several of that setting can."""
        goal = self._goal
        if goal.needs_cells:
            # The spread of an exact metric is that of nearby settings, which repeats do not show.
            return bool(repeats.noisy[goal.spread_columns].all())
        return bool(self._spec.cases or repeats.noisy[goal.scored_columns].any())

    def runs_for(self, jobs_made: float) -> int:
        """How many runs a challenger gets. Each case gets as many, if they are few."""
        runs = max(round(_RUNS_PER_ROOT * math.sqrt(jobs_made)), _FEWEST_RUNS)
        runs, cases = max(runs, min(len(self._cases), _FEWEST_CASES)), len(self._cases)
        whole = cases * round(runs / cases) if 4 * runs >= 3 * cases else runs
        return min(whole, _MOST_RUNS // 2)

    def missing(self, params: Floats, wanted: int | None = None, *, anew: bool = False) -> Ints:
        """The cases that a setting has still to be sent out on, for `wanted` runs in all."""
        planned = self._plan(params, wanted or self._wanted(params))
        if anew:
            return planned
        out_params, out_cases = self._model.jobs.settings(self.out)
        runs, out = self.fresh(params), out_cases[(out_params == params).all(axis=1)]
        unsolved, tries = self._unsolved(runs)
        if self._has_lost(runs):
            return planned[:0]
        cases, counts = np.unique(planned, return_counts=True)
        sent = np.sort(np.concatenate([runs.cases, out]))
        counts -= np.searchsorted(sent, cases, side="right") - np.searchsorted(sent, cases)
        again = np.setdiff1d(unsolved[tries < _TRIES][:_RETRIES_AT_ONCE], out)
        return np.concatenate([again, cases.repeat(counts.clip(0))])

    def fresh(self, params: Floats) -> Runs:
        runs = self._kept.runs.at(params)
        return runs[runs.ids >= self._first_ids[self._rows(params[None])[0]]] if len(runs) else runs

    def runs_at(self, params: Floats) -> Runs:
        """All that it knows of, fresh or not."""
        sources = self._kept.runs, self.leading, self._model.recent.runs
        return Runs.join([runs.at(params) for runs in sources]).latest_of_each()

    def measure(self, runs: Runs, repeats: Repeats) -> Measurement:
        """The runs must all be of one setting."""
        if self._goal.is_timed and len(np.unique(self._model.recent.runs.hosts)) > _FEW_HOSTS:
            # Jobs in a row mostly go to one host, and those tell no more of the fleet than one.
            pairs = np.column_stack([runs.hosts, runs.cases, runs.failed])
            runs = runs[first_of_each(pairs)]
        hardness = self._model.evidence.hardness.of(runs.cases)
        case_count = len(self._legal(runs.params[0], self._cases))
        return Measurement(self._goal, runs, hardness, repeats, case_count)

    def standings(self, repeats: Repeats) -> tuple[list[Measurement], Measurement | None]:
        """The settings that have had their runs, the incumbent first, and the default's runs."""
        rows = [row for row in self._in_order() if len(self.fresh(self._settings[row]))]
        measured = {row: self.measure(self.fresh(self._settings[row]), repeats) for row in rows}
        valued = [each for each in measured.values() if each.count]
        unit = self._spec.space.to_unit(np.vstack([self.default[:0], *(m.params for m in valued)]))
        for each, point in zip(valued, unit, strict=True):
            order = np.argsort(np.square(unit - point).sum(axis=1), kind="stable")
            each.neighbours = [valued[index] for index in order if valued[index] is not each]
        ready = [each for row, each in measured.items() if self._is_ready(row, each, repeats)]
        incumbent = ready[0] if ready else None
        default = measured.get(0) if len(self.default) else None
        for challenger in ready[1:]:
            assert incumbent
            # Nobody wants to give up what they run today for a setting that measured worse.
            is_beaten = ready[0] is default and _holds_off(ready[0], challenger, margins=0)
            if not is_beaten and not _holds_off(incumbent, challenger):
                incumbent = challenger
        ready.sort(key=lambda m: (m is not incumbent, len(m.unsolved), m.violation, m.loss))
        return ready, default

    def is_solvable(self, cases: Ints) -> Bools:
        """Whether some setting has lately succeeded on each."""
        recent = self._model.recent.runs
        return np.isin(cases, recent.cases[~recent.failed])

    @cached_property
    def _cases(self) -> Ints:
        return spread_order(len(self._spec.cases)) if self._spec.cases else np.array([NO_CASE])

    def _rows(self, params: Floats) -> Ints:
        """Each one's place among the settings, or -1."""
        rows = np.full(len(params), -1)
        # This is several times faster than `nonzero` in two dimensions.
        pairs = np.flatnonzero(self._settings[:, :1] == params[:, 0].copy())
        settings, places = np.divmod(pairs, max(len(params), 1))
        same = (params[places] == self._settings[settings]).all(axis=1)
        rows[places[same]] = settings[same]
        return rows

    def _in_order(self) -> list[int]:
        """The default, and then the others by when they were last picked."""
        first = len(self.default)
        return [*range(first), *(first + np.argsort(self._last_ids[first:])).tolist()]

    def _wanted(self, params: Floats) -> int:
        row = self._rows(params[None])[0]
        return self.runs_for(int(self._first_ids[row]))

    def _plan(self, params: Floats, wanted: int) -> Ints:
        return self._legal(params, np.resize(self._cases, wanted))

    def _legal(self, params: Floats, cases: Ints) -> Ints:
        if not self._goal.rules:
            return cases
        illegality = self._goal.illegality(np.tile(params, (len(cases), 1)), cases)
        return cases[np.flatnonzero(illegality == 0)]

    def _unsolved(self, runs: Runs) -> tuple[Ints, Ints]:
        """The cases on which every run failed without a penalty, and how many runs each had."""
        solved = runs.cases[~runs.failed | self._spec.is_penalized]
        return np.unique(runs.cases[~np.isin(runs.cases, solved)], return_counts=True)

    def _has_lost(self, runs: Runs) -> bool:
        """Whether it keeps failing on a case that other settings solve."""
        unsolved, tries = self._unsolved(runs)
        return bool((tries >= _TRIES).any() and self.is_solvable(unsolved[tries >= _TRIES]).any())

    def _is_ready(self, row: int, measured: Measurement, repeats: Repeats) -> bool:
        runs = self.fresh(params := self._settings[row])
        if not measured.count or not self._spec.space.contains(params[None])[0]:
            return False
        planned = self._plan(params, self._wanted(params))
        if not len(planned) or not np.isin(planned, runs.cases).all() or measured.loss == np.inf:
            return False
        unsolved, tries = self._unsolved(runs)
        may_succeed = (tries < _TRIES).any() and self.is_solvable(unsolved[tries < _TRIES]).any()
        if may_succeed and not self._has_lost(runs):
            return False
        is_exact = repeats.exact[self._goal.scored_columns].all()
        return bool(is_exact or len(runs) >= _READY_SHARE * len(planned))

    def _lead(self, runs: Runs, losses: Floats) -> None:
        known = self._leading_losses
        better = losses < (known[-1] if len(known) == _MOST_LEADING else INFEASIBLE)
        if better.any():
            losses = np.concatenate([known, losses[better]])
            order = np.argsort(losses, kind="stable")[:_MOST_LEADING]
            self._leading.runs = Runs.join([self.leading, runs[better]])[order]
            self._leading_losses = losses[order]

    def _keep(self, new: Runs) -> None:
        """With the earlier results at the same settings, which show whether repeats agree."""
        self.news += 1
        earlier = Runs.join([self.leading, self._model.recent.runs])
        runs = Runs.join([earlier[self._rows(earlier.params) >= 0], self._kept.runs, new])
        runs = runs.latest_of_each()
        rows = self._rows(runs.params)
        kept = np.ones(len(runs), dtype=bool)
        for row in np.flatnonzero(np.bincount(rows) > _MOST_RUNS):
            own = np.flatnonzero(rows == row)
            kept[own[self._by_worth(runs.cases[own])[_MOST_RUNS:]]] = False
        self._kept.runs = runs[kept]
        if len(self._settings) > _MOST_SETTINGS:
            self._drop_oldest()

    def _by_worth(self, cases: Ints) -> Ints:
        """An order of runs: each case's latest, as a challenger meets the cases, and so on back."""
        by_case = np.argsort(cases, kind="stable")
        later_runs = np.empty_like(by_case)
        later_runs[by_case] = np.searchsorted(cases[by_case], cases[by_case], side="right")
        later_runs[by_case] -= np.arange(len(cases))
        return np.lexsort((np.argsort(self._cases)[cases], later_runs))

    def _drop_oldest(self) -> None:
        repeats, kept = self.repeats(), np.zeros(len(self._settings), dtype=bool)
        kept[self._in_order()[2 - _MOST_SETTINGS :]] = kept[: len(self.default)] = True
        if self.is_needed(repeats) and (ready := self.standings(repeats)[0]):
            kept[self._rows(ready[0].params)] = True
        self._kept.runs = self._kept.runs[kept[self._rows(self._kept.params)]]
        self._settings, self._first_ids = self._settings[kept], self._first_ids[kept]
        self._last_ids, self._made = self._last_ids[kept], self._made[kept]


def _holds_off(incumbent: Measurement, challenger: Measurement, margins: float = _CLEARLY) -> bool:
    """Whether the incumbent stays: by failures, then constraints, then the goal on shared cases."""
    lost = np.isin(challenger.unsolved, incumbent.cases).sum()
    won = np.isin(incumbent.unsolved, challenger.cases).sum()
    if lost != won:
        return bool(lost > won)
    counts = np.array([len(each.runs) for each in (incumbent, challenger)])
    failures = np.array([each.left_out for each in (incumbent, challenger)])
    (ours, theirs), rate = failures / counts, failures.sum() / counts.sum()
    if abs(ours - theirs) > _CLEARLY * Z_95 * np.sqrt(rate * (1 - rate) * (1 / counts).sum()):
        return bool(ours < theirs)
    if incumbent.violation or challenger.violation:
        return incumbent.violation < challenger.violation
    if margins and incumbent.may_break:
        return False  # the search may have drawn back because it has learned where the edge is
    lead, margin = incumbent.lead_over(challenger) or (0, 0)
    return lead > (margins and margins * margin)
