"""Queue waits as a `Kind` of forecast."""

import math
import time
from dataclasses import asdict
from typing import Any

import numpy as np

from assessment.forecast.evaluation import (
    DURATION,
    Evaluation,
    Lines,
    Measure,
    Part,
    Predictions,
    Scores,
    csv_columns,
)
from assessment.forecast.kinds import Arguments
from assessment.forecast.wait import training
from assessment.forecast.wait.evaluation import DEFAULT, forecasts_of_test
from assessment.forecast.wait.features import RUNNING, VARIABLES, WAITING, variables
from assessment.forecast.wait.log import INPUTS, REQUEST, Log
from assessment.forecast.wait.model import WaitModel, restore
from assessment.forecast.wait.replay import NO_JOB, States, replay, states_after
from assessment.forecast.wait.scores import CLASS_NAMES, class_of, confusion, reliability, score
from assessment.forecast.wait.swf import read_swf
from assessment.forecast.wait.training import TEST_SHARE, Trained, split_in_time
from specs import InputError
from specs.arrays import Floats
from specs.errors import quoted, suggest
from specs.slurm import id_of
from specs.text import to_float

__all__ = ["evaluate", "predict", "restore", "train"]

_TITLE = "Forecasts of queue waits"
_LEAST_TESTED = 10  # or the guesses beside a saved model have no validation job to go by
_MOST_NOTICED = 8
_STATES = {RUNNING: "running", WAITING: "waiting"}
_MEASURES = {
    "balanced_accuracy": Measure("Balanced accuracy", ".3f", higher_is_better=True),
    "validation": Measure("In validation", ".3f"),
    "accuracy": Measure("Plain accuracy", ".3f"),
    "calibration_error": Measure("Calibration error", ".3f"),
    "mean_absolute_error": Measure("Expected wait off by", DURATION),
}
_OF_A_TENTH = {"found": Measure("Came true", ".0%"), "share": Measure("Share of all stated", ".0%")}
_OF_ANOTHER_JOB = {
    "user_id": Measure("User", ".0f"),
    "request_core": Measure("Cores", ".0f"),
    "request_time": Measure("Asked for", DURATION),
    "wait_time": Measure("Waited", DURATION),
    "run_time": Measure("Ran", DURATION),
}


def train(given: Arguments) -> Evaluation:
    log, warnings = _read(given)
    trained = training.train(log, progress=given.progress, **given.options)
    rows = {method: model.card.validation for method, model in trained.models.items()}
    scores = Scores("", "Method", rows, _MEASURES, ours=trained.model.card.method)
    sections = {"How good on the validation jobs?": [scores]}
    if len(classes := np.unique(class_of(log.waits[trained.split.validation]))) == 1:
        warnings.append(
            f"every validation job waited {CLASS_NAMES[classes[0]]}, so these scores say little; "
            "a longer log would be safer"
        )
    return _found(trained, {}, sections, warnings, model=trained.model)


