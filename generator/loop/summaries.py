"""What the loop leaves behind for reports. Its cost does not grow with the study."""

import math

import numpy as np

from assessment import Records
from generator.engine import StudyEngine
from generator.forecasts.following import SeriesForecast
from generator.loop.schedule import Schedule
from generator.loop.supply import Supply
from generator.store import ticks
from generator.store.ticks import Copies, Foresight, TickSample
from generator.store.writer import StudyWriter

# On the fleet's clock. A local run of short jobs ticks hundreds of times a second.
_BUSY_SECONDS, _IDLE_SECONDS = 2, 50


class SummaryWriter:
    """Writes a `TickSample` and the `StudySummary` now and then."""

    def __init__(
        self, engine: StudyEngine, store: StudyWriter, schedule: Schedule, supply: Supply
    ) -> None:
        self._engine, self._store, self._schedule, self._supply = engine, store, schedule, supply
        last = ticks.latest(store)
        self._number = last.number + 1 if last else 0
        self._copies = last.copies if last else Copies()
        # After a restart, the fleet tells of its last day again.
        self._counted_until = last.time if last else -math.inf
        self._written_at, self._in_flight = -math.inf, 0

    def count_copies(self, records: Records) -> None:
        spec, returned, timeouts = self._engine.spec, records.returned, records.timeouts
        late = timeouts.flops[timeouts.deadlines > self._counted_until]
        seconds = returned.cpu_time[returned.collected > self._counted_until]
        self._copies = Copies(
            self._copies.late + len(late),
            self._copies.late_seconds + float(np.nansum(late)) / spec.reference_speed,
            self._copies.replica_seconds + float(np.nansum(seconds)) * (1 - 1 / spec.quorum),
        )
        self._counted_until = -math.inf

    def write_if_due(self, now: float, in_flight: int, *, done: bool) -> None:
        store, has_news = self._store, self._store.summary_is_behind(self._engine)
        has_changed = has_news or in_flight != self._in_flight
        between = _IDLE_SECONDS if not has_changed else 0 if done else _BUSY_SECONDS
        if abs(now - self._written_at) < between:
            return
        with store.database.transaction(write=True) as connection:
            ticks.add(connection, store.id, self._sample(now, in_flight))
            if has_news:
                store.save_summary(connection, self._engine)
        self._number, self._written_at, self._in_flight = self._number + 1, now, in_flight

    def _sample(self, now: float, in_flight: int) -> TickSample:
        model, queue = self._engine.model, self._supply.queue
        forecasts = {
            name: Foresight(*series.model.last_row, *(float(steps[-1]) for steps in series.outlook))
            for name, series in model.forecasts.functions.items()
            if isinstance(series, SeriesForecast) and series.outlook
        }
        return TickSample(
            self._number,
            now,
            queue.jobs,
            queue.flops / model.spec.reference_speed,
            in_flight,
            self._supply.assessment,
            self._copies,
            forecasts,
            int(self._engine.objective.held_back),
            self._schedule.stopped_because,
            model.forecasts.load(),
        )
