"""The ensemble for core counts against its members and rivals, on runs of PARSEC and x264."""

import argparse
import time
import timeit
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from assessment.forecast import cores
from specs import Table, read_table

DATA = {"parsec": "parsec_cores_freq_input_energy.csv.gz", "x264": "x264_config_energy.csv.gz"}
BATCH = 1000


def report_accuracy(comparisons: list[cores.Comparison]) -> None:
    rows = pd.DataFrame(
        {"split": c.split, "model": model, **asdict(score)}
        for c in comparisons
        for model, score in c.scores.items()
    )
    summary = dict.fromkeys(rows.columns[2:], "mean") | {"accuracy": ["mean", "min", "max"]}
    print(rows.groupby(["split", "model"], sort=False).agg(summary).round(3).to_string())
    for c in comparisons:
        print(f"{c.split}: {len(c.selected)} of {len(c.offered)} inputs, {', '.join(c.selected)}")


def report_speed(table: Table) -> None:
    started = time.process_time()
    trained = cores.train(table, cores.Reading())
    print(f"train: {time.process_time() - started:.0f} s of CPU")
    inputs = trained.examples.only(trained.model.card.inputs).inputs
    batch = np.random.default_rng(1).choice(inputs, BATCH)
    times = timeit.repeat(
        lambda: trained.model.predict(batch), timer=time.process_time, number=5, repeat=20
    )
    print(f"predict: {np.median(times) / (5 * BATCH) * 1e6:.1f} µs of CPU a row")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds energy/")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1, help="tune from 101 up")
    parser.add_argument("--probes", type=int, nargs="+", help="for PARSEC, which alone is then run")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    reading = cores.Reading(probes=arguments.probes)
    for name in ["parsec"] if arguments.probes else DATA:
        print(f"\n{name}", flush=True)
        table = read_table(arguments.data / "energy" / DATA[name])
        evaluations = [cores.evaluate(table, reading, seed=seed) for seed in seeds]
        report_accuracy([c for evaluation in evaluations for c in evaluation.comparisons])
        report_speed(table)


if __name__ == "__main__":
    main()
