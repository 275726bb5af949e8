"""`KotreeSampler` and Optuna's default sampler on the 24 BBOB functions in 5-D, through Optuna.

The table has the mean log10 of the regret, cut at -8, and the functions on which each is ahead.
With `--workers K`, K samplers share one study and each has a trial out, as K processes would.
"""

import argparse
import time
from collections import deque
from functools import partial
from itertools import product
from pathlib import Path

import cocoex
import numpy as np
import optuna
import pandas as pd

from benchmarks import resuming
from benchmarks.bbob import FUNCTIONS
from kotree_optuna import KotreeSampler

SAMPLERS = {"kotree": KotreeSampler, "default": optuna.samplers.TPESampler}
DIMENSIONS = 5


def regret(trials: int, workers: int, instance: int, function: int, name: str) -> dict[str, float]:
    problem = cocoex.BareProblem("bbob", function, DIMENSIONS, instance)
    storage, started = optuna.storages.InMemoryStorage(), time.process_time()
    seeds = 1000 * np.arange(workers) + 100 * instance + function
    studies = [
        optuna.create_study(storage=storage, study_name="s", sampler=sampler, load_if_exists=True)
        for sampler in (SAMPLERS[name](seed=seed) for seed in seeds.tolist())
    ]
    out: deque[tuple[int, float]] = deque()
    for number in range(trials):
        trial = studies[number % workers].ask()
        point = [trial.suggest_float(f"x{axis}", -5, 5) for axis in range(DIMENSIONS)]
        out.append((trial.number, float(problem(np.array(point)))))
        while out and (len(out) == workers or number == trials - 1):
            studies[0].tell(*out.popleft())
    return {
        "log regret": float(np.log10(max(studies[0].best_value - problem.best_value(), 1e-8))),
        "ms a trial": 1000 * (time.process_time() - started) / trials,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help=resuming.HELP)
    parser.add_argument("--trials", nargs="*", type=int, default=[100, 2000])
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--instances", nargs="*", type=int, default=[1, 2])
    parser.add_argument("--samplers", nargs="*", choices=SAMPLERS, default=[*SAMPLERS])
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    finished = resuming.Finished(given.scores)
    keys = [*product(given.trials, [given.workers], given.instances, FUNCTIONS, given.samplers)]
    runs = pd.DataFrame(
        [finished.figures([*key], partial(regret, *key)) for key in keys],
        pd.MultiIndex.from_tuples(keys, names=["trials", "", "instance", "function", "sampler"]),
    )
    logs = runs["log regret"].groupby(["trials", "function", "sampler"]).mean()
    is_ahead = logs == logs.groupby(["trials", "function"]).transform("min")
    table = runs.groupby(["trials", "sampler"]).mean().round(2)
    print(table.assign(ahead=is_ahead.groupby(["trials", "sampler"]).sum()))


if __name__ == "__main__":
    main()
