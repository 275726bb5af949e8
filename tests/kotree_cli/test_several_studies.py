"""One daemon with several specs."""

import os
import time
from collections import Counter
from pathlib import Path

import pytest

from generator.store.reader import study_names
from generator.store.spec_files import SpecFiles
from tests.support.command import kotree, kotree_json
from tests.support.fleets import run_on_hosts
from tests.support.scheduler import log_requests, request
from tests.support.studies import BOWL

SPEC = BOWL + "@command sweep {x} {y}\n"


@pytest.fixture
def tick(project):
    """One tick's work for these specs."""
    for number, name in enumerate("abc"):
        Path(f"{name}.kotree").write_text(f"{SPEC}@quorum 1 # {number}\n")

    def run(specs, *more):
        files = [f"{name}.kotree" for name in specs]
        options = ["--project", project.directory, "--once", "--unsent", 3, "--policy", "rnd"]
        return kotree("daemon", *files, *options, *more)

    return run


def units_by_study(project):
    return sorted(Counter(unit["name"].split("_")[1] for unit in project.units()).values())


def edit(name, text):
    with Path(f"{name}.kotree").open("a") as file:
        file.write(text)


def test_specs_for_one_app_are_named_after_their_files_in_the_log_too(project, tick, caplog):
    assert tick("ab").code == 0
    assert (study_names("kotree.db"), units_by_study(project)) == (["a", "b"], [3, 3])
    assert {"a: 3 submitted, 3 out", "b: 3 submitted, 3 out"} <= set(caplog.messages)


def test_a_study_keeps_its_name_whichever_specs_come_and_go(project, tick):
    assert (tick("a").code, study_names("kotree.db")) == (0, ["sweep"])
    edit("a", "@constraint x > -9\n")
    for specs in ("ba", "b", "bc", "a"):
        assert tick(specs).code == 0
    assert (study_names("kotree.db"), units_by_study(project)) == (["b", "c", "sweep"], [3, 3, 3])
    changes = [kotree_json("status", "--study", name)["spec_changes"] for name in ("b", "sweep")]
    assert changes == [[], ["new: @constraint x > -9"]]


def test_a_study_from_no_known_file_is_found_by_its_text_or_asked_for(tick):
    assert tick("a", "--study", "sweep").code == 0
    assert "not clear whether b.kotree continues the study 'sweep'" in tick("bc").err
    edit("a", "\n@share 2\n")
    assert (tick("ba").code, study_names("kotree.db")) == (0, ["b", "sweep"])


@pytest.mark.parametrize(
    ("specs", "more", "words"),
    [
        ("ab", ["--study", "one"], "once for each spec"),
        ("ab", ["--study", "one", "--study", "one"], "would be one study"),
        ("aa", [], "is given 2 times"),
        ("a", ["--archive-size", "50"], "such as 50GB"),
        ("a", ["--keywords", "1,physics"], "not 'physics'"),
    ],
)
def test_a_command_that_is_unclear_is_refused(project, tick, specs, more, words):
    finished = tick(specs, *more)
    assert (finished.code, words in finished.err, project.units()) == (2, True, [])


def test_a_spec_that_breaks_stops_only_its_own_study_and_is_reported(project, tick):
    tick("ab")
    edit("a", "@goal\n")
    assert (tick("ab", "--unsent", 5).code, units_by_study(project)) == (2, [3, 5])
    check = kotree("status", "--check").out
    assert (check.startswith("a: "), "@goal" in check, "b: " in check) == (True, True, False)


def test_jobs_are_made_by_share_and_an_edit_of_it_is_no_revision(project, tick, caplog):
    edit("b", "@share 4\n")
    assert (tick("ab", "--unsent", 40).code, units_by_study(project)) == (0, [10, 40])
    edit("a", "\n@share 2\n@bundle 1\n")
    assert (tick("a", "--unsent", 10).code, "learned again" in caplog.text) == (0, False)


def test_a_share_is_read_again_but_not_from_a_half_saved_file():
    path = Path("a.kotree")

    def share_after(text, age):
        path.write_text(text)
        os.utime(path, (time.time() - age,) * 2)
        return files.share(path)

    path.write_text(SPEC + "@share 3")
    files = SpecFiles([path], "kotree.db", None)
    assert share_after(SPEC + "@share 2", age=0) == 3  # of "@share 25", perhaps
    assert share_after(SPEC + "@share 25", age=5) == 25
    assert [share_after(text, age=5) for text in ("", SPEC[:20], SPEC + "@share 0")] == [25] * 3
    path.unlink()
    assert (files.share(path), share_after(SPEC, age=5)) == (25, 1)


def test_a_closed_study_takes_in_what_hosts_have_and_makes_no_more(project, tick, caplog):
    tick("a")
    project.transition()
    project.send(project.units()[0])
    assert (kotree("pause").code, kotree("close").code, tick("ab").code) == (0, 0, 0)
    assert (len(project.units("error_mask = 16")), units_by_study(project)) == (2, [3, 3])
    project.transition()
    run_on_hosts(project)
    for _ in range(2):
        assert (tick("ab").code, units_by_study(project)) == (0, [3, 6])
    status = kotree_json("status", "--study", "sweep")
    assert (status["closed"], status["open"], status["abandoned"]) == (True, 0, 2)
    assert "sweep: the study 'sweep' is closed, so it makes no more jobs" in caplog.text
    assert "is closed for good" in kotree("resume", "--study", "sweep").err
    assert len(list((project.directory / "templates").glob("kotree_*_out"))) == 1


def test_a_check_reports_jobs_that_stay_unsent_until_one_leaves_or_it_is_closed(project, tick):
    tick("a")
    project.transition()
    project.sql("UPDATE workunit SET transition_time = UNIX_TIMESTAMP() + 3600")
    project.sql("UPDATE result SET create_time = UNIX_TIMESTAMP() - 1200")
    log_requests(project, *[request(sent=["theirs_1"])] * 3)
    tick("a")
    check = kotree("status", "--check")
    assert (check.code, "for 20 minutes" in check.out, "--allapps" in check.out) == (1, True, True)
    project.sql("UPDATE result SET server_state = 4, sent_time = UNIX_TIMESTAMP() LIMIT 1")
    assert (tick("a").code, kotree("status", "--check").code) == (0, 0)
    project.sql("UPDATE workunit SET transition_time = UNIX_TIMESTAMP() - 1200")
    assert (tick("a").code, "transitioner" in kotree("status", "--check").out) == (0, True)
    assert (kotree("close").code, kotree("status", "--check").code) == (0, 0)


def test_run_adds_no_job_to_a_closed_study(caplog):
    Path("r.kotree").write_text(BOWL + "@command echo error={x}\n")
    assert (kotree("run", "r.kotree", "--jobs", 2).code, kotree("close").code) == (0, 0)
    assert "It is closed" in kotree("run", "r.kotree", "--jobs", 9).out
    assert (kotree_json("status")["jobs"], "raise --jobs" in caplog.text) == (2, False)
