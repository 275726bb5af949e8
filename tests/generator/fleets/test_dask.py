"""The Dask fleet, on real workers that have neither kotree nor our files."""

import os
import secrets
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from generator import State
from generator.engine import StudyEngine
from generator.fleets.dask import DaskFleet, Scheduler
from generator.programs.program import Program
from specs import load_spec
from tests.support.clusters import Dask, kill_tree
from tests.support.command import kotree, kotree_json, logged, started
from tests.support.servers import wait_until

SPEC = "@parameter x integer [0 99]\n@goal m\n"


def outcomes(dask, lines, points=(1,), **options):
    Path("s.kotree").write_text(SPEC + lines)
    spec = load_spec("s.kotree")
    fleet = DaskFleet(Program(spec, **options), Scheduler(dask.address), secrets.token_hex(4))
    with closing(fleet):
        fleet.submit(jobs := StudyEngine(spec).assign(points))
        wait_until(lambda: len(fleet.collect()) == len(jobs))
        found = fleet.collect()
        fleet.acknowledge(jobs.ids)
    return found[np.argsort(found.ids)]


def test_a_job_gets_its_script_its_modules_and_its_files_and_is_scored_here(dask):
    Path("lib").mkdir()
    Path("lib/__init__.py").write_text("TEN = 10")
    Path("helper.py").write_text("from lib import TEN")
    Path("large").write_bytes(bytes(3_000_000))
    Path("x.template").write_text("{x}")
    Path("job.py").write_text(
        f"#!{sys.executable} -S\nimport os, sys, helper\n"
        "total = helper.TEN * int(input()) + os.path.getsize(sys.argv[1]) + int(open('t').read())\n"
        "print(total, file=open('made', 'w'))\n"
    )
    Path("job.py").chmod(0o755)
    Path("score.sh").write_text(f'test -e "{Path("large").absolute()}" && echo "m = $(cat made)"')
    lines = "@command job.py large\n@stdin x.template\n@input t template x.template\n"
    found = outcomes(dask, lines + "@score sh score.sh\n@metric m\n", [1, 2], keep=Path("kept"))
    assert found.metrics[:, 0].tolist() == [3_000_011, 3_000_022]
    assert Path("kept/1/job/made").read_text() == "3000022\n"


def test_of_large_outputs_only_the_ends_and_the_size_come_back(dask):
    Path("job.sh").write_text(
        "echo a 1; head -c 40000000 /dev/zero | tr '\\0' '\\n'; echo b 2; truncate -s 9G big"
    )
    metrics = '@metric a from stdout first after "a"\n@metric m from stdout after "b"\n'
    found = outcomes(dask, f"@command sh job.sh\n{metrics}@metric size from big size\n")
    assert found.metrics.tolist() == [[1, 2, 9 * 2**30]]


@pytest.mark.parametrize(
    ("lines", "state", "reason"),
    [
        ("@command sleep 60\n@time_limit 0.2", State.FAILED, "stopped at its time limit of 0.2 s"),
        ("@command absent", State.SET_ASIDE, "there is no program 'absent'"),
        ("@command sh -c 'kill $PPID'", State.SET_ASIDE, "lost 3 times: its worker was stopped"),
    ],
)
def test_each_bad_end_has_its_reason(dask, lines, state, reason):
    found = outcomes(dask, f"@metric m\n{lines}\n")
    assert (found.states[0], reason in found.reasons[0]) == (state, True), found.reasons


def test_a_run_outlives_a_kill_a_worker_and_the_scheduler(tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")
    Path("job.sh").write_text(
        f'echo $1 >> {shared}/runs; while [ ! -e {shared}/gate ]; do sleep 0.1; done; echo "m = $1"'
    )
    Path("s.kotree").write_text(f"{SPEC}@metric m\n@command sh job.sh {{seed}}\n@cores 2\n")
    (shared / "runs").touch()
    hiding = os.getcwd() if os.geteuid() == 0 else None

    def runs():
        return len((shared / "runs").read_text().split())

    with closing(Dask()) as dask:
        command = "run", "s.kotree", "--fleet", "dask", "--scheduler", dask.address, "--jobs", 12
        with started(*command):
            logged("has no workers yet")
            worker = dask.start_worker(1, hiding=hiding)
            logged("whatever its @cores")
            wait_until(lambda: runs() == 1)
        with started(*command) as process:
            logged("with 2 jobs out")
            assert runs() == 1
            kill_tree(worker.pid)
            kill_tree(dask.scheduler.pid)
            logged("lost the Dask scheduler")
            dask.start_scheduler()
            dask.start_worker(4, "--resources", "cores=4", hiding=hiding)
            wait_until(lambda: runs() >= 3)
            (shared / "gate").touch()
            assert process.wait(120) == 0
        with closing(Scheduler(dask.address)) as scheduler, scheduler.client() as client:
            assert not client.list_datasets()
    rows = kotree_json("export")
    assert [row["m"] for row in rows] == [row["seed"] for row in rows]
    assert (len(rows), runs()) == (12, 13)
    assert "Traceback" not in Path("log").read_text()


def test_a_scheduler_that_is_not_there_leaves_no_database():
    Path("s.kotree").write_text(f"{SPEC}@metric m\n@command true\n")
    finished = kotree("run", "s.kotree", "--fleet", "dask", "--scheduler", "nonsense://x")
    assert (finished.code, "cannot reach the Dask scheduler" in finished.err) == (2, True)
    assert not Path("kotree.db").exists()
