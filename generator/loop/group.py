"""Several studies in one process, ticked in turn. One study's trouble does not stop the others."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from generator.batches import State
from generator.loop.loop import Loop, Tick
from generator.loop.service import Service
from generator.loop.sharing import Sharing
from generator.store.spec_files import SpecFiles
from specs import KotreeError

# After a tick that moved this many jobs, more are likely waiting.
_BACKLOG = 1000
_REASONS_LOGGED = 3
# Cron would start a daemon that died this often, but it sees this one as running.
_RESTART_SECONDS = 300
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Member:
    path: Path
    service: Service | None = None
    error: Exception | None = None  # what stopped it
    start_at: float = -math.inf


class Group:
    """Runs the study of each spec file, until it is done. `start(path)` makes its service.

    A study that meets an error is started afresh, from its file, every five minutes. Once no other
    study is running, the error is raised. Call `close` at the end.
    """

    def __init__(self, files: SpecFiles, start: Callable[[Path], Service]) -> None:
        self._files, self._start = files, start
        self._members = [_Member(path) for path in files.paths]
        self._sharing = Sharing()
        self.has_backlog = False

    @property
    def is_done(self) -> bool:
        return not self._members

    @property
    def error(self) -> Exception | None:
        """What keeps one of the studies from running, if anything does."""
        return next((member.error for member in self._members if member.error), None)

    def tick(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        self.has_backlog = False
        for member in list(self._members):
            if time.monotonic() >= member.start_at and not should_stop():
                with self._guarded(member):
                    self._step(member)
        if self.error and all(member.error for member in self._members):
            raise self.error

    def finish(self) -> None:
        for member in self._members:
            if member.service:
                with self._guarded(member):
                    member.service.finish()

    def close(self) -> None:
        """Lets go of every fleet and store. The next tick opens them again."""
        for member in self._members:
            if member.service:
                member.service.close()

    def _step(self, member: _Member) -> None:
        service = member.service = member.service or self._start(member.path)
        service.step(partial(self._tick, member.path))
        member.error = None
        if service.is_done:
            service.finish()
            service.close()
            self._members.remove(member)

    @contextmanager
    def _guarded(self, member: _Member) -> Iterator[None]:
        if len(self._files.paths) == 1:
            yield
            return
        with _logging_as(lambda: self._files.label(member.path)):
            try:
                yield
            except Exception as error:  # noqa: BLE001 (the other studies must go on)
                if str(error) != str(member.error):
                    _log.error(
                        "it cannot run, and is tried again every five minutes: %s",
                        "; ".join(str(error).splitlines()),
                        exc_info=not isinstance(error, KotreeError),
                    )
                if member.service:
                    member.service.close()
                self._files.report(member.path, f"it stopped, since {error}")
                member.service, member.error = None, error
                member.start_at = time.monotonic() + _RESTART_SECONDS

    def _tick(self, path: Path, loop: Loop) -> None:
        is_alone = len(self._files.paths) == 1
        # Among others, a loop's first tick does little more than find out what it wants.
        is_first = not is_alone and loop not in self._sharing
        share = 1 if is_alone else self._files.share(path)
        tick = self._sharing.tick(loop, share, time.time(), is_alone=is_alone)
        self.has_backlog |= is_first or max(len(tick.outcomes), tick.submitted) >= _BACKLOG
        if len(tick.outcomes) or tick.submitted:
            _log_tick(tick, loop)


@contextmanager
def _logging_as(name: Callable[[], str]) -> Iterator[None]:
    """Starts every message with a study's name, whichever module logs it."""
    make_record = logging.getLogRecordFactory()

    def named(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*arguments, **options)
        record.msg, record.args = f"{name()}: {record.getMessage()}", ()
        return record

    logging.setLogRecordFactory(named)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make_record)


def _log_tick(tick: Tick, loop: Loop) -> None:
    states = Counter(State(state).name.lower().replace("_", " ") for state in tick.outcomes.states)
    counts = "".join(f"{count} {state}, " for state, count in states.most_common())
    held = len(loop.trust.held)
    waiting = f", {held} held for checks" if held else ""
    assessment = loop.supply.assessment
    cpu_t = assessment.cpu_t if assessment else 0  # until hosts have asked for work
    hours = float(f"{cpu_t / 3600:.3g}")
    sizing = f", CPU_t {hours:,.12g} hours" if cpu_t else ""
    _log.info("%s%d submitted, %d out%s%s", counts, tick.submitted, loop.in_flight, waiting, sizing)
    for reason, count in Counter(filter(None, tick.outcomes.reasons)).most_common(_REASONS_LOGGED):
        _log.warning("%d of those: %s", count, reason)