def evaluate(given: Arguments) -> Evaluation:
    (log, warnings), options = _read(given), dict(given.options)
    split = split_in_time(log, share := options.setdefault("test_share", TEST_SHARE))
    if not len(split.test):
        raise InputError(f"a test share of {share:g} leaves no job of {log.source} to test on")
    if not given.model:
        trained = training.train(log, progress=given.progress, **options)
    elif sum(map(len, split)) < _LEAST_TESTED:
        raise InputError(f"{log.source} has under {_LEAST_TESTED} jobs with a recorded wait")
    else:
        trained = Trained(given.model, {}, replay(log.jobs), split)
        if seen := int(given.model.has_seen(log)[split.test].sum()):
            warnings.append(f"{seen:,} test jobs are from times that the model was trained on")
    forecasts, waits = forecasts_of_test(trained), log.waits[split.test]
    actual, chosen, ours = class_of(waits), forecasts[DEFAULT], trained.model.card.method
    tests = {method: asdict(score(waits, made)) for method, made in forecasts.items()}
    methods = {m: _validations(trained).get(m, {}) | {"test": test} for m, test in tests.items()}
    rows = {m: test for m, test in tests.items() if m not in (DEFAULT, "live")}
    for method, model in {**trained.models, ours: trained.model}.items():
        validation = {"validation": model.card.validation["balanced_accuracy"]}
        rows[method] = tests[DEFAULT if method == ours else method] | validation
    caption = "Two guesses learn nothing: the commonest class, and the user's last wait."
    stated, found, shares = (part.tolist() for part in reliability(actual, chosen.probabilities))
    lines = {"the model": (stated, found), "exact": ([0, 1], [0, 1])}
    axes = Measure("Stated probability", ".0%"), Measure("How often it came true", ".0%")
    counts = confusion(actual, chosen.classes)
    drawn = {"balanced_accuracy": "methods"}
    tenths = [
        {"stated": s, "found": f, "share": n} for s, f, n in zip(stated, found, shares, strict=True)
    ]
    about = {f"about {tenth['stated']:.0%}": tenth for tenth in tenths}
    sections: dict[str, list[Part]] = {
        "Does it beat a guess?": [Scores("", "Method", rows, _MEASURES, drawn, ours, caption)],
        "Which waits does it confuse?": [
            _confused(counts.tolist()),
            Predictions("confusion", "Test jobs", "wait", actual, chosen.classes, CLASS_NAMES),
        ],
        "Can its probabilities be trusted?": [
            f"Their log loss is {tests[DEFAULT]['log_loss']:.3f}. Recalibrated as outcomes arrive, "
            f"as when the model follows a queue, it is {tests['live']['log_loss']:.3f}.",
            Scores("", "Stated probability", about, _OF_A_TENTH, {"share": "probabilities"}),
            Lines("reliability", "Reliability", *axes, lines),
        ],
    }
    document = {"methods": methods, "test": tests[DEFAULT] | {"rows": len(actual)}}
    document |= {"confusion": counts.tolist(), "reliability": tenths}
    columns = csv_columns(actual + 1, chosen.classes + 1, int)
    return _found(trained, document, sections, warnings, columns=columns)


def predict(given: Arguments) -> Evaluation:
    options = dict(given.options)
    job, requests = options.pop("job", None), list(map(_request, options.pop("request", ())))
    if requests and job is not None:
        raise InputError("--job is a job of the log and --request a new one, so give only one")
    log, warnings = _read(given, is_live=bool(requests))
    row = None if requests else _row_of(job, log)
    known = log if row is None else log.before(row)
    model = given.model or training.train(known, progress=given.progress, **options).model
    if row is None:
        states = model.states_for(log, log.present(time.time()), np.array(requests))
    else:
        states = states_after(known.jobs, log.jobs[[row]])
    if states.targets["cores"].max() > (most := model.card.settings["most_cores"]) > 0:
        warnings.append(f"no job that the model learned from asked for over {most:.0f} cores")
    jobs = _outlooks(model.recalibrated(known, states.targets["submit"][0]), states)
    counts = {
        name: round(states.measure("all", name, np.arange(1))[0]) for name in _STATES.values()
    }
    notes = [f"Jobs waiting: {counts['waiting']:,}. Jobs running: {counts['running']:,}."]
    document = {"kind": "wait", "method": model.card.method, **counts, "jobs": jobs}
    return Evaluation(document, _TITLE, notes, dict(map(_section, jobs)), warnings)


def _read(given: Arguments, *, is_live: bool = False) -> tuple[Log, list[str]]:
    method = given.model and given.model.card.method
    if method and given.options.get("method", method) != method:
        raise InputError(f"the model was trained with another --method: {method}")
    log = read_swf(given.data, is_live=is_live)
    warning = f"no job of {log.source} has requested cores, so the allocated ones stand in"
    return log, [warning] * bool(log.requests_are_allocations and len(log))


def _validations(trained: Trained) -> dict[str, dict[str, Any]]:
    return {method: {"validation": fit.card.validation} for method, fit in trained.models.items()}


def _found(
    trained: Trained, document: dict[str, Any], sections: Any, warnings: list[str], **more: Any
) -> Evaluation:
    rows = {part: len(rows) for part, rows in trained.split._asdict().items()}
    shares = ", ".join(f"{share:.0%} {name}" for name, share in trained.model.shares.items())
    note = f"A saved model, tested on the newest {rows['test']:,} jobs."
    if trained.models:
        note = (
            f"In order of time, {rows['fit']:,} jobs to fit, {rows['validation']:,} to validate "
            f"and {rows['test']:,} to test. The model is then fitted to the validation jobs too."
        )
    described = {"kind": "wait", "method": trained.model.card.method, "rows": rows}
    described |= {"classes": CLASS_NAMES, "methods": _validations(trained)}
    notes = [note, f"It is {shares}."][: 1 + (len(trained.model.shares) > 1)]
    return Evaluation(described | document, _TITLE, notes, sections, warnings, **more)


