"""The goal and the constraints, turned into one loss: lower is better, whatever the spec says."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from generator.model.rules import job_rules
from kotree import Summary
from specs import Spec
from specs.arrays import Bools, Floats, Ints
from specs.conditions import Condition, edges
from specs.expression import Expression, Lookup, Reference
from specs.spec import MEASURED, NO_CASE

# Losses from here up break a constraint. They still rank by how badly.
INFEASIBLE = 1e150
NO_MARGIN = 1e100  # the margin of a comparison that has no value
_LEAST_FLOAT = np.finfo(np.float64).smallest_subnormal
_SPREADS = ("var", "std")


def with_log_of_zero(operation: np.ufunc, *arguments: Floats) -> Floats:
    """Takes log(0) as that of the least float, so that a perfect result is not passed over."""
    if operation in (np.log, np.log10):
        arguments = (np.where(arguments[0] == 0, _LEAST_FLOAT, arguments[0]),)
    result: Floats = operation(*arguments)
    return result


def uses_spread(formula: Expression | Condition) -> bool:
    return any(reference.statistic in _SPREADS for reference in formula.references)


class Goal:
    """Scores results and cells by the spec's goals and constraints.

    `columns` names the tree's metrics: those declared, the measured ones in use, then the formulas
    in `mean()`. With several goals, a method that gives one loss gives the first goal's.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        formulas = (*spec.result_formulas, *spec.derived.values())
        used = {r.name for formula in formulas for r in formula.references}
        measured = [name for name in MEASURED if name in used and name not in spec.metric_names]
        self.columns = tuple(dict.fromkeys([*spec.metric_names, *measured, *spec.derived]))
        self.sign = -1.0 if spec.maximize else 1.0
        self.signs = np.array(spec.goal_signs)
        self._cell_constraints = [
            c for c in spec.constraints if spec.uses_metrics(c) or spec.uses_forecasts(c)
        ]
        self._edges = [edge for constraint in spec.constraints for edge in edges(constraint)]
        self.rules = job_rules(spec)
        # From here up, a cell's best result rules it out. One that broke a constraint on a
        # forecast may keep it by now.
        self.hopeless = np.inf if any(map(spec.uses_forecasts, spec.constraints)) else INFEASIBLE
        self.references = [r for formula in spec.goal_formulas for r in formula.references]
        limited = [r for c in self._cell_constraints for r in c.references]
        scored = self.references + limited
        self.uses_parameters = not all(spec.is_metric(reference.name) for reference in scored)
        # Spreads and extremes belong to a hypercube, and one result cannot stand in for them.
        self.spread_columns = self._columns_of(
            [r for r in scored if r.statistic not in (None, "exp")]
        )
        self.needs_cells = bool(self.spread_columns)
        self.goal_columns = self._columns_of(spec.goal.references)
        self.limited_columns = self._columns_of(limited)
        self.main_column = min(self.goal_columns, default=0)
        self.scored_columns = self._columns_of(scored)
        self.is_scored = np.isin(np.arange(len(self.columns)), self.scored_columns)
        self.is_timed = any(self.columns[column] in MEASURED for column in self.scored_columns)

    def has_values(self, values: Floats) -> Bools:
        """Which rows are finite in every column that the goals and the constraints use."""
        return np.asarray(np.isfinite(values[:, self.scored_columns]).all(axis=1))

    def result_lookup(self, params: Floats, cases: Ints, values: Floats) -> Lookup:
        """One result is its own mean and extremes. It has no spread, so that counts as 1."""

        def metric(reference: Reference) -> Floats:
            if reference.statistic in _SPREADS:
                return np.ones(len(values))
            return values[:, self.columns.index(reference.name)]

        return self.spec.lookup(params, cases, metric)

    def cell_lookup(self, params: Floats, summary: Summary, cases: Ints | None = None) -> Lookup:
        def metric(reference: Reference) -> Floats:
            column = self.columns.index(reference.name)
            if reference.statistic in _SPREADS:
                variance = summary.variance[:, column]
                return variance if reference.statistic == "var" else np.sqrt(variance)
            by_statistic = {"min": summary.min, "max": summary.max}
            return by_statistic.get(reference.statistic or "exp", summary.mean)[:, column]

        cases = np.full(len(params), NO_CASE) if cases is None else cases
        return self.spec.lookup(params, cases, metric)

    def illegality(self, params: Floats, cases: Ints | None = None) -> Floats:
        """Zero where the constraints on parameters hold and every `@let` has a value."""
        cases = np.full(len(params), NO_CASE) if cases is None else cases
        lookup, rows = self.spec.lookup(params, cases), len(params)
        violation = np.zeros(rows)
        for rule in self.rules:
            violation += rule.violation(lookup, rows)
        return violation

    def of_results(self, params: Floats, cases: Ints, values: Floats, average: Floats) -> Floats:
        """Each result's loss: the goal on its `average` values, the constraints on its own."""
        average_case = np.full(len(params), NO_CASE)
        loss = self._signed(self.result_lookup(params, average_case, average), len(params))
        constraints = [c for c in self.spec.constraints if not uses_spread(c)]
        return _constrained(loss, constraints, self.result_lookup(params, cases, values))

    def of_own_case(self, params: Floats, cases: Ints, values: Floats) -> Floats:
        """Of results as they came, with their cases' hardness left in."""
        return self.of_results(params, cases, values, values)

    def of_average(self, params: Floats, values: Floats) -> Floats:
        """Of results whose case's hardness has been taken out."""
        return self.of_own_case(params, np.full(len(params), NO_CASE), values)

    def with_margins(self, params: Floats, values: Floats) -> tuple[Floats, Floats]:
        """As `of_average`, but with the constraints apart: a column each, above 0 if broken."""
        rows = len(params)
        lookup = self.result_lookup(params, np.full(rows, NO_CASE), values)
        margins = [edge.margin(lookup, rows) for edge in self._edges]
        losses = _bounded(self._signed(lookup, rows))
        return losses, np.reshape(margins, (len(margins), rows)).T

    def of_cells(self, params: Floats, summary: Summary, *, optimistic: bool = False) -> Floats:
        """`optimistic` puts the favourable extreme in place of each mean in the goal."""
        judged = self._favourable(params, summary) if optimistic else summary
        loss = self._signed(self.cell_lookup(params, judged), len(params))
        return _constrained(loss, self._cell_constraints, self.cell_lookup(params, summary))

    def standard_error(self, params: Floats, summary: Summary) -> Floats:
        """Of each cell's goal: how far it moves when each statistic moves by its own error."""
        loss = self._signed(self.cell_lookup(params, summary), len(params))
        squares = np.zeros(len(params))
        for moved in self._moved(summary, self.goal_columns, 1):
            with np.errstate(all="ignore"):
                squares += (self._signed(self.cell_lookup(params, moved), len(params)) - loss) ** 2
        return np.sqrt(squares)

    def at_worst(self, params: Floats, summary: Summary) -> Floats:
        """Each cell's loss if any one statistic is off by twice its error, either way."""
        moved = [m for errors in (-2, 2) for m in self._moved(summary, self.scored_columns, errors)]
        worst: Floats = np.max([self.of_cells(params, each) for each in (summary, *moved)], axis=0)
        return worst

    def unconstrained(self, params: Floats, summary: Summary) -> Floats:
        """Each cell's loss, whether or not it keeps the constraints."""
        return _bounded(self._signed(self.cell_lookup(params, summary), len(params)))

    def of_each_goal(self, params: Floats, summary: Summary) -> Floats:
        """As `unconstrained`, with a column for each of the spec's goals."""
        lookup = self.cell_lookup(params, summary)
        goals = [f.evaluate(lookup, len(params), with_log_of_zero) for f in self.spec.goal_formulas]
        return _bounded(self.signs * np.column_stack(goals))

    def each_of_results(self, params: Floats, values: Floats) -> Floats:
        """As `of_each_goal`, for single results on the average case."""
        ones = np.ones_like(values)
        return self.of_each_goal(params, Summary(ones, values, ones, values, values))

    def violation(self, params: Floats, summary: Summary, errors: float = 0) -> Floats:
        """Zero where a cell keeps the constraints, with any one statistic off by so many errors."""
        sides = (-errors, errors) if errors else ()
        moved = [m for side in sides for m in self._moved(summary, self.limited_columns, side)]
        worst = np.zeros(len(params))
        for each in (summary, *moved):
            lookup = self.cell_lookup(params, each)
            broken = sum(c.violation(lookup, len(params)) for c in self._cell_constraints)
            worst = np.maximum(worst, broken)
        return worst

    def _columns_of(self, references: list[Reference]) -> list[int]:
        names = {reference.name for reference in references}
        return sorted(self.columns.index(name) for name in names if self.spec.is_metric(name))

    def _moved(self, summary: Summary, columns: list[int], errors: float) -> Iterator[Summary]:
        sizes = {"mean": np.sqrt(summary.variance / np.maximum(summary.n, 1))}
        if self.needs_cells:
            sizes["variance"] = summary.variance * np.sqrt(2 / np.maximum(summary.n - 1, 1))
        for (statistic, size), column in product(sizes.items(), columns):
            moved = getattr(summary, statistic).copy()
            moved[:, column] += errors * size[:, column]
            yield summary._replace(**{statistic: moved})

    def _signed(self, lookup: Lookup, rows: int) -> Floats:
        return self.sign * self.spec.goal.evaluate(lookup, rows, with_log_of_zero)

    def _favourable(self, params: Floats, summary: Summary) -> Summary:
        """The summary with each mean in the goal replaced by its better extreme.

        Tries both extremes, since a goal may rise with one metric and fall with another.
        """
        hopeful = summary._replace(mean=summary.mean.copy())
        for column in self.goal_columns:
            losses = []
            for extreme in (summary.min, summary.max):
                hopeful.mean[:, column] = extreme[:, column]
                losses.append(self._signed(self.cell_lookup(params, hopeful), len(params)))
            lower_is_better = (losses[0] < losses[1]) | np.isnan(losses[1])
            hopeful.mean[lower_is_better, column] = summary.min[lower_is_better, column]
        return hopeful


def _bounded(loss: Floats) -> Floats:
    """Keeps finite losses below those that break a constraint. The others become infinite."""
    return np.where(np.isfinite(loss), np.clip(loss, -INFEASIBLE / 2, INFEASIBLE / 2), np.inf)


def _constrained(loss: Floats, constraints: list[Condition], lookup: Lookup) -> Floats:
    loss = _bounded(loss)
    if not constraints:
        return loss
    return with_violation(
        loss, np.sum([c.violation(lookup, len(loss)) for c in constraints], axis=0)
    )


def with_violation(loss: Floats, violation: Floats) -> Floats:
    return np.where((violation > 0) & (loss < np.inf), INFEASIBLE * (1 + violation), loss)
