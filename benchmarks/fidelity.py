"""`auto` with a fidelity, beside `auto` at full fidelity and Optuna's Hyperband, at equal CPU.

The CPU is counted in full runs. The tables have the true regret of the recommended setting, cut at
1e-10. `auto` has 4 jobs out. Hyperband runs one at a time, and pays only for the steps that it adds
to a trial. `auto` was tuned on seeds from 100 up.
"""

import argparse
import heapq
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import resuming
from benchmarks.fidelity_problems import PROBLEMS, Problem
from generator import NoBestError, Study
from specs.arrays import Floats

OUT, FLOOR = 4, 1e-10
STOPS = 30, 100, 150


def by_auto(problem: Problem, seed: int, *, has_fidelity: bool) -> Iterator[Floats | None]:
    """Gives its answer at each stop."""
    study, rng = (
        Study(problem.spec(has_fidelity=has_fidelity), seed=seed),
        np.random.default_rng(seed),
    )
    size, most = len(problem.low), problem.steps[1]
    out, now, spent = [], 0.0, 0.0
    for stop in STOPS:
        while spent < stop:
            jobs = study.ask(OUT - len(out))
            for job, params in zip(jobs.ids.tolist(), jobs.params, strict=True):
                steps = int(params[size]) if has_fidelity else most
                heapq.heappush(out, (now + steps * rng.lognormal(), job, params[:size], steps))
            now, job, point, steps = heapq.heappop(out)
            value = problem.function(point, steps) + problem.noise * rng.standard_normal()
            study.tell([job], [value], cpu_time=10 * steps / most)
            spent += steps / most
        answer = None
        with suppress(NoBestError):
            answer = study.spec.space.row(study.best().params)[:size]
        yield answer


def by_hyperband(problem: Problem, seed: int) -> Iterator[Floats | None]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    (fewest, most), rng, spent = problem.steps, np.random.default_rng(seed), 0.0
    # With rungs down to a 40,000th of a full run it would need a million trials.
    first = max(fewest, most // 243)
    pruner, sampler = (
        optuna.pruners.HyperbandPruner(first, most),
        optuna.samplers.TPESampler(seed=seed),
    )
    study = optuna.create_study(study_name=str(seed), sampler=sampler, pruner=pruner)
    rungs = [*(first * 3**rung for rung in range(12) if first * 3**rung < most), most]
    ranges = [*enumerate(zip(problem.low, problem.high, strict=True))]
    for stop in STOPS:
        while spent < stop:
            trial = study.ask()
            point = np.array([trial.suggest_float(f"x{index}", *ends) for index, ends in ranges])
            for steps in rungs:
                value = problem.function(point, steps) + problem.noise * rng.standard_normal()
                trial.report(value, steps)
                if steps < most and trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    break
            else:
                study.tell(trial, value)
            spent += steps / most
        yield np.array([*study.best_params.values()])


METHODS = {
    "fidelity": partial(by_auto, has_fidelity=True),
    "full": partial(by_auto, has_fidelity=False),
    "Hyperband": by_hyperband,
}


def regrets(name: str, method: str, seed: int) -> list[float]:
    problem = PROBLEMS[name](np.random.default_rng([seed, 1]))
    answers = METHODS[method](problem, seed)
    return [np.inf if point is None else max(problem.regret(point), FLOOR) for point in answers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help=resuming.HELP)
    parser.add_argument("--problems", nargs="*", choices=PROBLEMS, default=[*PROBLEMS])
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=[*METHODS])
    parser.add_argument("--seeds", nargs="*", type=int, default=range(1, 21))
    given = parser.parse_args()
    finished, keys = (
        resuming.Finished(given.scores),
        product(given.problems, given.methods, given.seeds),
    )
    runs = {key: finished.figures([*key], partial(regrets, *key)) for key in keys}
    table = pd.DataFrame(runs, index=STOPS).T.groupby(level=[0, 1], sort=False)
    kinds = {"mean": table.mean(), "geometric mean": table.agg(lambda r: np.exp(np.log(r).mean()))}
    print(pd.concat(kinds, axis=1).to_string(float_format="{:.1e}".format))


if __name__ == "__main__":
    main()
