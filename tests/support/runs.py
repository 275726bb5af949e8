"""A table of made-up runs, whose energy follows a known law."""

import itertools

import numpy as np
import pandas as pd

SETTINGS = ["app", "size", "cores"]


def true_energy(app, size, cores):
    return {"fft": 1, "-O2": 3}[app] * 100 * size**2 / cores**0.5


def measured_runs():
    random = np.random.default_rng(1)
    grid = itertools.product(["fft", "-O2"], [1, 2, 4, 6, 8], [1, 2, 4, 8], [1, 2, 3])
    runs = pd.DataFrame(grid, columns=[*SETTINGS, "repetition"])
    energy = [true_energy(*row) for row in runs[SETTINGS].itertuples(index=False)]
    runs["meter"] = random.uniform(80, 120, len(runs)).round(2)
    runs["time_s"] = (energy * random.lognormal(0, 0.03, len(runs)) / runs["meter"]).round(4)
    runs["energy_j"] = (runs["meter"] * runs["time_s"]).round(1)
    return runs
