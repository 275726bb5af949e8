"""Scaling runs whose best core counts are known."""

import itertools

import numpy as np
import pandas as pd

from assessment.forecast.cores import ensemble, fbca, members, training

COUNTS = (1, 2, 4, 8, 16, 32)
# By program, the count at which its overhead catches up, on the smaller inputs.
BEST = {"fft": 4, "sort": 8, "mesh": 16, "scan": 4, "wave": 8, "heat": 16}


def best_count(app, size):
    return BEST[app] * (2 if size > 2 else 1)


def scaling_runs():
    random = np.random.default_rng(0)
    runs = pd.DataFrame(
        itertools.product(BEST, (1, 2, 3, 4), (1.5, 2.0, 2.5), COUNTS),
        columns=["app", "size", "ghz", "cores"],
    )
    best = np.array(list(map(best_count, runs["app"], runs["size"])))
    seconds = 100 * runs["size"] / runs["ghz"] * (1 / runs["cores"] + runs["cores"] / best**2)
    seconds *= random.lognormal(0, 0.002, len(runs))
    return runs.assign(time_s=seconds, energy_j=seconds * (50 + 5 * runs["cores"]))


def labelled_jobs(rows=240):
    """`best` follows size and serial. `size_again` repeats one of them, and the rest is noise."""
    random = np.random.default_rng(0)
    jobs = pd.DataFrame(random.uniform(1, 2, (rows, 5)), columns=["size", "serial", *"abc"])
    best = np.where(jobs["size"] > 1.5, 16, 2) * np.where(jobs["serial"] > 1.7, 1, 2)
    return jobs.assign(size_again=3 * jobs["size"] + 1, best=best)


def shrink_the_bags(monkeypatch):
    for module, name, size in (
        (members, "_TREES", 6),
        (members, "_TREES_IN_TRIALS", 3),
        (members, "_MACHINES", 1),
        (members, "_LANDMARKS", 30),
        (ensemble, "_FOLDS", 2),
        (fbca, "_FOLDS", 2),
        (fbca, "_TREES", 5),
        (training, "_PLAIN_TREES", 5),
    ):
        monkeypatch.setattr(module, name, size)
