"""From a table of runs to a model that is fitted to all of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from assessment.forecast.energy.model import EnergyModel
from assessment.forecast.energy.regressor import RECIPES, fit
from assessment.forecast.energy.runs import Runs, read_runs
from assessment.forecast.energy.scores import Score, importances, score
from assessment.forecast.energy.selection import choose
from assessment.forecast.extra import require
from assessment.forecast.model_file import Card
from assessment.forecast.splits import held_out
from assessment.telemetry.units import units_of
from specs import Table

_VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class Trained:
    model: EnergyModel
    runs: Runs
    candidates: dict[str, Score]  # by recipe, in cross-validation
    importances: dict[str, float]


def train(
    table: Table,
    *,
    target: str | None,
    features: Sequence[str] | None = None,
    seed: int = 1,
    before: Sequence[str] | None = None,
    after: Sequence[str] | None = None,
) -> Trained:
    """With `before` or `after`, the model takes only what is known before a run."""
    require("sklearn")
    runs = read_runs(table, target=target, features=features, before=before, after=after)
    if before or after:
        runs = runs.only(runs.before)
    # These rows have no say in the choice, so that the card's error is an honest one.
    is_held = held_out(np.arange(len(runs)), _VALIDATION_SHARE, seed)
    rest, held = runs.rows(~is_held), runs.rows(is_held)
    recipe, candidates = choose(rest, seed, [r for r in RECIPES if r.suits(runs.energy)])
    trial = fit(rest, recipe, seed)
    final = fit(runs, recipe, seed)
    card = Card(
        kind="energy",
        method=recipe.name,
        target=runs.target,
        inputs=runs.names,
        units=units_of([*runs.names, runs.target]),
        validation=asdict(score(held.energy, trial.predict(held.inputs))),
        settings={"levels": runs.levels, "forest_is_log": final.forest_is_log, "runs": len(runs)},
    )
    return Trained(EnergyModel(card, final), runs, candidates, importances(trial, held, seed))
