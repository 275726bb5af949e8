"""What a stored study expects of one setting, from a bounded part of its results."""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from generator.batches import Prediction, State
from generator.forecasts.bound import Forecasts
from generator.lengths.sizing import LearnedLength
from generator.model.model import Model
from generator.model.screening import result_values
from generator.model.surrogate.reservoir import Observations
from generator.model.surrogate.surrogate import Surrogate
from generator.store.reader import LATEST_OUTCOME, StudyReader
from generator.store.schema import jobs, outcomes
from generator.views.sample import read_judged, sampled_numbers
from kotree.tree import DEFAULT_MEMORY
from specs.arrays import Floats, Ints

# The latest show where the search is now, and may be all that `kotree forget` has left.
_LATEST, _MOST_AT_THE_SETTING = 1000, 500
_SEARCHED_JOBS = 500_000  # no index leads to a setting


class Expectation(NamedTuple):
    prediction: Prediction
    expected_flops: float
    upper_flops: float


def read_expectation(stored: StudyReader, setting: Floats) -> Expectation:
    count = stored.outcome_count()
    numbers = np.union1d(sampled_numbers(count), np.arange(max(count - _LATEST, 0), count))
    if len(numbers) < count:
        numbers = np.union1d(numbers, _numbers_at(stored, setting))
    _, made, ended = read_judged(stored, numbers)
    forecasts = Forecasts(stored.spec, {})
    model = Model(forecasts, stored.seed, LearnedLength, DEFAULT_MEMORY, optimistic=False)
    model.revisions = stored.revisions
    model.jobs.add(made[np.argsort(made.ids)])
    model.learn(ended, np.zeros(len(ended), dtype=bool))
    values = result_values(ended, model.goal, made.params, made.cases)
    failed, no_losses = ended.states == State.FAILED, np.full(len(ended), np.inf)
    results = Observations(made.ids, made.params, made.cases, values, failed, no_losses)
    # Not the model's own surrogate, whose reservoir would thin these again.
    counts = (failed | (ended.states == State.SUCCEEDED)) & model.fits(made.params)
    prediction = Surrogate(model.goal, results[counts]).predict(setting[None])
    expected, upper = model.lengths(setting[None])
    return Expectation(prediction, float(expected[0]), float(upper[0]))


def _numbers_at(stored: StudyReader, setting: Floats) -> Ints:
    """Of the latest outcomes of jobs with exactly this setting."""
    own = jobs.c.study_id == stored.id
    query = sa.select(outcomes.c.number).join_from(jobs, outcomes, LATEST_OUTCOME)
    query = query.where(own, stored.has_setting(setting)).order_by(jobs.c.id.desc())
    with stored.database.transaction() as connection:
        last = connection.scalar(sa.select(sa.func.max(jobs.c.id)).where(own)) or 0
        query = query.where(jobs.c.id > last - _SEARCHED_JOBS).limit(_MOST_AT_THE_SETTING)
        return np.array(connection.scalars(query).all(), dtype=np.int64)
