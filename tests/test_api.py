"""The public API is frozen, is what docs/api.md lists, and is described by its docstrings."""

import doctest
import os
import re
from dataclasses import fields
from importlib import import_module
from inspect import cleandoc, isclass, ismodule, isroutine, signature
from pathlib import Path

import pytest

from generator import Study
from kotree import KOTree

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
REFERENCE = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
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
    "kotree_notebook": ["optimize", "open_study", "StoredStudy"],
    "kotree_optuna": ["KotreeSampler"],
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
PUBLIC = {
    f"{package}.{name}": getattr(import_module(package), name)
    for package, names in EXPORTS.items()
    for name in names
}
# Each name in the reference, with the options under it.
ENTRIES = dict(re.findall(r"^::: (\S+)\n((?: .*\n)*)", REFERENCE, re.MULTILINE))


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


def stable_members(kind):
    cell = dict(table_under("Stable members")).get(f"`{kind.__name__}`", "")
    return {field.name for field in fields(kind)} if cell == "Every field" else names_in(cell)


@pytest.mark.parametrize("kind", [Study, KOTree])
def test_a_class_has_the_members_that_the_page_lists(kind):
    assert {name for name in dir(kind) if not name.startswith("_")} == stable_members(kind)


def section(thing, title):
    """The indented lines under a title such as `Args:`, in a docstring that is not inherited."""
    found = re.search(rf"^{title}:\n((?: .*\n|\n)*)", cleandoc(thing.__doc__ or "") + "\n", re.M)
    return found[1] if found else ""


def described(thing, title):
    return re.findall(r"^    \**([\w.]+)(?: \(.*?\))?: \S", section(thing, title), re.MULTILINE)


def parameters(function):
    return [name for name in signature(function).parameters if name != "self"]


def members_in_reference(path):
    listed = re.search(r"members: \[(.*)\]", ENTRIES[path])
    return listed[1].split(", ") if listed else []


def test_the_reference_has_every_public_name_and_no_other():
    assert ENTRIES.keys() == PUBLIC.keys()


@pytest.mark.parametrize("path", [path for path in PUBLIC if isclass(PUBLIC[path])])
def test_the_reference_shows_the_stable_members_and_no_others(path):
    kind = PUBLIC[path]
    shown = {*members_in_reference(path), *described(kind, "Attributes")}
    assert shown <= stable_members(kind) <= shown.union(described(kind, "Args"))


@pytest.mark.parametrize("path", PUBLIC)
def test_a_public_name_has_a_docstring_with_its_parameters_and_an_example(path):
    thing = PUBLIC[path]
    is_called = not isclass(thing) or "merge_init_into_class: true" in ENTRIES[path]
    assert described(thing, "Args") == (parameters(thing) if is_called else [])
    examples = doctest.DocTestParser().get_examples(section(thing, "Examples"))
    assert any(example.want for example in examples), "no example shows its output"


@pytest.mark.parametrize(
    ("path", "name"), [(path, name) for path in ENTRIES for name in members_in_reference(path)]
)
def test_a_public_member_has_a_docstring_with_its_parameters(path, name):
    member = getattr(PUBLIC[path], name)
    assert member.__doc__
    assert described(member, "Args") == (parameters(member) if isroutine(member) else [])


def docstrings_with_examples():
    """Of every module of these packages, public or not."""
    files = {file for name in EXPORTS for file in ROOT.joinpath(*name.split(".")).rglob("*.py")}
    for file in sorted(files):
        if ">>> " in file.read_text(encoding="utf-8"):
            name = ".".join(file.relative_to(ROOT).with_suffix("").parts)
            module = import_module(name.removesuffix(".__init__"))
            yield from (found for found in doctest.DocTestFinder().find(module) if found.examples)


@pytest.mark.parametrize("docstring", [*docstrings_with_examples()], ids=lambda found: found.name)
def test_the_examples_in_a_docstring_print_what_they_show(docstring, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    runner, report = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    assert not runner.run(docstring, out=report.append).failed, "".join(report)
