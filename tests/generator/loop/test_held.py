"""What is held, what checks may cost, and what the search does meanwhile."""

import numpy as np
import pytest

from generator import Outcomes, State
from generator.batches import Settings
from generator.bundles import Bundling
from generator.engine import StudyEngine
from generator.lengths.sizing import ConstantLength
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store import requests
from generator.views.hosts import read_hosts
from specs import parse_spec
from tests.support.command import kotree, kotree_json
from tests.support.crowd import Volunteers, run
from tests.support.studies import BOWL, best_point, bowl, bowl_spec, exported

PLAN = Plan(unsent=30, confirm=True)
FLOPS = 1e9


def is_true(best):
    return best.goal == 1 + bowl(np.array([[*best.params.values()]]))[0]


class Bundled(Volunteers):
    """A job takes 0.1 s, and a unit of 200 jobs 2.5 s more."""

    bundling = property(lambda _: Bundling(200, 20 * FLOPS, 2.5 * FLOPS), lambda *_: None)


def bundled_loop(fleet, plan):
    engine = StudyEngine(bowl_spec(), constant=ConstantLength(0.1 * FLOPS, 100, 600))
    return Loop(engine, fleet, plan)


def test_checks_among_bundled_jobs_take_a_few_percent_of_the_time():
    fleet = Bundled(3, noise=lambda t, rng: t * rng.choice([1, 50], len(t), p=[0.98, 0.02]))
    jobs = 60_000  # enough that the 20 or so checks that need no budget do not decide it
    loop = bundled_loop(fleet, Plan(unsent=2000, jobs=jobs, confirm=True))
    run(loop, fleet, ticks=3)
    assert loop.engine.model.record.loss < 2
    run(loop, fleet)
    checks = (len(fleet.known) - jobs) * 2.6
    assert loop.remaining == 0
    assert checks / (checks + jobs / 200 * 22.5) < 0.035


@pytest.mark.parametrize("fleet", [Volunteers, Bundled])
def test_a_true_record_is_confirmed_within_two_turnarounds(fleet):
    fleet = fleet(3, {0: lambda t: t / 10 - 1})
    loop = bundled_loop(fleet, Plan(unsent=600, confirm=True))
    run(loop, fleet, ticks=2)
    for _ in range(8):
        reported = Outcomes.join(fleet.reports[:-1])
        run(loop, fleet, ticks=2)
        assert 1 <= loop.engine.model.record.loss <= reported.metrics[reported.hosts != 0].min()


@pytest.mark.parametrize("lie", [1.001, 3, np.nan], ids=["a little", "far off", "a crash"])
def test_a_new_host_gets_no_lie_into_the_figures_of_best(open_loop, monkeypatch, lie):
    """Each repeat, default and request goes to a new liar, and spot checks are used up."""
    monkeypatch.setattr("generator.trust.waiting.WaitingRoom._spot_check", lambda _, h, *__: h < 0)
    spec = parse_spec(BOWL.replace("]", "] default 3"))
    loop, store = open_loop(fleet := Volunteers(3), Plan(unsent=20, confirm=True), spec=spec)
    purposes = set()
    for tick in range(14):
        if tick == 6:
            requests.add(store, Settings.of(np.array([[4.0, 4.0]]), np.array([-1])))
        loop.tick()
        fleet.work()
        kinds = np.array([row["purpose"] for row in exported(store)])[fleet.done.ids]
        rows = np.flatnonzero(np.isin(kinds, ["confirm", "default", "try"]))
        fleet.done.hosts[rows] = fleet.done.users[rows] = 100 + fleet.done.ids[rows]
        fleet.done.metrics[rows] *= lie
        purposes |= set(kinds[rows])
        assert not loop.engine.model.evidence.count or is_true(loop.engine.best())
    assert purposes == {"confirm", "default", "try"}
    rows = [row for row in exported(store) if row["state"] in ("succeeded", "failed")]
    assert {row["purpose"] for row in rows} >= purposes
    assert max(row["host"] for row in rows) < 100


