"""From settings that break a rule to ones that keep all: each method in turn, cheapest first."""

from typing import NamedTuple

import numpy as np
import scipy

from generator.model.model import Model
from generator.model.rules import rule_text
from generator.policies.repair.linear import Polytope
from generator.policies.repair.proof import by_enumeration, out_of_reach
from generator.policies.repair.search import Search
from specs.arrays import Bools, Floats, Ints
from specs.conditions import Condition

_FIRST_SWEEPS, _SWEEPS, _MOST_SOLVED = 3, 8, 50
# To find a first setting, when none is known.
_STARTS, _LONG_SWEEPS = 32, 60
_MOST_KNOWN = 64


class Finding(NamedTuple):
    """What a thorough search for one case has found."""

    params: Floats  # a setting that keeps the rules, or else the nearest to that
    broken: list[Condition]
    is_proven: bool = False  # that no setting keeps those


class Repair:
    def __init__(self, model: Model) -> None:
        self._model, self._spec = model, model.spec
        self._polytope = Polytope(model.spec, model.goal.rules)
        self._search = Search(model.spec, model.goal.rules)
        self._findings: dict[tuple[str, ...], Finding] = {}
        self._found = np.empty((0, len(model.spec.space)))

    def nearby(self, params: Floats, cases: Ints, rng: np.random.Generator) -> tuple[Floats, Bools]:
        """Settings near these, and which of them keep the rules."""
        search, box = self._search, self._box
        moved = search.settled(self._polytope.fold(params, cases, box, rng))
        kept = search.mend(moved, cases, box, _FIRST_SWEEPS, rng)
        # Moves of one parameter cannot keep several equalities of integers, and a solver can.
        outside = np.flatnonzero(self._polytope.is_outside(moved, cases) & ~kept)
        for row in outside[:_MOST_SOLVED].tolist():
            if (solved := self._polytope.nearest(params[row], cases[row], box, rng)) is None:
                break
            moved[row] = search.settled(solved[None])[0]
        if not kept.all():
            kept = search.mend(moved, cases, box, _SWEEPS - _FIRST_SWEEPS, rng)
        return moved, kept

    def anywhere(self, aims: Floats, cases: Ints, rng: np.random.Generator) -> tuple[Floats, Bools]:
        """As `nearby`, but where that fails it starts from a setting that is known to do."""
        params, kept = self.nearby(aims, cases, rng)
        if kept.all():
            return params, kept
        if not self.depends_on_cases:
            self.find(int(cases[0]))  # for the settings that it adds to the known ones
        known = np.vstack([params[kept][:_MOST_KNOWN], self._known(aims[~kept])])
        rows = np.flatnonzero(~kept)
        by_kind: dict[tuple[str, ...], list[int]] = {}
        for row, kind in zip(rows.tolist(), self._kinds(cases[rows]), strict=True):
            by_kind.setdefault(kind, []).append(row)
        for alike in by_kind.values():
            case = int(cases[alike[0]])
            starts = known[self._keep_rules(known, case)]
            if not len(starts) and not (finding := self.find(case)).broken:
                starts = finding.params[None]
            if len(starts):
                params[alike], kept[alike] = starts[self._nearest(starts, aims[alike], rng)], True
        if len(rows := rows[kept[rows]]):
            params[rows] = self._search.approach(
                params[rows], aims[rows], cases[rows], self._box, rng
            )
        return params, kept

    def find(self, case: int) -> Finding:
        """Searches thoroughly, and only once for cases that the rules cannot tell apart."""
        kind = self._kinds(np.array([case]))[0]
        if kind not in self._findings:
            self._findings[kind] = self._find(case)
        return self._findings[kind]

    def why_not(self, case: int) -> str:
        """In words, for a case that `find` has found no setting for."""
        finding, spec = self.find(case), self._spec
        needs = " and ".join(rule_text(rule) for rule in finding.broken[:3])
        needs += f" and {len(finding.broken) - 3} more" * (len(finding.broken) > 3)
        for_case = f" for case {case + 1}" if self.depends_on_cases else ""
        if finding.is_proven:
            return f"no parameters{for_case} can {needs}"
        nearest = spec.space.describe(finding.params)
        for_case += " in the ranges as they are written" * spec.space.expands
        return f"found no parameters{for_case} that {needs}; the nearest was {nearest}"

    @property
    def depends_on_cases(self) -> bool:
        return bool(self._search.columns)

    @property
    def _box(self) -> Floats:
        ranges = self._model.ranges
        return self._spec.space.from_unit(np.array([ranges.low, ranges.high]))

    def _find(self, case: int) -> Finding:
        spec, search, box = self._spec, self._search, self._box
        rng = np.random.default_rng([self._model.seed, 3])
        starts = spec.settings(self._model.ranges.uniform(_STARTS, rng))
        if broken := out_of_reach(spec, search, case):
            return Finding(starts[0], broken, True)
        solution = self._polytope.solve(starts[0], case, box)
        if solution.is_empty and not spec.space.expands:
            walls = {id(wall.comparison): wall.comparison for wall in self._polytope.walls}
            return Finding(starts[0], list(walls.values()), True)
        first = starts[0] if solution.params is None else search.settled(solution.params[None])[0]
        listed, broken = by_enumeration(search, first, case, _STARTS, rng)
        if broken:
            return Finding(first, broken, True)
        starts = search.settled(self._polytope.fold(starts, np.full(_STARTS, case), box, rng))
        starts = np.vstack([listed, starts])
        cases = np.full(len(starts), case)
        for _ in range(_LONG_SWEEPS // _SWEEPS):
            if self._keep_rules(starts, case).any():
                break
            search.mend(starts, cases, box, _SWEEPS, rng)
        violations = search.violations(starts, cases)
        self._found = np.vstack([starts[~violations.any(axis=1)], self._found])[:_MOST_KNOWN]
        row = int(np.log1p(violations).sum(axis=1).argmin())
        return Finding(starts[row], [search.rules[r] for r in np.flatnonzero(violations[row])])

    def _known(self, aims: Floats) -> Floats:
        """Settings that are likely to keep the rules: earlier jobs, the default and two corners."""
        model, space = self._model, self._spec.space
        tree, jobs = model.evidence.tree, model.jobs
        points, losses = tree.best(np.unique(tree.locate(space.to_unit(aims[:_MOST_KNOWN]))))
        known = np.vstack(
            [
                space.from_unit(points[losses < np.inf]),
                *([model.record.params] if model.record.loss < np.inf else []),
                jobs.params[: jobs.size][-_MOST_KNOWN:],
                self._found,
                space.resting,
                self._box,
            ]
        )
        return self._search.settled(known[space.contains(known)])

    def _keep_rules(self, params: Floats, case: int) -> Bools:
        return np.asarray(self._model.goal.illegality(params, np.full(len(params), case)) == 0)

    def _nearest(self, known: Floats, aims: Floats, rng: np.random.Generator) -> Ints:
        """For each aim, one of the known settings near it."""
        space = self._spec.space
        distances = scipy.spatial.distance.cdist(space.to_unit(aims), space.to_unit(known))
        nearest: Ints = (distances * rng.uniform(1, 1.5, distances.shape)).argmin(axis=1)
        return nearest

    def _kinds(self, cases: Ints) -> list[tuple[str, ...]]:
        """Each case's cells in the columns that the rules use."""
        if not self._spec.cases or not self._search.columns:
            return [()] * len(cases)
        return list(
            zip(*(self._spec.cases.text(name, cases) for name in self._search.columns), strict=True)
        )
