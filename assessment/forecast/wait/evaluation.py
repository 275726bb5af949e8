"""Scoring models on the newest jobs, beside two guesses that learn nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from assessment.forecast.wait.classes import CLASSES, class_of
from assessment.forecast.wait.methods import METHODS
from assessment.forecast.wait.replay import States
from assessment.forecast.wait.scores import Waits, confusion
from assessment.forecast.wait.training import Split, Trained
from specs.arrays import Floats

DEFAULT = "default"


@dataclass(frozen=True)
class Evaluation:
    waits: Floats  # of the test jobs
    forecasts: Mapping[str, Waits]  # by method, and of the DEFAULT model


def evaluate(trained: Trained) -> Evaluation:
    states, split = trained.states, trained.split
    waits = states.jobs["start"] - states.jobs["submit"]
    models = trained.models
    shared = {name: models[m].classifiers[name] for m in models for name in METHODS[m]}
    odds = {name: each.odds(states, split.test) for name, each in shared.items()}
    forecasts = {
        "constant": _constant(waits[split.validation], len(split.test)),
        "last": _last_wait(states, split, waits[split.validation]),
        **{method: model.from_odds(odds) for method, model in models.items()},
        DEFAULT: trained.model.forecast(states, split.test),
    }
    return Evaluation(waits[split.test], forecasts)


def _constant(known: Floats, count: int) -> Waits:
    """The shares and the mean of the validation jobs."""
    shares = (np.bincount(class_of(known), minlength=CLASSES) + 1) / (len(known) + CLASSES)
    classes, expected = np.full(count, shares.argmax()), np.full(count, known.mean())
    return Waits(classes, np.tile(shares, (count, 1)), expected)


def _last_wait(states: States, split: Split, known: Floats) -> Waits:
    """The user's last wait again, with the probabilities of what followed it in validation."""
    earlier, waits = (
        np.maximum(states.measure("user", "last_wait", rows), 0, dtype=np.float64)
        for rows in (split.validation, split.test)
    )
    followed = confusion(class_of(earlier), class_of(known)) + 1
    shares = followed / followed.sum(axis=1, keepdims=True)
    return Waits(class_of(waits), shares[class_of(waits)], waits)
