"""The linear constraints as a polytope: folding points into it, and solving for one inside."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from generator.model.rules import names_behind
from kotree.compiling import cached_njit
from specs import Spec
from specs.arrays import Bools, Floats, Ints
from specs.conditions import Comparison, Condition
from specs.expression import Expression, Lookup, Reference

# In the unit cube's terms: how far inside a wall a point is put, and how near is on it.
_INSIDE, _ON_IT = 1e-13, 1e-16
_FAR = 0.2
_FOLDS_PER_WALL = 200
_SOLVER_SECONDS, _MOST_NODES, _STRICT_MARGIN = 5, 200, 1e-5
_INFEASIBLE = 2  # a status of SciPy's


class _Linear(NamedTuple):
    """A formula's slope along each parameter, and its value if that is the same for every job."""

    slopes: Floats
    constant: float | None


class _Wall(NamedTuple):
    """`sign * (left - right)` must be below zero, or at most zero."""

    comparison: Comparison
    sign: float
    slopes: Floats
    is_strict: bool


class _Program(NamedTuple):
    """The walls for a solver, whose unknowns count steps, or shares of a range, from `origin`."""

    origin: Floats
    units: Floats
    on_grid: Bools
    low: Floats
    high: Floats
    normals: Floats  # [walls, parameters]
    room: Floats  # each wall's distance from the origin
    is_strict: Bools

    def point(self, unknowns: Floats, params: Floats) -> Floats:
        """Parameters that are in no wall stay as in `params`."""
        return np.where(self.normals.any(axis=0), self.origin + unknowns * self.units, params)


class Solution(NamedTuple):
    params: Floats | None
    is_empty: bool  # whether the solver showed that there is none


