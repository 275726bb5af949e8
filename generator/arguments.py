"""What callers pass to a study, as checked arrays."""

import numpy as np
from numpy.typing import ArrayLike

from kotree import REACH
from specs import Floats, InputError, Space


def parameter_matrix(params: ArrayLike, space: Space) -> Floats:
    matrix = named_matrix(params, None, space.names, "params")
    for index, parameter in enumerate(space):
        parameter.check(matrix[:, index])
    too_far = np.abs(space.to_unit(matrix)) > REACH
    for row, index in np.argwhere(too_far)[:1]:
        raise InputError(f"{space.names[index]} = {matrix[row, index]:g} is far out of its range")
    return matrix


def named_matrix(values: ArrayLike, rows: int | None, names: tuple[str, ...], what: str) -> Floats:
    """One column a name. A flat list serves where there is one name, or one row."""
    try:
        matrix = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}") from error
    if matrix.ndim < 2 and (len(names) == 1 or matrix.size in (0, len(names))):
        matrix = matrix.reshape(matrix.size // len(names) if names else rows or 0, len(names))
    if matrix.ndim != 2 or matrix.shape[1] != len(names) or rows not in (None, len(matrix)):
        wanted = f"({'any' if rows is None else rows}, {len(names)})"
        raise InputError(
            f"{what} must have the shape {wanted}, for {', '.join(names)}; got {matrix.shape}"
        )
    return matrix
