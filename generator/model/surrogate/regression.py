"""The learners, blended and calibrated by how they miss results that they did not see."""

from typing import NamedTuple

import numpy as np
import scipy

from generator.model.surrogate.learners import (
    Forest,
    GaussianProcess,
    Learner,
    Points,
    in_chunks,
    spread_out,
    squared_distances,
)
from specs.arrays import Floats, Ints

_LOG_RATIO = 3  # over a narrower range, logarithms change little
_FLAWLESS = 1e-5  # of the variance; with smaller misses, no forest is needed
_NOTABLE_NOISE = 0.001  # of the variance
_MOST_JUDGES, _PEERS = 1500, 20
_GAP_WEIGHT = 0.7  # as a distance across the space, of a gap that is e times as wide
_HEDGE, _LEAST_SHARE, _NEGLIGIBLE_SHARE = 3, 0.05, 0.02
_LEAST_VARIANCE = 0.1  # of the peers' mean
_USUAL_WIDENING, _USUAL_WIDENING_WEIGHT = 1.3, 50
_BAND_LEVELS = np.linspace(0.91, 0.99, 9)
_CLEAR = 3  # standard errors
_PLAINLY_EXPLAINED = 0.6
_CASE_STRATA = 8


class Estimate(NamedTuple):
    mean: Floats
    variance: Floats  # of one result
    within: Floats  # that variance without the differences between cases
    doubt: Floats  # and without the noise


class _Peers(NamedTuple):
    rows: Ints  # [settings, peers], among the judges
    remoteness: Floats  # how many times further from any result a setting is than its peers were


