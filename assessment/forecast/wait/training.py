"""From a log to a model by each method, and the choice among them."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from assessment.forecast.model_file import Card
from assessment.forecast.wait.calibration import fit_calibration
from assessment.forecast.wait.classes import CLASSES, EDGES, class_of
from assessment.forecast.wait.learning import EPOCHS, Lesson
from assessment.forecast.wait.log import INPUTS, Log
from assessment.forecast.wait.methods import GRAPH, METHODS, learn, require_library
from assessment.forecast.wait.model import WaitModel
from assessment.forecast.wait.replay import States, replay
from assessment.forecast.wait.scores import score
from assessment.forecast.wait.usual import usual_of
from assessment.forecast.wait.weights import balanced, for_training
from specs import InputError
from specs.arrays import Floats, Ints
from specs.errors import suggest

TEST_SHARE = _VALIDATION_SHARE = 0.1
_LEAST_JOBS = 200
_RECENT_SHARE = 1 / 3  # of the jobs, from which the usual requests and waits are taken

Progress = Callable[[str, float], None]


class Split(NamedTuple):
    """Rows of a log, in the order of time. A job that is waiting still is in none."""

    fit: Ints
    validation: Ints
    test: Ints


@dataclass(frozen=True)
class Trained:
    model: WaitModel  # the best method on the validation jobs, fitted again with those too
    models: Mapping[str, WaitModel]  # by method, without them
    states: States
    split: Split


def split_in_time(log: Log, test_share: float) -> Split:
    if not 0 <= test_share <= 0.5:
        raise InputError(f"the test share must be from 0 to 0.5, not {test_share:g}")
    rows = np.flatnonzero(np.isfinite(log.waits))
    shares = np.array([1 - test_share - _VALIDATION_SHARE, 1 - test_share])
    return Split(*np.split(rows, (np.round(shares, 9) * len(rows)).astype(np.int64)))


def train(
    log: Log,
    *,
    method: str | None = None,
    seed: int = 1,
    epochs: int = EPOCHS,
    test_share: float = 0,
    progress: Progress = lambda name, share: None,
) -> Trained:
    """Tries every method, unless one is named."""
    if method and method not in METHODS:
        raise InputError(f"there is no method '{method}' for waits{suggest(method, METHODS)}")
    methods = [method] if method else list(METHODS)
    names = dict.fromkeys(name for each in methods for name in METHODS[each])
    for name in names:
        require_library(name)
    split = split_in_time(log, test_share)
    lesson = lesson_from(log, split, seed, epochs)
    classifiers = {n: learn(n, replace(lesson, on_progress=partial(progress, n))) for n in names}
    odds = {name: each.odds(lesson.states, split.validation) for name, each in classifiers.items()}
    known = np.append(split.fit, split.validation)
    recent = known[-int(_RECENT_SHARE * len(known)) :]
    class_waits, usual = _class_waits(log.waits[recent]), usual_of(log.jobs[recent])
    shares = np.bincount(lesson.training.classes, minlength=CLASSES) / len(split.fit)
    models = {}
    for each in methods:
        pooled = np.mean([odds[name] for name in METHODS[each]], axis=0)
        calibration = fit_calibration(pooled, lesson.validation.classes, shares)
        own = {name: classifiers[name] for name in names if name in (*METHODS[each], GRAPH)}
        model = WaitModel(_card(log, known, each), own, calibration, class_waits, usual)
        model.card.validation.update(
            asdict(score(log.waits[split.validation], model.from_odds(odds)))
        )
        models[each] = model
    best = max(models.values(), key=lambda model: model.card.validation["balanced_accuracy"])
    whole = replace(lesson, training=for_training(log.jobs, known, class_of(log.waits[known])))
    return Trained(_refitted(best, whole, progress), models, lesson.states, split)


def _refitted(model: WaitModel, lesson: Lesson, progress: Progress) -> WaitModel:
    """The newest jobs say most of what comes next. The first fit's length and calibration stay."""
    classifiers = dict(model.classifiers)
    for name in METHODS[model.card.method]:
        on_progress, stop_at = partial(progress, f"{name} again"), classifiers[name].stopped_at
        classifiers[name] = learn(name, replace(lesson, stop_at=stop_at, on_progress=on_progress))
    return replace(model, classifiers=classifiers)


def lesson_from(log: Log, split: Split, seed: int, epochs: int) -> Lesson:
    if (count := sum(map(len, split))) < _LEAST_JOBS:
        raise InputError(
            f"{log.source} has {count} jobs with a recorded wait, and learning needs {_LEAST_JOBS}"
        )
    classes = class_of(log.waits)
    if len(np.unique(classes[split.fit])) < 2:
        raise InputError(
            f"in {log.source}, the waits (field 3) of the jobs to learn from are all of one class"
        )
    training = for_training(log.jobs, split.fit, classes[split.fit])
    validation = balanced(split.validation, classes[split.validation])
    return Lesson(replay(log.jobs), training, validation, seed, epochs)


def _class_waits(waits: Floats) -> Floats:
    """A class that never occurred gets its lower edge."""
    classes = class_of(waits)
    counts, sums = (np.bincount(classes, weights, CLASSES) for weights in (None, waits))
    return np.where(counts > 0, sums / np.maximum(counts, 1), [0, *EDGES])


def _card(log: Log, known: Ints, method: str) -> Card:
    jobs = log.jobs[known]
    times = jobs["submit"][[0, -1]] + (log.origin or 0)
    return Card(
        kind="wait",
        method=method,
        target="wait",
        inputs=[*INPUTS],
        units={"wait": "s", "request_time": "s", "request_memory": "KB"},
        validation={},
        settings={"trained_on": times.tolist(), "most_cores": float(jobs["cores"].max())},
    )
