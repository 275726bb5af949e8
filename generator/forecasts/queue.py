"""A model of waits, which gives each request its own value from a live queue."""

import logging
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from assessment.forecast.wait.log import INPUTS, Log
from generator.batches import Jobs
from generator.forecasts.per_job import Inputs
from specs import InputError, Spec
from specs.arrays import Floats
from specs.spec import Forecast

# The model loads Numba, so it is imported only for a spec that has such a forecast.
if TYPE_CHECKING:
    from assessment.forecast.wait.model import WaitModel

_STALE_SECONDS = 3600
_BETWEEN_READS = 60  # a queue ages even while its file stands still
_REST_AFTER_READING = 10  # times as long as it took
_MOST_REMEMBERED = 100_000
_STEPS_A_DOUBLING = 8  # of requested time and memory, so that candidates share their forecasts
_ROUNDED = {"request_time": "request_time", "request_memory": "memory"}  # and the log's field
_log = logging.getLogger(__name__)


class QueueForecast:
    """Without a usable queue, it says so once and gives the usual wait for that many cores."""

    def __init__(
        self, spec: Spec, forecast: Forecast, model: "WaitModel", path: Path | None
    ) -> None:
        self.model, self._name, self._path = model, forecast.name, path
        self.inputs = Inputs(spec, forecast, model.card.inputs, {}, optional=model.card.inputs[1:])
        self._queue: Log | None = None
        self._asked: dict[int, Floats] = {}  # by rounded input, the values in the queue
        self._moment = 0.0
        self._live = model  # as recalibrated to the queue
        self._known: dict[bytes, float] = {}
        self._stamp: tuple[int, int] | None = None
        self._read_at, self._rest = -math.inf, 0.0
        self._has_warned = False
        self._slurm = None
        if spec.follows_slurm(forecast):
            from generator.forecasts.slurm_queue import SlurmQueue

            self._slurm = SlurmQueue(model.usual)

    def __call__(self, jobs: Jobs) -> Floats:
        if self._read_at == -math.inf:
            self.refresh()
        requests = self.inputs(jobs)
        if self._queue is None:
            return self.model.usual.waits(requests)
        for column, asked in self._asked.items():
            requests[:, column] = _rounded(requests[:, column], keep=asked)
        keys = [row.tobytes() for row in requests]
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        if new := {key: row for row, key in enumerate(keys) if key not in self._known}:
            states = self.model.states_for(self._queue, self._moment, requests[list(new.values())])
            expected = self._live.forecast(states, np.arange(len(new))).expected
            self._known.update(zip(new, expected.tolist(), strict=True))
        return np.array([self._known[key] for key in keys])

    def refresh(self) -> None:
        """The waits hold between calls of this."""
        started = time.monotonic()
        if started - self._read_at < self._rest:
            return
        try:
            if not self._read(is_due=started - self._read_at >= _BETWEEN_READS):
                return
            assert self._queue is not None
            self._live = self.model.recalibrated(self._queue, self._moment)
        except InputError as error:
            self._queue = self._stamp = None
            if not self._has_warned:
                usual = "the mean wait in training for that many cores"
                _log.warning("%s has no live value, since %s; using %s", self._name, error, usual)
        else:
            if self._has_warned:
                _log.info("%s follows its queue again", self._name)
        self._has_warned = self._queue is None
        self._known.clear()
        self._read_at = time.monotonic()
        self._rest = _REST_AFTER_READING * (self._read_at - started)

    def _read(self, *, is_due: bool) -> bool:
        """Says whether the queue may have changed."""
        if self._slurm:
            if is_due:
                self._take(self._slurm.read())
                self._moment = time.time()
            return is_due
        if not self._path:
            raise InputError("its @forecast line has no 'follow FILE'")
        try:
            status = self._path.stat()
        except OSError as error:
            raise InputError(f"{self._path} cannot be read: {error.strerror}") from error
        if (age := time.time() - status.st_mtime) > _STALE_SECONDS:
            raise InputError(f"{self._path} is stale, by {age / 60:,.0f} minutes")
        stamp = status.st_mtime_ns, status.st_size
        if self._queue is None or stamp != self._stamp:
            from assessment.forecast.wait.swf import read_swf

            self._take(read_swf(self._path, is_live=True))
        elif not is_due:
            return False
        assert self._queue is not None
        self._stamp, self._moment = stamp, self._queue.present(time.time())
        return True

    def _take(self, queue: Log) -> None:
        self._queue, jobs = queue, queue.jobs
        self._asked = {INPUTS.index(name): np.unique(jobs[f]) for name, f in _ROUNDED.items()}


def _rounded(values: Floats, keep: Floats) -> Floats:
    """The model looks for jobs that asked for just the same, so their values must stay exact."""
    with np.errstate(all="ignore"):
        steps = np.round(np.log2(values) * _STEPS_A_DOUBLING)
    return np.where(np.isin(values, keep), values, np.exp2(steps / _STEPS_A_DOUBLING))
