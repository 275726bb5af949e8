from contextlib import ExitStack

import numpy as np
import pytest

from generator import Jobs, Outcomes
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.reader import StudyReader
from generator.store.trust import distrust, trust_again
from generator.store.writer import StudyWriter
from generator.views.hosts import read_hosts
from generator.views.status import read_status
from specs import InputError, parse_spec
from tests.support.command import kotree
from tests.support.crowd import Crowd, run
from tests.support.reports import report
from tests.support.studies import BOWL, assert_same_model, best_point, bowl, bowl_spec, exported

PLAN = Plan(unsent=100, jobs=2500, confirm=True)
LIES = {
    "far too good": lambda truth: truth - 1e6,
    "a little too good": lambda truth: truth * 0.99,
    "too bad": lambda truth: truth * 3,
    "a constant": lambda truth: 7,
}
NOISES = {
    "normal": lambda truth, rng: rng.normal(truth, 0.3),
    "growing with the value": lambda truth, rng: truth * rng.lognormal(0, 0.3, len(truth)),
    "heavy-tailed": lambda truth, rng: truth + 0.1 * rng.standard_t(2, len(truth)),
    "rare": lambda truth, rng: truth * rng.choice([1, 0.5, 50], len(truth), p=[0.9, 0.05, 0.05]),
    "in the last digits": lambda truth, rng: truth * rng.normal(1, 1e-9, len(truth)),
}


@pytest.fixture
def start():
    """Opens the study anew, as a restart does."""
    with ExitStack() as stack:

        def start(crowd, plan=PLAN, db="k.db", spec=None):
            stack.close()
            store = stack.enter_context(StudyWriter.claim(db, spec or bowl_spec()))
            study = store.load()
            return Loop(study, crowd, plan, store), study, store

        yield start


def standings(store, *wanted):
    return [report.host for report in read_hosts(store) if report.standing in wanted]


def replay(store):
    study = StudyEngine(store.spec)
    with StudyReader.open(str(store.database.url)) as stored:
        stored.reload(study)
    return study


@pytest.mark.parametrize("lie", LIES)
def test_a_liar_is_found_out_and_all_that_it_said_is_taken_back(start, lie):
    loop, study, store = start(crowd := Crowd(lies={3: LIES[lie]}))
    run(loop, crowd)
    assert standings(store, "doubted", "suspect") == [3]
    assert best_point(study)[0] == pytest.approx([1, -2], abs=0.01)
    counted = [row for row in exported(store) if row["state"] == "succeeded"]
    points = np.array([(row["x"], row["y"]) for row in counted])
    assert [row["error"] for row in counted] == (1 + bowl(points)).tolist()
    assert study.model.evidence.count == len(counted) > 2200
    assert_same_model(study, replay(store))


@pytest.mark.parametrize("noise", NOISES)
def test_noise_that_no_seed_repeats_accuses_nobody(start, noise):
    loop, _, store = start(crowd := Crowd(hosts=8, noise=NOISES[noise]))
    run(loop, crowd)
    status = read_status(store)
    assert (standings(store, "doubted"), status.succeeded, status.held) == ([], 2500, 0)
    # Under rare noise a tenth of the results are wild. That costs 10 to 19%, by the seed.
    assert 0 < status.checked < (0.2 if noise == "rare" else 0.15) * 2500


def test_a_liar_stands_out_from_the_noise(start):
    loop, _, store = start(crowd := Crowd(lies={3: lambda t: t - 20}, noise=NOISES["normal"]))
    run(loop, crowd)
    assert standings(store, "doubted") == [3]


@pytest.mark.parametrize(("within", "doubted"), [("within 2%", []), ("within 0.1%", [3])])
def test_a_stated_tolerance_allows_for_another_platform(start, within, doubted):
    spec = parse_spec(BOWL.replace("@metric error", f"@metric error {within}"))
    loop, _, store = start(crowd := Crowd(lies={3: LIES["a little too good"]}), spec=spec)
    run(loop, crowd)
    assert standings(store, "doubted") == doubted


@pytest.mark.parametrize("value", [-5.0, 1e9])
def test_a_record_or_an_outlier_waits_even_from_a_proven_host(start, value):
    loop, study, store = start(crowd := Crowd(), Plan(unsent=50, confirm=True))
    run(loop, crowd, ticks=15)
    assert 3 in standings(store, "confirmed")
    row = -1
    job, crowd.done.hosts[row], crowd.done.users[row] = crowd.done.ids[row], 3, 3
    truth, crowd.done.metrics[row] = crowd.done.metrics[row, 0], value
    learned = []
    for _ in range(6):
        outcomes = loop.tick().outcomes
        learned += outcomes.metrics[outcomes.ids == job, 0].tolist()
        assert study.model.record.loss >= 1
        crowd.work()
    assert learned == [truth]
    assert {r.host: r.outvoted for r in read_hosts(store) if r.outvoted} == {3: 1}
    assert standings(store, "doubted") == []


