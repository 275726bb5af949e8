"""A local search for settings that keep any kind of rule, one parameter at a time."""

import numpy as np

from generator.model.rules import names_behind
from specs import Spec
from specs.arrays import Bools, Floats, Ints
from specs.conditions import Condition, comparisons_of
from specs.space import Space
from specs.spec import NO_CASE

# How many values of a parameter are tried for each job: more when there are fewer jobs.
_TRIES_IN_ALL, _FEWEST_TRIES, _MOST_TRIES = 4096, 24, 256
_MOST_LISTED = 2**22
_CHUNK = 2048


class Search:
    """Min-conflicts search: a move gives one parameter the value that breaks the rules least."""

    def __init__(self, spec: Spec, rules: list[Condition]) -> None:
        self._spec, self.rules = spec, rules
        self.names = [names_behind(spec, rule) for rule in rules]
        space = spec.space
        self.touches: Bools = np.array([[n in names for n in space.names] for names in self.names])
        self.columns = sorted(set().union(*self.names) - set(space.names))  # of the cases
        self._lines = [Space([parameter]) for parameter in space]
        # For a parameter with rules of its own, such as 64 % a == 0, the values that keep those.
        self._listed = {
            index: self._values_that_keep_own_rules(index) for index in range(len(space))
        }

    def values(self, index: int) -> Floats | None:
        """All that the parameter may take, if they are few enough to list."""
        listed = self._listed[index]
        return _every_value(self._lines[index]) if listed is None else listed

    def violations(self, params: Floats, cases: Ints, rules: Ints | None = None) -> Floats:
        """[rows, rules]"""
        lookup = self._spec.lookup(params, cases)
        chosen = self.rules if rules is None else [self.rules[rule] for rule in rules.tolist()]
        return np.column_stack([rule.violation(lookup, len(params)) for rule in chosen])

    def settled(self, params: Floats) -> Floats:
        return self._spec.as_run(self._spec.space.snapped(params))

    def mend(
        self, params: Floats, cases: Ints, box: Floats, sweeps: int, rng: np.random.Generator
    ) -> Bools:
        """Changes the rows that break a rule, and says which keep them all in the end."""
        violations = self.violations(params, cases)
        weights = np.ones_like(violations)
        for _ in range(sweeps):
            before = violations.copy()
            for index in rng.permutation(params.shape[1]).tolist():
                own = np.flatnonzero(self.touches[:, index])
                for rows in _chunks(np.flatnonzero(violations[:, own].any(axis=1))):
                    start = params[rows]
                    params[rows], violations[np.ix_(rows, own)] = self._move(
                        index, start, start[:, index], cases[rows], weights[rows], box, rng
                    )
            if not violations.any():
                break
            # A rule that stays broken counts for more, and a row that is stuck gets a push.
            weights += violations > 0
            stuck = np.flatnonzero(
                violations.any(axis=1) & (violations >= 0.9 * before).all(axis=1)
            )
            if len(stuck):
                params[stuck] = self._pushed(params[stuck], violations[stuck] > 0, box, rng)
                violations[stuck] = self.violations(params[stuck], cases[stuck])
        return np.asarray(~violations.any(axis=1))

    def approach(
        self, known: Floats, aims: Floats, cases: Ints, box: Floats, rng: np.random.Generator
    ) -> Floats:
        """Moves settings that keep the rules toward `aims`, as far as they go on keeping them."""
        bound = self.touches.any(axis=0)
        params = self.settled(np.where(bound, known, aims))
        weights = np.ones((len(params), len(self.rules)))
        for index in rng.permutation(np.flatnonzero(bound)).tolist():
            for rows in _chunks(np.arange(len(params))):
                aim = aims[rows, index]
                params[rows] = self._move(
                    index, params[rows], aim, cases[rows], weights[rows], box, rng
                )[0]
        return params

    def _move(
        self,
        index: int,
        params: Floats,
        aims: Floats,
        cases: Ints,
        weights: Floats,
        box: Floats,
        rng: np.random.Generator,
    ) -> tuple[Floats, Floats]:
        """The best value for each row, nearest to its aim. Also gives its rules' violations."""
        own, rows = np.flatnonzero(self.touches[:, index]), len(params)
        values = np.column_stack(
            [params[:, index], self._candidates(index, params, aims, cases, box[:, index], rng)]
        )
        trials = np.repeat(params, values.shape[1], axis=0)
        trials[:, index] = values.ravel()
        trials = self._spec.canonical(trials)
        violations = self.violations(trials, np.repeat(cases, values.shape[1]), own)
        violations = violations.reshape(rows, -1, len(own))
        costs = ((violations > 0) + np.log1p(violations)) @ weights[:, own, None]
        distances = np.abs(values - aims[:, None])
        if self._spec.space.parameters[index].choices:
            distances = (distances > 0) * (1 + rng.random(distances.shape))
        best = np.lexsort((distances, costs[:, :, 0]))[:, 0]
        return trials[np.arange(rows) * values.shape[1] + best], violations[np.arange(rows), best]

    def _candidates(
        self,
        index: int,
        params: Floats,
        aims: Floats,
        cases: Ints,
        ends: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """[rows, tries]: values near the present one, all over the range, and at a rule's root."""
        rows, line, listed = len(params), self._lines[index], self._listed[index]
        tries = int(np.clip(_TRIES_IN_ALL // rows, _FEWEST_TRIES, _MOST_TRIES))
        if listed is None and line.size <= tries:
            listed = self.values(index)
        if listed is not None and 0 < len(listed) <= tries:
            return np.tile(listed, (rows, 1))
        low, high = ends
        smallest = max(line.resolution[0] / 2, 1e-6)
        steps = smallest ** rng.random((rows, tries // 2)) * rng.choice([-1, 1], (rows, tries // 2))
        near = line.to_unit(params[:, [index]]) + steps
        values = np.column_stack(
            [
                aims,
                line.from_unit(near[..., None])[..., 0],
                self._anywhere(index, (rows, tries // 2), ends, rng),
                np.tile(ends, (rows, 1)),
                *self._roots(index, params, cases, high - low),
            ]
        )
        return self._allowed(index, np.where(np.isfinite(values), values, low).clip(low, high))

    def _anywhere(
        self, index: int, shape: tuple[int, ...], ends: Floats, rng: np.random.Generator
    ) -> Floats:
        """Half are spread evenly, and half favour small values, as divisors and factors do."""
        line, (low, high) = self._lines[index], ends
        first, last = line.to_unit(ends[:, None])
        even = line.from_unit(rng.uniform(first, last, (*shape, 1)))[..., 0]
        if line.parameters[0].kind != "integer" or low < 0:
            return even
        small = np.exp(rng.uniform(np.log(low + 0.5), np.log(high + 0.5), shape))
        return np.where(rng.random(shape) < 0.5, even, small.clip(low, high))

    def _allowed(self, index: int, values: Floats) -> Floats:
        """Values that the parameter can take, near these."""
        listed, spec = self._listed[index], self._spec
        if listed is not None and len(listed):
            nearest: Floats = listed[np.searchsorted((listed[1:] + listed[:-1]) / 2, values)]
            return nearest
        values = self._lines[index].snapped(values[..., None])[..., 0]
        return spec.column_as_printed(index, values.ravel()).reshape(values.shape)

    def _roots(self, index: int, params: Floats, cases: Ints, span: float) -> list[Floats]:
        """For each `==` that the parameter is in, where a secant says that it would hold."""
        equalities = [
            comparison
            for rule in np.flatnonzero(self.touches[:, index]).tolist()
            for comparison in comparisons_of(self.rules[rule])
            if comparison.operator == "=="
        ]
        if not equalities or self._spec.space.parameters[index].choices:
            return []
        step = self._spec.space.steps[index] or 1e-7 * span
        moved = params.copy()
        moved[:, index] += step
        lookup = self._spec.lookup(np.vstack([params, moved]), np.tile(cases, 2))
        roots = []
        for equality in equalities[:_FEWEST_TRIES]:
            left, right = (
                s.evaluate(lookup, 2 * len(params)) for s in (equality.left, equality.right)
            )
            with np.errstate(all="ignore"):
                here, there = (left - right).reshape(2, -1)
                roots.append(params[:, index] - step * here / (there - here))
        return roots

    def _pushed(
        self, params: Floats, broken: Bools, box: Floats, rng: np.random.Generator
    ) -> Floats:
        """Draws about half of the parameters of one broken rule again."""
        rules = (broken * rng.random(broken.shape)).argmax(axis=1)
        redrawn = self.touches[rules] & (rng.random(params.shape) < 0.5)
        for index in np.flatnonzero(redrawn.any(axis=0)).tolist():
            values = self._allowed(index, self._anywhere(index, (len(params),), box[:, index], rng))
            params[:, index] = np.where(redrawn[:, index], values, params[:, index])
        return self._spec.canonical(params)

    def _values_that_keep_own_rules(self, index: int) -> Floats | None:
        line, spec = self._lines[index], self._spec
        own = [
            rule
            for rule, names in zip(self.rules, self.names, strict=True)
            if names == {*line.names}
        ]
        if not own or (values := _every_value(line)) is None:
            return None
        # A view in which every column is this one, since the rules look at no other.
        params = np.broadcast_to(values[:, None], (len(values), len(spec.space)))
        lookup = spec.lookup(params, np.full(len(values), NO_CASE))
        kept: Floats = values[np.all([rule.holds(lookup, len(values)) for rule in own], axis=0)]
        return np.unique(spec.column_as_printed(index, kept))


def _every_value(line: Space) -> Floats | None:
    """None if there are too many to list."""
    if line.size > _MOST_LISTED or line.expands:
        return None
    return line.from_grid(np.arange(line.size)[:, None])[:, 0]


def _chunks(rows: Ints) -> list[Ints]:
    return [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
