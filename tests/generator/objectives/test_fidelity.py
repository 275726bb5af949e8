"""Cheap runs that screen for dear ones."""

import numpy as np
import pytest

from generator import NoBestError, Study
from generator.objectives.fidelity.ladder import rungs
from generator.study import engine_of
from specs import parse_spec

PLANE = "@parameter x real [0 1]\n@parameter y real [0 1]\n"
STEPS = "@parameter steps integer [1 100] log fidelity\n"
SPEC = f"{PLANE}{STEPS}@metric m\n@goal m\n"


def biased(params):
    """Few steps move the optimum from x = 0.3, and flatter every result."""
    x, y, steps = params.T
    bias = 1 / steps - 0.01
    return (x - 0.3 - 0.1 * bias) ** 2 + (y - 0.8) ** 2 - bias


def searched(text, rounds, batch, function=biased, cost=lambda steps: steps, **options):
    study, made = Study(parse_spec(text), **options), []
    for _ in range(rounds):
        made.append((jobs := study.ask(batch)).params)
        study.tell(jobs.ids, function(jobs.params), cpu_time=cost(jobs.params[:, -1]))
    return study, np.vstack(made)


def statuses(study):
    return [level.status for level in engine_of(study).objective.levels()][:-1]


@pytest.mark.parametrize(
    ("lines", "levels"),
    [
        ("integer [5 200000] log fidelity", [[5], [171], [5850], [200000]]),
        ("real [0.1 2] fidelity low", [[2], [0.447], [0.1]]),
        ("real [0 1] fidelity", [[0], [0.1], [0.35], [1]]),
        ("integer [1 2] fidelity", [[1], [2]]),
        ("integer [7 7] fidelity", [[7]]),
        ("integer [10 95] step 10 fidelity", [[10], [30], [90]]),
        ("real [1 4] fidelity low\n@parameter n integer [2 8] fidelity", [[4, 2], [2, 4], [1, 8]]),
    ],
)
def test_the_levels(lines, levels):
    spec = parse_spec(f"{PLANE}@parameter f {lines}\n@metric m\n@goal m")
    assert rungs(spec).tolist() == levels
    study = Study(spec)
    for _ in range(3):
        study.tell((jobs := study.ask(20)).ids, jobs.params[:, 0])
    assert [*study.best().params.values()][2:] == levels[-1]


@pytest.mark.parametrize(("rounds", "batch"), [(130, 4), (30, 300)])
def test_most_jobs_are_cheap_and_the_answer_is_the_full_one(rounds, batch):
    study, made = searched(SPEC, rounds, batch)
    best, steps = study.best(), made[:, 2]
    assert [*best.params.values()] == pytest.approx([0.3, 0.8, 100], abs=0.003)
    assert (best.goal, best.observed_params) == (biased(made[steps == 100]).min(), best.params)
    assert np.mean(steps < 100) > 0.7
    assert steps[steps < 100].sum() < 0.55 * steps.sum()
    levels = engine_of(study).objective.levels()
    assert [level.seconds for level in levels] == [1, 5, 22, 100]
    assert min(level.agreement for level in levels[:-1]) > 0.7


def test_the_first_full_jobs_are_the_best_cheap_settings():
    _, made = searched(SPEC, 40, 4)
    cheap, full = made[made[:, 2] < 100], made[made[:, 2] == 100]
    assert (full[:3, None, :2] == cheap[:, :2]).all(axis=2).any(axis=1).all()
    assert biased(full[:3]).min() < 0.02


def test_only_full_results_are_recommended():
    study = Study(parse_spec(SPEC))
    study.observe([[0.1, 0.1, 1], [0.2, 0.2, 99]], [-5, -9])
    with pytest.raises(NoBestError, match="full fidelity"):
        study.best()
    study.observe([[0.3, 0.3, 100]], [7])
    assert (study.best().goal, study.best().observed_goal) == (7, 7)


def test_a_given_setting_runs_at_full_fidelity_unless_it_says_otherwise():
    study = Study(parse_spec(SPEC.replace("1]", "1] default 0.5")))
    study.enqueue([{"x": 0.1}, {"x": 0.2, "steps": 7}])
    assert study.ask(3).params.tolist() == [[0.1, 0.5, 100], [0.2, 0.5, 7], [0.5, 0.5, 100]]


@pytest.mark.parametrize(
    "wrong",
    [lambda m: -m, lambda m: 0 * m, lambda m: np.nan * m],
    ids=["reversed", "flat", "crash"],
)
def test_it_stops_using_a_level_that_misleads(wrong):
    def function(params):
        return np.where(params[:, 2] == 1, wrong(biased(params)), biased(params))

    study, made = searched(SPEC, 50, 20, function)
    assert statuses(study) == ["misleads", "in use", "in use"]
    assert np.mean(made[-300:, 2] == 1) < 0.03
    assert study.best().params["x"] == pytest.approx(0.3, abs=0.003)


