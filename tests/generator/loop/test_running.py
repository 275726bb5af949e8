from itertools import count
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from assessment import Queue, Records
from generator import Conditions, Fleet, FleetError, Jobs, Outcomes, State, Study, run_loop
from generator.store.database import database_url
from specs import InputError
from tests.support.command import kotree, kotree_json
from tests.support.crowd import Crowd
from tests.support.fleets import ScriptedFleet
from tests.support.studies import best_point, bowl, bowl_spec


class WorkingFleet(ScriptedFleet):
    """It works whenever it is asked for outcomes. `mishaps` are raised at those submissions."""

    def __init__(self, mishaps):
        super().__init__()
        self.mishaps, self.submissions = mishaps, 0

    def submit(self, jobs):
        super().submit(jobs)
        self.submissions += 1
        if self.submissions in self.mishaps:
            raise self.mishaps[self.submissions]

    def collect(self):
        self.work()
        return super().collect()


@pytest.mark.parametrize("unsent", [50, None])
def test_it_runs_its_jobs_through_an_outage(unsent, caplog):
    study, fleet = Study(bowl_spec()), WorkingFleet({2: FleetError("the queue is down")})
    run_loop(study, fleet, jobs=600, unsent=unsent, interval=0)
    assert (fleet.created, fleet.queue, fleet.done) == (list(range(600)), {}, {})
    assert "the queue is down" in caplog.text
    assert bowl(best_point(study)) < 0.01


def test_a_call_after_an_interrupted_one_waits_for_all_its_jobs():
    study, fleet = Study(bowl_spec()), WorkingFleet({2: KeyboardInterrupt()})
    with pytest.raises(KeyboardInterrupt):
        run_loop(study, fleet, jobs=100, unsent=10, interval=0)
    run_loop(study, fleet, jobs=30, unsent=10, interval=0)
    assert (len(fleet.created), fleet.queue, fleet.done) == (50, {}, {})


def test_a_queue_of_nothing_is_refused():
    with pytest.raises(InputError, match="unsent must be at least 1"):
        run_loop(Study(bowl_spec()), WorkingFleet({}), jobs=1, unsent=0)


class Bare:
    """Only the two methods that a fleet needs. It runs `workers` jobs between two looks."""

    def __init__(self, workers=10**9, **known):
        self.workers, self.known = workers, known
        self.waiting, self.batches, self.out = [], [], []

    def submit(self, jobs):
        self.waiting += [jobs[row : row + 1] for row in range(len(jobs))]
        self.batches.append(len(jobs))
        self.out.append(len(self.waiting))

    def collect(self):
        done, self.waiting = self.waiting[: self.workers], self.waiting[self.workers :]
        if not done:
            return Outcomes.of([], State.SUCCEEDED, 1)
        jobs = Jobs.join(done)
        metrics = bowl(jobs.params)[:, None]
        return Outcomes.of(jobs.ids, State.SUCCEEDED, 1, metrics=metrics, **self.known)


class Sized(Bare, Fleet):
    def conditions(self):
        return Conditions(capacity=self.workers)

    def close(self):
        raise AssertionError("it belongs to the caller")


class Queued(Bare):
    def records(self, since):
        return Records(queue=Queue(len(self.waiting), 0.0))


def test_a_fleet_needs_only_submit_and_collect():
    study, fleet = Study(bowl_spec()), Bare(30)
    run_loop(study, fleet, jobs=600, interval=0)
    assert (sum(fleet.batches), max(fleet.out), fleet.waiting) == (600, 100, [])
    assert bowl(best_point(study)) < 0.01


def test_a_fleet_that_lacks_one_of_those_is_told():
    with pytest.raises(InputError, match="needs a method collect"):
        run_loop(Study(bowl_spec()), SimpleNamespace(submit=print), jobs=1)


@pytest.mark.parametrize("workers", [3, 400])
def test_a_fleet_that_states_its_capacity_has_as_many_again_waiting(workers):
    run_loop(Study(bowl_spec()), fleet := Sized(workers), jobs=6 * workers, interval=0)
    assert fleet.batches == [2 * workers, *[workers] * 4]


def test_a_fleet_whose_queue_runs_dry_gets_ever_more():
    run_loop(Study(bowl_spec()), fleet := Queued(500), jobs=6000, interval=0)
    assert fleet.batches[:3] == [100, 125, 157]
    assert fleet.batches[-3:-1] == [500, 500]
    assert max(fleet.out) <= 625


def test_a_slow_fleet_is_not_flooded():
    run_loop(Study(bowl_spec()), fleet := Queued(2), jobs=200, interval=0)
    assert max(fleet.out[1:]) == 4


def test_a_clock_that_fails_once_loses_no_job():
    for failing in range(8):
        fleet, calls = WorkingFleet({}), count()

        def now(calls=calls, failing=failing):
            if next(calls) == failing:
                raise FleetError("the clock does not answer")
            return 0.0

        fleet.now = now
        run_loop(Study(bowl_spec()), fleet, jobs=40, unsent=5, interval=0)
        assert (fleet.created, next(calls) > failing) == (list(range(40)), True)


