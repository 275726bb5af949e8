"""What callers pass to a study, as checked arrays."""

import reprlib

import numpy as np
from numpy.typing import ArrayLike

from kotree.tree import REACH
from specs import InputError
from specs.arrays import Floats, Ints
from specs.space import Space


def job_ids(ids: ArrayLike) -> Ints:
    """Casting alone would take a mask for the jobs 0 and 1, and 2.7 for job 2."""
    given = np.atleast_1d(np.asarray(ids))
    if given.dtype == object:  # as a column of a mixed data frame is
        given = np.array(given.tolist())
    is_numeric = given.ndim == 1 and given.dtype.kind in "iuf"
    if not is_numeric or not (np.isfinite(given) & (given == np.rint(given))).all():
        raise InputError(f"ids must be a list of whole numbers, not {reprlib.repr(ids)}")
    return given.astype(np.int64, copy=False)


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
