"""The paper's studies of its plain forest. Each varies one thing, from a random half split."""

from dataclasses import dataclass

import numpy as np

from assessment.forecast.energy.regressor import PLAIN, Recipe, fit
from assessment.forecast.energy.runs import Runs
from assessment.forecast.energy.scores import Score, importances, score
from assessment.forecast.splits import held_out

_TEST_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)
_TREES = (1, 5, 10, 25, 50, 100)
_MOST_POINTS = 8


@dataclass(frozen=True)
class Studies:
    test_share: dict[float, Score]
    trees: dict[int, Score]
    variables_per_split: dict[int, Score]  # each word of a text input counts as one
    variables_kept: dict[int, Score]  # the most important ones
    without: dict[str, Score]  # one of the most important inputs


def study(runs: Runs, seed: int = 1) -> Studies:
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
