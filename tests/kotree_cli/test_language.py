"""Conditional parameters, derived metrics and their edits, through the commands."""

from pathlib import Path

import pytest

from tests.support.command import kotree, kotree_json

SPEC = """
@parameter kind choice [plain deep]
@parameter depth integer [2 4] step 2 if kind == deep
@parameter fast flag "fast"
@command sh count.sh --depth {depth} {fast}
@metric words
@metric share = words/4
@goal maximize mean(share**2)
"""


@pytest.fixture
def study():
    Path("count.sh").write_text('echo "words=$#"\n')
    Path("s.kotree").write_text(SPEC)
    assert kotree("run", "s.kotree", "--jobs", 6).code == 0


def edit(old, new):
    Path("s.kotree").write_text(Path("s.kotree").read_text().replace(old, new))
    return kotree("run", "s.kotree", "--jobs", 6)


def exported(*columns, flags=()):
    return sorted(([row[c] for c in columns] for row in kotree_json("export", *flags)), key=str)


def test_an_export_shows_what_each_job_had_and_can_be_imported(study):
    columns = ("kind", "depth", "fast", "words", "share")
    expected = [["deep", d, f, 2 + f, (2 + f) / 4] for d in (2, 4) for f in (0, 1)]
    expected += [["plain", None, f, f, f / 4] for f in (0, 1)]
    assert exported(*columns) == expected
    kotree("export", "all.csv")
    assert kotree("import", "all.csv", "--spec", "s.kotree", "--db", "new.db").code == 0
    assert exported(*columns, flags=("--db", "new.db")) == expected


def test_best_and_the_report_say_what_is_inactive(study):
    finished = edit("maximize", "minimize")
    assert [
        " ".join(line.split()) for line in finished.out.splitlines() if line[2:5] in ("dep", "fas")
    ] == ["depth (inactive)", "fast off"]
    assert kotree("report", "--out", "r.html").code == 0
    page = Path("r.html").read_text()
    assert ("(inactive)" in page, "if kind == deep" in page) == (True, True)


def test_an_edited_formula_judges_stored_results_again(study):
    edit("words/4", "1/words")
    assert exported("words", "state", "share")[0] == [0, "failed", None]
    assert kotree_json("best")["observed_goal"] == 1
    edit("1/words", "words + 1")
    assert exported("words", "state", "share")[0] == [0, "succeeded", 1]
    assert kotree_json("best")["observed_goal"] == 16


def test_a_value_that_a_job_was_given_outlives_a_narrower_if(study):
    assert edit("if kind == deep", "if kind == deep and fast").code == 0
    assert ["deep", 2, 0] in exported("kind", "depth", "fast")


def test_a_report_draws_a_real_parameter_with_a_step():
    Path("s.kotree").write_text(
        "@parameter x real [0 1] step 0.25\n@parameter y real [0.1 1] step 0.3 log\n"
        "@command echo m={x}\n@metric m\n@goal m"
    )
    kotree("run", "s.kotree", "--jobs", 20)
    assert kotree("report", "--out", "r.html").code == 0


def test_a_failure_quotes_the_error_and_not_the_advice_after_it():
    Path("s.kotree").write_text("@parameter x real [0 1]\n@command sort --levl={x}\n@goal elapsed")
    kotree("run", "s.kotree", "--jobs", 1)
    assert "unrecognized option" in kotree_json("export")[0]["reason"]


def test_a_new_branch_needs_no_former_value_but_a_wider_one_is_refused(study):
    new = "[plain deep wide]\n@parameter width real [0 1] if kind == wide"
    assert edit("[plain deep]", new).code == 0
    assert exported("width") == [[None]] * 6
    refused = edit("kind == deep", "kind != wide")
    assert (refused.code, "a value for depth only if kind == deep" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("lines", "code", "message"),
    [
        ("@constraint x > 0.7 and x < 0.2", 2, "no parameters can keep @constraint x > 0.7 and"),
        ("@constraint x*(1 - x) > 0.3", 0, "warning: found no parameters that keep"),
        ("@cases c.csv\n@constraint x > least", 0, "warning: no parameters for case 3 can"),
        ("@command p ${x}", 0, "write ${{x}}"),
    ],
)
def test_check_refuses_what_is_impossible_and_warns_of_what_is_doubtful(lines, code, message):
    Path("c.csv").write_text("name,least\na,0\nb,0.5\nc,7\n")
    Path("s.kotree").write_text(f"@parameter x real [0 1]\n@metric m\n@goal m\n{lines}")
    finished = kotree("check", "s.kotree")
    assert (finished.code, finished.err.count(message)) == (code, 1)
