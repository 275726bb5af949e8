"""A study's results if they are few, and else a sample of them that is read by index."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from generator.batches import Jobs, Outcomes, State
from generator.forecasts.bound import Forecasts
from generator.model.evidence import Evidence
from generator.model.goal import Goal
from generator.model.revisions import rearranged
from generator.model.screening import result_values
from generator.store.codec import JOB_COLUMNS, OUTCOME_COLUMNS, in_chunks
from generator.store.reader import JOB_OF_OUTCOME, StudyReader
from generator.store.schema import jobs, outcomes
from generator.views.lengths import neutral_flops
from kotree.tree import DEFAULT_MEMORY
from specs.arrays import Bools, Floats, Ints

# The earliest results are the most widely spread, so all of them are taken.
_MOST, _EARLIEST = 10_000, 2000


@dataclass(frozen=True, eq=False)
class Sample:
    """Successes and failures that count, within today's ranges, in the order of their arrival."""

    goal: Goal
    forecasts: Forecasts
    is_complete: bool
    numbers: Ints  # among all outcomes
    weights: Floats  # how many results each stands for
    params: Floats
    cases: Ints
    succeeded: Bools
    measured: Floats  # the goal's columns; for a failure, NaN or the penalty
    values: Floats  # the same for the average case
    seconds: Floats  # the length on the reference core; NaN for a failure
    reasons: Counter[str]  # of all sampled outcomes that did not succeed, weighted

    def __len__(self) -> int:
        return len(self.numbers)

    def by_goal(self, index: int) -> "Sample":
        """The same results, with that goal as the first."""
        spec = self.goal.spec
        goal = Goal(replace(spec, goals=spec.goals[index:] + spec.goals[:index]))
        measured, values = (
            rearranged(each, self.goal.columns, goal.columns)
            for each in (self.measured, self.values)
        )
        return replace(self, goal=goal, measured=measured, values=values)

    @property
    def moving_forecasts(self) -> list[str]:
        """Those in the goal whose values change with time."""
        used = {reference.name for reference in self.goal.references}
        return [name for name in self.forecasts.live if name in used]


def read_sample(stored: StudyReader, outcome_count: int) -> Sample:
    """Of the first `outcome_count` outcomes, judged by today's spec."""
    forecasts = Forecasts(stored.spec, {})
    goal = Goal(forecasts.spec)
    numbers, made, news = read_judged(stored, sampled_numbers(outcome_count))
    stride = max((outcome_count - _EARLIEST) / (_MOST - _EARLIEST), 1)
    weights = np.where(numbers < _EARLIEST, 1, stride)
    reasons: Counter[str] = Counter()
    for reason, weight in zip(news.reasons, weights.tolist(), strict=True):
        reasons[reason] += weight
    del reasons[""]
    kept = np.isin(news.states, [State.FAILED, State.SUCCEEDED])
    kept &= goal.spec.space.contains(made.params)
    news, made = news[kept], made[kept]
    succeeded = news.states == State.SUCCEEDED
    measured = result_values(news, goal, made.params, made.cases)
    return Sample(
        goal,
        forecasts,
        outcome_count <= _MOST,
        numbers[kept],
        weights[kept],
        made.params,
        made.cases,
        succeeded,
        measured,
        _for_average_case(goal, made, measured, succeeded),
        neutral_flops(news, made.expected_flops, goal.spec) / goal.spec.reference_speed,
        reasons,
    )


def read_judged(stored: StudyReader, numbers: Ints) -> tuple[Ints, Jobs, Outcomes]:
    """Those of these outcomes that count, as today's spec sees them, with numbers and jobs."""
    numbers, made, ended = _read(stored, numbers)
    news = stored.judged(ended, made.params, made.cases)
    order = np.argsort(made.ids)
    rows = order[np.searchsorted(made.ids[order], news.ids)]
    return numbers[rows], made[rows], news


def sampled_numbers(count: int) -> Ints:
    if count <= _MOST:
        return np.arange(count)
    # One from each equal stretch, at random, since a fixed step could beat with the jobs' order.
    edges = np.linspace(_EARLIEST, count, _MOST - _EARLIEST + 1).astype(np.int64)
    later = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    return np.concatenate([np.arange(_EARLIEST), later])


def _read(stored: StudyReader, numbers: Ints) -> tuple[Ints, Jobs, Outcomes]:
    """Those of these outcomes that no later one has replaced, and whose hosts count."""
    query = (
        sa.select(*OUTCOME_COLUMNS, *JOB_COLUMNS, jobs.c.state, outcomes.c.number)
        .join_from(outcomes, jobs, JOB_OF_OUTCOME)
        .where(outcomes.c.study_id == stored.id, ~stored.is_withdrawn())
        .order_by(outcomes.c.number)
    )
    rows: list[Any] = []
    for chunk in in_chunks(numbers):
        with stored.database.transaction() as connection:
            rows += connection.execute(query.where(outcomes.c.number.in_(chunk)))
    # Not in the query, where it would tempt the planner to walk the index of jobs by state.
    rows = [row for row in rows if row.state == row[-2]]
    made = stored.codec.jobs([row[len(OUTCOME_COLUMNS) :] for row in rows])
    return np.array([row[-1] for row in rows], dtype=np.int64), made, stored.codec.outcomes(rows)


def _for_average_case(goal: Goal, made: Jobs, values: Floats, succeeded: Bools) -> Floats:
    if not goal.spec.cases or not len(made):
        return values
    evidence = Evidence(goal, DEFAULT_MEMORY)
    evidence.learn(made.params, made.cases, np.column_stack([values, ~succeeded]))
    return evidence.for_average_case(values, made.cases)
