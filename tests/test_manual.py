"""The manual's examples, taken from its pages. docs/development.md says how they are marked."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from ast import literal_eval
from itertools import product
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

from kotree_cli.app import command_line
from specs import parse_spec
from tests.conftest import require
from tests.support import app_tools
from tests.support.command import kotree, kotree_json
from tests.support.servers import wait_until

ROOT = Path(__file__).parents[1]
PAGES = {
    path.stem: MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
COMMAND = get_command(command_line())
OTHER_PROGRAMS_FLAGS = {
    *("--methods", "--mod", "--allapps", "--priority_order_create_time"),
    *("--nthreads", "--config", "--dockerfile", "--sporadic", "--verbose"),
    *("--partition", "--account", "--mem", "--mem-per-cpu", "--mem-per-gpu", "--array"),
    *("--job-name", "--chdir", "--error", "--clusters", "--resources"),
}
NUMBER = r"\d[\d.]*"
# What a fragment of a spec may use without declaring it.
TAKEN_FOR_GRANTED = {
    "error": "@metric error",
    "steps": "@metric steps",
    "rate": "@parameter rate real [0.001 0.1]",
    "momentum": "@parameter momentum real [0 1]",
    "watts": "@forecast watts power.model",
}
# What each Python example must print: the true optimum of its goal.
ANSWERS = {
    "api-a_search_in_your_own_loop-1": {"x": 1, "y": -2},
    "api-a_fleet_of_your_own-1": {"x": 7},
    "notebooks-a_python_function-1": {"x": 7, "power": 2},
    "notebooks-optuna-1": {"x": 1, "y": -2},
}


class Block(NamedTuple):
    page: str
    name: str  # its page, its heading and its place under that
    language: str
    text: str
    file: str | None  # what the reader is told to save it as


def read_blocks(page):
    heading, count, paragraph = "", 0, ""
    for before, token in zip(PAGES[page], PAGES[page][1:], strict=False):
        if before.type == "heading_open":
            heading, count = "_".join(re.findall(r"[a-z]+", token.content.lower())), 0
        elif token.type == "inline":
            paragraph = token.content
        elif token.type == "fence":
            saved = re.search(r"Save\s+\w+\s+as\s+`(\S+)`:$", paragraph)
            count, paragraph = count + 1, ""
            name = f"{page}-{heading}-{count}"
            yield Block(page, name, token.info, token.content, saved and saved[1])


BLOCKS = [block for page in PAGES for block in read_blocks(page)]


def each(blocks):
    assert blocks, "the manual has no such block"
    return pytest.mark.parametrize("block", blocks, ids=[block.name for block in blocks])


def save(block):
    Path(block.file).parent.mkdir(exist_ok=True)
    Path(block.file).write_text(block.text)


def looks_like(shown, printed):
    """`...` stands for any lines, and a number for any other."""
    pieces = (re.split(NUMBER, piece) for piece in shown.split("...\n"))
    pattern = "(?s:.*)".join(NUMBER.join(map(re.escape, piece)) for piece in pieces)
    return re.search(pattern, printed)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """In place of the tutorial's first step: this checkout's command, and an empty home."""
    programs = tmp_path / "kotree-env" / "bin"
    programs.mkdir(parents=True)
    for name, words in {"kotree": "-m kotree_cli", "python3": "", "dask": "-m dask"}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {words} "$@"\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))


def run_in_shell(commands):
    """Follows the shell to the folder that it ends in."""
    script = f"{commands}pwd"
    ended = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True
    )
    assert ended.returncode == 0, f"{commands}{ended.stderr}"
    *printed, folder = ended.stdout.splitlines(keepends=True)
    os.chdir(folder.strip())
    return "".join(printed)


def visit_and_interrupt(command):
    """The first page of the dashboard. Someone may be using its usual port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = Path("serve.log")
    with log.open("w") as errors:
        server = subprocess.Popen([*shlex.split(command), "--port", str(port)], stderr=errors)
    try:
        wait_until(lambda: "serving" in log.read_text() or server.poll() is not None)
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/") as answer:
            page = answer.read().decode()
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0, log.read_text()
        return page
    finally:
        server.kill()
        server.wait()


@pytest.mark.usefixtures("installed")
def test_the_tutorial_leads_from_a_program_to_a_result_and_a_report():
    install, *steps = (block for block in BLOCKS if block.page == "tutorial")
    assert "pip install" in install.text
    printed, last = {}, ""
    for block in steps:
        if block.file:
            save(block)
        elif block.language == "text":
            assert looks_like(block.text, last), last
        else:
            assert block.language == "sh"
            follow = visit_and_interrupt if "kotree serve" in block.text else run_in_shell
            last = printed[block.text.split()[1]] = follow(block.text)

    assert Path("sample.txt").read_text() == "Converged after 1375 steps\n"
    assert "  steps  1375\n" in printed["check"]
    best = kotree_json("best")
    rerun = run_in_shell("python3 descend.py {rate} {momentum}\n".format(**best["params"]))
    assert int(re.search(NUMBER, rerun)[0]) == best["goal"] < 100
    assert "momentum" in Path("report.html").read_text(encoding="utf-8")
    assert "descend" in printed["serve"]
    rehearsed = re.search(r"at the best settings is (\d+)", printed["emulate"])
    assert 90 <= int(rehearsed[1]) < 95


@pytest.mark.usefixtures("installed")
def test_the_page_on_ask_and_tell_leads_to_a_result():
    printed = ""
    for block in (block for block in BLOCKS if block.page == "ask-and-tell"):
        if block.file:
            save(block)
        elif block.language == "text":
            assert looks_like(block.text, printed), printed
        else:
            printed = run_in_shell(block.text)
    assert 8 < kotree_json("best")["observed_goal"] <= 9


