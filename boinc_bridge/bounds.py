"""Memory and disk bounds that follow what jobs use, for a spec without `@memory` or `@disk`."""

import json
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from boinc_bridge.database import Result, WorkUnit
from boinc_bridge.staging import size_of
from specs import Spec
from specs.files import replacing

MEMORY, DISK = "rsc_memory_bound", "rsc_disk_bound"
OVER_ITS_BOUND = {198: MEMORY, 196: DISK}  # by exit status
_DEFAULTS = {MEMORY: 5e8, DISK: 1e9}  # create_work's
_RECENT, _ENOUGH_TO_LOWER = 1000, 100
_MARGIN, _LEAST_MEMORY = 2, 64e6
# A program that runs away must not raise a bound until no host can take a job.
_STEP, _MOST_STEPS = 2, 4
# A client keeps an input, copies it for the task, and the runner copies it for the job.
_COPIES_OF_INPUTS = 3


class Bounds:
    """Learns the bounds for new work units from finished ones, and keeps them in `file`.

    The disk bound only rises, since a client stops a task that passes it, and seldom measures.
    The memory bound only decides which hosts get a job, so it falls too, unless the project's
    template states one.
    """

    def __init__(self, spec: Spec, template: Mapping[str, str], file: Path) -> None:
        given = {MEMORY: spec.memory, DISK: spec.disk}
        self._first = {name: _DEFAULTS[name] for name in given if not given[name]}
        for name in self._first.keys() & template.keys():
            with suppress(ValueError):
                self._first[name] = float(template[name])
        self._may_fall = {MEMORY} - template.keys()
        self._peaks: dict[str, deque[tuple[int, float]]] = {
            name: deque(maxlen=_RECENT) for name in self._first
        }
        self._raised = dict.fromkeys(self._first, 0.0)  # by failures
        self._file, self.learned = file, dict(self._first)
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(file.read_bytes())
            for name in self._first.keys() & stored.keys():
                self.learned[name], self._raised[name] = map(float, stored[name])

    def room_for(
        self, inputs: Iterable[Path | bytes], settings: Mapping[str, float]
    ) -> dict[str, float]:
        """A higher disk bound, if the one in `settings` leaves too little room for the inputs."""
        needed = _MARGIN * _COPIES_OF_INPUTS * sum(map(size_of, inputs))
        return {DISK: float(needed)} if DISK in self._first and needed > settings[DISK] else {}

    def was_too_low(self, unit: WorkUnit, name: str) -> bool:
        """Whether new units get more than this one had, so that its failure was ours."""
        return name in self.learned and self.learned[name] > 1.01 * getattr(unit, name)

    def learn(self, units: Iterable[WorkUnit], results: Mapping[int, list[Result]]) -> None:
        before = dict(self.learned)
        for unit in units:
            attempts = results.get(unit.id, ())
            for result in attempts:
                peaks = {MEMORY: result.peak_working_set_size, DISK: result.peak_disk_usage}
                for name, recent in self._peaks.items():
                    if result.id == unit.canonical_resultid and peaks[name] > 0:
                        recent.append((result.hostid, peaks[name]))
            passed = {OVER_ITS_BOUND.get(result.exit_status, "") for result in attempts}
            for name in passed & self._first.keys():
                most = _STEP**_MOST_STEPS * max(self._first[name], self._used(name))
                self._raised[name] = max(self._raised[name], min(_STEP * getattr(unit, name), most))
        for name, bound in before.items():
            needed = max(_MARGIN * self._used(name), self._raised[name], _LEAST_MEMORY)
            may_fall = name in self._may_fall and len(self._peaks[name]) >= _ENOUGH_TO_LOWER
            if needed > bound or (may_fall and needed < bound / _STEP):
                self.learned[name] = needed
        if self.learned != before:
            self._file.parent.mkdir(exist_ok=True)
            stored = {name: (bound, self._raised[name]) for name, bound in self.learned.items()}
            with replacing(self._file) as file:
                file.write(json.dumps(stored).encode())

    def _used(self, name: str) -> float:
        """The peak use, leaving out the top tenth of hosts and at least one, which may be lying."""
        most: dict[int, float] = {}
        for host, peak in self._peaks[name]:
            most[host] = max(peak, most.get(host, 0))
        if len(most) < 2:
            return min(max(most.values(), default=0), _STEP**_MOST_STEPS * self._first[name])
        return sorted(most.values(), reverse=True)[max(len(most) // 10, 1)]
