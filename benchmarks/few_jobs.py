"""`auto` and its rivals on the 24 BBOB functions with 4 jobs out, after 40, 100 and 300 results.

The table has the mean log10 of the regret, cut at -8. COBYQA and lq-CMA-ES run one job at a time.
Optuna's Gaussian process is slow, so it stops at 100 and gets every third function of one instance.
`auto` was tuned on instances from 11 up.
"""

import argparse
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import resuming
from benchmarks.ablation import ABLATIONS, ablated
from benchmarks.bbob import FUNCTIONS, Variant, load
from benchmarks.narrow_fleet import METHODS, Trial

# Dimensions, the noise's standard deviation, and a job's CPU hours.
VARIANTS = {
    **{f"{size}-D": (size, 0.0, np.nan) for size in (5, 2, 10, 20)},
    "noise": (5, 1.0, np.nan),
    "dear": (5, 0.0, 1.0),
}
STOPS = 40, 100, 300
_FOR_THE_SLOW = FUNCTIONS[1::3]


def regrets(variant: str, method: str, instance: int, function: int) -> dict[str, float]:
    dimensions, noise, hours = VARIANTS[variant]
    problem, stops = load(Variant(dimensions), function, instance), STOPS[: 3 - (method == "GP")]
    started = time.process_time()
    with ablated(method):
        run = METHODS.get(method, METHODS["auto"])
        goals = run(Trial(problem, stops, 100 * instance + function, noise, hours))
    logs = np.log10(np.maximum(np.array(goals) - problem.optimum, 1e-8)).tolist()
    pace = 1000 * (time.process_time() - started) / stops[-1]
    return dict(zip(map(str, stops), logs, strict=True)) | {"ms a job": pace}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help=resuming.HELP)
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=[*VARIANTS])
    parser.add_argument("--methods", nargs="*", choices=[*METHODS, *ABLATIONS], default=[*METHODS])
    parser.add_argument("--instances", nargs="*", type=int, default=[1, 2, 3])
    given = parser.parse_args()
    finished, rows = resuming.Finished(given.scores), []
    for key in product(given.variants, given.methods, given.instances, FUNCTIONS):
        variant, method, instance, function = key
        in_part = instance == given.instances[0] and function in _FOR_THE_SLOW
        if in_part or method != "GP":
            figures = finished.figures([*key], partial(regrets, *key))
            rows.append({"variant": variant, "method": method, "in part": in_part} | figures)
    runs = pd.DataFrame(rows).set_index(["variant", "method"])
    in_part = runs.pop("in part")
    for title, part in {
        "All": runs.drop("GP", level=1, errors="ignore"),
        "The slow one's part": runs[in_part],
    }.items():
        print(title, part.groupby(level=[0, 1], sort=False).mean().round(2), sep="\n")


if __name__ == "__main__":
    main()
