"""Jobs, outcomes and predictions as one array for each field, and checks of callers' arrays."""

import reprlib
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kotree.tree import REACH
from specs import InputError, Spec
from specs.arrays import Batch, Bools, Floats, Ints
from specs.errors import suggest
from specs.space import Space

NO_HOST = -1
_LEFT_OUT: Any = None
_UNKNOWN_RUN = {"versions": -1, "builds": -1, "peak_speeds": np.nan, "stops": 0}


class State(IntEnum):
    """What became of a job. An outcome replaces an earlier one only if its state is higher.

    Attributes:
        ABANDONED: It was lost or withdrawn, which is evidence of nothing.
        SET_ASIDE: Something came back that cannot be read.
        FAILED: It crashed or was stopped, which is evidence against its parameters.
        SUCCEEDED: It gave its metrics.

    Examples:
        >>> State.SUCCEEDED > State.FAILED > State.SET_ASIDE > State.ABANDONED
        True
    """

    OPEN = 0
    ABANDONED = 1
    SET_ASIDE = 2
    FAILED = 3
    SUCCEEDED = 4
    CHECKED = 5  # it repeated another job, and its result only went into judging that one


class Purpose(StrEnum):
    SEARCH = "search"
    EACH_CASE = "each_case"
    CHECK = "check"
    IMPORT = "import"
    DEFAULT = "default"
    TRY = "try"
    CONFIRM = "confirm"
    PROMOTE = "promote"


@dataclass(frozen=True, eq=False)
class Settings(Batch):
    """Jobs that are yet to be made, at parameters that are given."""

    params: Floats
    cases: Ints
    requests: Ints  # the number of each one's stored request, or -1

    @classmethod
    def of(cls, params: Floats, cases: Ints) -> "Settings":
        return cls(params, cases, np.full(len(cases), -1))

    @classmethod
    def on_cases(cls, params: Floats, cases: Ints) -> "Settings":
        """Each row of `params` on each of the cases, or on each in its own row of `cases`."""
        each = cases.shape[-1]
        own_cases = np.broadcast_to(cases, (len(params), each))
        return cls.of(np.repeat(params, each, axis=0), own_cases.flatten())

    @classmethod
    def none(cls, space: Space) -> "Settings":
        return cls.of(np.empty((0, len(space))), np.empty(0, np.int64))


@dataclass(frozen=True, eq=False)
class Jobs(Batch):
    """A batch of jobs, as one array for each field, with a row for each job.

    It takes `len`, and a slice, a mask or an array of rows as an index.

    Attributes:
        ids: Integers that count up from 0 through the study.
        params: A column for each parameter, in the spec's order. A choice is its index.
        seeds: A seed for the program's random numbers, from 1 to 2**31 - 1.
        cases: The row of `@cases`, counted from 0, or -1 if there is none.
        expected_flops: The job's mean length.
        upper_flops: The length that 19 such jobs in 20 stay under.
        bound_flops: The length at which to stop it.
        deadlines: The seconds that a host has to return it, from when it gets it.
        quorums: How many hosts must run it.
        urgent: Whether to send it before the others, since the search is waiting for it.

    Examples:
        >>> from generator import Study
        >>> from specs import parse_spec
        >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
        >>> jobs = study.ask(5)
        >>> len(jobs), jobs.params.shape
        (5, (5, 1))
        >>> Jobs.join([jobs[3:], jobs[jobs.ids == 0]]).ids.tolist()
        [3, 4, 0]
    """

    ids: Ints
    params: Floats
    seeds: Ints
    cases: Ints
    expected_flops: Floats
    upper_flops: Floats
    bound_flops: Floats
    deadlines: Floats
    quorums: Ints
    urgent: Bools

    @classmethod
    def candidates(cls, params: Floats, cases: Ints) -> "Jobs":
        """Points that are only being weighed. They have no ids, seeds or sizes."""
        none, unknown = np.full(len(params), -1), np.full(len(params), np.nan)
        sizes = (unknown, unknown, unknown, unknown)
        return cls(none, params, none, cases, *sizes, none, np.zeros(len(params), dtype=bool))


