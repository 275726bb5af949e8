"""From a table to a model that is fitted to all of it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import numpy as np

from assessment.forecast.cores import fbca
from assessment.forecast.cores.ensemble import Fitted, fit
from assessment.forecast.cores.examples import FEWEST_PROGRAMS, Examples, Reading
from assessment.forecast.cores.model import CoresModel
from assessment.forecast.cores.reader import read_examples
from assessment.forecast.cores.scores import Score, score
from assessment.forecast.extra import require
from assessment.forecast.model_file import Card
from assessment.forecast.splits import held_out
from assessment.telemetry.units import units_of
from specs import Table
from specs.arrays import Ints

TEST_SHARE = 0.3


@dataclass(frozen=True)
class Trained:
    model: CoresModel
    examples: Examples
    validation: Score


def train(table: Table, reading: Reading, *, seed: int = 1, all_inputs: bool = False) -> Trained:
    """With `all_inputs`, FBCA removes none."""
    require("sklearn")
    examples = read_examples(table, reading)
    # A model that is not told the program is meant for other programs, and is validated on them.
    by_program = examples.program not in examples.names and has_programs(examples)
    # These rows have no say in the choices, so that the card's error is an honest one.
    is_held = held_out(groups_of(examples, by_program), TEST_SHARE, seed)
    names, trial = fit_selected(examples.rows(~is_held), by_program, seed, all_inputs)
    held = examples.rows(is_held).only(names)
    validation = score(held, trial.ensemble.predict(held.inputs))
    names, final = fit_selected(examples, by_program, seed, all_inputs)
    card = Card(
        kind="cores",
        method="ensemble",
        target=examples.target,
        inputs=names,
        units=units_of(names),
        validation={
            name: value for name, value in asdict(validation).items() if np.isfinite(value)
        },
        settings={
            "levels": examples.only(names).levels,
            "members": final.ensemble.weights,
            "reading": asdict(examples.reading),
            "settings": examples.settings,
            "examples": len(examples),
        },
    )
    return Trained(CoresModel(card, final.ensemble), examples, validation)


def fit_selected(
    examples: Examples, by_program: bool, seed: int, all_inputs: bool
) -> tuple[list[str], Fitted]:
    """The inputs that FBCA keeps, and the ensemble on those."""
    groups = groups_of(examples, by_program)
    with many_classes_allowed():
        names = examples.names if all_inputs else fbca.select(examples, groups, seed)
        return names, fit(examples.only(names), groups, seed)


@contextmanager
def many_classes_allowed() -> Iterator[None]:
    """scikit-learn warns at every fit if a small table has many different counts."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def has_programs(examples: Examples) -> bool:
    return bool(examples.programs.max() + 1 >= FEWEST_PROGRAMS)


def groups_of(examples: Examples, by_program: bool) -> Ints:
    return examples.programs if by_program else examples.copies
