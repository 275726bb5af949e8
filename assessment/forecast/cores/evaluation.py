"""The ensemble beside its members and its rivals, on configurations that none has seen."""

from dataclasses import dataclass

import numpy as np

from assessment.forecast.cores.ensemble import FAMILIES, family_of
from assessment.forecast.cores.examples import FEWEST_PROGRAMS, Examples, Reading
from assessment.forecast.cores.reader import read_examples
from assessment.forecast.cores.scores import Score, score
from assessment.forecast.cores.training import (
    TEST_SHARE,
    fit_selected,
    groups_of,
    has_programs,
    many_classes_allowed,
)
from assessment.forecast.encoding import Encoding
from assessment.forecast.extra import require
from assessment.forecast.splits import held_out
from specs import Table
from specs.arrays import Floats

PAPER_ACCURACY = 0.9411  # on its authors' runs of the Phold simulation, split at random
_PLAIN_TREES = 100


@dataclass(frozen=True, eq=False)
class Comparison:
    split: str  # random or by program
    offered: list[str]  # inputs
    selected: list[str]  # those that the ensemble and its members take
    members: dict[str, float]  # by weight
    best_member: str  # in cross-validation on the training rows
    # For the ensemble, best member, neighbours, trees, SVM, ensemble on all inputs, plain forest
    # and constant. A family is represented by its best member in cross-validation.
    scores: dict[str, Score]
    actual: Floats
    predicted: Floats


@dataclass(frozen=True)
class Evaluation:
    examples: Examples
    comparisons: list[Comparison]  # the random split is first
    skipped: list[str]  # why a split is missing


def evaluate(
    table: Table, reading: Reading, *, seed: int = 1, all_inputs: bool = False
) -> Evaluation:
    require("sklearn")
    examples = read_examples(table, reading)
    comparisons, skipped = [_compare(examples, False, seed, all_inputs)], []
    # A new program's name tells nothing, to any of the models.
    others = [name for name in examples.names if name != examples.program]
    if not examples.program:
        skipped.append("For the split by program, name its column with --program.")
    elif not has_programs(examples):
        skipped.append(f"The split by program needs {FEWEST_PROGRAMS} different programs.")
    elif not others:
        skipped.append(f"The split by program needs an input besides {examples.program}.")
    else:
        comparisons.append(_compare(examples.only(others), True, seed, all_inputs))
    return Evaluation(examples, comparisons, skipped)


def _compare(examples: Examples, by_program: bool, seed: int, all_inputs: bool) -> Comparison:
    is_test = held_out(groups_of(examples, by_program), TEST_SHARE, seed)
    training, test = examples.rows(~is_test), examples.rows(is_test)
    names, (ensemble, ranked) = fit_selected(training, by_program, seed, all_inputs)
    inputs = test.only(names).inputs
    predicted = {"ensemble": ensemble.predict(inputs)}
    predicted["best member"] = ensemble.alone(ranked[0]).predict(inputs)
    for family in FAMILIES:
        best = next(name for name in ranked if family_of(name) == family)
        predicted[family] = ensemble.alone(best).predict(inputs)
    if names != examples.names:
        ensemble_on_all = fit_selected(training, by_program, seed, all_inputs=True)[1].ensemble
    else:
        ensemble_on_all = ensemble
    predicted["ensemble on all inputs"] = ensemble_on_all.predict(test.inputs)
    predicted["plain forest"] = _plain_forest(training, test, seed)
    counts, times_best = np.unique(training.labels, return_counts=True)
    predicted["constant"] = np.full(len(test), counts[times_best.argmax()])
    return Comparison(
        split="by program" if by_program else "random",
        offered=examples.names,
        selected=names,
        members=dict(ensemble.weights),
        best_member=ranked[0],
        scores={name: score(test, values) for name, values in predicted.items()},
        actual=test.labels,
        predicted=predicted["ensemble"],
    )


def _plain_forest(training: Examples, test: Examples, seed: int) -> Floats:
    """scikit-learn's, with its defaults, on all the inputs."""
    from sklearn.ensemble import RandomForestClassifier

    encoding = Encoding.fit(training.inputs, training.word_counts, logs=True)
    forest = RandomForestClassifier(_PLAIN_TREES, random_state=seed)
    with many_classes_allowed():
        forest.fit(encoding.encode(training.inputs), training.labels)
    predicted: Floats = forest.predict(encoding.encode(test.inputs))
    return predicted
