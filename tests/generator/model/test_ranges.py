import numpy as np
import pytest

from generator import Study
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.writer import StudyWriter
from generator.study import engine_of
from specs import parse_spec
from tests.support.fleets import ScriptedFleet
from tests.support.studies import bowl, search


def spec_with(x, y="real [-5 5]"):
    return parse_spec(f"@parameter x {x}\n@parameter y {y}\n@metric error\n@goal error")


@pytest.mark.parametrize(
    ("domain", "optimum"),
    [
        ("real [0 1] expand", 37.5),
        ("real [0 1] expand", -12),
        ("integer [1 4] expand [1 inf]", 90),
        ("real [0.1 1] log expand", 3e-5),
    ],
)
def test_a_range_grows_to_an_optimum_outside_it(domain, optimum):
    study = Study(spec_with(domain))
    search(study, lambda p: np.log1p(((p[:, 0] - optimum) / optimum) ** 2) + p[:, 1] ** 2, 60)
    assert study.best().params["x"] == pytest.approx(optimum, rel=1e-3)
    assert engine_of(study).objective.pressed_bounds() == {}


def test_hard_limits_hold_and_are_reported():
    study, most = Study(spec_with("real [0 1] expand [0 3]")), []
    for _ in range(30):
        most.append(search(study, lambda p: p[:, 1] ** 2 - p[:, 0], 1).params[:, 0].max())
    assert most[0] <= 1
    assert max(most) == study.best().params["x"] == 3
    assert engine_of(study).objective.pressed_bounds() == {"x": 3}


def test_a_range_that_holds_its_optimum_stays():
    study = Study(spec_with("real [-5 5] expand", "real [-5 5] expand"))
    assert all(np.abs(search(study, bowl, 1).params).max() <= 5 for _ in range(30))


def test_a_goal_that_falls_for_ever_gives_finite_jobs():
    study = Study(spec_with("real [1 10] log expand", "integer [0 9] expand"))
    jobs = search(study, lambda p: -np.log(p[:, 0]) - p[:, 1], 150, 50)
    assert np.isfinite(jobs.params).all()
    assert min(study.best().params.values()) > 1e5


@pytest.mark.parametrize("policy", ["auto", "koe"])
def test_without_expand_the_edge_is_only_reported(policy):
    study = Study(spec_with("real [2 9]"), policy)
    assert engine_of(study).objective.pressed_bounds() == {}
    assert search(study, bowl, 20).params[:, 0].min() >= 2
    assert engine_of(study).objective.pressed_bounds() == {"x": 2}


def test_a_replay_keeps_the_grown_range(db):
    fleet = ScriptedFleet()
    with StudyWriter.claim(db, spec_with("real [20 21] expand")) as store:
        loop = Loop(store.load(), fleet, Plan(unsent=50, jobs=2000), store)
        while loop.remaining:
            loop.tick()
            fleet.work(most=50)
        replayed = store.load()
    assert replayed.best().params["x"] == pytest.approx(1, abs=1e-3)
    assert np.median(replayed.ask(100).params[:, 0]) < 10


def test_other_policies_say_that_they_do_not_expand(caplog):
    study = Study(spec_with("real [2 9] expand"), "koe")
    assert "only auto expands" in caplog.text
    assert search(study, bowl, 10).params[:, 0].min() >= 2
