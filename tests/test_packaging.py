"""What the distributions hold, and what they say they need. `.ci/installs` installs them."""

import ast
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGES = SETTINGS["tool"]["importlinter"]["root_packages"]


def files_in(*folders):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file())
    return {str(path.relative_to(ROOT)) for path in paths if "__pycache__" not in path.parts}


def build(kind, source):
    script = f"from setuptools.build_meta import build_{kind}; build_{kind}('dist')"
    finished = subprocess.run(
        [sys.executable, "-c", script], cwd=source, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    [built] = (source / "dist").iterdir()
    return built


@pytest.fixture(scope="module")
def unpacked_sdist(tmp_path_factory):
    """Built from a copy that has been worked in."""
    copy, unpacked = tmp_path_factory.mktemp("copy"), tmp_path_factory.mktemp("sdist")
    loose = ["pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"]
    for name in [*loose, *files_in(*PACKAGES, "tests", "benchmarks")]:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    for folder in ("kotree", "specs/examples/sor", "tests"):
        (copy / folder / "__pycache__").mkdir()
        for name in ("stray.pyc", "stray.nbi", "stray.nbc"):
            (copy / folder / "__pycache__" / name).touch()
    with tarfile.open(build("sdist", copy)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from 3.11.4
        archive.extractall(unpacked)
    [folder] = unpacked.iterdir()
    return folder


def test_the_sdist_holds_the_tests_and_no_caches(unpacked_sdist):
    held = {str(path.relative_to(unpacked_sdist)) for path in unpacked_sdist.rglob("*")}
    assert files_in("tests") <= held
    assert not [name for name in held if "__pycache__" in name]


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(unpacked_sdist):
    with ZipFile(build("wheel", unpacked_sdist)) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == files_in(*PACKAGES)
    assert {f"{package}/py.typed" for package in PACKAGES} <= held


def imported_modules():
    for name in files_in(*PACKAGES):
        if name.endswith(".py"):
            for node in ast.walk(ast.parse((ROOT / name).read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module.partition(".")[0]


def test_the_declared_dependencies_are_what_the_source_imports():
    project = SETTINGS["project"]
    names = ("cluster", "forecast", "optuna", "parquet", "postgres")
    extras = [project["optional-dependencies"][name] for name in names]
    lines = [line for group in (project["dependencies"], *extras) for line in group]
    assert all(">=" in line for line in lines)
    declared = {re.match(r"[\w-]+", line)[0] for line in lines}
    foreign = set(imported_modules()) - set(PACKAGES) - sys.stdlib_module_names
    providers = packages_distributions()
    imported = {providers[module][0].lower().replace("_", "-") for module in foreign}
    # pandas, SQLAlchemy and zoneinfo load these.
    assert declared == imported | {"openpyxl", "psycopg", "tzdata"}
