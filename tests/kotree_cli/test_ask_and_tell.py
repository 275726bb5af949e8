"""`kotree ask` and `kotree tell`."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from generator.store.writer import StudyWriter
from specs import load_spec
from tests.support.command import kotree, kotree_json
from tests.support.reports import report

SPEC = """@parameter x real [-5 5]
@parameter mode choice [-fast slow] default slow
@command solve {x} {mode}
@metric error
@goal error
"""


@pytest.fixture(autouse=True)
def _spec(_in_scratch_directory):
    Path("s.kotree").write_text(SPEC)


def ask(*arguments):
    finished = kotree("ask", "s.kotree", *arguments)
    assert finished.code == 0, finished.err
    return list(csv.DictReader(io.StringIO(finished.out)))


def save(rows):
    with open("told.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, {name: None for row in rows for name in row})
        writer.writeheader()
        writer.writerows(rows)
    return "told.csv"


def counts(rows):
    return {kind: count for kind, count in kotree_json("tell", save(rows)).items() if count}


def test_rounds_of_asking_and_telling_find_the_optimum():
    for _ in range(8):
        rows = ask(6)
        for row in rows:
            row["error"] = (float(row["x"]) - 1) ** 2 + (row["mode"] == "slow")
        assert counts(rows) == {"succeeded": 6}
    assert kotree_json("best")["params"] == {"x": pytest.approx(1, abs=1e-3), "mode": "-fast"}
    assert kotree_json("export")[0]["purpose"] == "default"


def test_a_sheet_is_told_again_and_again_as_it_fills(caplog):
    rows = ask(6)
    assert [*rows[0]] == ["job", "x", "mode", "seed", "command", "error"]
    assert rows[0]["command"] == "solve 0.0 slow"
    assert counts(rows) == {"waiting": 6}
    rows[0]["error"], rows[1]["error"], rows[2]["error"] = 5, "NaN", "NA"
    rows[3]["state"], rows[4]["state"] = "Failed", "lost"
    assert counts(rows) == {"succeeded": 1, "failed": 2, "abandoned": 1, "waiting": 2}
    assert [row["job"] for row in ask("--open")] == ["2", "5"]
    rows[0]["error"], rows[1]["error"] = 6, 7
    assert counts(rows) == {"succeeded": 1, "known": 3, "waiting": 2}
    assert "line 2: another result was told before" in caplog.text
    assert [row["error"] for row in kotree_json("export")[:2]] == [5, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("job,error\n0,1\n9,2\n", "line 3, column job: '9' is no job that kotree ask gave out"),
        ("job,error\n0,1\n0.5,2\n", "is not a job's number"),
        ("job,error\n0,1\n0,2\n", "line 2 has another result for this job"),
        ("job,x,error\n0,0.5,1\n", "line 2, column x: the job had 0.0"),
        ("job,mode,error\n0,-fast,1\n", "the job had slow"),
        ("job,eror\n0,1\n", "no column 'error'; did you mean 'eror'"),
        ("x,error\n0,1\n", "other results go to kotree import"),
        ("job,error\n0,1\n1,crashed\n", "line 3, column error"),
        ("job,error,state\n0,1,good\n", "is not a state"),
    ],
)
def test_a_wrong_table_is_refused_whole(text, message):
    ask(2)
    Path("told.csv").write_text(text)
    finished = kotree("tell", "told.csv")
    assert (finished.code, message in finished.err) == (2, True), finished.err
    assert kotree_json("status")["open"] == 2


def test_a_study_that_waits_for_results_has_not_stopped():
    ask(2)
    assert "stopped" not in kotree("status").out.lower()
    assert "It has 2 jobs out, whose results go to: kotree tell" in report().text


def test_a_spreadsheet_may_round_the_setting_and_use_commas():
    row = kotree_json("ask", "s.kotree", 9)[-1]
    Path("told.csv").write_text(f"Job;X;Error\n8;{row['x']:.2f};2,5\n".replace(".", ","))
    assert kotree_json("tell", "told.csv")["succeeded"] == 1
    assert kotree_json("export")[8]["error"] == 2.5


def test_a_time_in_the_goal_must_be_told():
    Path("s.kotree").write_text(SPEC.replace("@goal error", "@goal error + elapsed"))
    (row,) = ask()
    assert "column elapsed: it has no value" in kotree("tell", save([row | {"error": 1}])).err
    assert counts([row | {"error": 1, "elapsed": 2}]) == {"succeeded": 1}
    assert kotree_json("best")["goal"] == 3


def test_lines_passed_over_on_standard_input_are_reported(caplog):
    (row,) = ask(1)
    Path("results.csv").write_text(f"job,error\n{row['job']},1\n# 1,2\n")
    with open("results.csv") as results, open(os.dup(0)) as before:
        os.dup2(results.fileno(), 0)
        try:
            assert kotree_json("tell", "-")["succeeded"] == 1
        finally:
            os.dup2(before.fileno(), 0)
    assert "stdin: passed over line 3 (a comment)" in caplog.text


def test_callers_at_the_same_time_take_turns(db, monkeypatch):
    monkeypatch.setenv("KOTREE_DB", db)
    command = f'"{sys.executable}" -m kotree_cli'
    one = f"{command} ask s.kotree 2 | tee -a asked | sed '2,$s/$/1/' | {command} tell -"
    callers = [subprocess.Popen(one, shell=True) for _ in range(2)]
    assert [caller.wait() for caller in callers] == [0, 0]
    assert sorted(line[0] for line in Path("asked").read_text().splitlines()) == [*"0123jj"]
    assert [row["state"] for row in kotree_json("export")] == ["succeeded"] * 4


def test_a_study_that_is_running_paused_or_closed_gives_no_jobs():
    rows = ask(1)
    with StudyWriter.claim("kotree.db", load_spec("s.kotree"), "s"):
        assert "already running" in kotree("ask", "s.kotree").err
    for order, message in {"pause": "is paused", "close": "is closed"}.items():
        kotree(order)
        assert message in kotree("ask", "s.kotree").err
    assert counts([rows[0] | {"error": 1}]) == {"succeeded": 1}
