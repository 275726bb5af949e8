"""No command writes over what it reads, or leaves half a file."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kotree_cli.output_files import writing
from specs import InputError
from tests.support.command import kotree

FILES = {
    "study/s.kotree": (
        "# A study\n@cases cases.csv\n@parameter x real [0 1]\n$time=60; $m=$x;\n"
        "@input d file data/{name}.txt\n@stdin given\n@command sh p.sh {x}\n@metric m\n@goal m\n"
    ),
    "study/cases.csv": "name\na\nb\n",
    "study/data/a.txt": "1",
    "study/data/b.txt": "2",
    "study/given": "{x}",
    "study/p.sh": "echo m=$1",
    "another": "@parameter y real [0 1]\n",
    "runs.csv": "x,m,time\n0.5,1,60\n",
    "c.toml": (
        'references = ["rnd"]\nmethods = { rnd = {} }\n'
        'scenarios = { a = { parts = "study/s.kotree", model = "runs.csv" } }\n'
    ),
    "hosts.csv": "model,GFLOPS/core\na,3\n",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    finished = kotree("run", folder / "study/s.kotree", "--jobs", 4, "--db", folder / "kotree.db")
    assert finished.code == 0, finished.err
    return folder


@pytest.fixture(autouse=True)
def _study(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    shutil.copy("kotree.db", "backup")
    os.symlink("study/cases.csv", "soft")
    os.link("runs.csv", "hard")


@pytest.mark.parametrize(
    "command",
    [
        *(f"export {name}" for name in FILES if name.startswith("study")),
        "export another",
        "export soft",
        "export kotree.db",
        "export backup",
        "report --out study/s.kotree",
        "report --out study/cases.csv",
        "emulate study/s.kotree --telemetry study/cases.csv",
        "emulate study/s.kotree --model runs.csv --telemetry hard",
        "emulate study/s.kotree --hosts hosts.csv --telemetry hosts.csv",
        "emulate study/s.kotree --db new.db --telemetry new.db",
        "campaign c.toml --out .",
        "campaign c.toml --out . --hosts hosts.csv",
        "characterize runs.csv --report hard",
        "forecast train power runs.csv --out study/s.kotree",
    ],
)
def test_no_input_is_overwritten(command):
    finished = kotree(*command.split())
    assert (finished.code, "would be overwritten" in finished.err) == (2, True), finished.err
    assert {name: Path(name).read_text() for name in FILES} == FILES


def test_an_earlier_output_is_replaced_through_its_link_and_keeps_its_mode():
    Path("study/old.csv").write_text("old")
    Path("study/old.csv").chmod(0o600)
    os.symlink("study/old.csv", "link")
    assert kotree("export", "link").code == 0
    assert Path("study/old.csv").read_text() == kotree("export").out
    assert (Path("link").is_symlink(), Path("link").stat().st_mode & 0o777) == (True, 0o600)


def test_a_report_replaces_an_earlier_one_though_that_shows_a_spec():
    assert [kotree("report").code for _ in range(2)] == [0, 0]


def test_a_write_that_fails_leaves_the_old_file_and_no_other():
    Path("old").write_text("old")
    before, limits = set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot write old"), writing(Path("old")) as file:
            file.write("new" * 1000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (Path("old").read_text(), set(Path().iterdir())) == ("old", before)


def test_pipes_and_redirections_are_written_in_place():
    expected = kotree("export").out
    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE, text=True) as reader:
        assert kotree("export", "pipe").code == 0
        assert reader.communicate()[0] == expected
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        command = [sys.executable, "-m", "kotree_cli", "export", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert Path("log").read_text() == f"earlier\n{expected}"


def test_a_model_is_saved_through_a_link():
    Path("t.csv").write_text("time,watts\n" + "".join(f"{i},{i % 7}\n" for i in range(300)))
    os.symlink("study/real.model", "link")
    assert kotree("forecast", "train", "power", "t.csv", "--method=ridge", "--out=link").code == 0
    assert kotree("forecast", "predict", "power", "t.csv", "--model=study/real.model").code == 0
