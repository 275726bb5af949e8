"""Showing that nothing can keep the rules: by trying every value, or by bounding a formula."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
import scipy

from generator.policies.repair.search import Search
from specs import Spec
from specs.arrays import Floats, Ints
from specs.conditions import Condition, Junction
from specs.expression import Expression, Reference

_MOST_COMBINATIONS, _MOST_AT_A_STEP = 2**21, 2**16
_CHUNK, _KEPT_OF_A_CHUNK = 2**15, 64
_ANYTHING = (-math.inf, math.inf)
# These take their extremes at the ends of their arguments' ranges, or at zero.
_BOUNDED = (
    *(np.add, np.subtract, np.multiply, np.divide, np.negative, np.positive, np.abs, np.power),
    *(np.log, np.log10, np.sqrt, np.rint, np.floor, np.ceil, np.minimum, np.maximum),
)
_SLACK = 1e-9
_Ranges = dict[str, tuple[float, float]]


def by_enumeration(
    search: Search, params: Floats, case: int, count: int, rng: np.random.Generator
) -> tuple[Floats, list[Condition]]:
    """Lists the values of each group of parameters that rules tie together.

    Gives `count` copies of the settings with those groups mended, and the rules of a group that
    certainly cannot be.
    """
    mended = np.tile(params, (count, 1))
    for columns, rules in _groups(search):
        values = [search.values(index) for index in columns.tolist()]
        lists = [each for each in values if each is not None]
        if len(lists) < len(values):
            continue
        found, is_complete = _combinations(
            search, params, case, rules, dict(zip(columns.tolist(), lists, strict=True)), rng
        )
        if len(found):
            mended[:, columns] = found[rng.integers(len(found), size=count)][:, columns]
        elif is_complete:
            return mended, [search.rules[rule] for rule in rules.tolist()]
    return search.settled(mended), []


def _combinations(
    search: Search,
    params: Floats,
    case: int,
    rules: Ints,
    values: dict[int, Floats],
    rng: np.random.Generator,
) -> tuple[Floats, bool]:
    """Adds one parameter at a time, and applies each rule once all its parameters are there.

    Also says whether every combination was tried. If there are too many, it goes on with the
    least, the greatest and some at random, since ordered values leave most room at the extremes.
    """
    is_small = math.prod(map(len, values.values())) <= _MOST_COMBINATIONS
    rows, is_complete, waiting = params[None], True, search.touches[rules].copy()
    if not values:
        return rows[~search.violations(rows, np.array([case]), rules).any(axis=1)], True
    for index, listed in values.items():
        most = max((_MOST_COMBINATIONS if is_small else _MOST_AT_A_STEP) // max(len(listed), 1), 1)
        if len(rows) > most:
            order, third = np.argsort(rows[:, list(values)].sum(axis=1)), most // 3
            chosen = [
                order[:third],
                order[len(order) - third :],
                rng.choice(order, most - 2 * third),
            ]
            rows, is_complete = rows[np.unique(np.concatenate(chosen))], False
        was_waiting, waiting[:, index] = waiting.any(axis=1), False
        due = rules[was_waiting & ~waiting.any(axis=1)]
        kept = [rows[:0]]
        for start in range(0, len(rows) * len(listed), _CHUNK):
            numbers = np.arange(start, min(start + _CHUNK, len(rows) * len(listed)))
            trials = rows[numbers // len(listed)]
            trials[:, index] = listed[numbers % len(listed)]
            if len(due):
                broken = search.violations(search.settled(trials), np.full(len(trials), case), due)
                trials = trials[~broken.any(axis=1)]
            kept.append(
                trials if waiting.any() else trials[rng.permutation(len(trials))[:_KEPT_OF_A_CHUNK]]
            )
        rows = np.vstack(kept)
    return rows, is_complete


def out_of_reach(spec: Spec, search: Search, case: int) -> list[Condition]:
    """The rules whose two sides can never meet, by interval arithmetic."""
    ranges = {p.name: p.limits or (p.low, p.high) for p in spec.space}
    for parameter in spec.space:
        if parameter.choices and (numbers := parameter.choice_numbers) is not None:
            ranges[parameter.name] = numbers.min(), numbers.max()
    formulas = (*spec.lets.values(), *search.rules)
    lookup = spec.lookup(spec.space.low[None], np.array([case]))
    for reference in (r for formula in formulas for r in formula.references if not r.view):
        if reference.name in search.columns:
            ranges[reference.name] = lookup(reference)[0], lookup(reference)[0]
    for name, let in spec.lets.items():
        ranges[name] = _range(let, ranges)
    return [rule for rule in search.rules if _never_holds(rule, ranges)]


def _never_holds(rule: Condition, ranges: _Ranges) -> bool:
    if isinstance(rule, Junction):
        verdicts = (_never_holds(part, ranges) for part in rule.parts)
        return any(verdicts) if rule.operator == "and" else all(verdicts)
    if rule.guards:
        return False
    left, right = _range(rule.left, ranges), _range(rule.right, ranges)
    slack = _SLACK * max((abs(end) for end in (*left, *right) if math.isfinite(end)), default=0)
    always_above, always_below = left[0] > right[1] + slack, left[1] < right[0] - slack
    verdicts_by_sign = {"<": always_above, ">": always_below, "=": always_above or always_below}
    return verdicts_by_sign.get(rule.operator[0], False)


def _groups(search: Search) -> Iterator[tuple[Ints, Ints]]:
    """The parameters and the rules of each group. A rule on no parameter is a group too."""
    touches = scipy.sparse.csr_array(search.touches.astype(np.int64))
    count, labels = scipy.sparse.csgraph.connected_components(touches @ touches.T)
    for label in range(count):
        rules = np.flatnonzero(labels == label)
        yield np.flatnonzero(search.touches[rules].any(axis=0)), rules


def _range(formula: Expression, ranges: _Ranges) -> tuple[float, float]:
    def leaf(step: float | Reference) -> tuple[float, float]:
        if isinstance(step, Reference):
            return _ANYTHING if step.view else ranges[step.name]
        return step, step

    return formula.fold(leaf, _bounds)


def _bounds(operation: np.ufunc, *ranges: tuple[float, float]) -> tuple[float, float]:
    if operation in (np.sin, np.cos):
        return -1.0, 1.0
    first_low, (last_low, last_high) = ranges[0][0], ranges[-1]
    has_pole = operation is np.divide and last_low <= 0 <= last_high
    if operation is np.power and first_low <= 0:
        has_pole = last_low < last_high or last_low < 0
    if has_pole or operation not in _BOUNDED:
        return _ANYTHING
    ends = ([low, high, min(max(low, 0), high)] for low, high in ranges)
    values = np.array([operation(*np.array(corner, dtype=float)) for corner in product(*ends)])
    return _ANYTHING if np.isnan(values).any() else (values.min(), values.max())
