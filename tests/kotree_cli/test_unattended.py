"""A real daemon, and the things that happen to a server over months."""

import os
import resource
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.command import kotree, kotree_json, logged, started
from tests.support.fleets import run_on_hosts
from tests.support.servers import wait_until
from tests.support.soak import audit, soak
from tests.support.studies import BOWL


def test_random_kills_and_database_crashes_lose_and_repeat_nothing(project, db, request):
    servers = [project.server]
    servers += [request.getfixturevalue("postgres")] if db.startswith("postgres") else []
    busy, done = soak(project, db, servers, jobs=600, kills=3, restarts=len(servers), seed=1)
    assert (done["kills"], done["restarts"], len(busy.units) >= 600) == (3, len(servers), True)
    assert audit(busy, db) == {}


def test_a_full_disk_is_outlasted(project, daemon):
    with started(*daemon, "--jobs", 60) as process:
        logged("20 submitted")
        # No file can grow now, the log included.
        unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, -1))
        run_on_hosts(project)
        time.sleep(1)
        assert (process.poll(), project.units("assimilate_state = 2")) == (None, [])
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
        wait_until(lambda: run_on_hosts(project) or process.poll() is not None)
    status = kotree_json("status")
    assert (process.returncode, status["succeeded"] + status["failed"]) == (0, 60)
    assert "working again" in Path("log").read_text()


def test_a_clock_that_steps_back_does_not_stall_it(project, daemon, monkeypatch):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if not library and not os.environ.get("KOTREE_TEST_REQUIRE_SERVERS"):
        pytest.skip("libfaketime is not installed")
    (clock := Path("clock").absolute()).write_text("+0")
    faking = {"LD_PRELOAD": library, "FAKETIME_TIMESTAMP_FILE": clock, "FAKETIME_CACHE_DURATION": 1}
    for name, value in (faking | {"FAKETIME_DONT_FAKE_MONOTONIC": 1}).items():
        monkeypatch.setenv(name, str(value))
    with started(*daemon, "--jobs", 60) as process:
        logged("20 submitted")
        clock.write_text("-1d")
        logged("the clock moved by -86400 seconds")
        wait_until(lambda: run_on_hosts(project) or process.poll() is not None)
    assert (process.returncode, kotree_json("status")["open"], len(project.units())) == (0, 0, 60)


def test_trouble_is_said_once_and_shown_to_a_monitor(project, daemon, monkeypatch):
    project.misbehave(make_nothing=True, count_calls=True)
    with started(*daemon):
        wait_until(lambda: (project.directory / "calls").exists())
        wait_until(lambda: len((project.directory / "calls").read_text()) >= 4)
        check = kotree("status", "--check")
        assert (check.code, "create_work made 0 of 20" in check.out) == (1, True)
        project.misbehave()
        logged("working again")
        wait_until(lambda: kotree("status", "--check") == (0, "", ""))
    assert Path("log").read_text().count("create_work made") == 1
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert "sweep: its daemon is not running" in kotree("status", "--check").out
    assert (kotree("pause").code, kotree("status", "--check").code) == (0, 0)


def test_pause_and_resume(project, daemon):
    assert kotree(*daemon, "--once").code == 0
    project.transition()
    project.send(project.units()[0])
    assert "is paused" in kotree("pause").out
    assert kotree(*daemon, "--once").code == 0
    assert (len(project.units()), len(project.units("error_mask = 16"))) == (20, 19)
    assert "until: kotree resume" in kotree("status").out
    assert ("resumes" in kotree("resume").out, kotree(*daemon, "--once").code) == (True, 0)
    assert len(project.units()) == 40


def test_jobs_that_the_transitioner_has_not_expanded_count_toward_the_caps(project, daemon):
    for cap, total in (("--max-unsent", 7), ("--max-in-flight", 12), ("--max-daily", 15)):
        for _ in range(2):
            assert (kotree(*daemon, "--once", cap, total).code, len(project.units())) == (0, total)


def test_late_results_of_the_old_spec_are_read_as_it_said(project, daemon):
    kotree(*daemon, "--once", "--unsent", 2)
    new = BOWL.replace("@metric", "@parameter z real [0 9] was 3\n@metric size\n@metric")
    Path("s.kotree").write_text(new + "@command sweep {x} {y} {z}")
    kotree(*daemon, "--once", "--unsent", 3)
    units = project.units()
    old, _, current = (", ".join(project.arguments(unit)) for unit in units)
    project.succeed(units[0], f'<out params="{old}">1.5</out>')
    project.succeed(units[1], "<out>7, 2.5</out>")  # an old job, run by the new program
    project.succeed(units[2], f'<out params="{current}">8, 3.5</out>')
    kotree(*daemon, "--once", "--unsent", 1)
    rows = kotree_json("export")[:3]
    assert [(row["size"], row["error"]) for row in rows] == [(None, 1.5), (None, 2.5), (8, 3.5)]
    assert [row["z"] == 3 for row in rows] == [True, True, False]


