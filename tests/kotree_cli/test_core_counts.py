"""The core count that reaches the program, chosen by the search or by a model."""

import os
import shutil
import sys
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from assessment.forecast.cores.examples import Reading
from assessment.forecast.cores.reader import read_examples
from assessment.forecast.cores.training import Options, train
from tests.support.clusters import Slurm
from tests.support.command import kotree, kotree_json
from tests.support.forecasts import as_table, series_model
from tests.support.queues import write_cluster
from tests.support.scaling import shrink_the_bags
from tests.support.servers import wait_until

SIZED = "@parameter size integer [1 100]\n@forecast cores cores.model\n@metric used\n"


@pytest.fixture
def cores_model(monkeypatch):
    """Gives 2 cores up to a size of 50, and 64 above."""
    shrink_the_bags(monkeypatch)
    size = np.arange(1, 101)
    table = as_table(size=size, best=np.where(size > 50, 64, 2))
    train(read_examples(table, Reading(target="best")), Options()).save(Path("cores.model"))


def is_as_modelled(sizes, counts):
    clear = np.abs(np.array(sizes) - 50) > 5
    return (
        clear.sum() > 10
        and (np.array(counts) == np.where(np.array(sizes) > 50, 64, 2))[clear].all()
    )


@pytest.fixture(scope="module")
def trained_example(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("queue")):
        assert kotree("init", ".", "--example", "queue").code == 0
        write_cluster()
    return folder


def test_the_example_asks_for_fewer_cores_when_the_queue_is_busy(trained_example):
    shutil.copytree(trained_example, ".", dirs_exist_ok=True)
    best = {}
    for queue in ("busy", "idle"):
        shutil.copy(f"{queue}.swf", "queue.swf")
        emulated = kotree_json("emulate", "queue.kotree", "--host-count", 200, "--hours", 24)
        best[queue] = int(emulated["best"]["params"]["cores"])
    assert best["busy"] <= 8 < 32 <= best["idle"]
    assert "from cores of each job and queue.swf" in kotree("check", "queue.kotree").out


def test_it_does_the_same_on_a_real_slurms_queue(trained_example, slurm, monkeypatch):
    shutil.copytree(trained_example, ".", dirs_exist_ok=True)
    spec = Path("queue.kotree")
    spec.write_text(spec.read_text().replace("follow queue.swf", "follow slurm"))
    counts = 2 ** np.arange(8)
    times = pd.DataFrame({"cores": counts, "elapsed": 21600 * (0.01 + 0.99 / counts)})
    times.to_csv("times.csv", index=False)
    with closing(Slurm(cores=128)) as own:
        monkeypatch.setenv("PATH", str(own.path), prepend=os.pathsep)
        assert kotree("import", "times.csv", "--spec", spec).code == 0
        idle = int(kotree_json("best")["params"]["cores"])
        for width, jobs in (128, 1), (64, 1), (32, 1), (16, 1), (128, 8), (64, 12), (32, 8):
            sizes = f"--array=1-{jobs}", f"-c{width}", "--mem=9", "-t240"
            own.run("sbatch", *sizes, "-o", os.devnull, "--wrap", "sleep 999")
        wait_until(lambda: own.run("squeue", "-ht", "running"))
        busy = int(kotree_json("best")["params"]["cores"])
    assert busy <= 8 < 32 <= idle


def test_run_gives_the_program_a_models_count(cores_model):
    Path("deck").write_text("used={cores}\n")
    program = f'"{sys.executable}" -S -c "print(open(\'deck\').read())"'
    Path("s.kotree").write_text(
        SIZED + f"@input deck template deck\n@command {program}\n@goal used"
    )
    assert kotree_json("check", "s.kotree")["warnings"] == []
    assert kotree("run", "s.kotree", "--jobs", 24, "--policy", "rnd").code == 0
    assert kotree("export", "results.csv").code == 0
    results = pd.read_csv("results.csv")
    assert is_as_modelled(results["size"], results["used"])


def test_the_daemon_puts_it_in_the_command_and_the_memory_bound(cores_model, project, daemon):
    lines = "@application sweep\n@command sweep {size} {cores}\n@memory 1e8*cores\n@goal used"
    Path("s.kotree").write_text(SIZED + lines)
    assert kotree(*daemon, "--once").code == 0
    sizes, counts = np.array([project.arguments(unit) for unit in project.units()], int).T
    assert is_as_modelled(sizes, counts)
    assert [unit["rsc_memory_bound"] for unit in project.units()] == (1e8 * counts).tolist()


def test_a_model_of_waits_takes_the_count_from_a_model_of_cores(cores_model):
    write_cluster()
    lines = "@forecast wait wait.model follow queue.swf\n@goal wait + 100*(100 - size)\n"
    Path("s.kotree").write_text(SIZED + lines + "@model\n$time=36000/$cores; $used=$cores;")
    sizes = []
    for queue in ("busy", "idle"):
        shutil.copy(f"{queue}.swf", "queue.swf")
        emulated = kotree_json("emulate", "s.kotree", "--host-count", 50, "--hours", 24)
        sizes.append(emulated["best"]["params"]["size"])
    assert sizes == [pytest.approx(50, abs=3), 100]


@pytest.mark.parametrize("follow", ["", "follow live.csv"])
def test_a_job_cannot_be_given_a_value_that_moves(follow):
    series_model("p.model", "power", "watts", 100)
    lines = f"@forecast watts p.model {follow}\n@command echo {{watts}}\n@goal x"
    Path("s.kotree").write_text("@parameter x real [0 1]\n" + lines)
    for command in ("check", "run"):
        finished = kotree(command, "s.kotree")
        assert (finished.code, "moves with time" in finished.err) == (2, True)
