"""The default setting, requested settings and forgotten results, in the loop and in a `Study`."""

import gzip
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from generator import Outcomes, State, Study, given, run_loop
from generator.engine import StudyEngine
from generator.fleet import ManagedFleet
from generator.loop.loop import Loop
from generator.loop.plan import Plan, Stop
from generator.model.goal import Goal
from generator.policies import POLICIES
from generator.store import forgetting, requests
from generator.store.reader import StudyReader
from generator.store.writer import StudyWriter
from generator.views.sample import read_sample
from generator.views.status import read_status
from specs import InputError, parse_spec
from tests.support.fleets import ScriptedFleet
from tests.support.keep_database import STORED
from tests.support.studies import BOWL, bowl, bowl_spec, exported

WITH_DEFAULTS = BOWL.replace("x real [-5 5]", "x real [-5 5] default 3").replace(
    "y real [-5 5]", "y real [-5 5] default 0.5"
)
DB = "kotree.db"


def with_cases(count, extra=""):
    Path("cases.csv").write_text("size\n" + "\n".join(map(str, range(count))))
    return parse_spec(f"{WITH_DEFAULTS}@cases cases.csv\n{extra}")


def finish(loop, fleet, **outcome):
    for _ in range(200):
        loop.tick()
        if loop.remaining == 0:
            return
        fleet.work(**outcome)
    raise AssertionError("the plan never ended")


def run(spec, jobs, fleet=None, db=DB, **outcome):
    fleet = fleet or ScriptedFleet()
    with StudyWriter.claim(db, spec) as store:
        finish(Loop(store.load(), fleet, Plan(unsent=10, jobs=jobs), store), fleet, **outcome)
        return exported(store)


def of_purpose(rows, purpose, *columns):
    return [tuple(row[name] for name in columns) for row in rows if row["purpose"] == purpose]


def request(stored, *settings):
    params = given.named_values(stored.spec.space, settings)
    requests.add(stored, given.given_settings(Goal(stored.spec), params))


@pytest.mark.parametrize("policy", POLICIES)
def test_the_default_comes_first_and_once_under_every_policy(policy):
    study = Study(parse_spec(WITH_DEFAULTS), policy)
    assert not len(study.ask(0))
    params = np.vstack([study.ask(n).params for n in (3, 5)])
    assert (params == [3, 0.5]).all(axis=1).tolist() == [True] + [False] * 7


def test_the_middle_stands_in_for_a_missing_default():
    spec = parse_spec(BOWL.replace("x real [-5 5]", "x real [-5 5] default 3"))
    assert Study(spec).ask(1).params.tolist() == [[3, 0]]


def test_the_default_runs_when_it_is_new_and_never_again():
    run(bowl_spec(), 5)
    run(parse_spec(WITH_DEFAULTS), 10)
    run(parse_spec(WITH_DEFAULTS.replace("@metric", "@parameter k choice [a] was a\n@metric")), 15)
    edited = WITH_DEFAULTS.replace("@metric", "@parameter k choice [a] was a\n@metric")
    rows = run(parse_spec(edited.replace("default 3", "default 2")), 20)
    assert of_purpose(rows, "default", "job", "x") == [(5, 3), (15, 2)]
    assert len(rows) == 20


def test_the_default_gets_a_bounded_share_of_the_jobs_and_the_same_cases_as_a_request():
    spec = with_cases(500)
    assert len(of_purpose(run(spec, 20), "default", "case")) == 5
    with StudyReader.open(DB) as stored:
        request(stored, {"x": 1})
    rows = run(spec, 200)
    cases = of_purpose(rows, "default", "case")
    assert len(set(cases)) == len(cases) == 30
    assert cases == of_purpose(rows, "try", "case")
    assert len({case // 100 for (case,) in cases}) == 5


def test_a_default_is_passed_over_where_it_breaks_a_constraint(caplog):
    rows = run(with_cases(6, "@constraint x >= size - 1"), 24)
    assert sorted(of_purpose(rows, "default", "case")) == [(1,), (2,), (3,), (4,), (5,)]
    assert (
        "default setting is passed over for 1 case: it does not keep @constraint x >="
        in caplog.text
    )
    study = Study(parse_spec(WITH_DEFAULTS + "@constraint x < y"))
    assert (np.diff(study.ask(5).params) > 0).all()


def test_enqueued_settings_come_before_the_default_and_take_defaults():
    study = Study(parse_spec(WITH_DEFAULTS))
    study.enqueue([{"x": 1.0}, {"y": -2, "x": np.float64(0.1)}])
    assert study.ask(1).params.tolist() == [[1, 0.5]]
    jobs = study.ask(4)
    assert jobs.params[:2].tolist() == [[0.1, -2], [3, 0.5]]
    assert jobs.ids.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([{"x": 1, "y": 2}, {"x": 1}], "setting 2: give a value for y too"),
        ([{"x": 1, "y": 6}], r"y = 6 is outside its range, \[-5 5\]"),
        ([{"x": 1, "yy": 2}], "no parameter 'yy'"),
        ([{"x": 1, "y": "high"}], "y must be a number"),
        ([{"x": 1, "y": np.nan}], "y must be"),
        ([{"x": 2, "y": 1}], "does not keep @constraint x < y"),
        ({"x": 1, "y": 2}, "a list of dicts"),
        ([[1, 2]], "a list of dicts"),
    ],
)
def test_a_bad_setting_is_refused_and_nothing_is_enqueued(settings, message):
    study, untouched = (Study(bowl_spec("@constraint x < y")) for _ in range(2))
    with pytest.raises(InputError, match=message):
        study.enqueue(settings)
    np.testing.assert_array_equal(study.ask(3).params, untouched.ask(3).params)