@dataclass(frozen=True, eq=False)
class Outcomes(Batch):
    """What became of a batch of jobs, as one array for each field. Make it with `Outcomes.of`.

    It takes `len` and an index as `Jobs` does. An unknown number is NaN, and an unknown id is -1.

    Attributes:
        ids: The jobs.
        states: The `State` of each.
        metrics: A column for each declared metric, in the spec's order.
        cpu_time: Seconds of CPU, as measured on the host.
        elapsed: Seconds by the clock.
        hosts: The id of the host that ran it.
        users: The id of that host's owner.
        host_speeds: That host's flops a second.
        at_least_flops: For a job that was stopped at its bound, the flops that it had used.
        reasons: Why it did not succeed, in words.

    Examples:
        >>> done = Outcomes.of([0, 1], State.SUCCEEDED, 1, metrics=[[2.5], [4.0]], cpu_time=60)
        >>> crashed = Outcomes.of([2], State.FAILED, 1, reasons="out of memory")
        >>> Outcomes.join([done, crashed]).cpu_time.tolist()
        [60.0, 60.0, nan]
    """

    ids: Ints
    states: Ints
    metrics: Floats
    cpu_time: Floats
    elapsed: Floats
    hosts: Ints
    users: Ints
    host_speeds: Floats
    at_least_flops: Floats
    reasons: NDArray[np.object_]
    echoes: NDArray[np.object_]  # the parameters that the result names, as {name: text} or None
    # Only a `VolunteerFleet` knows these. Left out, they are filled in as unknown.
    versions: Ints = _LEFT_OUT  # of the program, in hundredths as BOINC counts them
    builds: Ints = _LEFT_OUT  # the id of that version for one platform and plan class
    peak_speeds: Floats = _LEFT_OUT  # the flops a second of the cores or the GPU that it was given
    stops: Ints = _LEFT_OUT  # how many of its copies were stopped at their time limit

    def __post_init__(self) -> None:
        for name, unknown in _UNKNOWN_RUN.items():
            if getattr(self, name) is _LEFT_OUT:
                object.__setattr__(self, name, np.full(len(self.ids), unknown))

    @classmethod
    def of(cls, ids: ArrayLike, state: State, metric_count: int, **known: Any) -> "Outcomes":
        """Makes outcomes that all have one state.

        Args:
            ids: The jobs.
            state: What became of them.
            metric_count: How many metrics the spec declares.
            **known: Other fields by name, each with a value for every job or one for all. Those
                that are left out, or None, are unknown.

        Raises:
            InputError: There is no such field, or a value has the wrong shape.
        """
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
        blank |= {name: np.full(len(ids), unknown) for name, unknown in _UNKNOWN_RUN.items()}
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


@dataclass(frozen=True, eq=False)
class Replicas(Outcomes):
    """What each copy of some jobs gave, so a job may have several rows."""

    rejected: Bools = field(kw_only=True)  # by the project's validator


class _Moments(NamedTuple):
    mean: Floats
    std: Floats
    count: Ints  # type: ignore[assignment]


class Prediction(_Moments):
    """What `Study.predict` expects at each of some points. It unpacks as `mean, std, count`.

    Attributes:
        mean: The expected values, with a row for each point and a column for each declared
            metric. With cases, they are means over the cases. They are NaN before any result.
        std: The spread of one new result about `mean`, in the same shape and units. It takes in
            the noise, the model's doubt and the differences between cases. About 19 results in 20
            lie within 1.96 times this.
        count: For each point, the number of results that its answer rests on.
        known: In the shape of `mean`, False where the results so far say little about it.
        explained: For each metric, the share of its variance that the model predicts in results
            that it did not see, from 0 to 1. It is NaN while there are too few.
        failure_rate: For each point, the chance that a job there fails.
        forecasts: For the name of each `@forecast`, its value at each point.

    Examples:
        >>> from generator import Study
        >>> from specs import parse_spec
        >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric y\\n@goal y"))
        >>> study.observe([2, 2, 2], [4, 5, 6])
        >>> study.predict([2])
        Prediction(mean=array([[5.]]), std=array([[1.]]), count=array([3]))
        >>> study.predict([2, 9]).known.tolist()
        [[True], [False]]
    """

    known: Bools
    explained: Floats
    failure_rate: Floats
    forecasts: dict[str, Floats]


def whole_numbers(values: ArrayLike, what: str) -> Ints:
    """A list of integers. It refuses masks and fractions, which a cast would let through."""
    given = np.atleast_1d(np.asarray(values))
    if given.dtype == object:  # as a column of a mixed data frame is
        given = np.array(given.tolist())
    is_numeric = given.ndim == 1 and given.dtype.kind in "iuf"
    if not is_numeric or not (np.isfinite(given) & (given == np.rint(given))).all():
        raise InputError(f"{what} must be a list of whole numbers, not {reprlib.repr(values)}")
    return given.astype(np.int64, copy=False)


def parameter_matrix(params: ArrayLike, spec: Spec) -> Floats:
    """A row for each point, with inactive parameters at rest and every value checked."""
    space = spec.space
    matrix = spec.canonical(named_matrix(params, None, space.names, "params"))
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
