"""`auto`'s front beside those of pymoo's NSGA-II and SMS-EMOA, and of Optuna's default.

The table has the mean shortfall from the reference front's hypervolume. A rival is scored on all
its results, and `auto` on the bounded front that it reports. `auto` was tuned on instances 7
to 9.
"""

import argparse
import heapq
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import resuming, wide_fleet
from benchmarks.front_problems import FrontProblem, biobj, dtlz
from generator import Study
from specs.arrays import Floats, Ints

FEW_JOBS, FEW_OUT = 200, 4
GROUPS = {
    "biobj 5-D": (partial(biobj, 5), range(1, 56)),
    "biobj 10-D": (partial(biobj, 10), range(1, 56)),
    "DTLZ": (partial(dtlz, shifted=False), range(1, 8)),
    "DTLZ shifted": (partial(dtlz, shifted=True), range(1, 8)),
}


class Method:
    """Keeps all results, which are a rival's answer."""

    def __init__(self) -> None:
        self._told: list[Floats] = []

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        self._told.append(values)

    def abandon(self, ids: Ints) -> None:
        pass

    def front(self) -> Floats:
        return np.vstack(self._told)


class Auto(Method):
    def __init__(self, problem: FrontProblem, seed: int) -> None:
        self.study = Study(problem.spec, seed=seed)

    def ask(self, count: int, share_of_run: float) -> Floats:
        return self.study.ask(count).params

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        self.study.tell(ids, values)

    def abandon(self, ids: Ints) -> None:
        self.study.abandon(ids)

    def front(self) -> Floats:
        return np.array([point.goals for point in self.study.front()])


class Pymoo(Method):
    """With its own mating and survival, but no wait for a generation."""

    def __init__(self, name: str, size: int, problem: FrontProblem, seed: int) -> None:
        from pymoo.algorithms.moo.nsga2 import NSGA2
        from pymoo.algorithms.moo.sms import SMSEMOA
        from pymoo.core.problem import Problem

        super().__init__()
        self._problem = Problem(
            len(problem.low), len(problem.ideal), xl=problem.low, xu=problem.high
        )
        self._algorithm = {"NSGA-II": NSGA2, "SMS-EMOA": SMSEMOA}[name](pop_size=size)
        self._rng, self._size, self._population = np.random.default_rng(seed), size, None

    def ask(self, count: int, share_of_run: float) -> Floats:
        problem, algorithm = self._problem, self._algorithm
        points = self._rng.uniform(problem.xl, problem.xu, (count, problem.n_var))
        if self._population is not None and len(self._population) >= self._size:
            young = algorithm.mating.do(
                problem, self._population, count, algorithm=algorithm, random_state=self._rng
            )
            points[: len(young)] = young.get("X")
        return points

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        from pymoo.core.population import Population

        super().tell(ids, points, values, costs)
        merged = Population.new(X=points, F=values)
        if self._population is not None:
            merged = Population.merge(self._population, merged)
        self._population = self._algorithm.survival.do(
            self._problem, merged, n_survive=min(self._size, len(merged)), random_state=self._rng
        )


class Optuna(Method):
    def __init__(self, problem: FrontProblem, seed: int) -> None:
        import optuna

        super().__init__()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        directions = ["minimize"] * len(problem.ideal)
        default = type(optuna.create_study(directions=directions).sampler)
        self._study = optuna.create_study(directions=directions, sampler=default(seed=seed))
        self._ranges = [*enumerate(zip(problem.low, problem.high, strict=True))]

    def ask(self, count: int, share_of_run: float) -> Floats:
        trials = (self._study.ask() for _ in range(count))
        return np.array(
            [[t.suggest_float(f"x{index}", *ends) for index, ends in self._ranges] for t in trials]
        )

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        super().tell(ids, points, values, costs)
        for job, goals in zip(ids.tolist(), values.tolist(), strict=True):
            self._study.tell(job, goals)


def _pymoo(*sizes: int) -> dict[str, partial[Pymoo]]:
    pairs = product(("NSGA-II", "SMS-EMOA"), sizes)
    return {f"{name}/{size}": partial(Pymoo, name, size) for name, size in pairs}


# pymoo's default population is 100. A smaller one suits these budgets better.
METHODS = {
    "200 jobs": {"auto": Auto, "Optuna": Optuna, **_pymoo(10, 25)},
    "wide": {"auto": Auto, **_pymoo(30, 100)},
}


def run_few(method: Method, problem: FrontProblem, seed: int) -> None:
    rng, out, made, now = np.random.default_rng([seed, 7]), [], 0, 0.0
    while made < FEW_JOBS or out:
        while made < FEW_JOBS and len(out) < FEW_OUT:
            heapq.heappush(out, (now + rng.lognormal(), made, method.ask(1, made / FEW_JOBS)))
            made += 1
        now, job, point = heapq.heappop(out)
        method.tell(np.array([job]), point, problem.function(point), np.array([np.nan]))


def shortfall(budget: str, group: str, name: str, instance: int, number: int) -> float:
    problem, seed = GROUPS[group][0](number, instance), 100 * instance + number
    method = METHODS[budget][name](problem, seed)
    if budget == "wide":
        wide_fleet.run(method, problem.function, wide_fleet.Conditions(), seed)
    else:
        run_few(method, problem, seed)
    return problem.shortfall(method.front())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help=resuming.HELP)
    parser.add_argument("--budgets", nargs="*", choices=METHODS, default=[*METHODS])
    parser.add_argument("--groups", nargs="*", choices=GROUPS, default=[*GROUPS])
    parser.add_argument("--methods", nargs="*")
    parser.add_argument("--instance", type=int, default=1, help="DTLZ gets the next two as well")
    given = parser.parse_args()
    finished, rows = resuming.Finished(given.scores), []
    for budget, group in product(given.budgets, given.groups):
        names = [name for name in METHODS[budget] if name in (given.methods or [name])]
        instances = range(given.instance, given.instance + (3 if "DTLZ" in group else 1))
        for key in product([budget], [group], names, instances, GROUPS[group][1]):
            rows.append([*key, finished.figures([*key], partial(shortfall, *key))])
    runs = pd.DataFrame(rows, columns=["budget", "group", "method", "instance", "problem", "lack"])
    for budget, own in runs.groupby("budget", sort=False):
        each = own.pivot_table("lack", ["group", "problem"], "method", sort=False)
        print(budget, each.groupby("group", sort=False).mean().round(4), sep="\n")
        if "auto" in each and each.shape[1] > 1:
            is_behind = each["auto"] > each.drop(columns="auto").min(axis=1)
            print("auto is behind some rival on:", *each.index[is_behind])


if __name__ == "__main__":
    main()
