"""Studies from release 4eedaaa, whose reader missed rows of their cases, keep their case numbers.

That release made missed_cases.db.gz, with `kotree run --jobs 6` for each study that it holds.
"""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.command import kotree, kotree_json


def jobs(study):
    rows = kotree_json("export", "--study", study)
    return [(row["case"], row["name"], row["flag"]) for row in rows]


def unpack(study):
    Path("kotree.db").write_bytes(
        gzip.decompress(Path(__file__).with_name("missed_cases.db.gz").read_bytes())
    )
    with closing(sqlite3.connect("kotree.db")) as database:
        query = "select spec, cases from studies where name = ?"
        spec, cases = database.execute(query, [study]).fetchone()
    Path("s").write_text(spec)
    Path(f"{study}.csv").write_text(cases)


@pytest.mark.parametrize(
    ("study", "known", "missed"),
    [
        ("start", "a,x b,y c,z", "-,-"),
        ("middle", "a,x b,y c,z", "#,w"),
        ("end", "a,x b,y c,z", "d, e,"),
        ("total", "1,min 2,max", "3,sum"),
        ("plain", "a,x b,y c,z", ""),
    ],
)
def test_a_study_goes_on_with_the_same_numbers(study, known, missed, monkeypatch):
    unpack(study)
    monkeypatch.setenv("RAN", str(Path("ran").absolute()))
    rows = f"{known} {missed}".split()
    cases = [(number, *row.split(",")) for number, row in enumerate(rows, start=1)]
    before = jobs(study)
    assert sorted(set(before)) == cases[: len(known.split())]
    for total in (9, 16):
        assert kotree("run", "s", "--jobs", total, "--workers", 1).code == 0
    after = jobs(study)
    assert (after[:6], sorted(set(after))) == (before, cases)
    given = Path("ran").read_text().split()
    assert sorted(given) == sorted(f"{name},={flag}" for _, name, flag in after[6:])
    assert bool(kotree_json("status", "--study", study)["spec_changes"]) == bool(missed)


def test_an_import_uses_the_studys_numbers():
    unpack("start")
    Path("t").write_text("name,x,m\nb,0.5,1\n-,0.5,2\n")
    assert kotree("import", "t", "--spec", "s").code == 0
    assert jobs("start")[6:] == [(2, "b", "y"), (4, "-", "-")]


def test_try_uses_the_studys_numbers(monkeypatch):
    unpack("start")
    monkeypatch.setenv("RAN", str(Path("ran").absolute()))
    assert kotree("try", "s", "x=0.5", "--case", "b").code == 0
    assert (jobs("start")[6:], Path("ran").read_text()) == ([(2, "b", "y")], "b,=y\n")
