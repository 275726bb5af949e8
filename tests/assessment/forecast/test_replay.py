"""The scheduler's state at each submission, and the features that are made of it."""

import numpy as np
import pytest

from assessment.forecast.wait import features
from assessment.forecast.wait.features import ABSENT, VARIABLES, variables
from assessment.forecast.wait.replay import NO_JOB, USER_SECONDS, replay, states_after
from assessment.forecast.wait.swf import parse_swf
from tests.support.queues import random_rows, swf

VIEWS = [
    *(variables, features.flat, features.few_summaries),
    *(features.summaries, features.prospects, features.relations),
]


def jobs_of(rows):
    return parse_swf(swf(rows), "log").jobs


def seen(states, row):
    return np.concatenate([view(states, np.array([row])).ravel() for view in VIEWS])


def with_another_future(rows, target, rng):
    """Changes every fact that was not known when the target was submitted."""
    other, now = random_rows(len(rows), rng), rows[target, 1]
    changed = rows.copy()
    changed[target + 1 :, 1:] = other[target + 1 :, 1:]
    changed[target + 1 :, 1] += now - other[target + 1, 1]
    for row, new in zip(changed[: target + 1], other, strict=False):
        start = row[1] + row[2]
        if start >= now:
            row[2], row[3:5] = now - row[1] + new[2], new[3:5]
        elif start + max(row[3], 0) >= now:
            row[3] = now - start + abs(new[3])
        else:
            continue
        row[[5, 6, 10]] = rng.integers(100), rng.integers(100), new[10]
    return changed


@pytest.mark.parametrize("gap", [20, 400, 5000])
def test_no_fact_later_than_a_submission_reaches_its_features(gap):
    rows, rng = random_rows(1500, gap, gap), np.random.default_rng(gap)
    states = replay(jobs_of(rows))
    for target in (0, 1, *rng.integers(2, 1490, 12), 1495):
        other = replay(jobs_of(with_another_future(rows, target, rng)))
        assert np.array_equal(seen(states, target), seen(other, target))
        assert not np.array_equal(seen(states, 1499), seen(other, 1499))


def test_an_earlier_fact_does_reach_them():
    rows = random_rows(600, 1)
    before = replay(jobs_of(rows))
    finished = int(before.neighbours[500, -1])
    rows[finished, 2] = 0 if rows[finished, 2] else 1
    assert not np.array_equal(seen(before, 500), seen(replay(jobs_of(rows)), 500))


def test_a_new_job_is_seen_as_the_logs_own_would_be():
    jobs = jobs_of(random_rows(800, 2))
    states = replay(jobs)
    for row in (0, 333, 799):
        twice = states_after(jobs[:row], jobs[[row, row]])
        assert np.array_equal(seen(twice, 0), seen(states, row))
        assert np.array_equal(seen(twice, 1), seen(states, row))


def test_the_variables_are_those_of_a_plain_count():
    jobs = jobs_of(random_rows(2500, 3, gap=1000))
    states = replay(jobs)
    assert len(VARIABLES) == 21
    for row in range(100, 2500, 150):
        now, earlier = jobs["submit"][row], jobs[:row]
        waiting = earlier[earlier["start"] >= now]
        running = earlier[(earlier["start"] < now) & (earlier["end"] >= now)]
        held = np.minimum(earlier["end"], now) - np.maximum(earlier["start"], now - USER_SECONDS)
        totals = len(waiting), len(running), waiting["cores"].sum(), running["cores"].sum()
        links = [row, *states.neighbours[row]]
        for link, values in zip(links, variables(states, np.array([row]))[0], strict=True):
            node, job = dict(zip(VARIABLES, values.tolist(), strict=True)), jobs[link]
            if link == NO_JOB:
                assert node["status"] == ABSENT
                continue
            assert tuple(values[-4:]) == totals
            own = earlier["user"] == job["user"]
            assert node["user_time"] == pytest.approx(held.clip(0)[own] @ earlier["cores"][own])
            if link == row:
                expected = 0, 0, 0, -1
            elif job["number"] in waiting["number"]:
                expected = 2, now - job["submit"], 0, -1
            elif job["number"] in running["number"]:
                expected = 1, job["start"] - job["submit"], now - job["start"], job["allocated"]
            else:
                times = job["start"] - job["submit"], job["end"] - job["start"]
                expected = 3 + job["status"], *times, job["allocated"]
            names = "status", "wait_time", "run_time", "allocate_core"
            assert tuple(node[name] for name in names) == expected


def test_a_small_state_is_linked_whole_and_a_long_queue_to_both_its_ends():
    rows = random_rows(5000, 4, gap=3)
    rows[:, 2], rows[:, 11] = 1e6, np.arange(5000)
    states = replay(jobs_of(rows))
    assert sorted(set(states.neighbours[9]) - {NO_JOB}) == list(range(9))
    links = states.neighbours[4999][states.neighbours[4999] != NO_JOB]
    assert (len(set(links)), links.max(), links.min() < 10) == (14, 4998, True)
    last = np.array([4999])
    assert states.measure("all", "waiting", last) == pytest.approx(4999, abs=0.1)
    assert states.measure("all", "waiting_cores", last) == pytest.approx(rows[:, 7].sum(), rel=0.1)