def _confused(counts: list[list[int]]) -> Scores:
    rows = {
        name: {"jobs": sum(row)}
        | {to: n / sum(row) for to, n in zip(CLASS_NAMES, row, strict=True) if n}
        for name, row in zip(CLASS_NAMES, counts, strict=True)
    }
    measures = {"jobs": Measure("Jobs", ",.0f")} | {c: Measure(c, ".0%") for c in CLASS_NAMES}
    caption = "The other columns have the share of those jobs that it put in each class."
    return Scores("", "Actual wait", rows, measures, {"jobs": "classes"}, caption=caption)


def _request(text: str) -> list[float]:
    """From `cores=16,request_time=3600`, with NaN for what is not said."""
    request = dict.fromkeys(INPUTS, math.nan)
    for item in filter(str.strip, text.split(",")):
        name, _, value = map(str.strip, item.partition("="))
        if name not in request:
            raise InputError(f"--request has no {quoted(name)}{suggest(name, INPUTS)}")
        if not math.isnan(request[name]):
            raise InputError(f"--request has {name} twice; repeat the flag for a second job")
        try:
            request[name] = to_float(value)
        except ValueError:
            request[name] = math.nan
        if value and name.endswith("_id") and not math.isfinite(request[name]):
            request[name] = id_of(value)
        if not 0 <= request[name] < 1e15:
            raise InputError(f"--request needs a number from 0 for {name}, not {quoted(value)}")
    if not request["cores"] >= 1:
        raise InputError("--request needs at least one core, as in cores=16,request_time=3600")
    return list(request.values())


def _row_of(job: int | None, log: Log) -> int:
    rows = np.arange(len(log)) if job is None else np.flatnonzero(log.jobs["number"] == job)
    if not len(rows):
        raise InputError(f"{log.source} has no job {job}")
    return int(rows[-1])


def _outlooks(model: WaitModel, states: States) -> list[dict[str, Any]]:
    rows = np.arange(len(states.targets))
    forecast, attention = model.forecast(states, rows), model.attention(states, rows)
    return [
        {
            "job": int(target["number"]),
            "request": {name: float(target[f]) for name, f in zip(INPUTS, REQUEST, strict=True)},
            "class": int(forecast.classes[row]) + 1,
            "probabilities": forecast.probabilities[row].tolist(),
            "expected_wait": float(forecast.expected[row]),
            "actual_wait": float(target["start"] - target["submit"]),
            "attention": [] if attention is None else _noticed(states, row, attention[row]),
        }
        for row, target in enumerate(states.targets)
    ]


def _noticed(states: States, row: int, attention: Floats) -> list[dict[str, Any]]:
    """The jobs that drew the most attention, as they stood at that moment."""
    nodes, links = variables(states, np.array([row]))[0, 1:], states.neighbours[row]
    return [
        {
            "job": int(states.jobs["number"][links[link]]),
            "attention": float(attention[link]),
            "state": _STATES.get(int(nodes[link, VARIABLES.index("status")]), "finished"),
            **{name: float(nodes[link, VARIABLES.index(name)]) for name in _OF_ANOTHER_JOB},
        }
        for link in np.argsort(-attention, kind="stable")[:_MOST_NOTICED]
        if links[link] != NO_JOB
    ]


def _section(job: dict[str, Any]) -> tuple[str, list[Part]]:
    request = ", ".join(f"{name} = {v:.15g}" for name, v in job["request"].items() if v >= 0)
    row = job | dict(zip(CLASS_NAMES, job["probabilities"], strict=True))
    measures = {f"{name}_wait": Measure(name.title(), DURATION) for name in ("expected", "actual")}
    measures |= {name: Measure(name, ".0%") for name in CLASS_NAMES}
    parts: list[Part] = [Scores("", "Most like", {CLASS_NAMES[job["class"] - 1]: row}, measures)]
    if others := {o["job"]: {k: v for k, v in o.items() if v != -1} for o in job["attention"]}:
        measures = {"attention": Measure("Attention", ".0%"), "state": Measure("State")}
        title = "The graph network looked most at:"
        parts.append(Scores(title, "Job", others, measures | _OF_ANOTHER_JOB))
    return f"Job {job['job']}, with {request}:", parts
