"""The settings that a study recommends."""

from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from generator.model.evidence import ENOUGH, FAILED, Evidence
from generator.model.front.estimates import Estimates
from generator.model.goal import INFEASIBLE, Goal
from generator.model.measurement import Z_95, Interval, Measurement
from generator.model.model import Model
from generator.model.ranking import Ranking
from generator.model.runs import first_of_each
from kotree import Summary
from specs import KotreeError
from specs.arrays import Floats
from specs.space import Space, Value
from specs.spec import MEASURED

_Figure = TypeVar("_Figure")


class NoBestError(KotreeError, LookupError):
    """No result so far can be recommended. It is a `KotreeError` and a `LookupError`.

    Examples:
        >>> from generator import Study
        >>> from specs import parse_spec
        >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
        >>> try:
        ...     study.best()
        ... except NoBestError as error:
        ...     print(error)
        no result so far gives the goal a value
    """


@dataclass(frozen=True)
class Best:
    """The setting that a study recommends, and the goal that can be expected there.

    Attributes:
        params: The setting, by name. A choice is its word.
        goal: The goal there, in the goal's own units.
        interval: The ends of its 95% interval, which are equal if it is exact. It is None while
            the results are too few.
        count: The number of runs that it was measured by, or that the estimate is worth.
        observed_params: Where the best single result fell. Under noise, that is partly luck.
        observed_goal: That result's goal. Both are None if the goal uses a spread, which one
            result does not have.
        metrics: The mean of each metric there, by name.
        failure_rate: The share of jobs that fail there.
        confirmed: Whether the figures come from running this very setting again, after it was
            picked, or from a program whose repeats agree. If not, luck may flatter them.
        goals: The value of each `@goal` line, in the spec's order. `goal` is the first.

    Examples:
        >>> from generator import Study
        >>> from specs import parse_spec
        >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
        >>> study.observe([7, 7, 7], [1, 2, 3])
        >>> best = study.best()
        >>> best.params, best.goal, best.count, best.observed_goal
        ({'x': 7.0}, 2.0, 3, 1.0)
    """

    params: dict[str, Value]
    goal: float
    interval: Interval | None
    count: int
    observed_params: dict[str, Value] | None
    observed_goal: float | None
    metrics: dict[str, float] = field(default_factory=dict)
    failure_rate: float = 0.0
    confirmed: bool = False
    metric_intervals: dict[str, Interval | None] = field(default_factory=dict)
    gain: float | None = None  # over the default setting, on the same cases; above 0 is better
    gain_interval: Interval | None = None
    is_measured: bool = False  # at this very setting, and not estimated from others near it
    cases: int = 0  # that gave the measurement a value
    failed_cases: int = 0  # that never did
    goals: tuple[float, ...] = ()
    goal_intervals: tuple[Interval | None, ...] = ()

    def __post_init__(self) -> None:
        if not self.goals:
            object.__setattr__(self, "goals", (self.goal,))
            object.__setattr__(self, "goal_intervals", (self.interval,))

    @property
    def is_exact(self) -> bool:
        """Whether its repeats agreed, so that the goal is known without error."""
        return self.confirmed and self.goal_intervals == tuple((g, g) for g in self.goals)


def best_of_cells(evidence: Evidence, goal: Goal, ranking: Ranking, most: int = 1) -> list[Best]:
    """The best points of the cells with the best means."""
    tree = evidence.tree
    if not len(ranking.cells):
        raise NoBestError("no result so far gives the goal a value")
    points, own_losses = tree.best(ranking.cells)
    summary = tree.summary(ranking.cells, evidence=ENOUGH)
    losses = goal.of_cells(goal.spec.space.from_unit(points), summary)
    losses[own_losses >= goal.hopeless] = np.inf
    if losses.min() >= INFEASIBLE:
        raise NoBestError("no settings tried so far keep the constraints")
    # The ranking puts cells that mostly fail last, and so does this.
    usable = np.maximum(losses, np.where(ranking.losses < INFEASIBLE, -np.inf, INFEASIBLE / 1.5))
    rows = np.lexsort((losses, usable))
    rows = rows[losses[rows] < INFEASIBLE]
    rows = rows[first_of_each(points[rows])][:most]
    rates = summary.mean[:, FAILED].clip(0, 1)
    return [
        estimated_best(
            evidence, goal, points[row], Summary(*(f[[row]] for f in summary)), rates[row]
        )
        for row in rows.tolist()
    ]


