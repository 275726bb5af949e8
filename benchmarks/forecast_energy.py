"""The energy model against the paper's plain forest, on measured runs of PARSEC and x264."""

import argparse
import time
import timeit
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from assessment.forecast.energy.evaluation import Comparison, compare, find_size, study
from assessment.forecast.energy.model import train
from assessment.forecast.energy.runs import Runs, read_runs
from specs import read_table

SETTINGS = ["app", "cores", "frequency_ghz", "input"]
COUNTERS = ["time_s", "counter_1", "counter_2", "counter_3"]
DATA = {
    "parsec": (
        "parsec_runs_counters.csv.gz",
        {"target": "energy_j", "features": SETTINGS + COUNTERS, "before": SETTINGS},
    ),
    "x264": ("x264_config_energy.csv.gz", {"target": "energy", "after": ["performance"]}),
}
BATCH = 1000


def report_accuracy(comparisons: list[Comparison]) -> None:
    rows = pd.DataFrame(
        {
            "split": c.split,
            "inputs": c.inputs,
            "r2": c.score.r2,
            "plain": c.plain.r2,
            "wins": c.score.r2 > c.plain.r2,
            "error": c.score.median_relative_error,
            "plain error": c.plain.median_relative_error,
        }
        for c in comparisons
    )
    spread = ["mean", "median", "min", "max"]
    summary = {"r2": spread, "plain": spread, "wins": "sum", "error": "mean", "plain error": "mean"}
    print(rows.groupby(["split", "inputs"], sort=False).agg(summary).round(4).to_string())


def report_ceiling(runs: Runs) -> None:
    """What knowing each configuration's true mean would score, given how its repeats differ."""
    noise = pd.Series(runs.energy).groupby(runs.configurations()).transform("var").mean()
    if np.isfinite(noise):
        print(f"ceiling before the run: {1 - noise / runs.energy.var():.4f}")


def report_speed(runs: Runs) -> None:
    model = train(runs)[0]
    batch = np.random.default_rng(1).permutation(runs.inputs)[:BATCH]
    times = timeit.repeat(
        lambda: model.predict(batch), timer=time.process_time, number=10, repeat=50
    )
    print(f"predict: {np.median(times) / (10 * BATCH) * 1e6:.2f} µs of CPU a row")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds energy/")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    for name, (file, options) in DATA.items():
        print(f"\n{name}", flush=True)
        table = read_table(arguments.data / "energy" / file)
        seeds = range(1, arguments.seeds + 1)
        runs = read_runs(table, **options)
        size = find_size(table, runs, None)
        report_accuracy([c for seed in seeds for c in compare(runs, size, seed)[0]])
        report_ceiling(runs)
        report_speed(runs.only(runs.before))
        for varied, scores in asdict(study(runs)).items():
            print(varied, {setting: round(score["r2"], 4) for setting, score in scores.items()})


if __name__ == "__main__":
    main()