def test_a_given_setting_is_stored_as_the_program_gets_it(caplog):
    spec = parse_spec("""
        @parameter a real [0 1] default 0.26
        @parameter b real [0 1] step 0.1 default 0.5
        @parameter fast flag "--fast" default off
        @parameter c integer [1 9] if fast == 1
        @metric m
        @goal m
        @command p {a:.1f} {b} {fast} -c {c}
    """)
    study = Study(spec)
    study.enqueue([{"a": 0.94, "b": 0.1 + 0.2, "c": 2}])
    assert "c is not used, since it applies only if fast == 1" in caplog.text
    study.enqueue([{"fast": True, "c": 2}])
    assert study.ask(3).params.tolist() == [[0.9, 0.3, 0, 5], [0.3, 0.5, 1, 2], [0.3, 0.5, 0, 5]]
    with pytest.raises(InputError, match="give a value for c too"):
        study.enqueue([{"fast": "on"}])
    with pytest.raises(
        InputError, match=r"0.33 is not on its steps of 0.1 from 0; the nearest is 0.3$"
    ):
        study.enqueue([{"b": 0.33}])
    study.observe([[0.12, 0.5, 0, np.nan]], [1.0])
    assert study.best().observed_params == {"a": 0.12, "b": 0.5, "fast": 0, "c": 5}


def test_the_sweep_passes_over_a_case_that_no_setting_suits(caplog):
    fleet = ScriptedFleet()
    with StudyWriter.claim(DB, with_cases(4, "@constraint x >= 100 * (size - 2) - 5")) as store:
        finish(Loop(store.load(), fleet, Plan(unsent=1, jobs=12, each_case=True), store), fleet)
        rows = exported(store)
    assert len(rows) == 15
    assert of_purpose(rows, "each_case", "case") == [(1,), (2,), (3,)]
    assert "the best setting is passed over for 1 case" in caplog.text


def test_enqueue_takes_cases():
    study = Study(with_cases(4))
    study.enqueue([{"x": 1}], cases=[3, 1])
    assert study.ask(2).cases.tolist() == [3, 1]
    with pytest.raises(InputError, match="rows of the spec's 4 cases"):
        study.enqueue([{"x": 1}], cases=[4])


def test_asking_for_too_many_is_refused():
    with pytest.raises(InputError, match="the limit is 10,000,000"):
        Study(bowl_spec()).ask(10**10)


class Instant(ScriptedFleet):
    def submit(self, jobs):
        super().submit(jobs)
        self.settings = [*getattr(self, "settings", ()), *jobs.params.tolist()]
        self.work()


@pytest.mark.parametrize(("db", "second_time"), [(None, 6), (DB, 0)])
def test_run_loop_runs_what_is_enqueued_and_with_a_database_only_once(db, second_time):
    fleets = Instant(), Instant()
    for fleet in fleets:
        study = Study(parse_spec(WITH_DEFAULTS))
        study.enqueue([{"x": 1}, {"x": 1}])
        run_loop(study, fleet, jobs=4, interval=0, db=db)
    assert fleets[0].settings[:3] == [[1, 0.5], [1, 0.5], [3, 0.5]]
    assert [len(fleet.created) for fleet in fleets] == [6, second_time]


def test_a_request_jumps_a_full_queue_outlasts_a_stop_and_goes_again_if_lost(db):
    fleet = ScriptedFleet()
    with StudyWriter.claim(db, bowl_spec()) as store, StudyReader.open(db) as other:
        loop = Loop(store.load(), fleet, Plan(unsent=5, stop=Stop(time=10)), store)
        loop.tick()
        request(other, {"x": 1, "y": -2})
        assert read_status(other).requested == 1
        assert loop.tick().submitted == 1
        assert fleet.last_submitted.urgent.all()
        fleet.time = 10
        loop.tick()
        assert list(fleet.queue) == [5]
        fleet.work(State.ABANDONED)
        finish(loop, fleet)
        assert of_purpose(exported(store), "try", "state", "x") == [
            ("abandoned", 1),
            ("succeeded", 1),
        ]
        assert read_status(other).requested == 0


