"""The setting that the search's own results make the best bet, and where it is safe to look."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from generator.model.goal import with_violation
from generator.model.model import Model
from generator.model.runs import Repeats, Runs
from generator.policies.auto.frame import Frame
from generator.policies.auto.surface import Basis, Surface, fit_for_goal, fit_for_limit
from kotree import Summary
from specs.arrays import Bools, Floats

# In standard errors: the margins that a constraint is kept with, and that for a case's failure.
_LIMIT_ERRORS, _FAILURE_ERRORS = (2.5, 2.0, 1.5, 1.0), 1.0
# Shares of the safest setting's successes that may be lost. A search must cross an edge to find it.
_SEARCH_FAILURES, _BET_FAILURES = 0.5, 0.1
# Shares of the recent settings that a margin must allow. A bet needs less room than a search.
_SEARCH_CHOICE, _BET_CHOICE = 0.25, 0.1
_FEWEST = 8
_CANDIDATES, _DRAWS, _ROUNDS = 300, 48, 5
_SWAPPED = 0.5  # values in a candidate that come from another result
_WELL_FITTED = 1.5  # the most scatter around a surface, in standard deviations of the noise
_EXACT_SCATTER = 0.2  # or for an exact metric, in those of the nearer results


class Bet(NamedTuple):
    point: Floats
    summary: Summary  # one row
    failure_rate: float


class Surroundings:
    """Surfaces through the recent results around a point. Each is fitted when it is first used."""

    def __init__(self, model: Model, runs: Runs, repeats: Repeats, frame: Frame) -> None:
        self._evidence, self._goal, self._spec = model.evidence, model.goal, model.spec
        runs = runs[self._spec.space.contains(runs.params)]
        points = self._spec.space.to_unit(runs.params)
        order = np.argsort(frame.distances(points, frame.centre), kind="stable")
        self._runs, self._points, self._frame = runs[order], points[order], frame
        hardness, raw = model.evidence.hardness.of_learned(self._runs.cases), self._runs.values
        self._values = np.where(repeats.varies, hardness.remove(raw), raw)
        self._sizes, self._varies = hardness.scale, repeats.varies
        self._is_choice = np.array([p.kind == "choice" for p in self._spec.space])
        self._valued = self._goal.has_values(raw)
        self._noisy_limits = [c for c in self._goal.limited_columns if repeats.varies[c]]
        self._rng = np.random.default_rng([model.seed, len(points), 4])
        self._surfaces: dict[tuple[int, bool], Surface] = {}
        self._margins: dict[float, float] = {}

    @property
    def has_limits(self) -> bool:
        """Whether one result cannot tell if its setting is acceptable."""
        return self._valued.sum() >= _FEWEST and bool(self._noisy_limits or self._failures)

    def violation(self, points: Floats, summary: Summary, *, searching: bool = True) -> Floats:
        """Zero where the constraints hold with a margin, and jobs fail no more than they must.

        `summary` is used for the exact metrics, and for spreads and extremes.
        """
        params, terms = self._spec.space.from_unit(points), self._basis(points)
        margin = self._margin(_SEARCH_CHOICE if searching else _BET_CHOICE)
        violation = self._beyond(margin, params, terms, summary)
        if failures := self._failures:
            surface, least = failures
            tolerated = _SEARCH_FAILURES if searching else _BET_FAILURES
            lost = (_upper(surface, terms) - least) / (1 - least)
            violation += np.maximum(lost - tolerated, 0)
        return violation

    def likely_optima(self, noise: Floats) -> Floats:
        """The best points of many surfaces that the results allow.

        There are none unless the surfaces describe all that counts to within `noise`.
        """
        goal = self._goal
        if self._valued.sum() < _FEWEST or not self._varies[goal.limited_columns].all():
            return self._points[:0]
        surfaces = {column: self._surface(column, is_limit=False) for column in goal.goal_columns}
        if not surfaces or not all(self._fits(c, s, noise[c]) for c, s in surfaces.items()):
            return self._points[:0]
        known, rng = self._points[self._valued], self._rng
        points = known[np.linspace(0, len(known) - 1, _CANDIDATES).astype(np.int64)]
        best: Floats = points[self._losses(points).argmin(axis=0)]
        for _ in range(_ROUNDS):
            widths = ~self._is_choice * (best.std(axis=0) / 2 + self._frame.widths / 20)
            near = rng.normal(best[rng.integers(_DRAWS, size=_CANDIDATES)], widths)
            is_swapped = rng.random(near.shape) < _SWAPPED / near.shape[1]
            near = np.where(is_swapped, rng.choice(known, _CANDIDATES), near)
            points = np.vstack([best, self._as_run(near.clip(known.min(0), known.max(0)))])
            best = points[self._losses(points).argmin(axis=0)]
        return best

    def best_bet(self, noise: Floats) -> Bet | None:
        """The mean of the likely optima. The mean surface's own would follow the noise more."""
        if not len(best := self.likely_optima(noise)):
            return None
        choices = best[:, self._is_choice]
        shared = (choices[:, None] == choices).all(axis=2)
        middle = np.where(self._is_choice, best[np.argmax(shared.sum(axis=1))], best.mean(axis=0))
        points = np.vstack([self._as_run(middle[None]), best])
        losses = np.median(self._losses(points), axis=1)
        # The mean of two basins, or of two sides of a limit, lies in neither.
        row = 0 if losses[0] <= np.quantile(losses[1:], 0.75, method="lower") else losses.argmin()
        if losses[row] == np.inf:
            return None
        point = points[[int(row)]]
        terms, summary = self._basis(point), self._evidence.for_spreads(point)
        summary = self._estimated(terms, summary, self._noisy_limits, True)
        summary = self._estimated(terms, summary, self._goal.goal_columns, False)
        return Bet(point[0], summary, self.failure_rate(point[0]))

    def failure_rate(self, point: Floats) -> float:
        cases, failed = self._runs.cases, self._runs.failed
        if not self._failures:
            return float(failed[: max(len(failed) // 4, 30)].mean()) if len(failed) else 0.0
        chance = self._failures[0].band(self._basis(point[None]), 1e-9)[0][0]
        return float(np.mean(~np.isin(cases, cases[~failed])) + self._may_fail.mean() * chance)

    def _fits(self, column: int, surface: Surface, noise: float) -> bool:
        if self._varies[column]:
            return not surface.scatter > _WELL_FITTED * noise > 0
        # An exact goal gains from a surface only while a noisy limit keeps its search wide.
        nearer = self._values[self._valued, column][: self._valued.sum() // 2]
        return bool(self._noisy_limits) and surface.scatter < _EXACT_SCATTER * nearer.std()

    def _beyond(self, errors: float, params: Floats, terms: Floats, summary: Summary) -> Floats:
        summary = self._estimated(terms, summary, self._noisy_limits, True, errors)
        return self._goal.violation(params, summary, errors)

    def _margin(self, choice: float) -> float:
        """The widest that leaves the goal this share of the settings so far to choose from."""
        if choice not in self._margins:
            rows, values = self._valued, self._values[self._valued]
            summary = self._evidence.for_spreads(self._points[rows])._replace(mean=values)
            for errors in _LIMIT_ERRORS:
                beyond = self._beyond(errors, self._runs.params[rows], self._terms[rows], summary)
                if np.mean(beyond == 0) >= choice:
                    break
            self._margins[choice] = errors
        return self._margins[choice]

    @cached_property
    def _basis(self) -> Basis:
        return Basis(self._points, self._is_choice, self._frame)

    @cached_property
    def _terms(self) -> Floats:
        return self._basis(self._points)

    @cached_property
    def _may_fail(self) -> Bools:
        """The runs on cases that have both failed and succeeded; all, if cases seldom repeat."""
        cases, failed = self._runs.cases, self._runs.failed
        both = np.isin(cases, cases[failed]) & np.isin(cases, cases[~failed])
        return np.asarray(both | (2 * len(np.unique(cases)) > len(cases)))

    @cached_property
    def _failures(self) -> tuple[Surface, float] | None:
        """The chance of failure on those cases, and the least that it can be shown to be.

        A failure with a penalty is in the goal already. Without cases, a result shows its own.
        """
        if self._spec.is_penalized or not self._spec.cases or not self._runs.failed.any():
            return None
        if (rows := self._may_fail).sum() < _FEWEST:
            return None
        failed, terms = self._runs.failed[rows].astype(np.float64), self._terms[rows]
        surface = fit_for_limit(self._basis, terms, failed, failed, self._runs.cases[rows])
        least = float(_upper(surface, terms).min())
        return (surface, least) if least < failed.mean() else None

    def _surface(self, column: int, *, is_limit: bool) -> Surface:
        if (column, is_limit) not in self._surfaces:
            rows, fit = self._valued, fit_for_limit if is_limit else fit_for_goal
            self._surfaces[column, is_limit] = fit(
                *(self._basis, self._terms[rows], self._values[rows, column]),
                *(self._sizes[rows, column], self._runs.cases[rows]),
            )
        return self._surfaces[column, is_limit]

    def _estimated(
        self, terms: Floats, summary: Summary, columns: list[int], is_limit: bool, errors: float = 1
    ) -> Summary:
        """With the surfaces' means in these columns, and counts that give the surfaces' errors."""
        counts, means, variances = (field.copy() for field in summary[:3])
        counts[:, ~self._varies] = np.inf
        for column in columns:
            surface = self._surface(column, is_limit=is_limit)
            means[:, column], error = surface.band(terms, errors)
            if column not in self._goal.spread_columns:
                variances[:, column] = np.maximum(surface.variance, error**2)
                counts[:, column] = (variances[:, column] + 1e-300) / (error**2 + 1e-300)
        return summary._replace(n=counts, mean=means, variance=variances)

    def _as_run(self, points: Floats) -> Floats:
        return self._spec.space.to_unit(self._spec.settings(points))

    @cached_property
    def _normals(self) -> Floats:
        """[the goal's columns, terms, draws]"""
        shape = len(self._goal.goal_columns), len(self._basis.kinds), _DRAWS
        return self._rng.standard_normal(shape)

    def _losses(self, points: Floats) -> Floats:
        """[points, draws]"""
        goal, params = self._goal, self._spec.space.from_unit(points)
        cells = self._evidence.for_spreads(points)
        drawn, terms = Summary(*(f.repeat(_DRAWS, axis=0) for f in cells)), self._basis(points)
        for column, own in zip(goal.goal_columns, self._normals, strict=True):
            drawn.mean[:, column] = self._surface(column, is_limit=False).draw(terms, own).ravel()
        losses = goal.unconstrained(params.repeat(_DRAWS, axis=0), drawn).reshape(-1, _DRAWS)
        if goal.rules:
            any_case = np.full(len(params), self._runs.cases[self._valued][0])
            losses[goal.illegality(params, any_case) > 0] = np.inf
        return with_violation(losses, self.violation(points, cells, searching=False)[:, None])


def _upper(failures: Surface, terms: Floats) -> Floats:
    rates, errors = failures.band(terms, _FAILURE_ERRORS)
    return rates + _FAILURE_ERRORS * errors