def test_it_stops_using_levels_that_save_too_little():
    study, made = searched(SPEC, 20, 20, cost=lambda steps: 500 + steps)
    assert statuses(study) == ["saves too little"] * 3
    assert (made[-100:, 2] == 100).all()
    study, _ = searched(SPEC, 30, 20, cost=lambda steps: np.maximum(steps, 5))
    assert statuses(study) == ["saves too little", "in use", "in use"]


def test_cheap_runs_find_a_basin_that_lies_far_from_the_start():
    def two_basins(params):
        wide, narrow = (np.square(params[:, :2] - at).sum(axis=1) for at in (0.45, [0.9, 0.1]))
        return np.minimum(wide, 8 * narrow - 0.3) + 0.1 / params[:, 2]

    for seed in range(3):
        assert searched(SPEC, 60, 8, two_basins, seed=seed)[0].best().goal < -0.29


def test_constraints_may_involve_the_fidelity():
    study, made = searched(SPEC + "@constraint steps * x >= 2\n@constraint y <= 0.7", 40, 20)
    assert ((made[:, 0] * made[:, 2] >= 2) & (made[:, 1] <= 0.7)).all()
    assert statuses(study)[0] == "breaks a constraint"
    assert [*study.best().params.values()] == pytest.approx([0.3, 0.7, 100], abs=0.01)


def test_under_noise_the_answer_is_confirmed_at_full_fidelity():
    rng = np.random.default_rng(0)
    study, _ = searched(SPEC, 60, 100, lambda p: biased(p) + rng.normal(0, 0.02, len(p)))
    best = study.best()
    true = biased(np.array([[*best.params.values()]]))[0]
    assert (best.confirmed, true < 0.01, abs(best.goal - true) < 0.02) == (True, True, True)


def test_a_front_with_a_fidelity_and_a_forecast_of_it():
    text = f"{PLANE}{STEPS}@metric m\n@forecast j none.npz\n@goal m\n@goal j"
    forecasts = {"j": lambda jobs: jobs.params[:, 0] * jobs.params[:, 2]}
    front = searched(text, 30, 50, forecasts=forecasts)[0].front()
    params = np.array([[*point.params.values()] for point in front])
    assert (len(front) > 20, set(params[:, 2])) == (True, {100})
    assert [point.goals for point in front] == [
        *zip(biased(params), 100 * params[:, 0], strict=True)
    ]


def test_with_cases():
    study, sizes = (
        Study(parse_spec(SPEC + "@cases c.csv", cases="n\n1\n2\n6\n")),
        np.array([1, 2, 6]),
    )
    for _ in range(50):
        jobs = study.ask(50)
        study.tell(
            jobs.ids, (2 + biased(jobs.params)) * sizes[jobs.cases], cpu_time=jobs.params[:, 2]
        )
    assert (study.best().params["steps"], study.best().goal) == (100, pytest.approx(6, abs=0.05))


def test_a_grid_is_used_up_at_full_fidelity():
    text = f"@parameter x integer [0 3]\n@parameter y integer [0 2]\n{STEPS}@metric m\n@goal m"
    study, made = searched(text, 40, 10)
    assert (len(study.ask(5)), len(np.unique(made[made[:, 2] == 100], axis=0))) == (0, 12)
    assert study.best().params == {"x": 0, "y": 1, "steps": 100}


@pytest.mark.parametrize("policy", ["koe", "rnd", "de"])
def test_the_other_policies_screen_too(policy):
    study, made = searched(SPEC, 20, 100, policy=policy)
    assert (study.best().params["steps"], np.mean(made[:, 2] < 100) > 0.7) == (100, True)
    assert biased(np.array([[*study.best().params.values()]]))[0] < 0.1


def test_late_and_lost_results_and_a_snapshot():
    study, _ = searched(SPEC, 60, 8)
    late, lost = study.ask(200), study.ask(50)
    restored = Study(parse_spec(SPEC))
    engine_of(restored).restore(engine_of(study).state())
    for each in study, restored:
        each.abandon(np.append(late.ids, lost.ids))
        each.tell(late.ids, biased(late.params), cpu_time=late.params[:, 2])
    assert sum(level.results for level in engine_of(study).objective.levels()) > 480 + 150
    assert (study.ask(100).params == restored.ask(100).params).all()
    assert study.best() == restored.best()
