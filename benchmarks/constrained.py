"""Constraints on metrics: how far above the optimum the answer is, after 200 jobs with 4 out.

The problems are those of CEC 2006 that have up to 10 parameters, from pymoo, and bbob-constrained.
An equality may be off by 1e-4, as CEC 2006 has it. The gap is a share of the optimum's size. For
bbob-constrained, whose optima are shifted at random, it is a share of the gap at the suite's own
starting point. `auto` was tuned on CEC 2006's even numbers, and on instances from 11 up.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import cocoex
import numpy as np
import pandas as pd
from pymoo.problems import get_problem

from benchmarks import resuming
from benchmarks.ablation import ABLATIONS, ablated
from benchmarks.bbob import domains_of, optimum_of
from benchmarks.narrow_fleet import METHODS, Trial
from benchmarks.wide_fleet import Problem
from specs.arrays import Floats

JOBS = 200
_TOLERANCE = 1e-4


def _cec_2006(number: int, seed: int) -> tuple[Problem, float]:
    problem = get_problem(f"g{number}")

    def values(points: Floats) -> Floats:
        goal, limits, equalities = problem.evaluate(points, return_values_of=["F", "G", "H"])
        return np.hstack([goal, limits, equalities - _TOLERANCE, -equalities - _TOLERANCE])

    domains = [f"real [{low} {high}]" for low, high in zip(problem.xl, problem.xu, strict=True)]
    optimum = problem.pareto_front().min()
    limits = problem.n_ieq_constr + 2 * problem.n_eq_constr
    return Problem(domains, values, optimum, limits), abs(optimum)


def _bbob(function: int, dimensions: int, seed: int) -> tuple[Problem, float]:
    which = f"dimensions:{dimensions} function_indices:{function}"
    problem = cocoex.Suite("bbob-constrained", f"instances:{seed}", which).get_problem(0)

    def values(points: Floats) -> Floats:
        return np.array([[problem(point), *problem.constraint(point)] for point in points])

    optimum = optimum_of(problem)
    whole = Problem(domains_of(problem), values, optimum, problem.number_of_constraints)
    return whole, problem(problem.initial_solution) - optimum


_CEC = {
    "inequalities": (4, 6, 7, 8, 9, 10, 11, 12, 16, 18, 24),
    "equalities": (3, 5, 13, 14, 15, 17, 21, 23),
}
# Each of the suite's nine goals comes with six sets of constraints. These take them in turn.
_BBOB = [6 * goal + 1 + goal % 6 for goal in range(9)]
SUITES = {
    **{
        f"CEC 2006, {kind}": {f"g{number}": partial(_cec_2006, number) for number in numbers}
        for kind, numbers in _CEC.items()
    },
    "bbob-constrained": {
        f"f{function} in {size}-D": partial(_bbob, function, size)
        for function, size in product(_BBOB, (5, 10))
    },
}
PROBLEMS = {name: make for suite in SUITES.values() for name, make in suite.items()}


def gap(method: str, name: str, seed: int) -> float:
    """Infinite if no result kept the constraints."""
    problem, scale = PROBLEMS[name](seed)
    with ablated(method):
        (goal,) = METHODS.get(method, METHODS["auto"])(Trial(problem, [JOBS], seed))
    return max(goal - problem.optimum, 0) / scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help=resuming.HELP)
    parser.add_argument("--problems", nargs="*", choices=PROBLEMS, default=[*PROBLEMS])
    parser.add_argument(
        "--methods",
        nargs="*",
        default=["auto", "TPE", "COBYQA"],
        choices=["auto", "TPE", "GP", "COBYQA", *ABLATIONS],
    )
    parser.add_argument("--seeds", nargs="*", type=int, default=[1, 2, 3])
    given = parser.parse_args()
    finished, rows = resuming.Finished(given.scores), []
    for key in product(given.methods, given.problems, given.seeds):
        suite = next(title for title, problems in SUITES.items() if key[1] in problems)
        rows.append((suite, *key, 100 * finished.figures([*key], partial(gap, *key))))
    runs = pd.DataFrame(rows, columns=["suite", "method", "problem", "seed", "gap"])
    by_problem = runs.pivot_table("gap", "problem", "method", "median", sort=False)
    runs = runs.assign(near=runs.gap <= 1, unanswered=np.isinf(runs.gap))
    by_suite = runs.groupby(["suite", "method"]).agg(
        {"gap": "median", "near": "mean", "unanswered": "mean"}
    )
    for table in by_problem, by_suite:
        print(table.to_string(float_format="{:.2g}".format))
    print("Gaps are in per cent. The other columns are the shares within 1%, and with no answer.")


if __name__ == "__main__":
    main()
