"""`auto` and its rivals on the wide fleet. Scores are kept in a file, so a run can be resumed.

The problems are the 24 BBOB functions, instances 1 to 3; `auto` was tuned on instances from 11 up.
1,000 jobs are always out. Latency is log-normal (median 1, sigma 1, cut at 7), and 5% of jobs never
return. A method gets results and gives jobs every 0.2 time units, for 30 units. A run scores 0 if
it ends 100 above the optimum and 1 within 1e-8 of it, on a log scale.

Under noise, the true value of the recommended point is scored. The mixed variant is bbob-mixint in
10-D. CMA-ES is the `cmaes` package with restarts, no negative weights, and the steps of late
results clipped.
"""

import argparse
import json
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.ablation import ABLATIONS, ablated
from benchmarks.bbob import FUNCTIONS, VARIANTS, run_problem
from benchmarks.rivals import AUTO, RIVALS, SLOW_RIVALS

METHODS = AUTO | RIVALS | SLOW_RIVALS | dict.fromkeys(ABLATIONS, AUTO["auto"])
_KEY = ("variant", "method", "instance", "function")
_BASE = ("3-D", "6-D", "10-D")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help="a JSON line for each run")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=[*VARIANTS])
    parser.add_argument(
        "--methods", nargs="*", choices=METHODS, default=[*AUTO, *RIVALS, *SLOW_RIVALS]
    )
    parser.add_argument("--instances", nargs="*", type=int, default=[1, 2, 3])
    given = parser.parse_args()
    given.scores.touch()
    done = {tuple(row[name] for name in _KEY) for row in _read(given.scores)}
    for key in product(given.variants, given.methods, given.instances, FUNCTIONS):
        variant, method, instance, function = key
        too_slow = method in SLOW_RIVALS and (instance != 1 or variant not in _BASE)
        if key not in done and not too_slow:
            with ablated(method):
                score = run_problem(METHODS[method], VARIANTS[variant], function, instance)
            with given.scores.open("a") as file:
                print(json.dumps(dict(zip(_KEY, key, strict=True)) | {"score": score}), file=file)
    print(_table(pd.DataFrame(_read(given.scores))).round(3).to_string(na_rep=""))


def _read(path: Path) -> list[dict[str, object]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def _table(scores: pd.DataFrame) -> pd.DataFrame:
    table = scores.pivot_table("score", "method", "variant", sort=False)
    table = table.reindex([method for method in METHODS if method in table.index])
    if "auto" in table.index:
        ratios = table.loc["auto"] / table[table.index.isin([*RIVALS, *SLOW_RIVALS])].max()
        table.loc["auto / best rival"] = ratios
        table.loc["auto / best rival", "mean"] = ratios.mean()
    return table


if __name__ == "__main__":
    main()
