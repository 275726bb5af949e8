"""Scheduler logs, and a model of waits that was really trained on one."""

import runpy
from contextlib import chdir
from functools import cache
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from assessment.forecast.wait.swf import read_swf
from assessment.forecast.wait.training import train


def swf(rows):
    return "".join(" ".join(f"{value:.12g}" for value in row) + "\n" for row in rows)


def random_rows(count, seed, gap=400):
    """With ties, cancellations and unknown fields."""
    rng = np.random.default_rng(seed)
    rows = np.full((count, 18), -1.0)
    rows[:, 0] = 1 + np.arange(count)
    rows[:, 1] = np.cumsum(rng.integers(0, 3, count) * rng.integers(0, gap, count))
    rows[:, 2:4] = np.floor(10 ** rng.uniform(-1, 5, (count, 2)))
    rows[:, 4] = rows[:, 7] = 2 ** rng.integers(0, 6, count)
    rows[:, 8], rows[:, 9] = rng.choice([600, 3600, 86400], count), rng.choice([-1, 1024], count)
    rows[:, 10] = rng.choice([0, 1, 5], count)
    rows[:, 11:16] = rng.integers(1, [6, 3, 4, 3, 3], (count, 5))
    rows[rng.random(count) < 0.05, 3:5] = -1
    return rows


@cache
def _cluster_files():
    with TemporaryDirectory() as folder, chdir(folder):
        runpy.run_path(str(resources.files("specs") / "examples/queue/cluster.py"))["main"]()
        log = read_swf(Path("history.swf"))
        train(log, method="ensemble", epochs=4).model.save(Path("wait.model"))
        return {path.name: path.read_bytes() for path in Path().iterdir()}


def write_cluster():
    """The example's history.swf, busy.swf and idle.swf, and wait.model from the first."""
    for name, content in _cluster_files().items():
        Path(name).write_bytes(content)
