"""A study in the database, for the one process that may write to it."""

import logging
import secrets
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from generator.batches import Jobs, Outcomes, Purpose, State
from generator.engine import StudyEngine, check_options
from generator.objectives import check_policy
from generator.policies import DEFAULT_POLICY, POLICIES
from generator.store import controls, notes, requests, snapshots, spec_history, summaries, trust
from generator.store.codec import in_chunks
from generator.store.database import Database, StoreError
from generator.store.notes import Note
from generator.store.reader import StudyReader, find_study
from generator.store.schema import jobs, outcomes, studies
from generator.store.spec_changes import check_change, describe_change, is_same_study
from generator.store.summaries import StudySummary
from generator.trust.held import Review
from specs import InputError, Spec, parse_spec
from specs.arrays import Floats, Ints
from specs.cases import stored_cases
from specs.errors import printable
from specs.parser import with_forecast_files

# A snapshot is due after this many outcomes, or after a tenth as many as the last one covered.
_LEAST_BETWEEN_SNAPSHOTS, _MOST_BETWEEN_SNAPSHOTS = 20_000, 200_000
_log = logging.getLogger(__name__)


class StudyBusyError(InputError):
    """Another process writes to this study."""


class StudyWriter(StudyReader):
    """Writes one study, under a lock. Call `load` before recording anything."""

    _summarised: tuple[int, int, int] | None = None

    @classmethod
    def claim(
        cls,
        address: str,
        spec: Spec,
        name: str | None = None,
        *,
        policy: str | None = None,
        sampler: str | None = None,
        seed: int | None = None,
        create: bool = True,
    ) -> "StudyWriter":
        """Creates or reopens the study, and locks it. Options left out stay as they were stored."""
        name = name or spec.application
        if not name.isprintable():
            raise InputError(f"a study's name must be plain text on one line, not {name!r}")
        check_options(policy or DEFAULT_POLICY, sampler, seed or 0)
        options = {"policy": policy, "sampler": sampler, "seed": seed}
        database = Database(address, create=create)
        try:
            if not create:
                find_study(database, name)
            if not database.lock(name):
                raise StudyBusyError(f"another kotree is already running the study '{name}'")
            with database.transaction(write=True) as connection:
                given = {key: value for key, value in options.items() if value is not None}
                row = _create_or_update(connection, name, spec, given)
            return cls(database, row, spec)
        except BaseException:
            database.close()
            raise

    def record_jobs(
        self,
        batch: Jobs,
        fleet: str,
        purpose: Purpose,
        now: float,
        originals: Ints | None = None,
        requested: Ints | None = None,
    ) -> None:
        """`originals` are the jobs that checks repeat, and `requested` the numbers of requests."""
        with self.database.transaction(write=True) as connection:
            self._insert_jobs(connection, batch, fleet, purpose, now, originals)
            if requested is not None:
                requests.link(connection, self.id, requested, batch.ids)

    def mark_submitted(self, ids: Ints) -> None:
        with self.database.transaction(write=True) as connection:
            self._update_jobs(connection, ids, submitted=True)

    def record_review(self, review: Review, now: float) -> None:
        """The outcomes that may be learned, with all that was held, decided or doubted."""
        if review.is_empty:
            return
        with self.database.transaction(write=True) as connection:
            trust.record(connection, self, review, now)
            if review.doubted:
                trust.doubt(connection, self.id, review.doubted, self._outcomes)
            if len(review.outcomes):
                self._insert_outcomes(connection, review.outcomes, now)
        self._outcomes += len(review.outcomes)

    def record_import(self, batch: Jobs, results: Outcomes, source: str) -> None:
        """Stores imported jobs and their results in one transaction."""
        with self.database.transaction(write=True) as connection:
            self._insert_jobs(connection, batch, source, Purpose.IMPORT, time.time())
            self._insert_outcomes(connection, results, time.time())
        self._outcomes += len(results)

    def open_jobs(self, fleet: str, *, submitted: bool) -> Jobs:
        return self.jobs(
            jobs.c.state == State.OPEN, jobs.c.fleet == fleet, jobs.c.submitted == submitted
        )

    def count(self, fleet: str, state: State) -> int:
        return self.count_jobs(jobs.c.fleet == fleet, jobs.c.state == state)

    def count_searched(self, fleet: str) -> int:
        """The fleet's jobs that count toward a plan's total."""
        searching = jobs.c.purpose.in_(
            [Purpose.SEARCH, Purpose.DEFAULT, Purpose.CONFIRM, Purpose.PROMOTE]
        )
        return self.count_jobs(jobs.c.fleet == fleet, searching, ~self.is_forgotten())

    def count_since_edit(self, *states: State, most: int | None = None) -> int:
        """The jobs in these states that were run under today's spec, and are not forgotten."""
        return self.count_jobs(
            jobs.c.state.in_(states),
            jobs.c.id >= self.revisions.first_current_job,
            jobs.c.purpose != Purpose.IMPORT,
            ~self.is_forgotten(),
            most=most,
        )

    def default_jobs(self, params: Floats, fleet: str) -> tuple[Jobs, Jobs]:
        """Those at this default setting that count or still may, and those out on this fleet."""
        theirs = jobs.c.purpose == Purpose.DEFAULT, self.has_setting(params)
        made = self.jobs(*theirs, jobs.c.state != State.ABANDONED)
        is_out = jobs.c.id.in_(made.ids.tolist()), jobs.c.state == State.OPEN, jobs.c.fleet == fleet
        return made[~np.isin(made.ids, self.withdrawn(made.ids))], self.jobs(*is_out)

    def succeeded_from(self, job: int, most: int) -> int:
        return self.count_jobs(jobs.c.state == State.SUCCEEDED, jobs.c.id >= job, most=most)

    def seeds(self, ids: Ints) -> Ints:
        """The seed of each of these jobs, whose ids must be in ascending order."""
        return np.concatenate([self.jobs(jobs.c.id.in_(chunk)).seeds for chunk in in_chunks(ids)])

    def withdrawn(self, ids: Ints) -> list[int]:
        """Those of these jobs whose outcome is left out of the model."""
        query = sa.select(outcomes.c.job_id).where(
            outcomes.c.study_id == self.id, self.is_withdrawn()
        )
        with self.database.transaction() as connection:
            return [
                job
                for chunk in in_chunks(ids)
                for job in connection.scalars(query.where(outcomes.c.job_id.in_(chunk)))
            ]

    def cpu_seconds(self) -> tuple[float, int]:
        """The total CPU time that hosts have reported, and the number of outcomes that had any."""
        query = sa.select(sa.func.sum(outcomes.c.cpu_time), sa.func.count()).where(
            outcomes.c.study_id == self.id, outcomes.c.cpu_time > 0
        )
        with self.database.transaction() as connection:
            seconds, count = connection.execute(query).one()
        return seconds or 0.0, count

    def batches_since(self, fleet: str, since: float, most_jobs: int) -> list[tuple[float, int]]:
        """When the fleet's newest jobs were made, and how many each time, oldest first."""
        newest = sa.select(jobs.c.created).where(jobs.c.study_id == self.id, jobs.c.fleet == fleet)
        created = newest.order_by(jobs.c.id.desc()).limit(most_jobs).subquery().c.created
        query = sa.select(created, sa.func.count()).where(created > since)
        with self.database.transaction() as connection:
            rows = connection.execute(query.group_by(created).order_by(created))
            return [(when, count) for when, count in rows]

    def first_job_time(self, fleet: str) -> float | None:
        query = sa.select(jobs.c.created).where(jobs.c.study_id == self.id, jobs.c.fleet == fleet)
        with self.database.transaction() as connection:
            created: float | None = connection.scalar(query.order_by(jobs.c.id).limit(1))
        return created

    def latest_sweep(self, fleet: str, *states: State) -> Jobs:
        """The each-case jobs in these states that the fleet was given since it last searched."""
        return self.jobs(self.in_latest_sweep(jobs.c.fleet == fleet), jobs.c.state.in_(states))

    def set_controls(self, **values: object) -> None:
        controls.write(self, **values)

    def set_version(self, name: str, first_job: int) -> None:
        """The program has this version from that job on."""
        old = controls.read(self)
        with self.database.transaction(write=True) as connection:
            if old.app_version is not None:
                former = notes.read(connection, self.id, Note.VERSIONS)
                former.append((old.app_version, old.version_first_job, first_job))
                notes.write(connection, self.id, Note.VERSIONS, former)
            connection.execute(
                studies.update().where(studies.c.id == self.id),
                {"app_version": printable(name), "version_first_job": first_job},
            )

    def units(self) -> dict[str, str]:
        """Those that `set_units` stored, for the metrics that are still read in the same way."""
        with self.database.transaction() as connection:
            stored = notes.read(connection, self.id, Note.UNITS)
        readings = _readings(self.spec)
        return {name: unit for name, reading, unit in stored if readings.get(name) == reading}

    def set_units(self, units: dict[str, str]) -> None:
        readings = _readings(self.spec)
        entries = [(name, readings.get(name), unit) for name, unit in units.items()]
        with self.database.transaction(write=True) as connection:
            notes.write(connection, self.id, Note.UNITS, entries)

    def set_name_prefix(self, prefix: str) -> None:
        with self.database.transaction(write=True) as connection:
            connection.execute(
                studies.update().where(studies.c.id == self.id), {"name_prefix": prefix}
            )
        self.name_prefix = prefix

    def summary_is_behind(self, engine: StudyEngine) -> bool:
        return self._summarised != (self.epoch, self._outcomes, engine.model.jobs.next_id)

    def save_summary(self, connection: sa.Connection, engine: StudyEngine) -> None:
        summaries.save(
            connection, self.id, self._fingerprint, StudySummary.of(engine, self.progress)
        )
        self._summarised = self.epoch, self._outcomes, engine.model.jobs.next_id

    def snapshot_if_due(self, engine: StudyEngine) -> None:
        due = np.clip(
            self._outcomes_in_snapshot / 10, _LEAST_BETWEEN_SNAPSHOTS, _MOST_BETWEEN_SNAPSHOTS
        )
        if self.unsaved >= due:
            self.snapshot(engine)

    def finish(self, engine: StudyEngine, *, snapshot: bool) -> None:
        """Leaves the summary up to date, so that commands need not replay, and a snapshot too."""
        if snapshot and self.unsaved:
            self.snapshot(engine)
        elif self.summary_is_behind(engine):
            with suppress(StoreError), self.database.transaction(write=True) as connection:
                self.save_summary(connection, engine)

    def snapshot(self, engine: StudyEngine) -> None:
        self._outcomes_in_snapshot = self._outcomes
        try:
            with self.database.transaction(write=True) as connection:
                snapshots.save(connection, self.id, self._fingerprint, engine, self._outcomes)
                self.save_summary(connection, engine)
        except (OSError, StoreError) as error:
            _log.warning("cannot write a snapshot (%s); the next start will replay more", error)

    def _insert_jobs(
        self,
        connection: sa.Connection,
        batch: Jobs,
        fleet: str,
        purpose: Purpose,
        now: float,
        originals: Ints | None = None,
    ) -> None:
        rows = self.codec.job_rows(
            batch,
            study_id=self.id,
            fleet=fleet,
            purpose=purpose.value,
            created=now,
            submitted=False,
            state=State.OPEN.value,
        )
        if originals is not None:
            for row, original in zip(rows, originals.tolist(), strict=True):
                row["original"] = original
        connection.execute(jobs.insert(), rows)

    def _insert_outcomes(self, connection: sa.Connection, batch: Outcomes, now: float) -> None:
        rows = self.codec.outcome_rows(batch, study_id=self.id, received=now)
        for number, row in enumerate(rows, start=self._outcomes):
            row["number"] = number
        connection.execute(outcomes.insert(), rows)
        for state in np.unique(batch.states).tolist():
            self._update_jobs(connection, batch.ids[batch.states == state], state=state)

    def _update_jobs(self, connection: sa.Connection, ids: Ints, **values: object) -> None:
        update = jobs.update().where(jobs.c.study_id == self.id).values(values)
        for chunk in in_chunks(ids):
            connection.execute(update.where(jobs.c.id.in_(chunk)))


