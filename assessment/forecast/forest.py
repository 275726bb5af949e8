"""A forest as plain arrays. Growing one needs scikit-learn, and using one does not."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numba import njit
from numpy.typing import NDArray

from assessment.forecast.model_file import Arrays
from assessment.forecast.models import require
from kotree.compiling import cached_njit
from specs.arrays import Floats, Ints

Trees = Literal["random", "extra", "mixed"]

# A row goes to node `left` if its `column` is at most `threshold`, and else to the node after that.
# A leaf has an infinite threshold and leads to itself, so that walking needs no branch.
_NODE = np.dtype([("threshold", np.float32), ("column", np.uint32), ("left", np.uint32)])
_ABREAST = 8
_MOST_LEAVES = 4096


class Forest:
    def __init__(self, arrays: Arrays, columns: int) -> None:
        """Raises ValueError unless every walk stays inside the arrays and ends at a leaf."""
        self.columns = columns
        self._roots = _vector(arrays, "roots", np.uint32)
        self._values = _vector(arrays, "values", np.float64)
        self._nodes = nodes = np.empty(len(self._values), _NODE)
        for name in ("threshold", "column", "left"):
            nodes[name] = _vector(arrays, name, _NODE[name])
        own, left = np.arange(len(nodes)), nodes["left"].astype(np.int64)
        is_leaf = (left == own) & (nodes["threshold"] == np.inf)
        leads_on = (left > own) & (left + 1 < len(nodes))
        if not (is_leaf | leads_on).all() or self._roots.max() >= len(nodes):
            raise ValueError("a tree's branch leads nowhere")
        if nodes["column"].max() >= columns or not np.isfinite(self._values).all():
            raise ValueError("a tree has an unknown column or value")

    def __len__(self) -> int:
        return len(self._roots)

    def arrays(self) -> Arrays:
        fields = {name: self._nodes[name] for name in ("threshold", "column", "left")}
        return {"roots": self._roots, "values": self._values, **fields}

    def predict(self, rows: Floats) -> Floats:
        """The mean of the trees, for `rows` of [rows, columns]."""
        sums = _add_leaves(self._nodes, self._values, self._roots, self._padded(rows))
        return sums[: len(rows)] / len(self)

    def votes(self, rows: Floats, classes: int) -> Floats:
        """For trees whose leaves are classes: the share of the trees for each, [rows, classes]."""
        counts = _count_leaves(self._nodes, self._values, self._roots, self._padded(rows), classes)
        return counts[: len(rows)] / len(self)

    def _padded(self, rows: Floats) -> NDArray[np.float32]:
        if rows.ndim != 2 or rows.shape[1] != self.columns:
            raise ValueError(f"expected rows of {self.columns} columns, not {rows.shape}")
        padded = np.zeros((len(rows) + -len(rows) % _ABREAST, self.columns), np.float32)
        padded[: len(rows)] = rows
        return padded


def grow(
    rows: Floats, target: Floats, *, trees: Trees, count: int, seed: int, tried: int | None = None
) -> Forest:
    """`tried` is how many columns each split chooses from: all, by default."""
    require("sklearn")
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

    kinds = {
        "random": [RandomForestRegressor],
        "extra": [ExtraTreesRegressor],
        "mixed": [RandomForestRegressor, ExtraTreesRegressor],
    }[trees]
    # scikit-learn stops splitting at a fixed variance, which small units would fall below.
    scale = float(target.std()) or 1.0
    grown = []
    for kind in kinds:
        forest = kind(
            count // len(kinds),
            max_features=tried,
            max_leaf_nodes=_MOST_LEAVES if len(rows) > _MOST_LEAVES else None,
            random_state=seed % 2**32,
        )
        grown += [tree.tree_ for tree in forest.fit(rows, target / scale).estimators_]
    return Forest(_flatten(grown, lambda tree: scale * tree.value[:, 0, 0]), rows.shape[1])


def grow_voters(
    rows: Floats, classes: Ints, *, extra: bool, tried: float, leaf: int, count: int, seed: int
) -> Forest:
    """Bagged classification trees, which try a share `tried` of the columns at each split."""
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

    forest = (ExtraTreesClassifier if extra else RandomForestClassifier)(
        count,
        bootstrap=True,
        max_features=tried,
        min_samples_leaf=leaf,
        max_leaf_nodes=_MOST_LEAVES if len(rows) > _MOST_LEAVES else None,
        random_state=seed % 2**32,
    ).fit(rows, classes)
    grown = [tree.tree_ for tree in forest.estimators_]
    arrays = _flatten(grown, lambda tree: forest.classes_[tree.value[:, 0].argmax(axis=1)])
    return Forest(arrays, rows.shape[1])


def _flatten(trees: Sequence[Any], values_of: Callable[[Any], Floats]) -> Arrays:
    """Renumbers scikit-learn's nodes so that siblings are neighbours, after their parent."""
    ends = np.cumsum([tree.node_count for tree in trees])
    roots = np.append(0, ends[:-1])
    left, column = np.arange(ends[-1], dtype=np.uint32), np.zeros(ends[-1], np.uint32)
    threshold, values = np.full(ends[-1], np.inf, np.float32), np.empty(ends[-1])
    for root, tree in zip(roots, trees, strict=True):
        inner = np.flatnonzero(tree.children_left >= 0)
        children = root + 1 + 2 * np.arange(len(inner))
        place = np.full(tree.node_count, root)
        place[tree.children_left[inner]] = children
        place[tree.children_right[inner]] = children + 1
        left[place[inner]] = children
        column[place[inner]] = tree.feature[inner]
        threshold[place[inner]] = rounded_down(tree.threshold[inner])
        values[place] = values_of(tree)
    nodes = {"threshold": threshold, "column": column, "left": left, "values": values}
    return {"roots": roots.astype(np.uint32), **nodes}


