"""Studies' summaries, worked out here where no loop has left a fresh one."""

import threading
from concurrent.futures import Future, wait
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from generator.store.database import StoreError
from generator.store.reader import StudyReader
from generator.store.summaries import StudySummary
from generator.views.status import StudyState, read_state
from kotree_cli.dashboard.background import in_background

_WAIT_SECONDS = 2


class _Replay(NamedTuple):
    inputs: object
    summary: Future[StudySummary]


class Summaries:
    """Replays a study once for each change, and keeps the answer for all pages.

    A summary goes out of date at a kill, a ruling on a host, `forget` or an edit of the spec. The
    dashboard only reads, so it cannot store the new one.
    """

    def __init__(self, address: str) -> None:
        self._address = address
        self._replays: dict[str, _Replay] = {}
        self._lock = threading.Lock()
        self._one_large_model = threading.Lock()  # in memory at a time

    def get(self, stored: StudyReader, state: StudyState) -> StudySummary:
        while not (summary := self.if_ready(stored, state)):
            wait([self._replays[stored.name].summary])
        return summary

    def if_ready(self, stored: StudyReader, state: StudyState) -> StudySummary | None:
        """None while a large study is being replayed."""
        if fresh := state.fresh_summary:
            return fresh
        search = stored.token, stored.policy, stored.seed, stored.spec.text, len(stored.revisions)
        inputs = search, stored.epoch, state.outcomes
        with self._lock:
            replay = self._replays.get(stored.name)
            is_due = replay is None or _is_spent(replay, inputs)
            if replay is None or is_due:
                work = partial(self._replay, stored.name, is_small=state.is_small)
                replay = self._replays[stored.name] = _Replay(inputs, in_background(work))
        wait([replay.summary], None if state.is_small else _WAIT_SECONDS * is_due)
        is_ready = replay.summary.done() and replay.inputs == inputs
        return replay.summary.result() if is_ready else None

    def _replay(self, name: str, *, is_small: bool) -> StudySummary:
        with (
            nullcontext() if is_small else self._one_large_model,
            StudyReader.open(self._address, name, read_only=True) as stored,
        ):
            return read_state(stored).summary(stored)


def _is_spent(replay: _Replay, inputs: object) -> bool:
    """Whether it has ended, and is of an older study or lost the database on the way."""
    if not replay.summary.done():
        return False
    return replay.inputs != inputs or isinstance(replay.summary.exception(), StoreError)
