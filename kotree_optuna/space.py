"""The spec that an Optuna study's trials imply. Optuna learns its space only as trials run."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from specs import limits
from specs.arrays import Floats

_NUMERIC = FloatDistribution, IntDistribution
# A parent with more values would explain any absence, since its values seldom repeat.
_MOST_INTEGERS = 32


class SearchSpace:
    """Every parameter that a trial has had, over the widest range that it has had.

    In the spec, parameter number i is `p<i>` and a choice is its index, so any name or choice
    will do. The objectives are `v<i>` and the constraints `c<i>`.
    """

    def __init__(self) -> None:
        self.distributions: dict[str, BaseDistribution] = {}
        self.constraints: dict[str, None] = {}
        # For each set of names that a trial had, the values of its categories and small integers.
        self._branches: dict[frozenset[str], dict[str, set[float]]] = {}

    def add(self, trial: FrozenTrial) -> None:
        for name, distribution in trial.distributions.items():
            self.distributions[name] = _widened(self.distributions.get(name), distribution)
        # One that failed or was pruned may not have reached all its parameters.
        if trial.state == TrialState.COMPLETE:
            self.constraints |= dict.fromkeys(trial.constraints)
            values = self._branches.setdefault(frozenset(trial.params), defaultdict(set))
            for name, value in _internal_values(trial).items():
                if _can_branch(self.distributions[name]):
                    values[name].add(value)

    def spec_text(self, directions: Sequence[StudyDirection]) -> str:
        if len(directions) > limits.GOALS:
            raise ValueError(f"kotree takes up to {limits.GOALS} objectives, not {len(directions)}")
        lines = []
        for index, (name, distribution) in enumerate(self.distributions.items()):
            condition = next(self._conditions(name), "")
            lines.append(f"@parameter p{index} {_domain(distribution)}{condition}")
        for index, direction in enumerate(directions):
            lines += f"@metric v{index}", f"@goal {direction.name.lower()} v{index}"
        for index in range(len(self.constraints)):
            lines += f"@metric c{index}", f"@constraint c{index} <= 0"
        return "\n".join(lines)

    def row(self, trial: FrozenTrial) -> Floats:
        """A trial's setting as the spec has it, with NaN for the parameters that it lacks."""
        values = _internal_values(trial)
        pairs = self.distributions.items()
        return np.array([_steps(each, values.get(name, np.nan)) for name, each in pairs])

    def params(self, row: Floats) -> dict[str, Any]:
        """The reverse of `row`, for a whole setting."""
        pairs = zip(self.distributions.items(), row.tolist(), strict=True)
        return {name: _value(each, number) for (name, each), number in pairs}

    def metrics(self, trial: FrozenTrial) -> list[float]:
        """A constraint that a trial did not set holds, as it does for Optuna."""
        constraints = trial.constraints
        return [*trial.values, *(constraints.get(name, 0.0) for name in self.constraints)]

    def _conditions(self, name: str) -> Iterator[str]:
        """An `if` for each earlier parameter whose value tells whether a trial had this one."""
        if all(name in names for names in self._branches):
            return
        for index, (parent, distribution) in enumerate(self.distributions.items()):
            if parent == name:
                return
            if not _can_branch(distribution):
                continue
            if any(name in names and parent not in names for names in self._branches):
                continue
            on: set[float] = set()
            off: set[float] = set()
            for names, values in self._branches.items():
                (on if name in names else off).update(values.get(parent, ()))
            if not on or not off or on & off:
                continue
            # A value that no trial has had yet may need the parameter, so it counts as on.
            if isinstance(distribution, IntDistribution) and max(off) < min(on):
                yield f" if p{index} > {_steps(distribution, max(off)):.0f}"
            else:
                others = (f"p{index} != {_steps(distribution, x):.0f}" for x in sorted(off))
                yield f" if {' and '.join(others)}"


def _internal_values(trial: FrozenTrial) -> dict[str, float]:
    # Another thread may be adding to a trial that runs.
    params, distributions = dict(trial.params), trial.distributions
    return {name: distributions[name].to_internal_repr(x) for name, x in params.items()}


def nearest(distribution: BaseDistribution, value: Any) -> Any:
    """The value, or the closest that this distribution has."""
    if isinstance(distribution, _NUMERIC):
        inside = min(max(value, distribution.low), distribution.high)
        return _value(distribution, _steps(distribution, inside))
    return value


def _can_branch(distribution: BaseDistribution) -> bool:
    if isinstance(distribution, IntDistribution):
        return distribution.high - distribution.low < _MOST_INTEGERS * distribution.step
    return isinstance(distribution, CategoricalDistribution)


def _widened(known: BaseDistribution | None, new: BaseDistribution) -> BaseDistribution:
    if not isinstance(known, _NUMERIC) or not isinstance(new, _NUMERIC) or known == new:
        return new
    wide = copy.copy(known)
    wide.low, wide.high = min(known.low, new.low), max(known.high, new.high)
    if known.step != new.step or (known.step and (known.low - new.low) % known.step):
        wide.step = 1 if isinstance(known, IntDistribution) else None
    return wide


def _grid(distribution: BaseDistribution) -> tuple[float, float] | None:
    """The origin and the step, if the spec counts this parameter in steps."""
    if isinstance(distribution, _NUMERIC) and distribution.step and not distribution.log:
        return distribution.low, distribution.step
    return None


def _steps(distribution: BaseDistribution, value: float) -> float:
    grid = _grid(distribution)
    return float(np.rint((value - grid[0]) / grid[1])) if grid else value


def _value(distribution: BaseDistribution, number: float) -> Any:
    if grid := _grid(distribution):
        assert isinstance(distribution, _NUMERIC)
        number = min(grid[0] + number * grid[1], distribution.high)
    return distribution.to_external_repr(number)


def _domain(distribution: BaseDistribution) -> str:
    if isinstance(distribution, CategoricalDistribution):
        return f"choice [{' '.join(map(str, range(len(distribution.choices))))}]"
    assert isinstance(distribution, _NUMERIC)
    if _grid(distribution):
        return f"integer [0 {_steps(distribution, distribution.high):.0f}]"
    kind = "integer" if isinstance(distribution, IntDistribution) else "real"
    return f"{kind} [{distribution.low} {distribution.high}]{' log' * distribution.log}"
