import shlex
from pathlib import Path
from xml.etree import ElementTree

import typer

from kotree_cli.app import app
from tests.support.command import kotree, kotree_json

COMMANDS = typer.main.get_command(app).commands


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
    entry = ElementTree.fromstring(kotree_json("doctor", *words)["daemon"])
    assert parsed(shlex.split(entry.findtext("cmd"))[4:]) == parsed(words)


def test_it_refuses_a_value_that_the_daemon_would(project, daemon):
    for option, value in (("--until", "soon"), ("--unsent", 0), ("--interval", "inf")):
        finished = kotree("doctor", *daemon[1:4], option, value)
        assert (finished.code, option in finished.err) == (2, True)
