"""`auto` and Optuna's TPE tune minisat on 12 random formulas, and are scored on 120 fresh ones.

The formulas have 90 to 150 variables. A score is the mean number of conflicts as a share of that
of minisat's defaults, which a method may be given. The budget counts runs of the solver, one at a
time. TPE runs a setting on every formula, or with Optuna's Wilcoxon pruner only until it has lost.
"""

import argparse
import random
import re
import subprocess
import warnings
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

from benchmarks import resuming
from generator import Study
from generator.study import engine_of
from specs import Spec, parse_spec

SIZES = [90, 100, 100, 110, 110, 120, 120, 130, 130, 140, 140, 150]
_FRESH_SETS, _CLAUSES_PER_VARIABLE = 10, 4.3
_SPEC = """
@cases formulas.csv
@parameter var_decay real [0.5 0.999] default 0.95
@parameter rnd_freq real [0 0.5] default 0
@parameter rfirst integer [1 1000] log default 100
@parameter rinc real [1.1 4] default 2
@parameter luby choice [-luby -no-luby] default -luby
@parameter phase choice [0 1 2] default 2
@parameter ccmin choice [0 1 2] default 2
@metric conflicts
@goal minimize conflicts
"""
_OPTIONS = (
    "-var-decay={var_decay} -rnd-freq={rnd_freq} -rfirst={rfirst} -rinc={rinc} {luby} "
    "-phase-saving={phase} -ccmin-mode={ccmin}"
)
Setting = Mapping[str, object]
Solver = Callable[[Setting, int], float]  # gives the conflicts on one of the 12


@cache
def formula(number: int) -> str:
    rng, size = random.Random(100 + number), SIZES[number % len(SIZES)]
    clauses = [
        " ".join(str(v * rng.choice((1, -1))) for v in rng.sample(range(1, size + 1), 3)) + " 0\n"
        for _ in range(int(size * _CLAUSES_PER_VARIABLE))
    ]
    return f"p cnf {size} {len(clauses)}\n" + "".join(clauses)


def conflicts(setting: Setting, number: int) -> float:
    command = ["minisat", *_OPTIONS.format_map(setting).split()]
    # It exits with 10 or 20.
    run = subprocess.run(command, input=formula(number), capture_output=True, text=True)
    return float(re.findall(r"^conflicts\s*: (\d+)", run.stdout, re.MULTILINE)[0])


def load_spec(*, defaults: bool) -> Spec:
    cases = "\n".join(["number", *map(str, range(len(SIZES)))])
    return parse_spec(_SPEC if defaults else re.sub(" default.*", "", _SPEC), cases=cases)


def _auto(spec: Spec, solve: Solver, runs: int, seed: int) -> Setting:
    """It knows how many runs are left, as under `kotree run --jobs`."""
    engine = engine_of(study := Study(spec, seed=seed))
    for left in range(runs, 0, -1):
        job = study.ask(1) if engine.defaults else engine.confirm(1, None, left) or engine.search(1)
        study.tell(job.ids, [solve(spec.space.describe(job.params[0]), int(job.cases[0]))])
    return study.best().params


def _tpe(spec: Spec, solve: Solver, runs: int, seed: int, *, prunes: bool) -> Setting:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    pruner = optuna.pruners.WilcoxonPruner() if prunes else optuna.pruners.NopPruner()
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner)
    if spec.space.defaults is not None:
        study.enqueue_trial(spec.space.describe(spec.space.defaults))
    rng = np.random.default_rng(seed)
    while runs >= len(SIZES):
        trial, counts = study.ask(), []
        for p in spec.space:
            if p.choices:
                trial.suggest_categorical(p.name, p.choices)
            elif p.kind == "integer":
                trial.suggest_int(p.name, int(p.low), int(p.high), log=p.log)
            else:
                trial.suggest_float(p.name, p.low, p.high)
        for number in rng.permutation(len(SIZES)).tolist():
            counts.append(solve(trial.params, number))
            trial.report(counts[-1], number)
            if trial.should_prune():
                break
        runs -= len(counts)
        if len(counts) == len(SIZES):
            study.tell(trial, np.mean(counts))
        else:
            # Optuna's advice is to tell an estimate. This one allows for the formulas left out.
            best = study.best_trial.intermediate_values
            same = sum(best[number] for number in study.trials[-1].intermediate_values)
            study.tell(trial, study.best_value * max(sum(counts) / same, 1.001))
    return study.best_params


METHODS = {
    "auto": _auto,
    "TPE": partial(_tpe, prunes=False),
    "TPE, pruned": partial(_tpe, prunes=True),
}


def _fresh_mean(setting: Setting) -> float:
    numbers = range(len(SIZES), (1 + _FRESH_SETS) * len(SIZES))
    return float(np.mean([conflicts(setting, number) for number in numbers]))


@cache
def _of_defaults() -> float:
    space = load_spec(defaults=True).space
    return _fresh_mean(space.describe(space.resting))


def score(method: str, defaults: bool, runs: int, seed: int) -> float:
    setting = METHODS[method](load_spec(defaults=defaults), conflicts, runs, seed)
    return _fresh_mean(setting) / _of_defaults()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help=resuming.HELP)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=[*METHODS])
    parser.add_argument("--seeds", nargs="*", type=int, default=range(1, 11))
    given = parser.parse_args()
    finished = resuming.Finished(given.scores)
    rows = []
    for seed, defaults, runs, method in product(
        given.seeds, (False, True), (192, 960), given.methods
    ):
        key = [method, defaults, runs, seed]
        rows.append((method, defaults, runs, finished.figures(key, partial(score, *key))))
    table = pd.DataFrame(rows, columns=["method", "given the defaults", "runs", "score"])
    scores = table.groupby(["given the defaults", "runs", "method"], sort=False).score
    print(scores.agg(["mean", "sem", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
