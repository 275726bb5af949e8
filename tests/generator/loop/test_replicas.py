"""The daemon compares replicas itself, since the project's validator may pass anything."""

import numpy as np
import pytest
import sqlalchemy as sa

from generator.loop.plan import Plan
from generator.model.goal import Goal
from generator.store.schema import votes
from generator.trust.agreement import Agreement
from generator.views.hosts import read_hosts
from generator.views.status import read_status
from tests.support.command import kotree
from tests.support.crowd import Volunteers, run
from tests.support.studies import bowl, bowl_spec, exported

PLAN = Plan(unsent=60, jobs=300, confirm=True)


def too_good(truth):
    return truth / 10 - 1


def standings(store):
    return {report.host: report.standing for report in read_hosts(store)}


def true_results(store):
    """Checks each result that counts, and gives their number."""
    rows = [row for row in exported(store) if row["state"] == "succeeded"]
    points = np.array([(row["x"], row["y"]) for row in rows])
    assert [row["error"] for row in rows] == (1 + bowl(points)).tolist()
    return len(rows)


def test_replicas_that_agree_need_no_check_and_no_stored_vote(open_loop):
    loop, store = open_loop(fleet := Volunteers(3), PLAN, "@quorum 2")
    run(loop, fleet)
    with store.database.transaction() as connection:
        stored_votes = connection.scalar(sa.select(sa.func.count()).select_from(votes))
    assert (len(fleet.known), true_results(store), stored_votes) == (300, 300, 0)
    assert sum(report.agreed for report in read_hosts(store)) == 600
    assert "3 confirmed by another user" in kotree("hosts").out


@pytest.mark.parametrize("quorum", [2, 3])
@pytest.mark.parametrize("lie", [too_good, lambda truth: 3 * truth])
def test_a_liar_is_doubted_and_its_jobs_keep_their_honest_results(open_loop, quorum, lie):
    loop, store = open_loop(fleet := Volunteers(3, {0: lie}), PLAN, f"@quorum {quorum}")
    run(loop, fleet)
    assert standings(store) == {0: "doubted", 1: "confirmed", 2: "confirmed"}
    assert true_results(store) == 300
    assert len(fleet.known) - 300 <= {2: 40, 3: 0}[quorum]


@pytest.mark.parametrize("lie", [np.nan, np.inf], ids=["a crash", "garbage"])
@pytest.mark.parametrize("share", [1, 0.2])
def test_a_crash_or_garbage_vetoes_nothing(open_loop, lie, share):
    fleet = Volunteers(3, {0: lambda t: np.where(fleet.rng.random(len(t)) < share, lie, t)})
    plan = Plan(unsent=60, jobs=180, confirm=True, auto_pause=True)
    loop, store = open_loop(fleet, plan, "@quorum 2")
    run(loop, fleet)
    assert (true_results(store), read_status(store).problems) == (180, [])


def test_a_lie_does_not_pass_because_the_other_copy_is_unreadable(open_loop):
    fleet = Volunteers(4, {0: too_good, 1: lambda t: np.where(t > 10, np.inf, t)})
    loop, store = open_loop(fleet, Plan(unsent=40, jobs=80, confirm=True), "@quorum 2")
    for _ in range(40):
        loop.tick()
        assert loop.engine.model.record.loss >= 1
        fleet.work()
    assert true_results(store) > 60


@pytest.mark.parametrize("users", [2, 4])
def test_noise_is_learned_and_then_needs_few_checks(open_loop, users):
    fleet = Volunteers(users, noise=lambda truth, rng: rng.normal(truth, 0.3))
    loop, store = open_loop(fleet, Plan(unsent=100, jobs=1000, confirm=True), "@quorum 2")
    run(loop, fleet)
    assert read_status(store).succeeded == 1000
    assert len(fleet.known) < 1150
    assert "doubted" not in standings(store).values()


def test_replicas_that_differ_now_and_then_accuse_nobody(open_loop):
    fleet = Volunteers(
        4, noise=lambda t, rng: t * rng.choice([1, 2, 3], len(t), p=[0.9, 0.05, 0.05])
    )
    loop, store = open_loop(fleet, Plan(unsent=200, jobs=600, confirm=True), "@quorum 2")
    run(loop, fleet)
    assert (read_status(store).succeeded, "doubted" in standings(store).values()) == (600, False)


def test_a_liar_cannot_widen_the_tolerance_step_by_step():
    agreement, truth, gap = Agreement(Goal(bowl_spec())), np.ones((3, 1)), 5e-7
    users = np.array([[0, 1], [0, 2], [1, 2]])
    for _ in range(20):
        other = truth + np.array([[gap], [gap], [0]])
        agreed = agreement.agree(truth, other)
        agreement.learn_pairs(truth[agreed], other[agreed], users[agreed])
        gap *= 1.2
    assert not agreement.agree(truth, truth + 2e-6).any()


@pytest.mark.parametrize("quorum", [1, 2])
def test_hosts_shows_what_the_validator_rejected(open_loop, quorum):
    fleet = Volunteers(3, {0: too_good}, rejects=[0])
    loop, store = open_loop(fleet, Plan(unsent=30, jobs=60, confirm=True), f"@quorum {quorum}")
    rejected = 0
    while loop.remaining:
        rejected += fleet.replicas().rejected.sum()
        loop.tick()
        fleet.work()
    liar = read_hosts(store)[0]
    assert (liar.host, liar.rejected, true_results(store)) == (0, rejected, 60)
    assert f"validator rejected {rejected} results of 1 host" in kotree("hosts").out


@pytest.mark.parametrize("quorum", [1, 2, 3])
def test_results_of_different_versions_accuse_nobody(open_loop, quorum):
    fleet = Volunteers(3)
    fleet.release, fleet.changes = lambda hosts: 101 + (hosts > 0), {102: lambda t: t + 1}
    loop, store = open_loop(fleet, Plan(unsent=30, jobs=60, confirm=True), f"@quorum {quorum}")
    run(loop, fleet)
    assert (loop.remaining, sum(report.outvoted for report in read_hosts(store))) == (0, 0)


def test_a_kill_at_every_tick_loses_nothing_and_counts_nothing_twice(open_loop, db):
    fleet, plan = Volunteers(4, {0: too_good}), Plan(unsent=40, jobs=120, confirm=True)
    for _ in range(30):
        unacknowledged = fleet.done
        open_loop(fleet, plan, "@quorum 2", db)[0].tick()
        fleet.done = unacknowledged
        loop, store = open_loop(fleet, plan, "@quorum 2", db)
        run(loop, fleet, ticks=1)
        if loop.remaining == 0:
            break
    assert true_results(store) == loop.engine.model.evidence.count == 120
    assert standings(store)[0] == "doubted"
    assert sum(report.agreed for report in read_hosts(store)) <= 2 * 120
