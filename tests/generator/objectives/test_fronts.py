"""Several goals: finding the front, believing it, and keeping it through a study's life."""

import moocore
import numpy as np
import pytest

from generator import NoBestError, Outcomes, State, Study
from generator.loop.loop import Loop
from generator.loop.plan import Plan, Stop
from generator.model.front.geometry import knee, leads, thinned
from generator.model.front.kernels import neighbours
from generator.store.writer import StudyWriter
from generator.study import engine_of
from specs import InputError, parse_spec
from tests.support.crowd import Crowd, run
from tests.support.studies import exported

PLANE = "@parameter x real [-1 3]\n@parameter y real [-1 2]\n@metric a\n@metric b\n"
TWO = PLANE + "@goal a\n@goal b\n"
BEST_VOLUME = 5 / 6  # up to (1, 1), of the front from x = 0 to 1 at y = 0


def bowls(params):
    x, y = params[:, :2].T
    return np.column_stack([x**2 + y**2, (x - 1) ** 2 + y**2])


def searched(text, rounds, batch, function=bowls, seed=1, **options):
    study = Study(parse_spec(text), seed=seed, **options)
    for _ in range(rounds):
        jobs = study.ask(batch)
        study.tell(jobs.ids, function(jobs.params))
    return study


def settings(study):
    return np.array([study.spec.space.row(point.params) for point in study.front()])


def goals(study):
    return np.array([point.goals for point in study.front()])


def volume(values):
    return moocore.hypervolume(values, ref=np.ones(values.shape[1]))


def with_noise(size, seed=0):
    rng = np.random.default_rng(seed)
    return lambda params: bowls(params) + rng.normal(0, size, (len(params), 2))


@pytest.mark.parametrize(("rounds", "batch", "share"), [(30, 4, 0.98), (25, 200, 0.998)])
def test_it_finds_the_front_and_states_its_results_exactly(rounds, batch, share):
    study = searched(TWO, rounds, batch)
    assert volume(goals(study)) > share * BEST_VOLUME
    assert (goals(study) == bowls(settings(study))).all()
    assert moocore.is_nondominated(goals(study)).all()
    assert (np.diff(goals(study)[:, 0]) > 0).all()
    assert all(point.confirmed for point in study.front())
    assert study.best().params["x"] == pytest.approx(0.5, abs=0.05)
    assert study.best() in study.front()


def test_the_front_is_bounded_and_keeps_its_ends():
    study, x = Study(parse_spec(TWO)), np.linspace(0, 1, 30_001)
    points = np.column_stack([np.random.default_rng(0).permutation(x), 0 * x])
    for part in np.array_split(points, 7):
        study.observe(part, bowls(part))
    assert len(study.front()) == 1000
    assert settings(study)[[0, -1], 0].tolist() == [0, 1]
    assert volume(goals(study)) > 0.999 * BEST_VOLUME


@pytest.mark.parametrize("count", [3, 4])
def test_more_goals_spread_over_a_curved_surface(count):
    def sphere(params):
        directions = params[:, :count] + 1e-9
        radii = 0.8 + np.square(params[:, count:] - 0.3).sum(axis=1, keepdims=True)
        return radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    text = "".join(f"@parameter x{index} real [0 1]\n" for index in range(count + 2))
    text += "".join(f"@metric m{index}\n@goal m{index}\n" for index in range(count))
    ball = {3: np.pi / 6, 4: np.pi**2 / 32}[count] * 0.8**count
    assert volume(goals(searched(text, 25, 150, sphere))) > 0.96 * (1 - ball)


def test_a_maximised_goal_keeps_its_sign_and_any_unit_will_do():
    def scaled(params):
        return bowls(params) * [-1e9, 1e-9]

    study = searched(PLANE + "@goal maximize a\n@goal b", 25, 4, scaled)
    assert (goals(study) == scaled(settings(study))).all()
    assert volume(bowls(settings(study))) > 0.97 * BEST_VOLUME
    assert study.front()[0].goal == goals(study)[:, 0].max()