class Crash(BaseException):
    pass


@pytest.mark.parametrize("step", ["record_jobs", "mark_submitted", "record_review"])
@pytest.mark.parametrize("after", [False, True])
def test_a_crash_neither_loses_nor_repeats_a_given_setting(step, after):
    spec, fleet = parse_spec(WITH_DEFAULTS), ScriptedFleet()
    with StudyWriter.claim(DB, spec) as store:
        request(store, {"x": 1}, {"x": 2})
        done = getattr(store, step)

        def crash(*arguments):
            if step == "record_review" and arguments[0].is_empty:
                return
            if after:
                done(*arguments)
            raise Crash

        setattr(store, step, crash)
        with pytest.raises(Crash):
            finish(Loop(store.load(), fleet, Plan(unsent=10, jobs=3), store), fleet)
    rows = run(spec, 3, fleet)
    assert [(row["purpose"], row["x"]) for row in rows[:3]] == [
        ("try", 1),
        ("try", 2),
        ("default", 3),
    ]
    assert [row["state"] for row in rows] == ["succeeded"] * 5


def test_a_request_that_an_edit_rules_out_is_passed_over(caplog):
    with StudyWriter.claim(DB, bowl_spec()) as store:
        request(store, {"x": 4, "y": 0}, {"x": 1, "y": 0}, {"x": 1, "y": 3})
    edited = BOWL.replace("x real [-5 5]", "x real [0 2]") + "@constraint y < 2"
    assert of_purpose(run(parse_spec(edited), 0), "try", "x", "y") == [(1, 0)]
    assert "x = 4 is outside" in caplog.text
    assert "does not keep @constraint y < 2" in caplog.text
    with StudyReader.open(DB) as stored:
        assert read_status(stored).requested == 0


def test_forgotten_failures_free_their_points_and_their_share_of_the_total(db):
    spec = parse_spec(WITH_DEFAULTS.replace("real [-5 5]", "integer [0 3]").replace("0.5", "1"))
    fleet = ScriptedFleet()
    with StudyWriter.claim(db, spec) as store, StudyReader.open(db) as other:
        loop = Loop(store.load(), fleet, Plan(unsent=10, jobs=16), store)
        finish(loop, fleet, state=State.FAILED, reasons="exit status 10")
        assert forgetting.forget(other, forgetting.failures(other)) == 16
        finish(loop, fleet)
        rows, status = exported(store), read_status(store)
        assert loop.engine.model.evidence.failures == 0
        assert len(read_sample(store, store.outcome_count())) == 16
    assert Counter(row["state"] for row in rows) == {"forgotten": 16, "succeeded": 16}
    assert len({(row["x"], row["y"]) for row in rows[16:]}) == 16
    assert of_purpose(rows, "default", "job") == [(0,), (16,)]
    assert (status.jobs, status.failed, status.forgotten, status.withdrawn) == (32, 0, 16, 0)
    assert not status.reasons
    with StudyReader.open(db) as stored:
        assert forgetting.undo(stored, "failed") == 16
        assert stored.load().model.evidence.failures == read_status(stored).failed == 16


def test_a_version_is_forgotten_with_the_jobs_that_it_still_has_out(db):
    fleet = ScriptedFleet(lambda params: bowl(params) - 1000)
    fleet.version = "7"
    with StudyWriter.claim(db, bowl_spec()) as store, StudyReader.open(db) as other:
        loop = Loop(store.load(), fleet, Plan(unsent=10, jobs=40), store)
        loop.tick()
        fleet.work(most=6)
        fleet.version = "8"
        loop.tick()
        with pytest.raises(InputError, match="no version 9, only 7, 8"):
            forgetting.of_version(other, "9")
        assert forgetting.forget(other, forgetting.of_version(other, "7")) == 10
        loop.tick()
        fleet.work(most=4)
        fleet.program = bowl
        finish(loop, fleet)
        assert loop.engine.model.evidence.count == store.load().model.evidence.count == 40
        assert loop.engine.best().observed_goal >= 0


class Reading(ScriptedFleet, ManagedFleet):
    def __init__(self):
        super().__init__()
        self.units = {}


