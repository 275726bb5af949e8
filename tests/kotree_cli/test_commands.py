import csv
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from generator.batches import Purpose
from generator.store.writer import StudyWriter
from specs import load_spec
from tests.support.command import kotree, kotree_json, started
from tests.support.servers import wait_until
from tests.support.studies import BOWL, BOWL_COMMAND

IMPORTS = (
    "@cases c.csv\n@parameter n integer [1 9]\n@parameter flag choice [-O2 =cmd]\n@metric "
    "e\n@goal e"
)


@pytest.fixture
def spec():
    Path("s.kotree").write_text(BOWL + BOWL_COMMAND)
    return "s.kotree"


@pytest.mark.parametrize("words", ["check s.kotree", "status", "status --check", "best"])
def test_a_quick_command_loads_no_kernel_and_no_model(spec, words):
    Path(spec).write_text(f"{Path(spec).read_text()}@predict 1e9 * (x + 6)")
    assert kotree("run", spec, "--jobs", 3).code == 0
    command = [sys.executable, "-X", "importtime", "-m", "kotree_cli", *words.split()]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert finished.stdout == kotree(*words.split()).out
    assert "generator.study" in finished.stderr
    heavy = ("numba", "scipy.special", "scipy.spatial", "scipy.optimize", "pandas", "alembic")
    heavy += ("sqlalchemy",) if words.startswith("check") else ("generator.engine",)
    assert [name for name in heavy if name in finished.stderr] == []


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kotree_cli", "run", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--workers" in finished.stdout
    assert "typer" in finished.stderr
    assert not any(name in finished.stderr for name in ("numba", "numpy", "sqlalchemy"))


def test_the_starter_spec_runs_and_is_never_overwritten():
    assert kotree("init").code == 0
    assert "The goal is to minimize" in kotree("check", "study.kotree").out
    assert kotree_json("run", "study.kotree", "--jobs", 4)["succeeded"] == 4
    assert kotree("init").code == 2


@pytest.mark.parametrize("name", ["sor", "replica_exchange"])
def test_the_examples_are_valid(name):
    kotree("init", "--example", name)
    assert kotree_json("check", f"{name}/{name}.kotree")["application"] == name


@pytest.mark.skipif(
    not (shutil.which("vina") and shutil.which("obabel")), reason="needs vina and obabel"
)
def test_the_vina_example_docks():
    kotree("init", "--example", "vina")
    subprocess.run(["sh", "vina/prepare.sh"], check=True, capture_output=True)
    with Path("vina/vina.kotree").open("a") as file:
        file.write("@constraint exhaustiveness*max_evals < 5000\n")
    assert kotree_json("run", "vina/vina.kotree", "--jobs", 5)["succeeded"] >= 3
    assert all(
        -15 < row["affinity"] < 0 for row in kotree_json("export") if row["state"] == "succeeded"
    )


def test_check_shows_what_it_would_read(spec):
    Path("sample").write_text("hello\nerror = 0.25\n")
    assert kotree_json("check", spec, "--output", "sample")["output"] == {"error": 0.25}


def test_run_then_read(spec, db):
    finished = kotree("run", spec, "--jobs", 150, "--workers", 2, "--db", db)
    assert (finished.code, "Best settings" in finished.out, "150/150" in finished.err) == (
        0,
        True,
        True,
    )
    best = kotree_json("best", "--db", db)
    assert best["params"] == pytest.approx({"x": 1, "y": -2}, abs=1)
    assert kotree_json("predict", "x=1", "y=-2", "--db", db)["mean"]["error"] < 3
    assert "standard deviation" in kotree("predict", "x=1.5", "y=-2", "--db", db).out
    assert "succeeded     150" in kotree("status", "--db", db).out
    assert kotree_json("run", spec, "--jobs", 160, "--db", db)["succeeded"] == 160


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(spec, how):
    with started("run", spec, "--jobs", 10**6, "--workers", 2) as process:
        wait_until(
            lambda: '"succeeded": 0' not in (kotree("status", "--json").out or '"succeeded": 0')
        )
        process.send_signal(how)
        process.wait(60)
    assert ("interrupted" in Path("log").read_text()) == (how == signal.SIGINT)
    total = kotree_json("status")["jobs"] + 5
    assert kotree_json("run", spec, "--jobs", total)["succeeded"] == total
    # One job may be a twin, which measures the noise.
    searched = [(r["x"], r["y"]) for r in kotree_json("export") if r["purpose"] == "search"]
    assert len(set(searched)) >= len(searched) - 1 > 0


