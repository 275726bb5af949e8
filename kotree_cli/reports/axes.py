"""The axes and titles of a study's goal, parameters and clock."""

import numpy as np
from numpy.typing import ArrayLike

from kotree_cli.pages import Axis, tick_names
from specs import Spec
from specs.arrays import Floats
from specs.space import Parameter
from specs.tables.dates import YEAR_2001

_LONGEST_GOAL = 32
_LOG_RANGE = 100


def goal_name(spec: Spec) -> str:
    return spec.goal.text if len(spec.goal.text) <= _LONGEST_GOAL else "the goal"


def goal_title(spec: Spec) -> str:
    better = "higher" if spec.maximize else "lower"
    return spec.goal.text + ("" if spec.cover else f" ({better} is better)")


def suits_logs(values: ArrayLike) -> bool:
    finite = np.asarray(values, dtype=np.float64)
    finite = finite[np.isfinite(finite)]
    return bool(len(finite) and finite.min() > 0 and finite.max() > _LOG_RANGE * finite.min())


def parameter_axis(parameter: Parameter, low: float, high: float) -> Axis:
    if parameter.kind == "choice":
        return Axis(parameter.name, labels=tick_names(parameter.choices))
    if parameter.flag:
        return Axis(parameter.name, labels=["off", "on"])
    title = parameter.name + parameter.log * " (log scale)"
    whole = parameter.kind == "integer"
    return Axis(title, "log" if parameter.log else "linear", domain=(low, high), whole=whole)


def clock_axis(seconds: ArrayLike) -> tuple[Axis, Floats]:
    """An axis of dates or of an emulation's hours, and these times as it takes them."""
    times = np.asarray(seconds, dtype=np.float64)
    if times[-1] < YEAR_2001:
        return Axis("emulated time (hours)"), np.where(times < YEAR_2001, times / 3600, np.nan)
    return Axis("time (UTC)", "time"), np.where(times >= YEAR_2001, times, np.nan)
