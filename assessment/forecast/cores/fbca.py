"""FBCA: selects inputs by their relevance to the label, less their redundancy with one another."""

from collections.abc import Iterator

import numpy as np

from assessment.forecast.cores.examples import Examples
from assessment.forecast.cores.preparation import Preparation
from assessment.forecast.cores.scores import SmoothLoss, is_clearly_positive
from assessment.forecast.splits import folds, row_groups
from specs.arrays import Floats, Ints

_BINS, _SAME = 8, 0.99
_FOLDS, _TREES, _LEAF, _ROWS_IN_TRIALS = 4, 32, 2, 3000
_PATIENCE = 8  # inputs in a row that gain nothing
# The gain that an input must bring, in standard errors, up to half of the inputs and beyond that.
_GAIN, _GAIN_PAST_HALF = 1.0, 3.0


def select(examples: Examples, groups: Ints, seed: int) -> list[str]:
    """Goes down the ranking, and keeps each input that helps in cross-validation."""
    sample = np.random.default_rng(seed).permutation(len(examples)) < _ROWS_IN_TRIALS
    examples, groups = examples.rows(sample), groups[sample]
    ranked = ranking(examples)
    kept, misses = [next(ranked)], 0
    losses = _losses(examples.only(kept), groups, seed)
    for name in ranked:
        tried = _losses(examples.only([*kept, name]), groups, seed)
        is_past_half = 2 * (len(kept) + 1) > len(examples.names)
        if is_clearly_positive(losses - tried, _GAIN_PAST_HALF if is_past_half else _GAIN):
            kept, losses, misses = [*kept, name], tried, 0
        elif (misses := misses + 1) == _PATIENCE:
            break
    # A later input may have made an earlier one needless.
    for name in kept[:-1]:
        others = [other for other in kept if other != name]
        tried = _losses(examples.only(others), groups, seed)
        if not is_clearly_positive(tried - losses, _GAIN):
            kept, losses = others, tried
    # Inputs that matter only together show no relevance, and no gain, one at a time.
    if is_clearly_positive(losses - _losses(examples, groups, seed), _GAIN_PAST_HALF):
        return examples.names
    return kept


def ranking(examples: Examples) -> Iterator[str]:
    """The inputs, each the best addition to those before it. Repeated ones are left out."""
    binned = {
        name: row_groups(column[:, None]) if name in examples.levels else _binned(column)
        for name, column in zip(examples.names, examples.inputs.T, strict=True)
    }
    labels = row_groups(examples.labels[:, None])
    relevance = {name: shared_information(bins, labels) for name, bins in binned.items()}
    redundancy = dict.fromkeys(binned, 0.0)
    while redundancy:
        best = max(redundancy, key=lambda name: relevance[name] * (1 - redundancy[name]))
        yield best
        del redundancy[best]
        for name, so_far in list(redundancy.items()):
            redundancy[name] = max(so_far, shared_information(binned[name], binned[best]))
            if redundancy[name] > _SAME:
                del redundancy[name]


def shared_information(first: Ints, second: Ints) -> float:
    """Normalised mutual information, less what chance gives to columns of many values."""
    shuffled = np.random.default_rng(0).permutation(second)
    by_chance, joint = (
        _entropy(first * (second.max() + 1) + other) for other in (shuffled, second)
    )
    apart = _entropy(first) + _entropy(second)
    return max(0.0, (by_chance - joint) / max(by_chance - apart / 2, 1e-9))


def _entropy(values: Ints) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-shares @ np.log(shares))


def _binned(column: Floats) -> Ints:
    """Bins of equal numbers of rows, unless the column has few values anyway."""
    values = row_groups(column[:, None])
    if values.max() < _BINS:
        return values
    edges = np.quantile(values, np.arange(1, _BINS) / _BINS)
    return np.searchsorted(edges, values)


def _losses(examples: Examples, groups: Ints, seed: int) -> Floats:
    """Each row's loss in cross-validation, under a small forest that stands in for the ensemble."""
    from sklearn.ensemble import ExtraTreesClassifier

    rows = Preparation.fit(examples.inputs, examples.word_counts).apply(examples.inputs)
    counts, labels = np.unique(examples.labels, return_inverse=True)
    shares = np.zeros((len(rows), len(counts)))
    forest = ExtraTreesClassifier(
        _TREES, min_samples_leaf=_LEAF, max_features=None, bootstrap=True, random_state=seed
    )
    for is_held in folds(groups, _FOLDS, seed):
        forest.fit(rows[~is_held], labels[~is_held])
        shares[np.ix_(is_held, forest.classes_)] = forest.predict_proba(rows[is_held])
    return SmoothLoss(examples.labels)(shares)
