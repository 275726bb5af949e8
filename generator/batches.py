"""Jobs and outcomes, as they cross package borders: one array a field."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from specs import InputError
from specs.arrays import Batch, Bools, Floats, Ints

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
            try:
                if values is not None:
                    blank[name][...] = values
            except (TypeError, ValueError) as error:
                raise InputError(f"{name} does not fit {len(ids)} jobs: {error}") from error
        return cls(ids, **blank)

    def mark(self, rows: int | Ints | Bools, state: State, reason: str) -> None:
        self.states[rows] = state
        self.reasons[rows] = reason
