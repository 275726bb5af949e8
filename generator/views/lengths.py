"""How long a stored study's jobs were, whichever device ran them, and how well they were sized."""

from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from generator.batches import Outcomes, Purpose, State
from generator.lengths.builds import NO_BUILD
from generator.lengths.devices import Timings
from generator.store.reader import JOB_OF_OUTCOME, StudyReader
from generator.store.schema import jobs, outcomes
from specs import Spec
from specs.arrays import Floats

_RECENT_OUTCOMES, _FEWEST_LENGTHS = 10_000, 10
_TIMINGS = {
    "cpu_time": outcomes.c.cpu_time,
    "elapsed": outcomes.c.elapsed,
    "host_speeds": outcomes.c.host_speed,
    "peak_speeds": outcomes.c.peak_speed,
    "builds": outcomes.c.build,
}


@dataclass(frozen=True)
class LengthAccuracy:
    """An error is the median factor between an estimate and the actual length: 1 is exact."""

    jobs: int
    error: float
    error_of_a_constant: float  # the best one in hindsight
    over_upper_length: float  # a share, which deadlines assume to be 0.05


def read_recent_lengths(stored: StudyReader) -> Floats:
    """A row for each recent success that counts: actual, expected and upper flops, and stops."""
    query = (
        sa.select(jobs.c.expected_flops, jobs.c.upper_flops, outcomes.c.stops, *_TIMINGS.values())
        .join_from(outcomes, jobs, JOB_OF_OUTCOME)
        .where(outcomes.c.study_id == stored.id, outcomes.c.state == State.SUCCEEDED)
        .where(jobs.c.purpose != Purpose.IMPORT, ~stored.is_withdrawn())
        .where(outcomes.c.number >= stored.outcome_count() - _RECENT_OUTCOMES)
        .order_by(outcomes.c.number)
    )
    with stored.database.transaction() as connection:
        rows = np.array([tuple(row) for row in connection.execute(query)], dtype=np.float64)
    expected, upper, stops, *timings = rows.reshape(-1, 3 + len(_TIMINGS)).T
    known = dict(zip(_TIMINGS, timings, strict=True))
    ended = Outcomes.of(np.arange(len(rows)), State.SUCCEEDED, 0, **known)
    actual = neutral_flops(ended, expected, stored.spec)
    return np.column_stack([actual, expected, upper, stops])[actual > 0]


def neutral_flops(ended: Outcomes, expected: Floats, spec: Spec) -> Floats:
    """Each success's length on a plain core, and NaN for the others.

    A build's factor is how its results stand to their estimates, compared with plain cores'.
    """
    speeds = np.where(ended.host_speeds > 0, ended.host_speeds, spec.reference_speed)
    runs = Timings.of(ended, ended.cpu_time * speeds, spec.reference_speed)
    flops = np.where(ended.states == State.SUCCEEDED, runs.flops, np.nan)
    ratios = flops / expected
    timed = ratios > 0
    plain = ratios[timed & runs.is_plain]
    usual = _settled(plain) if len(plain) else 1
    for build in set(runs.builds[timed].tolist()) - {NO_BUILD}:
        own = timed & (runs.builds == build)
        if runs.is_plain[own].mean() <= 0.5:
            flops[own] *= usual / _settled(ratios[own])
    return flops


def _settled(ratios: Floats) -> float:
    """The median of the later half, since the first estimates may have been far off."""
    return float(np.median(ratios[len(ratios) // 2 :]))


def length_accuracy(rows: Floats) -> LengthAccuracy | None:
    if len(rows) < _FEWEST_LENGTHS:
        return None
    actual, expected, upper = np.log(rows[:, :3]).T
    error, constant = (
        float(np.exp(np.median(np.abs(actual - guess)))) for guess in (expected, np.median(actual))
    )
    return LengthAccuracy(len(rows), error, constant, float(np.mean(actual > upper)))


def count_stops(stored: StudyReader) -> int:
    """The copies that hosts stopped at their time limit, also of jobs that then succeeded."""
    query = sa.select(sa.func.sum(outcomes.c.stops)).where(outcomes.c.study_id == stored.id)
    with stored.database.transaction() as connection:
        return int(connection.scalar(query) or 0)
