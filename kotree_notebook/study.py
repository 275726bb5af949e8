"""A study in a database, with everything by name."""

import html
import logging
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from generator import Best, State, Study
from generator.given import named_settings
from generator.loop import exchange
from generator.loop.loop import Loop, Tick
from generator.loop.plan import Caps, Plan
from generator.loop.service import Service
from generator.store.reader import StudyReader
from generator.store.writer import StudyWriter, is_running
from generator.study import engine_of
from generator.views import sheets
from generator.views.export import export_columns, export_rows, own_column
from generator.views.status import read_state
from kotree_notebook.functions import Function, FunctionFleet
from kotree_notebook.spaces import Choices, SpecLike, as_spec, own_values
from specs import InputError, KotreeError, Spec, Table
from specs.spec import MEASURED

Db = str | os.PathLike[str]
_WAIT_SECONDS = 0.2
_log = logging.getLogger(__name__)


class StoredStudy:
    """A study in a database, as `optimize` and `open_study` give it. Every command works on it.

    In its settings, a choice is its own value, such as `4`, `None` or `"adam"`, and a flag is a
    bool. It holds no connection, so each call sees what other processes have added.

    Attributes:
        db (str): The database, for `--db`.
        name (str): The study's name there.
        spec (Spec): What it searches.

    Examples:
        >>> study = open_study("kotree.db", {"x": (0.0, 10.0), "n": [1, 2, 4]})
        >>> jobs = study.ask(8)
        >>> study.tell([{"job": job["job"], "value": job["x"] * job["n"]} for job in jobs])
        >>> study.results()["state"].value_counts().to_dict()
        {'succeeded': 8}
    """

    def __init__(self, db: str, name: str, spec: Spec, choices: Choices) -> None:
        self.db, self.name, self.spec, self._choices = db, name, spec, choices

    def __repr__(self) -> str:
        with self._open() as stored:
            return f"<the study '{self.name}', with {stored.outcome_count():,} results>"

    def optimize(
        self, function: Function, *, jobs: int = 100, workers: int = 1, progress: bool = True
    ) -> None:
        """Searches on with a Python function. An interrupt ends the search, and loses no result.

        Args:
            function: As for `optimize`.
            jobs: How many calls in all, counting earlier ones.
            workers: As for `optimize`.
            progress: Whether to show a bar on standard error.

        Raises:
            InputError: The function takes other arguments, or returns something else.
            KotreeError: No call succeeded. The message has the first one's traceback.
        """
        if jobs < 0 or workers < 1:
            raise InputError(f"cannot run {jobs} jobs on {workers} workers")
        fleet = FunctionFleet(self.spec, self._choices, function, workers)
        claim = partial(StudyWriter.claim, self.db, self.spec, self.name)
        plan = Plan(jobs=jobs, caps=Caps(in_flight=workers), give_up=True)
        with closing(Service(claim, lambda _: fleet, plan)) as service:
            loop = service.open()
            done = max(jobs - (loop.remaining or 0), 0)
            with tqdm(total=jobs, initial=done, unit="job", disable=not progress) as bar:
                try:
                    service.run(partial(service.wait, _WAIT_SECONDS), on_tick=_Progress(bar))
                except KeyboardInterrupt:
                    _log.warning("interrupted; the results so far are kept")
                    return
        if fleet.first_error and not loop.engine.model.evidence.successes:
            raise KotreeError(f"every call failed, the first like this:\n{fleet.first_error}")
        if fleet.first_error:
            _log.warning("some calls failed; results() has the reason for each")

    def ask(self, n: int = 1) -> list[dict[str, Any]]:
        """Makes jobs to run in any way you like, as `kotree ask` does.

        Args:
            n: How many.

        Returns:
            For each, its number under `job`, its setting, its case's columns and a `seed`.
        """
        ids = exchange.ask(self.db, self.spec, self.name, n)
        with self._open() as stored:
            blank = sheets.result_columns(stored.spec)
            columns = [name for name in sheets.sheet_columns(stored.spec) if name not in blank]
            rows = sheets.sheet_rows(stored, ids)
            return [self._own(dict(zip(columns, row, strict=False))) for row in rows]

    def tell(self, results: Iterable[Mapping[str, Any]] | pd.DataFrame) -> None:
        """Learns the results of jobs from `ask`, as `kotree tell` does.

        Args:
            results: For each, its `job` and its metrics, where NaN is a failure. It may have
                `cpu_time`, `elapsed` and a `state`. Other keys are passed over.

        Raises:
            InputError: A job is unknown, or lacks a metric. Nothing is learned then.
        """
        given = results.to_dict("records") if isinstance(results, pd.DataFrame) else results
        rows: list[Mapping[Any, Any]] = [given] if isinstance(given, Mapping) else list(given)
        ours = (own_column(self.spec, name) for name in ("job", "state"))
        cells = {
            name: np.array([_cell(row.get(name)) for row in rows], dtype=object)
            for name in (*ours, *self.spec.metric_names, *MEASURED)
        }
        with self._open() as stored:
            table = Table("the results", cells, 1 + np.arange(len(rows)), ",")
            told = sheets.read_sheet(stored, table, exchange.FLEET)
        if told.waiting:
            wanted = ", ".join(sheets.result_columns(self.spec))
            raise InputError(f"{told.waiting} of the results have no value for {wanted}")
        exchange.tell(self.db, self.name, told.outcomes)

    def results(self) -> pd.DataFrame:
        """Every job and its outcome, with the columns of `kotree export`, indexed by the job."""
        with self._open() as stored:
            columns = export_columns(stored.spec)
            rows = [self._own(dict(zip(columns, r, strict=True))) for r in export_rows(stored)]
        frame = pd.DataFrame(rows, columns=columns, dtype=object)
        # pandas would turn the choices None and 2 into NaN and 2.0.
        mixed = (p.name for p in self.spec.space if p.choices)
        as_they_are = [name for name in mixed if len(set(map(type, frame[name]))) > 1]
        frame = frame.infer_objects().assign(**{name: frame[name] for name in as_they_are})
        return frame.set_index(columns[0])

    def best(self) -> Best:
        """The recommended setting. Raises `NoBestError` while there is none."""
        with self._open() as stored:
            return self._with_own_values(stored.best())

    def front(self) -> list[Best]:
        """The settings that no other beats on every goal, as `Study.front` lists them."""
        with self._open() as stored:
            summary = stored.current_summary()
        return [*map(self._with_own_values, summary.front or [summary.found_best()])]

    def model(self) -> Study:
        """A `Study` in memory that has learned every result, for `predict` and `importance`."""
        with self._open() as stored:
            study = Study(stored.spec, stored.policy, stored.seed, sampler=stored.sampler)
            stored.load(engine_of(study))
        return study

    def report(self) -> str:
        """The page of `kotree report`, as HTML. As a cell's last value, it is shown inline."""
        from kotree_cli.pages import render_page
        from kotree_cli.reports.study import study_page

        with self._open() as stored:
            state = read_state(stored)
            return _Page(render_page(study_page(stored, state, state.summary(stored))))

    def _open(self) -> StudyReader:
        return StudyReader.open(self.db, self.name, read_only=True)

    def _own(self, setting: Mapping[str, Any]) -> dict[str, Any]:
        return own_values(self.spec, self._choices, setting)

    def _with_own_values(self, best: Best) -> Best:
        """Without the parameters that the function did not get, so that it can be called again."""

        def as_called(setting: Mapping[str, Any]) -> dict[str, Any]:
            return self._own(named_settings(self.spec, self.spec.space.row(setting)[None])[0])

        observed = best.observed_params and as_called(best.observed_params)
        return replace(best, params=as_called(best.params), observed_params=observed)


