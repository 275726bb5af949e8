"""The contract that every fleet keeps."""

import numpy as np
import pytest

from generator import State
from generator.engine import StudyEngine
from tests.support.fleets import Boinc, Emulated, Local, OnDask, OnSlurm, WatchedBoinc

POINTS = [[0.0, 0.0], [1.0, 1.0], [4.5, 0.0]]


@pytest.fixture(params=[Local, OnSlurm, OnDask, Boinc, WatchedBoinc, Emulated])
def rig(request):
    return request.param(request)


@pytest.fixture
def jobs(rig):
    jobs = StudyEngine(rig.spec).assign(POINTS)
    rig.fleet.submit(jobs)
    return jobs


def collected(rig):
    outcomes = rig.fleet.collect()
    return outcomes[np.argsort(outcomes.ids)]


def test_results_and_failures_come_back(rig, jobs):
    assert not len(rig.fleet.collect())
    rig.finish(3)
    outcomes = collected(rig)
    assert outcomes.states.tolist() == [State.SUCCEEDED, State.SUCCEEDED, State.FAILED]
    assert outcomes.metrics[:2, 0].tolist() == [5, 9]
    assert (outcomes.cpu_time[:2] > 0).all()
    assert outcomes.reasons[2].partition(";")[0] in ("exit status 3", "crashed")


def test_an_outcome_comes_until_it_is_acknowledged_and_submitting_again_adds_nothing(rig, jobs):
    rig.fleet.submit(jobs)
    rig.finish(3)
    assert collected(rig).ids.tolist() == collected(rig).ids.tolist() == [0, 1, 2]
    rig.fleet.acknowledge(jobs.ids[[0, 2]])
    assert collected(rig).ids.tolist() == [1]
    rig.fleet.acknowledge(jobs.ids)
    rig.fleet.submit(jobs)
    assert rig.fleet.records(0).queue.jobs == 0


def test_unsent_jobs_are_counted(rig, jobs):
    rig.start_first(of=3)
    assert rig.fleet.records(0).queue.jobs == 2
    rig.finish(3)
    assert rig.fleet.records(0).queue.jobs == 0


def test_only_unsent_jobs_are_withdrawn(rig, jobs):
    rig.start_first(of=3)
    rig.fleet.withdraw(jobs.ids[:2])
    rig.finish(3)
    second = State.ABANDONED if rig.can_withdraw else State.SUCCEEDED
    assert collected(rig).states.tolist() == [State.SUCCEEDED, second, State.FAILED]


def test_jobs_outlive_a_restart(rig, jobs):
    before = rig.fleet.now()
    rig.restart().resume(jobs)
    rig.finish(3)
    assert collected(rig).ids.tolist() == [0, 1, 2]
    assert rig.fleet.now() >= before
