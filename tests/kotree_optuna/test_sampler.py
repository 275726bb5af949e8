"""Optuna's own tests for samplers, and then what they leave out."""

import pickle

import numpy as np
import optuna
import pytest
from optuna.testing import pytest_samplers
from optuna.trial import TrialState

from kotree_optuna import KotreeSampler
from kotree_optuna.space import SearchSpace


# Its fourth class is for samplers that refuse several objectives.
class TestOptunasSuite(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: KotreeSampler(seed=1)


def search(objective, trials, *, n_jobs=1, catch=(), **options):
    study = optuna.create_study(sampler=KotreeSampler(seed=1), **options)
    study.optimize(objective, trials, n_jobs=n_jobs, catch=catch)
    return study


def bowl(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + (trial.suggest_float("y", -5, 5) + 2) ** 2


def network(trial):
    if trial.suggest_categorical("kind of model", ["linear", None, 2.5]) is not None:
        return 1 + trial.suggest_float("alpha", 0, 1)
    layers = trial.suggest_int("layers", 1, 3)
    widths = [trial.suggest_int(f"width/{i}", 16, 128, step=16) for i in range(layers)]
    rate = trial.suggest_float("rate", 1e-5, 1, log=True)
    return (abs(layers - 2) + abs(np.mean(widths) - 48) / 100 + (np.log10(rate) + 3) ** 2) / 10


def test_it_infers_the_conditions_and_finds_the_best_branch():
    study, space = search(network, 100), SearchSpace()
    assert study.best_params["layers"] == 2
    assert study.best_value < 0.01
    for trial in study.trials:
        space.add(trial)
    lines = space.spec_text(study.directions).splitlines()
    conditions = {n: lines[i].partition(" if ")[2] for i, n in enumerate(space.distributions)}
    layers = f"p{list(space.distributions).index('layers')}"
    assert (conditions["alpha"], conditions["rate"]) == ("p0 != 1", "p0 != 0 and p0 != 2")
    assert (conditions["width/1"], conditions["width/2"]) == (f"{layers} > 0", f"{layers} > 1")


def test_it_keeps_a_constraint():
    def limited(trial):
        value = bowl(trial)
        trial.set_constraint("x is at least 3", 3 - trial.params["x"])
        return value

    assert search(limited, 80).best_params == pytest.approx({"x": 3, "y": -2}, abs=0.1)


def test_several_objectives_get_a_front():
    def both(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", -1, 1)
        return x + y**2, x - y**2

    front = search(both, 80, directions=["minimize", "maximize"]).best_trials
    assert np.median([abs(trial.params["y"]) for trial in front]) < 0.1
    assert np.ptp([trial.params["x"] for trial in front]) > 0.9
    with pytest.raises(ValueError, match="up to 4 objectives, not 5"):
        search(bowl, 1, directions=["minimize"] * 5)


def test_threads_share_one_search():
    assert search(bowl, 80, n_jobs=4).best_value < 0.01


def test_workers_with_one_seed_learn_from_each_other_and_do_not_draw_alike():
    shared = {"storage": optuna.storages.InMemoryStorage(), "study_name": "s"}
    optuna.create_study(**shared)
    workers = [optuna.load_study(sampler=KotreeSampler(seed=1), **shared) for _ in range(4)]
    for _ in range(15):
        out = [(trial := worker.ask(), bowl(trial)) for worker in workers]
        for trial, value in out:
            workers[0].tell(trial.number, value)
    assert workers[0].best_value < 0.01
    # One repeat asks whether there is noise.
    assert len({(*trial.params.values(),) for trial in workers[0].trials[:17]}) >= 16


@pytest.mark.parametrize("error", [ValueError, optuna.TrialPruned])
def test_it_moves_away_from_trials_that_fail_or_are_pruned(error):
    def fragile(trial):
        value = bowl(trial)
        if trial.params["y"] > -1:
            raise error
        return value

    study = search(fragile, 80, catch=[ValueError])
    assert sum(trial.state != TrialState.COMPLETE for trial in study.trials[40:]) < 12
    assert study.best_value < 0.01


def test_a_range_may_depend_on_another_value():
    def nested(trial):
        outer = trial.suggest_float("outer", 1, 10)
        return (outer - 6) ** 2 - trial.suggest_float("inner", 0, outer)

    study = search(nested, 80)
    assert all(trial.params["inner"] <= trial.params["outer"] for trial in study.trials)
    assert study.best_value < -6.2


def test_it_takes_up_another_samplers_study_and_outlives_pickling():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(1))
    study.optimize(bowl, 40)
    study.sampler = KotreeSampler(seed=1)
    study.enqueue_trial({"x": 4.5})
    study.optimize(bowl, 2)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(bowl, 20)
    assert study.trials[40].params["x"] == 4.5
    assert study.best_value < 1e-3


def test_a_seed_repeats_and_a_used_up_space_goes_on():
    first, second = ([t.params for t in search(bowl, 12).trials] for _ in range(2))
    assert first == second
    assert len(search(lambda trial: trial.suggest_int("n", 1, 3), 30).trials) == 30
