"""What the front page and the headlines say of how a study stands."""

import fcntl
import re
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from generator import Best, FleetError, Study, run_loop
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store import controls, trust
from generator.store.database import Database
from generator.store.reader import StudyReader
from generator.store.writer import StudyWriter
from generator.views import status
from kotree_cli.dashboard import cache, summaries
from kotree_cli.dashboard.site import create_site
from kotree_cli.reports.standing import best_goal
from tests.support.command import kotree, kotree_json, started
from tests.support.crowd import Crowd, run
from tests.support.fleets import ScriptedFleet
from tests.support.reports import PLANE, Document, empty, imported, plane, report
from tests.support.servers import wait_until
from tests.support.studies import BOWL, BOWL_COMMAND, bowl_spec


@pytest.fixture(autouse=True)
def _without_rest_or_haste(monkeypatch):
    monkeypatch.setattr(cache, "_LEAST_REST", 0)
    monkeypatch.setattr(cache, "_REST_PER_SECOND_WORKED", 0)
    monkeypatch.setattr(cache, "_WAIT_SECONDS", 120)


def viewer(db="kotree.db", name="sweep"):
    """Gives a function that reads the study's row of the front page, by column."""
    client = create_site(db).test_client()

    def look():
        (row,) = Document(client.get("/").text).tree.xpath(f'//tr[td[1]="{name}"]')
        return {cell.get("data-column"): list(filter(str.strip, cell.itertext())) for cell in row}

    return look


def assert_agrees_with_the_commands(row, db="kotree.db"):
    counts, best = kotree_json("status", "--db", db), kotree_json("best", "--db", db)
    assert row["Results"] == [str(counts["succeeded"] + counts["failed"] - counts["withdrawn"])]
    assert float(row["Best"][0].replace(",", "")) == pytest.approx(best["goal"], rel=1e-3)


def searched_with_a_liar(db="kotree.db"):
    crowd = Crowd(hosts=4, lies={3: lambda truth: -truth})
    with StudyWriter.claim(db, bowl_spec()) as store:
        run(Loop(store.load(), crowd, Plan(unsent=20, jobs=100), store), crowd)


def test_a_killed_run_shows_as_stopped_with_every_result_that_it_stored():
    Path("s.kotree").write_text(BOWL + BOWL_COMMAND)
    look = viewer()
    with started("run", "s.kotree", "--jobs", 10**6, "--workers", 1):
        wait_until(lambda: re.search(r'"succeeded": [1-9]', kotree("status", "--json").out))
        assert look()["Status"] == ["Running"]
        assert "It has stopped" not in kotree("status").out
    row = wait_until(lambda: (row := look())["Status"] == ["Stopped"] and row)
    assert_agrees_with_the_commands(row)
    last = time.gmtime(kotree_json("status")["last_outcome"])
    assert row["Last result"] == [time.strftime("%Y-%m-%d %H:%M:%S UTC", last)]
    assert "It has stopped" in kotree("status").out
    assert kotree("pause").code == 0
    assert look()["Status"] == ["Paused and stopped"]


@pytest.mark.parametrize(("error", "shown"), [(SystemExit, "Stopped"), (FleetError, "Idle")])
def test_a_run_that_ends_with_no_job_open_is_stopped_only_if_it_died(monkeypatch, error, shown):
    fleet, errors = ScriptedFleet(), [error("it broke")]

    def acknowledge(ids):
        if len(ids) and errors:
            raise errors.pop()

    monkeypatch.setattr(fleet, "acknowledge", acknowledge)
    with StudyWriter.claim("kotree.db", bowl_spec()) as store:
        loop = Loop(engine := store.load(), fleet, Plan(unsent=5, jobs=5), store)
        loop.tick()
        fleet.work()
        with suppress(error):
            loop.tick()
        if error is FleetError:
            store.finish(engine, snapshot=False)
            loop.tick()
    row = viewer()()
    assert (row["Status"], row["Results"], kotree_json("status")["open"]) == ([shown], ["5"], 0)


def test_a_large_study_counts_what_its_summary_missed_at_a_kill(monkeypatch):
    monkeypatch.setattr(status, "_SMALL_STUDY", 0)
    crowd, look = Crowd(), viewer()
    with StudyWriter.claim("kotree.db", bowl_spec()) as store:
        # This fleet's clock stands still, so only the first tick leaves a summary.
        run(Loop(store.load(), crowd, Plan(unsent=20), store), crowd, 4)
        assert look()["Results"] == ["0"]
    row = wait_until(lambda: (row := look())["Results"] != ["recounting…"] and row)
    assert row["Status"] == ["Stopped"]
    assert_agrees_with_the_commands(row)
    assert [report().fact("Results")] == row["Results"] != ["0"]