def test_goals_that_agree_have_a_front_of_one():
    study = searched(PLANE + "@goal a\n@goal 2*a + 1", 25, 4)
    assert [point.goal < 1e-3 for point in study.front()] == [True]


def test_with_one_goal_the_front_is_the_best_setting():
    study = searched(PLANE + "@goal a", 3, 20)
    assert study.front() == [study.best()]
    assert study.best().goals == (study.best().goal,)


def test_the_knee_is_the_corner_or_else_the_middle():
    assert knee(np.array([[0, 1000], [0.1, 500], [0.15, 100], [0.6, 50], [1, 0]])) == 2
    angles = np.linspace(0, np.pi / 2, 9)
    assert knee(np.column_stack([np.cos(angles), np.sin(angles)])) == 4


def test_the_kernels_agree_with_plain_numpy():
    points, front = np.random.default_rng(0).random((2, 40, 3))
    assert leads(points, front) == pytest.approx((front - points[:, None]).max(2).min(1))
    rows = list(range(40))
    while len(rows) > 12:
        gaps = np.linalg.norm((points[rows] - points[rows, None]).clip(0), axis=2)
        gaps += np.eye(len(rows))
        del rows[np.where(np.isin(rows, points.argmin(axis=0)), 9, gaps.min(axis=1)).argmin()]
    assert thinned(points, 12)[0].tolist() == rows
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1:6]
    assert (neighbours(points, np.arange(40), np.arange(40), 5) == nearest).all()


@pytest.mark.parametrize(("rounds", "batch"), [(40, 4), (20, 200)])
def test_it_keeps_constraints_and_avoids_crashes(rounds, batch):
    def crashing(params):
        return np.where(params[:, 1:] > 0.5, np.nan, bowls(params))

    study = searched(TWO + "@constraint x >= 0.2\n@constraint b >= 0.09", rounds, batch, crashing)
    x = settings(study)[:, 0]
    assert 0.2 <= x.min() < 0.22
    assert 0.09 <= goals(study)[:, 1].min() < 0.1
    assert engine_of(study).model.evidence.failures < 0.2 * rounds * batch


def test_it_says_why_there_is_no_front():
    with pytest.raises(NoBestError, match="no result so far"):
        Study(parse_spec(TWO)).front()
    with pytest.raises(NoBestError, match="keep the constraints"):
        searched(TWO + "@constraint a < -1", 5, 10).best()


def test_it_finds_its_way_into_a_small_feasible_region():
    study = searched(TWO + "@constraint a + b < 0.51", 25, 4)
    assert len(study.front()) > 10


def test_choices_conditions_and_integers():
    def cost(params):
        word, n, extra = params.T
        off = np.where(word == 2, (extra - 0.8) ** 2, 0.3 + word)
        return np.column_stack([n + 20 * off, 20 - n + 20 * off])

    text = "@parameter w choice [p q r s]\n@parameter n integer [0 20]\n"
    text += "@parameter extra real [0 1] if w == r\n@metric a\n@metric b\n@goal a\n@goal b"
    front = searched(text, 40, 4, cost).front()
    assert {point.params["w"] for point in front} == {"r"}
    assert len({point.params["n"] for point in front}) >= 18


def test_a_small_grid_is_run_whole_and_ends():
    text = "@parameter x integer [-1 3]\n@parameter y integer [-1 2]\n" + TWO.split("]\n")[-1]
    study = searched(text, 30, 4)
    assert (len(study.ask(4)), settings(study).tolist()) == (0, [[0, 0], [1, 0]])
    assert study.best().confirmed


def test_under_noise_its_figures_are_not_luck():
    misses, holds = [], []
    for seed in range(3):
        study = searched(TWO, 40, 100, with_noise(0.1, seed), seed)
        true = bowls(settings(study))
        low, high = np.transpose([point.goal_intervals for point in study.front()], (2, 0, 1))
        misses.append(true - goals(study))
        holds.append((low <= true) & (true <= high))
        assert volume(true) > 0.92 * BEST_VOLUME
        assert not any(point.confirmed for point in study.front())
    # The front of the single results is flattered by over 0.15.
    assert abs(np.vstack(misses).mean()) < 0.03
    assert np.vstack(holds).mean() > 0.85


