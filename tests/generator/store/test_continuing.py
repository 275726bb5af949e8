"""A study from release 4eedaaa goes on with cases whose decimal mark is now in doubt."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.command import kotree, kotree_json

CASES = "name;mass;charge\nwater;18.015;0.5\nurea;60.056;1.25\n"
SPEC = """@cases c.csv
@parameter x real [0 1]
@let twice = 2 * mass
@metric m
@command echo m={twice}
@goal m + x
"""


@pytest.mark.parametrize("separator", ";,")
def test_the_study_goes_on(separator):
    Path("s").write_text(SPEC)
    Path("c.csv").write_text(CASES.replace(";", ","))
    assert kotree("run", "s", "--jobs", 2, "--workers", 1).code == 0
    # That release stored the file's text.
    with closing(sqlite3.connect("kotree.db")) as database, database:
        database.execute("update studies set cases = ?", [CASES])
    Path("c.csv").write_text(CASES.replace(";", separator))
    assert kotree("run", "s", "--jobs", 6, "--workers", 1).code == 0
    results = {(row["name"], row["m"]) for row in kotree_json("export")[2:]}
    assert results == {("water", 36.03), ("urea", 120.112)}
    Path("c.csv").write_text(CASES)
    assert "could mark decimals" in kotree("run", "s", "--study", "new").err
    Path("c.csv").write_text(CASES + "salt;58.443;0\n")
    assert "could mark decimals" in kotree("run", "s").err
