"""How well recent jobs were sized."""

from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from generator.batches import Purpose, State
from generator.store.schema import jobs, outcomes
from generator.store.stored import StoredStudy
from specs.arrays import Floats

_RECENT_OUTCOMES, _FEWEST = 10_000, 10


@dataclass(frozen=True)
class LengthAccuracy:
    """An error is the median factor between an estimate and the CPU time: 1 is exact."""

    jobs: int
    error: float
    error_of_a_constant: float  # the best one in hindsight
    over_upper_length: float  # a share, which deadlines assume to be 0.05


def read_length_accuracy(stored: StoredStudy) -> LengthAccuracy | None:
    return length_accuracy(read_recent_lengths(stored))


def read_recent_lengths(stored: StoredStudy) -> Floats:
    """A row for each recent success that counts: its actual, expected and upper flops."""
    reference = stored.spec.reference_speed
    flops = outcomes.c.cpu_time * sa.func.coalesce(outcomes.c.host_speed, reference)
    its_job = sa.and_(jobs.c.study_id == outcomes.c.study_id, jobs.c.id == outcomes.c.job_id)
    query = (
        sa.select(flops, jobs.c.expected_flops, jobs.c.upper_flops)
        .join(jobs, its_job)
        .where(outcomes.c.study_id == stored.id, outcomes.c.state == State.SUCCEEDED)
        .where(flops > 0, jobs.c.purpose != Purpose.IMPORT, ~stored.is_withdrawn())
        .where(outcomes.c.number >= stored.outcome_count() - _RECENT_OUTCOMES)
        .order_by(outcomes.c.number)
    )
    with stored.database.transaction() as connection:
        return np.array([tuple(row) for row in connection.execute(query)]).reshape(-1, 3)


def length_accuracy(rows: Floats) -> LengthAccuracy | None:
    if len(rows) < _FEWEST:
        return None
    actual, expected, upper = np.log(rows).T
    error, constant = (
        float(np.exp(np.median(np.abs(actual - guess)))) for guess in (expected, np.median(actual))
    )
    return LengthAccuracy(len(rows), error, constant, float(np.mean(actual > upper)))
