"""`kotree run` on a real Slurm or Dask, through kills, a restart of the scheduler and a lost node.

Every job writes its seed and its node in one file as it starts, which shows what ran twice.
With `--calm` nothing goes wrong, and the figure is how busy the workers were. Slurm needs root.
"""

import argparse
import contextlib
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from generator import State
from tests.support.clusters import Dask, Slurm, kill_tree
from tests.support.servers import wait_until

SPEC = """@parameter x real [-5 5]
@parameter y real [-5 5]
@command sh job.sh {{x}} {{y}} {{seed}} "{runs}"
@metric error
@goal error
"""
JOB = """echo "$3 ${SLURMD_NODENAME:-worker}" >> "$4"
sleep 1
awk "BEGIN { print \\"error =\\", ($1 - 1)^2 + ($2 + 2)^2 }"
"""
THREADS = 4


def query(statement: str) -> list[tuple]:
    with contextlib.closing(sqlite3.connect("file:kotree.db?mode=ro", uri=True)) as database:
        return database.execute(statement).fetchall()


def started() -> int:
    return len(Path("runs").read_text().splitlines())


def restart_scheduler(cluster: Slurm | Dask) -> None:
    if isinstance(cluster, Slurm):
        cluster.stop("slurmctld")
        time.sleep(20)
        cluster.start_controller()
    else:
        for process in (cluster.scheduler, *cluster.workers):
            kill_tree(process.pid)
        time.sleep(20)
        cluster.start_scheduler()
        for _ in range(2):
            cluster.start_worker(THREADS)


def lose_node(cluster: Slurm | Dask) -> None:
    if isinstance(cluster, Slurm):
        # Slurm may keep every job on either node.
        while not (busy := cluster.run("squeue", "-ht", "running", "-o", "%N").split()):
            time.sleep(0.1)
        cluster.lose_node(busy[0])
        time.sleep(10)
        cluster.bring_back(busy[0])
    else:
        kill_tree(cluster.workers[-1].pid)
        time.sleep(10)
        cluster.start_worker(THREADS)


def run(cluster: Slurm | Dask, options: list[str], jobs: int, kills: int, seed: int) -> None:
    Path("s.kotree").write_text(SPEC.format(runs=Path("runs").absolute()))
    Path("job.sh").write_text(JOB)
    Path("runs").touch()
    command = [sys.executable, "-m", "kotree_cli", "run", "s.kotree", "--jobs", str(jobs), *options]
    rng, events = random.Random(seed), [None] * kills + [restart_scheduler, lose_node] * bool(kills)
    rng.shuffle(events)
    with open("log", "a") as log:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        for place, event in enumerate(events, start=1):
            while started() < 0.8 * jobs * place / len(events) and process.poll() is None:
                time.sleep(0.1)
            time.sleep(rng.uniform(0, 4))
            assert process.poll() is None, Path("log").read_text()
            if event:
                event(cluster)
            else:
                process.kill()
                process.wait()
                process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        assert process.wait() == 0, Path("log").read_text()


def report(cluster: Slurm | Dask, seconds: float, is_calm: bool) -> None:
    nodes = defaultdict(list)
    for line in Path("runs").read_text().splitlines():
        nodes[int(line.split()[0])].append(line.split()[1])
    states = Counter(State(state).name for (state,) in query("SELECT state FROM jobs"))
    print(Path("log").read_text())
    print("jobs:", dict(states))
    print(
        "outcomes, and jobs with one:",
        *query("SELECT count(*), count(DISTINCT job_id) FROM outcomes")[0],
    )
    print("never ran:", len({seed for (seed,) in query("SELECT seed FROM jobs")} - nodes.keys()))
    print(
        "ran again, by where they were cut short:",
        dict(Counter(n for each in nodes.values() for n in each[:-1])),
    )
    if isinstance(cluster, Slurm):
        print(f"in {seconds:.0f} s:", dict(Counter(cluster.calls.read_text().split())))
    elif is_calm:
        ((first,),), ((last, busy),) = (
            query("SELECT min(created) FROM jobs"),
            query("SELECT max(received), sum(elapsed) FROM outcomes"),
        )
        print(f"threads in a job's own program: {busy / (2 * THREADS * (last - first)):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fleet", choices=["slurm", "dask"])
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--calm", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    cluster, options = Slurm() if given.fleet == "slurm" else Dask(), ["--fleet", given.fleet]
    try:
        if isinstance(cluster, Slurm):
            os.environ["PATH"] = f"{cluster.path}{os.pathsep}{os.environ['PATH']}"
            cluster.calls.write_text("")
            options += "--workers", "40"
        else:
            options += "--scheduler", cluster.address
            for _ in range(2):
                cluster.start_worker(THREADS)
            wait_until(lambda: (cluster.folder / "log").read_text().count("Registered to") == 2)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            begun = time.monotonic()
            run(cluster, options, given.jobs, 0 if given.calm else 20, given.seed)
            report(cluster, time.monotonic() - begun, given.calm)
    finally:
        cluster.close()


if __name__ == "__main__":
    main()
