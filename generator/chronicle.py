"""What the loop leaves behind for reports. Its cost does not grow with the study."""

import math

import numpy as np

from assessment import Records
from generator.engine import StudyEngine
from generator.forecasts.following import SeriesForecast
from generator.search import Search
from generator.store import readings
from generator.store.ledger import Ledger
from generator.store.readings import Copies, Foresight, Reading
from generator.supply import Supply

# On the fleet's clock. A local run of short jobs ticks hundreds of times a second.
_BUSY_SECONDS, _IDLE_SECONDS = 2, 50


class Chronicle:
    def __init__(self, study: StudyEngine, ledger: Ledger, search: Search, supply: Supply) -> None:
        self._study, self._ledger, self._search, self._supply = study, ledger, search, supply
        last = readings.latest(ledger)
        self._number = last.number + 1 if last else 0
        self._copies = last.copies if last else Copies()
        # After a restart, the fleet tells of its last day again.
        self._counted_until = last.time if last else -math.inf
        self._written_at = -math.inf

    def count_copies(self, records: Records) -> None:
        spec, returned, timeouts = self._study.spec, records.returned, records.timeouts
        late = timeouts.flops[timeouts.deadlines > self._counted_until]
        seconds = returned.cpu_time[returned.collected > self._counted_until]
        self._copies = Copies(
            self._copies.late + len(late),
            self._copies.late_seconds + float(np.nansum(late)) / spec.reference_speed,
            self._copies.replica_seconds + float(np.nansum(seconds)) * (1 - 1 / spec.quorum),
        )
        self._counted_until = -math.inf

    def write_if_due(self, now: float, in_flight: int, *, done: bool) -> None:
        ledger, has_news = self._ledger, self._ledger.digest_is_behind(self._study)
        between = _IDLE_SECONDS if not has_news else 0 if done else _BUSY_SECONDS
        if abs(now - self._written_at) < between:
            return
        with ledger.database.transaction(write=True) as connection:
            readings.add(connection, ledger.id, self._reading(now, in_flight))
            if has_news:
                ledger.save_digest(connection, self._study)
        self._number, self._written_at = self._number + 1, now

    def _reading(self, now: float, in_flight: int) -> Reading:
        study, queue = self._study, self._supply.queue
        forecasts = {
            name: Foresight(*series.model.last_row, *(float(steps[-1]) for steps in series.outlook))
            for name, series in study.forecasts.functions.items()
            if isinstance(series, SeriesForecast) and series.outlook
        }
        return Reading(
            self._number,
            now,
            queue.jobs,
            queue.flops / study.spec.reference_speed,
            in_flight,
            self._supply.assessment,
            self._copies,
            forecasts,
            int(study.held_back),
            self._search.stopped_because,
            study.forecasts.load(),
        )
