"""A study in the database, for reading. Safe beside a running loop."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sa

from generator.batches import Jobs, Outcomes, Purpose, State
from generator.model.best import Best
from generator.model.goal import Goal
from generator.model.open_jobs import OpenJobs
from generator.model.screening import DERIVED_REASON, FAIL_REASON, screen
from generator.store import notes, snapshots, spec_history, summaries
from generator.store.codec import JOB_COLUMNS, OUTCOME_COLUMNS, Codec
from generator.store.database import Database, shown_url
from generator.store.notes import Note
from generator.store.schema import jobs, outcomes, revisions, rulings, studies, votes
from generator.store.summaries import Progress, StudySummary
from specs import InputError, Spec, parse_spec
from specs.arrays import Bools, Floats, Ints
from specs.cases import stored_cases
from specs.errors import suggest

if TYPE_CHECKING:
    from generator.engine import StudyEngine

_REPLAY_BATCH = 20_000
# Part of a summary's fingerprint. A new value would drop the history of every stored study's best.
_SUMMARY_FORMAT = 3
_FAILURES = (State.SET_ASIDE.value, State.FAILED.value)
_JOB_ID = jobs.c.id
# Conditions for joins with `jobs`.
JOB_OF_VOTE = sa.and_(votes.c.study_id == jobs.c.study_id, votes.c.job_id == jobs.c.id)
JOB_OF_OUTCOME = sa.and_(outcomes.c.study_id == jobs.c.study_id, outcomes.c.job_id == jobs.c.id)
LATEST_OUTCOME = sa.and_(JOB_OF_OUTCOME, outcomes.c.state == jobs.c.state)


class Forgetting(NamedTuple):
    """The outcomes of a range of jobs, which `kotree forget` has taken out of the model."""

    label: str  # the option that it was given
    first_job: int
    end_job: int
    # If it is given, only the failures among the study's first so many outcomes are meant.
    failures_among: int | None = None
    # If it is given, that version's outcomes are meant, and in the range those that name none.
    version: int | None = None

    def condition(self, job: sa.Column[int]) -> sa.ColumnElement[bool]:
        """Of a job and its outcome. It is never NULL, though the job may have no outcome."""
        in_range = sa.and_(job >= self.first_job, job < self.end_job)
        if self.version is not None:
            own = sa.func.coalesce(outcomes.c.version, -1)
            if self.version < 0:
                return in_range & (own < 0)
            # A job that is still out, or was lost, may yet be run by another version.
            has_result = sa.func.coalesce(outcomes.c.state, 0) > State.ABANDONED.value
            return (own == self.version) | (in_range & (own < 0) & has_result)
        if self.failures_among is None:
            return in_range
        state, number = outcomes.c.state, outcomes.c.number
        failed = sa.and_(number.is_not(None), state.in_(_FAILURES), number < self.failures_among)
        return in_range & failed

    def covers(self, batch: Outcomes, numbers: Ints) -> Bools:
        in_range = (batch.ids >= self.first_job) & (batch.ids < self.end_job)
        if self.version is not None:
            unnamed = in_range & (batch.versions < 0)
            if self.version < 0:
                return unnamed
            has_result = batch.states > State.ABANDONED
            return np.asarray((batch.versions == self.version) | (unnamed & has_result))
        if self.failures_among is None:
            return in_range
        return in_range & np.isin(batch.states, _FAILURES) & (numbers < self.failures_among)


@dataclass(frozen=True, eq=False)
class _Replayed(Outcomes):
    ignored: Bools = field(kw_only=True)  # forgotten, or from a host that does not count


def study_names(address: str, *, read_only: bool = False) -> Sequence[str]:
    with closing(Database(address, create=False, read_only=read_only)) as database:
        return _names(database)


def _names(database: Database) -> Sequence[str]:
    with database.transaction() as connection:
        names = connection.scalars(sa.select(studies.c.name).order_by(studies.c.name)).all()
    if not names:
        raise InputError(f"{shown_url(database.url)} holds no study")
    return names


def find_study(database: Database, name: str | None) -> sa.Row[Any]:
    """The study of that name, or the only one."""
    names, where = _names(database), shown_url(database.url)
    if name is None and len(names) > 1:
        raise InputError(
            f"{where} holds several studies; pick one with --study: {', '.join(names)}"
        )
    if name is not None and name not in names:
        raise InputError(f"{where} has no study '{name}'{suggest(name, names)}")
    with database.transaction() as connection:
        return connection.execute(
            studies.select().where(studies.c.name == (name or names[0]))
        ).one()


class StudyReader:
    """Reads one study. Use it in a `with` block, which closes the database."""

    def __init__(self, database: Database, row: sa.Row[Any], spec: Spec | None = None) -> None:
        self.database = database
        self.id: int = row.id
        self.name: str = row.name
        self.token: str = row.token
        self.name_prefix: str | None = row.name_prefix
        self.policy: str = row.policy
        self.sampler: str | None = row.sampler
        self.seed: int = row.seed
        self._made_from = (_SUMMARY_FORMAT, row.spec, row.cases, row.policy, row.seed)
        self._outcomes = self._outcomes_in_snapshot = 0
        self.progress = Progress()  # of the model that was last loaded
        with database.transaction() as connection:
            spec = spec or parse_spec(row.spec, cases=stored_cases(row.cases))
            self.spec = spec_history.with_models(connection, self.id, spec)
            self.revisions = spec_history.read(connection, self.id, self.spec)
        self.codec = Codec(self.spec, self.revisions)
        self._read_rulings()

    @classmethod
    def open(
        cls, address: str, name: str | None = None, *, read_only: bool = False
    ) -> "StudyReader":
        database = Database(address, create=False, read_only=read_only)
        try:
            return StudyReader(database, find_study(database, name))
        except BaseException:
            database.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def load(self, engine: "StudyEngine | None" = None) -> "StudyEngine":
        """Fills this engine or a new one: from the snapshot if one fits, and the outcomes since."""
        # Here, so that an answer from the summary does not load the search.
        from generator.engine import StudyEngine

        engine = engine or StudyEngine(self.spec, self.policy, self.seed, sampler=self.sampler)
        engine.forget()
        engine.model.revisions = self.revisions
        self._read_rulings()
        with self.database.transaction() as connection:
            covered = snapshots.load(connection, self.id, self._fingerprint, engine)
        self._resume_progress()
        if covered is None or covered > self.progress.outcomes:
            covered = 0
            engine.forget()
        self._replay(engine, covered)
        return engine

    def reload(self, engine: "StudyEngine") -> None:
        """Has the study learn every stored outcome afresh, by today's rulings on which count."""
        self._read_rulings()
        self._resume_progress()
        earlier = engine.policy
        engine.forget()
        withdrawn = self._replay(engine, 0)
        engine.objective.take_over(earlier, withdrawn)

    def saved_summary(self) -> StudySummary | None:
        """The summary that the loop last saved, unless the spec or the rulings have changed."""
        with self.database.transaction() as connection:
            return summaries.load(connection, self.id, self._fingerprint)

    def summary(self) -> StudySummary:
        """The saved summary, which may lack the newest outcomes, or else one from a replay."""
        return self.saved_summary() or StudySummary.of(self.load(), self.progress)

    def current_summary(self) -> StudySummary:
        """A summary of every outcome: the saved one if that is whole, or else one from a replay.

        A study that follows a forecast is always replayed. Under noise, a replay's best may differ
        a little from the loop's.
        """
        summary, moves = self.saved_summary(), any(each.follow for each in self.spec.forecasts)
        if not summary or moves or summary.progress.outcomes < self.outcome_count():
            return StudySummary.of(self.load(), self.progress)
        return summary

    def best(self) -> Best:
        return self.current_summary().found_best()

    def outcome_count(self) -> int:
        query = sa.select(sa.func.max(outcomes.c.number)).where(outcomes.c.study_id == self.id)
        with self.database.transaction() as connection:
            last = connection.scalar(query)
        return 0 if last is None else int(last) + 1

    @property
    def unsaved(self) -> int:
        """How many of the outcomes are not in the snapshot."""
        return self._outcomes - self._outcomes_in_snapshot

    def jobs(self, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> Jobs:
        query = sa.select(*JOB_COLUMNS).where(jobs.c.study_id == self.id, *conditions)
        with self.database.transaction() as connection:
            rows = connection.execute(query.order_by(jobs.c.id).limit(limit)).all()
        return self.codec.jobs(rows)

    def count_jobs(self, *conditions: sa.ColumnElement[bool], most: int | None = None) -> int:
        """Counts up to `most` jobs. The conditions may be on a job or on its latest outcome."""
        found = sa.select(jobs.c.id).select_from(jobs.outerjoin(outcomes, LATEST_OUTCOME))
        found = found.where(jobs.c.study_id == self.id, *conditions).limit(most)
        with self.database.transaction() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(found.subquery())) or 0

    def has_setting(self, params: Floats) -> sa.ColumnElement[bool]:
        """Of a row of `jobs`: whether it has these parameters, however its revision stores them."""
        with self.database.transaction() as connection:
            query = sa.select(revisions.c.first_job).where(revisions.c.study_id == self.id)
            starts = sorted(set(connection.scalars(query)))
        values = self.spec.space.describe(params)
        matches = []
        groups = self.revisions.groups(np.array(starts))
        for (revision, _), end in zip(groups, [*starts[1:], 2**62], strict=True):
            with suppress(InputError):  # such as a choice that it did not have yet
                row = [float(p.number(str(values[p.name]))) for p in revision.parameters]
                if (self.revisions.current_params(revision, np.array([row])) == params).all():
                    its_jobs = jobs.c.id.between(revision.first_job, end - 1)
                    matches.append(its_jobs & (jobs.c.params == json.dumps(row)))
        return sa.or_(sa.false(), *matches)

    def in_latest_sweep(self, *among: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
        """Of a row of `jobs`: whether `--each-case` made it since the study last searched."""
        searching = jobs.c.purpose.in_([Purpose.SEARCH, Purpose.CONFIRM])
        query = sa.select(jobs.c.id).where(jobs.c.study_id == self.id, searching, *among)
        with self.database.transaction() as connection:
            last = connection.scalar(query.order_by(jobs.c.id.desc()).limit(1))
        is_later = jobs.c.id > (-1 if last is None else last)
        return sa.and_(is_later, jobs.c.purpose == Purpose.EACH_CASE, *among)

    def judged(self, ended: Outcomes, params: Floats, cases: Ints) -> Outcomes:
        """Stored outcomes, one for each of these jobs, as today's spec sees them."""
        made = OpenJobs(len(self.spec.space))
        made.add(replace(Jobs.candidates(params, cases), ids=ended.ids)[np.argsort(ended.ids)])
        self._reopen_rule_failures(ended)
        return screen(ended, made, Goal(self.spec), self.revisions, accepted=True)

    def is_withdrawn(self) -> sa.ColumnElement[bool]:
        """Of a row of `outcomes`: whether it is left out of the model."""
        return self.is_from_bad_host() | self.is_forgotten(job=outcomes.c.job_id)

    def is_forgotten(
        self, by: Sequence[Forgetting] | None = None, job: sa.Column[int] = _JOB_ID
    ) -> sa.ColumnElement[bool]:
        """Of a job with its latest outcome; by default, by the forgettings that are in force."""
        forgettings = self.forgettings if by is None else by
        return sa.or_(sa.false(), *(each.condition(job) for each in forgettings))

    def forgets(self, batch: Outcomes) -> Bools:
        """Which of these are forgotten. The batch must start at the next outcome."""
        forgotten, numbers = np.zeros(len(batch), bool), self._outcomes + np.arange(len(batch))
        for each in self.forgettings:
            forgotten |= each.covers(batch, numbers)
        return forgotten

    def is_from_bad_host(self) -> sa.ColumnElement[bool]:
        """Of a row of `outcomes`: whether it came from a host that does not count."""
        ruled = sa.select(rulings.c.host).where(
            rulings.c.study_id == self.id, rulings.c.ignored_from.is_not(None)
        )
        telling = outcomes.c.state.in_([State.FAILED.value, State.SUCCEEDED.value])
        return sa.and_(telling, outcomes.c.host.in_(ruled))

    @property
    def _fingerprint(self) -> str:
        made_from = (*self._made_from, len(self.revisions), self.epoch)
        return hashlib.sha256(repr(made_from).encode()).hexdigest()

    def _read_rulings(self) -> None:
        ignored = sa.select(rulings.c.host, rulings.c.ignored_from).where(
            rulings.c.study_id == self.id, rulings.c.ignored_from.is_not(None)
        )
        # The epoch first: if a ruling slips in between, the next look at it shows that.
        with self.database.transaction() as connection:
            epoch = sa.select(studies.c.epoch).where(studies.c.id == self.id)
            self.epoch: int = connection.execute(epoch).scalar_one()
            self.ignored_from: dict[int, int] = dict(connection.execute(ignored).all())
            forgotten = notes.read(connection, self.id, Note.FORGOTTEN)
            self.forgettings = [Forgetting(*each) for each in forgotten]

    def _resume_progress(self) -> None:
        with self.database.transaction() as connection:
            self.progress = summaries.load_progress(
                connection, self.id, self._fingerprint, has_cases=bool(self.spec.cases)
            )

    def _replay(self, engine: "StudyEngine", covered: int) -> Floats:
        """Learns the outcomes from that one on. Gives the points of those that do not count."""
        self._outcomes = self._outcomes_in_snapshot = covered
        model, withdrawn = engine.model, [np.empty((0, len(self.spec.space)))]
        while rows := self._outcomes_from(self._outcomes):
            stored = self.codec.outcomes(rows)
            batch = _Replayed(**vars(stored), ignored=self._ignored(stored))
            # Jobs are taken on only as their outcomes come up, which keeps memory flat.
            self._adopt(engine, jobs.c.id <= int(batch.ids.max()))
            self._reopen_rule_failures(batch)
            news = model.screen(batch, accepted=True)
            params, _ = model.jobs.settings(news.ids[news.ignored])
            withdrawn.append(self.spec.space.to_unit(params[model.fits(params)]))
            losses = engine.learn(news, news.ignored)
            self._count(batch, news, losses)
            self._outcomes += len(rows)
        self._adopt(engine)
        return np.concatenate(withdrawn)

    def _count(self, batch: _Replayed, news: Outcomes, losses: Floats) -> None:
        """Adds to `progress` the outcomes that it lacks, even those that a later one replaced."""
        uncounted = slice(self.progress.outcomes - self._outcomes, None)
        if uncounted.start >= len(batch):
            return
        order = np.argsort(batch.ids, kind="stable")
        latest = order[np.searchsorted(batch.ids[order], news.ids, side="right") - 1]
        batch.states[latest] = news.states
        every_loss = np.full(len(batch), np.nan)
        every_loss[latest] = losses
        batch = batch[uncounted]
        self.progress.add(batch, batch.ignored, every_loss[uncounted])

    def _ignored(self, batch: Outcomes) -> Bools:
        """Which of these do not count. The batch must start at the next outcome."""
        if not self.ignored_from:
            return self.forgets(batch)
        firsts = [self.ignored_from.get(host, np.inf) for host in batch.hosts.tolist()]
        return self.forgets(batch) | (self._outcomes + np.arange(len(batch)) >= np.array(firsts))

    def _adopt(self, engine: "StudyEngine", *conditions: sa.ColumnElement[bool]) -> None:
        known = engine.model.jobs
        while len(batch := self.jobs(jobs.c.id >= known.next_id, *conditions, limit=_REPLAY_BATCH)):
            engine.objective.adopt(batch)
            theirs = jobs.c.id.between(int(batch.ids[0]), int(batch.ids[-1]))
            engine.objective.adopt_confirmations(
                self.jobs(theirs, jobs.c.purpose == Purpose.CONFIRM)
            )
            if self.spec.cases:
                engine.objective.adopt_sweep(self.jobs(theirs, jobs.c.purpose == Purpose.EACH_CASE))

    def _outcomes_from(self, number: int) -> list[Any]:
        query = (
            sa.select(*OUTCOME_COLUMNS)
            .where(outcomes.c.study_id == self.id, outcomes.c.number >= number)
            .order_by(outcomes.c.number)
            .limit(_REPLAY_BATCH)
        )
        with self.database.transaction() as connection:
            return list(connection.execute(query))

    def _reopen_rule_failures(self, batch: Outcomes) -> None:
        """What `@fail` or a formula once ruled out is judged again, by today's rules."""
        if self.revisions.changed:
            failed = np.flatnonzero(batch.states == State.FAILED).tolist()
            of_spec = FAIL_REASON, DERIVED_REASON
            rows = [row for row in failed if batch.reasons[row].startswith(of_spec)]
            batch.mark(np.array(rows, dtype=np.int64), State.SUCCEEDED, "")
