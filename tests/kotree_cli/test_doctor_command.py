import shlex
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

import psycopg
import typer

from boinc_bridge.doctor import store
from kotree_cli.app import command_line
from tests.support.boinc import DAEMONS
from tests.support.command import kotree, kotree_json

COMMANDS = typer.main.get_command(command_line()).commands


def parsed(words):
    return COMMANDS["daemon"].make_context("daemon", list(map(str, words))).params


def test_it_takes_each_option_that_a_lasting_daemon_has():
    daemon, doctor = (
        {flag for each in COMMANDS[name].params for flag in (*each.opts, *each.secondary_opts)}
        for name in ("daemon", "doctor")
    )
    assert (daemon - doctor, doctor - daemon) == ({"--once", "--dry-run"}, {"--json"})


def test_the_entry_gives_the_daemon_what_the_doctor_was_given(project, daemon):
    words = [Path("s.kotree").absolute(), *daemon[2:], "--db", f"sqlite:///{Path.cwd()}/k.db"]
    words += ["--no-confirm", "--each-case", "--canary", 4, "--jobs", 0, "--priority", -3]
    words += ["--study", "a <b> & 'c'", "--until", "2031-01-31T18:00", "--until-goal", "-1e-9"]
    words += ["--assimilate", "own", "--archive", Path.cwd() / "old results", "--policy", "kom"]
    words += ["--credit", 2.5, "--keywords", "1,2", "--keywords", 9, "--archive-size", "5 GB"]
    Path("t.kotree").write_text(Path("s.kotree").read_text())
    words += [Path("t.kotree").absolute(), "--study", "second"]
    entry = ElementTree.fromstring(kotree_json("doctor", *words)["daemon"])
    assert parsed(shlex.split(entry.findtext("cmd"))[4:]) == parsed(words)


def test_it_refuses_a_value_that_the_daemon_would(project, daemon):
    for option, value in (("--until", "soon"), ("--unsent", 0), ("--interval", "inf")):
        finished = kotree("doctor", *daemon[1:4], option, value)
        assert (finished.code, option in finished.err) == (2, True)
    assert "--study once" in kotree("doctor", *daemon[1:4], "--study", "a", "--study", "b").err
    assert kotree("doctor", *daemon[1:4], "--policy", "best").code == 2


def problems(daemon, db):
    report = kotree_json("doctor", *daemon[1:4], "--db", db)
    return " ".join(finding["problem"] for finding in report["findings"])


def test_a_note_is_no_error(project, daemon):
    project.update("app", 1, beta=1)
    finished = kotree("doctor", *daemon[1:4])
    assert (finished.code, finished.out[:5], Path("kotree.db").exists()) == (0, "note:", False)


def test_it_does_not_ask_for_a_second_entry(project, daemon):
    assert "For <daemons>" in kotree("doctor", *daemon[1:4]).out
    project.configure([*DAEMONS, f"kotree daemon {Path('s.kotree').absolute()}"])
    assert "already runs a daemon" in kotree("doctor", *daemon[1:4]).out


def test_sqlite_on_a_shared_disk(project, daemon, monkeypatch):
    Path("shared disk/local").mkdir(parents=True)
    shared = str(Path("shared disk").resolve()).replace(" ", r"\040")
    Path("mounts").write_text(f"a / ext4 rw\nb:/ {shared} nfs4 rw\nc {shared}/local xfs rw\n")
    monkeypatch.setattr(store, "_MOUNTS", Path("mounts"))
    finished = kotree("doctor", *daemon[1:4], "--db", "shared disk/k.db")
    assert (finished.code, "is on nfs4" in finished.out) == (1, True)
    assert problems(daemon, "shared disk/local/k.db") == ""
    assert "is missing" in kotree("doctor", *daemon[1:4], "--db", "nowhere/k.db").out
    project.configure([*DAEMONS, "file_deleter</cmd><host>second</host><cmd>"])
    assert "2 machines share" in problems(daemon, project.directory / "k.db")
    assert problems(daemon, "k.db") == ""


def test_postgres_and_a_pooler_that_shares_sessions(project, daemon, postgres, monkeypatch):
    url = postgres.url(postgres.new_database())
    assert problems(daemon, url) == ""
    finished = kotree("doctor", *daemon[1:4], "--db", url.replace("@", ":hunter2@"))
    assert ("hunter2" in finished.out, "~/.pgpass" in finished.out) == (False, True)
    finished = kotree("doctor", *daemon[1:4], "--db", postgres.url("absent"))
    assert (finished.code, "does not exist" in finished.out) == (1, True)
    with psycopg.connect(url, autocommit=True) as session:
        monkeypatch.setattr(psycopg, "connect", lambda *_, **__: nullcontext(session))
        assert "pool_mode = session" in kotree("doctor", *daemon[1:4], "--db", url).out
