"""One value over the space, from however few results, and true to the settings that were run."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from generator.model.surrogate.learners import FOLDS, Points
from generator.model.surrogate.regression import Regression
from specs.arrays import Bools, Floats, Ints
from specs.space import Space

_FEWEST, _FEWEST_PER_PARAMETER = 8, 1
_RESULTS_TO_INFER_NOISE, _INFERRED_NOISE = 50, 0.01
_BORROWED_RESULTS = 4  # what the model's variance counts for, beside a setting's own
_MOST_DOUBT = 0.5  # of the results' variance
_RESULTS_PER_CASE = 1.5
_NEARLY_ALL = 0.8
_STRAY_SPANS, _RESULTS_TO_TELL_STRAY = 10, 20
_ROUNDING = 1e-13


class Answer(NamedTuple):
    mean: Floats
    std: Floats
    known: Bools


class Surface:
    """Predicts one value at any setting.

    Its mean is over the cases, and its spread is that of one result on any case.
    """

    def __init__(
        self, space: Space, params: Floats, cases: Ints, values: Floats, probes: Floats
    ) -> None:
        """`probes` are settings from all over the part of the space that is of interest."""
        self._space, self._probes, self.count = space, probes, len(values)
        # A power of two keeps squares in range, and costs no digit.
        self._unit = float(np.ldexp(1.0, np.frexp(np.ptp(values))[1]))
        self._values = values / self._unit
        self._settings, self._setting_of = np.unique(params + 0.0, axis=0, return_inverse=True)
        self._places = {row.tobytes(): place for place, row in enumerate(self._settings)}
        self._varied = np.ptp(self._settings, axis=0) > 0
        seen, case_of = np.unique(cases, return_inverse=True)
        self._cases = np.flatnonzero(seen >= 0) if seen[-1] >= 0 else np.zeros(1, np.int64)
        if len(values) < _RESULTS_PER_CASE * len(seen):
            # Cases that are seldom met twice cannot be told from noise.
            case_of, self._cases = 0 * case_of, np.zeros(1, np.int64)
        self._case_of, self._has_hidden_cases = case_of, case_of.max() + 1 < len(seen)
        self._runs = _Groups(self._values, self._setting_of, case_of)

    @property
    def explained(self) -> float:
        """The share of the variance that it predicts in results that it did not see."""
        return max(self._regression.explained, 0.0) if self._regression else np.nan

    @property
    def is_informative(self) -> bool:
        """Whether it clearly tells settings apart."""
        if self._is_exact and self._covers_the_space:
            return bool(np.ptp(self._values))
        return bool(self._regression and self._regression.beats_a_constant)

    @property
    def cost(self) -> int:
        """How many predictions one answer takes."""
        return self._regression.case_count if self._regression else 1

    @property
    def scales(self) -> Floats:
        """For each parameter, how fast the value changes along it: one over its length scale."""
        return self._regression.scales if self._regression else np.ones(len(self._space))

    def predict(self, params: Floats) -> Answer:
        mean, variance, known = self._estimate(params)
        known &= (params[:, ~self._varied] == self._settings[0, ~self._varied]).all(axis=1)
        rows, places = self._run_at(params)
        own, between, squares, spare, counts = (column[places] for column in self._at_settings)
        if self._is_exact:
            noise = np.zeros(len(rows))
        elif self._regression:
            borrowed = (variance[rows] - between).clip(0.1 * variance[rows])
            noise = (squares + _BORROWED_RESULTS * borrowed) / (spare + _BORROWED_RESULTS)
        else:
            noise = np.divide(squares, spare, out=variance[rows], where=spare > 0)
        # The model may smooth a setting's own results, as far as their noise allows.
        reach = 2 * np.sqrt(noise / counts) if self._smooths else 0
        mean[rows], variance[rows] = mean[rows].clip(own - reach, own + reach), between + noise
        known[rows] |= (spare > 0) | (not self._is_noisy)
        return Answer(self._unit * mean, self._unit * np.sqrt(variance), known)

    def replicates(self, params: Floats) -> Floats:
        """[folds, points]: the mean without each fold of the results."""
        means = np.full((FOLDS, len(params)), self._values.mean())
        if self._regression:
            means = self._regression.replicates(self._inputs(params))
        if self._is_exact:
            rows, places = self._run_at(params)
            means[:, rows] = self._at_settings[0][places]
        return np.asarray(self._unit * means)

    def misses(self) -> Floats:
        """By how much each result differs from a prediction that did not see it."""
        guesses = np.full(self.count, self._values.mean())
        if self._regression:
            guesses = self._regression.held_out[self._points.of_results]
        return np.asarray(self._unit * (self._values - guesses))

    def _estimate(self, params: Floats) -> tuple[Floats, Floats, Bools]:
        if not self._regression:
            variance = self._values.var(ddof=1) if self.count > 1 else np.nan
            is_constant = variance == 0 and len(self._settings) >= self._fewest
            mean = self._values[0] if variance == 0 else self._values.mean()
            rows = len(params)
            return np.full(rows, mean), np.full(rows, variance), np.full(rows, is_constant)
        estimate = self._regression.predict(self._inputs(params))
        doubt = estimate.within if self._is_exact else estimate.doubt
        return estimate.mean, estimate.variance, doubt < _MOST_DOUBT * self._regression.variance

    @property
    def _fewest(self) -> int:
        return _FEWEST + _FEWEST_PER_PARAMETER * int(self._varied.sum())

    @cached_property
    def _covers_the_space(self) -> bool:
        """Whether nearly every setting has been run, as happens in a small finite space."""
        hits = len(self._run_at(self._probes)[0])
        return len(self._settings) > 1 and hits >= _NEARLY_ALL * len(self._probes)

    @cached_property
    def _points(self) -> "_Groups":
        """A fold holds all of a setting's results, so that its repeats do not give it away."""
        by_result = self._covers_the_space and self._runs.counts.mean() >= 2
        items = np.arange(self.count) if by_result else self._setting_of
        folds = np.random.default_rng(0).permutation(items.max() + 1)[items] % FOLDS
        return _Groups(_without_stray(self._values), self._setting_of, self._case_of, folds)

    @cached_property
    def _regression(self) -> Regression | None:
        """None while the results are too few, or all alike."""
        settings, cases, folds = self._points.keys
        enough = len(np.unique(settings * FOLDS + folds)) >= self._fewest
        if not enough or np.ptp(self._points.means) <= _ROUNDING * np.abs(self._values).max():
            return None
        is_choice = [*(p.kind == "choice" for p in self._space), bool(cases.any())]
        inputs = np.column_stack([self._inputs(self._settings)[settings], cases])
        counts = self._points.counts ** (0.0 if self._is_exact else 1.0)
        return Regression(
            Points(inputs, np.array(is_choice), counts, folds),
            self._points.means,
            self._points.squares / self._points.counts,
            self._inputs(self._probes),
            self._cases.astype(np.float64),
        )

    @cached_property
    def _is_exact(self) -> bool:
        """Whether there are repeats, and they all agree."""
        runs = self._runs
        if self._has_hidden_cases or runs.counts.max() == 1 or runs.squares.any():
            return False
        # Results as coarse as 0 or 1 often agree by chance.
        chance = np.sum((np.unique(runs.means, return_counts=True)[1] / len(runs.means)) ** 2)
        return bool(chance ** (runs.counts - 1).sum() < 0.05 or self._covers_the_space)

    @cached_property
    def _is_noisy(self) -> bool:
        """Whether noise has shown: in repeats, or if there are none, in a fit to many results."""
        if self._has_hidden_cases or self._runs.counts.max() > 1:
            return self._has_hidden_cases or bool(self._runs.squares.any())
        # Between the points of a grid, roughness looks just like noise.
        if self._space.shape or self.count < _RESULTS_TO_INFER_NOISE or not self._regression:
            return False
        return self._regression.noise > _INFERRED_NOISE * self._regression.variance

    @property
    def _smooths(self) -> bool:
        return self._is_noisy and self._regression is not None

    @cached_property
    def _at_settings(self) -> tuple[Floats, ...]:
        """For each setting, the mean and the variance of its cases' means; the squares of its
        repeats about those, and their degrees of freedom; and its results, or 0 if a case lacks.
        """
        runs = self._runs
        settings, cases = runs.keys
        counted = np.isin(cases, self._cases)
        size = len(self._settings)

        def total(values: Floats | Ints) -> Floats:
            return np.asarray(np.bincount(settings, values * counted, size), dtype=np.float64)

        mean = total(runs.means) / len(self._cases)
        between = total((runs.means - mean[settings]) ** 2) / len(self._cases)
        counts = total(runs.counts) * (total(np.ones(len(cases))) == len(self._cases))
        return mean, between, total(runs.squares), total(runs.counts - 1), counts

    def _run_at(self, params: Floats) -> tuple[Ints, Ints]:
        """The rows whose setting has results on every case, and each one's place."""
        places = np.array([self._places.get(row.tobytes(), -1) for row in params + 0.0], np.int64)
        rows = np.flatnonzero((places >= 0) & (self._at_settings[-1][places] > 0))
        return rows, places[rows]

    def _inputs(self, params: Floats) -> Floats:
        is_choice = [parameter.kind == "choice" for parameter in self._space]
        return np.where(is_choice, params, self._space.to_unit(params))


class _Groups:
    """The results that agree in all these keys, with their means."""

    def __init__(self, values: Floats, *keys: Ints) -> None:
        rows, first, self.of_results = np.unique(
            np.column_stack(keys), axis=0, return_index=True, return_inverse=True
        )
        self.keys: tuple[Ints, ...] = tuple(rows.T)
        self.counts = np.bincount(self.of_results).astype(np.float64)
        # From the first, so that the mean of equal values is that value to the last digit.
        offsets = values - values[first][self.of_results]
        self.means: Floats = values[first] + np.bincount(self.of_results, offsets) / self.counts
        self.squares = np.bincount(self.of_results, (values - self.means[self.of_results]) ** 2)


def _without_stray(values: Floats) -> Floats:
    """A single value far beyond all the others counts as the nearest of them."""
    if len(values) < _RESULTS_TO_TELL_STRAY:
        return values
    least, low, high, most = np.sort(values)[[0, 1, -2, -1]]
    reach = _STRAY_SPANS * (high - low) or np.inf
    # A value that grows by a like factor from each result to the next is no stray.
    is_high = most > high + reach and not (low > 0 and most / high < high / low)
    return values.clip(low if least < low - reach else least, high if is_high else most)
