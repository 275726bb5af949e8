"""A tree of running statistics over the unit cube and its ever smaller hypercubes."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kotree.nodes import FLAGGED, NONE, ROOT, SIZE, Floats, Grid, Ints, Nodes

DEFAULT_MEMORY = 10**9
MAX_HEIGHT = 30
# Thirty doublings above and thirty halvings below still fit one 64-bit coordinate.
REACH = 2.0**28
_MIN_CAPACITY = 256
_NODE_FIELDS = ("parent", "code", "level", "results", "stats", "point", "loss", "is_flagged")


class Summary(NamedTuple):
    """The statistics of some cells of a `KOTree`.

    Each field is an array with a row for each cell and a column for each of the tree's columns.
    A statistic that is not known is NaN.

    Attributes:
        n: How many values the cell has learned.
        mean: Their mean.
        variance: Their sample variance, which divides by n - 1.
        min: The least of them.
        max: The greatest of them.

    Examples:
        >>> from kotree import KOTree
        >>> tree = KOTree(dimensions=1, columns=1)
        >>> tree.learn([[0.1], [0.2], [0.9]], [[1.0], [3.0], [8.0]])
        >>> summary = tree.summary([tree.root])
        >>> print(summary.n, summary.mean, summary.variance, summary.min, summary.max)
        [[3.]] [[4.]] [[13.]] [[1.]] [[8.]]
    """

    n: Floats
    mean: Floats
    variance: Floats
    min: Floats
    max: Floats


class KOTree:
    """Running statistics over the unit cube and its ever smaller cells, learned in one pass.

    This is the knowledge organization tree of Estrada and Taufer (SC12). Each level halves every
    dimension, and cells exist only where results fell. A cell is named by an integer, which is
    valid until the next call of `learn`.

    Args:
        dimensions: The number of coordinates of a point.
        columns: The number of values that a result has.
        height: The most times that the cube is halved, from 0 to 30.
        resolution: The least distance between two points that differ, for all dimensions or for
            each. A dimension is not halved further once such points are in separate cells.
        max_bytes: The most memory that the tree may take, 10**9 bytes by default. At that size
            it drops the emptier half of its cells, whose parents keep their results.

    Raises:
        ValueError: `dimensions` or `columns` is below 1, or `height` is out of range.

    Examples:
        >>> from kotree import KOTree
        >>> tree = KOTree(dimensions=1, columns=1)
        >>> tree.learn([[0.1], [0.2], [0.9]], [[1.0], [3.0], [8.0]])

        Two results lie near 0.15. Near 0.9 there is only one, so the whole cube answers.

        >>> tree.predict([[0.15], [0.9]], evidence=2).mean.tolist()
        [[2.0], [4.0]]
    """

    def __init__(
        self,
        dimensions: int,
        columns: int,
        *,
        height: int = 6,
        resolution: ArrayLike = 0.0,
        max_bytes: int = DEFAULT_MEMORY,
    ) -> None:
        if dimensions < 1 or columns < 1:
            raise ValueError(f"a tree needs a dimension and a column, not {dimensions}, {columns}")
        if not 0 <= height <= MAX_HEIGHT:
            raise ValueError(f"the height must be from 0 to {MAX_HEIGHT}, not {height}")
        finest = np.maximum(np.broadcast_to(resolution, dimensions), 2.0**-height)
        self._splits = np.maximum(np.ceil(-np.log2(finest) - 1e-9), 0).astype(np.int64)
        height = int(self._splits.max())
        self._grid = Grid(height, np.zeros(dimensions, np.int64), -1 << (height - self._splits))
        self._nodes = _root_only(dimensions, columns)
        row_bytes = sum(getattr(self._nodes, name).nbytes for name in _NODE_FIELDS)
        # Beside its row, a node takes up to 4 slots, a place among the flagged, and working
        # space while the tree is coarsened.
        self._max_nodes = max(_MIN_CAPACITY, min(max_bytes // (row_bytes + 48), 2**30))
        self._resize(_MIN_CAPACITY)

    def __len__(self) -> int:
        return int(self._nodes.header[SIZE])

    @property
    def root(self) -> int:
        """The cell that holds all others."""
        return int(self._nodes.header[ROOT])

    @property
    def nbytes(self) -> int:
        """The memory that the tree's arrays take, in bytes."""
        return sum(array.nbytes for array in self._nodes)

    def learn(self, points: ArrayLike, values: ArrayLike, losses: ArrayLike | None = None) -> None:
        """Adds results, one a row.

        Args:
            points: Where they fell, as [rows, dimensions]. A point outside the unit cube expands
                the tree, and nothing has to be learned again.
            values: What was measured, as [rows, columns]. A value that is NaN or infinite is left
                out of its column.
            losses: A number for each row, lower being better. Each cell remembers its point of
                least loss, which `best` gives.

        Raises:
            ValueError: An array has the wrong shape, or a coordinate is not finite or is beyond
                2**28.

        Examples:
            >>> tree = KOTree(dimensions=1, columns=2)
            >>> tree.learn([[0.1], [0.9]], [[1.0, 5.0], [3.0, float("nan")]])
            >>> tree.summary([tree.root]).n.tolist()
            [[2.0, 1.0]]
        """
        points = self._points(points)
        values = np.ascontiguousarray(values, dtype=np.float64)
        if values.shape != (shape := (len(points), self._nodes.stats.shape[1])):
            raise ValueError(f"values must have the shape {shape}, not {values.shape}")
        losses = np.full(len(points), np.inf if losses is None else losses, dtype=np.float64)
        losses[np.isnan(losses)] = np.inf
        if not _in_cube(points):
            self._expand_to(points)
        done = 0
        while True:
            rest = points[done:], values[done:], losses[done:]
            done += _kernels().learn(self._nodes, self._grid, *rest)
            if done == len(points):
                return
            self._make_room()

    def locate(self, points: ArrayLike, *, evidence: int = 0, column: int = 0) -> Ints:
        """Finds the deepest cell around each point that has learned enough values.

        Args:
            points: An array of [rows, dimensions].
            evidence: The fewest values that the cell must have.
            column: The column whose values are counted.

        Returns:
            A cell for each point. It is the root if no cell has enough, or if the point lies
                outside the tree.

        Raises:
            ValueError: There is no such column, or the points are misshapen or not finite.

        Examples:
            >>> tree = KOTree(dimensions=1, columns=1)
            >>> tree.learn([[0.1], [0.2], [0.9]], [[1.0], [3.0], [8.0]])
            >>> (tree.locate([[0.15], [0.9]], evidence=2) == tree.root).tolist()
            [False, True]
        """
        if not 0 <= column < self._nodes.stats.shape[1]:
            raise ValueError(f"there is no column {column}")
        points = self._points(points)
        cells: Ints = _kernels().locate(self._nodes, self._grid, points, column, evidence)
        if not _in_cube(points):
            low, high = self._extent()
            cells[((points < low) | (points > high)).any(axis=1)] = self.root
        return cells

    def predict(self, points: ArrayLike, *, evidence: int = 5) -> Summary:
        """Gives the statistics of the deepest cell around each point that has learned enough.

        Args:
            points: An array of [rows, dimensions].
            evidence: The fewest values that the cell must have in the first column.

        Returns:
            The statistics, with a row for each point.

        Raises:
            ValueError: The points are misshapen or not finite.
        """
        return self.summary(self.locate(points, evidence=evidence))

    def summary(self, cells: ArrayLike, *, evidence: int = 1) -> Summary:
        """Gives the statistics of cells.

        Args:
            cells: Cells, such as those from `locate`.
            evidence: A cell with n values, where n is less than this, takes the share
                n / evidence of each statistic from itself and the rest from its parent. Its
                count stays n.

        Returns:
            The statistics, with a row for each cell.

        Raises:
            ValueError: A cell does not exist.
        """
        return Summary(*_kernels().summarise(self._nodes, self._cells(cells), evidence))

    def best(self, cells: ArrayLike) -> tuple[Floats, Floats]:
        """Gives the point of least loss in each cell.

        Args:
            cells: Cells, such as those from `locate`.

        Returns:
            points: The points, as [cells, dimensions].
            losses: Their losses. A loss is infinite if `learn` was given none in that cell.

        Raises:
            ValueError: A cell does not exist.

        Examples:
            >>> tree = KOTree(dimensions=1, columns=1)
            >>> tree.learn([[0.1], [0.9]], [[5.0], [2.0]], losses=[5.0, 2.0])
            >>> print(*tree.best([tree.root]))
            [[0.9]] [2.]
        """
        cells = self._cells(cells)
        return self._nodes.point[cells], self._nodes.loss[cells]

    def level(self, cells: ArrayLike) -> Ints:
        """Gives the depth of each cell.

        Args:
            cells: Cells, such as those from `locate`.

        Returns:
            How many times the unit cube was halved to give each cell. The level is negative for
                a cell larger than the cube, which exists once the tree has expanded.

        Raises:
            ValueError: A cell does not exist.

        Examples:
            >>> tree = KOTree(dimensions=1, columns=1)
            >>> tree.learn([[0.1], [0.2], [0.9]], [[1.0], [3.0], [8.0]])
            >>> tree.level(tree.locate([[0.15], [0.9]], evidence=2)).tolist()
            [2, 0]
        """
        return self._nodes.level[self._cells(cells)].astype(np.int64)

    def box(self, cells: ArrayLike) -> tuple[Floats, Floats]:
        """Gives the corners of each cell.

        Args:
            cells: Cells, such as those from `locate`.

        Returns:
            low: The lowest corners, as [cells, dimensions].
            high: The highest corners.

        Raises:
            ValueError: A cell does not exist.

        Examples:
            >>> tree = KOTree(dimensions=1, columns=1)
            >>> tree.learn([[0.1], [0.2], [0.9]], [[1.0], [3.0], [8.0]])
            >>> print(*tree.box(tree.locate([[0.15]], evidence=2)))
            [[0.]] [[0.25]]
        """
        cells = self._cells(cells)
        side = 2.0 ** -np.minimum(self._nodes.level[cells, None], self._splits)
        origin = self._extent()[0]
        points = _below_one(self._nodes.point[cells])
        # The origin is a whole number, so flooring first keeps the subtraction exact.
        fine = np.minimum(side, 1)
        low = origin + np.floor((np.floor(points / fine) * fine - origin) / side) * side
        return low, low + side

    def take_flagged(self) -> Ints:
        """Gives the cells that have learned a result, or were flagged, since the last call.

        A caller that keeps a score for each cell need only score these again.

        Returns:
            The cells, each once.

        Examples:
            >>> tree = KOTree(dimensions=1, columns=1)
            >>> tree.learn([[0.1]], [[1.0]])
            >>> tree.take_flagged().tolist() == [tree.root]
            True
            >>> tree.take_flagged().tolist()
            []
        """
        nodes = self._nodes
        cells = nodes.flagged[: nodes.header[FLAGGED]].astype(np.int64)
        nodes.is_flagged[cells] = False
        nodes.header[FLAGGED] = 0
        return cells

    def flag(self, cells: ArrayLike) -> None:
        """Marks cells for the next `take_flagged`.

        The marks follow the cells even if `learn` gives them new numbers in between.

        Args:
            cells: Cells, such as those from `locate`.

        Raises:
            ValueError: A cell does not exist.
        """
        _kernels().flag(self._nodes, self._cells(cells))

    def state(self) -> dict[str, NDArray[Any]]:
        """Gives the tree as plain arrays, for `restore`.

        Returns:
            Arrays by name, fit for `numpy.savez`. They are views of the tree's own arrays, so
                save or copy them before it learns more.
        """
        arrays = {name: getattr(self._nodes, name)[: len(self)] for name in _NODE_FIELDS}
        return {**arrays, "corner": self._grid.corner, "splits": self._splits}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Replaces what this tree knows with a saved state.

        Args:
            state: What `state` gave, from a tree that was made with the same arguments.

        Raises:
            ValueError: The state does not fit this tree.

        Examples:
            >>> import numpy as np
            >>> tree, copy = KOTree(dimensions=1, columns=1), KOTree(dimensions=1, columns=1)
            >>> tree.learn([[0.1], [0.9]], [[1.0], [3.0]])
            >>> np.savez("tree.npz", **tree.state())
            >>> with np.load("tree.npz") as saved:
            ...     copy.restore(saved)
            >>> copy.predict([[0.5]]).mean.tolist()
            [[2.0]]
        """
        parent = state["parent"]
        size = len(parent)
        roots = np.flatnonzero(parent == NONE)
        fits = size <= self._max_nodes and np.array_equal(state["splits"], self._splits)
        if not fits or len(roots) != 1 or parent.min() < NONE or parent.max() >= size:
            raise ValueError("this state does not fit this tree")
        self._nodes = _root_only(len(self._splits), self._nodes.stats.shape[1])
        self._resize(max(size, _MIN_CAPACITY))
        for name in _NODE_FIELDS:
            rows, saved = getattr(self._nodes, name)[:size], state[name]
            if rows.shape != saved.shape:
                raise ValueError(f"this state's {name} does not fit this tree")
            rows[:] = saved
        self._grid.corner[:] = state["corner"]
        self._reindex(size, roots[0])

    def _points(self, points: ArrayLike) -> Floats:
        points = np.ascontiguousarray(points, dtype=np.float64)
        if points.ndim != 2 or points.shape[1] != len(self._splits):
            raise ValueError(f"points must have {len(self._splits)} columns, not {points.shape}")
        if not np.isfinite(points).all():
            raise ValueError("points must be finite")
        return points

    def _cells(self, cells: ArrayLike) -> Ints:
        cells = np.ascontiguousarray(cells, dtype=np.int64)
        if len(cells) and not 0 <= cells.min() <= cells.max() < len(self):
            raise ValueError(f"cells must be from 0 to {len(self) - 1}")
        return cells

    def _extent(self) -> tuple[Floats, Floats]:
        """The root's least and greatest coordinates."""
        low = self._grid.corner / 2.0**self._grid.height
        high = low + 2.0 ** -int(self._nodes.level[self.root])
        return low, np.where(high == 1, 1, np.nextafter(high, -np.inf))

    def _expand_to(self, points: Floats) -> None:
        if np.abs(points).max() > REACH:
            raise ValueError(f"a point lies more than {REACH:g} outside the unit cube")
        least, greatest = points.min(axis=0), points.max(axis=0)
        while True:
            low, high = self._extent()
            if (least >= low).all() and (greatest <= high).all():
                return
            self._add_root(downwards=least < low)

    def _add_root(self, downwards: NDArray[np.bool_]) -> None:
        """Doubles the tree. The old root becomes one child of the new, with all that it knows."""
        if len(self) == len(self._nodes.parent):
            self._make_room()
        nodes, old, new = self._nodes, self.root, len(self)
        self._grid.corner[downwards] -= 1 << (self._grid.height - int(nodes.level[old]))
        if nodes.results[old] < 2:
            nodes.level[old] -= 1
            return
        for name in _NODE_FIELDS:
            getattr(nodes, name)[new] = getattr(nodes, name)[old]
        nodes.level[new] -= 1
        nodes.parent[old] = new
        bits = np.zeros(64 * nodes.code.shape[1], np.uint8)
        bits[: len(downwards)] = downwards
        nodes.code[old] = np.packbits(bits, bitorder="little").view("<u8")
        self._reindex(new + 1, new)

    def _make_room(self) -> None:
        capacity = len(self._nodes.parent)
        if capacity < self._max_nodes:
            # Growing copies the rows, so it must happen while two copies fit under the cap.
            self._resize(4 * capacity if 8 * capacity <= self._max_nodes else self._max_nodes)
        else:
            self._coarsen()

    def _resize(self, capacity: int) -> None:
        # Dropping the slots first and replacing one array at a time keeps the peak low.
        self._nodes = self._nodes._replace(slots=np.empty(0, np.int32))
        for name in (*_NODE_FIELDS, "flagged"):
            old = getattr(self._nodes, name)
            grown = np.zeros((capacity, *old.shape[1:]), old.dtype)
            grown[: len(old)] = old
            self._nodes = self._nodes._replace(**{name: grown})
        slots = np.full(1 << (2 * capacity - 1).bit_length(), NONE, np.int32)
        self._nodes = self._nodes._replace(slots=slots)
        if len(self) > 1:
            _kernels().index(self._nodes)

    def _coarsen(self) -> None:
        """Drops at least half of the cells, the emptiest. Their parents keep their results."""
        nodes, size = self._nodes, len(self)
        keep = nodes.results[:size] > np.median(nodes.results[:size])
        keep[self.root] = True
        kept = np.flatnonzero(keep)
        renamed = np.cumsum(keep, dtype=np.int32) - 1
        root = renamed[self.root]
        for name in _NODE_FIELDS:
            array = getattr(nodes, name)
            for start in range(0, len(kept), 4096):
                rows = kept[start : start + 4096]
                array[start : start + len(rows)] = array[rows]
        nodes.is_flagged[len(kept) :] = False
        nodes.parent[: len(kept)] = renamed[nodes.parent[: len(kept)].clip(0)]
        nodes.parent[root] = NONE
        self._reindex(len(kept), root)

    def _reindex(self, size: int, root: int) -> None:
        nodes = self._nodes
        flagged = np.flatnonzero(nodes.is_flagged[:size])
        nodes.flagged[: len(flagged)] = flagged
        nodes.header[:] = size, root, len(flagged)
        _kernels().index(nodes)


def _kernels() -> ModuleType:
    """Numba takes half a second to import, which a command that learns nothing is spared."""
    return import_module("kotree.kernels")


def _in_cube(points: Floats) -> bool:
    return bool(points.min(initial=0) >= 0 and points.max(initial=0) <= 1)


def _below_one(points: Floats) -> Floats:
    return np.where(points == 1, np.nextafter(1, 0), points)


def _root_only(dimensions: int, columns: int) -> Nodes:
    return Nodes(
        parent=np.full(1, NONE, np.int32),
        code=np.zeros((1, -(-dimensions // 64)), np.uint64),
        level=np.zeros(1, np.int8),
        results=np.zeros(1, np.int64),
        stats=np.zeros((1, columns, 5)),
        point=np.full((1, dimensions), 0.5),
        loss=np.full(1, np.inf),
        is_flagged=np.zeros(1, np.bool_),
        flagged=np.zeros(1, np.int32),
        slots=np.empty(0, np.int32),
        header=np.array([1, 0, 0], np.int64),
    )
