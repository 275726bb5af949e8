"""The jobs for which a result could still come."""

import numpy as np

from generator.batches import State
from generator.stateful import Stateful
from specs import Floats, Ints


class JobBook(Stateful):
    """Rows in order of id. A job that succeeded is forgotten: its absence says so."""

    saved = ("ids", "params", "cases", "states", "size", "next_id", "open")

    def __init__(self, parameters: int) -> None:
        self.ids = np.zeros(1, np.int64)
        self.params = np.zeros((1, parameters))
        self.cases = np.zeros(1, np.int64)
        self.states = np.zeros(1, np.int8)
        self.size = 0
        self.next_id = 0
        self.open = 0

    def add(self, ids: Ints, params: Floats, cases: Ints) -> None:
        if not len(ids):
            return
        if self.size + len(ids) > len(self.ids):
            self._make_room(len(ids))
        rows = slice(self.size, self.size + len(ids))
        self.ids[rows], self.params[rows], self.cases[rows] = ids, params, cases
        self.states[rows] = State.OPEN
        self.size += len(ids)
        self.open += len(ids)
        self.next_id = int(ids[-1]) + 1

    def find(self, ids: Ints) -> tuple[Ints, Ints]:
        """Each job's row and state. The row of a job that succeeded means nothing."""
        # Nothing is forgotten between compactions, so most ids lie a known way from the end.
        rows = np.maximum(self.size - self.next_id + ids, 0).clip(None, max(self.size - 1, 0))
        older = np.flatnonzero(self.ids[rows] != ids)
        rows[older] = np.searchsorted(self.ids[: max(self.size - 1, 0)], ids[older])
        present = (self.ids[rows] == ids) & (self.size > 0)
        return rows, np.where(present, self.states[rows], State.SUCCEEDED).astype(np.int64)

    def newest_open(self, count: int) -> Ints:
        return self.ids[np.flatnonzero(self.states[: self.size] == State.OPEN)[::-1][:count]]

    def settle(self, rows: Ints, states: Ints) -> None:
        self.open -= int(np.count_nonzero(self.states[rows] == State.OPEN))
        self.states[rows] = states

    def _make_room(self, extra: int) -> None:
        kept = np.flatnonzero(self.states[: self.size] != State.SUCCEEDED)
        self.size = len(kept)
        for name in ("ids", "params", "cases", "states"):
            old = getattr(self, name)
            new = np.zeros((2 * (self.size + extra), *old.shape[1:]), old.dtype)
            new[: self.size] = old[kept]
            setattr(self, name, new)
