"""From a log to a model by each method, and their blend over rolling splits."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from assessment.forecast.model_file import Card
from assessment.forecast.models import Progress
from assessment.forecast.wait.calibration import fit_calibration
from assessment.forecast.wait.learning import (
    EPOCHS,
    Classifier,
    Examples,
    Lesson,
    balanced,
    for_training,
)
from assessment.forecast.wait.log import INPUTS, Log
from assessment.forecast.wait.methods import (
    BLEND,
    GRAPH,
    METHODS,
    MORE_TREES,
    learn,
    require_library,
)
from assessment.forecast.wait.model import WaitModel, pool
from assessment.forecast.wait.replay import States, replay
from assessment.forecast.wait.scores import CLASSES, EDGES, class_of, score
from assessment.forecast.wait.usual import usual_of
from specs import InputError
from specs.arrays import Floats, Ints
from specs.errors import suggest

TEST_SHARE = _VALIDATION_SHARE = 0.1
_LEAST_JOBS = 200
_RECENT_SHARE = 1 / 3  # of the jobs, from which the usual requests and waits are taken
_EARLIER_SPLITS, _EPOCHS_IN_EARLIER = 2, 0.3  # as a share of the epochs


class Split(NamedTuple):
    """Rows of a log, in the order of time. A job that is waiting still is in none."""

    fit: Ints
    validation: Ints
    test: Ints


@dataclass(frozen=True)
class Trained:
    model: WaitModel  # the blend, or the method asked for, fitted to the validation jobs too
    models: Mapping[str, WaitModel]  # by method; fitted to those too, if there are test jobs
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
    """Fits every method, unless one is named."""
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
        mix = dict.fromkeys(METHODS[each], 1 / len(METHODS[each]))
        if each == BLEND:
            mix = _blend(lesson, split, odds, progress)
        pooled = pool(odds, mix)
        calibration = fit_calibration(pooled, lesson.validation.classes, shares)
        own = {name: classifiers[name] for name in names if name in (*mix, GRAPH)}
        model = WaitModel(_card(log, known, each, mix), own, calibration, class_waits, usual)
        validated = score(log.waits[split.validation], model.from_odds(pooled))
        model.card.validation.update(asdict(validated))
        models[each] = model
    whole = replace(lesson, training=for_training(log.jobs, known, class_of(log.waits[known])))
    wanted = methods if len(split.test) else [method or BLEND]
    models |= _refitted([models[each] for each in wanted], whole, progress)
    return Trained(models[method or BLEND], models, lesson.states, split)


def _blend(
    lesson: Lesson, split: Split, newest: Mapping[str, Floats], progress: Progress
) -> dict[str, float]:
    """The mean of the network's best share on the validation jobs and on earlier splits."""
    found, jobs = [_best_share(newest, lesson.validation)], lesson.states.jobs
    classes, size = class_of(jobs["start"] - jobs["submit"]), len(split.validation)
    for number in range(1, _EARLIER_SPLITS + 1):
        fit, validation = split.fit[: -number * size], split.fit[-number * size :][:size]
        if len(np.unique(classes[fit])) < 2:
            break
        earlier = Lesson(
            lesson.states,
            for_training(jobs, fit, classes[fit]),
            balanced(validation, classes[validation]),
            lesson.seed,
            math.ceil(_EPOCHS_IN_EARLIER * lesson.epochs),
            on_progress=partial(progress, f"earlier split {number}"),
        )
        odds = {n: learn(n, earlier).odds(lesson.states, validation) for n in METHODS[BLEND]}
        found.append(_best_share(odds, earlier.validation))
    share = float(np.mean(found))
    return {"trees": 1 - share, GRAPH: share}


def _best_share(odds: Mapping[str, Floats], jobs: Examples) -> float:
    """The network's share, beside the trees', at which the jobs' classes are likeliest."""
    trees, network = (odds[n][np.arange(len(jobs.rows)), jobs.classes] for n in METHODS[BLEND])
    shares = np.linspace(0, 1, 21)
    likelihoods = np.log(trees + shares[:, None] * (network - trees) + 1e-12) @ jobs.weights
    return float(shares[likelihoods.argmax()])


def _refitted(models: list[WaitModel], lesson: Lesson, progress: Progress) -> dict[str, WaitModel]:
    """The newest jobs say most of what comes next. The first fit's length and calibration stay."""
    again: dict[str, Classifier] = {}
    refitted = {}
    for model in models:
        card, shares = model.card, model.shares
        if card.method == BLEND:
            shares = shares | dict.fromkeys(("trees", MORE_TREES), shares["trees"] / 2)
            card = replace(card, settings=card.settings | {"shares": shares})
        for name in [name for name in shares if name not in again]:
            is_more = name == MORE_TREES
            stop_at = model.classifiers["trees" if is_more else name].stopped_at
            own = replace(lesson, stop_at=stop_at, seed=lesson.seed + is_more)
            again[name] = learn(name, replace(own, on_progress=partial(progress, f"{name} again")))
        classifiers = {**model.classifiers, **{name: again[name] for name in shares}}
        refitted[card.method] = replace(model, card=card, classifiers=classifiers)
    return refitted


def lesson_from(log: Log, split: Split, seed: int, epochs: int) -> Lesson:
    if (count := sum(map(len, split))) < _LEAST_JOBS:
        raise InputError(
            f"{log.source} has {count} jobs with a recorded wait, and learning needs {_LEAST_JOBS}"
        )
    classes = class_of(log.waits)
    if len(np.unique(classes[split.fit])) < 2:
        raise InputError(f"in {log.source}, the waits to learn from are all of one class")
    training = for_training(log.jobs, split.fit, classes[split.fit])
    validation = balanced(split.validation, classes[split.validation])
    return Lesson(replay(log.jobs), training, validation, seed, epochs)


def _class_waits(waits: Floats) -> Floats:
    """A class that never occurred gets its lower edge."""
    classes = class_of(waits)
    counts, sums = (np.bincount(classes, weights, CLASSES) for weights in (None, waits))
    return np.where(counts > 0, sums / np.maximum(counts, 1), [0, *EDGES])


def _card(log: Log, known: Ints, method: str, shares: dict[str, float]) -> Card:
    times = log.jobs["submit"][known[[0, -1]]] + (log.origin or 0)
    most_cores = float(log.jobs["cores"][known].max())
    return Card(
        kind="wait",
        method=method,
        target="wait",
        inputs=[*INPUTS],
        units={"wait": "s", "request_time": "s", "request_memory": "KB"},
        validation={},
        settings={"trained_on": times.tolist(), "most_cores": most_cores, "shares": shares},
    )