@pytest.mark.parametrize(
    ("rule", "fewest", "most"),
    [
        ({"until_goal": 0.01}, 30, 400),
        ({"patience": 20}, 20, 1500),
        ({"cpu_hours": 50}, 50, 50),
        ({"until": 1}, 0, 0),
    ],
)
def test_a_stop_rule_ends_it(rule, fewest, most):
    study, fleet = Study(bowl_spec()), Sized(5, cpu_time=3600)
    run_loop(study, fleet, interval=0, **rule)
    assert (fewest <= sum(fleet.batches) <= most, fleet.waiting) == (True, [])
    assert "until_goal" not in rule or study.best().goal <= 0.01


@pytest.mark.parametrize("cap", ["max_unsent", "max_in_flight"])
def test_a_cap_holds(cap):
    run_loop(Study(bowl_spec()), fleet := Bare(4), jobs=50, interval=0, **{cap: 7})
    assert (max(fleet.out), sum(fleet.batches)) == (7, 50)


def test_the_daily_cap_follows_the_fleets_clock():
    fleet, hours = Bare(), count(step=6)
    fleet.now = lambda: 3600.0 * next(hours)
    run_loop(Study(bowl_spec()), fleet, jobs=50, interval=0, max_daily=20)
    assert (fleet.batches, next(hours)) == ([20, 20, 10], 60)


def test_confirm_keeps_a_liars_results_out():
    crowd, study = Crowd(lies={3: lambda true: true - 100}), Study(bowl_spec())
    collect = crowd.collect
    crowd.collect = lambda: (crowd.work(), collect())[1]
    run_loop(study, crowd, jobs=600, unsent=50, interval=0, confirm=True, db="k.db")
    assert 1 <= study.best().observed_goal < 1.1  # the true least is 1


def test_a_stored_study_goes_on_after_a_crash_and_the_commands_read_it(db):
    fleet = WorkingFleet({3: KeyboardInterrupt()})
    with pytest.raises(KeyboardInterrupt):
        run_loop(Study(bowl_spec(), "koe", 5), fleet, jobs=100, unsent=10, interval=0, db=db)
    assert kotree_json("status", "--db", db)["open"] == 10
    for _ in range(2):
        study = Study(bowl_spec(), "koe", 5)
        run_loop(study, fleet, jobs=100, unsent=10, interval=0, db=db)
        assert fleet.created == list(range(100))
        assert kotree_json("best", "--db", db)["params"] == study.best().params
    status = kotree_json("status", "--db", db)
    assert (status["succeeded"], status["policy"], status["problems"]) == (100, "koe", [])


def test_jobs_that_a_forgetful_fleet_had_are_submitted_again():
    first, second = Bare(10), Bare(10)
    first.now = lambda: 1 / (len(first.batches) < 3)
    with pytest.raises(ZeroDivisionError):
        run_loop(Study(bowl_spec()), first, jobs=200, interval=0, db=Path("k.db"), name="mine")
    assert (
        "mine: its daemon cannot work: it stopped"
        in kotree("status", "--check", "--db", "k.db").out
    )
    run_loop(Study(bowl_spec()), second, jobs=200, interval=0, db="k.db", name="mine")
    assert (second.batches[0], kotree_json("status", "--db", "k.db")["succeeded"]) == (100, 200)


def test_it_outlasts_a_restart_of_the_database(postgres):
    db, fleet = postgres.url(postgres.new_database()), WorkingFleet({})
    submit = fleet.submit

    def submit_and_cut_off(jobs):
        submit(jobs)
        if fleet.submissions == 3:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            with psycopg.connect(database_url(db).set("postgresql").render_as_string(False)) as own:
                own.execute(
                    f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"
                )

    fleet.submit = submit_and_cut_off
    run_loop(study := Study(bowl_spec()), fleet, jobs=100, unsent=10, interval=0.01, db=db)
    assert (fleet.created, fleet.submissions) == (list(range(100)), 11)
    assert kotree_json("status", "--db", db)["succeeded"] == 100
    assert kotree_json("best", "--db", db)["goal"] == study.best().goal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "say when to stop"),
        ({"jobs": 1, "max_daily": 0}, "max_daily must be at least 1"),
        ({"until_goal": float("nan")}, "until_goal must be a finite number"),
        ({"jobs": 1, "db": "k.db"}, "give a new Study"),
    ],
)
def test_bad_options_are_refused_before_anything_is_done(options, message):
    study, fleet = Study(bowl_spec()), Bare()
    study.observe([[0, 0]], [5])
    with pytest.raises(InputError, match=message):
        run_loop(study, fleet, **options)
    assert (fleet.batches, study.best().goal, Path("k.db").exists()) == ([], 5, False)


def test_a_database_that_cannot_be_opened_is_not_waited_for():
    Path("k.db").write_text("This is no database, whatever its name may suggest.")
    with pytest.raises(InputError, match="cannot use the database"):
        run_loop(Study(bowl_spec()), Bare(), jobs=1, db="k.db")