class Regression:
    """A weighted blend of learners, fitted to each distinct point's mean.

    The last input is the case.
    """

    def __init__(
        self, points: Points, means: Floats, variances: Floats, probes: Floats, cases: Floats
    ) -> None:
        """`variances` are of each point's results, and `probes` are settings from all over."""
        processes = _processes(points, means)
        self._process = processes[0]
        self._learners: list[Learner] = [*processes]
        if 0 < _LOG_RATIO * means.min() < means.max():
            self._learners.append(GaussianProcess(points, means, logarithmic=True))
        least_error = min(np.mean((each.held_out[0] - means) ** 2) for each in self._learners)
        if has_forests := least_error > _FLAWLESS * means.var():
            self._learners += [
                Forest(points, means, self._process.noise, greedy=greedy)
                for greedy in (True, False)
            ]
        self._least, self._tiny = 0 if means.min() >= 0 else -np.inf, 1e-24 * means.var() + 1e-300
        guesses, rough = self._stack([each.held_out for each in self._learners])

        self._judges = _Judges(points, self._process.scales)
        rows = self._judges.rows
        means, variances = means[rows], variances[rows]
        # A judge weighs as much as the part of the space that it stands for.
        of_probes = self._judges.peers(probes).rows.ravel()
        weights = np.bincount(of_probes, minlength=len(rows)) / len(of_probes)
        # What is not noise, in the variance of a result, is the model's doubt.
        doubt = 1 - self._process.noise / self._process.predict(_on(probes, cases[0]))[1].mean()
        doubt = min(2 * doubt, 1)
        self._shares = _shares(guesses[:, rows] - means, weights, _HEDGE * doubt * has_forests)
        self._shares = _without_luck(self._shares, guesses[:, rows] - means, weights, 1 - doubt)
        self._errors = (guesses[:, rows] - means) ** 2 + variances + self._tiny
        peers = self._judges.own_peers()
        blend, self._rough = self._blend(peers, guesses[:, rows], rough[:, rows])
        self._misses = (blend - means) ** 2 + variances
        self._widening = _widening(self._misses / self._scaled(peers, self._rough), weights)

        # Differences between cases are no credit to a model of the settings.
        own_cases = points.inputs[rows, -1].astype(np.int64)
        departures = _less_the_others(means, own_cases, weights)
        self.held_out: Floats = self._shares @ guesses
        self.variance = float(weights @ (departures**2 + variances))
        self.noise, self.scales = self._process.noise, self._process.scales[:-1]
        self.explained = float(1 - weights @ self._misses / (self.variance + self._tiny))
        agreement = _agreement(_less_the_others(blend, own_cases, weights), departures, weights)
        is_plain = self.explained > _PLAINLY_EXPLAINED and len(rows) > 2 * _PEERS
        self.beats_a_constant = is_plain or (self.explained > 0 and agreement > _CLEAR)
        self._cases, self._case_weights = cases, np.full(len(cases), 1 / len(cases))
        if len(cases) > 2 * _CASE_STRATA:
            self._pick_cases(probes[:4])

    @property
    def case_count(self) -> int:
        return len(self._cases)

    def predict(self, settings: Floats) -> Estimate:
        """Over the cases."""
        return Estimate(*in_chunks(self._predict, settings))

    def replicates(self, settings: Floats) -> Floats:
        """[folds, settings]: the mean over the cases, without each fold of the results."""
        on_cases = [self._replicates(_on(settings, case)) for case in self._cases]
        return np.tensordot(self._case_weights, on_cases, 1)

    def _predict(self, settings: Floats) -> Floats:
        peers, on_cases = self._judges.peers(settings), []
        for case in self._cases:
            inputs = _on(settings, case)
            answers = [each.predict(inputs) for each in self._learners]
            mean, rough = self._blend(peers, *self._stack(answers))
            on_cases.append([mean, self._widening * self._scaled(peers, rough)])
        means, variances = np.swapaxes(on_cases, 0, 1)
        mean, within = self._case_weights @ means, self._case_weights @ variances
        variance = within + self._case_weights @ (means - mean) ** 2
        doubt = within * (1 - self.noise / answers[0][1].clip(self.noise + self._tiny))
        return np.array([mean, variance, within, doubt])

    def _replicates(self, inputs: Floats) -> Floats:
        used = np.flatnonzero(self._shares > _NEGLIGIBLE_SHARE)
        means = np.array([in_chunks(self._learners[index].replicates, inputs) for index in used])
        return np.asarray(np.average(means.clip(self._least), 0, self._shares[used]))

    def _stack(self, answers: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
        """The learners' means and variances. A value that was never negative stays so."""
        means, variances = np.swapaxes(answers, 0, 1)
        return means.clip(self._least), variances

    def _blend(self, peers: _Peers, guesses: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """The mean and a rough variance. A learner counts more where it missed the peers less."""
        errors = self._errors[:, peers.rows].mean(axis=2)
        shares = (self._shares[:, None] + _LEAST_SHARE) * (errors.min(axis=0) / errors)
        shares /= shares.sum(axis=0)
        mean = (shares * guesses).sum(axis=0)
        return mean, (shares * (variances + (guesses - mean) ** 2)).sum(axis=0) + self._tiny

    def _scaled(self, peers: _Peers, rough: Floats) -> Floats:
        """Corrects rough variances by how the peers' misses compared with theirs."""
        theirs = self._rough[peers.rows]
        floor = _LEAST_VARIANCE * theirs.mean(axis=1)
        ratios = (self._misses[peers.rows] / (theirs + floor[:, None])).mean(axis=1)
        return np.asarray((rough + floor) * ratios * peers.remoteness + self._tiny)

    def _pick_cases(self, settings: Floats) -> None:
        """Groups the cases by their levels, and lets the most typical of each stand for it."""
        cases = self._cases
        inputs = _on(np.repeat(settings, len(cases), axis=0), np.tile(cases, len(settings)))
        levels = self._replicates(inputs).reshape(-1, len(cases)).mean(axis=0)
        cuts = np.arange(1, _CASE_STRATA) / _CASE_STRATA
        edges = np.union1d(np.quantile(levels, cuts), levels.min() + cuts * np.ptp(levels))
        strata = np.digitize(levels, edges)
        groups = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
        typical = [group[np.abs(levels[group] - levels[group].mean()).argmin()] for group in groups]
        self._cases = cases[typical]
        self._case_weights = np.array([len(group) / len(cases) for group in groups])


class _Judges:
    """The points whose misses are counted.

    A setting's peers are the judges near it that lay about as far from other results as it does.
    How they were missed tells how it will be. The nearest judges would not: those are often in
    the crowd at an optimum, where every miss is tiny.
    """

    def __init__(self, points: Points, scales: Floats) -> None:
        self.rows = spread_out(points, _MOST_JUDGES, scales)
        self._settings, self._is_choice = points.inputs[self.rows, :-1], points.is_choice[:-1]
        self._scales = scales[:-1] / np.linalg.norm(scales[:-1])
        folds = points.folds[self.rows]
        self._gaps = _gaps(np.where(folds[:, None] == folds, np.inf, self._to_all(self._settings)))

    def peers(self, settings: Floats) -> _Peers:
        squares = self._to_all(settings)
        return self._most_alike(squares, _gaps(squares))

    def own_peers(self) -> _Peers:
        squares = self._to_all(self._settings)
        np.fill_diagonal(squares, np.inf)
        return self._most_alike(squares, self._gaps)

    def _to_all(self, settings: Floats) -> Floats:
        return squared_distances(settings, self._settings, self._scales, self._is_choice)

    def _most_alike(self, squares: Floats, gaps: Floats) -> _Peers:
        count = min(_PEERS, len(self.rows) - 1)
        unlike = squares + (_GAP_WEIGHT * (gaps[:, None] - self._gaps)) ** 2
        rows = np.argpartition(unlike, count - 1, axis=1)[:, :count]
        return _Peers(rows, np.exp((gaps - self._gaps[rows].mean(axis=1)).clip(0, 1)))


def _processes(points: Points, values: Floats) -> list[GaussianProcess]:
    """One process, or two with the better first.

    Fine detail looks like noise in well-spread points. It shows as neighbours that are missed
    alike, and then a second process is tuned where they are missed most.
    """
    broad = GaussianProcess(points, values)
    if broad.noise < _NOTABLE_NOISE * values.var():
        return [broad]
    rows = spread_out(points, _MOST_JUDGES, alike := np.ones(len(points.is_choice)))
    squares = squared_distances(points.inputs[rows], points.inputs, alike, points.is_choice)
    squares[np.arange(len(rows)), rows] = np.inf
    misses, nearest = broad.held_out[0] - values, squares.argmin(axis=1)
    if _agreement(misses[rows], misses[nearest], np.full(len(rows), 1 / len(rows))) < _CLEAR:
        return [broad]
    fine = GaussianProcess(points, values, focus=rows[np.argmax(misses[rows] * misses[nearest])])
    return sorted([broad, fine], key=lambda each: np.mean((each.held_out[0] - values)[rows] ** 2))


def _gaps(squares: Floats) -> Floats:
    """The logarithm of each row's least distance."""
    return np.asarray(np.log(squares.min(axis=1).clip(1e-16, 1e16)) / 2)


def _shares(misses: Floats, weights: Floats, hedge: float) -> Floats:
    """Of the learners, in the blend that misses least.

    The last gets up to `hedge` more, unless it is clearly worse. That is the random forest, which
    goes least wrong far from the results, where no miss could be counted.
    """
    errors = misses**2 @ weights + 1e-300
    system = (misses * np.sqrt(weights / errors.min())).clip(-1e6, 1e6).T
    targets = np.append(np.zeros(len(weights)), 1)
    shares = scipy.optimize.nnls(np.vstack([system, np.ones(len(misses))]), targets)[0]
    shares /= shares.sum()
    deviations = _deviations(misses[-1] ** 2 - misses[errors.argmin()] ** 2, weights)
    closeness = (errors.min() / errors[-1]) ** 2 / (1 + (deviations / 2) ** 6)
    shares[-1] += hedge * closeness
    return np.asarray(shares / shares.sum())


def _without_luck(shares: Floats, misses: Floats, weights: Floats, most: float) -> Floats:
    """Gives up to `most` back to the first learner, unless the blend is clearly better.

    Under noise, some blend always misses a little less than the smoothest learner, by chance.
    """
    gain = max(_deviations(misses[0] ** 2 - (shares @ misses) ** 2, weights), 0)
    back = most / (1 + (gain / 2) ** 6)
    return np.asarray((1 - back) * shares + back * np.eye(len(shares))[0])


def _less_the_others(values: Floats, cases: Ints, weights: Floats) -> Floats:
    """Each value less the mean of the others on its case, or of all if it is alone there."""
    weights = weights + 1e-3 / len(weights)
    values = values - np.average(values, weights=weights)
    sums = np.bincount(cases, weights * values)[cases] - weights * values
    return np.asarray(values - sums / (np.bincount(cases, weights)[cases] - weights + 1e-12))


def _agreement(one: Floats, other: Floats, weights: Floats) -> float:
    """How clearly the two rise together, in standard errors. Under long tails, only ranks show."""
    values = np.array([one, other])
    ranks = scipy.stats.rankdata(values, axis=1)
    both = (each - (each @ weights)[:, None] for each in (values, ranks))
    return max(_deviations(each.prod(axis=0), weights) for each in both)


def _deviations(values: Floats, weights: Floats) -> float:
    """How many standard errors their weighted mean lies above zero."""
    mean = weights @ values
    return float(mean / (np.sqrt(weights**2 @ (values - mean) ** 2) + 1e-6 * abs(mean) + 1e-300))


def _widening(ratios: Floats, weights: Floats) -> float:
    """The factor on the variances that puts 95% of these squared misses inside the band.

    One quantile of a few dozen misses is erratic, so it takes several, and leans on a usual value.
    """
    count = 1 / (weights @ weights)
    levels = np.minimum(_BAND_LEVELS + 20 * (1 - _BAND_LEVELS) / count, 1)
    found = np.quantile(ratios, levels, weights=weights, method="inverted_cdf").clip(1e-3)
    logs = np.log(found / scipy.special.ndtri((1 + _BAND_LEVELS) / 2) ** 2)
    trust = count / (count + _USUAL_WIDENING_WEIGHT)
    return float(np.exp(trust * logs.mean()) * _USUAL_WIDENING ** (1 - trust))


def _on(settings: Floats, cases: Floats | float) -> Floats:
    return np.column_stack([settings, np.broadcast_to(cases, len(settings))])
