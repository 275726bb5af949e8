"""Our model beside the paper's plain forest on unseen runs, and the paper's studies."""

from dataclasses import dataclass

import numpy as np

from assessment.forecast.energy.regressor import (
    PLAIN,
    Recipe,
    Score,
    choose,
    fit,
    importances,
    score,
)
from assessment.forecast.energy.runs import FEWEST_RUNS, Runs
from assessment.forecast.splits import held_out
from assessment.telemetry.columns import spelled
from specs import InputError, Table
from specs.arrays import Bools, Floats

_SIZE_NAMES = ("problem_size", "input_size", "size", "input")
_SIZE_BANDS = 5
_TEST_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)
_TREES = (1, 5, 10, 25, 50, 100)
_MOST_POINTS = 8


@dataclass(frozen=True, eq=False)
class Comparison:
    split: str  # random, repeats together, unseen middle size or unseen largest size
    inputs: str  # all, or before the run
    method: str
    score: Score
    plain: Score
    importances: dict[str, float]
    actual: Floats
    predicted: Floats


def compare(runs: Runs, size: str | None, seed: int) -> tuple[list[Comparison], list[str]]:
    """On each split, from all inputs and from those known beforehand; and why some are missing."""
    if size and size not in runs.names:
        raise InputError(f"--size names '{size}', which is not one of the inputs")
    splits, skipped = _splits(runs, size, seed)
    views = {"all": runs} if runs.after else {}
    if runs.before:
        views["before the run"] = runs.only(runs.before)
    comparisons = [
        _compare(view, is_test, seed, split=split, inputs=inputs)
        for split, is_test in splits.items()
        for inputs, view in views.items()
    ]
    return comparisons, skipped


def find_size(table: Table, runs: Runs, given: str | None) -> str | None:
    if given:
        return spelled(table, [given])[0]
    return next((found for name in _SIZE_NAMES if (found := table.find(name)) in runs.names), None)


def _splits(runs: Runs, size: str | None, seed: int) -> tuple[dict[str, Bools], list[str]]:
    """The test rows of each split that these runs allow, and why they allow no others."""
    splits, skipped = {}, []
    configurations = runs.configurations()
    if configurations.max() + 1 < len(runs):
        splits["repeats together"] = held_out(configurations, 0.5, seed)
    else:
        skipped.append("No configuration repeats, so the random split parts no repeats.")
    if size is None:
        skipped.append("For the error on unseen problem sizes, name their column with --size.")
    elif size in runs.levels:
        splits["unseen sizes"] = held_out(runs.only([size]).configurations(), 1 / _SIZE_BANDS, seed)
    else:
        sizes = runs.inputs[:, runs.names.index(size)]
        bands = np.array_split(np.unique(sizes[~np.isnan(sizes)]), _SIZE_BANDS)
        bands = [band for band in bands if len(band)] or [np.empty(0)]
        if len(bands) > 2:
            splits["unseen middle size"] = np.isin(sizes, bands[len(bands) // 2])
        splits["unseen largest size"] = np.isin(sizes, bands[-1])
    usable = {"random": held_out(np.arange(len(runs)), 0.5, seed)}
    for split, is_test in splits.items():
        if is_test.any() and 2 * (~is_test).sum() >= FEWEST_RUNS:
            usable[split] = is_test
        else:
            skipped.append(f"There are too few different runs for the split '{split}'.")
    return usable, skipped


def _compare(runs: Runs, is_test: Bools, seed: int, *, split: str, inputs: str) -> Comparison:
    training, test = runs.rows(~is_test), runs.rows(is_test)
    recipe = choose(training, seed).recipe
    fitted = fit(training, recipe, seed)
    predicted = fitted.predict(test.inputs)
    return Comparison(
        split=split,
        inputs=inputs,
        method=recipe.name,
        score=score(test.energy, predicted),
        plain=score(test.energy, fit(training, PLAIN, seed).predict(test.inputs)),
        importances=importances(fitted, test, seed),
        actual=test.energy,
        predicted=predicted,
    )


@dataclass(frozen=True)
class Studies:
    test_share: dict[float, Score]
    trees: dict[int, Score]
    variables_per_split: dict[int, Score]  # each word of a text input counts as one
    variables_kept: dict[int, Score]  # the most important ones
    without: dict[str, Score]  # one of the most important inputs


def study(runs: Runs, seed: int = 1) -> Studies:
    """Each study varies one thing, from a random half split."""

    def scored(view: Runs, recipe: Recipe = PLAIN, share: float = 0.5) -> Score:
        is_test = held_out(np.arange(len(view)), share, seed)
        fitted = fit(view.rows(~is_test), recipe, seed)
        return score(view.energy[is_test], fitted.predict(view.inputs[is_test]))

    # Inputs are ranked on the training half, or the test half would have chosen them.
    training = runs.rows(~held_out(np.arange(len(runs)), 0.5, seed))
    fitted = fit(training, PLAIN, seed)
    ranked = list(importances(fitted, training, seed))
    return Studies(
        test_share={share: scored(runs, share=share) for share in _TEST_SHARES},
        trees={count: scored(runs, PLAIN._replace(tree_count=count)) for count in _TREES},
        variables_per_split={
            tried: scored(runs, PLAIN._replace(tried=tried))
            for tried in _counts_up_to(fitted.encoding.columns)
        },
        variables_kept={
            kept: scored(runs.only(ranked[:kept])) for kept in _counts_up_to(len(ranked))
        },
        without={
            name: scored(runs.only([other for other in runs.names if other != name]))
            for name in ranked[:_MOST_POINTS]
            if len(ranked) > 1
        },
    )


def _counts_up_to(most: int) -> list[int]:
    if most <= _MOST_POINTS:
        return list(range(1, most + 1))
    return sorted({round(count) for count in np.geomspace(1, most, _MOST_POINTS).tolist()})
