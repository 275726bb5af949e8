"""`predict` beside extra trees, and `importance` beside the truth. A run can be resumed.

Each problem is searched by `auto` and mapped by `cover`, for 200 jobs in batches of 4 and for 2,000
in batches of 100. The demo and the tutorial are searched as in the manual. The test points are
uniform, and are those of 1,000 where a job would succeed. The error is the RMS distance from the
true mean, as a share of that of scikit-learn's `ExtraTreesRegressor` with its defaults, on the same
results. That gets a column for each word and each case. The band is 1.96 times `std` either way,
and is tried on one new result at each point. Seeds from 101 up were used for tuning.
"""

import argparse
import json
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks.map_problems import EXAMPLES, FUNCTIONS, OTHER_KINDS, Problem, grid_problems
from generator import Jobs, Study
from specs import Spec
from specs.arrays import Floats, Ints

GOALS = {"auto": "m", "cover": "cover m"}
BATCHES = {200: 4, 300: 4, 2000: 100}
_TESTED = 1000
_KEY = ["problem", "search", "jobs", "seed"]


class Score(NamedTuple):
    error: float  # over the forest's
    in_band: float
    top_is_right: bool
    share_error: float  # the largest, among the parameters' total effects
    known: float  # the share of the points
    stated: float  # the share of the variance that it says it predicts
    explained: float  # and the share that it did


def search(problem: Problem, goal: str, count: int, seed: int) -> tuple[Study, Jobs, Floats]:
    study, rng = Study(problem.spec(goal), seed=seed), np.random.default_rng([seed, 1])
    batches, results = [], []
    for _ in range(count // BATCHES[count]):
        if len(jobs := study.ask(BATCHES[count])):
            batches.append(jobs)
            results.append(problem.results(jobs.params, jobs.cases, rng))
            study.tell(jobs.ids, results[-1])
    return study, Jobs.join(batches), np.concatenate(results)


def score(problem: Problem, effects: Floats, goal: str, count: int, seed: int) -> Score:
    """`effects` are the problem's true total effects."""
    study, jobs, results = search(problem, goal, count, seed)
    rng = np.random.default_rng([seed, 2])
    points = study.spec.settings(np.random.default_rng(0).random((_TESTED, len(problem.domains))))
    truth = problem.mean(points)
    points, truth = points[np.isfinite(truth)], truth[np.isfinite(truth)]
    new = problem.results(points, rng.integers(problem.case_count, size=len(points)), rng)
    prediction = study.predict(points)
    mean, std = prediction.mean[:, 0], prediction.std[:, 0]
    rival = _by_forest(study.spec, jobs, results, points)
    shares = np.array([*study.importance().values()])
    # Where every setting has been run, both are right but for rounding.
    rounding = 1e-9 * truth.std()
    ours, theirs = (np.sqrt(np.mean((each - truth) ** 2)) + rounding for each in (mean, rival))
    return Score(
        float(ours / theirs),
        float(np.mean(np.abs(new - mean) <= 1.96 * std + rounding)),
        bool(np.isfinite(shares).all() and shares.argmax() == effects.argmax()),
        float(np.abs(shares - effects).max()),
        float(prediction.known.mean()),
        float(prediction.explained[0]),
        float(1 - np.mean((new - mean) ** 2) / new.var()),
    )


def _by_forest(spec: Spec, jobs: Jobs, results: Floats, points: Floats) -> Floats:
    count, rows = len(spec.cases or ()), np.isfinite(results)

    def coded(params: Floats, cases: Ints) -> Floats:
        words = [
            params[:, [index]] == np.arange(len(parameter.choices))
            for index, parameter in enumerate(spec.space)
            if parameter.kind == "choice"
        ]
        numbers = spec.space.to_unit(params)[:, [p.kind != "choice" for p in spec.space]]
        return np.hstack([numbers, *words, cases[:, None] == np.arange(count)])

    forest = ExtraTreesRegressor(random_state=0)
    forest.fit(coded(jobs.params, jobs.cases)[rows], results[rows])
    on_cases = [coded(points, np.full(len(points), case)) for case in range(max(count, 1))]
    return np.mean([forest.predict(inputs) for inputs in on_cases], axis=0)


def _table(scores: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    return scores.groupby(by, sort=False).agg(
        runs=("error", "size"),
        error=("error", lambda errors: np.exp(np.log(errors).mean())),
        worst_error=("error", "max"),
        in_band=("in_band", "mean"),
        least_in_band=("in_band", "min"),
        top_is_right=("top_is_right", "mean"),
        share_error=("share_error", "median"),
        known=("known", "mean"),
        stated=("stated", "mean"),
        explained=("explained", "mean"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help="a JSON line for each run")
    parser.add_argument("--grids", type=Path, help="a folder with the files of benchmarks.grids")
    parser.add_argument("--problems", nargs="*")
    parser.add_argument("--jobs", type=int, nargs="*", choices=[200, 2000], default=[200, 2000])
    parser.add_argument("--seeds", type=int, nargs=2, default=[1, 3], metavar=("FIRST", "LAST"))
    given = parser.parse_args()
    examples = {name: problem for name, (problem, _) in EXAMPLES.items()}
    groups = {"functions": FUNCTIONS, "grids": grid_problems(given.grids) if given.grids else {}}
    groups |= {"other kinds": OTHER_KINDS, "examples": examples}
    group_of = {name: group for group, problems in groups.items() for name in problems}
    given.scores.touch()
    rows = [json.loads(line) for line in given.scores.read_text().splitlines()]
    done = {tuple(row[name] for name in _KEY) for row in rows}

    @cache
    def with_effects(name: str) -> tuple[Problem, Floats]:
        problem = groups[group_of[name]][name]
        return problem, problem.total_effects(2**8 if name == "demo" else 2**13)

    seeds = range(given.seeds[0], given.seeds[1] + 1)
    for seed, name in product(seeds, given.problems or group_of):
        runs = [("auto", EXAMPLES[name][1])] if name in EXAMPLES else product(GOALS, given.jobs)
        for method, count in runs:
            if (key := (name, method, count, seed)) not in done:
                found = score(*with_effects(name), GOALS[method], count, seed)
                rows.append({"group": group_of[name], **dict(zip(_KEY, key, strict=True))})
                rows[-1] |= found._asdict()
                with given.scores.open("a") as file:
                    print(json.dumps(rows[-1]), file=file)
    for by in (["problem", "search", "jobs"], ["group"]):
        print(_table(pd.DataFrame(rows), by).round(3).to_string())


if __name__ == "__main__":
    main()