def test_the_luckiest_of_very_many_results_do_not_join_the_front():
    """The noise is in proportion, so a lucky run also seems to have less of it."""
    rng = np.random.default_rng(0)

    def true(params):
        return bowls(params) + 2 + np.sin(300 * params)

    def noisy(params):
        return true(params) * rng.lognormal(-0.045, 0.3, (len(params), 2))

    study = searched(TWO, 50, 1000, noisy)
    assert np.median([point.count for point in study.front()]) > 20
    assert np.min(goals(study) / true(settings(study))) > 0.75


def test_parameters_with_many_dips_of_their_own_are_solved_one_by_one():
    lines = [f"@parameter z{index} real [-0.3 0.8]" for index in range(8)]

    def rugged(params):
        dips = (np.square(params[:, 1:]) + 1 - np.cos(60 * params[:, 1:])).sum(axis=1)
        return np.column_stack([params[:, 0], 1 - params[:, 0]]) + 30 * dips[:, None]

    text = "\n".join(["@parameter x real [0 1]", *lines, "@metric a\n@metric b\n@goal a\n@goal b"])
    assert volume(goals(searched(text, 20, 500, rugged))) > 0.4


def test_an_exact_goal_stays_exact_beside_a_noisy_one():
    rng = np.random.default_rng(0)
    study = searched(TWO, 40, 10, lambda p: bowls(p) * rng.lognormal(0, [0, 0.1], (len(p), 2)))
    assert (goals(study)[:, 0] == bowls(settings(study))[:, 0]).all()
    assert goals(study)[0, 0] < 0.01
    assert all(np.ptp(point.goal_intervals[1]) > 0 for point in study.front())


def test_a_mean_against_its_spread():
    def risky(params):
        return (1 - params + params * rng.normal(0, 0.3, params.shape))[:, 0]

    rng = np.random.default_rng(0)
    study = searched("@parameter x real [0.1 1]\n@metric m\n@goal m\n@goal std(m)", 30, 100, risky)
    x = settings(study)[:, 0]
    assert (x.min() < 0.2, x.max() > 0.9, len(x) > 4) == (True, True, True)


def test_with_cases_it_gives_means_and_drops_settings_that_fail_the_hard_one():
    spec = parse_spec(TWO + "@cases c.csv", cases="size\n1\n3\n10\n30\n")
    study, sizes = Study(spec), np.array([1, 3, 10, 30])
    for _ in range(60):
        jobs = study.ask(20)
        values = bowls(jobs.params) * sizes[jobs.cases, None]
        values[(jobs.cases == 3) & (jobs.params[:, 0] > 0.7)] = np.nan
        study.tell(jobs.ids, values)
    assert 0.6 < settings(study)[:, 0].max() <= 0.7
    assert goals(study) == pytest.approx(11 * bowls(settings(study)), rel=0.1, abs=0.05)


def test_error_against_a_forecast_of_joules():
    text = PLANE + "@forecast joules none.npz\n@goal a\n@goal joules"
    forecasts = {"joules": lambda jobs: 50 * bowls(jobs.params)[:, 1]}
    study = searched(text, 25, 4, forecasts=forecasts)
    assert goals(study) == pytest.approx(bowls(settings(study)) * [1, 50])
    assert volume(bowls(settings(study))) > 0.97 * BEST_VOLUME


@pytest.mark.parametrize("policy", ["koe", "kom", "san", "de"])
def test_a_policy_for_one_optimum_says_that_it_cannot(policy):
    with pytest.raises(InputError, match="seeks one optimum, and the spec has 2 goals"):
        Study(parse_spec(TWO), policy)