def test_a_new_host_gets_no_lie_among_the_runners_up(monkeypatch):
    monkeypatch.setattr("generator.trust.waiting.WaitingRoom._spot_check", lambda _, h, *__: h < 0)
    fleet = Volunteers(40, {h: lambda t, h=h: t + 1e-3 * (1 + h) for h in range(0, 40, 8)})
    loop = Loop(StudyEngine(bowl_spec()), fleet, Plan(unsent=40, confirm=True))
    run(loop, fleet, ticks=3)
    shown = []
    for _ in range(8):
        run(loop, fleet, ticks=1)
        shown += loop.engine.top(10)
    # Lies in two of the first repeats pass for noise, and for a tick there is only an estimate.
    measured = [best for best in shown if best.is_measured]
    assert len(measured) >= 70
    assert all(map(is_true, measured))


def test_a_result_that_no_other_user_ever_checks_does_not_stand(open_loop):
    loop, store = open_loop(
        fleet := Volunteers(2, {0: np.negative}), Plan(unsent=2, jobs=2, confirm=True)
    )
    loop.tick()
    fleet.work(0)
    fleet.done.hosts[1] = fleet.done.users[1] = 1
    fleet.done.states[1] = State.SET_ASIDE
    for _ in range(8):
        loop.tick()
        fleet.work(0)
    assert (loop.remaining, loop.engine.model.evidence.count) == (0, 0)
    assert exported(store)[0]["reason"] == "no other user could confirm its result"


def test_two_users_who_never_agree_do_not_hold_up_the_study():
    fleet = Volunteers(2, {0: lambda t: t * 1.001})
    loop = Loop(StudyEngine(bowl_spec(), "rnd"), fleet, Plan(unsent=100, confirm=True))
    run(loop, fleet, ticks=16)
    assert loop.engine.model.evidence.count > 1000


def test_best_names_a_host_that_nobody_has_confirmed(open_loop):
    loop, _ = open_loop(fleet := Volunteers(1), PLAN)
    run(loop, fleet, ticks=2)
    assert "host 0" not in kotree("best").out
    fleet.hosts, fleet.done.metrics[:] = 3, -1
    loop.tick()
    assert "rests on host 0 alone" in kotree("best").out


def test_the_search_goes_by_held_results_and_best_does_not(open_loop):
    loop, _ = open_loop(fleet := Volunteers(3), Plan(unsent=60, confirm=True))
    run(loop, fleet, ticks=2)
    for _ in range(6):
        loop.tick()
        fleet.queue = [jobs[~jobs.urgent] for jobs in fleet.queue]  # no check comes back
        fleet.work()
    loop.tick()
    best, new = kotree_json("best"), np.vstack([jobs.params[~jobs.urgent] for jobs in fleet.sent])
    # Confirmed results alone lead a handful of jobs so near.
    assert np.sum(bowl(new) < (best["goal"] - 1) / 1e5) > 30
    assert best["held"] == len(loop.trust.held)
    assert best["held"] >= best["held_better"] > 0
    assert f"held for checking, and {best['held_better']} would be better" in kotree("best").out


def test_a_held_lie_steers_the_search_only_until_it_is_outvoted(open_loop):
    loop, store = open_loop(fleet := Volunteers(3), Plan(unsent=60, confirm=True))
    run(loop, fleet, ticks=8)
    row = bowl(fleet.sent[-1].params)[~fleet.sent[-1].urgent].argmax()
    job = fleet.sent[-1].ids[~fleet.sent[-1].urgent][row]
    fleet.done.metrics[fleet.done.ids == job] = -5
    loop.tick()
    assert (job in loop.engine.provisional.ids, is_true(loop.engine.best())) == (True, True)
    assert not loop.engine.objective.has_reached(0)
    fleet.work()
    run(loop, fleet, ticks=1)
    assert job not in loop.engine.provisional.ids
    run(loop, fleet, ticks=2)
    assert sum(report.outvoted for report in read_hosts(store)) == 1
    assert loop.engine.policy.leaders()[0] == pytest.approx([0.6, 0.3], abs=1e-3)
    assert best_point(loop.engine)[0] == pytest.approx([1, -2], abs=0.01)


@pytest.mark.parametrize("results", [3, 17, 24])
def test_an_early_answer_is_a_result_and_no_estimate(results):
    """There is no sign of noise yet, so a cell's mean would only hide the best result."""
    engine = StudyEngine(bowl_spec())
    jobs = engine.ask(results)
    values = bowl(jobs.params)[:, None]
    engine.learn(Outcomes.of(jobs.ids, State.SUCCEEDED, 1, metrics=values, hosts=jobs.ids % 3))
    best = engine.best()
    assert (best.goal, best.interval) == (values.min(), None)
    assert [*best.params.values()] == jobs.params[values.argmin()].tolist()