def test_best_and_the_report_say_that_the_only_result_is_held(start):
    loop, *_ = start(crowd := Crowd(), Plan(unsent=1, confirm=True))
    run(loop, crowd, ticks=2)
    assert "1 result must first be checked" in kotree("best", "--db", "k.db").err
    assert "leaves out 1 result that another user must first check" in report("--db", "k.db").text


def test_a_check_repeats_the_job_exactly_and_goes_first(start):
    loop, _, store = start(crowd := Crowd())
    run(loop, crowd, ticks=3)
    jobs = Jobs.join(crowd.sent)
    is_check = np.array([row["purpose"] == "check" for row in exported(store)])
    checks, others = jobs[is_check], jobs[~is_check]
    assert checks.urgent.all()
    rows = [others.seeds.tolist().index(seed) for seed in checks.seeds]
    assert len(rows) > 3
    assert (others.params[rows] == checks.params).all()


def test_no_check_breaks_a_constraint_that_came_later(start):
    crowd = Crowd()
    run(start(crowd)[0], crowd, ticks=1)
    crowd.sent.clear()
    run(start(crowd, spec=bowl_spec("@constraint x <= -2"))[0], crowd, ticks=6)
    jobs = Jobs.join(crowd.sent)
    assert (jobs.urgent.any(), jobs.params[:, 0].max() <= -2) == (True, True)


def test_a_result_that_gives_the_goal_no_value_can_be_checked():
    study, crowd = (
        StudyEngine(parse_spec(BOWL.replace("@goal error", "@goal log(-error)"))),
        Crowd(),
    )
    run(Loop(study, crowd, Plan(unsent=20, jobs=20, confirm=True)), crowd)
    assert (study.model.evidence.count, len(crowd.known) > 20) == (20, True)