def test_the_figures_follow_each_ruling_and_each_forgetting(db):
    searched_with_a_liar(db)
    look, rows = viewer(db), []
    for command in ("status", "distrust 3", "distrust 3 --undo"):
        assert kotree(*command.split(), "--db", db).code == 0
        rows.append(look())
        assert_agrees_with_the_commands(rows[-1], db)
    assert rows[0]["Results"] == rows[2]["Results"] != rows[1]["Results"]
    goals = np.where(np.arange(50) < 10, np.nan, plane(50)["m"])
    imported(PLANE, db, **plane(50) | {"m": goals})
    look = viewer(db, "study")
    for undo, results in (([], "40"), (["--undo"], "50")):
        assert kotree("forget", "--failed", *undo, "--db", db, "--study", "study").code == 0
        assert look()["Results"] == [results]


def test_a_long_replay_is_made_once_and_keeps_no_other_study_waiting(monkeypatch):
    searched_with_a_liar()
    imported(PLANE, **plane(20))
    assert kotree("distrust", 3, "--study", "sweep").code == 0
    may_end, replays, load = threading.Event(), [], StudyReader.load

    def slow_load(stored):
        replays.append(stored.name)
        may_end.wait(120)
        return load(stored)

    monkeypatch.setattr(StudyReader, "load", slow_load)
    monkeypatch.setattr(status, "_SMALL_STUDY", 50)
    monkeypatch.setattr(summaries, "_WAIT_SECONDS", 0)
    client = create_site("kotree.db").test_client()
    page = Document(client.get("/").text)
    assert (page.row("sweep")[1:3], page.row("study")[1]) == (2 * ["recounting…"], "20")
    may_end.set()
    results = Document(client.get("/study?name=sweep").text).fact("Results")
    assert Document(client.get("/").text).row("sweep")[1] == results != "100"
    assert replays == ["sweep"]


def test_results_are_counted_while_the_fleet_takes_no_jobs():
    class Refusing(ScriptedFleet):
        def submit(self, jobs):
            counted.append(look()["Results"][0])
            if len(counted) > 1:
                raise FleetError("create_work fails") if len(counted) == 2 else KeyboardInterrupt
            super().submit(jobs)
            self.work()

    look, counted = viewer(), []
    with pytest.raises(KeyboardInterrupt):
        run_loop(Study(bowl_spec()), Refusing(), jobs=99, unsent=10, interval=0, db="kotree.db")
    assert counted[-1] == "10"


def test_a_paused_study_says_why_it_needs_a_person_and_which_hosts_it_doubts():
    searched_with_a_liar()
    with StudyReader.open("kotree.db") as stored:
        controls.write(stored, paused=True, alarm="most jobs time out")
        with stored.database.transaction(write=True) as connection:
            trust.doubt(connection, stored.id, [3, 1], 100)
        trust.distrust(stored, 2)
    assert viewer()()["Status"] == [
        "Paused",
        "It needs a person: it paused itself, since most jobs time out.",
        "2 hosts are doubted (1, 3): kotree hosts",
    ]


@pytest.mark.parametrize(
    ("goal", "interval", "shown"),
    [
        (0.999971, (0.999962, 0.99998), ("0.999971", "95%: 0.999962 to 0.99998")),
        (1234567.8, (1234566.9, 1234568.7), ("1,234,567.8", "95%: 1,234,566.9 to 1,234,568.7")),
        (1109.3, (900.1, 1318.5), ("1,109", "95%: 900.1 to 1,318")),
        (0.99999997, (0.99999997, 0.99999997), ("0.99999997", "")),
        (0.1 + 0.2, (0.1 + 0.2, 0.1 + 0.2), ("0.3", "")),
    ],
)
def test_the_best_goal_has_the_digits_that_it_needs(goal, interval, shown):
    assert best_goal(Best({}, goal, interval, 2, None, None, confirmed=True)) == shown
    assert best_goal(Best({}, goal, interval, 2, None, None))[1].endswith("unconfirmed")


def test_a_lock_is_seen_only_in_its_own_database_and_under_its_own_name(postgres):
    first, second = (postgres.url(postgres.new_database()) for _ in range(2))
    empty(db=second, name="sweep")
    with StudyWriter.claim(first, bowl_spec()):
        for db, name, is_locked in [(first, "sweep", 1), (first, "s", 0), (second, "sweep", 0)]:
            with closing(Database(db, create=False, read_only=True)) as database:
                assert database.is_locked(name) == is_locked


def test_a_loop_can_start_while_a_page_asks_whether_one_runs():
    empty(name="sweep")
    with next(Path().glob("*.lock")).open() as asker:
        fcntl.flock(asker, fcntl.LOCK_SH)
        threading.Timer(0.2, fcntl.flock, [asker, fcntl.LOCK_UN]).start()
        with StudyWriter.claim("kotree.db", bowl_spec()):
            assert viewer()()["Status"] == ["Running"]
