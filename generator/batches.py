"""Jobs and outcomes as they cross package borders, one array a field, and callers' arrays."""

import reprlib
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kotree.tree import REACH
from specs import InputError
from specs.arrays import Batch, Bools, Floats, Ints
from specs.errors import suggest
from specs.space import Space

NO_HOST = -1


class State(IntEnum):
    """What became of a job. An outcome replaces an earlier one only if it is higher."""

    OPEN = 0
    ABANDONED = 1  # evidence of nothing
    SET_ASIDE = 2  # something came back that we cannot use
    FAILED = 3  # evidence against its parameters
    SUCCEEDED = 4
    CHECKED = 5  # it repeated another job, and its result only went into judging that one


class Purpose(StrEnum):
    SEARCH = "search"
    EACH_CASE = "each_case"
    CHECK = "check"
    IMPORT = "import"


@dataclass(frozen=True, eq=False)
class Jobs(Batch):
    ids: Ints
    params: Floats  # [jobs, parameters]
    seeds: Ints
    cases: Ints  # rows of the spec's table, or -1
    expected_flops: Floats
    upper_flops: Floats  # 19 jobs in 20 are shorter
    bound_flops: Floats  # past this, the job is stopped
    deadlines: Floats  # seconds from when a host gets it
    quorums: Ints
    urgent: Bools  # to be sent before the others, since the search waits for them

    @classmethod
    def candidates(cls, params: Floats, cases: Ints) -> "Jobs":
        """Points that are only being weighed. They have no ids, seeds or sizes."""
        none, unknown = np.full(len(params), -1), np.full(len(params), np.nan)
        sizes = (unknown, unknown, unknown, unknown)
        return cls(none, params, none, cases, *sizes, none, np.zeros(len(params), dtype=bool))


@dataclass(frozen=True, eq=False)
class Outcomes(Batch):
    ids: Ints
    states: Ints
    metrics: Floats  # [outcomes, declared metrics]
    cpu_time: Floats  # as measured on the host
    elapsed: Floats
    hosts: Ints
    users: Ints  # who own those hosts
    host_speeds: Floats
    at_least_flops: Floats  # of a job that was stopped at its bound
    reasons: NDArray[np.object_]  # str: why it did not succeed
    echoes: NDArray[np.object_]  # the parameters that the result names, as {name: text} or None

    @classmethod
    def of(cls, ids: ArrayLike, state: State, metric_count: int, **known: Any) -> "Outcomes":
        """Outcomes of one kind. Fields that are left out, or None, are unknown."""
        ids = np.atleast_1d(np.asarray(ids, dtype=np.int64))
        blank: dict[str, NDArray[Any]] = {
            "states": np.full(len(ids), state, dtype=np.int64),
            "metrics": np.full((len(ids), metric_count), np.nan),
            "hosts": np.full(len(ids), NO_HOST, dtype=np.int64),
            "users": np.full(len(ids), NO_HOST, dtype=np.int64),
            "reasons": np.full(len(ids), "", dtype=object),
            "echoes": np.full(len(ids), None, dtype=object),
        }
        for name in ("cpu_time", "elapsed", "host_speeds", "at_least_flops"):
            blank[name] = np.full(len(ids), np.nan)
        for name, values in known.items():
            if values is None:
                continue
            if name not in blank:
                raise InputError(f"outcomes have no field '{name}'{suggest(name, blank)}")
            try:
                blank[name][...] = values
            except (TypeError, ValueError) as error:
                raise InputError(f"{name} does not fit {len(ids)} jobs: {error}") from error
        return cls(ids, **blank)

    def mark(self, rows: int | Ints | Bools, state: State, reason: str) -> None:
        self.states[rows] = state
        self.reasons[rows] = reason


def job_ids(ids: ArrayLike) -> Ints:
    """The ids as integers. It refuses masks and fractions, which a cast would let through."""
    given = np.atleast_1d(np.asarray(ids))
    if given.dtype == object:  # as a column of a mixed data frame is
        given = np.array(given.tolist())
    is_numeric = given.ndim == 1 and given.dtype.kind in "iuf"
    if not is_numeric or not (np.isfinite(given) & (given == np.rint(given))).all():
        raise InputError(f"ids must be a list of whole numbers, not {reprlib.repr(ids)}")
    return given.astype(np.int64, copy=False)


def parameter_matrix(params: ArrayLike, space: Space) -> Floats:
    """A row for each point, with every value checked against its parameter."""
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
