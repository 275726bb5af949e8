import shlex
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.command import kotree, kotree_json, logged, started
from tests.support.fleets import run_on_hosts
from tests.support.servers import wait_until


def work_until(project, condition):
    wait_until(lambda: run_on_hosts(project) or condition())


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGTERM, "stop_daemons"])
def test_it_stops_cleanly_and_refuses_a_twin(project, daemon, how):
    with started(*daemon) as process:
        logged("20 submitted")
        twin = kotree(*daemon)
        assert (twin.code, "already running" in twin.err) == (2, True)
        (project.directory / how).touch() if how == "stop_daemons" else process.send_signal(how)
        assert process.wait(60) == 0
    assert Path("log").read_text().endswith("stopped\n")


def test_it_outlives_both_databases_and_create_work(project, daemon, postgres):
    db = postgres.url(postgres.new_database())
    project.misbehave(make_nothing=True)
    with started(*daemon, "--db", db, "--jobs", 100) as process:
        logged("create_work made 0 of 20")
        project.misbehave()
        for server, words in (
            (postgres, "cannot use the database"),
            (project.server, "project's database"),
        ):
            logged("working again")
            Path("log").write_text("")
            server.stop()
            try:
                if server is postgres:
                    run_on_hosts(project)  # so that there is something to store
                logged(words)
            finally:
                server.start()
        project.connect()
        work_until(project, lambda: process.poll() is not None)
    assert (
        process.returncode,
        kotree_json("status", "--db", db)["open"],
        len(project.units()),
    ) == (0, 0, 100)


def test_a_dry_run_changes_nothing(project, daemon):
    before = set(Path().rglob("*"))
    finished = kotree(*daemon, "--dry-run", "--batch", 7, "--name-prefix", "try")
    assert finished.code == 0
    assert "bin/create_work --appname sweep --stdin" in finished.out
    assert ("--batch 7" in finished.out, finished.out.count("--wu_name try_")) == (True, 20)
    assert (set(Path().rglob("*")), project.units()) == (before, [])


def test_a_dry_run_follows_the_policy(project, daemon):
    assert kotree(*daemon, "--dry-run", "--policy", "keo").code == 2
    shown = kotree(*daemon, "--dry-run", "--policy", "koe").out
    assert kotree(*daemon, "--once", "--policy", "koe").code == 0
    assert project.arguments(project.units()[0])[-1] in shown


def test_canaries_across_restarts(project, daemon):
    daemon += ["--once", "--canary", 3]
    for _ in range(2):
        assert (kotree(*daemon).code, len(project.units())) == (0, 3)
    run_on_hosts(project)
    assert (kotree(*daemon).code, len(project.units())) == (0, 23)


def test_with_no_fixed_queue_the_servers_records_size_each_tick(project, daemon):
    once = [*daemon[:4], "--once"]
    for _ in range(2):
        assert (kotree(*once).code, len(project.units())) == (0, 24)
    project.transition()
    project.sql("UPDATE result SET server_state = 4, sent_time = UNIX_TIMESTAMP() - 1200")
    assert kotree(*once).code == 0
    # They took 24 jobs in 20 minutes. CPU_t is 24 minutes' worth and one job more, and a young
    # study whose jobs take an hour queues half of that.
    assert len(project.units()) - 24 == pytest.approx(15, abs=1)


def test_the_prefix_cannot_change_under_open_jobs(daemon):
    assert (
        kotree(*daemon, "--once", "--name-prefix", "a").code == kotree(*daemon, "--once").code == 0
    )
    assert "keep that --name-prefix" in kotree(*daemon, "--once", "--name-prefix", "b").err


def test_it_refuses_to_compete_with_an_assimilator(project, daemon):
    project.configure(["sample_assimilator --app sweep"])
    finished = kotree(*daemon)
    assert (finished.code, "--assimilate watch" in finished.err, project.units()) == (2, True, [])
    assert kotree("doctor", *daemon[1:4]).code == 1


def test_the_doctors_entry_runs_from_anywhere(project, daemon):
    report = kotree_json("doctor", *daemon[1:4], "--batch", 4, "--db", "my studies.db")
    command = shlex.split(ElementTree.fromstring(report["daemon"]).findtext("cmd"))
    subprocess.run([*command, "--once", "--unsent", "2"], cwd=project.directory / "bin", check=True)
    assert (
        len(project.units("batch = 4"))
        == kotree_json("status", "--db", "my studies.db")["jobs"]
        == 2
    )
