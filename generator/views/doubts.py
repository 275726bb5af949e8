"""What may yet overturn a study's answer: held results, an unproven host, another app version."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
import sqlalchemy as sa

from generator.batches import NO_HOST, Outcomes, State
from generator.model.best import Best
from generator.model.front.choosing import losses_of
from generator.model.goal import INFEASIBLE, Goal
from generator.model.screening import result_values
from generator.store import controls, trust, versions
from generator.store.codec import JOB_COLUMNS, OUTCOME_COLUMNS, VOTE_COLUMNS
from generator.store.reader import JOB_OF_VOTE, LATEST_OUTCOME, StudyReader
from generator.store.schema import jobs, outcomes, votes
from generator.views.measured import goal_of, row_of
from specs import InputError
from specs.arrays import Floats, Ints
from specs.space import Value
from specs.spec import MEASURED, Tolerance

_MOST_RUNS = 10_000
_CONFIDENCE = 0.999


@dataclass(frozen=True)
class Disagreement:
    """A metric's means at one setting, on the cases that two versions have both run."""

    metric: str
    old_version: str
    old_mean: float
    new_version: str
    new_mean: float


@dataclass(frozen=True)
class Doubts:
    held: int
    held_better: int  # than the best result that counts, or that would join the front
    unconfirmed_host: int | None  # that alone gave the answer, though others could confirm it
    newest_version: str | None
    old_versions: list[str]  # that the answer rests on, and that the newest has not borne out
    disagreement: Disagreement | None


def read_doubts(stored: StudyReader, best: Best, front: Sequence[Best] = ()) -> Doubts:
    goal, held = goal_of(stored), trust.count_held(stored)
    better = _count_better(stored, goal, best, front) if held else 0
    reruns, tallies = versions.reruns(stored), trust.tallies(stored)
    newest = versions.number(controls.read(stored).app_version)
    if newest == versions.UNKNOWN:
        newest = max((rerun.version for rerun in reruns), default=newest)
    name = None if newest == versions.UNKNOWN else versions.name(newest)
    has_older = any(rerun.version != newest for rerun in reruns)
    if not tallies and not has_older:
        return Doubts(held, better, None, name, [], None)
    setting = best.params if best.is_measured else best.observed_params or best.params
    runs, _ = _runs_at(stored, setting)
    hosts = set(runs.hosts.tolist())
    is_alone = len(hosts) == 1 and hosts.isdisjoint(
        [NO_HOST, *(t.host for t in tallies if t.agreed)]
    )
    host = hosts.pop() if is_alone else None
    ran = set(runs.versions.tolist()) - {versions.UNKNOWN}
    old = [] if newest in ran else [versions.name(version) for version in sorted(ran)]
    found = None
    if has_older:
        settings = [setting, *(rerun.setting for rerun in reversed(reruns) if rerun.setting)]
        found = next(filter(None, (_disagreement(stored, goal, each) for each in settings)), None)
    return Doubts(held, better, host, name, old, found)


def _count_better(stored: StudyReader, goal: Goal, best: Best, front: Sequence[Best]) -> int:
    query = sa.select(*VOTE_COLUMNS, *JOB_COLUMNS).join_from(votes, jobs, JOB_OF_VOTE)
    counts = votes.c.state == State.SUCCEEDED.value, votes.c.host.not_in(list(stored.ignored_from))
    with stored.database.transaction() as connection:
        rows = connection.execute(query.where(trust.is_held(stored), *counts)).all()
    held = stored.codec.outcomes(rows)
    made = stored.codec.jobs([row[len(VOTE_COLUMNS) :] for row in rows])
    values = result_values(held, goal, made.params, made.cases)
    losses = goal.of_own_case(made.params, made.cases, values)
    record = goal.sign * (best.goal if best.observed_goal is None else best.observed_goal)
    is_better = losses < record
    if front:
        each = goal.each_of_results(made.params, values)[:, None]
        is_unbeaten = np.all(np.any(each < losses_of(front, goal.spec), axis=2), axis=1)
        is_better = is_unbeaten & (losses < INFEASIBLE)
    is_better &= goal.spec.space.is_full(made.params)
    return len(np.unique(held.ids[is_better & ~stored.forgets(held)]))


def _runs_at(stored: StudyReader, setting: dict[str, Value]) -> tuple[Outcomes, Ints]:
    """The latest successes there that count, and their cases."""
    rows: list[Any] = []
    with suppress(InputError):  # an edit of the spec may have ruled the setting out
        params = row_of(stored, setting)
        query = (
            sa.select(*OUTCOME_COLUMNS, jobs.c.case_row)
            .join_from(jobs, outcomes, LATEST_OUTCOME)
            .where(jobs.c.study_id == stored.id, stored.has_setting(params))
            .where(jobs.c.state == State.SUCCEEDED.value, ~stored.is_withdrawn())
        )
        with stored.database.transaction() as connection:
            rows += connection.execute(query.order_by(jobs.c.id.desc()).limit(_MOST_RUNS))
    return stored.codec.outcomes(rows), np.array([row.case_row for row in rows], dtype=np.int64)


def _disagreement(
    stored: StudyReader, goal: Goal, setting: dict[str, Value]
) -> Disagreement | None:
    """Between the newest version that ran there and another, in a metric that the study uses."""
    runs, cases = _runs_at(stored, setting)
    ran = sorted(set(runs.versions.tolist()) - {versions.UNKNOWN}, reverse=True)
    for version in ran[1:]:
        for column, metric in enumerate(stored.spec.metrics):
            if column not in goal.scored_columns or metric.name in MEASURED:
                continue
            values = runs.metrics[:, column]
            old, new = ((runs.versions == each) & np.isfinite(values) for each in (version, ran[0]))
            groups = [
                (values[old & (cases == case)], values[new & (cases == case)])
                for case in np.intersect1d(cases[old], cases[new])
            ]
            if groups and (means := _means_if_apart(groups, metric.tolerance or Tolerance())):
                older, newer = versions.name(version), versions.name(ran[0])
                return Disagreement(metric.name, older, means[0], newer, means[1])
    return None


def _means_if_apart(
    groups: list[tuple[Floats, Floats]], tolerance: Tolerance
) -> tuple[float, float] | None:
    """Takes each case's old and new values. Their spread within a version measures the noise."""
    samples = [sample for pair in groups for sample in pair]
    if not (freedom := sum(len(sample) - 1 for sample in samples)):
        return None
    old, new = (float(np.mean([pair[side].mean() for pair in groups])) for side in (0, 1))
    variance = sum(len(sample) * sample.var() for sample in samples) / freedom
    error = np.sqrt(variance * sum(1 / len(sample) for sample in samples)) / len(groups)
    noise = scipy.stats.t.ppf((1 + _CONFIDENCE) / 2, freedom) * error
    stated = max(tolerance.absolute, tolerance.relative * max(abs(old), abs(new)))
    return (old, new) if abs(new - old) > max(noise, stated) else None
