"""Fitting the law and the ensemble, choosing between them, and testing them beside their rivals."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from assessment.forecast.cores import ensemble, fbca
from assessment.forecast.cores.ensemble import FAMILIES, Ensemble, Fitted, family_of
from assessment.forecast.cores.examples import FEWEST_PROGRAMS, Examples
from assessment.forecast.cores.law import Law, fit_law
from assessment.forecast.cores.model import CoresModel
from assessment.forecast.cores.scores import Score, score
from assessment.forecast.encoding import Encoding
from assessment.forecast.model_file import Card
from assessment.forecast.models import require
from assessment.forecast.splits import held_out
from assessment.telemetry.quantities import units_in
from specs import InputError
from specs.arrays import Floats, Ints
from specs.errors import suggest

METHODS = ("law", "ensemble")
TEST_SHARE = 0.3
_PLAIN_TREES = 100


@dataclass(frozen=True)
class Options:
    method: str | None = None  # by default, the one whose counts cost least in cross-validation
    all_inputs: bool = False  # whether FBCA removes none
    seed: int = 1


class Candidate(NamedTuple):
    inputs: list[str]
    chooser: Ensemble | Law
    cost: float  # in cross-validation

    def predict(self, examples: Examples) -> Floats:
        return self.chooser.predict(examples.only(self.inputs).inputs)


@dataclass(frozen=True, eq=False)
class Comparison:
    split: str  # random or by program
    method: str  # the one that validation chose
    offered: list[str]  # inputs
    selected: list[str]  # those that the ensemble and its members take
    members: dict[str, float]  # by weight
    best_member: str  # in cross-validation on the training rows
    scores: dict[str, Score]  # a family of members has that of its best in cross-validation
    actual: Floats
    predicted: Floats


def train(examples: Examples, options: Options) -> CoresModel:
    """Measures the error on held-out configurations, and then fits all of them."""
    # A model that is not told the program is meant for other programs, and is validated on them.
    by_program = examples.program not in examples.names and _has_programs(examples)
    # These rows have no say in the choices, so that the card's error is an honest one.
    is_held = held_out(_groups(examples, by_program), TEST_SHARE, options.seed)
    method, (names, chooser, _) = _best(examples, by_program, options)
    _, trial = _best(examples.rows(~is_held), by_program, options)
    held = examples.rows(is_held)
    validation = asdict(score(held, trial.predict(held)))
    card = Card(
        kind="cores",
        method=method,
        target=examples.target,
        inputs=names,
        units=units_in(examples.table, names),
        validation={name: value for name, value in validation.items() if np.isfinite(value)},
        settings={
            "levels": examples.only(names).levels,
            "members": chooser.weights if isinstance(chooser, Ensemble) else {},
            "form": chooser.form._asdict() if isinstance(chooser, Law) else None,
            "reading": asdict(examples.reading),
            "settings": examples.settings,
            "examples": len(examples),
        },
    )
    return CoresModel(card, chooser)


def compare(examples: Examples, options: Options) -> tuple[list[Comparison], list[str]]:
    """On a random split and on one by program, and why the second is missing if it is."""
    comparisons = [_compare(examples, False, options)]
    # A new program's name tells nothing, to any of the models.
    others = [name for name in examples.names if name != examples.program]
    if not examples.program:
        return comparisons, ["For the split by program, name its column with --program."]
    if not _has_programs(examples):
        return comparisons, [f"The split by program needs {FEWEST_PROGRAMS} different programs."]
    if not others:
        return comparisons, [f"The split by program needs an input besides {examples.program}."]
    return [*comparisons, _compare(examples.only(others), True, options)], []


def _best(examples: Examples, by_program: bool, options: Options) -> tuple[str, Candidate]:
    groups, candidates = _groups(examples, by_program), {}
    for method in _methods(examples, options):
        if method == "law":
            candidates[method] = Candidate(*fit_law(examples, groups, options.seed))
        else:
            candidates[method] = _fit_ensemble(examples, groups, options)[0]
    return min(candidates.items(), key=lambda item: item[1].cost)


def _methods(examples: Examples, options: Options) -> list[str]:
    method = options.method
    if method and method not in METHODS:
        raise InputError(f"there is no method '{method}' for cores{suggest(method, METHODS)}")
    if method == "law" and not examples.curves:
        raise InputError(f"a law needs scaling runs, but {examples.target} holds the best count")
    return [method] if method else list(METHODS) if examples.curves else ["ensemble"]


def _fit_ensemble(examples: Examples, groups: Ints, options: Options) -> tuple[Candidate, Fitted]:
    require("sklearn")
    with _many_classes_allowed():
        names = examples.names
        if not options.all_inputs:
            names = fbca.select(examples, groups, options.seed)
        fitted = ensemble.fit(examples.only(names), groups, options.seed)
    cost = examples.costs(fitted.held_out).mean() if examples.curves else 0
    return Candidate(names, fitted.ensemble, cost), fitted


def _compare(examples: Examples, by_program: bool, options: Options) -> Comparison:
    methods = _methods(examples, options)
    is_test = held_out(_groups(examples, by_program), TEST_SHARE, options.seed)
    training, test = examples.rows(~is_test), examples.rows(is_test)
    groups, candidates = _groups(training, by_program), {}
    if examples.curves:
        candidates["law"] = Candidate(*fit_law(training, groups, options.seed))
    selected, (voters, ranked, _) = _fit_ensemble(training, groups, options)
    candidates["ensemble"] = on_all = selected
    members = {"best member": ranked[0]}
    members |= {f: next(name for name in ranked if family_of(name) == f) for f in FAMILIES}
    candidates |= {key: selected._replace(chooser=voters.alone(members[key])) for key in members}
    if selected.inputs != examples.names:
        on_all = _fit_ensemble(training, groups, Options(all_inputs=True, seed=options.seed))[0]
    candidates["ensemble on all inputs"] = on_all
    predicted = {name: candidate.predict(test) for name, candidate in candidates.items()}
    predicted["plain forest"] = _plain_forest(training, test, options.seed)
    counts, times_best = np.unique(training.labels, return_counts=True)
    predicted["constant"] = np.full(len(test), counts[times_best.argmax()])
    if examples.curves:
        predicted["most cores"] = np.full(len(test), examples.curves.counts[-1])
    method = min(methods, key=lambda name: candidates[name].cost)
    return Comparison(
        split="by program" if by_program else "random",
        method=method,
        offered=examples.names,
        selected=selected.inputs,
        members=dict(voters.weights),
        best_member=ranked[0],
        scores={name: score(test, values) for name, values in predicted.items()},
        actual=test.labels,
        predicted=predicted[method],
    )


def _plain_forest(training: Examples, test: Examples, seed: int) -> Floats:
    """scikit-learn's, with its defaults, on all the inputs."""
    from sklearn.ensemble import RandomForestClassifier

    encoding = Encoding.fit(training.inputs, training.word_counts, logs=True)
    forest = RandomForestClassifier(_PLAIN_TREES, random_state=seed)
    with _many_classes_allowed():
        forest.fit(encoding.encode(training.inputs), training.labels)
    return np.asarray(forest.predict(encoding.encode(test.inputs)))


@contextmanager
def _many_classes_allowed() -> Iterator[None]:
    """scikit-learn warns at every fit if a small table has many different counts."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def _has_programs(examples: Examples) -> bool:
    return bool(examples.programs.max() + 1 >= FEWEST_PROGRAMS)


def _groups(examples: Examples, by_program: bool) -> Ints:
    return examples.programs if by_program else examples.copies
