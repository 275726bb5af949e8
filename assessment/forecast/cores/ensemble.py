"""Fits the members, and combines those that ARRE selects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from assessment.forecast.cores import arre
from assessment.forecast.cores.examples import Examples
from assessment.forecast.cores.members import Machines, Member, Neighbours, Trees
from assessment.forecast.cores.preparation import Preparation
from assessment.forecast.model_file import Arrays, prefixed, under
from assessment.forecast.splits import folds
from specs.arrays import Floats, Ints

_FOLDS = 4

FAMILIES: dict[str, type[Member]] = {"neighbours": Neighbours, "trees": Trees, "SVM": Machines}
# A member's name starts with its family's.
CANDIDATES: dict[str, dict[str, Any]] = {
    "neighbours, 1": {"k": 1},
    "neighbours, 3": {"k": 3},
    "neighbours, 8": {"k": 8},
    "trees, deep": {"extra": False, "tried": 0.4, "leaf": 1},
    "trees, shallow": {"extra": False, "tried": 0.6, "leaf": 4},
    "trees, random cuts": {"extra": True, "tried": 1.0, "leaf": 1},
    "SVM, narrow": {"sharpness": 1.0, "cost": 3.0},
    "SVM, wide": {"sharpness": 0.3, "cost": 100.0},
}


@dataclass(frozen=True, eq=False)
class Ensemble:
    preparation: Preparation
    counts: Floats  # the core count of each class
    members: Mapping[str, Member]
    weights: Mapping[str, float]  # of the members that vote

    def predict(self, inputs: Floats) -> Floats:
        rows = self.preparation.apply(inputs)
        votes = [weight * self.members[name].shares(rows) for name, weight in self.weights.items()]
        predicted: Floats = self.counts[np.sum(votes, axis=0).argmax(axis=1)]
        return predicted

    def arrays(self) -> Arrays:
        arrays = {"counts": self.counts, **self.preparation.arrays()}
        for place, name in enumerate(self.weights):
            arrays |= prefixed(f"{place}.", self.members[name].arrays())
        return arrays

    @classmethod
    def restore(cls, word_counts: list[int], shares: Any, arrays: Arrays) -> "Ensemble":
        preparation, counts = Preparation(word_counts, arrays), arrays["counts"]
        weights = {str(name): float(weight) for name, weight in dict(shares).items()}
        if not weights or not all(0 < weight <= 1 for weight in weights.values()):
            raise ValueError("its members have no weights")
        shape = preparation.columns, len(counts)
        members = {
            name: FAMILIES[family_of(name)](under(f"{place}.", arrays), *shape)
            for place, name in enumerate(weights)
        }
        return cls(preparation, counts, members, weights)

    def alone(self, name: str) -> "Ensemble":
        return replace(self, weights={name: 1.0})


class Fitted(NamedTuple):
    ensemble: Ensemble
    ranked: list[str]  # all candidates, best first in cross-validation
    held_out: Floats  # the count that each example got there


def family_of(name: str) -> str:
    return name.partition(",")[0]


def fit(examples: Examples, groups: Ints, seed: int) -> Fitted:
    """Selects by cross-validation that keeps each group together, and then fits all the rows."""
    counts = np.unique(examples.labels)
    shares = {name: np.empty((len(examples), len(counts))) for name in CANDIDATES}
    for is_held in folds(groups, _FOLDS, seed):
        trial = _fit_candidates(examples.rows(~is_held), counts, seed, is_trial=True)
        rows = trial.preparation.apply(examples.inputs[is_held])
        for name, member in trial.members.items():
            shares[name][is_held] = member.shares(rows)
    weights = arre.select(shares, examples.labels)
    ensemble = replace(_fit_candidates(examples, counts, seed, is_trial=False), weights=weights)
    votes = np.sum([weight * shares[name] for name, weight in weights.items()], axis=0)
    return Fitted(ensemble, arre.rank(shares, examples.labels), counts[votes.argmax(axis=1)])


def _fit_candidates(examples: Examples, counts: Floats, seed: int, *, is_trial: bool) -> Ensemble:
    preparation = Preparation.fit(examples.inputs, examples.word_counts)
    rows, labels = preparation.apply(examples.inputs), np.searchsorted(counts, examples.labels)
    members = {
        name: FAMILIES[family_of(name)].fit(
            rows, labels, len(counts), seed, is_trial=is_trial, **settings
        )
        for name, settings in CANDIDATES.items()
    }
    return Ensemble(preparation, counts, members, {})