def test_jobs_that_an_edit_rules_out_reach_no_host(project, daemon):
    kotree(*daemon, "--once", "--unsent", 10)
    project.misbehave(make_nothing=True)
    assert kotree(*daemon, "--once").code == 1
    project.misbehave()
    Path("s.kotree").write_text(BOWL + "@constraint x > 0\n@command sweep {x} {y}")
    kotree(*daemon, "--once")
    project.transition()
    kotree(*daemon, "--once")
    assert all(float(project.arguments(unit)[0]) > 0 for unit in project.units("NOT error_mask"))
    rows = kotree_json("export")
    assert [row["state"] for row in rows] == ["open" if r["x"] > 0 else "abandoned" for r in rows]


def test_a_restored_backup_goes_on_and_finds_what_it_had_out(project, daemon, caplog):
    kotree(*daemon, "--once")
    with closing(sqlite3.connect("kotree.db")) as live:
        live.execute("VACUUM INTO 'backup.db'")
    run_on_hosts(project)
    kotree(*daemon, "--once")
    learned = kotree_json("export")[:20]
    shutil.rmtree(project.directory / "upload")
    (project.directory / "upload").mkdir()
    Path("backup.db").replace("kotree.db")
    assert kotree(*daemon, "--once", "--unsent", 25).code == 0
    assert "the project has jobs 20 to 39" in caplog.text
    rows = kotree_json("export")
    assert (rows[:20], rows[20]["job"]) == (learned, 40)


def test_hosts_and_distrust(project, daemon):
    kotree(*daemon, "--once", "--unsent", 7)
    project.succeed(project.units()[6], "unreadable", hostid=3)
    for host, unit in zip([1, 1, 1, 2, 2, 3], project.units()[:6], strict=True):
        project.succeed(unit, f"error={-host}", hostid=host)
    kotree(*daemon, "--once")
    assert "Withdrew 1 outcome of host 3" in kotree("distrust", 3).out
    assert kotree_json("best")["observed_goal"] == -2
    assert kotree("hosts").out.splitlines()[-1].split() == [*"301100", "distrusted", "0"]
    assert [host["succeeded"] for host in kotree_json("hosts")["hosts"]] == [1, 3, 2]
    kotree("export", "all.csv")
    again = kotree_json("import", "all.csv", "--spec", "s.kotree", "--db", "other.db")
    assert again["succeeded"] == 5
    assert (kotree("distrust", 3, "--undo").code, kotree_json("best")["observed_goal"]) == (0, -3)
    assert kotree("distrust", 77).code == 2


def test_a_volunteers_text_stays_one_line_of_text(project, daemon):
    Path("s.kotree").write_text(BOWL + '@metric m from out after "m:"\n@command sweep {x} {y}')
    with started(*daemon):
        logged("20 submitted")
        hostile = "m:title\x1b]0;title\x07\u202e\x9b2J\n2027-01-01 ERROR false"
        project.succeed(project.units()[0], hostile)
        logged("1 set aside")
        logged("1 of those")
    shown = [Path("log").read_text(), kotree("status").out, kotree("export").out]
    assert all("title" in text and text.replace("\n", "").isprintable() for text in shown)
    assert all(line.split()[2] in ("INFO", "WARNING") for line in shown[0].splitlines())


@pytest.mark.parametrize("form", ["{user}:hunter2@{rest}", "{user}@{rest}?password=hunter2"])
def test_a_password_leaves_the_process_list(project, daemon, postgres, form):
    user, rest = postgres.url(postgres.new_database()).split("@")
    with started(*daemon, f"--db={form.format(user=user, rest=rest)}") as process:
        logged("20 submitted")
        listed, environment = (
            Path(f"/proc/{process.pid}/{name}").read_text() for name in ("cmdline", "environ")
        )
    assert (rest in listed, "hunter2" in listed + Path("log").read_text()) == (True, False)
    assert "PGPASSWORD=hunter2" in environment


def test_a_create_work_that_outlived_its_daemon_is_waited_for(project, daemon):
    project.misbehave(wait=2, count_calls=True)
    with started(*daemon):
        wait_until((project.directory / "calls").exists)
    assert (kotree(*daemon, "--once").code, len(project.units())) == (0, 20)
    assert (project.directory / "calls").read_text() == "."


def test_it_waits_for_a_database_that_is_down_at_its_start_or_moved_later(project, daemon):
    project.configure(db_name="not_there")
    assert kotree(*daemon).code == 2
    project.configure()
    kotree(*daemon, "--once")
    project.server.stop()
    with started(*daemon, "--jobs", 40) as process:
        try:
            logged("cannot use the project's database")
        finally:
            project.server.start()
        logged("working again")
        project.connect()
        Path("kotree.db").rename("elsewhere.db")
        run_on_hosts(project)
        logged("there is no database")
        assert (project.units("assimilate_state = 2"), Path("kotree.db").exists()) == ([], False)
        Path("elsewhere.db").rename("kotree.db")
        wait_until(lambda: run_on_hosts(project) or process.poll() is not None)
    status = kotree_json("status")
    assert (process.returncode, status["succeeded"] + status["failed"]) == (0, 40)
