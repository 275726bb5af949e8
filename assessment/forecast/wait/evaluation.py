"""Scoring models on the newest jobs, beside two guesses that learn nothing."""

import numpy as np

from assessment.forecast.wait.calibration import MOST_REMEMBERED
from assessment.forecast.wait.log import Records
from assessment.forecast.wait.model import WaitModel, pool
from assessment.forecast.wait.replay import States
from assessment.forecast.wait.scores import CLASSES, Waits, class_of, confusion
from assessment.forecast.wait.training import Split, Trained
from specs.arrays import Floats

DEFAULT = "default"
_RECALIBRATIONS = 50


def forecasts_of_test(trained: Trained) -> dict[str, Waits]:
    """By each method, by the DEFAULT model, and by that model as it follows a live queue."""
    states, split, model = trained.states, trained.split, trained.model
    known = (states.jobs["start"] - states.jobs["submit"])[split.validation]
    models = {**trained.models, DEFAULT: model}
    shared = {name: each.classifiers[name] for each in models.values() for name in each.shares}
    odds = {name: each.odds(states, split.test) for name, each in shared.items()}
    pooled = {method: pool(odds, each.shares) for method, each in models.items()}
    return {
        "constant": _constant(known, len(split.test)),
        "last": _last_wait(states, split, known),
        **{method: each.from_odds(pooled[method]) for method, each in models.items()},
        "live": _live(model, pooled[DEFAULT], states.jobs[split.test]),
    }


def _live(model: WaitModel, odds: Floats, jobs: Records) -> Waits:
    """Each stretch of jobs is forecast after recalibrating to what was known at its start."""
    parts = []
    for rows in np.array_split(np.arange(len(jobs)), min(_RECALIBRATIONS, len(jobs))):
        earlier = slice(max(rows[0] - MOST_REMEMBERED, 0), rows[0])
        taught = model.taught(odds[earlier], jobs[earlier], jobs["submit"][rows[0]])
        parts.append(taught.from_odds(odds[rows]))
    return Waits(*map(np.concatenate, zip(*parts, strict=True)))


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