def rounded_down(thresholds: Floats) -> NDArray[np.float32]:
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _vector(arrays: Arrays, name: str, dtype: Any) -> NDArray[Any]:
    array = arrays[name]
    if array.dtype != dtype or array.ndim != 1 or not len(array):
        raise ValueError(f"the forest's {name} have the wrong type or shape")
    return np.ascontiguousarray(array)


@cached_njit(nogil=True)
def _add_leaves(
    nodes: NDArray[Any], values: Floats, roots: NDArray[np.uint32], rows: NDArray[np.float32]
) -> Floats:
    """Tree by tree, to stay in the cache."""
    sums = np.zeros(len(rows))
    at = np.empty(_ABREAST, np.uint32)
    for root in roots:
        for first in range(0, len(rows), _ABREAST):
            at[:] = root
            _descend(nodes, rows, first, at)
            for lane in range(_ABREAST):
                sums[first + lane] += values[at[lane]]
    return sums


@cached_njit(nogil=True)
def _count_leaves(
    nodes: NDArray[Any],
    values: Floats,
    roots: NDArray[np.uint32],
    rows: NDArray[np.float32],
    classes: int,
) -> Floats:
    counts = np.zeros((len(rows), classes))
    at = np.empty(_ABREAST, np.uint32)
    for root in roots:
        for first in range(0, len(rows), _ABREAST):
            at[:] = root
            _descend(nodes, rows, first, at)
            for lane in range(_ABREAST):
                if 0 <= values[at[lane]] < classes:
                    counts[first + lane, int(values[at[lane]])] += 1
    return counts


@njit(inline="always")
def _descend(
    nodes: NDArray[Any], rows: NDArray[np.float32], first: int, at: NDArray[np.uint32]
) -> None:
    """Moves `at` down to the leaves, for several rows abreast so that their loads overlap."""
    moved = True
    while moved:
        moved = False
        for lane in range(_ABREAST):
            node = nodes[at[lane]]
            value = rows[np.uint64(first + lane), node["column"]]
            child = node["left"] + np.uint32(value > node["threshold"])
            moved |= child != at[lane]
            at[lane] = child
