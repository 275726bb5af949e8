"""Our model beside the paper's plain forest, on runs that neither has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from assessment.forecast.energy.regressor import PLAIN, fit
from assessment.forecast.energy.runs import FEWEST_RUNS, Runs, read_runs
from assessment.forecast.energy.scores import Score, importances, score
from assessment.forecast.energy.selection import choose
from assessment.forecast.extra import require
from assessment.forecast.models import JobModel
from assessment.forecast.splits import held_out
from assessment.telemetry.columns import read_inputs, read_numbers, spelled
from specs import InputError, Table
from specs.arrays import Bools, Floats

_SIZE_NAMES = ("problem_size", "input_size", "size", "input")
_SIZE_BANDS = 5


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


@dataclass(frozen=True)
class Evaluation:
    runs: Runs
    size: str | None  # the column of problem sizes
    comparisons: list[Comparison]
    default: Comparison  # the random split, on the inputs that `train` would take
    skipped: list[str]  # why a split is missing


def evaluate(
    table: Table,
    *,
    target: str | None,
    features: Sequence[str] | None = None,
    seed: int = 1,
    before: Sequence[str] | None = None,
    after: Sequence[str] | None = None,
    size: str | None = None,
) -> Evaluation:
    require("sklearn")
    runs = read_runs(table, target=target, features=features, before=before, after=after)
    size = spelled(table, [size])[0] if size else _find_size(table, runs)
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
    default = comparisons[len(views) - 1 if before or after else 0]
    return Evaluation(runs, size, comparisons, default, skipped)


def try_out(model: JobModel, table: Table, target: str) -> tuple[Floats, Floats]:
    """The measured and the predicted energy of each run that has the target."""
    actual = read_numbers(table, target)
    measured = ~np.isnan(actual)
    if not measured.any():
        raise InputError(f"{table.source} gives {target} for no run")
    inputs = read_inputs(table.where(measured), model.card.inputs, model.levels)
    return actual[measured], model.predict(inputs)


def _find_size(table: Table, runs: Runs) -> str | None:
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
