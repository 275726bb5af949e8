"""The arrays that a tree is made of. They are apart from the kernels, which are slow to import."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

COUNT, MEAN, SQUARES, MIN, MAX = range(5)
NONE = -1
# The entries of `Nodes.header`.
SIZE, ROOT, FLAGGED = range(3)


class Nodes(NamedTuple):
    """One row a node. A node with a single result has no child until a second one comes."""

    parent: NDArray[np.int32]
    code: NDArray[np.uint64]  # [nodes, words]: which child it is, one bit per dimension
    level: NDArray[np.int8]  # its sides are 2**-level long
    results: Ints
    stats: Floats  # [nodes, columns, 5]; SQUARES is Welford's sum of squared deviations
    point: Floats  # [nodes, dimensions]: its best result, which also says where the cell is
    loss: Floats  # of that result
    is_flagged: NDArray[np.bool_]
    flagged: NDArray[np.int32]
    slots: NDArray[np.int32]  # open-addressing table from (parent, code) to node
    header: Ints


class Grid(NamedTuple):
    """Points become whole coordinates, in cells of the deepest level from the root's corner."""

    height: int
    corner: Ints
    mask: Ints  # clears the bits below each dimension's resolution
