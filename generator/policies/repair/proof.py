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

_MOST_COMBINATIONS, _CHUNK = 2**21, 2**15
_ANYTHING = (-math.inf, math.inf)
# These take their extremes at the ends of their arguments' ranges, or at zero.
_BOUNDED = (
    *(np.add, np.subtract, np.multiply, np.divide, np.negative, np.positive, np.abs, np.power),
    *(np.log, np.log10, np.sqrt, np.rint, np.floor, np.ceil, np.minimum, np.maximum),
)
_SLACK = 1e-9
_Ranges = dict[str, tuple[float, float]]


def by_enumeration(search: Search, params: Floats, case: int) -> tuple[Floats, list[Condition]]:
    """Tries all combinations of each small group of parameters that rules tie together.

    Gives the settings with those groups mended, and the rules of a group that cannot be.
    """
    params = params.copy()
    for columns, rules in _groups(search):
        values = [search.values(index) for index in columns.tolist()]
        lists = [each for each in values if each is not None]
        shape = tuple(map(len, lists))
        if len(lists) < len(values) or math.prod(shape) > _MOST_COMBINATIONS:
            continue
        for start in range(0, math.prod(shape), _CHUNK):
            numbers = np.arange(start, min(start + _CHUNK, math.prod(shape)))
            trials = np.tile(params, (len(numbers), 1))
            for index, listed in zip(columns, lists, strict=True):
                numbers, places = np.divmod(numbers, len(listed))
                trials[:, index] = listed[places]
            trials = search.settled(trials)
            kept = ~search.violations(trials, np.full(len(trials), case), rules).any(axis=1)
            if kept.any():
                params = trials[kept.argmax()]
                break
        else:
            return params, [search.rules[rule] for rule in rules.tolist()]
    return params, []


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