def test_units_outlast_a_restart_but_not_a_new_marker_or_forgetting():
    def units_at_start(text):
        with StudyWriter.claim(DB, parse_spec(text)) as store:
            loop = Loop(store.load(), fleet := Reading(), Plan(jobs=0), store)
            found = dict(fleet.units)
            fleet.units["error"] = "ms"
            loop.tick()
        return found

    run(bowl_spec(), 2, state=State.FAILED)
    assert units_at_start(BOWL) == {}
    assert units_at_start(BOWL.replace("[-5 5]", "[-6 6]")) == {"error": "ms"}
    edited = BOWL.replace("@metric error", '@metric error from stdout after "e"')
    assert units_at_start(edited) == {}
    with StudyWriter.claim(DB, parse_spec(edited)) as store, StudyReader.open(DB) as other:
        loop = Loop(store.load(), fleet := Reading(), Plan(jobs=0), store)
        assert fleet.units
        forgetting.forget(other, forgetting.failures(other))
        loop.tick()
        assert fleet.units == store.units() == {}


def test_a_database_of_the_first_revision_is_read_without_being_changed():
    content = gzip.decompress((STORED / "0001.db.gz").read_bytes())
    Path(DB).write_bytes(content)
    with StudyReader.open(DB, read_only=True) as stored:
        assert read_status(stored).jobs == len(exported(stored)) > 0
    assert Path(DB).read_bytes() == content


def gives_up_after(spec, outcome_of):
    """How many outcomes it took, or None. `outcome_of` takes a job's id and its x."""
    fleet = ScriptedFleet()
    with StudyWriter.claim(DB, spec) as store:
        jobs = store.outcome_count() + 120
        loop = Loop(store.load(), fleet, Plan(unsent=8, jobs=jobs, give_up=True), store)
        seen = 0
        while loop.remaining:
            seen += len(loop.tick().outcomes)
            if loop.schedule.gave_up_because:
                assert loop.remaining == 0
                return seen
            for job in list(fleet.queue):
                state, known = outcome_of(job, fleet.queue.pop(job).params[0, 0])
                fleet.done[job] = Outcomes.of(job, state, 1, metrics=1.0, **known)
    return None


TIMED_OUT = State.FAILED, {"reasons": "stopped at its time limit", "at_least_flops": 1e9}
PENALTY = "@time_limit 5\n@penalty error = 50"


def crashed(job, x):
    return State.FAILED, {"reasons": f"exit status {10 + job % 2 * 10}: 'cannot use --x={x}'"}


@pytest.mark.parametrize(
    ("extra", "outcome_of", "expected"),
    [
        ("", crashed, 48),
        ("", lambda job, x: (State.SET_ASIDE, {"reasons": "stdout has no error"}), 48),
        ("", lambda job, x: TIMED_OUT, 48),
        (PENALTY, lambda job, x: TIMED_OUT, None),
        (PENALTY, lambda job, x: crashed(job, x) if job % 8 else TIMED_OUT, 48),
        ("", lambda job, x: (State.SUCCEEDED, {}) if job == 40 else crashed(job, x), None),
        ("", lambda job, x: (State.FAILED, {"reasons": ["diverged", "singular"][job % 2]}), None),
    ],
)
def test_a_search_gives_up_only_if_all_its_jobs_fail_alike(extra, outcome_of, expected):
    assert gives_up_after(bowl_spec(extra), outcome_of) == expected


def test_only_successes_since_the_last_edit_keep_a_search_going():
    run(bowl_spec("@command a {x}"), 1)
    assert gives_up_after(bowl_spec("@command a {x}"), crashed) is None
    assert gives_up_after(bowl_spec("@command b {x}"), crashed) == 48


def test_an_impossible_case_does_not_end_the_search():
    text = f"{bowl_spec().text}\n@cases c.csv\n@constraint x > least"
    spec, fleet = parse_spec(text, cases="name,least\na,9\nb,0\nc,1\n"), ScriptedFleet()
    finish(Loop(StudyEngine(spec), fleet, Plan(unsent=1, jobs=30)), fleet)
    assert len(fleet.created) == 30


@pytest.mark.parametrize("cases", [0, 3])
def test_a_metric_that_never_varies_is_named_once(cases, caplog):
    spec = with_cases(cases, "@metric press") if cases else bowl_spec("@metric press")
    fleet = ScriptedFleet(lambda params: [bowl(params)[0], 400.1], metrics=2)
    run(spec, 60, fleet)
    assert caplog.text.count("at every setting") == caplog.text.count("press has been 400.1") == 1
    with StudyReader.open(DB) as stored:
        assert stored.summary().constant_metrics == {"press": pytest.approx(400.1)}


def test_repeats_of_one_setting_do_not_make_a_metric_constant():
    engine = StudyEngine(bowl_spec())
    jobs = engine.assign([[1, 1]] * 20)
    engine.learn(Outcomes.of(jobs.ids, State.SUCCEEDED, 1, metrics=9.0))
    assert engine.constant_metrics() == {}
