"""What the results say: the tree over their values, the best of them, and the first few."""

import numpy as np

from generator.model.goal import Goal
from generator.model.levels import CaseHardness, Hardness
from generator.stateful import Stateful
from kotree import KOTree, Summary
from specs.arrays import Bools, Floats, Ints

_MOST_LEADING, _RESULTS_PER_LEADING = 100, 50
# They are learned again at each growth by this much, and less often once they are many.
_GROWTH, _MANY, _LATER_GROWTH = 1.25, 1000, 2.6
# A cell with fewer results than this borrows from its ancestors.
ENOUGH = 5
FAILED = -1
_RESULTS_FOR_A_SPREAD = 30
_EARLY_RESULTS, _BACKFITS = 4096, 3
_RESULTS_TO_TELL_WILD, _WILD_DEVIATIONS, _WILD_SPANS = 20, 6, 20


class Record(Stateful):
    """The best single result so far."""

    saved = ("params", "values", "loss", "age", "_leading")
    resized = ("_leading",)

    def __init__(self, parameters: int, columns: int) -> None:
        self.params, self.loss = np.zeros(parameters), np.inf
        self.values = np.zeros(columns)  # for the average case
        self.age = 0  # results since it was set
        self._leading = np.empty(0)  # the least losses, in order

    def bar(self, results: int) -> float:
        """A loss below this would be among the leading few of so many results."""
        leading = self._leading[: 1 + results // _RESULTS_PER_LEADING]
        return max(float(leading[-1]), self.loss) if len(leading) else self.loss

    def rescore(self, loss: float) -> None:
        self.loss, self._leading = loss, np.empty(0)

    def learn(self, params: Floats, values: Floats, losses: Floats) -> None:
        self.age += len(losses)
        bar = self._leading[-1] if len(self._leading) == _MOST_LEADING else np.inf
        self._leading = np.sort(np.concatenate([self._leading, losses[losses < bar]]))[
            :_MOST_LEADING
        ]
        if len(losses) and losses[row := int(losses.argmin())] < self.loss:
            self.params, self.values = params[row].copy(), values[row].copy()
            self.loss, self.age = float(losses[row]), len(losses) - 1 - row


class EarlyResults(Stateful):
    """A study's first results, kept so that they can be learned again with hindsight."""

    saved = ("points", "cases", "values", "_at_last_fit")
    resized = ("points", "cases", "values")

    def __init__(self, dimensions: int, columns: int, capacity: int) -> None:
        self._capacity = capacity
        self.points = np.empty((0, dimensions))
        self.cases = np.empty(0, np.int64)
        self.values = np.empty((0, columns))
        self._at_last_fit = 0

    def keep(self, points: Floats, cases: Ints, values: Floats) -> int:
        """Keeps the leading rows that there is room for.

        Returns their number if it is time to learn everything kept again, and otherwise 0.
        """
        room = self._capacity - len(self.cases)
        if not room or not len(cases):
            return 0
        self.points = np.concatenate([self.points, points[:room]])
        self.cases = np.concatenate([self.cases, cases[:room]])
        self.values = np.concatenate([self.values, values[:room]])
        growth = _GROWTH if self._at_last_fit < _MANY else _LATER_GROWTH
        if len(self.cases) < min(growth * self._at_last_fit, self._capacity):
            return 0
        self._at_last_fit = len(self.cases)
        return min(room, len(cases))


class Evidence(Stateful):
    """The tree of all results, the best of them, and each case's hardness.

    The tree's columns are the goal's, and last `FAILED`: 1 for a failure and 0 for a success. A
    success that replaces a failure counts -1 there, which takes the failure back.
    """

    saved = ("tree", "record", "count", "failures", "successes", "hardness", "_early")

    def __init__(self, goal: Goal, max_bytes: int) -> None:
        self._goal, self._spec, self._max_bytes = goal, goal.spec, max_bytes
        self._columns = len(goal.columns) + 1
        self.hardness = CaseHardness(len(self._spec.cases or ()), self._columns)
        self.may_multiply = True
        self._early = EarlyResults(len(self._spec.space), self._columns, _EARLY_RESULTS)
        self._forget()
        self.count = self.failures = self.successes = 0

    def learn(self, params: Floats, cases: Ints, values: Floats) -> Floats:
        """Returns each row's loss."""
        self.count += len(values)
        self.failures += int(values[:, FAILED].sum())
        if not self._spec.cases:
            return self._insert(params, cases, values, Hardness.none(values))
        relearned = self._early.keep(params, cases, values)
        early_losses = self._relearn()[-relearned:] if relearned else np.empty(0)
        params, cases, values = params[relearned:], cases[relearned:], values[relearned:]
        expected = self._expected(params)
        losses = self._insert(params, cases, values, self.hardness.of(cases))
        self.hardness.add(cases, _without_failures(values), *expected)
        return np.concatenate([early_losses, losses])

    def at(self, params: Floats) -> Summary:
        """From the deepest cell with enough results, for the average case."""
        return self.tree.predict(self._spec.space.to_unit(params), evidence=ENOUGH)

    def for_spreads(self, unit: Floats) -> Summary:
        """The goal's columns, from the deepest cell with enough results to show a spread."""
        cells = self.tree.predict(unit, evidence=_RESULTS_FOR_A_SPREAD)
        return Summary(*(field[:, :FAILED] for field in cells))

    def appraise(self, params: Floats, cases: Ints, values: Floats) -> tuple[Floats, Bools]:
        """The loss that each row of the goal's columns would have, and whether it is wild.

        That is beyond all that its cell has seen, and far from the mean. Before there are cells to
        go by, it is far from the rest of these rows.
        """
        space, average = self._spec.space, self.hardness.of(cases).remove(values)
        losses = self._goal.of_results(params, cases, values, average)
        losses[~space.contains(params)] = np.inf
        values = average
        if self.count < _RESULTS_TO_TELL_WILD <= len(values):
            low, high = np.quantile(np.nan_to_num(values), [0.1, 0.9], axis=0)
            reach = _WILD_SPANS * (high - low)
            return losses, np.any((values < low - reach) | (values > high + reach), axis=1)
        cells = self.tree.locate(
            space.to_unit(params), evidence=_RESULTS_TO_TELL_WILD, column=self._goal.main_column
        )
        n, mean, variance, low, high = (field[:, :FAILED] for field in self.tree.summary(cells))
        far = np.abs(values - mean) > _WILD_DEVIATIONS * np.sqrt(variance)
        wild = far & ((values < low) | (values > high)) & (n >= _RESULTS_TO_TELL_WILD)
        return losses, np.any(wild, axis=1)

    def rescore(self) -> None:
        """After a forecast has moved. The cells keep their best points."""
        record = self.record
        if record.loss < np.inf:
            record.rescore(
                float(self._goal.of_average(record.params[None], record.values[None])[0])
            )

    def for_cases(self, params: Floats, cases: Ints) -> Summary:
        (n, mean, variance, *ends), hardness = self.at(params), self.hardness.of(cases)
        variance = variance * hardness.scale**2
        return Summary(n, hardness.restore(mean), variance, *map(hardness.restore, ends))

    def for_average_case(self, values: Floats, cases: Ints) -> Floats:
        """The goal's columns, with each case's hardness taken out."""
        return self.hardness.of_learned(cases).remove(values) if self._spec.cases else values

    def failure_rate(self, unit: Floats) -> Floats:
        if not self.failures:
            return np.zeros(len(unit))
        cells = self.tree.locate(unit, column=self._columns - 1)
        return self.tree.summary(cells, evidence=ENOUGH).mean[:, FAILED].clip(0, 1)

    def _forget(self) -> None:
        space = self._spec.space
        self.record = Record(len(space), len(self._goal.columns))
        self.tree = KOTree(
            len(space),
            self._columns,
            height=self._spec.height,
            resolution=space.resolution,
            max_bytes=self._max_bytes,
        )

    def _insert(self, params: Floats, cases: Ints, values: Floats, hardness: Hardness) -> Floats:
        space, average = self._spec.space, hardness.remove(values)
        losses = self._goal.of_results(params, cases, values, average)
        losses[(values[:, FAILED] > 0) | ~space.contains(params)] = np.inf
        if len(space.full):
            losses[~space.is_full(params)] = np.inf
        self.tree.learn(space.to_unit(params), average, losses)
        self.record.learn(params, average[:, :FAILED], losses)
        return losses

    def _expected(self, params: Floats) -> tuple[Floats, Floats]:
        """The average case's values there, and their variance."""
        summary = self.at(params)
        # Without a floor, a cell whose few results happen to agree would outweigh all others.
        return summary.mean, summary.variance + 1e-3 * self.tree.summary([self.tree.root]).variance

    def _relearn(self) -> Floats:
        """Early results went in before their cases' hardness was known. Fits both in turn."""
        params, cases, values = self._early.points, self._early.cases, self._early.values
        measured = _without_failures(values)
        if self.may_multiply:
            self.hardness.choose_form(cases, measured)
        expected = self.hardness.first_guess(values)
        for _ in range(_BACKFITS):
            hardness = self.hardness.refit(cases, measured, *expected)
            self._forget()
            losses = self._insert(params, cases, values, hardness)
            expected = self._expected(params)
        self.hardness.refit(cases, measured, *expected)
        return losses


def _without_failures(values: Floats) -> Floats:
    """Blanks the `FAILED` column, since a failure counts the same on every case."""
    return np.column_stack([values[:, :FAILED], np.full(len(values), np.nan)])
