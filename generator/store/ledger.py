"""A study in the database, for the one process that may write to it."""

import logging
import secrets
import time
from typing import Any

import numpy as np
import sqlalchemy as sa

from generator.batches import Jobs, Outcomes, Purpose, State
from generator.policies import DEFAULT_POLICY
from generator.store import snapshots
from generator.store.changes import check_change
from generator.store.database import Database
from generator.store.rows import to_rows
from generator.store.schema import jobs, outcomes, studies
from generator.store.stored import StoredStudy
from generator.study import Study, check_options
from specs import InputError, Ints, Spec, parse_spec

_IDS_PER_STATEMENT = 5000
# A snapshot is due after this many outcomes, or after a tenth as many as the last one covered.
_LEAST_BETWEEN_SNAPSHOTS, _MOST_BETWEEN_SNAPSHOTS = 20_000, 500_000
_log = logging.getLogger(__name__)


class StudyBusyError(InputError):
    """Another process writes to this study."""


class Ledger(StoredStudy):
    """Call `load` before recording anything."""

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
    ) -> "Ledger":
        """Creates or reopens the study, and locks it. Options left out stay as they were stored."""
        name = name or spec.application
        check_options(policy or DEFAULT_POLICY, sampler, seed or 0)
        options = {"policy": policy, "sampler": sampler, "seed": seed}
        database = Database(address, create=True)
        try:
            if not database.lock(name):
                raise StudyBusyError(f"another kotree is already running the study '{name}'")
            with database.transaction(write=True) as connection:
                given = {key: value for key, value in options.items() if value is not None}
                return cls(database, _create_or_update(connection, name, spec, given), spec)
        except BaseException:
            database.close()
            raise

    def record_jobs(self, batch: Jobs, fleet: str, purpose: Purpose, now: float) -> None:
        with self.database.transaction(write=True) as connection:
            self._insert_jobs(connection, batch, fleet, purpose, now)

    def mark_submitted(self, ids: Ints) -> None:
        with self.database.transaction(write=True) as connection:
            self._update_jobs(connection, ids, submitted=True)

    def record_outcomes(self, batch: Outcomes, now: float) -> None:
        with self.database.transaction(write=True) as connection:
            self._insert_outcomes(connection, batch, now)
        self._outcomes += len(batch)

    def record_import(self, batch: Jobs, results: Outcomes, source: str) -> None:
        """All or nothing."""
        with self.database.transaction(write=True) as connection:
            self._insert_jobs(connection, batch, source, Purpose.IMPORT, time.time())
            self._insert_outcomes(connection, results, time.time())
        self._outcomes += len(results)

    def open_jobs(self, fleet: str, *, submitted: bool) -> Jobs:
        return self.jobs(
            jobs.c.state == State.OPEN, jobs.c.fleet == fleet, jobs.c.submitted == submitted
        )

    def count(self, fleet: str, purpose: Purpose | None = None, state: State | None = None) -> int:
        query = sa.select(sa.func.count()).where(jobs.c.study_id == self.id, jobs.c.fleet == fleet)
        if purpose is not None:
            query = query.where(jobs.c.purpose == purpose)
        if state is not None:
            query = query.where(jobs.c.state == state)
        with self.database.transaction() as connection:
            return connection.scalar(query) or 0

    def first_job_time(self, fleet: str) -> float | None:
        query = sa.select(jobs.c.created).where(jobs.c.study_id == self.id, jobs.c.fleet == fleet)
        with self.database.transaction() as connection:
            created: float | None = connection.scalar(query.order_by(jobs.c.id).limit(1))
        return created

    def latest_sweep(self, fleet: str, *states: State) -> Jobs:
        """The each-case jobs in these states that the fleet was given since it last searched."""
        ours = (jobs.c.study_id == self.id, jobs.c.fleet == fleet)
        last_search = sa.select(sa.func.max(jobs.c.id)).where(
            *ours, jobs.c.purpose == Purpose.SEARCH
        )
        with self.database.transaction() as connection:
            after = connection.scalar(last_search)
        return self.jobs(
            *ours, jobs.c.id > (-1 if after is None else after), jobs.c.state.in_(states)
        )

    def set_name_prefix(self, prefix: str) -> None:
        with self.database.transaction(write=True) as connection:
            connection.execute(
                studies.update().where(studies.c.id == self.id), {"name_prefix": prefix}
            )
        self.name_prefix = prefix

    def snapshot_if_due(self, study: Study) -> None:
        due = np.clip(
            self._outcomes_in_snapshot / 10, _LEAST_BETWEEN_SNAPSHOTS, _MOST_BETWEEN_SNAPSHOTS
        )
        if self._outcomes - self._outcomes_in_snapshot >= due:
            self.snapshot(study)

    def snapshot(self, study: Study) -> None:
        self._outcomes_in_snapshot = self._outcomes
        try:
            with self.database.transaction(write=True) as connection:
                snapshots.save(connection, self.id, self._fingerprint, study, self._outcomes)
        except OSError as error:
            _log.warning("cannot write a snapshot (%s); the next start will replay more", error)

    def _insert_jobs(
        self, connection: sa.Connection, batch: Jobs, fleet: str, purpose: Purpose, now: float
    ) -> None:
        rows = to_rows(
            batch,
            study_id=self.id,
            fleet=fleet,
            purpose=purpose.value,
            created=now,
            submitted=False,
            state=State.OPEN.value,
        )
        connection.execute(jobs.insert(), rows)

    def _insert_outcomes(self, connection: sa.Connection, batch: Outcomes, now: float) -> None:
        rows = to_rows(batch, study_id=self.id, received=now)
        for number, row in enumerate(rows, start=self._outcomes):
            row["number"] = number
        connection.execute(outcomes.insert(), rows)
        for state in np.unique(batch.states).tolist():
            self._update_jobs(connection, batch.ids[batch.states == state], state=state)

    def _update_jobs(self, connection: sa.Connection, ids: Ints, **values: object) -> None:
        for start in range(0, len(ids), _IDS_PER_STATEMENT):
            chosen = jobs.c.id.in_(ids[start : start + _IDS_PER_STATEMENT].tolist())
            connection.execute(
                jobs.update().where(jobs.c.study_id == self.id, chosen).values(values)
            )


def _create_or_update(
    connection: sa.Connection, name: str, spec: Spec, options: dict[str, Any]
) -> sa.Row[Any]:
    values = {"spec": spec.text, "cases": spec.cases.content if spec.cases else None, **options}
    this_study = studies.c.name == name
    old = connection.execute(studies.select().where(this_study)).one_or_none()
    if old is None:
        defaults = {"policy": DEFAULT_POLICY, "seed": 1, "token": secrets.token_hex(4)}
        connection.execute(
            studies.insert(), defaults | values | {"name": name, "created": time.time()}
        )
    else:
        if (old.spec, old.cases) != (values["spec"], values["cases"]):
            check_change(parse_spec(old.spec, cases=old.cases), spec, name)
            _log.info("the spec has changed; the stored results are learned again under it")
        connection.execute(studies.update().where(this_study), values)
    return connection.execute(studies.select().where(this_study)).one()
