"""`auto` and its rivals on problems with many valleys, behind the wide fleet for 150 time units.

That is about 85,000 results. A run's gap is how far it ends above the best known value, as a share
of that value or of 1, and at least 0.01. The table has the geometric mean of the seeds.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import resuming
from benchmarks.ablation import ABLATIONS, ablated
from benchmarks.rivals import AUTO, RIVALS, SLOW_RIVALS
from benchmarks.rugged_problems import REPORTED, TUNED_ON
from benchmarks.wide_fleet import Conditions, run

METHODS = AUTO | RIVALS | SLOW_RIVALS | dict.fromkeys(ABLATIONS, AUTO["auto"])
PROBLEMS = TUNED_ON | REPORTED
_STRONG = [name for name in RIVALS if name.startswith(("de", "cma", "shade"))]
_LEAST_GAP = 0.01


def gap(method: str, name: str, seed: int) -> float:
    problem, conditions = PROBLEMS[name](), Conditions(duration=150)
    unit = max(abs(problem.optimum), 1)
    with ablated(method):
        searcher = METHODS[method](problem.spec, conditions, seed)
        least = run(
            searcher, problem.function, conditions, seed, problem.optimum + _LEAST_GAP * unit
        )
    return max((least - problem.optimum) / unit, _LEAST_GAP)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help=resuming.HELP)
    parser.add_argument("--problems", nargs="*", choices=PROBLEMS, default=[*REPORTED])
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=[*AUTO, *_STRONG])
    parser.add_argument("--seeds", nargs="*", type=int, default=range(1, 8))
    given = parser.parse_args()
    finished = resuming.Finished(given.scores)
    rows = [
        (method, name, finished.figures([method, name, seed], partial(gap, method, name, seed)))
        for seed, name, method in product(given.seeds, given.problems, given.methods)
    ]
    runs = pd.DataFrame(rows, columns=["method", "problem", "gap"])
    logs = runs.assign(gap=np.log(runs.gap)).pivot_table("gap", "problem", "method", sort=False)
    if rivals := [method for method in given.methods if method in RIVALS | SLOW_RIVALS]:
        for method in logs.columns.difference(rivals):
            logs[f"{method} / best rival"] = logs[method] - logs[rivals].min(axis=1)
    logs.loc["geometric mean"] = logs.mean()
    print(np.exp(logs).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