def test_interrupted_jobs_that_an_edit_rules_out_are_not_run_again(spec):
    with StudyWriter.claim("kotree.db", load_spec(spec)) as store:
        store.record_jobs(store.load().ask(8), "local", Purpose.SEARCH, 0)
        store.mark_submitted(range(4))
    Path(spec).write_text(BOWL.replace("[-5 5]", "[0 5]", 1) + BOWL_COMMAND)
    assert kotree_json("run", spec, "--jobs", 8)["abandoned"]
    assert all((row["x"] < 0) == (row["state"] == "abandoned") for row in kotree_json("export"))


def test_a_run_in_which_nothing_is_readable_says_why():
    Path("s").write_text(BOWL + "@command echo hello")
    finished = kotree("run", "s", "--jobs", 3)
    assert (finished.code, "set aside     3" in finished.out, "found no <out>" in finished.out) == (
        1,
        True,
        True,
    )


def test_import_export_and_import_again():
    Path("s").write_text(IMPORTS)
    Path("c.csv").write_text("name\n@home\nb\n")
    Path("old.csv").write_text(
        "Old runs\n\nName;N;flag;e\n@home;1;-O2;1,5\nb;20;=cmd;-2\nb;3;-O2;\n"
    )
    assert kotree_json("import", "old.csv", "--spec", "s") == {
        "succeeded": 2,
        "failed": 1,
        "skipped": 0,
    }
    assert "already has" in kotree("import", "old.csv").err
    assert kotree("export", "all.csv").code == 0
    rows = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert [(r["name"], r["flag"], r["e"]) for r in rows] == [
        ("'@home", "'-O2", "1.5"),
        ("b", "'=cmd", "-2.0"),
        ("b", "'-O2", ""),
    ]
    assert kotree("import", "all.csv", "--spec", "s", "--db", "other.db").code == 0
    assert kotree_json("best", "--db", "other.db") == kotree_json("best")


def test_what_a_study_has_is_not_imported_again(spec):
    def imported(*rows):
        Path("t.csv").write_text("\n".join(["x,y,error,cpu_time", *rows]))
        return kotree_json("import", "t.csv")["succeeded"]

    kotree("run", spec, "--jobs", 3)
    assert imported("1,1,9", "2,2,17") == 2
    assert imported("2,2,17", "3,3,29", "1,1,9", "1,1,9") == 2
    assert imported("2,2,17", "4,4,45") == 2
    assert imported("1,1,9,0.5", "2,2,17,0.5") == 2
    kotree("export", "all.csv")
    assert "already has" in kotree("import", "all.csv").err


def test_an_exported_success_may_be_older_than_a_metric():
    Path("s").write_text(BOWL + "@metric size")
    rows = ["state,x,y,error,size", "succeeded,1,1,1,", "succeeded,2,2,,", "succeeded,3,3,3,7"]
    Path("t.csv").write_text("\n".join(rows))
    assert kotree_json("import", "t.csv", "--spec", "s")["failed"] == 1
    assert kotree_json("predict", "x=1", "y=1")["mean"] == {"error": 1, "size": 7}
    assert kotree_json("predict", "x=2", "y=2")["mean"] == {"error": 2, "size": 7}


