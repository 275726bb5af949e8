"""The ranked list of cells, kept up from the cells that changed."""

import numpy as np

from generator.model.evidence import ENOUGH, FAILED, Evidence
from generator.model.goal import INFEASIBLE, Goal
from specs.arrays import Floats, Ints

_KEPT = 256
_SWEPT = 128
_CHUNK = 20_000
_MOSTLY_FAILS = 0.5


class Ranking:
    """The tree's best cells. `cells` is best first, and is valid until the tree learns again."""

    def __init__(self, evidence: Evidence, goal: Goal, *, optimistic: bool) -> None:
        self._evidence, self._goal, self._optimistic = evidence, goal, optimistic
        self.cells = np.empty(0, np.int64)
        self.losses = np.empty(0)

    def refresh(self) -> None:
        """Scores the list, the cells that learned, and a slice of the rest.

        The slice brings back a cell that fell off the list when those ahead of it have worsened.
        """
        tree = self._evidence.tree
        swept = (self._evidence.count * 7919 + np.arange(_SWEPT)) % len(tree)
        tree.flag(swept)
        cells = tree.take_flagged()
        if self._optimistic:
            # An ancestor holds all its descendants' extremes, so it would always rank above them.
            deepest = tree.locate(tree.best(cells)[0], evidence=ENOUGH)
            cells = cells[tree.level(deepest) <= tree.level(cells)]
        chunks = np.array_split(cells, len(cells) // _CHUNK + 1)
        losses = np.concatenate([self.score(c, optimistic=self._optimistic) for c in chunks])
        if len(cells) > _KEPT:
            leading = losses <= np.partition(losses, _KEPT)[_KEPT]
            cells, losses = cells[leading], losses[leading]
        order = np.lexsort((cells, losses))[:_KEPT]
        order = order[losses[order] < np.inf]
        self.cells, self.losses = cells[order], losses[order]
        tree.flag(self.cells)

    def widen(self) -> None:
        """Has the next `refresh` score the older, coarser cells too, since the goal has moved."""
        tree = self._evidence.tree
        tree.flag(np.arange(min(len(tree), _CHUNK)))

    def score(self, cells: Ints, *, optimistic: bool) -> Floats:
        """The goal on each cell's statistics, with the parameters at its centre."""
        tree, goal = self._evidence.tree, self._goal
        summary = tree.summary(cells, evidence=ENOUGH)
        losses = goal.of_cells(self._centres(cells), summary, optimistic=optimistic)
        own_best = tree.best(cells)[1]
        # Borrowed statistics must not lift a cell that has no acceptable result of its own.
        losses = np.where(own_best >= goal.hopeless, np.maximum(losses, own_best), losses)
        failure_rate = summary.mean[:, FAILED]
        failing = np.where(failure_rate > _MOSTLY_FAILS, INFEASIBLE * (1 + failure_rate), -np.inf)
        return np.maximum(losses, failing)

    def _centres(self, cells: Ints) -> Floats:
        space = self._goal.spec.space
        if not self._goal.uses_parameters:
            return np.empty((len(cells), 0))
        low, high = space.fit_box(*self._evidence.tree.box(cells))
        return space.from_unit((low + high) / 2)
