"""`kotree try`, `kotree forget`, and what `run` and `best` say of defaults and mistakes."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from generator.store.database import Database
from generator.store.reader import StudyReader
from tests.support.command import kotree, kotree_json, started
from tests.support.fleets import run_on_hosts
from tests.support.servers import wait_until

SPEC = """@application demo
@parameter n integer [1 40] default 10
@parameter mode choice [plain fancy] default plain
@metric cost
@goal cost
@command sh program.sh {n} {mode} 25
"""
PROGRAM = 'echo "cost = $(( ($1 - $3) * ($1 - $3) + ${4:-0} ))"\n'
CASES = SPEC.replace(" 25\n", " 25 {size}\n@cases cases.csv\n")


def write(spec=SPEC, program=PROGRAM):
    Path("s.kotree").write_text(spec)
    Path("program.sh").write_text(program)
    Path("cases.csv").write_text("name,size\nsmall,0\nmedium,100\nlarge,5000\n")


def tried(*arguments):
    return kotree_json("try", "s.kotree", *arguments)["jobs"]


def test_try_runs_just_those_jobs_and_they_are_not_counted_in_jobs():
    write()
    finished = kotree("try", "s.kotree", "n=20", "--repeat", 3)
    assert "At n = 20, mode = plain:" in finished.out
    assert "cost: 25, in 3 jobs." in finished.out
    assert kotree("run", "s.kotree", "--jobs", 4).code == 0
    rows = kotree_json("export")
    assert [row["purpose"] for row in rows] == ["try"] * 3 + ["default"] + ["search"] * 3
    assert len({row["seed"] for row in rows}) == 7
    best = kotree_json("best")["params"]
    assert [(job["n"], job["mode"]) for job in tried("--best", "mode=fancy")] == [
        (best["n"], "fancy")
    ]


def test_try_reads_settings_from_a_table():
    write()
    Path("list.csv").write_text("mode;n\nfancy;24\nplain;27\n")
    assert [job["cost"] for job in tried("--settings", "list.csv")] == [1, 4]
    write(CASES)
    Path("list.csv").write_text("params_n,name\n24,large\n,small\n")
    jobs = tried("--settings", "list.csv", "--study", "cases", "mode=fancy")
    assert [(job["mode"], job["cost"]) for job in jobs] == [("fancy", 5001), ("fancy", 225)]


def test_try_runs_every_case_unless_some_are_named():
    write(CASES)
    assert sorted(job["cost"] for job in tried("n=25")) == [0, 100, 5000]
    assert [job["name"] for job in tried("--case", "large", "--case", 1)] == ["large", "small"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["n=41"], "n = 41 is outside its range, [1 40]"),
        (["n=2.5"], "n must be a whole number"),
        (["mode=fancy"], "give a value for n too"),
        (["n=2", "mode=fanci"], "did you mean 'fancy'"),
        (["n=2", "n=3"], "n is given two values"),
        (["n", "2"], "write each value as NAME=VALUE"),
        (["n=39"], "does not keep @constraint n < 30"),
        (["n=2", "--case", "larg"], "there is no case 'larg'"),
        (["n=2", "--repeat", 10**9], "the limit is 1,000,000"),
        (["--best"], "there is no database"),
    ],
)
def test_a_refused_try_leaves_no_database(arguments, message):
    write(CASES.replace(" default 10", "") + "@constraint n < 30\n")
    finished = kotree("try", "s.kotree", *arguments)
    assert finished.code == 2
    assert message in finished.err
    assert not Path("kotree.db").exists()


def test_a_killed_try_is_finished_by_the_same_command_and_a_running_one_takes_more():
    gate = Path("gate").absolute()
    write(program=f'touch "{gate}.seen"; until [ -e "{gate}" ]; do sleep 0.02; done\n{PROGRAM}')
    with started("try", "s.kotree", "n=3", "--repeat", 2):
        wait_until(Path("gate.seen").exists)
    Path("gate.seen").unlink()
    with started("try", "s.kotree", "n=3", "--repeat", 2) as process:
        wait_until(Path("gate.seen").exists)
        assert kotree_json("try", "s.kotree", "n=4") == {"queued": 1, "jobs": []}
        Path("edited.kotree").write_text(SPEC.replace("40", "50"))
        assert "running with another spec" in kotree("try", "edited.kotree", "n=50").err
        gate.touch()
        assert process.wait(60) == 0
    rows = kotree_json("export")
    assert [(row["n"], row["cost"]) for row in rows] == [(3, 484), (3, 484), (4, 441)]


def test_the_daemon_sends_the_default_first_and_a_request_at_a_higher_priority(project, daemon):
    Path("s.kotree").write_text(Path("s.kotree").read_text().replace("5]", "5] default 2"))
    assert kotree(*daemon, "--once").code == 0
    with closing(Database("kotree.db", create=False)) as running:
        assert running.lock("sweep")
        assert "Added 1 job" in kotree("try", "s.kotree", "x=1", "y=-2").out
    assert kotree(*daemon, "--once").code == 0
    first, *_, last = project.units()
    assert [project.arguments(unit)[-2:] for unit in (first, last)] == [
        ["2.0", "2.0"],
        ["1.0", "-2.0"],
    ]
    assert last["priority"] > first["priority"]
    run_on_hosts(project)
    assert kotree(*daemon, "--once", "--no-confirm").code == 0
    baseline = kotree_json("best")["baseline"]
    assert (baseline["default"]["goal"], baseline["best"]["goal"]) == (17, 0)


def test_best_is_compared_with_the_default_as_measured():
    write()
    tried("n=5")
    assert "The default settings have no result yet" in kotree("best").out
    tried()
    assert "The search has not beaten them" in kotree("best").out
    assert "these settings    9, in 1 job" in kotree("try", "s.kotree", "n=22").out
    baseline = kotree_json("best")["baseline"]
    assert (baseline["default"]["goal"], baseline["best"]["goal"]) == (225, 9)
    assert baseline["is_beaten"] is True
    write(SPEC.replace(" default plain", ""))
    assert kotree_json("run", "s.kotree", "--jobs", 0)["best"]["baseline"] is None


def test_the_comparison_uses_only_the_cases_that_both_have_run_on():
    write(CASES)
    tried()
    tried("n=25", "--case", "medium", "--repeat", 2)
    tried("n=25", "--case", "small")
    baseline = kotree_json("best")["baseline"]
    assert (baseline["shared_cases"], baseline["default"]["goal"], baseline["best"]["goal"]) == (
        2,
        275,
        50,
    )


def test_a_default_that_fails_is_said_to():
    write(program=f'[ "$1" = 10 ] && exit 3\n{PROGRAM}')
    assert "default settings  failed in 1 job" in kotree("run", "s.kotree", "--jobs", 3).out


def test_the_comparison_counts_penalties_and_needs_no_default_for_an_inactive_parameter():
    spec = CASES.replace("@goal cost", "@goal mean(2 * cost)")
    spec += "@parameter depth integer [1 3] if mode == fancy\n@penalty cost = 6000\n"
    write(spec, f'[ "$1 $4" = "25 5000" ] && exit 3\n{PROGRAM}')
    tried()
    lines = kotree("try", "s.kotree", "n=25").out.splitlines()
    assert lines[0] == "At n = 25, mode = plain:"
    assert lines[-2:] == [
        "  default settings  3850, in 3 jobs",
        "  these settings    4066.67, in 3 jobs, of which 1 failed (counted with @penalty)",
    ]


def test_a_broken_set_up_stops_early_and_is_forgotten():
    write(program='echo "unknown option $1" >&2; exit 2')
    finished = kotree("run", "s.kotree", "--jobs", 1000, "--workers", 1, "--policy", "rnd")
    assert finished.code == 1
    assert "unknown option" in finished.err.partition("gave up")[2]
    assert "kotree forget --failed" in finished.err
    failed = kotree_json("status")["failed"]
    assert 48 <= failed < 60
    write()
    assert f"Forgot {failed} jobs" in kotree("forget", "--failed").out
    assert kotree("status", "--check").code == 0
    status = kotree_json("run", "s.kotree", "--jobs", 10)
    assert (status["succeeded"], status["failed"], status["forgotten"]) == (10, 0, failed)
    assert kotree("report").code == 0


def test_results_from_before_an_edit_are_named_and_forgotten():
    write()
    tried("n=25")
    assert "add --spec" in kotree("forget", "--before-edit").err
    write(SPEC.replace(" 25\n", " 5 7\n"))
    tried("n=5")
    assert "rests on results from before an edit: @command" in kotree("best").out
    assert "Forgot 1 job" in kotree("forget", "--before-edit").out
    best = kotree_json("best")
    assert (best["observed_goal"], best["warnings"]) == (7, [])
    assert "no such job left" in kotree("forget", "--before-edit").out
    assert "Restored 1 job" in kotree("forget", "--before-edit", "--undo").out
    assert kotree_json("best")["observed_goal"] == 0
    write(SPEC.replace(" 25\n", " 6\n"))
    assert "Forgot 2 jobs" in kotree("forget", "--before-edit", "--spec", "s.kotree").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "say what to forget"),
        (["--failed", "--before-edit"], "say what to forget"),
        (["--version", "3"], "knows no versions"),
        (["--failed", "--undo"], "nothing was forgotten with --failed"),
    ],
)
def test_forget_refuses(arguments, message):
    write()
    tried()
    finished = kotree("forget", *arguments)
    assert finished.code == 2
    assert message in finished.err
    with StudyReader.open("kotree.db") as stored:
        assert stored.epoch == 0


def test_failures_from_before_a_mended_command_are_pointed_out():
    write(SPEC.replace("program.sh", "missing.sh"))
    assert "kotree forget --failed" in kotree("run", "s.kotree", "--jobs", 3).err
    write()
    assert "3 that failed still count" in kotree("run", "s.kotree", "--jobs", 6).out


def test_a_metric_that_never_varies_is_reported():
    write(program="echo cost = 400")
    for arguments in (["run", "s.kotree", "--jobs", 8], ["status"], ["best"]):
        assert "cost has been 400 at every setting" in kotree(*arguments).out


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_is_a_clear_error():
    write()
    tried()
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "kotree_cli", "export"]
        finished = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert finished.returncode == 1
    assert finished.stderr == "kotree: cannot write to standard output: No space left on device\n"