class Polytope:
    """Numbers move. Choices and case columns do not, and so only shift the walls for each job."""

    def __init__(self, spec: Spec, rules: Sequence[Condition]) -> None:
        self._spec, space = spec, spec.space
        self._moves = np.array([not p.choices and p.low < p.high for p in space])
        self._lets: dict[str, _Linear | None] = {}
        for name, let in spec.lets.items():
            self._lets[name] = self._linear(let)
        comparisons = (c for rule in rules if isinstance(rule, Comparison) for c in _sides(rule))
        self.walls = [wall for comparison in comparisons for wall in self._walls(comparison)]
        self._slopes = np.reshape([wall.slopes for wall in self.walls], (-1, len(space)))
        is_whole = np.array([p.kind == "integer" for p in space])
        self._is_whole: Bools = (self._slopes == np.rint(self._slopes) * is_whole).all(axis=1)
        self._is_strict = np.array([wall.is_strict for wall in self.walls], dtype=bool)
        shifting = {p.name for p in space if p.choices or p.name in spec.conditions}
        behind = (names_behind(spec, wall.comparison) for wall in self.walls)
        self._is_fixed = np.array([not names & shifting for names in behind], dtype=bool)

    def fold(self, params: Floats, cases: Ints, box: Floats, rng: np.random.Generator) -> Floats:
        """Mirrors each point in the wall that it is furthest beyond, until it is inside.

        That sorts an ordered list and spreads far points evenly over a simplex, and a point just
        outside stays near. Half of those bounce less, to find an optimum on a wall.
        """
        if not self.walls:
            return params
        low, high = box
        sides = np.where(self._moves, high - low, 0)
        used = np.flatnonzero(self._slopes.any(axis=0))
        ends = np.eye(len(sides))[used] / np.maximum(sides, 1e-300)
        slopes = np.vstack([self._slopes, ends, -ends])
        lengths = np.linalg.norm(slopes * sides, axis=1)
        normals = slopes * sides / lengths[:, None]
        cosines = normals @ normals.T
        bounces = np.where(rng.random(len(params)) < 0.5, 1.0, rng.uniform(0.05, 1, len(params)))
        # The second pass removes the rounding that the first has gathered.
        for _ in range(2):
            beyond = np.column_stack(
                [self._beyond(params, cases), (params - high) @ ends.T, (low - params) @ ends.T]
            )
            distances = beyond / lengths
            bounces[distances.max(axis=1) > _FAR] = 1
            params = params - _fold(distances, cosines, bounces) @ normals * sides
        return params.clip(low, high)

    def is_outside(self, params: Floats, cases: Ints) -> Bools:
        if not self.walls:
            return np.zeros(len(params), dtype=bool)
        return np.asarray((self._beyond(params, cases) > 1e-9).any(axis=1))

    def solve(self, params: Floats, case: int, box: Floats) -> Solution:
        """A point on the grids and well inside, by mixed-integer programming."""
        if not (program := self._program(params, case, box)):
            return Solution(None, False)
        # One more unknown is the distance to the nearest strict wall, which is maximised.
        found = scipy.optimize.milp(
            np.append(np.zeros(len(params)), -1),
            constraints=(
                np.column_stack([program.normals, program.is_strict]),
                -np.inf,
                program.room,
            ),
            integrality=np.append(program.on_grid, False),
            bounds=scipy.optimize.Bounds(np.append(program.low, 0), np.append(program.high, 1e-3)),
            options={"time_limit": _SOLVER_SECONDS},
        )
        if found.x is None or (found.success and found.x[-1] <= 0):
            return Solution(None, found.success or found.status == _INFEASIBLE)
        return Solution(program.point(found.x[:-1], params).clip(*box), False)

    def nearest(
        self, aim: Floats, case: int, box: Floats, rng: np.random.Generator
    ) -> Floats | None:
        """A point on the grids that is fairly near the aim, if the solver soon finds one.

        Some parameters count for much more than others, so that far aims get different points.
        """
        if not (program := self._program(aim, case, box)) or not program.on_grid.any():
            return None
        size, one = len(aim), np.eye(len(aim))
        target = np.divide(
            aim - program.origin, program.units, np.zeros(size), where=program.units > 0
        )
        weights = rng.random(size) ** 8 / np.maximum(program.high - program.low, 1)
        # The second half of the unknowns are the distances from the aim.
        matrix = np.block([[program.normals, 0 * program.normals], [one, -one], [-one, -one]])
        room = np.concatenate([program.room - _STRICT_MARGIN * program.is_strict, target, -target])
        found = scipy.optimize.milp(
            np.append(np.zeros(size), weights / weights.max() + 1e-6),
            constraints=(matrix, -np.inf, room),
            integrality=np.append(program.on_grid, np.zeros(size)),
            bounds=scipy.optimize.Bounds(
                np.append(program.low, np.zeros(size)),
                np.append(program.high, np.full(size, np.inf)),
            ),
            options={"time_limit": _SOLVER_SECONDS, "node_limit": _MOST_NODES, "mip_rel_gap": 0.5},
        )
        return None if found.x is None else program.point(found.x[:size], aim).clip(*box)

    def _program(self, params: Floats, case: int, box: Floats) -> _Program | None:
        """Without the walls that a choice or an inactive parameter could move."""
        if not self._is_fixed.any():
            return None
        space = self._spec.space
        on_grid = (space.steps > 0) & self._moves
        units = np.where(on_grid, space.steps, space.high - space.low) * self._moves
        origin = np.where(self._moves, space.low, params)
        room = -self._beyond(origin[None], np.array([case]))[0]
        kept = self._is_fixed & np.isfinite(room)
        slopes = self._slopes[kept] * units
        lengths = np.linalg.norm(slopes, axis=1)
        ends = np.divide(box - origin, units, np.zeros_like(box), where=units > 0)
        low, high = np.where(on_grid, np.rint(ends), ends)
        is_strict = (self._is_strict & ~self._is_whole)[kept]
        normals = slopes / lengths[:, None]
        return _Program(origin, units, on_grid, low, high, normals, room[kept] / lengths, is_strict)

    def _beyond(self, params: Floats, cases: Ints) -> Floats:
        """[rows, walls]: how far each point is outside each wall, in the formula's own terms."""
        lookup, rows = self._spec.lookup(params, cases), len(params)
        beyond = np.column_stack([_excess(wall, lookup, rows) for wall in self.walls])
        # Where a sum of integers must be below 7, it is at most 6.
        with np.errstate(invalid="ignore"):
            sums = params @ self._slopes.T
            limits = np.round(sums - beyond, 9)
            limits = np.where(self._is_strict, np.ceil(limits) - 1, np.floor(limits))
            return np.where(self._is_whole & np.isfinite(beyond), sums - limits, beyond)

    def _walls(self, comparison: Comparison) -> Iterator[_Wall]:
        left, right = self._linear(comparison.left), self._linear(comparison.right)
        if not left or not right:
            return
        slopes = left.slopes - right.slopes
        if slopes.any() and np.isfinite(slopes).all():
            operator = comparison.operator
            for sign in {"<": [1.0], ">": [-1.0], "=": [1.0, -1.0], "!": []}[operator[0]]:
                yield _Wall(comparison, sign, sign * slopes, "=" not in operator)

    def _linear(self, formula: Expression) -> _Linear | None:
        """None if it is not linear in the parameters that move."""
        space = self._spec.space
        flat = np.zeros(len(space))

        def leaf(step: float | Reference) -> _Linear | None:
            if not isinstance(step, Reference):
                return _Linear(flat, step)
            if step.name in self._lets:
                return None if step.view else self._lets[step.name]
            slopes = (np.array(space.names) == step.name) * self._moves * 1.0
            return _Linear(slopes, None)

        return formula.fold(leaf, _combined)


