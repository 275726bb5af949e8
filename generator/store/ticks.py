"""How the fleet stood, tick by tick: every recent sample, and ever fewer of the older ones."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from assessment import Assessment
from generator.store.reader import StudyReader
from generator.store.schema import readings

# The newest samples are all kept. Half as many more are kept each time a study's age doubles.
_KEPT_IN_FULL = 128


class Foresight(NamedTuple):
    """A series' newest value, and the furthest step of the forecast that was made from it."""

    measured_at: float
    measured: float
    forecast_for: float
    forecast: float
    low: float
    high: float


class Copies(NamedTuple):
    """Totals for the copies of jobs that leave no outcome of their own."""

    late: int = 0
    late_seconds: float = 0.0  # their estimated lengths, on the reference core
    replica_seconds: float = 0.0  # the part of returned CPU time that a quorum above 1 added


@dataclass(frozen=True)
class TickSample:
    """How the fleet stood at one tick. The fields' names are stored as JSON."""

    number: int
    time: float  # on the fleet's clock
    queued_jobs: int  # as the tick found them, before it added any
    queued_seconds: float  # on the reference core
    in_flight: int
    assessment: Assessment | None
    copies: Copies
    forecasts: dict[str, Foresight]
    held_back: int  # jobs of the latest batch that were moved because they would be too long
    stopped_because: str | None
    cap_load: float | None = None  # of the tightest cap on a forecast, 1 being at it


def add(connection: sa.Connection, study_id: int, sample: TickSample) -> None:
    row = {"study_id": study_id, "number": sample.number}
    connection.execute(readings.insert(), row | {"content": json.dumps(sample, default=vars)})
    # A sample lasts in proportion to the greatest power of two that divides its number.
    lives = (_KEPT_IN_FULL << power for power in range(sample.number.bit_length()))
    numbers = ((sample.number - life, life // _KEPT_IN_FULL) for life in lives)
    if expired := [number for number, power in numbers if number > 0 and number & -number == power]:
        ours = readings.c.study_id == study_id
        connection.execute(readings.delete().where(ours, readings.c.number.in_(expired)))


def read_ticks(stored: StudyReader, *, most: int | None = None) -> list[TickSample]:
    """The newest `most` samples, or all, with the oldest of them first."""
    query = sa.select(readings.c.content).where(readings.c.study_id == stored.id)
    with stored.database.transaction() as connection:
        newest = connection.scalars(query.order_by(readings.c.number.desc()).limit(most)).all()
    return [_parsed(content) for content in reversed(newest)]


def latest(stored: StudyReader) -> TickSample | None:
    return next(iter(read_ticks(stored, most=1)), None)


def _parsed(content: str) -> TickSample:
    fields = json.loads(content)
    fields["assessment"] = fields["assessment"] and Assessment(**fields["assessment"])
    fields["copies"] = Copies(*fields["copies"])
    fields["forecasts"] = {name: Foresight(*row) for name, row in fields["forecasts"].items()}
    return TickSample(**fields)