def open_study(
    db: Db,
    spec: SpecLike | None = None,
    *,
    name: str | None = None,
    maximize: bool = False,
    seed: int | None = None,
) -> StoredStudy:
    """Opens a stored study, or makes it.

    Args:
        db: A SQLite file, or a `postgresql://` URL.
        spec: As for `optimize`. It is needed to make a study, and may be an edit of the stored one.
        name: The study's name. By default it is the spec's application, or the only one there.
        maximize: As for `optimize`.
        seed: 1 by default. The study remembers it.

    Raises:
        InputError: There is no such study and no `spec`, or the `spec` does not fit its results.

    Examples:
        >>> open_study("kotree.db", {"x": (0.0, 1.0)}, name="first")
        <the study 'first', with 0 results>
        >>> open_study("kotree.db").spec.space.names
        ('x',)
    """
    address = os.fspath(db) if "://" in os.fspath(db) else os.path.abspath(os.path.expanduser(db))
    if spec is None:
        with StudyReader.open(address, name, read_only=True) as stored:
            return StoredStudy(address, stored.name, stored.spec, {})
    spec, choices = as_spec(spec, maximize=maximize)
    name = name or spec.application
    if not is_running(address, name):
        StudyWriter.claim(address, spec, name, seed=seed).close()
    return StoredStudy(address, name, spec, choices)


