"""Numba's cache, from a copy of the packages that the process cannot write to."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kotree.compiling import _private_folder
from tests.support.command import UNPRIVILEGED

ROOT = Path(__file__).parents[1]
PACKAGES = ["specs", "kotree", "assessment", "generator", "emulator"]
PROGRAM = """
import json, logging
import numba
logging.basicConfig(level=logging.INFO)
setting = numba.config.CACHE_DIR

import assessment.forecast.forest, assessment.forecast.wait.features, emulator.core
from generator import Study
from kotree import KOTree, kernels

assert numba.config.CACHE_DIR == setting
tree = KOTree(1, 1)
tree.flag([0])
assert tree.take_flagged().tolist() == [0]
folders = [each.stats.cache_path for each in (kernels.flag, assessment.forecast.forest._add_leaves)]
print(json.dumps({"hits": len(kernels.flag.stats.cache_hits), "folders": folders}))
"""


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)


@pytest.fixture
def private(tmp_path):
    """Where the cache goes when there is no other place."""
    return tmp_path / f"kotree-numba-{os.geteuid()}"


def start(install, **variables):
    """By default, as an account with no home."""
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": install,
        "HOME": install / "nonexistent",
        "TMPDIR": Path.cwd(),
        **variables,
    }
    finished = subprocess.run(
        [*UNPRIVILEGED, sys.executable, "-c", PROGRAM],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout) | {"log": finished.stderr}


def assert_caches_in(folder, install, **variables):
    first, second = start(install, **variables), start(install, **variables)
    assert (first["hits"], second["hits"]) == (0, 1)
    assert [run["log"].count("compiling kernels") for run in (first, second)] == [1, 0]
    assert all(Path(used).is_relative_to(folder) for used in second["folders"])


def test_the_cache_is_in_a_writable_home(install, tmp_path):
    assert_caches_in(tmp_path / "home", install, HOME=tmp_path / "home")


def test_without_a_home_the_cache_is_in_a_private_folder(install, private):
    assert_caches_in(private, install)
    assert private.stat().st_mode & 0o777 == 0o700


def test_the_users_own_setting_wins(install, tmp_path, private):
    chosen = tmp_path / "chosen"
    assert_caches_in(chosen, install, NUMBA_CACHE_DIR=chosen)
    assert not private.exists()


@pytest.mark.parametrize("flaw", ["open", "link", "open parent", "another's"])
def test_a_folder_that_others_could_write_to_is_not_used(tmp_path, monkeypatch, private, flaw):
    if flaw == "link":
        private.symlink_to(tmp_path)
    else:
        private.mkdir(mode=0o700)
    if flaw == "another's":
        if os.geteuid() != 0:
            pytest.skip("only root can give a folder away")
        shutil.chown(private, "nobody")
    elif flaw != "link":
        (private if flaw == "open" else tmp_path).chmod(0o777)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert _private_folder.__wrapped__() is None


def test_with_no_safe_folder_it_runs_uncached_and_says_so(install, private):
    private.mkdir()
    private.chmod(0o777)
    run = start(install)
    assert run["folders"] == [None, None]
    assert "set NUMBA_CACHE_DIR" in run["log"]
    assert not any(private.iterdir())


def test_no_kernel_asks_numba_for_a_cache_directly():
    sources = [path for name in PACKAGES for path in (ROOT / name).rglob("*.py")]
    asking = {path.name for path in sources if "cache=True" in path.read_text(encoding="utf-8")}
    assert asking == {"compiling.py"}
