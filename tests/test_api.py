"""The public API is frozen, and is what docs/api.md shows."""

import re
from importlib import import_module
from inspect import ismodule
from pathlib import Path

import pytest

from generator import Study
from kotree import KOTree

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
EXPORTS = {
    "assessment": [
        "assess",
        "read_logs",
        "Assessment",
        "Records",
        "Requests",
        "Distributed",
        "TimeOuts",
        "Queue",
    ],
    "assessment.forecast": ["load_model", "Card", "JobModel", "SeriesModel", "Outlook"],
    "boinc_bridge": [],
    "emulator": ["rehearse", "Totals"],
    "generator": [
        "Study",
        "Jobs",
        "Prediction",
        "Best",
        "NoBestError",
        "parse_job_file",
        "JobFile",
        "run_loop",
        "Fleet",
        "FleetError",
        "Outcomes",
        "State",
        "Conditions",
    ],
    "kotree": ["KOTree", "Summary"],
    "specs": [
        "parse_spec",
        "load_spec",
        "Spec",
        "read_table",
        "Table",
        "KotreeError",
        "InputError",
        "SpecError",
    ],
}


def table_under(heading):
    """The first two cells of each row."""
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.MULTILINE)


def names_in(cell):
    return set(re.findall(r"`([\w.]+)[`(]", cell))


@pytest.mark.parametrize("name", EXPORTS)
def test_a_package_exports_what_the_page_lists(name):
    package = import_module(name)
    listed = names_in(dict(table_under("Python API")).get(f"`{name}`", ""))
    visible = {key for key, value in vars(package).items() if key[0] != "_" and not ismodule(value)}
    assert set(package.__all__) == visible == listed == set(EXPORTS[name])


@pytest.mark.parametrize(("kind", "heading"), [(Study, "Study"), (KOTree, "The tree")])
def test_a_class_has_the_members_that_the_page_lists(kind, heading):
    listed = {name for members, _ in table_under(heading) for name in names_in(members)}
    assert {name for name in dir(kind) if not name.startswith("_")} == listed
