"""A scaling law, fitted to a job's probe runs and shrunk toward the curves of similar jobs.

The law is Gunther's: on m times the first probe's cores, a run takes
(1 + a (m - 1) + b m (m - 1)) / m of that probe's time. Without b, it is Amdahl's.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from assessment.forecast.cores.curves import cost
from assessment.forecast.cores.examples import Examples, Reading
from assessment.forecast.cores.preparation import Preparation
from assessment.forecast.model_file import Arrays, matrix
from assessment.forecast.splits import folds
from specs.arrays import Floats, Ints

_FOLDS, _MOST_CURVES = 4, 5000
# Validation takes the first of equals, so each starts with the plainest.
_NEIGHBOURS, _TERMS, _SHRINKAGES = (256, 64, 16, 4, 1), (1, 2), (0.0, 0.25, 0.5, 1.0)


class Form(NamedTuple):
    neighbours: int  # how many similar jobs there are
    terms: int  # 1 for Amdahl's law, and 2 for Gunther's
    shrinkage: float  # the similar jobs' weight, beside that of the job's own law


class Law:
    def __init__(
        self,
        inputs: Sequence[str],
        word_counts: Sequence[int],
        reading: Reading,
        form: Form,
        arrays: Arrays,
    ) -> None:
        """Raises ValueError unless the arrays fit these inputs."""
        self.form, self._arrays, self._tolerance = form, arrays, reading.tolerance or 0
        self._preparation, self.counts = Preparation(word_counts, arrays), arrays["counts"]
        points = matrix(arrays, "points", None, self._preparation.columns)
        self._curves = matrix(arrays, "curves", len(points), len(self.counts))
        self._search = KDTree(points)
        self._first, *others = reading.probes or [1]
        self._probes = {n: inputs.index(f"speedup_{n}") for n in others if f"speedup_{n}" in inputs}
        if form not in product(_NEIGHBOURS, _TERMS, _SHRINKAGES):
            raise ValueError("its law has no known form")

    @classmethod
    def fit(cls, examples: Examples, form: Form) -> "Law":
        assert examples.curves
        preparation = Preparation.fit(examples.inputs, examples.word_counts)
        arrays: Mapping[str, Floats] = {
            **preparation.arrays(),
            "counts": examples.curves.counts,
            "points": preparation.apply(examples.inputs),
            "curves": examples.curves.logarithms(),
        }
        return cls(examples.names, examples.word_counts, examples.reading, form, arrays)

    def arrays(self) -> Arrays:
        return self._arrays

    def predict(self, inputs: Floats) -> Floats:
        neighbours, terms, shrinkage = self.form
        return self.cheapest(self.own(inputs, terms), self.similar(inputs, neighbours), shrinkage)

    def own(self, inputs: Floats, terms: int) -> Floats:
        """[jobs, counts]: the logarithm of the time by each job's law. NaN if it has no probe."""
        multiples = np.array(list(self._probes)) / self._first
        speedups = inputs[:, list(self._probes.values())]
        efficiencies = np.where(speedups > 0, speedups / multiples, 0)
        # These are the terms over the overhead that was measured, so errors count relatively.
        design = efficiencies[:, :, None] * _overheads(multiples)
        wanted = np.where(speedups > 0, 1 - efficiencies, 0)[:, :, None]
        amdahl = (np.linalg.pinv(design[:, :, :1]) @ wanted)[:, :, 0].clip(0) * [1, 0]
        both = (np.linalg.pinv(design) @ wanted)[:, :, 0]
        has_both = (terms == 2) & ((speedups > 0).sum(axis=1) > 1) & (both[:, 1] > 0)
        fitted = np.where(has_both[:, None], both.clip(0), amdahl)
        every = self.counts / self._first
        logarithms = np.log((1 + fitted @ _overheads(every.clip(1)).T) / every)
        return np.where((speedups > 0).any(axis=1, keepdims=True), logarithms, np.nan)

    def similar(self, inputs: Floats, neighbours: int) -> Floats:
        """[jobs, counts]: the mean logarithm of the times of the nearest jobs that were run."""
        ranks = list(range(1, min(neighbours, len(self._curves)) + 1))
        nearest = np.asarray(self._search.query(self._preparation.apply(inputs), ranks)[1])
        return np.asarray(sum(self._curves[rank] for rank in nearest.T) / len(ranks))

    def cheapest(self, own: Floats, similar: Floats, shrinkage: float) -> Floats:
        curves = np.where(np.isnan(own), similar, own + shrinkage * (similar - own))
        return np.asarray(self.counts[cost(self.counts, curves, self._tolerance).argmin(axis=1)])


def fit_law(examples: Examples, groups: Ints, seed: int) -> tuple[list[str], Law, float]:
    """The inputs and the law whose counts cost least in cross-validation, and that mean cost."""
    sample = np.random.default_rng(seed).permutation(len(examples)) < _MOST_CURVES
    examples, groups = examples.rows(sample), groups[sample]
    speedups = [f"speedup_{count}" for count in examples.reading.probes or ()]
    choices = filter(None, ([name for name in examples.names if name in speedups], examples.names))
    costs: dict[tuple[tuple[str, ...], Form], float] = defaultdict(float)
    for names, is_held in product(dict.fromkeys(map(tuple, choices)), folds(groups, _FOLDS, seed)):
        rest, held = (examples.rows(rows).only(names) for rows in (~is_held, is_held))
        law = Law.fit(rest, Form(_NEIGHBOURS[0], _TERMS[0], _SHRINKAGES[0]))
        own = {terms: law.own(held.inputs, terms) for terms in _TERMS}
        similar = {count: law.similar(held.inputs, count) for count in _NEIGHBOURS}
        for form in map(Form._make, product(_NEIGHBOURS, _TERMS, _SHRINKAGES)):
            counts = law.cheapest(own[form.terms], similar[form.neighbours], form.shrinkage)
            costs[names, form] += held.costs(counts).sum() / len(examples)
    names, form = min(costs, key=lambda choice: round(costs[choice], 9))
    return list(names), Law.fit(examples.only(names), form), costs[names, form]


def _overheads(multiples: Floats) -> Floats:
    return np.column_stack([multiples - 1, multiples * (multiples - 1)])