class NoStore:
    """Stands in for a `StudyWriter` where nothing is stored. It is false in a condition."""

    def __bool__(self) -> Literal[False]:
        return False

    def load(self, engine: StudyEngine | None) -> StudyEngine:
        assert engine
        return engine

    def _do_nothing(self, *arguments: object, **options: object) -> None:
        pass

    record_jobs = mark_submitted = record_review = set_controls = set_version = _do_nothing
    snapshot_if_due = finish = close = _do_nothing


Store = StudyWriter | NoStore
NO_STORE = NoStore()


def is_running(address: str, name: str) -> bool:
    """Whether another process holds the study's lock."""
    try:
        with closing(Database(address, create=False)) as database:
            return database.is_locked(name)
    except InputError:
        return False  # there is no database yet, or else `claim` will say what is wrong with it


def _readings(spec: Spec) -> dict[str, str]:
    """How each metric is read, as text that an edit of that would change."""
    return {metric.name: repr((metric.marker, metric.unit)) for metric in spec.metrics}


def _create_or_update(
    connection: sa.Connection, name: str, spec: Spec, options: dict[str, Any]
) -> sa.Row[Any]:
    this_study = studies.c.name == name
    old = connection.execute(studies.select().where(this_study)).one_or_none()
    if old and spec.cases and old.cases and (stored := _stored_spec(old, spec).cases):
        spec.cases.keep_numbers_of(stored)
    text = old.spec if old and is_same_study(old.spec, spec.text) else spec.text
    values = {"spec": text, "cases": spec.cases.record if spec.cases else None, **options}
    if old is None:
        defaults = {"policy": DEFAULT_POLICY, "seed": 1, "token": secrets.token_hex(4)}
        fresh = {"name": name, "created": time.time(), "paused": False}
        connection.execute(
            studies.insert(), defaults | values | fresh | {"epoch": 0, "version_first_job": 0}
        )
    else:
        connection.execute(studies.update().where(this_study), values)
    row = connection.execute(studies.select().where(this_study)).one()
    check_policy(POLICIES[row.policy], spec)
    retrained = spec_history.save_models(connection, row.id, with_forecast_files(spec))
    if old is None or not spec_history.next_job(connection, row.id):
        spec_history.add(connection, row.id, spec, [])
    elif retrained or (old.spec, old.cases) != (row.spec, row.cases):
        spec_history.add(connection, row.id, spec, _changes(old, spec, retrained))
    return row


def _stored_spec(old: sa.Row[Any], spec: Spec) -> Spec:
    # A spec that names no application takes its file's name, which is not stored.
    path = Path(f"{spec.application}.kotree")
    return parse_spec(old.spec, path=path, cases=stored_cases(old.cases))


def _changes(old: sa.Row[Any], spec: Spec, retrained: list[str]) -> list[str]:
    before = _stored_spec(old, spec)
    check_change(before, spec, old.name)
    changes = describe_change(before, spec) + retrained
    for change in changes:
        _log.info("the spec has changed: %s", change)
    _log.info("the stored results are learned again under the edited spec")
    return changes
