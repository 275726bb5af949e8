"""The scaling law and the ensemble against their rivals, on runs of PARSEC."""

import argparse
import time
import timeit
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from assessment.forecast.cores.examples import Examples, Reading
from assessment.forecast.cores.reader import read_examples
from assessment.forecast.cores.training import Comparison, Options, compare, train
from specs import read_table

PARSEC = "parsec_cores_freq_input_energy.csv.gz"
BATCH = 1000


def report_accuracy(comparisons: list[Comparison]) -> None:
    rows = pd.DataFrame(
        {"split": c.split, "model": model, **asdict(score)}
        for c in comparisons
        for model, score in ({"default": c.scores[c.method]} | c.scores).items()
    )
    summary = dict.fromkeys(rows.columns[2:], "mean") | {"time_lost": ["mean", "min", "max"]}
    print(rows.groupby(["split", "model"], sort=False).agg(summary).round(3).to_string())
    for c in comparisons:
        print(f"{c.split}: {c.method}. FBCA keeps {', '.join(c.selected)}")


def report_speed(examples: Examples) -> None:
    started = time.process_time()
    model = train(examples, Options())
    print(f"train: {time.process_time() - started:.0f} s of CPU")
    batch = np.random.default_rng(1).choice(examples.only(model.card.inputs).inputs, BATCH)
    times = timeit.repeat(
        lambda: model.predict(batch), timer=time.process_time, number=1, repeat=20
    )
    print(f"predict by {model.card.method}: {np.median(times) / BATCH * 1e6:.1f} µs of CPU a row")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds energy/")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1, help="tune from 101 up")
    parser.add_argument("--probes", type=int, nargs="+")
    arguments = parser.parse_args()
    table = read_table(arguments.data / "energy" / PARSEC)
    examples = read_examples(table, Reading(probes=arguments.probes))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    report_accuracy([c for seed in seeds for c in compare(examples, Options(seed=seed))[0]])
    report_speed(examples)


if __name__ == "__main__":
    main()
