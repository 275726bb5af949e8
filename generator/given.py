"""Settings that a person gives: the spec's defaults, `kotree try` and `Study.enqueue`."""

import logging
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from generator.batches import Settings
from generator.model.goal import Goal
from generator.model.rules import rule_text
from specs import InputError, Spec
from specs.arrays import Floats, Ints
from specs.cases import Cases, spread_order
from specs.errors import quoted, suggest
from specs.space import Space, Value
from specs.spec import NO_CASE

MOST_JOBS = 1_000_000  # that can be asked for at once
_SAMPLE_CASES = 30
_ON_GRID = 1e-6  # of a step, so that 0.1 + 0.2 will do for 0.3
_log = logging.getLogger(__name__)


class SettingQueue:
    """Settings that wait to become jobs, in order."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def __len__(self) -> int:
        return len(self.settings)

    def add(self, settings: Settings) -> None:
        self.settings = Settings.join([self.settings, settings])

    def take(self, most: int) -> Settings:
        taken, self.settings = self.settings[:most], self.settings[most:]
        return taken


def sample_cases(spec: Spec) -> Ints:
    """The cases that a given setting runs on, unless others are named.

    These are all of them, or 30 that are spread over the table. They depend on no seed, so any two
    settings can be compared.
    """
    if not spec.cases:
        return np.array([NO_CASE])
    return spread_order(len(spec.cases))[:_SAMPLE_CASES]


def stated_defaults(space: Space) -> Floats:
    """NaN for a parameter that has no default, unless it is a fidelity, which is then full."""
    is_stated = space.is_fidelity | [parameter.default is not None for parameter in space]
    return np.where(is_stated, space.resting, np.nan)


def default_settings(goal: Goal) -> Settings:
    """The spec's default setting on each sample case at which it keeps the constraints."""
    spec = goal.spec
    if spec.space.defaults is None:
        return Settings.none(spec.space)
    settings = Settings.on_cases(spec.as_run(spec.space.defaults[None]), sample_cases(spec))
    return without_illegal(goal, settings, "the default setting")


def without_illegal(goal: Goal, settings: Settings, what: str) -> Settings:
    """Passes over those that break a constraint, with a warning."""
    illegal = goal.illegality(settings.params, settings.cases) > 0
    if illegal.any():
        cases = len(np.unique(settings.cases[illegal]))
        where = f" for {cases:,} case{'s' * (cases > 1)}" if goal.spec.cases else ""
        _log.warning("%s is passed over%s: it %s", what, where, _fault(goal, settings[illegal]))
    return settings[~illegal]


def case_key(cases: Cases) -> str | None:
    """The first column that tells the cases apart."""
    table = cases.table
    return next((name for name in table.columns if len(set(table.text(name))) == len(table)), None)


def named_cases(cases: Cases, names: Sequence[str], *, by_key: bool = True) -> Ints:
    """Each name is a case's cell under `case_key`, or else its number from 1."""
    keys = cases.table.text(key) if by_key and (key := case_key(cases)) else []
    rows = {str(row + 1): row for row in range(len(cases))}
    rows |= {name: row for row, name in enumerate(keys)}
    for name in names:
        if name not in rows:
            raise InputError(
                f"there is no case {quoted(name)}{suggest(name, keys)}; "
                f"give its name, or a number from 1 to {len(cases)}"
            )
    return np.array([rows[name] for name in names], dtype=np.int64)


def named_values(space: Space, settings: Sequence[Mapping[str, object]]) -> Floats:
    """A row for each setting, with NaN for the parameters that it does not name."""
    columns = {name: index for index, name in enumerate(space.names)}
    params = np.full((len(settings), len(space)), np.nan)
    for row, setting in zip(params, settings, strict=True):
        for name, value in setting.items():
            if name not in columns:
                raise InputError(f"there is no parameter '{name}'{suggest(str(name), space.names)}")
            row[columns[name]] = space.parameters[columns[name]].number(str(value))
    return params


