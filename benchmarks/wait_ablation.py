"""What helps against overfitting: balanced accuracy on validation jobs, a change at a time."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from assessment.forecast.wait import features
from assessment.forecast.wait.boosting import boost
from assessment.forecast.wait.features import ABSENT, VARIABLES, View, squashed, variables
from assessment.forecast.wait.learning import Lesson, balanced
from assessment.forecast.wait.networks import descend
from assessment.forecast.wait.replay import Singles, States
from assessment.forecast.wait.swf import read_swf
from assessment.forecast.wait.training import TEST_SHARE, lesson_from, split_in_time
from benchmarks.forecast_wait import LOGS
from specs.arrays import Floats, Ints

IDS = ("job_number", "user_id", "group_id", "application_number")
WITHOUT_IDS = [name for name in VARIABLES if name not in IDS]


def graph_of(lesson: Lesson, names: list[str], *, as_logarithms: bool) -> list[View]:
    """The target and the others by these variables alone, as z-scores."""
    columns = [VARIABLES.index(name) for name in names]

    def chosen(nodes: Singles) -> Singles:
        return squashed(nodes[..., columns]) if as_logarithms else nodes[..., columns]

    sample = chosen(variables(lesson.states, lesson.training.rows[::50]))
    mean, deviation = sample.mean(axis=(0, 1)), sample.std(axis=(0, 1)) + 1e-3

    def target(states: States, rows: Ints) -> Singles:
        return (chosen(variables(states, rows)[:, 0]) - mean) / deviation

    def others(states: States, rows: Ints) -> Singles:
        nodes = variables(states, rows)[:, 1:]
        is_there = nodes[:, :, [VARIABLES.index("status")]] != ABSENT
        return np.dstack([is_there, ((chosen(nodes) - mean) / deviation).clip(-6, 6)])

    return [target, others]


def trials(lesson: Lesson) -> Iterator[tuple[str, Floats]]:
    asked = lesson.states, lesson.validation.rows
    without_ids = graph_of(lesson, WITHOUT_IDS, as_logarithms=True)
    graphs = {
        "the 21 variables": graph_of(lesson, list(VARIABLES), as_logarithms=False),
        "as logarithms": graph_of(lesson, list(VARIABLES), as_logarithms=True),
        "without raw ids": without_ids,
        "relative to the target": [without_ids[0], features.relations],
        "with summaries at the target": [features.prospects, features.relations],
    }
    for name, views in graphs.items():
        yield f"network, {name}", (of_network := descend(views, lesson).odds(*asked))
    rows, classes, _ = lesson.training
    weightings = {
        "unweighted": lesson.training._replace(weights=np.ones(len(rows))),
        "class weights": balanced(rows, classes),
        "with less for bursts and old jobs": lesson.training,
    }
    for name, training in weightings.items():
        of_trees = boost(features.summaries, replace(lesson, training=training)).odds(*asked)
        yield f"trees, {name}", of_trees
    yield "ensemble", of_network + of_trees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds swf/")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS)[:3])
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    for name in options.logs:
        log = read_swf(options.data / "swf" / LOGS[name])
        lesson = lesson_from(log, split_in_time(log, TEST_SHARE), options.seed, options.epochs)
        _, classes, weights = lesson.validation
        for trial, odds in trials(lesson):
            accuracy = np.average(odds.argmax(axis=1) == classes, weights=weights)
            print(f"{name} | {trial} | {accuracy:.3f}", flush=True)


if __name__ == "__main__":
    main()
