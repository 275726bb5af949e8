"""`KotreeSampler` and Optuna's default on a real conditional space: a small network on digits.

The figure is the least log loss on held-out images in 100 trials, with and without pruning. The
network's seed is fixed, so each width draws other weights, and the objective is exact but rough.
"""

import argparse
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import optuna
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from benchmarks import resuming
from benchmarks.optuna_sampler import SAMPLERS

PRUNERS = {"none": optuna.pruners.NopPruner, "median": optuna.pruners.MedianPruner}
IMAGES, HELD_IMAGES, DIGITS, HELD_DIGITS = train_test_split(
    *load_digits(return_X_y=True), train_size=500, random_state=0
)


def objective(trial: optuna.Trial) -> float:
    solver = trial.suggest_categorical("solver", ["sgd", "adam"])
    momentum = trial.suggest_float("momentum", 0, 0.99) if solver == "sgd" else 0
    layers = range(trial.suggest_int("layers", 1, 3))
    network = MLPClassifier(
        [trial.suggest_int(f"width {layer}", 4, 64, log=True) for layer in layers],
        trial.suggest_categorical("activation", ["relu", "tanh", "logistic"]),
        solver=solver,
        momentum=momentum,
        alpha=trial.suggest_float("alpha", 1e-6, 10, log=True),
        learning_rate_init=trial.suggest_float("rate", 1e-5, 1, log=True),
        batch_size=100,
        random_state=0,
    )
    for epoch in range(8):
        network.partial_fit(IMAGES, DIGITS, classes=range(10))
        trial.report(loss := log_loss(HELD_DIGITS, network.predict_proba(HELD_IMAGES)), epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return float(loss)


def least_loss(pruner: str, sampler: str, seed: int) -> float:
    study = optuna.create_study(sampler=SAMPLERS[sampler](seed=seed), pruner=PRUNERS[pruner]())
    study.optimize(objective, 100, catch=[ValueError])  # the weights may overflow
    return study.best_value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help=resuming.HELP)
    parser.add_argument("--seeds", nargs="*", type=int, default=range(1, 11))
    parser.add_argument("--samplers", nargs="*", choices=SAMPLERS, default=[*SAMPLERS])
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    finished, keys = (
        resuming.Finished(given.scores),
        [*product(PRUNERS, given.samplers, given.seeds)],
    )
    losses = pd.Series({key: finished.figures([*key], partial(least_loss, *key)) for key in keys})
    print(losses.groupby(level=[0, 1]).agg(["mean", "sem", "median", "max"]).round(3))


if __name__ == "__main__":
    main()
