"""Results carry the version of the app that gave them."""

import numpy as np
import pytest

from generator.loop.plan import Plan
from tests.support.command import kotree, kotree_json
from tests.support.crowd import Volunteers, run

PLAN = Plan(unsent=20, confirm=True)


def upgraded(open_loop, change, noise=None, db="kotree.db"):
    """The study just after the release of 1.02, with jobs from before it still out."""
    loop, _ = open_loop(fleet := Volunteers(3, noise=noise), PLAN, db=db)
    run(loop, fleet, ticks=12)
    loop.tick()
    fleet.release, fleet.changes = lambda hosts: 102, {102: change}
    run(loop, fleet, ticks=1)
    return loop, fleet


def test_best_says_that_its_version_is_old_and_then_that_versions_disagree(open_loop):
    loop, fleet = upgraded(open_loop, lambda truth: truth + 1)
    assert "rests on results of version 1.01, and the app is now at 1.02" in kotree("best").out
    run(loop, fleet, ticks=6)
    found = kotree_json("best")["disagreement"]
    assert (found["old_version"], found["new_version"]) == ("1.01", "1.02")
    assert found["new_mean"] - found["old_mean"] == pytest.approx(1)
    assert "versions disagree" in kotree("best").out
    run(open_loop(fleet, PLAN)[0], fleet, ticks=3)
    assert [row["purpose"] for row in kotree_json("export")].count("try") == 4
    kotree("forget", "--version", "1.01")
    best = kotree_json("best")
    assert (best["goal"] >= 2, best["disagreement"], best["old_versions"]) == (True, None, [])


@pytest.mark.parametrize("noise", [None, lambda truth, rng: rng.normal(truth, 0.3)])
def test_a_version_that_gives_the_same_results_draws_no_warning(open_loop, noise):
    loop, fleet = upgraded(open_loop, lambda truth: truth, noise)
    run(loop, fleet, ticks=8)
    best = kotree_json("best")
    assert (best["newest_version"], best["disagreement"]) == ("1.02", None)
    assert noise or "version" not in kotree("best").out


def test_forget_retires_what_a_version_gave_and_will_give(open_loop, db):
    loop, fleet = upgraded(open_loop, lambda truth: truth + 1, db=db)
    fleet.release = lambda hosts: 101 + (hosts > 0)
    run(loop, fleet, ticks=2)
    assert "only 1.01, 1.02" in kotree("forget", "--version", "1.1", "--db", db).err
    assert "Later results" in kotree("forget", "--version", "1.01", "--db", db).out
    run(loop, fleet, ticks=6)
    rows = [row for row in kotree_json("export", "--db", db) if row["version"]]
    assert {(row["version"], row["state"] == "forgotten") for row in rows} == {
        ("1.01", True),
        ("1.02", False),
    }
    model = loop.engine.model
    assert model.evidence.count == sum(row["state"] == "succeeded" for row in rows)
    assert model.record.loss >= 2
    kotree("forget", "--version", "1.01", "--undo", "--db", db)
    loop.tick()
    assert model.record.loss < 2


def test_a_fleet_that_only_names_versions_has_them_forgotten_by_job(open_loop):
    fleet = Volunteers(3)
    work, fleet.work = fleet.work, lambda: (work(), fleet.done.versions.fill(-1))
    loop, _ = open_loop(fleet, Plan(unsent=20))
    run(loop, fleet, ticks=2)
    fleet.release = lambda hosts: 102
    run(loop, fleet, ticks=3)
    assert kotree("forget", "--version", "1.01").out.startswith("Forgot 40 jobs")
    states = np.array([row["state"] for row in kotree_json("export")])
    assert np.flatnonzero(states == "forgotten").tolist() == list(range(40))


def test_forgetting_a_version_uncovers_no_lie(open_loop, monkeypatch):
    """Under the new version, a new host's lie is far from the record while the old one counts."""
    loop, fleet = upgraded(open_loop, lambda truth: truth + 1000)
    monkeypatch.setattr("generator.trust.waiting.WaitingRoom._spot_check", lambda _, h, *__: h < 0)
    monkeypatch.setattr("generator.model.evidence._WILD_DEVIATIONS", 1e100)
    fleet.done.hosts[-1], fleet.done.users[-1], fleet.done.metrics[-1] = 9, 9, 900
    run(loop, fleet, ticks=4)
    kotree("forget", "--version", "1.01")
    assert kotree_json("best")["observed_goal"] > 1000


def test_a_retired_versions_copy_does_not_dispute_a_result(open_loop):
    fleet = Volunteers(2)
    fleet.release, fleet.changes = lambda hosts: 101, {102: lambda truth: truth + 1}
    loop, _ = open_loop(fleet, PLAN, "@quorum 2")
    run(loop, fleet, ticks=1)
    loop.tick()
    kotree("forget", "--version", "1.01")
    fleet.release = lambda hosts: 101 + hosts
    fleet.work()
    loop.tick()
    assert loop.engine.provisional.versions.tolist() == [102] * 20
