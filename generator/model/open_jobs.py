"""The jobs for which a result could still come."""

from dataclasses import replace

import numpy as np

from generator.batches import Jobs, State
from generator.stateful import Stateful
from specs.arrays import Bools, Floats, Ints

# BOINC purges a job long before so many newer ones have ended.
_LATE_RESULTS_WITHIN = 1_000_000


class OpenJobs(Stateful):
    """The settings and states of the jobs that have not succeeded, in order of id.

    A job that is absent counts as having succeeded. One that ended otherwise is dropped too once it
    is very old, or memory would grow with every failure.
    """

    saved = ("ids", "params", "cases", "states", "size", "next_id", "open", "_horizon")
    resized = ("ids", "params", "cases", "states")

    def __init__(self, parameters: int) -> None:
        self.ids = np.zeros(1, np.int64)
        self.params = np.zeros((1, parameters))
        self.cases = np.zeros(1, np.int64)
        self.states = np.zeros(1, np.int8)
        self.size = 0
        self.next_id = 0
        self.open = 0  # how many have no outcome yet
        self._horizon = 0  # below this id, only open jobs are remembered

    def numbered(self, params: Floats, cases: Ints) -> Jobs:
        """Jobs with the next ids, and no seeds or sizes yet. `add` takes them on."""
        return replace(Jobs.candidates(params, cases), ids=self.next_id + np.arange(len(params)))

    def none(self) -> Jobs:
        return self.numbered(self.params[:0], self.cases[:0])

    def add(self, jobs: Jobs) -> None:
        ids = jobs.ids
        if not len(ids):
            return
        if self.size + len(ids) > len(self.ids):
            self._make_room(len(ids))
        rows = slice(self.size, self.size + len(ids))
        self.ids[rows], self.params[rows], self.cases[rows] = ids, jobs.params, jobs.cases
        self.states[rows] = State.OPEN
        self.size += len(ids)
        self.open += len(ids)
        self.next_id = int(ids[-1]) + 1

    def find(self, ids: Ints) -> tuple[Ints, Ints]:
        """Each job's row and state. The row of a job that succeeded means nothing."""
        # Nothing is forgotten between compactions, so most ids lie a known way from the end.
        last = max(self.size - 1, 0)
        rows = np.minimum(np.maximum(self.size - self.next_id + ids, 0), last)
        older = self.ids[rows] != ids
        rows[older] = self.ids[:last].searchsorted(ids[older])
        present = (self.ids[rows] == ids) & (self.size > 0) & self._remembered(rows)
        return rows, np.where(present, self.states[rows], State.SUCCEEDED).astype(np.int64)

    def settings(self, ids: Ints) -> tuple[Floats, Ints]:
        """The parameters and the cases of jobs that have not succeeded."""
        rows, _ = self.find(ids)
        return self.params[rows], self.cases[rows]

    def is_open(self, ids: Ints) -> Bools:
        return np.asarray(self.find(ids)[1] == State.OPEN)

    def newest_open(self, count: int | None = None) -> Ints:
        return self.ids[np.flatnonzero(self.states[: self.size] == State.OPEN)[::-1][:count]]

    def settle(self, rows: Ints, states: Ints) -> None:
        self.open -= int(np.count_nonzero(self.states[rows] == State.OPEN))
        self.states[rows] = np.minimum(states, State.SUCCEEDED)
        self._horizon = max(
            self._horizon, int(self.ids[rows].max(initial=0)) - _LATE_RESULTS_WITHIN
        )

    def _remembered(self, rows: Ints | slice) -> Bools:
        remembered: Bools = (self.ids[rows] >= self._horizon) | (self.states[rows] == State.OPEN)
        return remembered

    def _make_room(self, extra: int) -> None:
        used = slice(self.size)
        kept = np.flatnonzero((self.states[used] != State.SUCCEEDED) & self._remembered(used))
        self.size = len(kept)
        for name in self.resized:
            old = getattr(self, name)
            new = np.zeros((2 * (self.size + extra), *old.shape[1:]), old.dtype)
            new[: self.size] = old[kept]
            setattr(self, name, new)