def test_a_user_cannot_confirm_their_own_result():
    study = StudyEngine(bowl_spec())
    crowd = Crowd(lies={0: lambda t: -t, 1: lambda t: -t}, owner=lambda hosts: hosts // 2)
    loop = Loop(study, crowd, Plan(unsent=1, jobs=1, confirm=True))
    for host in (0, 1, 0, 2):
        loop.tick()
        crowd.work(host)
    loop.tick()
    assert study.model.evidence.count == 0
    crowd.work(4)
    loop.tick()
    assert (study.model.evidence.count, study.model.record.loss > 0, loop.remaining) == (
        1,
        True,
        0,
    )


def test_of_two_users_who_never_agree_the_worse_result_stands(start):
    crowd = Crowd(hosts=2, lies={0: lambda t: -t})
    loop, study, store = start(crowd, Plan(unsent=1, jobs=1, confirm=True))
    for host in (0, 1, 0, 1, 0, 1, 0):
        loop.tick()
        crowd.work(host)
    assert (loop.remaining, study.model.record.loss > 0) == (0, True)
    assert standings(store, "doubted", "suspect") == []


@pytest.mark.parametrize(
    ("crowd", "extra"), [(Crowd(owner=np.zeros_like), ""), (Crowd(), "@quorum 2")]
)
def test_nothing_is_held_with_one_user_or_a_fleets_own_quorum(crowd, extra):
    run(Loop(StudyEngine(bowl_spec(extra)), crowd, Plan(unsent=50, jobs=200, confirm=True)), crowd)
    assert len(crowd.known) == 200


def test_held_results_and_suspicion_outlive_a_restart_at_every_tick(start, db):
    crowd, plan = Crowd(lies={3: LIES["too bad"]}), Plan(unsent=100, jobs=1200, confirm=True)
    for _ in range(100):
        loop, study, store = start(crowd, plan, db)
        unacknowledged = crowd.done
        loop.tick()
        crowd.done = unacknowledged
        loop, study, store = start(crowd, plan, db)
        run(loop, crowd, ticks=1)
        if loop.remaining == 0:
            break
    status = read_status(store)
    assert (status.succeeded, status.held, status.open) == (1200, 0, 0)
    assert (standings(store, "doubted"), study.model.evidence.count) == (
        [3],
        1200 - status.withdrawn,
    )
    assert_same_model(study, replay(store))


def test_distrust_withdraws_past_and_future_results_and_can_be_undone(start, db):
    loop, study, store = start(crowd := Crowd(lies={3: lambda t: -t}), Plan(unsent=50), db)
    run(loop, crowd, ticks=5)
    store.snapshot(study)
    assert study.model.record.loss < 0
    with StudyReader.open(db) as stored:
        assert distrust(stored, 3) == (Outcomes.join(crowd.reports[:-1]).hosts == 3).sum()
        assert stored.load().model.record.loss >= 1
    run(loop, crowd, ticks=5)
    learned = Outcomes.join(crowd.reports[:-1])
    assert (study.model.record.loss >= 1, study.model.evidence.count) == (
        True,
        (learned.hosts != 3).sum(),
    )
    assert read_status(store).withdrawn == (learned.hosts == 3).sum()
    with StudyReader.open(db) as stored:
        trust_again(stored, 3)
    loop.tick()
    assert (study.model.evidence.count, study.model.record.loss) == (
        500,
        Outcomes.join(crowd.reports).metrics.min(),
    )


def test_the_scouts_outlive_a_replay_without_the_withdrawn_points(start, monkeypatch):
    monkeypatch.setattr("generator.policies.auto.dealer.Dealer._is_exact", False)
    loop, study, store = start(crowd := Crowd(lies={3: LIES["too bad"]}), Plan(unsent=400))

    def scouts_errors():
        scouts = [scout for scout in study.policy._niches.scouts if len(scout.points)]
        points = study.spec.space.from_unit(np.vstack([scout.points for scout in scouts]))
        return np.concatenate([scout.values[:, 0] for scout in scouts]) / (1 + bowl(points))

    run(loop, crowd, ticks=4)
    before = scouts_errors()
    distrust(store, 3)
    store.reload(study)
    assert before.max() > 2
    assert scouts_errors() == pytest.approx(before[before < 2])


def test_the_evolution_outlives_a_replay_without_the_withdrawn_points(start):
    loop, study, store = start(
        crowd := Crowd(lies={3: LIES["a little too good"]}), Plan(unsent=400)
    )

    def errors():
        """Of the evolution's members, as multiples of the truth."""
        evolution = study.policy._dealer._evolution
        points = study.spec.space.from_unit(evolution._points[: len(evolution._losses)])
        return (evolution._losses / (1 + bowl(points)))[evolution._losses < np.inf]

    run(loop, crowd, ticks=4)
    before = errors()
    distrust(store, 3)
    store.reload(study)
    assert before.min() < 0.995
    assert errors().tolist() == before[np.isclose(before, 1)].tolist()


def test_a_person_can_overrule_a_doubt_for_good(start):
    loop, study, store = start(
        crowd := Crowd(lies={3: LIES["too bad"]}), Plan(unsent=100, confirm=True)
    )
    run(loop, crowd, ticks=15)
    trust_again(store, 3)
    run(loop, crowd, ticks=15)
    assert (standings(store, "vouched", "doubted"), read_status(store).withdrawn) == ([3], 0)
    assert study.model.evidence.count == read_status(store).succeeded
    with pytest.raises(InputError, match="neither distrusted"):
        trust_again(store, 3)
    with pytest.raises(InputError, match="host 99 has reported nothing"):
        distrust(store, 99)


def test_a_broken_host_is_no_evidence_against_parameters(start):
    crowd = Crowd(hosts=2, lies={0: lambda t: np.nan})
    loop, _, store = start(crowd, Plan(unsent=40, jobs=800, auto_pause=True))
    run(loop, crowd)
    status = read_status(store)
    assert (status.failed < 10, status.abandoned > 350, status.problems) == (True, True, [])
    assert next(iter(status.reasons)).startswith("host 0 fails every job")


def test_a_program_that_fails_everywhere_blames_no_host(start):
    loop, _, store = start(crowd := Crowd(hosts=3), Plan(unsent=20, jobs=600))
    run(loop, crowd, ticks=10)
    crowd.noise = lambda truth, rng: truth * np.nan
    run(loop, crowd)
    assert read_status(store).failed > 350


def test_a_few_false_twins_do_not_pass_for_noise():
    study = StudyEngine(bowl_spec())
    crowd = Crowd(hosts=20, lies={3: LIES["too bad"]})
    run(Loop(study, crowd, Plan(unsent=100, jobs=3000)), crowd)
    assert study.best().interval == (study.model.record.loss, study.model.record.loss)