def _combined(operation: np.ufunc, *terms: _Linear | None) -> _Linear | None:
    known = [term for term in terms if term]
    if len(known) < len(terms):
        return None
    constants = [term.constant for term in known]
    if not any(term.slopes.any() for term in known):
        return _Linear(known[0].slopes, None if None in constants else float(operation(*constants)))
    if operation in (np.add, np.subtract, np.negative, np.positive):
        return _Linear(operation(*(term.slopes for term in known)), None)
    if operation in (np.multiply, np.divide) and constants[1] is not None:
        return _Linear(operation(known[0].slopes, constants[1]), None)
    if operation is np.multiply and constants[0] is not None:
        return _Linear(constants[0] * known[1].slopes, None)
    return None


def _sides(comparison: Comparison) -> list[Comparison]:
    """`abs(f) <= c` is the two comparisons `f <= c` and `-f <= c`."""
    *inner, last = comparison.left.steps
    if last is not np.abs or not comparison.operator.startswith("<"):
        return [comparison]
    signed = (replace(comparison.left, steps=(*inner, sign)) for sign in (np.positive, np.negative))
    return [replace(comparison, left=left) for left in signed]


def _excess(wall: _Wall, lookup: Lookup, rows: int) -> Floats:
    """Minus infinity where the wall does not apply, or is undefined."""
    comparison = wall.comparison
    left, right = comparison.left.evaluate(lookup, rows), comparison.right.evaluate(lookup, rows)
    applies = np.isfinite(left) & np.isfinite(right)
    for guard in comparison.guards:
        applies &= lookup(guard) > 0
    with np.errstate(all="ignore"):
        return np.where(applies, wall.sign * (left - right), -np.inf)


@cached_njit(nogil=True)
def _fold(beyond: Floats, cosines: Floats, bounces: Floats) -> Floats:
    """How far to move each point along each wall's normal.

    `beyond` is float64[rows, walls], and is used up. `cosines` is float64[walls, walls].
    """
    rows, walls = beyond.shape
    moves = np.zeros((rows, walls))
    for row in range(rows):
        distances = beyond[row]
        for turn in range(_FOLDS_PER_WALL * walls):
            wall = distances.argmax()
            distance = distances[wall]
            if distance <= _ON_IT:
                break
            # The bounce dies away, which ends the folding in a narrow wedge.
            bounce = max(
                bounces[row] * distance * min(1.0, 2.0 - 4.0 * turn / (_FOLDS_PER_WALL * walls)),
                _INSIDE,
            )
            for other in range(walls):
                if cosines[wall, other] < -1 + 1e-12:
                    bounce = min(
                        bounce, max(0.0, -(distances[other] + distance)) * 0.9 * bounces[row]
                    )
            moves[row, wall] += distance + bounce
            for other in range(walls):
                distances[other] -= (distance + bounce) * cosines[wall, other]
    return moves