def optimize(
    function: Function,
    spec: SpecLike,
    *,
    jobs: int = 100,
    workers: int = 1,
    maximize: bool = False,
    db: Db | None = None,
    name: str | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> StoredStudy:
    """Finds the best arguments for a Python function. An interrupt gives the study so far.

    Args:
        function: It takes the parameters by name, and also `seed`, `@let` values and case columns
            if it names them. It returns a number, or a dict of the spec's metrics. An exception or
            NaN is a failure, which steers the search away.
        spec: A `Spec`, its text or its file. Or a dict, with `(low, high)`, `(low, high, "log")`,
            a list of choices or a parameter's text from a spec under each name. Two `int`s make an
            integer. The metric is then `value`.
        jobs: How many calls in all. With `db`, earlier ones count, so the same call resumes.
        workers: With more than 1, the calls are made in that many other processes.
        maximize: With a dict, whether more is better.
        db: As for `open_study`. By default a temporary file, which goes with the study.
        name: The study's name in `db`.
        seed: 1 by default. With one worker, the same seed gives the same calls.
        progress: Whether to show a bar on standard error.

    Raises:
        InputError: The spec is wrong, or does not fit the function.
        KotreeError: No call succeeded. The message has the first one's traceback.

    Examples:
        >>> def loss(x, power):
        ...     return (x - 7) ** 2 + abs(power - 2)
        >>> study = optimize(loss, {"x": (0.0, 10.0), "power": [1, 2, 3]}, jobs=60, progress=False)
        >>> best = study.best().params
        >>> round(best["x"], 1), best["power"]
        (7.0, 2)
    """
    folder = None if db else tempfile.mkdtemp(prefix="kotree-")
    study = open_study(db or f"{folder}/kotree.db", spec, name=name, maximize=maximize, seed=seed)
    if folder:
        weakref.finalize(study, shutil.rmtree, folder, ignore_errors=True)
    study.optimize(function, jobs=jobs, workers=workers, progress=progress)
    return study


class _Progress:
    """Moves the bar on, and shows the best single result beside it."""

    def __init__(self, bar: "tqdm[Any]") -> None:
        self._bar, self._least, self._failed = bar, math.inf, 0

    def __call__(self, tick: Tick, loop: Loop) -> None:
        spec, shown = loop.engine.spec, {}
        self._least = float(np.fmin.reduce(tick.losses, initial=self._least))
        self._failed += int((tick.outcomes.states == State.FAILED).sum())
        if self._least < math.inf and not (spec.has_front or spec.cover):
            shown["best"] = f"{spec.goal_signs[0] * self._least:.6g}"
        if self._failed:
            shown["failed"] = str(self._failed)
        self._bar.set_postfix(shown, refresh=False)
        self._bar.update(len(tick.outcomes))


class _Page(str):
    """In a frame of its own, since its style and scripts must not meet the notebook's."""

    def __repr__(self) -> str:
        return "<a kotree report>"

    def _repr_html_(self) -> str:
        return (
            f'<div><iframe title="kotree report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(self)}">'
            "</iframe></div>"
        )


def _cell(value: object) -> str:
    """With an exponent, since a table's 1.250 might be taken for thousands."""
    if isinstance(value, float | np.floating):
        return f"{value:.17e}"
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)
