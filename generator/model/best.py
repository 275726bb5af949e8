"""The settings that a study recommends."""

from dataclasses import dataclass

import numpy as np

from generator.model.evidence import ENOUGH, Evidence
from generator.model.goal import INFEASIBLE, Goal, uses_spread
from generator.model.ranking import Ranking
from kotree import Summary
from specs import KotreeError
from specs.arrays import Floats
from specs.space import Space, Value

_Z_95 = 1.96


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
        goal: The estimate of the goal there, in the goal's own units.
        interval: The ends of that estimate's 95% interval, or None until there are two results.
        count: The number of results that the estimate is worth.
        observed_params: Where the best single result fell. Under noise, that is partly luck.
        observed_goal: That result's goal. Both are None if the goal uses a spread, which one
            result does not have.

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
    interval: tuple[float, float] | None
    count: int
    observed_params: dict[str, Value] | None
    observed_goal: float | None


def best_of_cells(evidence: Evidence, goal: Goal, ranking: Ranking) -> Best:
    """The best point of the cell with the best means."""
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
    return estimated_best(evidence, goal, points, summary, int(np.lexsort((losses, usable))[0]))


def estimated_best(
    evidence: Evidence, goal: Goal, points: Floats, summary: Summary, row: int
) -> Best:
    """One row of `points`, with the goal that its statistics give."""
    space = goal.spec.space
    params = _params(space, points[[row]])
    summary = Summary(*(field[[row]] for field in summary))
    estimate = goal.sign * float(goal.of_cells(params, summary)[0])
    margin = _Z_95 * float(goal.standard_error(params, summary)[0])
    _check_reportable(evidence, estimate)
    if _hides_noise(summary.mean[0], goal):
        margin = np.nan
    observed = not uses_spread(goal.spec.goal) and evidence.incumbent.loss < INFEASIBLE
    return Best(
        params=space.describe(params[0]),
        goal=estimate,
        interval=(estimate - margin, estimate + margin) if np.isfinite(margin) else None,
        count=max(round(summary.n[0, goal.main_column]), 1),
        observed_params=space.describe(evidence.incumbent.params) if observed else None,
        observed_goal=goal.sign * evidence.incumbent.loss if observed else None,
    )


def exact_best(evidence: Evidence, goal: Goal) -> Best:
    """For a program without noise, whose best result needs no second look."""
    params, value = (
        goal.spec.space.describe(evidence.incumbent.params),
        goal.sign * evidence.incumbent.loss,
    )
    _check_reportable(evidence, value)
    interval = None if _hides_noise(evidence.incumbent.values, goal) else (value, value)
    return Best(params, value, interval, 1, params, value)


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
