"""The ensemble's bagged members. Each gives every class a share, and is stored as plain arrays."""

import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import pdtrc

from assessment.forecast.forest import Forest, grow_voters
from assessment.forecast.model_file import Arrays, matrix
from specs.arrays import Floats, Ints

_TREES, _TREES_IN_TRIALS = 150, 40
_MACHINES, _LANDMARKS, _ROWS_A_MACHINE = 3, 200, 3000
_MOST_NEIGHBOURS = 100


class Member(ABC):
    @abstractmethod
    def __init__(self, arrays: Arrays, columns: int, classes: int) -> None:
        """Raises ValueError unless the arrays fit that many columns and classes."""

    @classmethod
    @abstractmethod
    def fit(cls, rows: Floats, labels: Ints, classes: int, seed: int, **settings: Any) -> "Member":
        """`labels` are classes from 0. With the setting `is_trial`, a bag may be small."""

    @abstractmethod
    def arrays(self) -> Arrays: ...

    @abstractmethod
    def shares(self, rows: Floats) -> Floats:
        """[rows, classes], each row adding up to 1."""


class Neighbours(Member):
    """k nearest neighbours, averaged over all bootstrap samples at once.

    A sample draws a Poisson number of the m nearest rows, with mean m. That fixes how many of its
    k neighbours are expected among them, so no sample needs drawing.
    """

    def __init__(self, arrays: Arrays, columns: int, classes: int) -> None:
        self._points = matrix(arrays, "points", None, columns)
        self._tallies = matrix(arrays, "tallies", len(self._points), classes)
        self._k = int(arrays["k"].item())
        self._sizes = self._tallies.sum(axis=1)
        if not 1 <= self._k <= _MOST_NEIGHBOURS or self._sizes.min() < 1:
            raise ValueError("its neighbours are empty")
        self._search = KDTree(self._points)
        self._reach = 2 * self._k + 6  # rows beyond these have next to no weight
        among = np.arange(self._reach + 1)
        self._weight_within = pdtrc(np.arange(self._k)[:, None], among).mean(axis=0)

    @classmethod
    def fit(cls, rows: Floats, labels: Ints, classes: int, seed: int, **settings: Any) -> Member:
        # Equal rows become one point, so that none of them is nearer than another.
        points, places = np.unique(rows, axis=0, return_inverse=True)
        tallies = np.zeros((len(points), classes))
        np.add.at(tallies, (places.ravel(), labels), 1)
        arrays = {"points": points, "tallies": tallies, "k": np.array(settings["k"])}
        return cls(arrays, rows.shape[1], classes)

    def arrays(self) -> Arrays:
        return {"points": self._points, "tallies": self._tallies, "k": np.array(self._k)}

    def shares(self, rows: Floats) -> Floats:
        ranks = range(1, min(self._reach, len(self._points)) + 1)
        nearest = self._search.query(rows, list(ranks))[1]
        sizes = self._sizes[nearest]
        within = self._weight_within[sizes.cumsum(axis=1).clip(max=self._reach).astype(np.int64)]
        weights = np.diff(within, axis=1, prepend=0) / sizes
        return _normalised(np.einsum("rn,rnc->rc", weights, self._tallies[nearest]))


class Trees(Member):
    def __init__(self, arrays: Arrays, columns: int, classes: int) -> None:
        self._forest, self._classes = Forest(arrays, columns), classes
        if not np.isin(arrays["values"], np.arange(classes)).all():
            raise ValueError("a tree votes for an unknown core count")

    @classmethod
    def fit(cls, rows: Floats, labels: Ints, classes: int, seed: int, **settings: Any) -> Member:
        count = _TREES_IN_TRIALS if settings.pop("is_trial") else _TREES
        forest = grow_voters(rows, labels, count=count, seed=seed, **settings)
        return cls(forest.arrays(), rows.shape[1], classes)

    def arrays(self) -> Arrays:
        return self._forest.arrays()

    def shares(self, rows: Floats) -> Floats:
        return self._forest.votes(rows, self._classes)


class Machines(Member):
    """Support vector machines with a Gaussian kernel, each class against the rest.

    They share their landmarks, so the mean of the bag is one matrix of weights.
    """

    def __init__(self, arrays: Arrays, columns: int, classes: int) -> None:
        self._landmarks = matrix(arrays, "landmarks", None, columns)
        self._weights = matrix(arrays, "weights", len(self._landmarks) + 1, classes)
        self._gamma = float(arrays["gamma"].item())
        if not 0 < self._gamma < 1e30:
            raise ValueError("its kernel has no width")

    @classmethod
    def fit(cls, rows: Floats, labels: Ints, classes: int, seed: int, **settings: Any) -> Member:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.kernel_approximation import Nystroem
        from sklearn.svm import LinearSVC

        gamma = settings["sharpness"] / max(rows.var(axis=0).sum(), 1e-6)
        points = np.unique(rows, axis=0)
        kernel = Nystroem(gamma=gamma, n_components=min(_LANDMARKS, len(points)), random_state=seed)
        mapped = kernel.fit(points).transform(rows)
        random = np.random.default_rng(seed)
        weights = np.zeros((mapped.shape[1] + 1, classes))
        for _ in range(_MACHINES):
            bag, draws = np.unique(
                random.integers(len(rows), size=min(len(rows), _ROWS_A_MACHINE)), return_counts=True
            )
            seen = np.unique(labels[bag])
            weights[-1] += np.where(np.isin(np.arange(classes), seen), len(seen) == 1, -1)
            if len(seen) == 1:
                continue
            machine = LinearSVC(C=settings["cost"], dual=False, tol=0.01, random_state=seed)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                machine.fit(mapped[bag], labels[bag], sample_weight=draws)
            fitted = np.vstack([kernel.normalization_.T @ machine.coef_.T, machine.intercept_])
            weights[:, seen] += fitted * [-1, 1] if len(seen) == 2 else fitted
        arrays = {"landmarks": kernel.components_, "weights": weights / _MACHINES}
        return cls(arrays | {"gamma": np.array(gamma)}, rows.shape[1], classes)

    def arrays(self) -> Arrays:
        return {
            "landmarks": self._landmarks,
            "weights": self._weights,
            "gamma": np.array(self._gamma),
        }

    def shares(self, rows: Floats) -> Floats:
        kernel = np.exp(-self._gamma * _squared_distances(rows, self._landmarks))
        # Under the squared hinge loss, a margin estimates twice the class's probability, less 1.
        margins = kernel @ self._weights[:-1] + self._weights[-1]
        return _normalised((margins + 1).clip(1e-9))


def _squared_distances(rows: Floats, points: Floats) -> Floats:
    squares: Floats = (rows**2).sum(axis=1)[:, None] - 2 * rows @ points.T + (points**2).sum(axis=1)
    return squares


def _normalised(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=1, keepdims=True)
    return shares
