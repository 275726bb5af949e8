"""The settings that a study recommends."""

from dataclasses import dataclass

import numpy as np

from generator.model.evidence import ENOUGH, Evidence
from generator.model.goal import INFEASIBLE, Goal, uses_spread
from generator.model.ranking import Ranking
from specs import Floats, KotreeError, Space, Value

_Z_95 = 1.96


class NoBestError(KotreeError, LookupError):
    """No result so far can be recommended."""


@dataclass(frozen=True)
class Best:
    """The best point of the cell with the best means, and the goal that those means give.

    `observed_*` is the single best result, which under noise is partly luck. It is None when the
    goal uses a spread, which one result does not have.
    """

    params: dict[str, Value]
    goal: float
    interval: tuple[float, float] | None  # 95%; None until there are two results
    count: int  # results in the cell
    observed_params: dict[str, Value] | None
    observed_goal: float | None


def recommend(evidence: Evidence, goal: Goal, ranking: Ranking) -> Best:
    tree, space = evidence.tree, goal.spec.space
    if not len(ranking.cells):
        raise NoBestError("no result so far gives the goal a value")
    points, own_losses = tree.best(ranking.cells)
    params = _params(space, points)
    summary = tree.summary(ranking.cells, evidence=ENOUGH)
    losses = np.where(own_losses < INFEASIBLE, goal.of_cells(params, summary), np.inf)
    if losses.min() >= INFEASIBLE:
        raise NoBestError("no settings tried so far keep the constraints")
    # The ranking puts cells that mostly fail last, and so does this.
    usable = np.maximum(losses, np.where(ranking.losses < INFEASIBLE, -np.inf, INFEASIBLE / 1.5))
    row = int(np.lexsort((losses, usable))[0])
    estimate = goal.sign * float(losses[row])
    margin = _Z_95 * float(goal.standard_error(params, summary)[row])
    point, loss = tree.best([tree.root])
    observed = not uses_spread(goal.spec.goal)
    return Best(
        params=space.describe(params[row]),
        goal=estimate,
        interval=(estimate - margin, estimate + margin) if np.isfinite(margin) else None,
        count=int(summary.n[row, 0]),
        observed_params=space.describe(_params(space, point)[0]) if observed else None,
        observed_goal=goal.sign * float(loss[0]) if observed else None,
    )


def _params(space: Space, points: Floats) -> Floats:
    """Back from the cube, whose round trip turns 0.3 into 0.30000000000000004."""
    params = space.from_unit(points)
    short = np.array([float(f"{x:.12g}") for x in params.flat]).reshape(params.shape)
    return np.where(space.to_unit(short) == points, short, params)
