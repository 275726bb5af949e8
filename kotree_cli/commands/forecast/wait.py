"""`kotree forecast` for the kind wait."""

import logging
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from assessment.forecast import wait
from assessment.forecast.wait import CLASS_NAMES, Log, Trained, WaitModel
from assessment.forecast.wait.evaluation import DEFAULT
from assessment.forecast.wait.scores import confusion, reliability, score
from assessment.forecast.wait.training import TEST_SHARE, split_in_time
from kotree_cli import text
from kotree_cli.commands.forecast import wait_outlook, wait_scores
from kotree_cli.commands.forecast.per_job import write_test_rows
from kotree_cli.commands.forecast.saved import load_saved, save
from kotree_cli.report_files import ReportFiles
from specs import InputError

_log = logging.getLogger(__name__)

OPTIONS = ("method", "epochs", "seed")
_LEAST_TESTED = 10  # or the guesses beside a saved model have no validation job to go by
Document = dict[str, Any]


def train(*, data: Path, out: Path, as_json: bool, **options: Any) -> None:
    trained = _train(_read(data), options)
    save(trained.model.save, out)
    wait_scores.show(_summary(trained) | {"model": str(out)}, as_json)


def evaluate(
    *,
    data: Path,
    as_json: bool,
    model: Path | None = None,
    predictions: Path | None = None,
    report: ReportFiles | None = None,
    test_share: float = TEST_SHARE,
    **options: Any,
) -> None:
    log = _read(data)
    split = split_in_time(log, test_share)
    if not len(split.test):
        raise InputError(f"a test share of {test_share:g} leaves no job of {data} to test on")
    if model:
        if sum(map(len, split)) < _LEAST_TESTED:
            raise InputError(f"{data} has under {_LEAST_TESTED} jobs with a recorded wait")
        trained = Trained(_load(model, options), {}, wait.replay(log.jobs), split)
        warnings = _overlap(trained, log)
    else:
        trained = _train(log, options | {"test_share": test_share})
        warnings = []
    for warning in warnings:
        _log.warning(warning)
    evaluation = wait.evaluate(trained)
    actual = wait.class_of(evaluation.waits)
    chosen = evaluation.forecasts[DEFAULT]
    if predictions:
        write_test_rows(predictions, (actual + 1).tolist(), (chosen.classes + 1).tolist())
    summary = _summary(trained)
    methods = {
        method: summary["methods"].get(method, {}) | {"test": asdict(score(evaluation.waits, made))}
        for method, made in evaluation.forecasts.items()
    }
    tenths = zip(*reliability(actual, chosen.probabilities), strict=True)
    summary |= {
        "methods": methods,
        "test": methods[DEFAULT]["test"] | {"rows": len(actual)},
        "confusion": confusion(actual, chosen.classes).tolist(),
        "reliability": [dict(zip(("stated", "found", "share"), t, strict=True)) for t in tenths],
    }
    wait_scores.show(summary, as_json)
    if report:
        from kotree_cli.reports.evaluations.wait import wait_page

        report.write(wait_page(data.name, summary, warnings))


def predict(
    *,
    data: Path,
    as_json: bool,
    model: Path | None = None,
    job: int | None = None,
    request: list[str] | None = None,
    **options: Any,
) -> None:
    if request and job is not None:
        raise InputError("--job is a job of the log and --request a new one, so give only one")
    requests = np.array([wait_outlook.parse_request(text) for text in request or ()])
    log = _read(data, is_live=bool(request))
    row = None if request else _row_of(job, log)
    known = log if row is None else log.before(row)
    forecaster = _load(model, options) if model else _train(known, options).model
    if row is None:
        states = forecaster.states_for(log, log.present(time.time()), requests)
    else:
        states = wait.states_after(known.jobs, log.jobs[[row]])
    wait_outlook.show(forecaster, states, as_json)


def _read(data: Path, *, is_live: bool = False) -> Log:
    log = wait.read_swf(data, is_live=is_live)
    if log.requests_are_allocations and len(log):
        _log.warning("no job of %s has requested cores, so the allocated ones stand in", data)
    return log


def _row_of(job: int | None, log: Log) -> int:
    rows = np.arange(len(log)) if job is None else np.flatnonzero(log.jobs["number"] == job)
    if not len(rows):
        raise InputError(f"{log.source} has no job {job}")
    return int(rows[-1])


def _train(log: Log, options: Document) -> Trained:
    bar = text.progress_bar()
    lines = {}

    def progress(name: str, share: float) -> None:
        if name not in lines:
            lines[name] = bar.add_task(name, total=100)
            if bar.console.is_terminal:
                bar.start()
            else:
                _log.info("training %s", name)
        bar.update(lines[name], completed=round(100 * share))

    try:
        return wait.train(log, progress=progress, **options)
    finally:
        if bar.live.is_started:
            bar.stop()


def _load(path: Path, options: Document) -> WaitModel:
    model = load_saved(path, "wait", WaitModel)
    if options.get("method", model.card.method) != model.card.method:
        raise InputError(f"{path} was trained with another --method: {model.card.method}")
    return model


def _overlap(trained: Trained, log: Log) -> list[str]:
    first, last = trained.model.card.settings["trained_on"]
    times = log.jobs["submit"][trained.split.test] + (log.origin or 0)
    seen = int(((first <= times) & (times <= last)).sum())
    return [f"{seen:,} test jobs are from times that the model was trained on"] if seen else []


def _summary(trained: Trained) -> Document:
    return {
        "kind": "wait",
        "method": trained.model.card.method,
        "classes": CLASS_NAMES,
        "rows": {part: len(rows) for part, rows in trained.split._asdict().items()},
        "methods": {m: {"validation": fit.card.validation} for m, fit in trained.models.items()},
    }