def test_random_search_has_a_front_too():
    study = searched(TWO, 5, 200, policy="rnd")
    assert 0.8 < volume(goals(study)) / BEST_VOLUME < 0.98
    assert not study.best().confirmed


@pytest.mark.parametrize("noise", [0, 0.1])
def test_asking_for_the_front_or_saving_it_changes_no_job(noise):
    one, other = (searched(TWO, 12, 100, with_noise(noise)) for _ in range(2))
    restored = Study(parse_spec(TWO))
    for study in one, other:
        study.observe([[0.3, 0]], [[0.09, 0.49]])
    one.front()
    engine_of(restored).restore(engine_of(one).state())
    assert restored.front() == one.front()
    first, *rest = (study.ask(50).params for study in (one, other, restored))
    assert all((params == first).all() for params in rest)


class TwoGoals(Crowd):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.done = Outcomes.of([], State.OPEN, 2)

    def work(self):
        for jobs in self.queue:
            hosts, values = self.rng.integers(self.hosts, size=len(jobs)), 1 + bowls(jobs.params)
            for liar, lie in self.lies.items():
                values[hosts == liar] = lie(values[hosts == liar])
            known = {"metrics": values, "hosts": hosts, "users": hosts, "cpu_time": 1}
            self.done = Outcomes.join(
                [self.done, Outcomes.of(jobs.ids, State.SUCCEEDED, 2, **known)]
            )
        self.queue = []


def looped(text, plan, fleet=None, check=lambda engine: None):
    with StudyWriter.claim("kotree.db", parse_spec(text)) as store:
        loop, fleet = Loop(store.load(), fleet := fleet or TwoGoals(), plan, store), fleet
        for _ in range(1000):
            run(loop, fleet, ticks=1)
            check(loop.engine)
            if loop.remaining == 0:
                return loop, exported(store)
    raise AssertionError("the plan never ended")


@pytest.mark.parametrize("lie", [0.5, 0.97, [1.2, 0.8]], ids=str)
def test_no_lie_ever_joins_the_front(lie):
    def is_true(engine):
        for point in engine.front() if engine.model.evidence.successes else ():
            assert point.goals == tuple(1 + bowls(np.array([[*point.params.values()]]))[0])

    fleet = TwoGoals(12, {0: lambda truth: truth * lie})
    loop, rows = looped(TWO, Plan(unsent=50, jobs=1500, confirm=True), fleet, is_true)
    assert volume(np.array([point.goals for point in loop.engine.front()]) - 1) > 0.97 * BEST_VOLUME
    assert 0 < sum(row["purpose"] == "check" for row in rows) < 0.25 * 1500


def test_patience_goes_by_hypervolume():
    loop, rows = looped(TWO, Plan(unsent=50, stop=Stop(patience=300)))
    assert "no progress" in loop.schedule.stopped_because
    assert volume(np.array([p.goals for p in loop.engine.front()]) - 1) > 0.99 * BEST_VOLUME
    assert len(rows) < 5000


def test_adding_and_removing_a_goal_keeps_the_results():
    _, rows = looped(PLANE + "@goal a", Plan(unsent=50, jobs=300))
    values = np.array([[row["a"], row["b"]] for row in rows])
    with StudyWriter.claim("kotree.db", parse_spec(TWO)) as store:
        front = [point.goals for point in store.load().front()]
    assert front == sorted(map(tuple, moocore.filter_dominated(values).tolist()))
    _, rows = looped(TWO, Plan(unsent=50, jobs=600))
    with StudyWriter.claim("kotree.db", parse_spec(PLANE + "@goal b")) as store:
        assert (len(rows), store.load().best().goal) == (600, min(row["b"] for row in rows))


def test_a_stored_policy_that_cannot_leaves_the_study_as_it_was():
    StudyWriter.claim("kotree.db", parse_spec(PLANE + "@goal a"), policy="koe").close()
    with pytest.raises(InputError, match="use the policy auto"):
        StudyWriter.claim("kotree.db", parse_spec(TWO))
    with StudyWriter.open("kotree.db") as stored:
        assert not stored.spec.has_front
