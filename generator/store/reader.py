"""A study in the database, for reading. Safe beside a running loop."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sqlalchemy as sa

from generator.batches import Jobs, Outcomes, State
from generator.model.best import Best, NoBestError
from generator.model.goal import Goal
from generator.model.open_jobs import OpenJobs
from generator.model.screening import FAIL_REASON, screen
from generator.store import snapshots, spec_history, summaries
from generator.store.codec import JOB_COLUMNS, OUTCOME_COLUMNS, Codec
from generator.store.database import Database, shown_url
from generator.store.schema import jobs, outcomes, rulings, studies
from generator.store.summaries import Progress, StudySummary
from specs import InputError, Spec, parse_spec
from specs.arrays import Bools, Floats, Ints
from specs.errors import suggest
from specs.space import Value

if TYPE_CHECKING:
    from generator.engine import StudyEngine

_REPLAY_BATCH = 20_000
# Part of a summary's fingerprint. A new value would drop the history of every stored study's best.
_SUMMARY_FORMAT = 3


@dataclass(frozen=True, eq=False)
class _Replayed(Outcomes):
    ignored: Bools  # from a host that does not count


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
            spec = spec or parse_spec(row.spec, cases=row.cases)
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
        """Has the study learn every stored outcome afresh, under today's rulings on hosts."""
        self._read_rulings()
        self._resume_progress()
        earlier = engine.policy
        engine.forget()
        withdrawn = self._replay(engine, 0)
        engine.policy.take_over(earlier, withdrawn)

    def saved_summary(self) -> StudySummary | None:
        with self.database.transaction() as connection:
            return summaries.load(connection, self.id, self._fingerprint)

    def best(self) -> Best:
        """The loop's own answer while that holds. Under noise, a replay's may differ a little."""
        summary, moves = self.saved_summary(), any(each.follow for each in self.spec.forecasts)
        if not summary or moves or summary.progress.outcomes < self.outcome_count():
            return self.load().best()
        if not summary.best:
            raise NoBestError(summary.why_no_best)
        return summary.best

    def pressed_bounds(self) -> dict[str, Value]:
        """As of the loop's last summary, unless the spec or the hosts that count have changed."""
        summary = self.saved_summary()
        return summary.pressed_bounds if summary else self.load().pressed_bounds()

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

    def judged(self, ended: Outcomes, params: Floats, cases: Ints) -> Outcomes:
        """Stored outcomes, one for each of these jobs, as today's spec sees them."""
        made = OpenJobs(len(self.spec.space))
        made.add(replace(Jobs.candidates(params, cases), ids=ended.ids)[np.argsort(ended.ids)])
        self._reopen_rule_failures(ended)
        return screen(ended, made, Goal(self.spec), self.revisions, accepted=True)

    def is_withdrawn(self) -> sa.ColumnElement[bool]:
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

    def _resume_progress(self) -> None:
        summary = self.saved_summary()
        self.progress = summary.progress if summary else Progress()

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
            self._count(batch, news, losses, model.incumbent.loss)
            self._outcomes += len(rows)
        self._adopt(engine)
        return np.concatenate(withdrawn)

    def _count(self, batch: _Replayed, news: Outcomes, losses: Floats, record_loss: float) -> None:
        """Those that the summary lacks. One that a later outcome replaced still took its time."""
        uncounted = slice(self.progress.outcomes - self._outcomes, None)
        if uncounted.start >= len(batch):
            return
        order = np.argsort(batch.ids, kind="stable")
        latest = order[np.searchsorted(batch.ids[order], news.ids, side="right") - 1]
        batch.states[latest] = news.states
        every_loss = np.full(len(batch), np.nan)
        every_loss[latest] = losses
        batch = batch[uncounted]
        self.progress.add(batch, batch.ignored, every_loss[uncounted], record_loss)

    def _ignored(self, batch: Outcomes) -> Bools:
        """The batch must start at the next outcome."""
        if not self.ignored_from:
            return np.zeros(len(batch), dtype=bool)
        firsts = [self.ignored_from.get(host, np.inf) for host in batch.hosts.tolist()]
        return self._outcomes + np.arange(len(batch)) >= np.array(firsts)

    def _adopt(self, engine: "StudyEngine", *conditions: sa.ColumnElement[bool]) -> None:
        known = engine.model.jobs
        while len(batch := self.jobs(jobs.c.id >= known.next_id, *conditions, limit=_REPLAY_BATCH)):
            engine.adopt(batch)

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
        """What `@fail` once ruled out is judged again, by today's rules."""
        if self.revisions.changed:
            failed = np.flatnonzero(batch.states == State.FAILED).tolist()
            rows = [row for row in failed if batch.reasons[row].startswith(FAIL_REASON)]
            batch.mark(np.array(rows, dtype=np.int64), State.SUCCEEDED, "")