@pytest.mark.parametrize("key", ["job", "case"])
def test_cases_survive_an_export_that_has_their_columns_name(key):
    Path("s").write_text(IMPORTS)
    Path("c.csv").write_text(f"{key}\n1\n0\n")
    Path("t.csv").write_text(f"{key},n,flag,e\n1,1,-O2,5\n0,2,-O2,6\n")
    kotree("import", "t.csv", "--spec", "s")
    kotree("export", "all.csv")
    kotree("import", "all.csv", "--spec", "s", "--db", "other.db")
    assert [row[f"case_{key}"] for row in kotree_json("export", "--db", "other.db")] == ["1", "0"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,1.5,-O2,1", "line 3, column n: n must be a whole number"),
        ("b,1,-O3,1", "line 3, column flag: flag has no choice '-O3'"),
        ("bb,1,-O2,1", "line 3, column name: there is no case 'bb'"),
        ("b,1,-O2,high", "line 3, column e: 'high' is not a number"),
    ],
)
def test_one_bad_row_imports_nothing(row, message):
    Path("s").write_text(IMPORTS)
    Path("c.csv").write_text("name\na\nb\n")
    Path("t.csv").write_text(f"name,n,flag,e\na,1,-O2,1\n{row}\n")
    finished = kotree("import", "t.csv", "--spec", "s")
    assert (finished.code, message in finished.err, Path("kotree.db").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check missing", "cannot read missing"),
        ("check broken", "broken, line 1, column 1"),
        ("check s.kotree --output broken", "would be set aside"),
        ("run no_program", "'no-such-program'"),
        ("run s.kotree --policy ko", "did you mean"),
        ("run s.kotree --each-case", "needs a spec with @cases"),
        ("run s.kotree --db no/folder.db", "folder does not exist"),
        ("run s.kotree --study a\udcff", "must be plain text"),
        ("best --db sqlite+pysqlite:///none.db", "there is no database"),
        ("best --db postgresql:///k?port=x&sslpassword=hunter2", "/k?port=x: "),
        ("best", "there is no database"),
        ("daemon s.kotree --project .", "no config.xml"),
        ("init --example vena", "did you mean 'vina'"),
    ],
)
def test_bad_input_exits_2_with_one_message(spec, arguments, message):
    Path("broken").write_text("@gaol x")
    Path("no_program").write_text(BOWL + "@command no-such-program")
    finished = kotree(*arguments.split())
    assert (finished.code, finished.out, finished.err.startswith("kotree: ")) == (2, "", True)
    assert message in finished.err


def test_a_run_stops_at_its_goal_and_stays_stopped(spec, caplog):
    first = kotree_json("run", spec, "--until-goal", 0.01)
    assert first["best"]["goal"] <= 0.01
    assert first["open"] == 0
    assert "the goal has reached 0.01" in caplog.text
    assert kotree_json("run", spec, "--until-goal", 0.01)["jobs"] == first["jobs"]


def test_a_date_in_the_past_runs_nothing_more(spec):
    kotree("run", spec, "--jobs", 3)
    assert kotree_json("run", spec, "--until", "2020-01-31 18:00")["jobs"] == 3


@pytest.mark.parametrize(("flag", "value"), [("--until", "Friday"), ("--until-goal", "nan")])
def test_a_bad_way_to_stop_is_named(spec, flag, value):
    finished = kotree("run", spec, flag, value)
    assert finished.code == 2
    assert flag in finished.err


def test_status_says_when_the_best_values_press_against_an_edge():
    Path("s.kotree").write_text("@parameter x real [0 4]\n@metric m\n@goal maximize m")
    Path("t.csv").write_text("x,m\n" + "".join(f"{n / 200},{n}\n" for n in range(801)))
    kotree("import", "t.csv", "--spec", "s.kotree")
    assert kotree_json("status")["pressed_bounds"] == {"x": 4}
    assert "x press against the edge of its range, at 4. Widen" in kotree("status").out


def test_check_explains_cover_and_expand():
    Path("s.kotree").write_text("@parameter x real [0 4] expand [0 9]\n@metric m\n@goal cover m")
    explained = kotree("check", "s.kotree").out
    assert "may expand, within 0 to 9" in explained
    assert "The goal is to map m" in explained