@pytest.mark.usefixtures("installed")
def test_the_cluster_page_leads_to_results_from_slurm_dask_and_a_job_queue(slurm):
    require("minisat", "the cluster page")
    on_slurm, _, on_dask, script = (block for block in BLOCKS if block.page == "clusters")
    assert "Best settings" in run_in_shell(on_slurm.text)
    # Slurm's nodes have a network of their own, where the page's port is free too.
    Path("dask.sh").write_text(on_dask.text)
    subprocess.run([*slurm.enter, "bash", "-e", "dask.sh"], check=True)
    assert kotree_json("status")["succeeded"] == 60

    Path(script.file).write_text(script.text.replace("PBSCluster", "SLURMCluster"))
    run = "kotree run minisat/minisat.kotree --fleet dask --scheduler $address --jobs 32"
    steps = f"coproc python3 {script.file}; read address <&$COPROC; {run}; kill $COPROC_PID"
    subprocess.run([*slurm.enter, "bash", "-ec", steps], check=True)
    assert kotree_json("status")["succeeded"] == 62


def test_the_boinc_set_up_leads_to_the_first_results(project, monkeypatch, caplog):
    if not shutil.which("zstd"):
        (pytest.fail if os.environ.get("KOTREE_TEST_REQUIRE_SERVERS") else pytest.skip)("zstd")
    app_tools.equip(project)
    wrapper = app_tools.wrapper(Path("wrapper").absolute())
    monkeypatch.setenv("HOME", str(wrapper.parent))
    monkeypatch.chdir(project.directory)
    (spec,) = (block for block in BLOCKS if block.page == "boinc" and block.file)
    save(spec)
    commands = [shlex.split(line)[1:] for line in whole_lines("boinc")]
    plan, applied = (kotree(*words) for words in commands[:2])
    assert "Add --apply" in plan.out
    assert (applied.code, applied.out.split()[-1]) == (0, "bin/start"), applied

    config = Path("config.xml").read_text()
    assert "<output>kotree.log</output>" in config
    daemon = [*shlex.split(re.search(r"-m kotree_cli (.*)</cmd>", config)[1]), "--once"]
    kotree(*daemon, "--jobs", 4)
    assert "running the study 'zstd'" in caplog.text
    assert "running the study 'zstd'" in code_spans("boinc")
    for unit in project.units():
        app_tools.compute(project, unit, "zstd")
    kotree(*daemon, "--jobs", 4, "--no-confirm")
    assert [kotree(*words).code for words in commands[2:5]] == [0, 0, 0]
    assert 10_000 < kotree_json("best")["goal"] < 20_000  # GPL-3 has 35,000 bytes
    assert "zstd" in Path("studies/report.html").read_text(encoding="utf-8")


@each([block for block in BLOCKS if block.language == "python" and not block.file])
def test_a_python_example_prints_the_right_answer(block, capsys, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    exec(compile(block.text, block.name, "exec"), {"__name__": "__main__"})
    assert literal_eval(capsys.readouterr().out) == pytest.approx(ANSWERS[block.name], abs=1e-4)


def completed(fragment):
    declared = re.findall(r"@(?:parameter|metric|forecast) (\w+)", fragment)
    used = set(re.findall(r"\w+", fragment)) - set(declared)
    text = fragment + "".join(
        f"{line}\n" for name, line in TAKEN_FOR_GRANTED.items() if name in used
    )
    needed = ["@parameter x real [0 1]", "@goal cpu_time"]
    return text + "".join(f"{line}\n" for line in needed if line.split()[0] not in text)


@each([b for b in BLOCKS if b.language.startswith("kotree") or b.text.startswith("@")])
def test_a_spec_parses(block):
    text = block.text if block.language == "kotree" else completed(block.text)
    spec = parse_spec(text, cases="name\naspirin\n" if "@cases" in text else None)
    assert list(spec.space.names) == re.findall(r"@parameter (\w+)", text)


def whole_lines(page):
    """The `kotree` commands in a page's blocks."""
    blocks = (b for b in BLOCKS if b.page == page and b.language != "python")
    text = "".join(block.text for block in blocks).replace("\\\n", "")
    return re.findall(r"(?:^|bin/)(kotree .*?)(?: > \S+)?$", text, re.MULTILINE)


def code_spans(page):
    spans = (child for token in PAGES[page] for child in token.children or [])
    return [span.content for span in spans if span.type == "code_inline"]


def mentions(page):
    """The commands in its sentences and tables, which may lack arguments."""
    for line in code_spans(page):
        if line.startswith("kotree ") and "COMMAND" not in line:
            words = re.sub(r"[][]", "", line).split()
            yield from map(" ".join, product(*(word.split("|") for word in words)))


def find_command(line):
    command, words = COMMAND, shlex.split(line, comments=True)[1:]
    while words and words[0] != "KIND" and hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command, words


def flags_of(command):
    own = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    return own.union(["--help"], *map(flags_of, getattr(command, "commands", {}).values()))


def each_line(find):
    return pytest.mark.parametrize("line", sorted({line for page in PAGES for line in find(page)}))


@each_line(whole_lines)
def test_a_command_line_parses(line):
    command, words = find_command(line)
    assert not command.make_context("kotree", words).args


@each_line(mentions)
def test_a_command_in_the_text_exists_and_has_its_flags(line):
    command, words = find_command(line)
    assert {word for word in words if word.startswith("--")} <= flags_of(command)


def test_a_flag_on_its_own_belongs_to_some_command():
    spans = (span for page in PAGES for span in code_spans(page) if span.startswith("--"))
    flags = {flag for span in spans for flag in re.findall(r"--[\w-]+", span)}
    assert flags - flags_of(COMMAND) == OTHER_PROGRAMS_FLAGS