def named_settings(spec: Spec, params: Floats) -> list[dict[str, Value]]:
    """The reverse of `named_values`. A parameter that is inactive, with no default, is left out."""
    is_absent = ~spec.active(params) & [bool(spec.may_lack(name)) for name in spec.space.names]
    rows = zip(map(spec.space.describe, params), ~is_absent, strict=True)
    return [dict(compress(setting.items(), is_present)) for setting, is_present in rows]


def given_settings(
    goal: Goal, params: Floats, cases: Ints | None = None, base: Floats | None = None
) -> Settings:
    """As `Settings.on_cases`, with the sample as the default cases.

    A NaN takes its value from `base`, which is by default the spec's defaults. It raises
    `InputError` for a row that is incomplete, is outside the space, or can run on no case.
    """
    spec = goal.spec
    cases = sample_cases(spec) if cases is None else cases
    each = cases.shape[-1]
    check_count(len(params) * each)
    is_named, params = ~np.isnan(params), runnable(spec, params, base)
    # A table has a cell for every parameter, so only a value that is never used is suspect.
    is_unused = is_named.any(axis=0) & ~spec.active(params).any(axis=0)
    for name in (spec.space.names[index] for index in np.flatnonzero(is_unused)):
        _log.warning(
            "%s is not used, since it applies only if %s", name, spec.conditions[name].text
        )
    settings = Settings.on_cases(params, cases)
    illegal = goal.illegality(settings.params, settings.cases) > 0
    for row in np.flatnonzero(illegal.reshape(len(params), each).all(axis=1))[:1]:
        fault = _fault(goal, settings[row * each :])
        raise InputError(f"{_which(row, params) or 'this setting '}{fault}")
    return without_illegal(goal, settings, "a given setting")


def filled_in(spec: Spec, params: Floats, base: Floats | None = None) -> Floats:
    """Each NaN takes its value from `base`, as in `given_settings`, unless it is inactive."""
    base = stated_defaults(spec.space) if base is None else base
    params = spec.canonical(np.where(np.isnan(params), base, params))
    for row in np.flatnonzero(np.isnan(params).any(axis=1))[:1]:
        missing = ", ".join(compress(spec.space.names, np.isnan(params[row])))
        raise InputError(
            f"{_which(row, params)}give a value for {missing} too, or a default in the spec"
        )
    return params


def runnable(spec: Spec, params: Floats, base: Floats | None = None) -> Floats:
    """Whole settings as the program would get them, with every value checked."""
    params = filled_in(spec, params, base)
    for parameter, column in zip(spec.space, params.T, strict=True):
        parameter.check(column)
        low, high = parameter.limits or (parameter.low, parameter.high)
        for row in np.flatnonzero((column < low) | (column > high))[:1]:
            raise InputError(
                f"{_which(row, params)}{parameter.name} = {column[row]:.12g} is outside its "
                f"range, [{low:.12g} {high:.12g}]; widen that in the spec to try it"
            )
    nearest = spec.space.snapped(params)
    is_off_grid = np.abs(params - nearest) > _ON_GRID * spec.space.steps
    for row, index in np.argwhere(is_off_grid)[:1]:
        parameter = spec.space.parameters[index]
        raise InputError(
            f"{_which(row, params)}{parameter.name} = {params[row, index]:.12g} is not on its "
            f"steps of {parameter.step:.12g} from {parameter.low:.12g}; the nearest is "
            f"{nearest[row, index]:.12g}"
        )
    return spec.as_run(nearest)


def check_count(jobs: int) -> None:
    if jobs > MOST_JOBS:
        raise InputError(f"cannot add {jobs:,} jobs at once; the limit is {MOST_JOBS:,}")


def _which(row: int, params: Floats) -> str:
    return f"setting {row + 1}: " if len(params) > 1 else ""


def _fault(goal: Goal, settings: Settings) -> str:
    """What makes the first of these illegal."""
    lookup = goal.spec.lookup(settings.params[:1], settings.cases[:1])
    broken = (rule for rule in goal.rules if rule.violation(lookup, 1)[0] > 0)
    return f"does not {rule_text(next(broken))}"
