"""A study in the database, for reading. Safe beside a running loop."""

import hashlib
from types import TracebackType
from typing import Any, Self

import sqlalchemy as sa

from generator.batches import Jobs
from generator.store import snapshots
from generator.store.database import Database, printable
from generator.store.rows import JOB_COLUMNS, OUTCOME_COLUMNS, to_jobs, to_outcomes
from generator.store.schema import jobs, outcomes, studies
from generator.study import Study
from specs import InputError, Spec, parse_spec, suggest

_REPLAY_BATCH = 20_000


def find_study(database: Database, name: str | None) -> sa.Row[Any]:
    """The study of that name, or the only one."""
    with database.transaction() as connection:
        names = connection.scalars(sa.select(studies.c.name).order_by(studies.c.name)).all()
        where = printable(database.url)
        if not names:
            raise InputError(f"{where} holds no study")
        if name is None and len(names) > 1:
            raise InputError(
                f"{where} holds several studies; pick one with --study: {', '.join(names)}"
            )
        if name is not None and name not in names:
            raise InputError(f"{where} has no study '{name}'{suggest(name, names)}")
        return connection.execute(
            studies.select().where(studies.c.name == (name or names[0]))
        ).one()


class StoredStudy:
    """Use it in a `with` block, which closes the database."""

    def __init__(self, database: Database, row: sa.Row[Any], spec: Spec | None = None) -> None:
        self.database = database
        self.id: int = row.id
        self.name: str = row.name
        self.token: str = row.token
        self.name_prefix: str | None = row.name_prefix
        self.policy: str = row.policy
        self.sampler: str | None = row.sampler
        self.seed: int = row.seed
        self.spec = spec or parse_spec(row.spec, cases=row.cases)
        made_from = (snapshots.FORMAT, row.spec, row.cases, row.policy, row.seed)
        self._fingerprint = hashlib.sha256(repr(made_from).encode()).hexdigest()
        self._outcomes = self._outcomes_in_snapshot = 0

    @classmethod
    def open(cls, address: str, name: str | None = None) -> "StoredStudy":
        database = Database(address, create=False)
        try:
            return StoredStudy(database, find_study(database, name))
        except BaseException:
            database.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.database.close()

    def load(self) -> Study:
        """The model: the snapshot if one fits, and then every outcome since."""
        study = self._new_study()
        with self.database.transaction() as connection:
            covered = snapshots.load(connection, self.id, self._fingerprint, study)
        if covered is None:
            study = self._new_study()
        self._outcomes = self._outcomes_in_snapshot = covered or 0
        while rows := self._outcomes_from(self._outcomes):
            batch = to_outcomes(rows, len(self.spec.metrics))
            # Jobs are taken on only as their outcomes come up, which keeps memory flat.
            self._adopt(study, jobs.c.id <= int(batch.ids.max()))
            study.learn(study.screen(batch))
            self._outcomes += len(rows)
        self._adopt(study)
        return study

    def jobs(self, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> Jobs:
        query = sa.select(*JOB_COLUMNS).where(jobs.c.study_id == self.id, *conditions)
        with self.database.transaction() as connection:
            rows = connection.execute(query.order_by(jobs.c.id).limit(limit)).all()
        return to_jobs(rows, len(self.spec.space))

    def _new_study(self) -> Study:
        return Study(self.spec, self.policy, self.seed, sampler=self.sampler)

    def _adopt(self, study: Study, *conditions: sa.ColumnElement[bool]) -> None:
        while len(batch := self.jobs(jobs.c.id >= study.next_id, *conditions, limit=_REPLAY_BATCH)):
            study.adopt(batch)

    def _outcomes_from(self, number: int) -> list[Any]:
        query = (
            sa.select(*OUTCOME_COLUMNS)
            .where(outcomes.c.study_id == self.id, outcomes.c.number >= number)
            .order_by(outcomes.c.number)
            .limit(_REPLAY_BATCH)
        )
        with self.database.transaction() as connection:
            return list(connection.execute(query))
