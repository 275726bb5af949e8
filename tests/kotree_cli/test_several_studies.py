"""One daemon with several specs."""

from collections import Counter
from pathlib import Path

import pytest

from generator.store.reader import study_names
from tests.support.command import kotree, kotree_json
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
