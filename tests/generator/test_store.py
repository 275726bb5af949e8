from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from generator import (
    Ledger,
    Loop,
    Plan,
    State,
    StoredStudy,
    StoreError,
    StudyBusyError,
    read_status,
)
from generator.store import schema
from specs import InputError, parse_spec
from tests.support.fleets import ScriptedFleet
from tests.support.studies import BOWL, bowl_spec

PROBES = np.random.default_rng(0).uniform(-5, 5, (200, 2))


def fill(ledger, ticks=6):
    study, fleet = ledger.load(), ScriptedFleet()
    loop = Loop(study, fleet, Plan(unsent=50), ledger)
    for tick in range(ticks):
        fleet.work(State.FAILED, most=2)
        fleet.work(State.ABANDONED, most=2)
        fleet.work(most=40)
        loop.tick()
        if tick == 3:
            ledger.snapshot(study)
    return study


def assert_same_model(first, second):
    for one, other in zip(first.predict(PROBES), second.predict(PROBES), strict=True):
        np.testing.assert_array_equal(one, other)
    assert (first.best(), first.next_id, first.open_jobs) == (
        second.best(),
        second.next_id,
        second.open_jobs,
    )


def execute(ledger, statement):
    with ledger.database.transaction(write=True) as connection:
        connection.execute(statement)


def test_the_migrations_build_the_schema(db):
    with Ledger.claim(db, bowl_spec()) as ledger, ledger.database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "kotree_version"})
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.parametrize("snapshot", ["kept", "deleted", "corrupt"])
def test_the_model_is_rebuilt_with_or_without_its_snapshot(db, snapshot, caplog):
    with Ledger.claim(db, bowl_spec()) as ledger:
        live = fill(ledger)
        if snapshot == "kept":
            # With these gone, only the snapshot can supply them.
            execute(ledger, schema.outcomes.delete().where(schema.outcomes.c.number < 100))
        else:
            damage = schema.snapshots.update().values(data=b"PK\x03\x04 and no more")
            execute(ledger, schema.snapshots.delete() if snapshot == "deleted" else damage)
        with StoredStudy.open(db) as reader:
            assert_same_model(reader.load(), live)
    assert ("snapshot cannot be used" in caplog.text) == (snapshot == "corrupt")


def test_studies_share_a_database_but_not_a_writer(db):
    with Ledger.claim(db, bowl_spec(), "one") as one, Ledger.claim(db, bowl_spec(), "two") as two:
        fill(one, ticks=1)
        fill(two, ticks=2)
        assert (read_status(one).jobs, read_status(two).jobs, one.token != two.token) == (
            50,
            94,
            True,
        )
        with pytest.raises(StudyBusyError):
            Ledger.claim(db, bowl_spec(), "one")
    with pytest.raises(InputError, match="--study: one, two"):
        StoredStudy.open(db)
    with pytest.raises(InputError, match="did you mean 'two'"):
        StoredStudy.open(db, "twoo")


def test_a_study_remembers_its_options(db):
    with Ledger.claim(db, bowl_spec(), policy="kom", seed=7):
        pass
    with Ledger.claim(db, bowl_spec()) as ledger:
        assert (ledger.policy, ledger.seed) == ("kom", 7)


def test_new_ranges_and_a_new_goal_keep_the_results():
    with Ledger.claim("k.db", bowl_spec()) as ledger:
        fill(ledger)
    changed = parse_spec(BOWL.replace("[-5 5]", "[0 9]").replace("@goal", "@goal maximize"))
    with Ledger.claim("k.db", changed) as ledger:
        study = ledger.load()
    assert study.predict([[99, 99]]).count[0] == 200
    assert study.best().goal > 20


@pytest.mark.parametrize(
    ("old", "new"), [("y real", "z real"), ("y real", "y integer"), ("error", "loss")]
)
def test_an_edit_that_changes_what_results_mean_is_refused(old, new):
    with Ledger.claim("k.db", bowl_spec()):
        pass
    with pytest.raises(InputError, match="another spec"):
        Ledger.claim("k.db", parse_spec(BOWL.replace(old, new)))
    with StoredStudy.open("k.db") as stored:
        assert stored.spec.text == BOWL


def test_cases_are_stored_and_may_only_grow():
    for rows in ("a\nb\n", "a\nb\nc\n"):
        Path("c.csv").write_text(f"name\n{rows}")
        with Ledger.claim("k.db", bowl_spec("@cases c.csv")):
            pass
    Path("c.csv").write_text("name\nb\na\nc\n")
    with pytest.raises(InputError, match="cases differ"):
        Ledger.claim("k.db", bowl_spec("@cases c.csv"))
    Path("c.csv").unlink()
    with StoredStudy.open("k.db") as stored:
        assert len(stored.spec.cases) == 3


def test_a_database_from_a_newer_version_is_left_alone():
    with Ledger.claim("k.db", bowl_spec()) as ledger:
        execute(ledger, sa.text("UPDATE kotree_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer kotree"):
        StoredStudy.open("k.db")


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("sqlite:///missing.db", "there is no database"),
        ("notes.txt", "not a database"),
        ("mysql://localhost/x", "SQLite or PostgreSQL"),
        ("sqlite://kotree.db", "sqlite:///relative.db"),
    ],
)
def test_a_wrong_address_is_explained(address, message):
    Path("notes.txt").write_text("not SQLite " * 100)
    with pytest.raises(InputError, match=message):
        StoredStudy.open(address)
    assert not Path("missing.db").exists()


def test_a_server_that_goes_down_is_named_without_the_password(postgres):
    address = postgres.url(postgres.new_database()).replace("@", ":hunter2@")
    with Ledger.claim(address, bowl_spec()) as ledger:
        postgres.stop()
        try:
            with pytest.raises(StoreError, match=r"127\.0\.0\.1") as caught:
                StoredStudy.open(address)
        finally:
            postgres.start()
        assert "hunter2" not in str(caught.value)
        # Its lock went with the connection, so it must not quietly reconnect.
        for _ in range(2):
            with pytest.raises(StoreError):
                read_status(ledger)