def estimated_best(
    evidence: Evidence, goal: Goal, point: Floats, summary: Summary, failure_rate: float
) -> Best:
    """A point of the unit cube, with the goal that one row of statistics gives."""
    space = goal.spec.space
    params = _params(space, point[None])
    estimate = goal.sign * float(goal.unconstrained(params, summary)[0])
    margin = Z_95 * float(goal.standard_error(params, summary)[0])
    _check_reportable(evidence, estimate)
    if _hides_noise(summary.mean[0], goal):
        margin = np.nan
    return Best(
        space.describe(params[0]),
        estimate,
        (estimate - margin, estimate + margin) if np.isfinite(margin) else None,
        max(round(np.nan_to_num(summary.n[0, goal.main_column], posinf=1)), 1),
        *(None, None),
        metrics=_by_name(goal, summary.mean[0].tolist()),
        failure_rate=float(failure_rate),
    )


def measured_best(
    evidence: Evidence, goal: Goal, measured: Measurement, default: Measurement | None
) -> Best:
    """A setting with the figures that its own runs give."""
    value, means = goal.sign * measured.loss, measured.summary.mean[0]
    _check_reportable(evidence, value)
    best = Best(
        goal.spec.space.describe(measured.params[0]),
        value,
        None if _hides_noise(means, goal) else measured.goal_interval(),
        measured.count,
        *(None, None),
        metrics=_by_name(goal, means.tolist()),
        failure_rate=float(measured.runs.failed.mean()),
        confirmed=True,
        metric_intervals=_by_name(goal, [*map(measured.interval, range(len(goal.columns)))]),
        is_measured=True,
        cases=len(measured.cases) if goal.spec.cases else 0,
        failed_cases=len(measured.unsolved) if goal.spec.cases else 0,
    )
    if not default or (default.params == measured.params).all():
        return best
    gain, margin = measured.lead_over(default) or (np.nan, np.nan)
    ends = (gain - margin, gain + margin) if np.isfinite(margin) else None
    return replace(best, gain=gain, gain_interval=ends) if np.isfinite(gain) else best


def point_of_front(model: Model, found: Estimates, row: int, is_noise_known: bool) -> Best:
    """Until repeats have shown whether there is noise, its figures have no intervals."""
    goal = model.goal
    goals, means = (goal.signs * found.losses[row]).tolist(), found.means[row].tolist()

    def intervals(values: list[float], errors: Floats) -> list[Interval | None]:
        pairs = zip(values, (Z_95 * errors).tolist(), strict=True)
        return [(v - margin, v + margin) if is_noise_known else None for v, margin in pairs]

    of_goals, of_means = intervals(goals, found.doubts[row]), intervals(means, found.errors[row])
    if goal.needs_cells:
        of_goals = [None] * len(goals)
    return Best(
        goal.spec.space.describe(found.params[row]),
        goals[0],
        of_goals[0],
        int(found.counts[row]),
        *(None, None),
        metrics=_by_name(goal, means),
        failure_rate=float(found.failures[row] / found.runs[row]),
        confirmed=all(ends and ends[0] == ends[1] for ends in of_goals),
        metric_intervals=_by_name(
            goal, [ends if c in goal.scored_columns else None for c, ends in enumerate(of_means)]
        ),
        is_measured=True,
        goals=tuple(goals),
        goal_intervals=tuple(of_goals),
    )


def _by_name(goal: Goal, values: list[_Figure]) -> dict[str, _Figure]:
    """Of the metrics, without the columns that only hold a formula's values."""
    named = zip(goal.columns, values, strict=False)
    return {name: value for name, value in named if name in (*goal.spec.metric_names, *MEASURED)}


def _check_reportable(evidence: Evidence, value: float) -> None:
    if not evidence.successes:
        raise NoBestError("every job so far has failed, and counts as its penalty")
    if abs(value) >= INFEASIBLE / 2:
        raise NoBestError(f"the goal is beyond ±{INFEASIBLE / 2:g}, the limit; scale it down")


def _hides_noise(values: Floats, goal: Goal) -> bool:
    """The variance of values this small is zero in a float, however noisy they are."""
    sizes = np.abs(values[goal.scored_columns])
    return bool(((sizes > 0) & (sizes < 1 / INFEASIBLE)).any())


def _params(space: Space, points: Floats) -> Floats:
    """Back from the cube, whose round trip turns 0.3 into 0.30000000000000004."""
    params = space.from_unit(points)
    short = np.array([float(f"{x:.12g}") for x in params.flat]).reshape(params.shape)
    return np.where(space.to_unit(short) == points, short, params)
