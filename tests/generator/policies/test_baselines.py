import numpy as np
import pytest

from generator import Study
from generator.policies.baselines import worsening
from generator.study import engine_of
from tests.support.studies import bowl, bowl_spec, search


@pytest.mark.parametrize(
    ("new", "old", "change"), [(np.e, 1.0, 1), (-1.0, -np.e, 1), (1.0, -1.0, 2), (0.0, 0.0, 0)]
)
def test_a_worse_goal_of_any_sign(new, old, change):
    assert worsening(new, old) == pytest.approx(change)


@pytest.mark.parametrize(
    ("policy", "hours", "share", "step"),
    [
        ("san", 8, 0.05, 0.02),
        ("san", 16, 0.1, 0.002),
        ("san-slow", 16, 0.5, 0.02),
        ("san-slow", 168, None, 0.002),
    ],
)
def test_the_two_cooling_schedules(policy, hours, share, step):
    study = Study(bowl_spec(), policy)
    study.observe([[0, 0]] * 4, [1.0] * 4)
    engine_of(study).model.clock.seconds, engine_of(study).model.clock.share = 3600 * hours, share
    assert study.ask(5000).params.std() / 10 == pytest.approx(step, rel=0.05)


def test_annealing_takes_a_worse_result_at_the_metropolis_rate():
    study, moved = Study(bowl_spec(), "san"), []
    engine_of(study).model.clock.seconds = 0.0
    for _ in range(300):
        study.observe([[0, 0]] * 8, [1.0] * 4 + [np.exp(0.1)] * 4)
        moved += (engine_of(study).policy._losses > 1).tolist()
    assert np.mean(moved) == pytest.approx(1 / np.e, abs=0.04)


def test_evolution_goes_far_below_the_trees_resolution():
    assert np.median(bowl(search(Study(bowl_spec(), "de"), bowl, 40, 200).params)) < 1e-10
